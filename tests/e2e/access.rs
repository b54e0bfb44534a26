//! Authorization as kubectl shows it, and the rights of the components themselves.

use serde_json::json;

use crate::harness::{self, Background, Coracle, Kubectl, manifests, until_equal, until_text};

/// kubectl fails when the answer is no.
fn can(kubectl: &Kubectl, question: &str) -> bool {
    let answer = kubectl.command(&format!("auth can-i {question}")).output().unwrap();
    assert!(answer.stdout.starts_with(b"yes") || answer.stdout.starts_with(b"no"), "{answer:?}");
    answer.status.success()
}

#[test]
fn a_user_has_what_a_binding_gives_and_what_is_aggregated_into_its_role() {
    let (_cluster, kubectl) = harness::start(coracle_testkit::Cluster::builder().nodes(0));
    assert!(kubectl.run("auth whoami --as alice --as-group a").contains("[a system:authenticated]"));
    assert!(kubectl.refusal("get pods --as alice").contains(r#"User "alice" cannot list resource "pods""#));
    kubectl.run("create rolebinding alice --clusterrole admin --user alice");
    kubectl.run("create configmap a --as alice");
    assert!(kubectl.run("auth can-i --list --as alice").contains("deployments.apps/scale"));
    assert!(!can(&kubectl, "create configmaps -n kube-system --as alice"));
    assert!(can(&kubectl, "list pods.metrics.k8s.io --as alice"));

    let may_list_nodes = || can(&kubectl, "list nodes --as bob");
    kubectl.run("create clusterrolebinding bob --clusterrole admin --user bob");
    kubectl.run("create clusterrole nodes --verb list --resource nodes");
    assert!(!may_list_nodes());
    kubectl.run("label clusterrole nodes rbac.authorization.k8s.io/aggregate-to-view=true");
    until_equal(may_list_nodes, true);
    kubectl.run("delete clusterrole nodes");
    until_equal(may_list_nodes, false);
}

#[test]
fn the_components_have_the_rights_that_they_need_and_lack_others() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 2");
    kubectl.run("create secret generic used --from-literal a=b");
    let mut set = manifests::stateful_set("web", 1);
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    let pod = &mut set["spec"]["template"]["spec"];
    pod["nodeSelector"] = json!({"kubernetes.io/hostname": "node-1"});
    pod["volumes"] = json!([{"name": "used", "secret": {"secretName": "used"}}]);
    kubectl.apply(&set);
    kubectl.until_ready("pods", 1);

    let [one, two, scheduler, controllers] = ["node-1", "node-2", "scheduler", "controller-manager"]
        .map(|name| Kubectl::new(&coracle.dir.join(format!("credentials/{name}.kubeconfig"))));
    one.run("get secret used");
    assert!(two.refusal("get secret used").contains("no relationship found"));
    assert!(two.refusal("delete pod web-0").contains("can only delete pods with spec.nodeName set to itself"));
    assert!(!can(&scheduler, "get secrets") && !can(&controllers, "create pods"));
    for who in [&one, &scheduler, &controllers] {
        assert!(who.refusal("get --raw /coracle/v1/faults").contains("cannot get path"));
    }

    kubectl.run("delete statefulset web");
    kubectl.run("delete persistentvolumeclaim data-web-0");
    kubectl.until_gone("persistentvolumes");
    let logs = coracle.run("logs");
    assert!(!logs.contains("forbidden"), "{logs}");
}

#[test]
fn each_controller_writes_as_its_own_account_and_makes_it_again_if_it_is_deleted() {
    let (_cluster, kubectl) = harness::start(coracle_testkit::Cluster::builder().nodes(1));
    let account = |name| format!("system:serviceaccount:kube-system:{name}-controller");
    let (deployments, sets) = (account("deployment"), account("replicaset"));
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let refusal = json!({"expression": "false", "messageExpression": "'sent by ' + request.userInfo.username"});
    for (kind, spec) in [
        ("ValidatingAdmissionPolicy", json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [refusal]})),
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": "who", "validationActions": ["Deny"]})),
    ] {
        let (api_version, metadata) = ("admissionregistration.k8s.io/v1", json!({"name": "who"}));
        kubectl.apply(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}));
    }
    kubectl.run("create deployment web --image nginx:1.14.2");
    until_text(|| kubectl.run("get events"), &format!("sent by {sets}"));
    kubectl.run("delete validatingadmissionpolicybinding who");
    kubectl.until_ready("pods", 1);

    let refusal = kubectl.refusal(&format!("run a --image nginx:1.14.2 --as {deployments}"));
    assert!(refusal.contains(r#"cannot create resource "pods""#), "{refusal}");
    let refusal = kubectl.refusal(&format!("delete deployment web --as {sets}"));
    assert!(refusal.contains(r#"cannot delete resource "deployments""#), "{refusal}");

    kubectl.run("delete serviceaccount -n kube-system deployment-controller replicaset-controller");
    kubectl.run("scale deployment web --replicas 2");
    kubectl.until_ready("pods", 2);
    kubectl.run("get serviceaccount -n kube-system deployment-controller replicaset-controller");
}

#[test]
fn one_kubelet_simulates_several_nodes_as_the_node_simulator() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    let mut config: serde_json::Value = serde_json::from_str(&kubectl.run("config view --raw -o json")).unwrap();
    config["users"][0]["user"]["as"] = "coracle:node-simulator".into();
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("kubeconfig"), config.to_string()).unwrap();
    assert!(!can(&Kubectl::new(&folder.path().join("kubeconfig")), "create deployments"));

    let mut command = coracle.command(&format!(
        "component --supervisor {} kubelet --runtime simulated --kubeconfig kubeconfig --root-dir root \
         --address 127.0.0.1 --port 0 --hostname-override a --hostname-override b",
        std::process::id()
    ));
    for (flag, file) in
        [("tls-cert-file", "node-1.crt"), ("tls-private-key-file", "node-1.key"), ("client-ca-file", "ca.crt")]
    {
        command.arg(format!("--{flag}")).arg(coracle.dir.join("credentials").join(file));
    }
    let log = folder.path().join("log");
    let _kubelet = Background::start(command.current_dir(folder.path()).stderr(std::fs::File::create(&log).unwrap()));
    kubectl.run("create secret generic used --from-literal a=b");
    let mut set = manifests::daemon_set("web");
    set["spec"]["template"]["spec"]["volumes"] = json!([{"name": "used", "secret": {"secretName": "used"}}]);
    kubectl.apply(&set);
    kubectl.until_ready("pods", 3);
    kubectl.run("delete daemonset web --cascade=foreground");
    let log = std::fs::read_to_string(log).unwrap();
    assert!(log.contains("registered the node b") && !log.contains("forbidden"), "{log}");
}

/// `credentials` shows that a kubelet's own port takes no token at all, not even the administrator's.
#[test]
fn a_pods_account_needs_rights_for_a_kubelets_logs_and_for_the_chaos_routes() {
    let (_cluster, kubectl) = harness::start(coracle_testkit::Cluster::builder().nodes(1));
    kubectl.apply(&manifests::pod("p"));
    kubectl.until_ready("pod p", 1);
    let [faults, log] = ["/coracle/v1/faults", "/api/v1/namespaces/default/pods/p/log"]
        .map(|path| format!("get --as system:serviceaccount:default:default --raw {path}"));
    assert!(kubectl.refusal(&faults).contains("cannot get path"));
    assert!(kubectl.refusal(&log).contains(r#"cannot get resource "pods/log""#));

    kubectl.run("create clusterrolebinding p --clusterrole cluster-admin --serviceaccount default:default");
    kubectl.run(&faults);
    kubectl.run(&log);
}
