//! The tokens that pods and people get, and the logs that must never show them.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{self, Coracle, Kubectl, manifests, succeeds, until, until_equal};

const FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

fn is_accepted(kubectl: &Kubectl, token: &str) -> bool {
    let output = kubectl.command(&format!("get --raw /api --token {token}")).output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() || complaint.contains("You must be logged in"), "{complaint}");
    output.status.success()
}

fn legacy_token(kubectl: &Kubectl, account: &str) -> String {
    let metadata = json!({"name": "legacy", "annotations": {"kubernetes.io/service-account.name": account}});
    let type_ = "kubernetes.io/service-account-token";
    kubectl.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": type_}));
    until(|| kubectl.field("secret legacy", ".data.token"), |token| !token.is_empty());
    kubectl.run("get secret legacy -o go-template={{.data.token|base64decode}}")
}

#[test]
fn tokens_outlast_a_restart_but_not_their_account() {
    let coracle = Coracle::new();
    coracle.up("--runtime simulated --nodes 0");
    coracle.run("down");
    // As in a folder from before there were tokens.
    fs::remove_file(coracle.dir.join("credentials/service-account.key")).unwrap();
    let kubectl = coracle.up("");
    kubectl.run("create serviceaccount robot");
    let tokens = [kubectl.run("create token robot"), legacy_token(&kubectl, "robot")];
    coracle.run("down");
    coracle.up("");
    assert_eq!(tokens.each_ref().map(|token| is_accepted(&kubectl, token)), [true; 2]);
    kubectl.run("delete serviceaccount robot");
    assert_eq!(tokens.each_ref().map(|token| is_accepted(&kubectl, token)), [false; 2]);
    kubectl.until_gone("secret legacy");

    let authority = fs::read_to_string(coracle.dir.join("credentials/ca.crt")).unwrap();
    let published = || kubectl.field("configmap kube-root-ca.crt --ignore-not-found", r".data.ca\.crt");
    until_equal(|| published().trim().to_owned(), authority.trim());
    kubectl.run("delete configmap kube-root-ca.crt --wait=false");
    until_equal(|| published().trim().to_owned(), authority.trim());
}

#[test]
#[ignore = "needs root"]
fn a_pod_reaches_the_api_with_its_token_until_it_is_deleted() {
    let (_cluster, kubectl) = harness::with_containers(1);
    let mut pod = manifests::shell_pod("p", "Always", "trap exit TERM; sleep 600 & wait");
    pod["spec"]["securityContext"] = json!({"runAsUser": 5, "fsGroup": 7});
    pod["spec"]["containers"][0]["securityContext"] = json!({"readOnlyRootFilesystem": true});
    // busybox has no client that could check a certificate, so the pod is lent the machine's kubectl.
    let program = succeeds(std::process::Command::new("sh").args(["-c", "realpath \"$(command -v kubectl)\""]));
    let libraries = ["/lib", "/lib64", "/usr/lib"].into_iter().filter(|path| fs::exists(path).unwrap());
    let lent = libraries.map(|path| (path, path)).chain([(program.trim(), "/kubectl")]);
    let (volumes, mounts): (Vec<_>, Vec<_>) = (lent.zip(["a", "b", "c", "d"]))
        .map(|((from, to), name)| {
            (
                json!({"name": name, "hostPath": {"path": from}}),
                json!({"name": name, "mountPath": to, "readOnly": true}),
            )
        })
        .unzip();
    (pod["spec"]["volumes"], pod["spec"]["containers"][0]["volumeMounts"]) = (volumes.into(), mounts.into());
    kubectl.apply(&pod);
    kubectl.until_ready("pod p", 1);
    let inside = |script: &str| succeeds(kubectl.command("exec p -- sh -c").arg(format!("cd {FOLDER}; {script}")));
    assert_eq!(inside("echo $(cat namespace) $(stat -Lc %a:%u:%g token ca.crt)").trim(), "default 640:5:7 644:0:7");
    assert!(inside("/kubectl get --raw /api").contains("APIVersions"));

    let token = inside("cat token");
    assert!(is_accepted(&kubectl, &token));
    kubectl.run("delete pod p");
    assert!(!is_accepted(&kubectl, &token));
}

#[test]
#[ignore = "needs root"]
fn no_log_shows_a_token_or_a_secret() {
    // The second is the first in base64.
    const SECRET: [&str; 2] = ["/hush-hush-1", "L2h1c2gtaHVzaC0x"];
    let [plain, encoded] = SECRET;
    let coracle = Coracle::new();
    let mut up =
        coracle.command(&format!("up --detach --owner {} --nodes 1 --runtime oci --image", std::process::id()));
    succeeds(up.arg(harness::test_image("busybox.tar")).env("CORACLE_LOG_LEVEL", "trace"));
    let kubectl = coracle.kubectl();
    kubectl.run(&format!("create secret generic s --from-literal=KEY={plain}"));
    for (type_, patch) in [
        ("json", json!([{"op": "test", "path": "/data/KEY", "value": plain}])),
        ("merge", json!({"data": {"KEY": [encoded]}})),
        ("strategic", json!({"data": {"$patch": plain}})),
    ] {
        kubectl.refusal(&format!("patch secret s --type {type_} -p {patch}"));
    }

    let pod = |name: &str, more: Value| {
        let mut pod = manifests::shell_pod(name, "Never", "trap exit TERM; sleep 600 & wait");
        pod["spec"]["volumes"] = json!([{"name": "s", "secret": {"secretName": "s"}}]);
        let container = pod["spec"]["containers"][0].as_object_mut().unwrap();
        container.insert("envFrom".into(), json!([{"secretRef": {"name": "s"}}]));
        container.extend(more.as_object().unwrap().clone());
        kubectl.apply(&pod);
    };
    pod("reader", json!({"volumeMounts": [{"name": "s", "mountPath": "/s"}]}));
    pod("path", json!({"volumeMounts": [{"name": "s", "mountPath": "/s", "subPathExpr": "$(KEY)"}]}));
    pod("program", json!({"command": ["$(KEY)"]}));
    pod("hook", json!({"lifecycle": {"postStart": {"exec": {"command": ["sh", "-c", "echo $KEY; false"]}}}}));
    kubectl.until_event("path", "Failed", "must not be an absolute path");
    kubectl.until_event("hook", "FailedPostStartHook", "failed");
    kubectl.until_field("pod program", ".status.phase", "Failed");
    kubectl.until_ready("pod reader", 1);
    kubectl.run(&format!("exec reader -- grep {plain} /s/KEY"));

    let mut tokens = vec![kubectl.run("config view --raw -o jsonpath={.users[0].user.token}")];
    tokens.extend([kubectl.run(&format!("exec reader -- cat {FOLDER}/token")), legacy_token(&kubectl, "default")]);
    assert!(tokens.iter().all(|token| is_accepted(&kubectl, token)));
    tokens.extend([kubectl.run("create token default --audience other"), "an-unknown-token".to_owned()]);
    assert!(!tokens[3..].iter().any(|token| is_accepted(&kubectl, token)));

    let logs = coracle.dir.join("logs").read_dir().unwrap().map(|log| fs::read_to_string(log.unwrap().path()).unwrap());
    let logs: String = logs.collect();
    assert!(logs.contains("PATCH /api/v1/namespaces/default/secrets/s"), "requests are not being logged");
    // A signed token's last part is the one that makes it a credential.
    for hidden in tokens.iter().filter_map(|token| token.trim().rsplit('.').next()).chain(SECRET) {
        assert_eq!(logs.lines().find(|line| line.contains(hidden)), None);
    }
}
