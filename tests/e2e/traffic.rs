//! Each way that a packet can take: to a pod, through a Service, and out of the cluster.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::net::{TcpListener, UdpSocket};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::harness::lan::two_hosts;
use crate::harness::web::{self, answers, call, expose, servers};
use crate::harness::{Coracle, Kubectl, fails, succeeds, test_image, until, until_equal, until_text};

/// Pod `a` is on node-1 and pod `b` on node-2.
struct Scene {
    coracle: Coracle,
    kubectl: Kubectl,
    nodes: [String; 2],
    pods: [String; 2],
    host: String,
}

#[test]
#[ignore = "needs root"]
fn every_path_within_the_cluster() {
    let (coracle, kubectl) = start("--nodes 2");
    let mut b = web::pod("b", "node-2");
    b["spec"]["containers"][0]["ports"] = json!([{"containerPort": 8080, "hostPort": 8000}]);
    b["spec"]["containers"][0]["lifecycle"] = json!({"preStop": {"sleep": {"seconds": 600}}});
    b["spec"]["terminationGracePeriodSeconds"] = 600.into();
    kubectl.apply(&web::pod("a", "node-1"));
    kubectl.apply(&b);
    kubectl.until_ready("pods", 2);
    let field = |path| ["pod a", "pod b"].map(|pod| kubectl.field(pod, path));
    let (nodes, pods) = (field(".status.hostIP"), field(".status.podIP"));
    let host = format!("{}.1", nodes[0].rsplit_once('.').unwrap().0);
    let scene = Scene { coracle, kubectl, nodes, pods, host };

    scene.pods_and_host_ports_see_their_callers();
    scene.a_service_balances_from_pods_and_from_the_host();
    scene.the_kubernetes_service_leads_to_the_apiserver();
    scene.a_udp_flow_leaves_an_endpoint_that_has_gone();
    scene.a_client_keeps_its_endpoint_while_that_is_ready();
    scene.traffic_outlives_the_components();
    scene.local_policies_keep_to_the_node();
    scene.a_terminating_pod_is_the_last_resort();
}

fn start(flags: &str) -> (Coracle, Kubectl) {
    let coracle = Coracle::new();
    let kubectl = coracle.up(&format!("--runtime oci {flags}"));
    succeeds(coracle.command("image import").arg(test_image("busybox.tar")));
    (coracle, kubectl)
}

impl Scene {
    fn pods_and_host_ports_see_their_callers(&self) {
        let Self { kubectl, nodes, pods, host, .. } = self;
        until_equal(|| answers(kubectl, "a", &format!("{}:8080", pods[1])), BTreeSet::from([format!("b {}", pods[0])]));
        until_equal(|| call(&format!("{}:8000", nodes[1])), format!("b {host}"));
        assert_eq!(servers(kubectl, "b", &format!("{}:8000", nodes[1])), ["b"]);
        assert_eq!(call(&format!("{}:8000", nodes[0])), "ConnectionRefused");
    }

    fn a_service_balances_from_pods_and_from_the_host(&self) {
        let Self { kubectl, nodes, pods, .. } = self;
        let (address, port) = expose(kubectl, "web", json!({"type": "LoadBalancer"}));
        until_equal(|| servers(kubectl, "a", &address), ["a", "b"]);
        assert!(answers(kubectl, "a", &address).contains(&format!("b {}", pods[0])));
        for entrance in nodes.iter().flat_map(|node| [format!("{node}:{port}"), format!("{node}:80")]) {
            for server in ["a ", "b "] {
                until(|| call(&entrance), |answer| answer.starts_with(server));
            }
        }
        kubectl.run(r#"patch service web -p {"spec":{"loadBalancerSourceRanges":["192.0.2.0/24"]}}"#);
        until_equal(|| call(&format!("{}:80", nodes[0])), "TimedOut");
    }

    /// BusyBox cannot speak the apiserver's TLS, so the pod sends what is no handshake and gets the alert that says so.
    fn the_kubernetes_service_leads_to_the_apiserver(&self) {
        let script = "echo hello | nc -w 5 $KUBERNETES_SERVICE_HOST $KUBERNETES_SERVICE_PORT | od -An -tx1";
        until_text(|| succeeds(self.kubectl.command("exec b -- sh -c").arg(script)), "15 03 03");
    }

    fn a_udp_flow_leaves_an_endpoint_that_has_gone(&self) {
        let Self { kubectl, nodes, host, .. } = self;
        let (_, port) = expose(kubectl, "udp", json!({"selector": null, "ports": [{"port": 9, "protocol": "UDP"}]}));
        let [client, first, second] = [(); 3].map(|()| UdpSocket::bind((&**host, 0)).unwrap());
        for server in [first, second] {
            kubectl.apply(&json!({
                "apiVersion": "discovery.k8s.io/v1",
                "kind": "EndpointSlice",
                "metadata": {"name": "udp", "labels": {"kubernetes.io/service-name": "udp"}},
                "addressType": "IPv4",
                "ports": [{"port": server.local_addr().unwrap().port(), "protocol": "UDP"}],
                "endpoints": [{"addresses": [host]}],
            }));
            server.set_nonblocking(true).unwrap();
            let send_and_look = || {
                client.send_to(b"?", format!("{}:{port}", nodes[0])).unwrap();
                server.recv_from(&mut [0]).ok()
            };
            let (_, caller) = until(send_and_look, Option::is_some).unwrap();
            server.send_to(b"!", caller).unwrap();
            client.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
            assert_eq!(client.recv_from(&mut [0]).unwrap().1.to_string(), format!("{}:{port}", nodes[0]));
        }
    }

    fn a_client_keeps_its_endpoint_while_that_is_ready(&self) {
        let kubectl = &self.kubectl;
        let (address, _) = expose(kubectl, "sticky", json!({"sessionAffinity": "ClientIP"}));
        let first = until(|| servers(kubectl, "a", &address), |seen| seen == &["a"] || seen == &["b"]).remove(0);
        let other = if first == "a" { "b" } else { "a" };
        kubectl.run(&format!("exec {first} -- touch /tmp/sick"));
        until_equal(|| servers(kubectl, "a", &address), [other]);
        kubectl.run(&format!("exec {first} -- rm /tmp/sick"));
        until_equal(|| servers(kubectl, "a", &self.address_of("web")), ["a", "b"]);
        assert_eq!(servers(kubectl, "a", &address), [other]);
    }

    fn traffic_outlives_the_components(&self) {
        let Self { coracle, kubectl, nodes, .. } = self;
        let entrance = format!("{}:{}", nodes[0], kubectl.field("service web", ".spec.ports[0].nodePort"));
        let is_served = |answer: &String| answer.starts_with("a ") || answer.starts_with("b ");
        let done = AtomicBool::new(false);
        thread::scope(|scope| {
            let calls = (0..20_000).take_while(|_| !done.load(Ordering::Relaxed)).map(|_| call(&entrance));
            let load = scope.spawn(move || calls.filter(|answer| !is_served(answer)).collect::<Vec<_>>());
            coracle.run("chaos kill proxy/node-1");
            coracle.until_restarted("proxy/node-1", 1);
            done.store(true, Ordering::Relaxed);
            assert_eq!(load.join().unwrap(), [""; 0]);
        });
        assert!(coracle.run("logs proxy/node-1").contains("wrote all rules"));

        let victims = ["proxy/node-1", "kubelet/node-1", "apiserver"];
        for victim in victims {
            coracle.run(&format!("chaos kill {victim} --for 1h"));
        }
        assert!((0..20).all(|_| is_served(&call(&entrance))));
        coracle.run("chaos lift");
        for victim in victims {
            until_equal(|| coracle.component(victim)["health"].clone(), "SERVING");
        }
        kubectl.until_ready("pods", 2);
    }

    fn local_policies_keep_to_the_node(&self) {
        let Self { kubectl, nodes, host, .. } = self;
        let policies = json!({"internalTrafficPolicy": "Local", "externalTrafficPolicy": "Local"});
        let (address, port) = expose(kubectl, "local", policies);
        for (pod, node) in ["a", "b"].into_iter().zip(nodes) {
            until_equal(|| servers(kubectl, pod, &address), [pod]);
            assert!((0..20).all(|_| call(&format!("{node}:{port}")) == format!("{pod} {host}")));
        }
        kubectl.run("exec a -- touch /tmp/sick");
        until_equal(|| call(&format!("{}:{port}", nodes[0])), "TimedOut");
        assert_eq!(servers(kubectl, "a", &format!("{}:{port}", nodes[0])), ["b"]);
        kubectl.run("exec a -- rm /tmp/sick");
    }

    fn a_terminating_pod_is_the_last_resort(&self) {
        let (kubectl, address) = (&self.kubectl, self.address_of("web"));
        kubectl.run("delete pod b --wait=false");
        until_equal(|| servers(kubectl, "a", &address), ["a"]);
        kubectl.run("exec a -- touch /tmp/sick");
        until_equal(|| servers(kubectl, "a", &address), ["b"]);
        kubectl.run("exec b -- touch /tmp/sick");
        until_text(|| format!("{:?}", answers(kubectl, "a", &address)), "Connection refused");
    }

    fn address_of(&self, service: &str) -> String {
        self.kubectl.field(&format!("service {service}"), ".spec.clusterIP")
    }
}

#[test]
#[ignore = "needs root"]
fn the_example_loses_requests_only_without_its_pre_stop_wait() {
    let (coracle, _kubectl) = start("--nodes 1 --propagation-delay 2s");
    succeeds(coracle.command("image import").arg(test_image("nginx.tar")));
    let mut example = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/pre-stop/run"));
    example.env("KUBECONFIG", coracle.dir.join("kubeconfig")).env("KUBECACHEDIR", coracle.dir.with_file_name("cache"));
    let report = succeeds(&mut example);
    assert!(report.starts_with("hasty: ") && !report.starts_with("hasty: 0 "), "{report}");
    assert!(report.contains("patient: 0 of ") && !report.contains(" of 0 "), "{report}");
}

#[test]
#[ignore = "needs root"]
fn up_says_to_install_nftables() {
    let coracle = Coracle::new();
    let refusal = fails(coracle.command("up --detach --runtime oci --nodes 1").env("PATH", "/nowhere"));
    assert!(refusal.contains("install the package nftables"), "{refusal}");
}

/// The host and the outside are both namespaces of the test's own, so no other test sees this default route.
#[test]
#[ignore = "needs root"]
fn pods_reach_the_outside_as_the_host() {
    let [host, outside] = two_hosts();
    let shell = |script: &str| succeeds(Command::new("sh").args(["-ec", script]));
    let listener = outside.run(|| TcpListener::bind((outside.address, 7)).unwrap());
    thread::spawn(move || listener.accept().and_then(|(mut connection, caller)| write!(connection, "{}", caller.ip())));
    host.ip(&format!("route add default via {}", outside.address));
    host.run(|| {
        fs::write("/proc/sys/net/ipv4/ip_forward", "0").unwrap();
        // As Docker leaves a host.
        shell("iptables -N DOCKER-USER; iptables -A FORWARD -j DOCKER-USER; iptables -P FORWARD DROP");
        let rules = || shell("nft list tables; iptables -S");
        let before = rules();
        let (coracle, kubectl) = start("--nodes 1");
        kubectl.apply(&web::pod("a", "node-1"));
        kubectl.until_ready("pods", 1);
        assert_eq!(kubectl.run(&format!("exec a -- timeout 30 nc {} 7", outside.address)), host.address);
        coracle.run("down");
        assert_eq!(rules(), before);
    });
}
