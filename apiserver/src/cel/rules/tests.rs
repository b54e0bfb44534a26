use serde_json::{Value, json};

use super::{Rules, check};
use crate::cel::{Program, Type};
use crate::kinds::tests::yaml;
use crate::validation::{self, FieldError};

const SCHEMA: &str = r#"
type: object
x-kubernetes-validations: [{rule: "self.metadata.name != 'bad'"}]
properties:
  spec:
    type: object
    x-kubernetes-validations:
    - {rule: "self.?size.orValue(0) <= self.?max__dash__size.orValue(9)", message: too big, fieldPath: .size}
    - {rule: "!has(self.ratio) || self.ratio / 2.0 < 1.0", reason: FieldValueForbidden, messageExpression: "'ratio is %.1f'.format([self.ratio])"}
    properties:
      size: {type: integer}
      max-size: {type: integer}
      ratio: {type: number}
      wait: {type: string, format: duration, x-kubernetes-validations: [{rule: "self < duration('1h')"}]}
      mode: {type: string, x-kubernetes-validations: [{rule: "oldSelf.hasValue() || self == 'new'", optionalOldSelf: true}]}
      tags:
        type: array
        items: {type: string}
        x-kubernetes-list-type: set
        x-kubernetes-validations: [{rule: self == oldSelf, message: immutable}]
      ports:
        type: array
        x-kubernetes-list-type: map
        x-kubernetes-list-map-keys: [name]
        maxItems: 9
        items:
          type: object
          required: [name]
          properties: {name: {type: string}, port: {type: integer}}
          x-kubernetes-validations: [{rule: self.port >= oldSelf.port, message: may only grow}]
      limits:
        type: object
        additionalProperties: {type: integer, x-kubernetes-validations: [{rule: self > 0}]}
"#;

fn texts(errors: &[FieldError]) -> Vec<String> {
    errors.iter().map(ToString::to_string).collect()
}

/// The errors and the warnings.
fn write(spec: &str, old: Option<&str>) -> (Vec<String>, Vec<String>) {
    let object = |spec| json!({"metadata": {"name": "a"}, "spec": yaml(spec)});
    let mut errors = Vec::new();
    let warnings = Rules::new(&yaml(SCHEMA)).validate(&object(spec), old.map(object).as_ref(), &mut errors);
    (texts(&errors), warnings)
}

fn mistakes(schema: &Value) -> Vec<String> {
    texts(&validation::collect(|at| check(schema, at.child("root"))))
}

#[test]
fn a_failed_rule_is_reported_as_its_author_asked() {
    assert_eq!(mistakes(&yaml(SCHEMA)), [""; 0]);
    assert_eq!(write("{size: 3, max-size: 3, ratio: 1, wait: 59m, mode: new, tags: [a]}", None), (vec![], vec![]));
    assert_eq!(
        write("{size: 3, max-size: 2, ratio: 2, wait: 1d, mode: old, limits: {a.b: 0}}", None).0,
        [
            "spec.size: Invalid value: too big",
            "spec: Forbidden: ratio is 2.0",
            "spec.limits[a.b]: Invalid value: 0: failed rule: self > 0",
            "spec.mode: Invalid value: \"old\": failed rule: oldSelf.hasValue() || self == 'new'",
            "spec.wait: Invalid value: \"1d\": failed rule: self < duration('1h')",
        ]
    );
    let (rules, mut errors) = (Rules::new(&yaml(SCHEMA)), Vec::new());
    rules.validate(&json!({"metadata": {"name": "bad"}}), None, &mut errors);
    assert_eq!(texts(&errors), ["<nil>: Invalid value: failed rule: self.metadata.name != 'bad'"]);
    errors = vec![FieldError::required("spec", "")];
    rules.validate(&json!({"metadata": {"name": "bad"}}), None, &mut errors);
    assert!(texts(&errors)[1].starts_with("<nil>: Invalid value: null: some validation rules were not checked"));
}

#[test]
fn a_transition_rule_finds_the_former_self() {
    let old = Some("{mode: new, tags: [a, b], ports: [{name: a, port: 1}, {name: b, port: 5}]}");
    assert_eq!(write("{mode: old, tags: [b, a], ports: [{name: c, port: 0}, {name: a, port: 2}]}", old).0, [""; 0]);
    assert_eq!(
        write("{tags: [a], ports: [{name: b, port: 4}, {name: a}]}", old).0,
        [
            "spec.ports[0]: Invalid value: may only grow",
            "spec.ports[1]: Invalid value: \"object\": no such key: port evaluating rule: may only grow",
            "spec.tags: Invalid value: immutable",
        ]
    );
}

#[test]
fn a_failure_that_an_update_leaves_alone_is_only_a_warning() {
    let (errors, warnings) = write("{limits: {a: 0, b: -1}}", Some("{limits: {a: 0, b: 0}}"));
    assert_eq!(errors, ["spec.limits[b]: Invalid value: -1: failed rule: self > 0"]);
    assert_eq!(warnings, ["spec.limits[a]: Invalid value: 0: failed rule: self > 0"]);
}

#[test]
fn a_definition_with_a_bad_rule_is_refused() {
    let strings = json!({"type": "array", "items": {"type": "string"}});
    for (rule, why) in [
        ("{rule: ' '}", "[0].rule: Required value: rule is not specified"),
        ("{rule: self.other}", "undefined field 'other'"),
        ("{rule: self.all}", "cel expression must evaluate to a bool"),
        ("{rule: 'true', messageExpression: '1'}", "messageExpression must evaluate to a string"),
        ("{rule: 'true', fieldPath: .other}", "must be a valid path"),
        ("{rule: 'true', reason: Other}", "[0].reason: Unsupported value"),
        ("{rule: 'true', optionalOldSelf: true}", "may not be set if oldSelf is not used in rule"),
        (
            "{rule: \"self.all.all(x, x.contains('a'))\"}",
            "estimated rule cost exceeds budget by factor of more than 100x",
        ),
    ] {
        let found = mistakes(
            &json!({"type": "object", "properties": {"all": strings}, "x-kubernetes-validations": [yaml(rule)]}),
        );
        assert!(found.first().is_some_and(|first| first.contains(why)), "{rule}: {found:?}");
    }
    let list = yaml("{type: array, items: {type: integer, x-kubernetes-validations: [{rule: self == oldSelf}]}}");
    assert!(
        mistakes(&list)[0].ends_with("oldSelf cannot be used on the uncorrelatable portion of the schema within root")
    );
}

#[test]
fn a_costly_rule_ends_the_validation() {
    let rules = json!([{"rule": "self.all(a, self.all(b, a == b))"}, {"rule": "false"}]);
    let schema = json!({"type": "array", "items": {"type": "integer"}, "x-kubernetes-validations": rules});
    let mut errors = Vec::new();
    Rules::new(&schema).validate(&json!(vec![1; 1000]), None, &mut errors);
    assert!(matches!(&texts(&errors)[..], [only] if only.contains("call cost exceeds limit")), "{errors:?}");
}

#[test]
fn a_default_must_keep_its_rules() {
    let found = |field: &str| mistakes(&json!({"type": "object", "properties": {"a": yaml(field)}}));
    let text = |rule: &str| found(&format!("{{type: string, default: x, x-kubernetes-validations: [{rule}]}}"));
    assert_eq!(text("{rule: self == oldSelf}"), [""; 0]);
    for rule in ["{rule: self == 'y'}", "{rule: self != oldSelf}", "{rule: oldSelf.hasValue(), optionalOldSelf: true}"]
    {
        let start = "root.properties[a].default: Invalid value: \"x\": failed rule";
        assert!(matches!(&text(rule)[..], [only] if only.starts_with(start)), "{:?}", text(rule));
    }
    assert_eq!(
        found("{type: array, default: [0], items: {type: integer, x-kubernetes-validations: [{rule: self > 0}]}}"),
        ["root.properties[a].default[0]: Invalid value: 0: failed rule: self > 0"]
    );
}

/// The figures are those of Kubernetes 1.34. `None` is beyond any limit.
#[test]
fn estimates_follow_upstream() {
    let text = |size| Type::named("string").sized(size);
    let item = Type::object("object", [("a".into(), text(60))]);
    let fields = [
        ("s", text(400)),
        ("i", Type::named("int")),
        ("l", Type::list(text(200)).sized(20)),
        ("items", Type::list(item).sized(8)),
    ];
    let declared = [("self", Type::object("object", fields.map(|(name, it)| (name.to_owned(), it))))];
    for (rule, cost) in [
        ("self.i == 1", Some(2)),
        ("self.s.matches('^[a-z]+$')", Some(84)),
        ("self.l.all(x, x == 'a')", Some(103)),
        ("self.l[0] == self.s", Some(25)),
        ("self.s.replace('a', 'bbb') == self.s", Some(124)),
        ("self.s.split('/')[0].matches('^[a-z]+$')", Some(85)),
        ("[has(self.s), has(self.i)].filter(x, x).size() == 1", Some(53)),
        ("cidr(self.s) == cidr(self.s).masked()", Some(86)),
        ("string(self.i) == self.s", Some(45)),
        ("self.s + string(self.i) == 'a'", None),
        ("self.?s.orValue('').matches('^[a-z]+$')", None),
        ("self.?l.orValue([]).all(x, x == 'a')", None),
        ("self.items.filter(x, true).all(x, x.a.matches('^[a-z]+$'))", None),
    ] {
        let estimate = Program::compile(rule, &declared).unwrap().estimate;
        assert_eq!(Some(estimate).filter(|it| *it < 1 << 40), cost, "{rule}");
    }
}

#[test]
fn adding_to_a_set_or_a_keyed_list_repeats_nothing() {
    let mut schema = yaml(SCHEMA)["properties"]["spec"].take();
    let rule =
        "self.tags + oldSelf.tags == ['c', 'b', 'a'] && (oldSelf.ports + self.ports).map(x, x.port) == [2, 5, 0]";
    schema["x-kubernetes-validations"] = json!([{"rule": rule}]);
    schema["properties"]["tags"]["x-kubernetes-validations"].take();
    let old = yaml("{tags: [a, b], ports: [{name: a, port: 1}, {name: b, port: 5}]}");
    let check = |new: &str| {
        let mut errors = Vec::new();
        Rules::new(&schema).validate(&yaml(new), Some(&old), &mut errors);
        errors.len()
    };
    assert_eq!(check("{tags: [b, c], ports: [{name: c, port: 0}, {name: a, port: 2}]}"), 0);
    assert_eq!(check("{tags: [b], ports: [{name: c, port: 0}, {name: a, port: 2}]}"), 1);
}
