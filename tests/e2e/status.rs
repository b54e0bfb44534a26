//! What `coracle status` passes on from the components themselves.

use crate::harness::{Coracle, until, until_text};

#[test]
fn status_shows_leaders_and_queues_and_what_fails_without_the_apiserver() {
    let coracle = Coracle::new();
    coracle.up("--runtime simulated --nodes 0");
    assert!(coracle.component("apiserver")["leadership"].is_null());
    for name in ["controller-manager", "scheduler"] {
        until(|| coracle.component(name), |now| now["leadership"]["leading"] == true);
    }
    assert!(coracle.component("controller-manager")["queueDepths"]["replicaset-controller"].is_u64());
    until_text(|| coracle.run("status"), "leader");

    coracle.run("chaos kill apiserver --for 1h");
    let has_noticed = |now: &serde_json::Value| now["health"] == "NOT_SERVING" && now["failingChecks"][0].is_string();
    until(|| coracle.component("scheduler"), |now| has_noticed(now) && now["lastError"]["message"].is_string());
    let table = coracle.run("status");
    assert!(["held down", "failing", "LAST ERROR"].iter().all(|words| table.contains(words)), "{table}");
}
