//! Several copies of one component, each run from the component's own binary.

use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Background, Coracle, Kubectl, manifests, metrics, until, until_text};

const SHORT_LEASE: &str =
    "--leader-elect-lease-duration=4s --leader-elect-renew-deadline=3s --leader-elect-retry-period=0.5s";
/// Longer than any test waits, so a test that passes has not waited it out.
const LONG_LEASE: &str = "--leader-elect-lease-duration=1h";

struct Copy {
    process: Background,
    health_address: String,
}

impl Copy {
    fn start(coracle: &Coracle, component: &str, flags: &str) -> Self {
        let mut command = Command::new(Coracle::program().with_file_name(format!("coracle-{component}")));
        command.arg("--kubeconfig").arg(coracle.dir.join("kubeconfig")).args(flags.split_whitespace());
        let mut process = Background::start(&mut command);
        let announced: Value = serde_json::from_str(&process.read_until("health")).unwrap();
        Self { process, health_address: announced["address"].as_str().unwrap().to_owned() }
    }

    fn until_leading(&self, leading: bool) -> String {
        until_text(
            || metrics(&self.health_address),
            &format!("\nleader_election_master_status {}\n", u8::from(leading)),
        )
    }
}

/// A cluster whose own `component` is out of the way, and has left its lease free.
fn without(component: &str) -> (Coracle, Kubectl) {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    coracle.run(&format!("chaos kill {component} --for 1h"));
    until(|| coracle.component(component), |now| now["pid"].is_null());
    kubectl.run(&format!(r#"patch lease kube-{component} -n kube-system -p {{"spec":{{"holderIdentity":null}}}}"#));
    (coracle, kubectl)
}

#[test]
fn a_leader_paused_past_its_lease_writes_nothing_and_can_lead_again() {
    let (coracle, kubectl) = without("controller-manager");
    // With one controller, nothing but a pod could be its reason to create anything.
    let first = Copy::start(&coracle, "controller-manager", &format!("{SHORT_LEASE} --controllers=replicaset"));
    first.until_leading(true);
    until_text(|| metrics(&first.health_address), "workqueue_depth");
    first.process.signal(Signal::STOP);
    kubectl.apply(&manifests::replica_set("web", 5));
    let second = Copy::start(&coracle, "controller-manager", LONG_LEASE);
    let pods = kubectl.until_ready("pods", 5);

    // It wakes to a ReplicaSet whose pods it has not heard of yet.
    first.process.signal(Signal::CONT);
    first.until_leading(false);
    second.process.signal(Signal::TERM);
    let page = first.until_leading(true);
    assert!(!page.contains(r#"method="POST""#), "{page}");
    assert_eq!(kubectl.until_ready("pods", 5), pods);
    kubectl.run("scale replicaset web --replicas 6");
    kubectl.until_ready("pods", 6);
}

#[test]
fn a_leader_releases_its_lease_though_that_has_changed_behind_its_back() {
    let (coracle, kubectl) = without("scheduler");
    let seldom = format!("{LONG_LEASE} --leader-elect-renew-deadline=50m --leader-elect-retry-period=40m");
    let leader = Copy::start(&coracle, "scheduler", &seldom);
    leader.until_leading(true);
    kubectl.run("label lease kube-scheduler -n kube-system as=by-an-unanswered-renewal");
    leader.process.signal(Signal::TERM);
    kubectl.until_field("lease kube-scheduler -n kube-system", ".spec.holderIdentity", "");
}

#[test]
fn a_restarted_copy_takes_its_own_lease_back_and_a_twin_does_not() {
    let (coracle, kubectl) = without("scheduler");
    let holder = || kubectl.field("lease kube-scheduler -n kube-system", ".spec.holderIdentity");
    let first = Copy::start(&coracle, "scheduler", LONG_LEASE);
    first.until_leading(true);
    let before = holder();
    let twin = Copy::start(&coracle, "scheduler", LONG_LEASE);
    // A copy that stands by has read the lease, listed it and begun to watch it.
    until_text(|| metrics(&twin.health_address), r#"{code="200",method="GET"} 3"#);
    assert_eq!(holder(), before);

    drop(first);
    let restarted = Copy::start(&coracle, "scheduler", LONG_LEASE);
    restarted.until_leading(true);
    twin.until_leading(false);
    kubectl.apply(&manifests::pod("web"));
    kubectl.until_ready("pods", 1);
}
