//! `docker compose up`, and what its manual promises. The steps share a cluster, since Docker is slow to make one.

use std::fs::File;
use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use crate::harness::dashboard::DashboardAddress;
use crate::harness::manifests::shell_pod;
use crate::harness::{Background, Compose, Kubectl, fails, succeeds, test_image, until, until_equal, until_text, web};

const NODES: [&str; 3] = ["node-1", "node-2", "node-3"];
const CONTROL_PLANE: [&str; 3] = ["apiserver", "controller-manager", "scheduler"];
const PODS: &str = "pods -l app=nginx";

#[test]
#[ignore = "needs Docker"]
fn walk_through() {
    let compose = Compose::new();
    compose.run("up --detach");
    let kubectl = compose.kubectl();
    compose.until_serving(9);
    the_api_is_for_the_checkouts_owner_alone(&compose);
    each_container_has_only_its_own_credentials(&compose);
    images_are_imported_with_or_without_coracle_on_the_host(&compose);

    let mut nginx: Value =
        serde_json::from_str(&kubectl.run("create --dry-run=client -o json -f examples/nginx.yaml")).unwrap();
    never_evict(&mut nginx["spec"]["template"]);
    kubectl.apply(&nginx);
    let before = kubectl.until_ready(PODS, 3);
    kubectl.run(&format!("delete pod {}", before[0]));
    assert!(!kubectl.until_ready(PODS, 3).contains(&before[0]));
    until_text(|| kubectl.run("logs deployment/nginx"), "start worker process");
    compose.let_pods_cross();
    traffic_crosses_between_nodes(&compose, &kubectl);
    for service in CONTROL_PLANE.into_iter().chain(NODES).chain(["dashboard"]) {
        until_equal(|| compose.inspect(service)["State"]["Health"]["Status"].clone(), "healthy");
    }

    // The test's certificates are so short-lived that all the rest depends on it.
    until_text(|| compose.run("logs renewal"), "renewed the components' certificates");
    a_killed_kubelet_keeps_its_containers_and_a_killed_node_does_not(&compose, &kubectl);
    a_killed_service_stays_down_until_it_is_started(&compose, &kubectl);
    the_dashboard_kills_processes_and_leaves_containers_to_the_host(&compose, &kubectl);
    faults_last_until_they_are_lifted(&compose, &kubectl);
    down_then_up_keeps_every_object(&compose, &kubectl);
    a_graceful_shutdown_ends_the_pods_and_a_static_one_returns(&compose, &kubectl);
}

fn the_api_is_for_the_checkouts_owner_alone(compose: &Compose) {
    let kubeconfig = compose.checkout().join("kubeconfig").metadata().unwrap();
    assert_eq!((kubeconfig.uid(), kubeconfig.mode() & 0o777), (Compose::OWNER, 0o600));
    let api = compose.run(&format!("port apiserver {}", compose.api_port));
    assert_eq!(api.trim(), format!("127.0.0.1:{}", compose.api_port));
}

fn each_container_has_only_its_own_credentials(compose: &Compose) {
    let apiserver = "apiserver-kubelet-client.crt apiserver-kubelet-client.key apiserver.crt apiserver.key ca.crt service-account.key tokens.csv";
    for (service, expected) in [
        ("apiserver", apiserver),
        ("controller-manager", "ca.crt ca.key controller-manager.kubeconfig service-account.key"),
        ("dashboard", "dashboard.kubeconfig dashboard.token"),
        ("scheduler", "scheduler.kubeconfig"),
        ("node-2", "ca.crt node-2-proxy.kubeconfig node-2.crt node-2.key node-2.kubeconfig"),
    ] {
        let files = compose.run(&format!("exec -T {service} ls /var/lib/coracle/credentials"));
        assert_eq!(files.lines().collect::<Vec<_>>().join(" "), expected);
        let mounts = compose.inspect(service)["Mounts"].to_string();
        assert!(!["authority", "/checkout", "docker.sock"].iter().any(|secret| mounts.contains(secret)), "{mounts}");
    }
}

fn images_are_imported_with_or_without_coracle_on_the_host(compose: &Compose) {
    succeeds(compose.coracle("image import").arg(test_image("nginx.tar")));
    let busybox = File::open(test_image("busybox.tar")).unwrap();
    succeeds(compose.command("exec -T node-2 coracle image import -").stdin(busybox));
    let listed = succeeds(&mut compose.coracle("image list"));
    assert!(listed.contains("nginx:1.14.2") && listed.contains("busybox:1.36"), "{listed}");
    let refusal = fails(&mut compose.coracle("image import docker-compose.yml"));
    assert!(refusal.contains("docker-compose.yml") && refusal.contains("not a tar file"), "{refusal}");
}

fn traffic_crosses_between_nodes(compose: &Compose, kubectl: &Kubectl) {
    kubectl.apply(&web::pod("a", "node-1"));
    kubectl.apply(&web::pod("b", "node-3"));
    let (address, port) = web::expose(kubectl, "web", json!({}));
    kubectl.until_ready("pods -l app=web", 2);
    let [a, b] = ["pod a", "pod b"].map(|pod| kubectl.field(pod, ".status.podIP"));
    until(|| web::answers(kubectl, "a", &format!("{b}:8080")), |seen| seen.contains(&format!("b {a}")));
    until_equal(|| web::servers(kubectl, "a", &address), ["a", "b"]);
    until_equal(|| web::servers(kubectl, "b", "web"), ["a", "b"]);
    for server in ["a ", "b "] {
        until(|| web::call(&format!("{}.102:{port}", compose.network)), |answer| answer.starts_with(server));
    }

    succeeds(&mut compose.coracle("chaos kill proxy/node-1"));
    until(|| component(compose, "proxy/node-1"), |now| now["restarts"] == 1 && now["health"] == "SERVING");
    assert!(succeeds(&mut compose.coracle("logs proxy/node-1")).contains("wrote all rules"));
    // A link that goes down loses its routes.
    succeeds(&mut compose.coracle("chaos partition node-3 --for 1s"));
    until(|| kubectl.command("exec b -- true").output().unwrap(), |output| output.status.success());
    until_equal(|| web::servers(kubectl, "b", &format!("{a}:8080")), ["a"]);
    kubectl.run("delete pod/a pod/b service/web --grace-period 1");
}

fn a_killed_kubelet_keeps_its_containers_and_a_killed_node_does_not(compose: &Compose, kubectl: &Kubectl) {
    let mut pod = on_node_1("resident", "Always", "sleep 1d");
    pod["spec"]["containers"][0]["securityContext"] = json!({"privileged": true});
    kubectl.apply(&pod);
    kubectl.until_ready("pod resident", 1);
    let id = kubectl.field("pod resident", ".status.containerStatuses[0].containerID");
    let is_running = || succeeds(&mut compose.coracle("node inspect node-1")).contains(id.rsplit('/').next().unwrap());

    succeeds(&mut compose.coracle("chaos kill kubelet/node-1"));
    until(|| component(compose, "kubelet/node-1"), |now| now["restarts"] == 1 && now["health"] == "SERVING");
    assert!(is_running());
    assert_eq!(kubectl.field("pod resident", ".status.containerStatuses[0].containerID"), id);
    assert!(succeeds(&mut compose.coracle("logs kubelet/node-1")).contains("Killed kubelet/node-1"));

    succeeds(&mut compose.coracle("node stop node-1"));
    assert_eq!(compose.inspect("node-1")["State"]["Running"], false);
    succeeds(&mut compose.coracle("node start node-1"));
    kubectl.until_field("pod resident", ".status.containerStatuses[0].restartCount", "1");
    kubectl.until_ready("pod resident", 1);
    assert!(!is_running());
}

fn a_killed_service_stays_down_until_it_is_started(compose: &Compose, kubectl: &Kubectl) {
    compose.run("kill controller-manager scheduler");
    kubectl.run("scale deployment/nginx --replicas=4");
    assert_eq!(component(compose, "scheduler")["health"], "NOT_SERVING");
    assert_eq!(kubectl.names(PODS).len(), 3);
    compose.run("start controller-manager");
    until_equal(|| kubectl.names("pods --field-selector=spec.nodeName=").len(), 1);
    compose.run("start scheduler");
    kubectl.until_ready(PODS, 4);

    compose.run("kill apiserver");
    kubectl.refusal("get nodes");
    compose.run("start apiserver");
    compose.until_serving(9);
    kubectl.run("scale deployment/nginx --replicas=3");
    kubectl.until_ready(PODS, 3);

    compose.run("kill node-1 node-2 node-3");
    compose.run("start node-1 node-2 node-3");
    compose.until_serving(9);
    kubectl.until_field("pod resident", ".status.containerStatuses[0].restartCount", "2");
    kubectl.until_ready(PODS, 3);
}

fn the_dashboard_kills_processes_and_leaves_containers_to_the_host(compose: &Compose, kubectl: &Kubectl) {
    let file = compose.checkout().join("dashboard.url");
    assert_eq!(file.metadata().map(|it| (it.uid(), it.mode() & 0o777)).unwrap(), (Compose::OWNER, 0o600));
    let service = DashboardAddress::parse(&std::fs::read_to_string(file).unwrap());
    assert_eq!(compose.run("port dashboard 6480").trim(), service.host);
    assert!(!compose.run("logs setup dashboard").contains(&service.token));
    for topic in ["why", "trace", "yaml", "events"] {
        let mut answers = service.ask(&service.token, json!({"topic": topic, "id": "deployment/default/nginx"}));
        let answer = answers.find(|answer| answer["data"] != json!([]));
        assert!(answer.as_ref().is_some_and(|answer| answer["error"].is_null()), "{topic}: {answer:?}");
    }
    let may = |line: &str| kubectl.command(&format!("auth can-i {line} --as coracle:dashboard")).output().unwrap();
    assert_eq!(["delete pods", "create pods"].map(|line| may(line).status.success()), [true, false]);

    let mut on_host = Background::start(&mut compose.coracle("dashboard"));
    let on_host = DashboardAddress::parse(&on_host.read_until("http://"));
    let both_show = |name, health: &str| {
        [&service, &on_host].into_iter().for_each(|it| it.until_component(name, |seen| seen["health"] == health));
    };
    both_show("proxy/node-2", "serving");
    assert_eq!(service.act("kill", "proxy/node-2")["data"], "Killed proxy/node-2 for 15s");
    assert_eq!(component(compose, "proxy/node-2")["lastExit"], "was killed by signal 9");
    assert!(service.act("stopNode", "node-2")["error"].as_str().unwrap().contains("docker compose kill node-2"));
    assert_eq!(on_host.act("stopNode", "node-2")["data"], "Stopped node-2");
    both_show("kubelet/node-2", "stopped");
    assert_eq!(on_host.act("startNode", "node-2")["data"], "Started node-2");
    both_show("kubelet/node-2", "serving");
}

fn faults_last_until_they_are_lifted(compose: &Compose, kubectl: &Kubectl) {
    let ready = r#".status.conditions[?(@.type=="Ready")].status"#;
    succeeds(&mut compose.coracle("chaos kill scheduler --for 1h"));
    succeeds(&mut compose.coracle("chaos partition node-3 --for 1h"));
    kubectl.until_field("node node-3", ready, "Unknown");
    assert_eq!(component(compose, "scheduler")["health"], "NOT_SERVING");
    fails(&mut compose.command("exec -T scheduler coracle container health"));
    succeeds(&mut compose.coracle("chaos lift"));
    kubectl.until_field("node node-3", ready, "True");
    compose.until_serving(9);
}

fn down_then_up_keeps_every_object(compose: &Compose, kubectl: &Kubectl) {
    let identities = || kubectl.field("nodes,deployments,replicasets", ".items[*].metadata.uid");
    let before = identities();
    kubectl.run("apply -f examples/volume.yaml");
    kubectl.until_ready("pods -l app=diary", 1);
    kubectl.run("exec deployment/diary -- touch /data/kept");
    kubectl.run("delete deployment diary --cascade=foreground");
    compose.run("down");
    assert!(fails(&mut compose.coracle("status")).contains("docker compose up"));
    compose.run("up --detach");
    compose.until_serving(9);
    assert_eq!(identities(), before);
    kubectl.run("apply -f examples/volume.yaml");
    kubectl.until_ready("pods -l app=diary", 1);
    assert_eq!(kubectl.run("exec deployment/diary -- ls /data"), "kept\nstarts\n");
    kubectl.until_field("pod resident", ".status.containerStatuses[0].restartCount", "3");
    kubectl.until_ready(PODS, 3);
}

fn a_graceful_shutdown_ends_the_pods_and_a_static_one_returns(compose: &Compose, kubectl: &Kubectl) {
    let manifest = File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/static-pod.yaml")).unwrap();
    succeeds(compose.command("exec -T node-1 tee /var/lib/coracle/nodes/node-1/manifests/web.yaml").stdin(manifest));
    kubectl.until_ready("pods -l app=web", 1);
    succeeds(&mut compose.coracle("node stop node-1 --grace 2s"));
    assert_eq!(compose.inspect("node-1")["State"]["Running"], false);
    assert_eq!(kubectl.field("pod resident", ".status.reason"), "Terminated");
    assert_ne!(kubectl.field("pod web-node-1", ".status.phase"), "Running");
    succeeds(&mut compose.coracle("node start node-1"));
    kubectl.until_ready("pods -l app=web", 1);
}

fn on_node_1(name: &str, restart_policy: &str, script: &str) -> Value {
    let mut pod = shell_pod(name, restart_policy, script);
    pod["spec"]["nodeName"] = "node-1".into();
    never_evict(&mut pod);
    pod
}

/// With fast timing, a busy machine can make any node look lost for long enough.
fn never_evict(pod: &mut Value) {
    pod["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
}

fn component(compose: &Compose, name: &str) -> Value {
    compose.components().into_iter().find(|component| component["name"] == name).unwrap()
}
