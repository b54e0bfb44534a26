//! CronJobs.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::machine::signal;
use crate::harness::{Coracle, Kubectl, until, until_equal};

/// Simulated pods run until they are stopped, unless they have an exit code.
fn patch_clock(kubectl: &Kubectl, schedule: &str, exit_code: Option<&str>) {
    let template = json!({"metadata": {"annotations": {"simulated.coracle.dev/exit-code": exit_code}}});
    let spec = json!({"schedule": schedule, "suspend": false, "jobTemplate": {"spec": {"template": template}}});
    let mut command = kubectl.command("patch cj clock -p");
    assert!(command.arg(json!({"spec": spec}).to_string()).output().unwrap().status.success());
}

fn suspended_clock(kubectl: &Kubectl) {
    let mut clock: serde_json::Value =
        serde_json::from_str(&kubectl.run("create -f examples/cron-job.yaml --dry-run=client -o json")).unwrap();
    clock["spec"]["suspend"] = true.into();
    kubectl.apply(&clock);
}

#[test]
fn a_missed_run_starts_once_though_the_controller_manager_is_killed_before_recording_it() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    suspended_clock(&kubectl);
    let long_ago = json!({"status": {"lastScheduleTime": "2001-06-01T00:00:00Z"}});
    kubectl.run(&format!("patch cj clock --subresource status -p {long_ago}"));
    kubectl.run(r#"patch cj clock -p {"spec":{"successfulJobsHistoryLimit":0}}"#);

    let fault = coracle.run("chaos api error --client controller-manager --kind cronjobs/status --for 10m");
    patch_clock(&kubectl, "@every 8760h", Some("0"));
    let job = until(|| kubectl.names("jobs"), |jobs| jobs.len() == 1).remove(0);
    kubectl.until_field(&job, ".status.conditions[*].type", "SuccessCriteriaMet Complete");
    let due = kubectl.get(&job)["metadata"]["annotations"]["batch.kubernetes.io/cronjob-scheduled-timestamp"].clone();
    assert!(due.as_str().unwrap().ends_with("T01:00:00+01:00"), "{due}");
    kubectl.until_event("clock", "SuccessfulCreate", "Created job clock-");
    signal(coracle.pid_of("controller-manager"), Signal::KILL);
    coracle.run(&format!("chaos api clear {}", fault.trim()));

    kubectl.until_event("clock", "SuccessfulDelete", "Deleted job clock-");
    kubectl.until_gone("jobs,pods");
    let status = kubectl.get("cj clock")["status"].clone();
    assert_eq!(status["lastScheduleTime"].as_str().unwrap()[..10], due.as_str().unwrap()[..10]);
    assert!(status["lastSuccessfulTime"].is_string() && status["active"].is_null(), "{status}");
    let creations = "events --field-selector reason=SuccessfulCreate,involvedObject.name=clock";
    assert_eq!(kubectl.field(creations, ".items[*].count"), "1");
}

#[test]
fn a_cron_job_wakes_for_its_run_and_can_be_run_by_hand() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    suspended_clock(&kubectl);
    patch_clock(&kubectl, "@every 3s", None);
    let job = until(|| kubectl.field("cj clock", ".status.active[*].name"), |name| !name.is_empty());
    assert!(kubectl.run("describe cj clock").contains(&job));
    assert!(kubectl.run("get all").contains("Europe/London"));

    kubectl.run("create job now --from cronjob/clock");
    kubectl.until_event("clock", "UnexpectedJob", "now");
    until_equal(|| kubectl.names("pods").len(), 2);
    kubectl.run("delete cj clock");
    kubectl.until_gone("jobs,pods");

    let refusal = kubectl.refusal("create cronjob bad --image busybox:1.36 --schedule @reboot");
    assert!(refusal.contains(r#"spec.schedule: Invalid value: "@reboot": unrecognized descriptor"#), "{refusal}");
}
