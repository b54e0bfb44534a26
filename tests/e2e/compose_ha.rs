//! docker-compose.ha.yml. `CORACLE_TEST_SEEDS` and `CORACLE_TEST_DURATION` ask for more chaos than one short run.

use serde_json::Value;

use crate::harness::{Compose, Kubectl, succeeds, test_image, until, until_equal};

#[test]
#[ignore = "needs Docker"]
fn the_cluster_outlives_each_of_its_parts() {
    let compose = Compose::replicated();
    compose.run("up --detach");
    let kubectl = compose.kubectl();
    compose.until_serving(16);
    succeeds(compose.coracle("image import").arg(test_image("busybox.tar")));
    until_equal(|| endpoints(&kubectl), [121, 122].map(|last| format!("{}.{last}", compose.network)));

    work_goes_on_without_one_of_each(&compose, &kubectl);
    without_a_quorum_requests_fail_and_health_says_why(&compose, &kubectl);
    let setting = |name, default: &str| std::env::var(name).unwrap_or(default.to_owned());
    for seed in setting("CORACLE_TEST_SEEDS", "1").split_whitespace() {
        let duration = setting("CORACLE_TEST_DURATION", "20s");
        let output = compose.coracle(&format!("chaos run --seed {seed} --duration {duration}")).output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && report.contains("(through 2 apiservers)"), "{report}");
        println!("{report}");
        compose.until_serving(16);
    }
}

fn work_goes_on_without_one_of_each(compose: &Compose, kubectl: &Kubectl) {
    let [manager, scheduler] =
        ["controller-manager", "scheduler"].map(|role| until(|| leader(compose, role), Option::is_some).unwrap());
    compose.run(&format!("kill etcd-1 apiserver-1 {manager}"));
    succeeds(&mut compose.coracle(&format!("chaos partition {scheduler} --for 1h")));
    until_equal(|| endpoints(kubectl), [format!("{}.122", compose.network)]);
    kubectl.run("create deployment sleeper --image busybox:1.36 --replicas 3 -- sleep 1d");
    kubectl.until_ready("pods -l app=sleeper", 3);
    kubectl.run("delete deployment sleeper");
    compose.run(&format!("start etcd-1 apiserver-1 {manager}"));
    succeeds(&mut compose.coracle("chaos lift"));
    compose.until_serving(16);
}

fn without_a_quorum_requests_fail_and_health_says_why(compose: &Compose, kubectl: &Kubectl) {
    for member in ["etcd-2", "etcd-3"] {
        succeeds(&mut compose.coracle(&format!("chaos kill {member} --for 1h")));
    }
    let is_apiserver = |it: &&Value| it["name"].as_str().unwrap().starts_with("apiserver");
    until(|| compose.components(), |all| all.iter().filter(is_apiserver).all(|it| it["health"] == "NOT_SERVING"));
    let refusal =
        kubectl.refusal(&format!("create configmap a --server https://{}.121:{}", compose.network, compose.api_port));
    assert!(refusal.contains("quorum"), "{refusal}");
    succeeds(&mut compose.coracle("chaos lift"));
    compose.until_serving(16);
}

/// None while the balancer is moving to another apiserver.
fn endpoints(kubectl: &Kubectl) -> Vec<String> {
    let output =
        kubectl.command("get endpointslice kubernetes -o jsonpath={.endpoints[*].addresses[0]}").output().unwrap();
    String::from_utf8_lossy(&output.stdout).split_whitespace().map(str::to_owned).collect()
}

fn leader(compose: &Compose, role: &str) -> Option<String> {
    let leaders = compose.components().into_iter().filter(|it| it["leadership"]["leading"] == true);
    leaders.map(|it| it["name"].as_str().unwrap().to_owned()).find(|name| name.starts_with(role))
}
