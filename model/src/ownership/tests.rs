use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::diff::Diff;
use super::set::Set;
use super::*;
use crate::{codec, schema};

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

fn now<T>(work: impl Future<Output = T>) -> T {
    let Poll::Ready(outcome) = pin!(work).poll(&mut Context::from_waker(Waker::noop())) else { panic!("it waits") };
    outcome
}

static WIDGET: LazyLock<Value> = LazyLock::new(|| {
    yaml(
        r#"
type: object
properties:
  spec:
    type: object
    properties:
      size: {type: integer}
      args: {type: array, items: {type: string}}
      tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}
      whole: {type: object, x-kubernetes-map-type: atomic, additionalProperties: {type: string}}
      free: {type: object, x-kubernetes-preserve-unknown-fields: true}
      inner: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
      parts:
        type: array
        x-kubernetes-list-type: map
        x-kubernetes-list-map-keys: [name, side]
        items:
          type: object
          properties: {name: {type: string}, side: {type: string, default: left}, size: {type: integer}}"#,
    )
});

/// Pods as `v1`, and widgets as `w/v1`.
struct Served(Value);

impl Versions for Served {
    fn schema(&self, api_version: &str) -> Option<Schema<'_>> {
        match api_version {
            "v1" => schema::find("v1", "Pod").map(Schema::built_in),
            "w/v1" => Some(Schema::custom(&self.0)),
            _ => None,
        }
    }

    async fn convert(&self, _: &Value, to: &str) -> Result<Value, String> {
        Err(format!("there is no way to {to}"))
    }
}

/// One object, for which each write takes a second.
struct Subject {
    api_version: &'static str,
    served: Served,
    live: Option<Value>,
    owners: Owners,
    clock: i64,
}

impl Subject {
    fn of(api_version: &'static str) -> Self {
        Self { api_version, served: Served(WIDGET.clone()), live: None, owners: Owners::default(), clock: 0 }
    }

    fn write<'a>(&'a self, manager: &'a str) -> Write<'a, Served> {
        let (now, scope) = (Time(Timestamp::from_second(self.clock).unwrap()), Scope::all_but(&["status"]));
        Write { manager, api_version: self.api_version, subresource: "", scope, now, versions: &self.served }
    }

    fn whole(&mut self, mut object: Value) -> Value {
        self.clock += 1;
        (object["apiVersion"], object["metadata"]["name"]) = (self.api_version.into(), "a".into());
        object
    }

    fn try_apply(&mut self, manager: &str, config: Value, force: bool) -> Result<(), String> {
        let config = self.whole(config);
        let outcome = now(self.write(manager).apply(self.owners.clone(), self.live.as_ref(), &config, force));
        let (object, owners) = outcome.map_err(|error| error.to_string())?;
        // By way of the stored form.
        (self.live, self.owners) = (Some(object), Owners::stored(&owners.into_entries().unwrap_or_default()));
        Ok(())
    }

    #[track_caller]
    fn apply(&mut self, manager: &str, config: &str) {
        self.try_apply(manager, yaml(config), false).unwrap();
    }

    #[track_caller]
    fn refusal(&mut self, manager: &str, config: &str) -> String {
        self.try_apply(manager, yaml(config), false).unwrap_err()
    }

    fn update(&mut self, manager: &str, object: &str) {
        let (mut object, mut owners) = (self.whole(yaml(object)), self.owners.clone());
        schema::find(self.api_version, "Pod").inspect(|pod| codec::complete(&mut object, pod));
        now(self.write(manager).update(&mut owners, self.live.as_ref(), &object)).unwrap();
        (self.live, self.owners) = (Some(object), owners);
    }

    fn at(&self, pointer: &str) -> Value {
        self.live.as_ref().unwrap().pointer(pointer).cloned().unwrap_or_default()
    }

    /// Each manager's paths, separated by spaces.
    fn owned(&self) -> Value {
        let paths = |fields: &Set| fields.paths().collect::<Vec<_>>().join(" ").replace('"', "");
        self.owners.0.iter().map(|(manager, entry)| (&manager.name, paths(&entry.fields))).collect()
    }

    fn seconds(&self) -> Vec<i64> {
        self.owners.0.values().map(|entry| entry.second()).collect()
    }
}

#[test]
fn a_create_owns_what_it_sends_and_what_go_always_writes_within_it() {
    let mut pod = Subject::of("v1");
    pod.update("m", "{metadata: {labels: {a: b}}, spec: {containers: [{name: c}]}, status: {phase: Pending}}");
    let fields = pod.owners.into_entries().unwrap().remove(0).fields_v1.unwrap().0;
    let expected = json!({
        "f:metadata": {"f:labels": {".": {}, "f:a": {}}},
        "f:spec": {"f:containers": {r#"k:{"name":"c"}"#: {".": {}, "f:name": {}, "f:resources": {}}}},
    });
    assert_eq!(fields, expected.to_string());
}

#[test]
fn an_update_takes_what_it_changes_and_moves_only_its_own_time() {
    let mut pod = Subject::of("v1");
    pod.update("one", "spec: {hostname: a, nodeName: a, subdomain: a}");
    pod.update("two", "spec: {hostname: b, nodeName: a}");
    pod.update("two", "spec: {hostname: b, nodeName: a}");
    assert_eq!(pod.owned(), json!({"one": ".spec.nodeName", "two": ".spec.hostname"}));
    assert_eq!(pod.seconds(), [1, 2]);
}

#[test]
fn the_oldest_of_more_than_ten_updaters_are_merged() {
    let (mut pod, mut labels) = (Subject::of("v1"), BTreeMap::new());
    for name in 'b'..='m' {
        labels.insert(name, "");
        pod.update(&name.to_string(), &json!({"metadata": {"labels": labels}}).to_string());
    }
    let expected = ".metadata.labels .metadata.labels.b .metadata.labels.c .metadata.labels.d";
    assert_eq!(pod.owned()["ancient-changes"], expected);
    assert_eq!(pod.seconds(), Vec::from_iter(3..=12));
}

#[test]
fn equal_values_are_shared_and_others_conflict_until_forced() {
    let mut pod = Subject::of("v1");
    pod.update("editor", "spec: {subdomain: a}");
    pod.apply("one", "spec: {hostname: a, nodeName: a}");
    pod.apply("two", "spec: {hostname: a}");
    assert_eq!(
        pod.refusal("two", "spec: {hostname: b}"),
        r#"Apply failed with 1 conflict: conflict with "one": .spec.hostname"#
    );
    let all = "spec: {hostname: b, nodeName: b, subdomain: b}";
    assert_eq!(
        pod.refusal("two", all),
        "Apply failed with 3 conflicts: conflicts with \"editor\" using v1:\n- .spec.subdomain\n\
         conflicts with \"one\":\n- .spec.hostname\n- .spec.nodeName"
    );
    pod.try_apply("two", yaml(all), true).unwrap();
    assert_eq!(pod.owned(), json!({"two": ".spec.hostname .spec.nodeName .spec.subdomain"}));
}

#[test]
fn what_is_no_longer_applied_goes_unless_somebody_else_owns_it() {
    let mut pod = Subject::of("v1");
    let first = "{name: a, image: a, livenessProbe: {periodSeconds: 1}}, {name: b}";
    pod.apply("one", &format!("spec: {{containers: [{first}], volumes: [{{name: v, emptyDir: {{medium: Memory}}}}]}}"));
    pod.apply("two", "spec: {containers: [{name: a, image: a}]}");
    // A default, which nobody owns.
    pod.live.as_mut().unwrap()["spec"]["containers"][0]["livenessProbe"]["timeoutSeconds"] = 1.into();
    pod.apply("one", "spec: {volumes: [{name: v, emptyDir: {}}]}");
    assert_eq!(pod.at("/spec"), yaml("{containers: [{name: a, image: a}], volumes: [{name: v, emptyDir: {}}]}"));
}

#[test]
fn a_missing_key_counts_as_its_default() {
    let mut pod = Subject::of("v1");
    pod.update("editor", "spec: {containers: [{name: a, ports: [{containerPort: 53, protocol: TCP, name: a}]}]}");
    let ports = |ports| format!("spec: {{containers: [{{name: a, ports: [{ports}]}}]}}");
    let refusal = pod.refusal("one", &ports("{containerPort: 53, name: b}"));
    assert!(refusal.ends_with(r#".containers[name="a"].ports[containerPort=53,protocol="TCP"].name"#), "{refusal}");
    pod.apply("one", &ports("{containerPort: 53, protocol: UDP}"));
    assert_eq!(pod.at("/spec/containers/0/ports").as_array().unwrap().len(), 2);
}

#[test]
fn atomic_structs_maps_and_lists_are_owned_whole() {
    let mut pod = Subject::of("v1");
    pod.apply(
        "one",
        "{metadata: {ownerReferences: [{uid: u, name: a}]}, spec: {nodeSelector: {a: a}, tolerations: []}}",
    );
    assert_eq!(pod.owned()["one"], ".metadata.ownerReferences[uid=u] .spec.nodeSelector .spec.tolerations");
    assert!(pod.refusal("two", "spec: {nodeSelector: {b: b}}").ends_with(".spec.nodeSelector"));
}

fn merged_order(live: &str, config: &str) -> String {
    let list = |names: &str| json!({"metadata": {"finalizers": names.chars().collect::<Vec<_>>()}});
    let mut object = list(live);
    merge::merge(&mut object, &list(config), Schema::custom(&WIDGET));
    object["metadata"]["finalizers"].as_array().unwrap().iter().filter_map(Value::as_str).collect()
}

#[test]
fn merged_lists_have_upstreams_order() {
    let cases =
        [("abc", "d", "abcd"), ("abc", "db", "adbc"), ("abc", "ca", "bca"), ("abc", "bd", "abcd"), ("aba", "a", "ab")];
    for (live, config, expected) in cases {
        assert_eq!(merged_order(live, config), expected, "{config} into {live}");
    }
}

#[test]
fn items_that_share_a_key_are_owned_together_and_cannot_be_applied() {
    let mut pod = Subject::of("v1");
    let twice = "spec: {containers: [{name: a, env: [{name: e, value: a}, {name: e, value: b}]}]}";
    pod.update("editor", twice);
    assert!(pod.owned()["editor"].as_str().unwrap().ends_with(".env[name=e]"));
    assert_eq!(pod.refusal("one", twice), r#".spec.containers[name="a"].env: duplicate entries for key [name="e"]"#);
    pod.try_apply("one", yaml("spec: {containers: [{name: a, env: [{name: e}]}]}"), true).unwrap();
    assert_eq!(pod.at("/spec/containers/0/env"), yaml("[{name: e}]"));
}

#[test]
fn a_configuration_must_fit_the_schema() {
    let cases = [
        ("v1", "spec: {odd: 1}", ".spec.odd: field not declared in schema"),
        ("v1", "spec: {hostname: 1}", ".spec.hostname: expected string, got number"),
        ("v1", "spec: {tolerations: [7]}", ".spec.tolerations[0]: expected map, got number"),
        ("v1", "spec: {containers: [null]}", "element 0: associative list with keys may not have a null element"),
        ("v1", "spec: {a: 1, b: 1}", "errors:\n  .spec.a: field not declared in schema\n  .spec.b"),
        ("w/v1", "spec: {odd: 1}", ".spec.odd: field not declared in schema"),
        ("w/v1", "spec: {size: big}", ".spec.size: expected numeric (int or float), got string"),
        ("w/v1", "spec: {tags: [a, a]}", r#".spec.tags: duplicate entries for key [="a"]"#),
    ];
    for (api_version, config, expected) in cases {
        let refusal = Subject::of(api_version).refusal("one", config);
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn a_custom_resource_is_split_as_its_schema_says() {
    let mut widget = Subject::of("w/v1");
    let untyped = "free: {a: {b: [1]}}, inner: {metadata: {finalizers: [f]}}";
    widget.apply("one", &format!("spec: {{args: [a], tags: [a], whole: {{a: a}}, parts: [{{name: a}}], {untyped}}}"));
    assert_eq!(
        widget.owned()["one"],
        ".spec.args .spec.whole .spec.free.a .spec.free.a.b .spec.inner.metadata.finalizers[=f] \
         .spec.parts[name=a,side=left] .spec.parts[name=a,side=left].name .spec.tags[=a]"
    );
}

#[test]
fn entries_follow_a_changed_schema_and_go_with_their_version() {
    let mut widget = Subject::of("w/v1");
    widget.apply("one", "spec: {tags: [a]}");
    widget.apply("gone", "spec: {size: 1}");
    widget.owners.0.values_mut().next().unwrap().api_version = "w/v0".into();
    widget.served.0["properties"]["spec"]["properties"]["tags"]["x-kubernetes-list-type"] = "atomic".into();
    assert!(
        widget.refusal("two", "spec: {size: 2, tags: [b]}").ends_with(r#"1 conflict: conflict with "one": .spec.tags"#)
    );
}

#[test]
fn entries_nest_no_deeper_than_an_object_may() {
    let mut widget = Subject::of("w/v1");
    let free = (2..codec::MAX_DEPTH).fold(json!(1), |inner, _| json!({"a": inner}));
    widget.try_apply("one", json!({"spec": {"free": free}}), false).unwrap();
    let pod = schema::find("v1", "Pod").unwrap();
    let json = codec::encode(&json!({"metadata": {"managedFields": widget.owners.into_entries()}}), pod);
    let read = codec::decode(&json, codec::Format::Json, pod).unwrap().value;
    assert!(read.pointer("/metadata/managedFields/0/fieldsV1/f:spec/f:free/f:a").is_some());
}

#[test]
fn an_object_without_entries_is_given_an_owner_by_its_first_apply() {
    let mut widget = Subject::of("w/v1");
    widget.live = Some(yaml("{apiVersion: w/v1, spec: {size: 1}}"));
    assert!(widget.refusal("one", "spec: {size: 2}").ends_with(r#""before-first-apply" using w/v1: .spec.size"#));
}

#[test]
fn kubectl_takes_over_what_it_applied_on_the_client() {
    const ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";
    let last = json!({"apiVersion": "v1", "spec": {"hostname": "a", "nodeName": "a"}}).to_string();
    let mut pod = Subject::of("v1");
    let edited = json!({"metadata": {"annotations": {ANNOTATION: last}}, "spec": {"hostname": "a", "nodeName": "z"}});
    pod.update("client", &edited.to_string());
    assert!(pod.refusal("other", "spec: {hostname: b}").ends_with(".spec.hostname"));
    let refusal = pod.refusal("kubectl", "spec: {hostname: b, nodeName: b}");
    assert!(refusal.contains("1 conflict") && refusal.ends_with(".spec.nodeName"), "{refusal}");
    pod.apply("kubectl", "spec: {hostname: b&}");
    let expected = r#"{"apiVersion":"v1","metadata":{"name":"a"},"spec":{"hostname":"b\u0026"}}"#;
    assert_eq!(pod.at("/metadata/annotations")[ANNOTATION], format!("{expected}\n"));
}

#[test]
fn a_clients_entries_are_made_canonical_or_refused() {
    let read = |fields: Value| Set::from_value(&fields).map(|set| set.to_json());
    assert_eq!(read(json!({r#"k:{"b": 1, "a": 2}"#: {}, "x:y": {}})).unwrap(), r#"{"k:{\"a\":2,\"b\":1}":{}}"#);
    for fields in [json!("{}"), json!({"a": {}}), json!({"f:a": 1}), json!({"k:1": {}}), json!({"v:": {}})] {
        assert_eq!(read(fields), None);
    }
}

#[test]
fn only_an_objects_own_entries_are_unpacked() {
    let metadata = json!({"managedFields": [{"fieldsV1": "{}"}]});
    let template = json!({"metadata": metadata, "template": {"metadata": metadata}});
    let json = codec::encode(&template, schema::find("v1", "PodTemplate").unwrap());
    let written: Value = serde_json::from_slice(&json).unwrap();
    assert_eq!(written["metadata"]["managedFields"][0]["fieldsV1"], json!({}));
    assert_eq!(written["template"]["metadata"], metadata);
    assert_eq!(json!(packed::split(&json).1), metadata["managedFields"]);
    let mut unpacked = template;
    packed::unpack(&mut unpacked);
    assert_eq!(unpacked["metadata"], written["metadata"]);
}

#[test]
fn a_manager_is_named_after_its_agent() {
    assert_eq!(["kubectl/v1 (linux)", "a\tb c", ""].map(manager_from_agent), ["kubectl", "ab c", "unknown"]);
    assert_eq!(manager_from_agent(&"é".repeat(99)).len(), 128);
}

fn names() -> impl Strategy<Value = Vec<char>> {
    proptest::sample::subsequence(vec!['a', 'b', 'c', 'd'], 0..=4).prop_shuffle()
}

fn widgets() -> impl Strategy<Value = Value> {
    (names(), names(), names(), 0..2, proptest::bits::u8::ANY).prop_map(|(tags, parts, keys, size, chosen)| {
        let parts: Value = parts.iter().map(|name| json!({"name": name, "side": "left", "size": size})).collect();
        let free: Value = keys.iter().map(|key| (key.to_string(), json!({"size": size}))).collect();
        let all =
            [("size", json!(size)), ("args", json!(tags)), ("tags", json!(tags)), ("parts", parts), ("free", free)];
        let spec = all.into_iter().enumerate().filter(|(bit, _)| chosen & (1 << bit) != 0);
        json!({"spec": spec.map(|(_, field)| field).collect::<Value>()})
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn applies_take_effect_settle_and_can_be_withdrawn(
        history in prop::collection::vec((prop::sample::select(&["one", "two", "three"][..]), widgets(), any::<bool>()), 1..8),
    ) {
        let (mut widget, schema) = (Subject::of("w/v1"), Schema::custom(&WIDGET));
        widget.apply("anchor", "metadata: {labels: {a: a}}");
        for (manager, config, force) in history {
            let (before, owners) = (widget.at(""), widget.owners.clone());
            if widget.try_apply(manager, config.clone(), force).is_err() {
                prop_assert!(!force);
                continue;
            }
            let (after, claimed) = (widget.at(""), merge::claims(&config, schema));
            // Validation refuses the null that an emptied map leaves.
            if after.to_string().contains("null") {
                (widget.live, widget.owners) = (Some(before), owners);
                continue;
            }
            let unmet = Diff::of(&after, &config, schema).changed.common(&claimed);
            prop_assert!(unmet.is_empty(), "{unmet:?}");
            // Without force, nothing of anybody else's changes.
            let changed = Diff::of(&before, &after, schema).changed;
            for (_, entry) in owners.0.iter().filter(|(other, _)| !force && other.name != manager) {
                prop_assert!(entry.fields.common(&changed).is_empty());
            }
            // A list goes with its last item, and the next apply brings it back empty.
            widget.try_apply(manager, config.clone(), false).unwrap();
            let (after, owners) = (widget.at(""), widget.owners.clone());
            widget.try_apply(manager, config, false).unwrap();
            prop_assert_eq!((widget.at(""), &widget.owners), (after, &owners));
        }
        for manager in ["one", "two", "three"] {
            widget.apply(manager, "{}");
        }
        prop_assert_eq!(widget.owned(), json!({"anchor": ".metadata.labels.a"}));
        // An empty list claims nothing, and so is never released.
        let spec = widget.at("/spec");
        prop_assert!(spec.as_object().into_iter().flatten().all(|(_, left)| left.is_null() || *left == json!([])), "{spec}");
    }

    #[test]
    fn a_merged_list_keeps_both_orders(live in names(), config in names()) {
        let (live, config) = (String::from_iter(live), String::from_iter(config));
        let split = |names: &str| names.chars().partition::<String, _>(|name| config.contains(*name));
        prop_assert_eq!(split(&merged_order(&live, &config)), (config.clone(), split(&live).1));
    }

    #[test]
    fn a_set_survives_both_its_encodings(config in widgets()) {
        let set = merge::claims(&config, Schema::custom(&WIDGET));
        prop_assert_eq!(&Set::from_json(&set.to_json()).unwrap(), &set);
        prop_assert_eq!(&Set::from_value(&json!(set)).unwrap(), &set);
    }
}
