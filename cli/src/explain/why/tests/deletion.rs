//! Objects that are stuck Terminating.

use super::*;

fn held(id: &str, finalizers: &str) -> String {
    format!("{id}: {{metadata: {{deletionTimestamp: T-120, finalizers: [{finalizers}]}}}}")
}

fn stopping(deadline: &str) -> String {
    format!("pod/web-a: {{metadata: {{deletionTimestamp: {deadline}, deletionGracePeriodSeconds: 30}}}}")
}

#[test]
fn a_finalizer_is_traced_to_the_program_that_added_it() {
    let added = r#"widget/w: {metadata: {managedFields: [{manager: web, fieldsV1: {"f:metadata": {"f:finalizers": {'v:"a/b"': {}}}}}]}}"#;
    let removal = r#"kubectl patch widget.example.com/w -n default --type json -p '[{"op":"test","path":"/metadata/finalizers/0","value":"a/b"},"#;
    let stuck = held("widget/w", "a/b");
    fires(
        "widget/w",
        &[&stuck, added],
        "HeldByFinalizer",
        &[r#"program "web" added"#, "2m ago", "left behind", removal],
    );
    fires("widget/w", &[&stuck, added, "deployment/web: {spec: {replicas: 0}}"], "HeldByFinalizer(ScaledToZero)", &[]);
    silent("widget/w", &["widget/w: {metadata: {finalizers: [a/b]}}"], "Ready");
}

#[test]
fn finalizers_are_removed_from_the_last() {
    let text =
        printed(&World::healthy().with(&[&held("configmap/settings", "a/a, a/b")]).why("configmap/settings").unwrap());
    assert!(text.find("finalizers/1").unwrap() < text.find("finalizers/0").unwrap(), "{text}");
}

#[test]
fn a_foreground_deletion_leads_to_the_dependent_that_blocks_it() {
    let owners = ["deployment/web", "replicaset/web-1"].map(|id| held(id, "foregroundDeletion"));
    let changes = [&owners[0], &owners[1], &held("pod/web-a", "a/b"), "pod/web-b: ~"];
    fires("deployment/web", &changes, "WaitingForDependents(WaitingForDependents(HeldByFinalizer))", &["pod/web-a"]);
    fires("pod/web-a", &changes, "HeldByFinalizer", &["replicaset/web-1, is being deleted too"]);
    fires(
        "deployment/web",
        &[&owners[0], NO_CONTROLLERS],
        "WaitingForDependents(NotYetDeleted(ControllerManagerDown))",
        &[],
    );
    let loose = "replicaset/web-1: {metadata: {ownerReferences: [{blockOwnerDeletion: false}]}}";
    fires("deployment/web", &[&owners[0], loose], "HeldByFinalizer", &["garbage collector should remove"]);
}

#[test]
fn a_definition_waits_for_the_objects_of_its_kind() {
    let id = "customresourcedefinition/widgets.example.com";
    let world = World::healthy().with(&[&format!("{id}: {{}}"), &held("widget/w", "a/b")]);
    expect(&world, id, "", &[]);
    let world = world.with(&[&held(id, "customresourcecleanup.apiextensions.k8s.io")]);
    expect(&world, id, "WaitingForDependents(HeldByFinalizer)", &["widget/w"]);
}

#[test]
fn owners_in_a_ring_end_the_search() {
    let ring = "{widget/w: {owner: widget/v}, widget/v: {owner: widget/w}}";
    silent("widget/w", &[ring], "Ready");
    let [one, other] = ["widget/w", "widget/v"].map(|id| held(id, "foregroundDeletion"));
    fires("widget/w", &[ring, &one, &other], "WaitingForDependents(OwnerCycle)", &["own each other"]);
    fires("pod/web-a", &[NO_IMAGE, "deployment/web: {owner: replicaset/web-1}"], "ImageUnavailable", &[]);
}

#[test]
fn a_pod_stops_within_its_grace_period_unless_its_node_is_gone() {
    fires("pod/web-a", &[&stopping("T+20")], "Stopping", &["main has not obeyed TERM", "ends in 20s"]);
    fires("pod/web-a", &[&stopping("T-31")], "StopUnconfirmed", &[]);
    let force = "kubectl delete pod/web-a -n default --force";
    fires("pod/web-a", &[&stopping("T+20"), NO_KUBELET], "StopUnconfirmed(KubeletDown)", &[force, "two copies"]);
    fires("pod/web-a", &[&stopping("T+20"), "node/n1: ~"], "StopUnconfirmed(NotFound)", &[]);
}

#[test]
fn storage_waits_for_what_uses_it() {
    let claim = held("persistentvolumeclaim/data", "kubernetes.io/pvc-protection");
    let volume = held("persistentvolume/disk", "kubernetes.io/pv-protection");
    fires(
        "persistentvolume/disk",
        &[&claim, &volume],
        "StillInUse(StillInUse)",
        &["in use by pod/db-0", "its data may"],
    );
    fires(
        "persistentvolumeclaim/data",
        &[&claim, "pod/db-0: ~", NO_CONTROLLERS],
        "HeldByFinalizer(ControllerManagerDown)",
        &[],
    );
}

#[test]
fn a_namespace_lists_what_remains_and_the_apis_that_do_not_answer() {
    let mut world = World::healthy().with(&["
namespace/old: {metadata: {deletionTimestamp: T-60}, spec: {finalizers: [kubernetes]}}
widget/a: &held {metadata: {namespace: old, deletionTimestamp: T-60, finalizers: [a/b]}}
widget/b: *held"]);
    let fragments = ["Still in it: 2 Widget", "widget/a and 1 more in old", "widget.example.com/b -n old"];
    expect(&world, "namespace/old", "NamespaceNotEmpty(HeldByFinalizer)", &fragments);
    expect(&world, "namespace/default", "", &["active"]);

    world.kinds.failures.push(("a.example/v1".to_owned(), world::refusal(503)));
    let api = "apiservice/v1.a.example: {spec: {service: {namespace: old, name: api}}, status: {conditions: [{type: Available, status: 'False'}]}}";
    let world = world.with(&["{widget/a: ~, widget/b: ~}", api]);
    expect(
        &world,
        "namespace/old",
        "NamespaceNotEmpty(ConditionFailing(NotFound))",
        &["delete apiservice/v1.a.example"],
    );
}

#[test]
fn what_waits_for_a_namespaces_pods_is_not_blamed_on_the_controller() {
    let world = World::healthy().with(&["
namespace/old: {metadata: {deletionTimestamp: T-5}, spec: {finalizers: [kubernetes]}}
configmap/kept: {metadata: {namespace: old}}
pod/web-a: {metadata: {namespace: old, deletionTimestamp: T+25, deletionGracePeriodSeconds: 30}}"]);
    expect(&world, "namespace/old", "NamespaceNotEmpty(Stopping)", &["1 ConfigMap, 1 Pod", "Its pods go first"]);
    expect(&world.with(&["pod/web-a: ~"]), "namespace/old", "NamespaceNotEmpty(NotYetDeleted)", &[]);
}
