//! StatefulSets.

use serde_json::json;

use crate::harness::{self, Coracle, manifests, until_equal, until_text};
use crate::kills::kill_during;

const IMAGES: &str = ".items[*].spec.containers[0].image";

#[test]
fn a_stateful_set_updates_down_to_its_partition_through_a_kill_and_rolls_back() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    let mut set = manifests::stateful_set("db", 3);
    set["spec"]["updateStrategy"] = json!({"rollingUpdate": {"partition": 1}});
    kubectl.apply(&set);
    assert_eq!(kubectl.until_ready("pods", 3), ["db-0", "db-1", "db-2"]);
    let untouched = kubectl.field("pod db-0", ".metadata.uid");

    kill_during(&coracle, &kubectl, "set image sts/db main=nginx:1.16.1", "controller-manager", "deletionTimestamp");
    kubectl.run("rollout status sts/db --timeout=120s");
    assert_eq!(kubectl.field("pods", IMAGES), "nginx:1.14.2 nginx:1.16.1 nginx:1.16.1");
    assert!(kubectl.run("rollout history sts/db --revision 2").contains("nginx:1.16.1"));

    kubectl.run("rollout undo sts/db");
    kubectl.until_field("pods", IMAGES, "nginx:1.14.2 nginx:1.14.2 nginx:1.14.2");
    assert_eq!(kubectl.field("controllerrevisions --sort-by .revision", ".items[*].revision"), "2 3");
    assert_eq!(kubectl.field("pod db-0", ".metadata.uid"), untouched);
}

#[test]
fn claims_follow_the_retention_policy_and_outlast_an_orphaning() {
    let (_cluster, kubectl) = harness::simulated();
    let mut set = manifests::stateful_set("db", 2);
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    set["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({"whenScaled": "Delete", "whenDeleted": "Delete"});
    kubectl.apply(&set);
    kubectl.until_ready("pods", 2);
    let uids = || kubectl.field("pods,pvc,controllerrevisions", ".items[*].metadata.uid");
    let before = uids();

    kubectl.run("delete sts db --cascade=orphan");
    kubectl.apply(&set);
    kubectl.until_field("pvc", ".items[*].metadata.ownerReferences[*].name", "db db");
    assert_eq!(uids(), before);

    kubectl.run("scale sts db --replicas 1");
    until_equal(|| kubectl.names("pods,pvc"), ["pod/db-0", "persistentvolumeclaim/data-db-0"]);
    kubectl.run("delete sts db");
    kubectl.until_gone("pods,pvc,controllerrevisions");
}

#[test]
#[ignore = "needs root"]
fn a_replaced_pod_has_its_host_name_and_its_data() {
    let (_cluster, kubectl) = harness::with_containers(1);
    kubectl.run("apply -f examples/stateful-set.yaml");
    let start = "diary-1.diary.default.svc.cluster.local started\n";
    for starts in [1, 2] {
        kubectl.until_ready("pods", 2);
        until_text(|| kubectl.run("logs diary-1"), &start.repeat(starts));
        kubectl.replace_by_deleting("pod diary-1");
    }
}
