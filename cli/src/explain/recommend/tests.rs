use coracle_component::kind::Kind;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, from_value, json};

use super::evidence::Evidence;
use super::proposal::propose;
use crate::explain::Subject;
use crate::explain::origin::Origin;

fn time(second: i64) -> String {
    jiff::Timestamp::from_second(second).unwrap().to_string()
}

/// Its container started at second 100.
fn pod(name: &str, mut container: Value, ready_at: i64, last_end: &str) -> Pod {
    container["name"] = "main".into();
    let status = json!({
        "name": "main", "image": "a", "imageID": "a", "ready": true, "restartCount": 0,
        "state": {"running": {"startedAt": time(100)}},
        "lastState": {"terminated": {"exitCode": 137, "reason": last_end}},
    });
    let ready = json!({"type": "ContainersReady", "status": "True", "lastTransitionTime": time(ready_at)});
    let status = json!({"conditions": [ready], "containerStatuses": [status]});
    from_value(json!({"metadata": {"name": name}, "spec": {"containers": [container]}, "status": status})).unwrap()
}

/// Each sample is its time, its millicores and its mebibytes.
fn proposal(pods: &[Pod], samples: impl IntoIterator<Item = (i64, i64, i64)>) -> Value {
    let mut evidence = Evidence::default();
    pods.iter().for_each(|pod| evidence.note_pod(pod));
    for (second, cpu, memory) in samples {
        let usage = json!([{"name": "main", "usage": {"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi")}}]);
        let metrics =
            json!({"metadata": {"name": "a"}, "timestamp": time(second), "window": "1s", "containers": usage});
        evidence.note_usage(&from_value(metrics).unwrap());
    }
    let subject = Subject::new(&Kind::of::<Deployment>(), "shop", "web");
    let origin = Origin { kubectl_flags: " --context dev".into(), ..Origin::default() };
    json!(propose(&subject, &origin, "main", &evidence.containers["main"], 90))
}

#[test]
fn requests_follow_usual_use_and_the_memory_limit_the_peak() {
    let samples = (1..=100).map(|n| (n, n + 1, if n == 7 { 200 } else { 100 }));
    let proposal = proposal(&[pod("a", json!({}), 100, "Error")], samples);
    assert_eq!(
        proposal["command"],
        "kubectl set resources deployment/web -n shop -c main --requests cpu=95m,memory=110Mi --limits memory=260Mi --context dev"
    );
    assert_eq!(proposal["cpuRequest"]["evidence"], "90% of the samples were at most 91m");
    assert_eq!([&proposal["cautions"], &proposal["startupProbe"]], [&json!([]), &Value::Null]);
}

#[test]
fn a_repeated_sample_counts_once_and_none_gives_no_proposal() {
    let pods = [pod("a", json!({}), 100, "Error")];
    let few = proposal(&pods, [(1, 0, 0), (1, 0, 0), (2, 0, 0)]);
    assert_eq!(few["samples"], 2);
    assert!(few["command"].as_str().unwrap().contains("cpu=5m,memory=16Mi --limits memory=32Mi "));
    assert_eq!(few["memoryLimit"]["evidence"], "the peak was 0Mi; 30% is added, and 32Mi is the least proposed");
    assert!(few["cautions"][0].as_str().unwrap().contains("few samples"));
    assert_eq!(proposal(&pods, []), Value::Null);
}

#[test]
fn use_that_a_limit_cut_short_is_not_taken_for_the_need() {
    let limited = json!({"resources": {"limits": {"cpu": "100m", "memory": "64Mi"}}});
    let proposal = proposal(&[pod("a", limited, 100, "OOMKilled")], (0..30).map(|n| (n, 97, 20)));
    assert!(proposal["command"].as_str().unwrap().contains("--limits cpu=195m,memory=128Mi "));
    assert_eq!(proposal["cautions"].as_array().unwrap().len(), 2);
}

#[test]
fn the_startup_budget_is_twice_the_slowest_start_and_a_later_lapse_is_no_start() {
    let probed = |name, ready_at| pod(name, json!({"startupProbe": {"periodSeconds": 5}}), ready_at, "Error");
    let proposal = proposal(&[probed("a", 112), probed("b", 141), probed("a", 900)], [(1, 1, 1)]);
    assert_eq!(proposal["startupProbe"], json!({"periodSeconds": 2, "failureThreshold": 41}));
    let evidence = "twice the slowest of 2 measured (41s, in b), and at least 30s";
    assert_eq!(proposal["startupBudget"], json!({"current": "15s", "proposed": "82s", "evidence": evidence}));
}
