//! `up --listen`, `invite` and `join`, between two machines.

use serde_json::json;

use crate::harness::lan::{Host, two_hosts};
use crate::harness::{Coracle, Kubectl, test_image, until, until_equal, web};

#[test]
#[ignore = "starts real containers"]
fn a_second_machine_joins_and_carries_traffic() {
    let [here, there] = two_hosts();
    here.run(|| {
        let (cluster, node) = (Coracle::new(), Coracle::new());
        let image = format!("--image {}", test_image("busybox.tar").display());
        let kubectl = cluster.up(&format!("--runtime oci --nodes 1 --listen 0.0.0.0:6443 {image}"));
        let folder = tempfile::tempdir().unwrap();
        let snapshot = folder.path().join("snapshot").display().to_string();
        cluster.run(&format!("snapshot save {snapshot}"));
        let join = cluster.run("invite").replace("coracle ", "") + &format!(" --detach --owner {}", std::process::id());
        assert!(join.starts_with(&format!("join {}:6443 --token node02.", here.address)), "{join}");
        impostors_are_refused(&there, &node, &join);
        assert!(Coracle::new().refusal(&join).contains("is this machine"));

        assert!(there.run(|| node.run(&format!("{join} {image}"))).contains("Joined as node-2"));
        assert!(there.run(|| Coracle::new().refusal(&join)).contains("wrong, used or expired"));
        assert!(!node.dir.join("credentials/ca.key").exists() && !node.dir.join("kubeconfig").exists());
        kubectl.apply(&web::pod("a", "node-1"));
        kubectl.apply(&web::pod("b", "node-2"));
        web::expose(&kubectl, "web", json!({}));
        traffic_crosses(&kubectl);

        // Both machines restart, and the node's comes back at another address.
        there.run(|| node.run("down"));
        cluster.run("down");
        there.ip(&format!("address delete {}/24 dev eth0", there.address));
        there.ip("address add 192.0.2.3/24 dev eth0");
        cluster.up("");
        there.run(|| node.run(&format!("up --detach --owner {}", std::process::id())));
        kubectl.until_field("pod a", ".status.containerStatuses[0].restartCount", "1");
        kubectl.until_field("pod b", ".status.containerStatuses[0].restartCount", "1");
        traffic_crosses(&kubectl);

        // Back to before the invitation, which leaves the machine able to return.
        there.run(|| node.run("down"));
        cluster.run(&format!("snapshot restore {snapshot}"));
        for terms in ["configmap", "role", "rolebinding"] {
            until_equal(|| kubectl.names(&format!("{terms} coracle-join -n kube-public")).len(), 1);
        }
        there.run(|| node.run(&format!("up --detach --owner {}", std::process::id())));

        assert!(there.run(|| node.refusal("node add")).contains("which has the control plane"));
        assert!(cluster.refusal("node stop node-2").contains("another machine's"));
        cluster.run("node remove node-2");
        assert_eq!(kubectl.names("nodes"), ["node/node-1"]);
        there.run(|| {
            node.run("down");
            assert!(node.refusal("up --detach").contains("was not invited"));
        });
        assert!(cluster.run("invite").contains("--token node02."));
        assert!(there.run(|| node.refusal("up --detach")).contains("no longer this machine"));
    });
}

fn impostors_are_refused(there: &Host, node: &Coracle, join: &str) {
    let spoil = |marker: &str| {
        let at = join.find(marker).unwrap() + marker.len();
        format!("{}{}{}", &join[..at], if &join[at..=at] == "0" { 1 } else { 0 }, &join[at + 1..])
    };
    assert!(there.run(|| node.refusal(&spoil("sha256:"))).contains("does not have that fingerprint"));
    assert!(there.run(|| node.refusal(&spoil("node02."))).contains("wrong, used or expired"));
    assert!(!node.dir.join("cluster.json").exists());
}

fn traffic_crosses(kubectl: &Kubectl) {
    kubectl.until_ready("pods -l app=web", 2);
    for pod in ["a", "b"] {
        until_equal(|| web::servers(kubectl, pod, "web"), ["a", "b"]);
    }
    let [a, b] = ["pod a", "pod b"].map(|pod| kubectl.field(pod, ".status.podIP"));
    until(|| web::answers(kubectl, "a", &format!("{b}:8080")), |seen| seen.contains(&format!("b {a}")));
    // Packets as large as any link takes do not fit the machines' own link once they are wrapped.
    kubectl.run(&format!("exec b -- ping -c 1 -s 1472 {a}"));
}

#[test]
fn only_a_cluster_that_can_take_a_machine_invites_one() {
    let coracle = Coracle::new();
    assert!(coracle.refusal("up --listen 192.0.2.99").contains("cannot listen on 192.0.2.99"));
    coracle.up("--runtime simulated --nodes 0");
    assert!(coracle.refusal("invite").contains("simulated"));
}
