use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::kinds::tests::{causes, yaml};
use crate::validation::collect;

fn messages(schema: &str, value: &str) -> Vec<String> {
    let (schema, value) = (json!({"properties": {"a": yaml(schema)}}), json!({"a": yaml(value)}));
    check_values(Node(&schema), &Patterns::default(), "", &value, None).iter().map(ToString::to_string).collect()
}

#[test]
fn each_keyword_takes_one_value_and_refuses_another() {
    let cases = [
        ("{type: integer}", "1", "x", r#"a: Invalid value: "string": a in body must be of type integer: "string""#),
        ("{type: number}", "1", "null", r#"a in body must be of type number: "null""#),
        ("{type: string, nullable: true}", "null", "[]", r#"of type string: "array""#),
        ("{x-kubernetes-int-or-string: true}", "5%", "1.5", r#"of type integer,string: "number""#),
        ("{type: integer, format: int32}", "2147483647", "2147483648", "of type integer with format int32 in a"),
        ("{type: string, format: date}", "'2020-01-01'", "soon", r#"a in body must be of type date: "soon""#),
        ("{maxLength: 2}", "éé", "abc", "a: Too long: may not be more than 2 bytes"),
        ("{minLength: 2}", "ab", "a", "should be at least 2 chars long"),
        ("{pattern: ^a}", "ab", "ba", "should match '^a'"),
        ("{enum: [a, 1]}", "1", "b", r#"a: Unsupported value: "b": supported values: "a", "1""#),
        ("{minimum: 1}", "1", "0", "should be greater than or equal to 1"),
        ("{maximum: 1.5, exclusiveMaximum: true}", "1", "1.5", "should be less than 1.5"),
        ("{maximum: 9007199254740992}", "9007199254740992", "9007199254740993", "less than or equal to"),
        ("{multipleOf: 0.1}", "0.3", "0.35", "should be a multiple of 0.1"),
        ("{minItems: 1}", "[1]", "[]", "a: Invalid value: 0: a in body should have at least 1 items"),
        ("{maxProperties: 1}", "{b: 1}", "{b: 1, c: 1}", "a: Too many: 2: must have at most 1 item"),
        ("{items: {required: [b]}}", "[{b: 1}]", "[{}]", "a[0].b: Required value"),
        ("{additionalProperties: false}", "{}", "{b: 1}", "a.b in body is a forbidden property"),
        ("{anyOf: [{minimum: 5}, {maximum: 1}]}", "6", "3", r#""a" must validate at least one schema (anyOf)"#),
        ("{oneOf: [{minimum: 1}, {minimum: 5}]}", "1", "6", "Found 2 valid alternatives"),
        ("{allOf: [{minimum: 1}, {minimum: 5}]}", "6", "1", "must validate all the schemas (allOf)"),
        ("{not: {minimum: 1}}", "0", "1", "must not validate the schema (not)"),
    ];
    for (schema, good, bad, message) in cases {
        assert_eq!(messages(schema, good), [""; 0], "{schema}");
        assert!(messages(schema, bad)[0].contains(message), "{schema}: {:?}", messages(schema, bad));
    }
}

#[test]
fn an_update_may_keep_what_has_become_invalid() {
    let item = "items: {properties: {v: {maximum: 1}}}";
    let keyed = format!("{{x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k], {item}}}");
    let schema = yaml(&format!("properties: {{a: {{maximum: 1}}, keyed: {keyed}, plain: {{{item}}}}}"));
    let old = yaml("{a: 5, keyed: [{k: 1, v: 5}], plain: [{v: 5}]}");
    let errors = |new| causes(&check_values(Node(&schema), &Patterns::default(), "", &yaml(new), Some(&old)));
    assert_eq!(errors("{a: 5, b: 1, keyed: [{k: 2}, {k: 1, v: 5}], plain: [{v: 5}]}"), [""; 0]);
    assert_eq!(
        errors("{a: 6, keyed: [{k: 2, v: 5}], plain: [{v: 5}, {}]}"),
        ["a Invalid", "keyed[0].v Invalid", "plain[0].v Invalid"]
    );
}

#[test]
fn lists_and_embedded_resources_are_checked() {
    let schema = yaml(
        "properties:
           set: {x-kubernetes-list-type: set}
           map: {x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k, l]}
           own: {x-kubernetes-embedded-resource: true}",
    );
    let value = yaml(
        "{set: [1, 2, 1, 1], map: [{k: 1, l: 1}, {k: 1, l: 2}, {k: 1, l: 1, m: 1}],
          own: {kind: 1, metadata: {name: a/b}}}",
    );
    assert_eq!(causes(&collect(|at| check_lists(Node(&schema), &value, at))), ["map[2] Duplicate", "set[2] Duplicate"]);
    assert_eq!(
        causes(&collect(|at| check_embedded(Node(&schema), &value, at))),
        ["own.apiVersion Required", "own.kind Invalid", "own.metadata.name Invalid"]
    );
}

#[test]
fn pruning_and_defaults_follow_the_schema() {
    let schema = yaml(
        "properties:
           free: {x-kubernetes-preserve-unknown-fields: true, properties: {strict: {type: object}}}
           own: {x-kubernetes-embedded-resource: true}
           map: {additionalProperties: {properties: {a: {default: 1}}}}
           list: {items: {default: 2}}
           nested: {default: {}, properties: {a: {default: 3}}}
           gone: {}
           kept: {nullable: true, default: 4}
           reset: {default: 5}",
    );
    let mut value = yaml(
        "{kind: K, typo: 1, free: {any: {thing: null}, strict: {typo: 1}}, own: {kind: K, metadata: {name: a, typo: 1}},
          map: {k: {typo: 1}}, list: [null], gone: null, kept: null, reset: null}",
    );
    assert_eq!(prune(Node(&schema), &mut value, true), ["free.strict.typo", "map.k.typo", "own.metadata.typo", "typo"]);
    fill_defaults(Node(&schema), &mut value).unwrap();
    let expected = "{kind: K, free: {any: {thing: null}, strict: {}}, own: {kind: K, metadata: {name: a}},
                     map: {k: {a: 1}}, list: [2], nested: {a: 3}, kept: null, reset: 5}";
    assert_eq!(value, yaml(expected));
}

#[test]
fn defaults_cannot_multiply_an_object() {
    let schema = json!({"items": {"properties": {"a": {"default": "x".repeat(1 << 20)}}}});
    assert!(fill_defaults(Node(&schema), &mut json!([{}, {}])).is_ok());
    assert!(fill_defaults(Node(&schema), &mut json!([{}, {}, {}, {}])).is_err());
}

#[test]
fn a_schema_must_be_structural_and_its_keywords_must_agree() {
    let (list, fields) = ("type: array, x-kubernetes-list-type", "type: object, properties: {k: {type: string}}");
    let cases = [
        ("{x-kubernetes-int-or-string: true, allOf: [{anyOf: [{type: integer}, {type: string}]}]}", ""),
        ("{}", "type Required"),
        ("{type: text}", "type NotSupported"),
        ("{type: array}", "items Required"),
        ("{type: string, pattern: '('}", "pattern Invalid"),
        ("{type: string, anyOf: [{type: string}]}", "anyOf[0].type Forbidden"),
        ("{type: string, $ref: a}", "$ref Forbidden"),
        ("{type: string, default: 1}", "default TypeInvalid"),
        ("{type: object, default: {a: 1}}", "default Invalid"),
        ("{type: object, x-kubernetes-embedded-resource: true}", "properties Required"),
        (&format!("{{{fields}, additionalProperties: false}}"), "additionalProperties Forbidden"),
        ("{type: array, items: {type: string}, uniqueItems: true}", "uniqueItems Forbidden"),
        (&format!("{{{list}: set, items: {{type: object}}}}"), "items.x-kubernetes-map-type Invalid"),
        (&format!("{{{list}: map, items: {{type: object}}}}"), "x-kubernetes-list-map-keys Required"),
        (
            &format!("{{{list}: map, x-kubernetes-list-map-keys: [k], items: {{{fields}}}}}"),
            "items.properties[k].default Required",
        ),
    ];
    let errors = |schema: Value| causes(&collect(|at| validate(Node(&schema), false, at.child("s")))).join(", ");
    for (part, cause) in cases {
        let found = errors(json!({"type": "object", "properties": {"a": yaml(part)}}));
        assert_eq!(found.replace("s.properties[a].", ""), cause, "{part}");
    }
    assert_eq!(errors(yaml("{type: object, oneOf: [{properties: {a: {minimum: 1}}}]}")), "s.properties[a] Required");
    assert_eq!(
        errors(yaml("{type: object, properties: {metadata: {type: object, required: [a]}}}")),
        "s.properties[metadata] Forbidden"
    );
}

fn any_schema() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![Just(json!({"type": "integer"})), Just(json!({"type": "integer", "default": 7}))];
    leaf.prop_recursive(3, 16, 3, |inner| {
        let fields = prop::collection::btree_map("[a-c]", inner.clone(), 1..3);
        let shape = prop_oneof![
            inner.clone().prop_map(|it| json!({"type": "array", "items": it})),
            inner.prop_map(|it| json!({"type": "object", "additionalProperties": it, "default": {}})),
            fields.prop_map(|it| json!({"type": "object", "properties": it})),
        ];
        (shape, any::<bool>(), any::<bool>()).prop_map(|(mut schema, is_nullable, keeps_unknown)| {
            (schema["nullable"], schema[KEEPS_UNKNOWN]) = (is_nullable.into(), keeps_unknown.into());
            schema
        })
    })
}

fn any_value() -> impl Strategy<Value = Value> {
    prop_oneof![Just(Value::Null), Just(json!(1))].prop_recursive(4, 32, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map("[a-d]", inner, 0..4).prop_map(|it| json!(it)),
        ]
    })
}

/// Whether `part` is `whole` with some fields left out. A null may have become anything.
fn is_within(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Object(part), _) => {
            whole.is_object() && part.iter().all(|(name, it)| whole.get(name).is_some_and(|own| is_within(it, own)))
        }
        (Value::Array(part), Value::Array(whole)) => {
            part.len() == whole.len() && part.iter().zip(whole).all(|(a, b)| is_within(a, b))
        }
        _ => part.is_null() || part == whole,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn pruning_only_removes_defaulting_only_adds_and_once_is_enough(schema in any_schema(), sent in any_value()) {
        let mut pruned = sent.clone();
        prune(Node(&schema), &mut pruned, false);
        let mut filled = pruned.clone();
        fill_defaults(Node(&schema), &mut filled).unwrap();
        prop_assert!(is_within(&pruned, &sent) && is_within(&pruned, &filled));

        let mut again = filled.clone();
        prop_assert!(prune(Node(&schema), &mut again, false).is_empty());
        fill_defaults(Node(&schema), &mut again).unwrap();
        prop_assert_eq!(again, filled);
    }
}

#[test]
fn of_alternatives_that_all_fail_the_one_that_fits_furthest_is_reported() {
    let schema = yaml(
        "oneOf:
- properties: {type: {not: {enum: [IP]}}}
- properties: {type: {enum: [IP]}, value: {anyOf: [{format: ipv4}, {format: ipv6}]}}",
    );
    let errors = check_values(Node(&schema), &Patterns::default(), "", &yaml("{type: IP, value: x}"), None);
    assert!(errors.last().unwrap().to_string().contains("value in body must be of type ipv4"), "{errors:?}");
}
