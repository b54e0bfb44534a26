//! Events expire.

use serde_json::{Value, json};

use crate::harness::{self, Background, Coracle};

fn event(name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name},
        "involvedObject": {"kind": "Pod", "namespace": "default", "name": "web"},
    })
}

#[test]
fn a_watcher_sees_an_expired_event_deleted() {
    let (_cluster, kubectl) = harness::start(coracle_testkit::Cluster::builder().nodes(0).flag("--event-ttl=2s"));
    let events = "--raw /api/v1/namespaces/default/events";
    let list: Value = serde_json::from_str(&kubectl.run(&format!("get {events}"))).unwrap();
    let since = list["metadata"]["resourceVersion"].as_str().unwrap();
    kubectl.apply(&event("brief"));

    let watch = format!("get {events}?watch=1&timeoutSeconds=120&resourceVersion={since}");
    assert!(Background::start(&mut kubectl.command(&watch)).read_until("DELETED").contains("brief"));
    assert!(kubectl.names("events.v1.events.k8s.io").is_empty());
}

#[test]
fn an_event_still_expires_after_a_restart() {
    let coracle = Coracle::new();
    coracle.up("--runtime simulated --nodes 0 --event-ttl 5s").apply(&event("brief"));
    coracle.run("down");
    coracle.up("").until_gone("event brief");
}
