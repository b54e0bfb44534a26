//! `coracle trace`.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Background, Coracle, manifests, succeeds, until_text, with_containers};

#[track_caller]
fn assert_in_order(text: &str, fragments: &[&str]) {
    fragments.iter().fold(text, |rest, fragment| match rest.split_once(fragment) {
        Some((_, rest)) => rest,
        None => panic!("{fragment:?} is missing or out of order in\n{text}"),
    });
}

#[test]
#[ignore = "needs root"]
fn a_deleted_pods_trace_tells_of_its_replacement_and_of_its_own_end() {
    let (cluster, kubectl) = with_containers(1);
    let mut deployment = manifests::deployment("web", 3);
    // The image asks to be stopped with USR1.
    let script = "trap 'exit 0' USR1; touch /ready; sleep 1000 & wait";
    deployment["spec"]["template"]["spec"] = manifests::shell_pod("web", "Always", script)["spec"].clone();
    deployment["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] =
        json!({"exec": {"command": ["ls", "/ready"]}, "periodSeconds": 1, "timeoutSeconds": 60});
    kubectl.apply(&deployment);
    let before = kubectl.until_ready("pods", 3);
    let old = &before[0];
    kubectl.run(&format!("delete pod {old}"));
    let new = kubectl.until_ready("pods", 3).into_iter().find(|name| !before.contains(name)).unwrap();

    let trace = || succeeds(&mut Coracle::command_in(cluster.dir(), &format!("trace pod/{old}")));
    let text = until_text(trace, &format!("began to stop container main of pod/{old}"));
    let deleted = &format!("deleted pod/{old}, which has 30s to stop");
    let [created, bound, started] = [
        format!("created pod/{new}"),
        format!("bound pod/{new} to node-1"),
        format!("started container main of pod/{new}"),
    ];
    let counted = "has 2 pods and wants 3";
    assert_in_order(&text, &["you", deleted, "replicaset-controller", &created, counted, &bound, &started, "is Ready"]);
    let removed = &format!("removed pod/{old}");
    assert_in_order(&text, &[deleted, "exit with 0", "because main got USR1 and exited", removed]);
    assert!(!text.contains(&before[1]) && !text.contains('\x1b'), "{text}");
}

#[test]
fn an_operators_fight_over_a_custom_resource_is_followed_through_a_restart() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    let code = |line| coracle.command(line).output().unwrap().status.code().unwrap();
    kubectl.run("apply -f examples/custom-resource-definition.yaml");
    kubectl.run("wait --for condition=Established crd/boats.example.com --timeout 120s");
    assert!(coracle.refusal("trace boat/heron").contains("no boat/heron in the namespace default, and the journal"));
    assert_eq!(code("trace boat/heron"), 2);
    let mut follower = Background::start(&mut coracle.command("trace bt/heron -f"));
    follower.read_until("Waiting for one");

    kubectl.run("apply -f examples/custom-resource.yaml");
    let uid = kubectl.field("boat heron", ".metadata.uid");
    let mut crew = manifests::deployment("crew", 30);
    crew["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "example.com/v1", "kind": "Boat", "name": "heron", "uid": uid}]);
    kubectl.apply(&crew);
    follower.read_until("started container main of pod/crew-");
    let pods = kubectl.until_ready("pods", 30);
    kubectl.run(&format!("delete pod {}", pods[0]));
    follower.read_until("because main got TERM and exited");
    assert_eq!(code("trace boat/heron"), 0, "{:?}", coracle.command("trace boat/heron").output());

    let rig = |who, rig| {
        kubectl.run(&format!(r#"patch boat heron --type merge --field-manager {who} -p {{"spec":{{"rig":"{rig}"}}}}"#))
    };
    for (who, value) in [("rigger", "sloop"), ("kubectl", "ketch")].repeat(2) {
        rig(who, value);
    }
    follower.read_until("Fight: you and rigger (as you) keep undoing each other's spec.rig of boat/heron");
    let output = coracle.command("trace boat/heron -o json").output().unwrap();
    let timeline: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &timeline["notes"][0]["code"]), (Some(1), &json!("fight")));
    let step = timeline["steps"].as_array().unwrap().iter().find(|step| step["lane"] == "rigger").unwrap();
    assert_eq!(step["changes"], json!([{"path": "spec.rig", "from": "oars", "to": "sloop"}]));

    coracle.run("chaos kill apiserver");
    follower.read_until("History is cut: The apiserver restarted");
    rig("rigger", "oars");
    follower.read_until("changed boat/heron: spec.rig ketch → oars");
    follower.signal(Signal::INT);
    assert_eq!(follower.wait().code(), Some(1));
    assert!(coracle.run("trace boat/heron").contains("its journal holds nothing from before"));
}
