//! `coracle why`: a real cluster gets into each state, and the suggested command gets it out.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{self, Coracle, manifests, succeeds, until, until_equal};

struct Asker<'a>(&'a dyn Fn(&str) -> Command);

impl Asker<'_> {
    /// Waits until the chain of first causes has these codes, and returns the last cause.
    #[track_caller]
    fn until_cause(&self, subject: &str, codes: &[&str]) -> Value {
        let chain = |answer: &Value| -> Vec<Value> {
            std::iter::successors(answer["causes"].get(0), |cause| cause["causes"].get(0)).cloned().collect()
        };
        let ask = || {
            let output = self.0(&format!("why {subject} -o json")).output().unwrap();
            (
                serde_json::from_slice(&output.stdout).unwrap_or(json!(String::from_utf8_lossy(&output.stderr))),
                output.status,
            )
        };
        let (answer, status) =
            until(ask, |(answer, _)| answer.is_object() && chain(answer).iter().map(|it| &it["code"]).eq(codes));
        assert_eq!((status.code(), &answer["healthy"]), (Some((!codes.is_empty()).into()), &json!(codes.is_empty())));
        chain(&answer).pop().unwrap_or_default()
    }

    /// Pastes the root cause's first command that changes anything into a shell, and waits until all is well.
    #[track_caller]
    fn repair(&self, subject: &str, codes: &[&str]) -> Value {
        let cause = self.until_cause(subject, codes);
        paste(&cause);
        self.until_cause(subject, &[]);
        cause
    }
}

/// The shell is told nothing of the cluster, so the command has to say which it means.
#[track_caller]
fn paste(cause: &Value) {
    let fix = cause["fixes"].as_array().unwrap().iter().find(|fix| fix["effect"] != "reads").unwrap();
    let script = format!("coracle() {{ \"$CORACLE_BIN\" \"$@\"; }}; {}", fix["command"].as_str().unwrap());
    let (home, mut shell) = (tempfile::tempdir().unwrap(), Command::new("sh"));
    shell.env_remove("KUBECONFIG").env("HOME", home.path()).env("XDG_STATE_HOME", home.path());
    succeeds(shell.env("VALUE", "blue").env("NEW_IMAGE", "nginx:1.14.2").args(["-c", &script]));
}

fn with_spec(mut workload: Value, change: impl FnOnce(&mut Value)) -> Value {
    change(&mut workload["spec"]["template"]["spec"]);
    workload
}

#[test]
fn the_suggested_commands_repair_workloads() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 2");
    let why = Asker(&|line| coracle.command(line));
    kubectl.apply(&with_spec(manifests::deployment("picky", 3), |spec| spec["nodeSelector"] = json!({"disk": "ssd"})));
    kubectl.apply(&with_spec(manifests::deployment("needy", 1), |spec| {
        let from = json!({"configMapKeyRef": {"name": "settings", "key": "colour"}});
        spec["containers"][0]["env"] = json!([{"name": "COLOUR", "valueFrom": from}]);
    }));
    let mut greedy = manifests::pod("greedy");
    greedy["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "5000"}});
    kubectl.apply(&greedy);
    kubectl.run("create service clusterip pikcy --tcp 80");

    paste(&why.until_cause("deploy/needy", &["ReplicasUnavailable", "ConfigMissing", "NotFound"]));
    let cause = why.until_cause("deploy/picky", &["ReplicasUnavailable", "Unschedulable"]);
    assert_eq!(cause["details"], json!(["node-1 and node-2: lacks the label disk=ssd of the pod's nodeSelector"]));
    why.repair("deploy/picky", &["ReplicasUnavailable", "Unschedulable"]);

    why.repair("svc/pikcy", &["SelectorMatchesNothing"]);
    why.repair("pod/greedy", &["Unschedulable"]);

    kubectl.run("create pdb picky --selector app=picky --min-available 3");
    kubectl.run("delete pod greedy");
    kubectl.run("cordon node-1");
    let blocked = why.until_cause("node node-1", &["DrainBlocked", "BudgetTooStrict"]);
    kubectl.run("uncordon node-1");
    paste(&blocked);
    why.until_cause("pdb/picky", &[]);

    let text = || String::from_utf8(coracle.command("why deploy/picky").output().unwrap().stdout).unwrap();
    until_equal(text, "deployment/picky is fine. 4 of 4 pods are Ready.\n");
    why.until_cause("deploy/needy", &[]);
    assert_eq!(coracle.command("why picky").output().unwrap().status.code(), Some(2));
}

#[test]
fn a_quota_and_a_finalizer_are_found_from_afar() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    let why = Asker(&|line| coracle.command(line));
    kubectl.run("create namespace shop");
    kubectl.run("create quota team -n shop --hard pods=1");
    kubectl.until_field("quota team -n shop", ".status.hard.pods", "1");
    kubectl.run("create deployment web -n shop --image nginx:1.14.2 --replicas 3");
    why.repair("deploy/web -n shop", &["ReplicasUnavailable", "QuotaExceeded"]);

    let metadata = json!({"name": "kept", "namespace": "shop", "finalizers": ["example.com/backup"]});
    kubectl.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    kubectl.run("delete namespace shop --wait=false");
    let cause = why.until_cause("ns/shop", &["NamespaceNotEmpty", "HeldByFinalizer"]);
    assert!(cause["details"].to_string().contains("added with kubectl"), "{cause}");
    paste(&cause);
    why.until_cause("ns/shop", &["NotFound"]);
}

#[test]
fn each_component_is_found_when_it_is_down() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    let why = Asker(&|line| coracle.command(line));
    coracle.run("chaos kill scheduler --for 1h");
    kubectl.apply(&manifests::deployment("web", 1));
    why.repair("deploy/web", &["ReplicasUnavailable", "AwaitingScheduler", "SchedulerDown"]);
    coracle.run("chaos pause controller-manager --for 1h");
    kubectl.run("scale deploy/web --replicas 2");
    why.repair("deploy/web", &["NotObserved", "ControllerManagerDown"]);
    coracle.run("node stop node-1");
    why.repair("deploy/web", &["ReplicasUnavailable", "OnLostNode", "KubeletDown"]);
    coracle.run("chaos pause apiserver --for 1h");
    why.repair("deploy/web", &["ApiserverDown"]);
    coracle.run("down");
    assert_eq!(why.until_cause("apiserver", &["ApiserverDown"])["details"], json!(["The cluster is not running."]));
}

#[test]
#[ignore = "needs root"]
fn real_containers_show_why_they_end() {
    let (cluster, kubectl) = harness::with_containers(1);
    let why = Asker(&|line| Coracle::command_in(cluster.dir(), line));
    kubectl.apply(&manifests::shell_pod("crash", "Never", "echo no database; exit 3"));
    let mut deaf = manifests::shell_pod("deaf", "Always", "sleep 600; :");
    deaf["spec"]["terminationGracePeriodSeconds"] = 1.into();
    deaf["spec"]["containers"][0]["livenessProbe"] =
        json!({"exec": {"command": ["false"]}, "periodSeconds": 1, "failureThreshold": 1, "timeoutSeconds": 60});
    kubectl.apply(&deaf);
    kubectl.apply(&with_spec(manifests::deployment("typo", 1), |spec| {
        (spec["containers"][0]["image"], spec["containers"][0]["imagePullPolicy"]) = ("ngnix:1".into(), "Never".into());
    }));

    why.repair("deploy/typo", &["ReplicasUnavailable", "ImageUnavailable"]);
    until(|| why.until_cause("pod/crash", &["Exited"]), |cause| cause["details"] == json!(["log: no database"]));
    let ask = || String::from_utf8(why.0("why pod/deaf").output().unwrap().stdout).unwrap();
    until(ask, |text| text.contains("fails its liveness probe") && text.contains("ignored TERM for the whole 1s"));
}
