use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::schema::find;

fn patched(patch_type: PatchType, pod: Value, patch: Value) -> Result<Value, PatchError> {
    Patch::parse(patch_type, patch.to_string().as_bytes())?.apply(pod, find("v1", "Pod").unwrap())
}

fn strategic(pod: Value, patch: Value) -> Value {
    patched(PatchType::Strategic, pod, patch).unwrap()
}

/// A container for each letter; a capital asks to delete it.
fn containers(names: &str) -> Value {
    let container = |name: char| match name {
        'A'..='Z' => json!({"name": name.to_ascii_lowercase(), "$patch": "delete"}),
        _ => json!({"name": name}),
    };
    names.chars().map(container).collect()
}

fn merged_names(original: &str, patch: &str, order: Option<&str>) -> String {
    let mut spec = json!({"containers": containers(patch)});
    if let Some(order) = order {
        spec["$setElementOrder/containers"] = containers(order);
    }
    let pod = strategic(json!({"spec": {"containers": containers(original)}}), json!({"spec": spec}));
    pod["spec"]["containers"].as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap()).collect()
}

#[test]
fn a_merge_patch_replaces_lists_and_deletes_with_null() {
    let pod = json!({"spec": {"nodeName": "n", "containers": containers("ab")}});
    let patch = json!({"spec": {"nodeName": null, "containers": containers("c")}});
    assert_eq!(patched(PatchType::Merge, pod, patch).unwrap(), json!({"spec": {"containers": containers("c")}}));
}

#[test]
fn a_body_of_the_wrong_form_is_malformed() {
    for patch_type in PatchType::ALL {
        assert!(matches!(Patch::parse(patch_type, b"{"), Err(PatchError::Malformed(_))));
        assert!(matches!(Patch::parse(patch_type, b"7"), Err(PatchError::Malformed(_))));
    }
}

#[test]
fn a_json_patch_treats_a_missing_field_as_null() {
    let patch =
        json!([{"op": "test", "path": "/spec/a", "value": null}, {"op": "replace", "path": "/spec/a", "value": 1}]);
    assert_eq!(patched(PatchType::Json, json!({"spec": {}}), patch.clone()).unwrap(), json!({"spec": {"a": 1}}));
    assert!(matches!(patched(PatchType::Json, json!({"spec": {"a": 2}}), patch), Err(PatchError::Rejected(_))));
}

#[test]
fn a_negative_index_counts_from_the_end() {
    let patch = json!([{"op": "remove", "path": "/a/-2"}, {"op": "add", "path": "/a/-1", "value": 4}]);
    assert_eq!(patched(PatchType::Json, json!({"a": [1, 2, 3]}), patch).unwrap(), json!({"a": [1, 3, 4]}));
}

#[test]
fn a_json_patch_is_limited_in_operations_copies_and_depth() {
    let refusal = |object, patch: Value| patched(PatchType::Json, object, patch).unwrap_err().to_string();
    let many = vec![json!({"op": "add", "path": "/a", "value": 1}); 10_001];
    assert_eq!(refusal(json!({}), many.into()), "The allowed maximum operations in a JSON patch is 10000, got 10001");
    let doubling = vec![json!({"op": "copy", "from": "/a", "path": "/a/-"}); 60];
    assert!(refusal(json!({"a": ["x".repeat(1000)]}), doubling.into()).contains("copies more than"));
    let wrap = [
        json!({"op": "add", "path": "/b", "value": {}}),
        json!({"op": "move", "from": "/a", "path": "/b/a"}),
        json!({"op": "move", "from": "/b", "path": "/a"}),
    ];
    assert!(refusal(json!({"a": 1}), wrap.iter().cycle().take(900).cloned().collect()).contains("levels deep"));
}

#[test]
fn lists_merge_by_key_or_are_replaced() {
    let pod = json!({"spec": {"containers": [{"name": "a", "image": "1", "args": ["x"], "tty": true}, {"name": "b"}]}});
    let patch = json!({"spec": {"containers": [{"name": "a", "args": ["y"], "tty": null}]}});
    let expected = json!([{"name": "a", "image": "1", "args": ["y"]}, {"name": "b"}]);
    assert_eq!(strategic(pod, patch)["spec"]["containers"], expected);
}

#[test]
fn merged_lists_have_upstreams_order() {
    assert_eq!(merged_names("abc", "d", None), "dabc");
    assert_eq!(merged_names("abc", "bd", None), "abdc");
    assert_eq!(merged_names("abc", "ca", None), "bca");
    assert_eq!(merged_names("abc", "Bd", None), "dac");
    assert_eq!(merged_names("abc", "", Some("cba")), "cba");
    assert_eq!(merged_names("abc", "d", Some("ad")), "adbc");
    assert_eq!(merged_names("abc", "dB", Some("ad")), "acd");
}

#[test]
fn the_patch_directive_replaces_or_deletes() {
    let pod = json!({"metadata": {"labels": {"a": "1"}, "annotations": {"a": "1"}}, "spec": {"containers": containers("ab")}});
    let patch = json!({
        "metadata": {"labels": {"$patch": "replace", "b": "2"}, "annotations": {"$patch": "delete"}},
        "spec": {"containers": [{"name": "c"}, {"$patch": "replace"}], "volumes": containers("Vw")},
    });
    let expected = json!({
        "metadata": {"labels": {"b": "2"}, "annotations": {}},
        "spec": {"containers": containers("c"), "volumes": containers("w")},
    });
    assert_eq!(strategic(pod, patch), expected);
}

#[test]
fn items_that_replace_a_list_may_share_a_key() {
    let (tcp, udp) = (json!({"containerPort": 53}), json!({"containerPort": 53, "protocol": "UDP"}));
    let pod = |container: Value| json!({"spec": {"containers": [container]}});
    let both = pod(json!({"name": "a", "ports": [tcp, udp]}));
    let replacing = pod(json!({"name": "a", "ports": [tcp, udp, {"$patch": "replace"}]}));
    assert_eq!(strategic(pod(json!({"name": "a", "ports": [{"containerPort": 1}]})), replacing), both);
    let ordering = pod(json!({"name": "a", "ports": [tcp, udp], "$setElementOrder/ports": [tcp, tcp]}));
    assert_eq!(strategic(pod(json!({"name": "a"})), ordering), both);
}

#[test]
fn deleting_null_from_a_list_deletes_the_list() {
    let without = |unwanted| {
        let patch = json!({"metadata": {"$deleteFromPrimitiveList/finalizers": unwanted}});
        strategic(json!({"metadata": {"finalizers": ["a"]}}), patch)["metadata"].take()
    };
    assert_eq!(without(Value::Null), json!({}));
    assert_eq!(without(json!("a")), json!({"finalizers": ["a"]}));
}

#[test]
fn retain_keys_clears_the_other_fields() {
    let pod = json!({"spec": {"volumes": [{"name": "v", "emptyDir": {}}]}});
    let patch = json!({"spec": {"volumes": [{"$retainKeys": ["name", "secret"], "name": "v", "secret": {}}]}});
    assert_eq!(strategic(pod, patch), json!({"spec": {"volumes": [{"name": "v", "secret": {}}]}}));
}

#[test]
fn lists_of_scalars_merge_as_sets() {
    let pod = json!({"metadata": {"finalizers": ["a", "b", "c"]}});
    let patch = json!({"metadata": {
        "$deleteFromPrimitiveList/finalizers": ["b"], "$setElementOrder/finalizers": ["c", "d", "a"], "finalizers": ["d", "a"],
    }});
    assert_eq!(strategic(pod, patch)["metadata"]["finalizers"], json!(["c", "d", "a"]));
}

#[test]
fn a_contradictory_strategic_patch_is_refused() {
    let cases = [
        (json!({"containers": [{"image": "i"}]}), "does not contain declared merge key: name"),
        (json!({"$patch": "shuffle"}), "unknown patch type: shuffle"),
        (json!({"containers": [{"$patch": "merge"}]}), "merging lists cannot yet be specified"),
        (json!({"$retainKeys": ["a"], "b": 1}), "invalid patch format of retainKeys"),
        (json!({"$setElementOrder/containers": 1}), "invalid patch format of setElementOrder"),
        (json!({"$setElementOrder/containers": containers("ab"), "containers": containers("ba")}), "doesn't match"),
    ];
    for (spec, expected) in cases {
        let pod = json!({"spec": {"containers": containers("a")}});
        let error = patched(PatchType::Strategic, pod, json!({"spec": spec})).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_long_list_merges() {
    let named = |n| json!({"name": format!("c{n}")});
    let (original, reversed): (Value, Value) =
        ((0..20_000).map(named).collect(), (0..20_000).rev().map(named).collect());
    let pod = strategic(json!({"spec": {"containers": original}}), json!({"spec": {"containers": reversed}}));
    assert_eq!(pod["spec"]["containers"], reversed);
}

#[test]
fn revisiting_one_item_is_limited() {
    let pod = json!({"spec": {"containers": [{"name": "a", "args": vec![1; 5000]}]}});
    let again = vec![json!({"name": "a", "$deleteFromPrimitiveList/args": []}); 500];
    let outcome = patched(PatchType::Strategic, pod, json!({"spec": {"containers": again}}));
    assert!(outcome.unwrap_err().to_string().contains("goes through more than"));
}

fn names() -> impl Strategy<Value = String> {
    proptest::sample::subsequence(('a'..='h').collect::<Vec<_>>(), 0..8).prop_shuffle().prop_map(String::from_iter)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_merge_keeps_both_orders_and_settles(original in names(), patch in names()) {
        let merged = merged_names(&original, &patch, None);
        let split = |names: &str| names.chars().partition::<String, _>(|name| patch.contains(*name));
        prop_assert_eq!(split(&merged), (patch.clone(), split(&original).1));
        prop_assert_eq!(merged_names(&merged, &patch, None), merged);
    }
}
