use std::path::Path;

use crate::explain::check::finding::Severity;
use crate::explain::check::fixture::{App, NOTHING, SOUND, found, report};
use crate::explain::check::load::Loaded;
use crate::explain::check::read::files;

/// Each finding as `LINE RULE: MESSAGE`.
fn placed(text: &str) -> Vec<String> {
    report(text).findings.iter().map(|it| format!("{} {}: {}", it.line.unwrap(), it.rule, it.message)).collect()
}

fn of_kind(api_version: &str, kind: &str) -> String {
    found(&format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: a}}}}")).concat()
}

const DEFINITION: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: boats.sea.example}
spec:
  group: sea.example
  scope: Namespaced
  names: {plural: boats, kind: Boat}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-validations: [{rule: self.oars >= self.crew, message: too few oars}]
          properties: {oars: {type: integer, maximum: 8, default: 2}, crew: {type: integer}}
";

fn boat(version: &str, fields: &str) -> Vec<String> {
    placed(&format!("apiVersion: sea.example/{version}\nkind: Boat\nmetadata: {{name: a}}\n{fields}\n---{DEFINITION}"))
}

#[test]
fn an_error_is_on_the_line_of_its_field_or_of_the_nearest_parent() {
    assert_eq!(
        placed(
            &SOUND.replace("          image: nginx:1.16.1\n", "").replace("containerPort: 80", "containerPort: 99999")
        ),
        [
            "23 invalid: spec.template.spec.containers[0].image: Required value",
            "24 invalid: spec.template.spec.containers[0].ports[0].containerPort: Invalid value: 99999: must be \
             between 1 and 65535, inclusive"
        ]
    );
}

#[test]
fn an_unknown_field_comes_with_what_may_have_been_meant() {
    let hint = |path, value| App::sound().with(path, value).found().concat().split_once("; ").map(|it| it.1.to_owned());
    assert_eq!(
        placed(&SOUND.replace("failureThreshold", "failureTreshold")),
        ["35 unknown-field: there is no field spec.template.spec.containers[0].livenessProbe.failureTreshold; \
             did you mean failureThreshold?"]
    );
    assert_eq!(hint("container/limits", "{cpu: 1}").unwrap(), "does it belong under resources?");
    assert_eq!(hint("container/volumes", "[]").unwrap(), "does it belong in spec.template.spec?");
    assert_eq!(hint("container/colour", "red"), None);
}

#[test]
fn every_value_of_the_wrong_type_is_found() {
    let env = "          env: [{name: A, value: a}, {name: B, value: yes}]\n          resources:\n";
    let found = placed(&SOUND.replace("          resources:\n", env).replace("64Mi", "64MB"));
    assert_eq!(found[0], "26 wrong-type: spec.template.spec.containers[0].env[1].value must be text, but is a boolean");
    assert!(
        found[1]
            .starts_with("28 wrong-type: spec.template.spec.containers[0].resources.requests.memory cannot be read")
    );
    assert_eq!(found.len(), 2);
}

#[test]
fn a_custom_object_is_judged_by_a_definition_that_comes_after_it() {
    assert_eq!(boat("v1", "crew: 2"), NOTHING);
    assert_eq!(boat("v1", "crew: 2\nsails: 1"), ["5 unknown-field: there is no field sails"]);
    assert!(boat("v1", "crew: 2\noars: 9")[0].starts_with("5 invalid: oars: Invalid value: 9"));
    assert!(boat("v1", "crew: 3")[0].ends_with("too few oars"));
    assert_eq!(boat("v2", ""), ["1 wrong-kind: Boat is in sea.example/v1, not in sea.example/v2"]);
}

#[test]
fn an_invalid_definition_defines_nothing() {
    let found = placed(&format!(
        "{{apiVersion: sea.example/v1, kind: Boat}}\n---{}",
        DEFINITION.replace("type: object", "type: thing")
    ));
    assert_eq!(found[0], "1 unknown-kind: there is no valid definition of Boat in sea.example/v1");
    assert!(found[1].starts_with("16 invalid: "), "{found:?}");
}

#[test]
fn a_kind_that_is_not_served_is_removed_misnamed_or_unknown() {
    assert_eq!(
        of_kind("extensions/v1beta1", "Ingress"),
        "removed-api: Ingress was removed from extensions/v1beta1 in Kubernetes 1.22; use networking.k8s.io/v1"
    );
    assert!(of_kind("autoscaling/v2beta2", "HorizontalPodAutoscaler").ends_with("1.26; use autoscaling/v2"));
    assert_eq!(of_kind("v1", "Deployment"), "wrong-kind: Deployment is in apps/v1, not in v1");
    assert_eq!(
        of_kind("apps/v1", "deployment"),
        "wrong-kind: apps/v1 has no kind deployment; did you mean Deployment?"
    );
    for (api_version, kind) in [("serving.knative.dev/v1", "Service"), ("networking.k8s.io/v1beta1", "ServiceCIDR")] {
        assert!(of_kind(api_version, kind).starts_with("unknown-kind"), "{kind}");
    }
    assert_eq!(of_kind("v1", "ConfigMap"), "");
}

#[test]
fn the_apiservers_warnings_are_passed_on() {
    let found = placed(&SOUND.replace("64Mi", "64m"));
    assert!(matches!(found.as_slice(), [only] if only.starts_with("27 api-warning: ")), "{found:?}");
}

#[test]
fn what_depends_on_the_cluster_is_not_held_against_an_object() {
    let app = App::sound().with("Service/spec/ipFamilyPolicy", "RequireDualStack").with("pod/hostUsers", "false");
    assert_eq!(app.with("Service/spec/clusterIP", "192.168.0.9").found(), NOTHING);
    assert_eq!(found("{apiVersion: v1, kind: Secret, metadata: {generateName: a-, resourceVersion: '7'}}"), NOTHING);
}

#[test]
fn a_node_port_should_be_in_the_usual_range() {
    let with =
        |port| App::sound().with("Service/spec/type", "NodePort").with("Service/spec/ports/0/nodePort", port).found();
    assert_eq!(with("8080"), ["node-port-out-of-range: nodePort is 8080"]);
    assert_eq!(with("30000"), NOTHING);
}

#[test]
fn what_a_cluster_made_itself_is_not_judged_as_a_create() {
    let owner = "{apiVersion: apps/v1, kind: ReplicaSet, name: a, uid: a, controller: true}";
    let pod = |uid| {
        found(&format!("{{apiVersion: v1, kind: Pod, metadata: {{name: a, uid: {uid}, ownerReferences: [{owner}]}}}}"))
    };
    assert_eq!([pod("b").len(), pod("null").len()], [0, 1]);
    assert_eq!(of_kind("v1", "ComponentStatus"), "");
}

#[test]
fn a_key_or_an_object_that_is_there_twice_is_reported() {
    let map = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";
    assert_eq!(
        placed(&format!("{map}data: {{a: b}}\ndata: {{}}")),
        [r#"5 duplicate-key: this overrides the "data" of line 4"#]
    );
    assert_eq!(placed(&format!("{map}---\n{map}")), ["7 duplicate-object: it is also at app.yaml:3"]);
    assert_eq!(placed(&format!("{map}---\n{}", map.replace("a}", "a, namespace: b}"))), NOTHING);
}

#[test]
fn the_items_of_a_list_are_objects() {
    let found =
        placed("apiVersion: v1\nkind: SecretList\nitems:\n- metadata: {name: a}\n- metadata: {}\n- kind: Pod\n");
    assert!(found[0].starts_with("5 invalid: metadata.name: Required value"), "{found:?}");
    assert_eq!(found[1..], ["6 not-an-object: it has no apiVersion"]);
}

#[test]
fn what_is_no_object_is_an_error_unless_it_merely_lies_in_the_folder() {
    let severities = |is_named, text: &str| {
        let mut loaded = Loaded::default();
        loaded.add("a.yaml", is_named, Ok(text.into()));
        Vec::from_iter(loaded.findings.iter().map(|it| (it.rule.id, it.severity)))
    };
    assert_eq!(severities(true, "replicas: 2"), [("not-an-object", Severity::Error)]);
    assert_eq!(severities(false, "replicas: 2"), [("not-an-object", Severity::Note)]);
    assert_eq!(severities(false, "kind: Pod"), [("not-an-object", Severity::Error)]);
    let large = format!(r#"{{"apiVersion": "v1", "kind": "Secret", "a": "{}"}}"#, "a".repeat(3 << 20));
    assert_eq!([severities(false, "a: ["), severities(false, &large)], [[("unreadable", Severity::Error)]; 2]);
}

#[test]
fn no_example_has_an_error() {
    let sources = files::find(&[Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples")]).unwrap();
    let texts: Vec<_> = sources.iter().map(|source| String::from_utf8(source.read().unwrap()).unwrap()).collect();
    let report = report(&texts.join("---\n"));
    let faults = report.findings.iter().filter(|it| it.severity == Severity::Error || it.rule == "unknown-kind");
    assert_eq!(Vec::from_iter(faults.map(|it| it.message.as_str())), NOTHING);
    assert!(report.summary.objects > 20);
}
