//! Jobs, and the clean-up after them.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::machine::signal;
use crate::harness::{self, Background, Coracle, Kubectl, manifests, until};

const CONDITIONS: &str = ".status.conditions[*].type";

/// Its simulated pods exit at once with `exit_code`, and with none run until they are stopped.
fn job(name: &str, exit_code: Option<&str>, mut spec: Value) -> Value {
    let pod = manifests::shell_pod(name, "Never", "true");
    let annotations = exit_code.map(|code| json!({"simulated.coracle.dev/exit-code": code}));
    spec["template"] = json!({"metadata": {"labels": {"app": name}, "annotations": annotations}, "spec": pod["spec"]});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec})
}

fn until_failed(kubectl: &Kubectl, job: &str, reason: &str, failures: &str) {
    kubectl.until_field(&format!("job {job}"), CONDITIONS, "FailureTarget Failed");
    assert_eq!(kubectl.field(&format!("job {job}"), ".status.failed"), failures);
    kubectl.until_event(job, reason, "Job ");
}

#[test]
fn jobs_fail_pause_and_are_cleaned_up() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1 --timing fast");
    kubectl.apply(&job("elsewhere", None, json!({"managedBy": "example.com/queue"})));
    kubectl.apply(&job("fails", Some("1"), json!({"backoffLimit": 1})));
    kubectl.apply(&job("slow", None, json!({"activeDeadlineSeconds": 2})));
    let mut restarts = job("restarts", Some("1"), json!({"backoffLimit": 1}));
    restarts["spec"]["template"]["spec"]["restartPolicy"] = "OnFailure".into();
    kubectl.apply(&restarts);

    kubectl.apply(&job("pauses", None, json!({"parallelism": 2, "backoffLimit": 0})));
    kubectl.until_field("job pauses", ".status.ready", "2");
    kubectl.run(r#"patch job pauses -p {"spec":{"suspend":true}}"#);
    kubectl.until_gone("pods -l app=pauses");
    kubectl.until_event("pauses", "Suspended", "Job suspended");
    kubectl.run(r#"patch job pauses -p {"spec":{"suspend":false,"parallelism":3}}"#);
    kubectl.until_field("job pauses", ".status.ready", "3");
    assert!(kubectl.run("describe job pauses").contains("3 Active (3 Ready) / 0 Succeeded / 0 Failed"));

    until_failed(&kubectl, "fails", "BackoffLimitExceeded", "2");
    until_failed(&kubectl, "restarts", "BackoffLimitExceeded", "1");
    until_failed(&kubectl, "slow", "DeadlineExceeded", "1");
    assert_eq!(kubectl.get("job elsewhere")["status"], json!({}));

    kubectl.run(r#"patch job fails -p {"spec":{"ttlSecondsAfterFinished":0}}"#);
    kubectl.until_gone("jobs,pods -l app=fails");

    // kubectl always names a policy, unless the request is raw.
    kubectl.run("delete --raw /apis/batch/v1/namespaces/default/jobs/pauses");
    kubectl.until_gone("job pauses");
    kubectl.until_field("pods -l app=pauses", ".items[*].metadata.finalizers", "");
    assert_eq!(kubectl.field("pods -l app=pauses", ".items[*].metadata.ownerReferences"), "");
    kubectl.until_ready("pods -l app=pauses", 3);

    kubectl.run("create job deleted --image busybox:1.36");
    kubectl.until_ready("pods -l job-name=deleted", 1);
    kubectl.run("delete job deleted");
    kubectl.until_gone("pods -l job-name=deleted");
}

#[test]
fn each_pod_is_counted_once_when_the_controller_manager_is_killed() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    let mut changes = Background::start(&mut kubectl.command("get --raw /apis/batch/v1/jobs?watch=1"));
    let pid = coracle.pid_of("controller-manager");
    for (name, mode) in [("indexed", "Indexed"), ("plain", "NonIndexed")] {
        kubectl.apply(&job(name, Some("0"), json!({"completions": 40, "parallelism": 4, "completionMode": mode})));
    }
    changes.read_until(r#""succeeded":["#);
    signal(pid, Signal::KILL);
    drop(changes);
    for name in ["indexed", "plain"] {
        kubectl.until_field(&format!("job {name}"), CONDITIONS, "SuccessCriteriaMet Complete");
        assert_eq!(kubectl.field(&format!("job {name}"), ".status.succeeded"), "40");
        assert_eq!(kubectl.names(&format!("pods -l app={name}")).len(), 40);
    }
    assert_eq!(kubectl.field("pods", ".items[*].metadata.finalizers"), "");
}

#[test]
fn a_pod_lost_with_its_node_is_replaced() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 2 --timing fast");
    kubectl.apply(&job("long", None, json!({})));
    let lost = kubectl.until_ready("pods", 1).remove(0);
    coracle.run(&format!("node stop {}", kubectl.field(&format!("pod {lost}"), ".spec.nodeName")));
    kubectl.until_ready(&format!("pods --field-selector metadata.name!={lost}"), 1);
    until(|| kubectl.get("job long")["status"].clone(), |status| status["failed"] == 1 && status["terminating"] == 1);
}

#[test]
#[ignore = "needs root"]
fn the_example_tells_each_pod_its_index_and_hostname() {
    let (_cluster, kubectl) = harness::with_containers(1);
    kubectl.run("apply -f examples/job.yaml");
    kubectl.until_field("job squares", CONDITIONS, "SuccessCriteriaMet Complete");
    let logs = kubectl.run("logs -l job-name=squares");
    let mut lines: Vec<_> = logs.lines().collect();
    lines.sort_unstable();
    assert_eq!(lines, ["squares-0: 0", "squares-1: 1", "squares-2: 4", "squares-3: 9", "squares-4: 16"]);
}
