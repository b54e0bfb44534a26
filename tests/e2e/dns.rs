//! Names as pods resolve them. The host's resolver is one that the test plays on the loopback.

use std::net::{Ipv4Addr, UdpSocket};

use hickory_server::proto::op::{Message, ResponseCode};
use hickory_server::proto::rr::{Record, RecordType};
use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::harness::machine::signal;
use crate::harness::manifests::shell_pod;
use crate::harness::{Coracle, Kubectl, succeeds, test_image, until, until_text};

/// Like systemd-resolved's stub, it is out of reach from a node's own network.
const RESOLVER: &str = "127.0.53.1";
const DOMAIN: &str = "default.svc.cluster.local";

/// Knows only `www.corp.test`, and lasts as long as the tests.
fn play_resolver() {
    let socket = UdpSocket::bind((RESOLVER, 53)).unwrap();
    std::thread::spawn(move || {
        let mut datagram = [0; 4096];
        while let Ok((length, client)) = socket.recv_from(&mut datagram) {
            let mut response = Message::from_vec(&datagram[..length]).unwrap().into_response();
            let query = response.queries[0].clone();
            if query.name.to_ascii() != "www.corp.test." {
                response.metadata.response_code = ResponseCode::NXDomain;
            } else if query.query_type == RecordType::A {
                response.add_answer(Record::from_rdata(query.name, 9, Ipv4Addr::new(192, 0, 2, 7).into()));
            }
            socket.send_to(&response.to_vec().unwrap(), client).unwrap();
        }
    });
}

fn pod(name: &str, fields: Value) -> Value {
    let mut pod = shell_pod(name, "Always", "hostname >/tmp/index.html; exec httpd -f -p 8080 -h /tmp");
    pod["spec"].as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    pod
}

fn service(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec})
}

/// What the script prints, whether or not it succeeds.
fn shell(kubectl: &Kubectl, pod: &str, script: &str) -> String {
    succeeds(kubectl.command(&format!("exec {pod} -- sh -c")).arg(format!("({script}) 2>&1; true")))
}

#[test]
#[ignore = "needs root"]
fn pods_resolve_the_clusters_names_and_the_hosts() {
    play_resolver();
    let (coracle, file) = (Coracle::new(), NamedTempFile::new().unwrap());
    std::fs::write(file.path(), format!("search corp.test\nnameserver {RESOLVER}\n")).unwrap();
    let (image, file) = (test_image("busybox.tar"), file.path().display());
    let kubectl = coracle.up(&format!("--runtime oci --nodes 1 --image {} --resolv-conf {file}", image.display()));
    let (selector, ports) = (json!({"app": "db"}), json!([{"name": "http", "port": 8080}]));
    let crowded = json!({"nameservers": ["127.0.53.2", "127.0.53.3", "127.0.53.4"], "options": [{"name": "ndots", "value": "2"}]});
    for object in [
        service("web", json!({"selector": selector, "ports": ports})),
        service("peers", json!({"selector": selector, "ports": ports, "clusterIP": "None"})),
        service("out", json!({"type": "ExternalName", "externalName": "www.corp.test"})),
        pod("client", json!({})),
        pod("db", json!({"hostname": "db-0", "subdomain": "peers", "setHostnameAsFQDN": true})),
        pod("on-node", json!({"hostNetwork": true, "dnsPolicy": "ClusterFirstWithHostNet"})),
        pod("plain", json!({"dnsPolicy": "Default"})),
        pod("crowded", json!({"dnsConfig": crowded})),
    ] {
        kubectl.apply(&object);
    }
    kubectl.until_ready("pods", 5);
    let (web, db) = (kubectl.field("svc web", ".spec.clusterIP"), kubectl.field("pod db", ".status.podIP"));
    let sees = |pod, script: &str, fragment: &str| until_text(|| shell(&kubectl, pod, script), fragment);

    let search = format!("search {DOMAIN} svc.cluster.local cluster.local corp.test");
    sees("client", "cat /etc/resolv.conf", &format!("{search}\nnameserver 10.96.0.10\noptions ndots:5\n"));
    for host in ["web", "web.default", "peers", "db-0.peers", &format!("{}.default.pod", db.replace('.', "-"))] {
        sees("client", &format!("timeout 5 wget -qO- {host}:8080"), &format!("db-0.peers.{DOMAIN}"));
    }
    for (pod, question, answer) in [
        ("client", format!("-type=srv _http._tcp.peers.{DOMAIN}"), format!("0 100 8080 db-0.peers.{DOMAIN}")),
        ("client", web.clone(), format!("name = web.{DOMAIN}")),
        ("client", db, format!("name = db-0.peers.{DOMAIN}")),
        ("client", format!("gone.{DOMAIN}"), "NXDOMAIN".into()),
        ("client", format!("out.{DOMAIN}"), "192.0.2.7".into()),
        ("client", "www".into(), "192.0.2.7".into()),
        ("on-node", "web".into(), web.clone()),
        ("plain", "www".into(), "192.0.2.7".into()),
    ] {
        sees(pod, &format!("nslookup {question}"), &answer);
    }
    sees("crowded", "cat /etc/resolv.conf", "nameserver 127.0.53.3\noptions ndots:2\n");
    kubectl.until_event("crowded", "DNSConfigForming", "line is: 10.96.0.10 127.0.53.2 127.0.53.3");
    kubectl.apply(&pod("long", json!({"subdomain": "s".repeat(40), "setHostnameAsFQDN": true})));
    kubectl.until_event("long", "FailedCreatePodSandBox", "(64 characters is the max, 71 characters requested)");

    signal(coracle.pid_of("proxy/node-1"), Signal::KILL);
    coracle.until_restarted("proxy/node-1", 1);
    sees("client", "nslookup web", &web);
    kubectl.run("label pod db app-");
    until(|| shell(&kubectl, "client", &format!("nslookup db-0.peers.{DOMAIN}")), |seen| seen.contains("NXDOMAIN"));
}
