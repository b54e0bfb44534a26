//! Services as objects.

use rustix::process::Signal;

use crate::harness::machine::signal;
use crate::harness::{Coracle, manifests};

#[test]
fn a_service_keeps_its_address_and_port_to_itself_across_a_crash() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 0");
    kubectl.apply(&manifests::deployment("web", 0));
    kubectl.run("expose deployment web --port 80 --type NodePort");
    let (ip, port) = (kubectl.field("svc web", ".spec.clusterIP"), kubectl.field("svc web", ".spec.ports[0].nodePort"));
    let row = kubectl.run("get svc web -o wide --no-headers");
    assert!(row.split_whitespace().take(5).eq(["web", "NodePort", &ip, "<none>", &format!("80:{port}/TCP")]), "{row}");
    assert!(kubectl.run("describe svc web").contains(&ip));

    signal(coracle.pid_of("apiserver"), Signal::KILL);
    coracle.until_restarted("apiserver", 1);
    let rivals = [
        format!("create service clusterip same-ip --tcp 80 --clusterip {ip}"),
        format!("create service nodeport same-port --tcp 80 --node-port {port}"),
    ];
    for rival in &rivals {
        assert!(kubectl.refusal(rival).contains("is already allocated"));
    }
    kubectl.run("delete svc web");
    for rival in &rivals {
        kubectl.run(rival);
    }
}
