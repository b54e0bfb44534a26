//! `kubectl rollout`, Recreate, and ReplicationControllers.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::machine::signal;
use crate::harness::{Background, Coracle, Kubectl, manifests, until_equal};

const STATUS: &str = "rollout status deployment/nginx --timeout=120s";

/// Runs `command`, and kills the controller-manager as soon as it has made a pod that shows `sign`.
fn kill_during(coracle: &Coracle, kubectl: &Kubectl, command: &str, sign: &str) {
    let pid = coracle.pid_of("controller-manager");
    let mut pods = Background::start(&mut kubectl.command("get --raw /api/v1/pods?watch=1"));
    kubectl.run(command);
    pods.read_until(sign);
    signal(pid, Signal::KILL);
    coracle.until_restarted("controller-manager", 1);
}

fn history(kubectl: &Kubectl) -> Vec<String> {
    let table = kubectl.run("rollout history deployment/nginx");
    table.lines().skip(2).filter_map(|row| row.split_whitespace().next().map(str::to_owned)).collect()
}

#[test]
fn every_rollout_command_works_and_a_kill_adds_no_revision() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    kubectl.run("apply -f examples/deployment.yaml");
    kubectl.run(STATUS);

    kubectl.run("rollout pause deployment/nginx");
    kubectl.run("set image deployment/nginx nginx=nginx:1.16.1");
    kubectl.run("scale deployment nginx --replicas 6");
    kubectl.until_field("deployment nginx", ".status.availableReplicas", "6");
    assert_eq!(history(&kubectl), ["1"]);

    kill_during(&coracle, &kubectl, "rollout resume deployment/nginx", "nginx:1.16.1");
    kubectl.run(STATUS);
    assert_eq!(history(&kubectl), ["1", "2"]);

    kubectl.run("rollout undo deployment/nginx --to-revision 1");
    kubectl.run(STATUS);
    assert_eq!(history(&kubectl), ["2", "3"]);
    assert!(kubectl.run("rollout history deployment/nginx --revision 3").contains("nginx:1.14.2"));

    kubectl.run(r#"patch deployment nginx -p {"spec":{"revisionHistoryLimit":1}}"#);
    kubectl.run("rollout restart deployment/nginx");
    kubectl.run(STATUS);
    until_equal(|| history(&kubectl), ["3", "4"]);
    assert!(kubectl.run("describe deployment nginx").contains("NewReplicaSetAvailable"));
}

#[test]
fn recreate_starts_nothing_while_an_old_pod_remains_and_reports_its_deadline() {
    let coracle = Coracle::new();
    // The collector would fail the unscheduled pod once it is terminating, and Recreate waits for no failed pod.
    let kubectl = coracle.up("--runtime simulated --nodes 0 --controllers *,-podgc");
    let mut deployment = manifests::deployment("nginx", 1);
    deployment["spec"]["strategy"] = json!({"type": "Recreate"});
    deployment["spec"]["progressDeadlineSeconds"] = json!(1);
    deployment["spec"]["template"]["metadata"]["finalizers"] = json!(["example.com/hold"]);
    kubectl.apply(&deployment);
    assert!(kubectl.refusal(STATUS).contains("exceeded its progress deadline"));

    until_equal(|| kubectl.names("pods").len(), 1);
    let old = kubectl.names("pods").remove(0);
    kubectl.run("set image deployment/nginx main=nginx:1.16.1");
    kubectl.until_field("deployment nginx", ".status.terminatingReplicas", "1");
    assert_eq!(kubectl.names("rs").len(), 1);
    kubectl.run(&format!(r#"patch {old} --type merge -p {{"metadata":{{"finalizers":null}}}}"#));
    kubectl.until_field("pods", ".items[*].spec.containers[0].image", "nginx:1.16.1");
}

#[test]
fn a_replication_controller_survives_a_kill_and_leaves_its_pods_to_a_replica_set() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    kill_during(&coracle, &kubectl, "apply -f examples/replication-controller.yaml", "ADDED");
    kubectl.until_field("rc web", ".status.readyReplicas", "3");
    let mut pods = kubectl.until_ready("pods", 3);
    assert!(kubectl.run("describe rc web").contains("3 current / 3 desired"));

    let cost = format!("annotate pod {} controller.kubernetes.io/pod-deletion-cost", pods.remove(1));
    assert!(kubectl.refusal(&format!("{cost}=low")).contains("must be a 32bit integer"));
    kubectl.run(&format!("{cost}=-1"));
    // The controller-manager has one cache of pods, so once it shows this later change it has the cost too.
    kubectl.run(&format!("label pod {} tier-", pods[0]));
    kubectl.until_field("rc web", ".status.fullyLabeledReplicas", "2");
    kubectl.run("scale rc web --replicas 2");
    assert_eq!(kubectl.until_ready("pods", 2), pods);

    // kubectl always names a policy, unless it sends the request raw.
    kubectl.run("delete --raw /api/v1/namespaces/default/replicationcontrollers/web");
    kubectl.until_gone("rc");
    kubectl.run("apply -f examples/replica-set.yaml");
    kubectl.until_field("rs web", ".status.readyReplicas", "3");
    let after = kubectl.until_ready("pods", 3);
    assert!(pods.iter().all(|pod| after.contains(pod)), "{pods:?} became {after:?}");
}
