//! `coracle recommend`.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Coracle, manifests, succeeds, until};

#[test]
fn the_proposed_command_sets_what_a_deployments_own_pods_use() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    for (name, cpu) in [("web", "120m"), ("other", "900m")] {
        let mut deployment = manifests::deployment(name, 2);
        deployment["spec"]["template"]["metadata"]["annotations"] =
            json!({"simulated.coracle.dev/cpu-usage": cpu, "simulated.coracle.dev/memory-usage": "100Mi"});
        kubectl.apply(&deployment);
    }
    let recommend =
        || serde_json::from_slice(&coracle.command("recommend deploy web --for 1s -o json").output().unwrap().stdout);
    let seen: Value = until(|| recommend().unwrap(), |seen: &Value| seen["containers"][0]["pods"] == 2);
    let proposed = seen["containers"][0]["command"].as_str().unwrap();
    succeeds(Command::new("sh").args(["-c", proposed]).env_remove("KUBECONFIG"));
    assert_eq!(
        kubectl.get("deploy web")["spec"]["template"]["spec"]["containers"][0]["resources"],
        json!({"requests": {"cpu": "120m", "memory": "110Mi"}, "limits": {"memory": "130Mi"}})
    );
    let text = coracle.run("recommend deployments.apps/other --for 0");
    assert!(text.contains("90% of the samples were at most 900m") && !text.contains('\x1b'), "{text}");

    let code = |line| coracle.command(line).output().unwrap().status.code().unwrap();
    kubectl.apply(&manifests::deployment("idle", 0));
    assert_eq!(["recommend deploy/idle --for 0", "recommend deploy/absent", "recommend web"].map(code), [1, 2, 2]);
    assert!(coracle.refusal("recommend sa/default").contains("has no pods of its own"));
    assert!(
        coracle
            .refusal("recommend deploy/web -n kube-system")
            .contains("no deployment/web in the namespace kube-system")
    );
}
