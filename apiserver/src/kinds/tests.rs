//! Takes short YAML through a kind's strategy as the request path does. Pods have tests of their own.

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{Kind, Object, Part, built_in};
use crate::validation::{self, FieldError};

/// An object in the making.
pub struct Draft {
    pub kind: Kind,
    pub object: Box<dyn Object>,
}

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// Each error's field and reason, as in `spec.replicas Invalid`.
pub fn causes(errors: &[FieldError]) -> Vec<String> {
    errors.iter().map(|error| format!("{} {:?}", error.field, error.reason)).collect()
}

impl Draft {
    /// Decodes `base` with `patch` merged over it. `kind` is a kind's name or, where that is ambiguous, its group.
    pub fn decode(kind: &str, base: &str, patch: &str) -> Self {
        let kind = built_in().into_iter().find(|row| row.kind == kind || row.group == kind).unwrap();
        let mut value = json!({"metadata": {"name": "web", "namespace": kind.namespaced.then_some("default")}});
        json_patch::merge(&mut value, &yaml(base));
        json_patch::merge(&mut value, &yaml(patch));
        Self { object: kind.strategy.decode(value).unwrap(), kind }
    }

    pub fn create(kind: &str, base: &str, patch: &str) -> Self {
        let mut draft = Self::decode(kind, base, patch);
        draft.kind.strategy.prepare_create(&mut *draft.object);
        draft
    }

    pub fn errors(&self) -> Vec<String> {
        causes(&self.kind.strategy.validate_create(&*self.object))
    }

    pub fn update(&self, part: Part, patch: &str) -> (Self, Vec<String>) {
        let mut value = self.at("");
        json_patch::merge(&mut value, &yaml(patch));
        let strategy = &self.kind.strategy;
        let mut object = strategy.decode(value).unwrap();
        strategy.prepare_update(part, &mut *object, &*self.object);
        let errors = causes(&strategy.validate_update(part, &*object, &*self.object));
        (Self { kind: self.kind.clone(), object }, errors)
    }

    pub fn at(&self, pointer: &str) -> Value {
        self.object.to_value().unwrap().pointer(pointer).cloned().unwrap_or_default()
    }

    pub fn cells(&self) -> Vec<Value> {
        self.kind.strategy.cells(&*self.object, Timestamp::from_second(90).unwrap())
    }
}

/// Checks that `base` is valid, and that each patch to it causes just the error beside it.
#[track_caller]
pub fn assert_mistakes(kind: &str, base: &str, cases: &[(&str, &str)]) {
    assert_eq!(Draft::create(kind, base, "{}").errors(), NONE);
    for (patch, expected) in cases {
        assert_eq!(Draft::create(kind, base, patch).errors(), [*expected], "{patch}");
    }
}

/// A status condition that holds.
pub fn condition(type_: &str) -> Value {
    json!({"type": type_, "status": "True", "reason": "Test", "lastTransitionTime": "2020-01-01T00:00:00Z"})
}

pub const NONE: [&str; 0] = [];

pub const WORKLOAD: &str = "spec: {selector: {matchLabels: {app: web}}, \
    template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: nginx}]}}}";

#[test]
fn every_error_is_reported_in_one_sentence() {
    let draft = Draft::create("Deployment", WORKLOAD, "spec: {replicas: -1, template: {spec: {restartPolicy: Never}}}");
    assert_eq!(
        validation::summary(&draft.kind.strategy.validate_create(&*draft.object)),
        "[spec.replicas: Invalid value: -1: must be greater than or equal to 0, \
         spec.template.spec.restartPolicy: Unsupported value: \"Never\": supported values: \"Always\"]"
    );
}

#[test]
fn errors_are_limited_in_number() {
    let data: serde_json::Map<_, _> = (0..5000).map(|key| (format!("/{key}"), "v".into())).collect();
    assert_eq!(Draft::create("ConfigMap", "{}", &json!({"data": data}).to_string()).errors().len(), 1000);
}

#[test]
fn mistakes_in_new_objects_are_named() {
    let cases: &[(&str, &str, &[&str])] = &[
        ("ConfigMap", "metadata: {name: Web, labels: {a: '-'}}", &["metadata.name Invalid", "metadata.labels Invalid"]),
        ("ConfigMap", "metadata: {generateName: web-}", &[]),
        ("ConfigMap", "metadata: {finalizers: [mine]}", &["metadata.finalizers[0] Invalid"]),
        ("ConfigMap", "metadata: {finalizers: [orphan, foregroundDeletion]}", &["metadata.finalizers Invalid"]),
        (
            "ConfigMap",
            "metadata: {ownerReferences: [{apiVersion: v1, kind: Pod, name: a}]}",
            &["metadata.ownerReferences[0].uid Required"],
        ),
        ("ConfigMap", "{data: {a: b}, binaryData: {a: YQ==}}", &["data[a] Invalid"]),
        ("Secret", "{type: kubernetes.io/tls, stringData: {tls.crt: a}}", &["data[tls.key] Required"]),
        ("Secret", "{type: kubernetes.io/dockercfg, stringData: {.dockercfg: a}}", &["data[.dockercfg] Invalid"]),
        ("Namespace", "metadata: {name: a.b}", &["metadata.name Invalid"]),
        (
            "Node",
            "spec: {podCIDR: none, taints: [{key: a}]}",
            &["metadata.taints[0].effect Required", "spec.podCIDRs[0] Invalid"],
        ),
        ("Lease", "spec: {leaseDurationSeconds: 0}", &["spec.leaseDurationSeconds Invalid"]),
        ("Event", "involvedObject: {namespace: other}", &["involvedObject.namespace Invalid"]),
        ("events.k8s.io", "{type: Normal, deprecatedCount: 1}", &["eventTime Required", "count Invalid"]),
    ];
    for (kind, manifest, expected) in cases {
        assert_eq!(Draft::create(kind, manifest, "{}").errors(), *expected, "{manifest}");
    }
}

#[test]
fn a_workloads_selector_must_select_its_template() {
    let errors = |patch| Draft::create("ReplicaSet", WORKLOAD, patch).errors();
    assert_eq!(errors("{}"), NONE);
    assert_eq!(errors("spec: {selector: {matchLabels: {app: db}}}"), ["spec.template.metadata.labels Invalid"]);
    assert_eq!(errors("spec: {selector: {matchLabels: null}}"), ["spec.selector Invalid"]);
    assert_eq!(errors("spec: {selector: null}"), ["spec.selector Required", "spec.template.metadata.labels Invalid"]);
}

#[test]
fn a_rolling_update_must_be_able_to_move() {
    for rolling in ["{maxSurge: 0, maxUnavailable: 0%}", "{maxUnavailable: 101%}", "{maxUnavailable: half}"] {
        let draft = Draft::create("Deployment", WORKLOAD, &format!("spec: {{strategy: {{rollingUpdate: {rolling}}}}}"));
        assert_eq!(draft.errors(), ["spec.strategy.rollingUpdate.maxUnavailable Invalid"], "{rolling}");
    }
}

#[test]
fn forbidden_changes_are_named() {
    let cases = [
        ("ConfigMap", "{immutable: true, data: {a: b}}", "data: {a: c}", "data Forbidden"),
        ("Secret", "immutable: true", "immutable: false", "immutable Forbidden"),
        ("Secret", "{}", "type: other", "type Invalid"),
        ("Node", "spec: {podCIDR: 10.0.0.0/24}", "spec: {podCIDR: 10.0.1.0/24}", "spec.podCIDRs Forbidden"),
        (
            "Deployment",
            WORKLOAD,
            "spec: {selector: {matchExpressions: [{key: app, operator: Exists}]}}",
            "spec.selector Invalid",
        ),
        (
            "Lease",
            "metadata: {deletionTimestamp: '2020-01-01T00:00:00Z'}",
            "metadata: {finalizers: [a/b]}",
            "metadata.finalizers Forbidden",
        ),
    ];
    for (kind, manifest, change, expected) in cases {
        assert_eq!(Draft::create(kind, manifest, "{}").update(Part::Main, change).1, [expected], "{change}");
    }
}

#[test]
fn spec_and_status_are_written_apart_and_only_the_spec_advances_the_generation() {
    let created = Draft::create("Deployment", WORKLOAD, "status: {replicas: 9}");
    let both = "{metadata: {annotations: {a: b}}, spec: {replicas: 2}, status: {replicas: 3}}";
    let facts =
        |draft: Draft| json!(["/metadata/generation", "/spec/replicas", "/status/replicas"].map(|it| draft.at(it)));
    assert_eq!(facts(created.update(Part::Main, "metadata: {generation: 7}").0), json!([1, 1, null]));
    assert_eq!(facts(created.update(Part::Main, both).0), json!([2, 2, null]));
    assert_eq!(facts(created.update(Part::Status, both).0), json!([1, 1, 3]));
    assert_eq!(created.update(Part::Status, "status: {readyReplicas: 1}").1, ["status.readyReplicas Invalid"]);
}

#[test]
fn a_workload_shows_as_a_row_and_as_a_scale() {
    let draft = Draft::create("Deployment", WORKLOAD, "spec: {replicas: 3}");
    assert_eq!(json!(draft.cells()), json!(["web", "0/3", 0, 0, "90s", "main", "nginx", "app=web"]));
    let scale = draft.kind.strategy.scale(&*draft.object).unwrap();
    assert_eq!((super::scale::replicas(&scale), scale.status.unwrap().selector), (3, Some("app=web".into())));
}

#[test]
fn only_finalize_releases_a_namespace() {
    let namespace = Draft::create("Namespace", "{}", "{}");
    assert_eq!(namespace.at("/metadata/labels"), json!({"kubernetes.io/metadata.name": "web"}));
    for (part, holds) in [(Part::Main, true), (Part::Status, true), (Part::Finalizers, false)] {
        let (updated, _) = namespace.update(part, "spec: {finalizers: null}");
        assert_eq!(updated.kind.strategy.holds_deletion(&*updated.object), holds, "{part:?}");
    }
}

#[test]
fn an_event_reads_the_same_through_the_group_it_was_written_to() {
    let event = Draft::create("events.k8s.io", "{note: hello, regarding: {kind: Pod, name: a}}", "{}");
    assert_eq!((event.at("/message"), &event.cells()[3]), (json!("hello"), &json!("pod/a")));
    let viewed = (event.kind.view.unwrap().from_stored)(event.at(""));
    assert_eq!((&viewed["apiVersion"], &viewed["note"]), (&json!("events.k8s.io/v1"), &json!("hello")));
}

#[test]
fn every_kind_copes_with_an_empty_object() {
    for kind in built_in().into_iter().filter(|kind| !kind.measured && !kind.answered) {
        let mut object = kind.strategy.decode(json!({})).unwrap();
        kind.strategy.prepare_create(&mut *object);
        assert_eq!(causes(&kind.strategy.validate_create(&*object))[0], "metadata.name Required");
        assert_eq!(kind.strategy.cells(&*object, Timestamp::MAX).len(), kind.columns.len());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_stored_pod_reads_back_unchanged_whatever_it_holds(text in "[a-z0-9é/:@.%' -]{0,12}", number: i32) {
        let container = json!({
            "name": text, "image": text,
            "ports": [{"containerPort": number, "name": text}],
            "env": [{"name": text, "valueFrom": {"fieldRef": {"fieldPath": text}}}],
            "resources": {"limits": {format!("hugepages-{text}"): format!("{number}u")}},
        });
        let spec = json!({"hostNetwork": true, "terminationGracePeriodSeconds": number, "containers": [container]});
        let pod = Draft::create("Pod", &json!({"spec": spec}).to_string(), "{}");
        prop_assert!(!pod.errors().is_empty());
        let loaded = pod.kind.strategy.load(pod.at("").to_string().as_bytes()).unwrap();
        prop_assert_eq!(loaded.to_value().unwrap(), pod.at(""));
    }
}
