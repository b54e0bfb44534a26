//! What is derived from a Service: its slices, its Endpoints, its load balancer and its variables.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::{self, Coracle, Kubectl, manifests, until, until_equal};
use crate::kills::kill_during;

fn slices_of(service: &str) -> String {
    format!("endpointslices -l kubernetes.io/service-name={service}")
}

fn endpoints(kubectl: &Kubectl, service: &str) -> Vec<Value> {
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    items(&kubectl.get(&slices_of(service))["items"]).iter().flat_map(|slice| items(&slice["endpoints"])).collect()
}

fn ready_count(kubectl: &Kubectl, service: &str) -> usize {
    endpoints(kubectl, service).iter().filter(|endpoint| endpoint["conditions"]["ready"] == true).count()
}

#[test]
fn slices_and_endpoints_follow_pods_nodes_and_their_service() {
    let (_cluster, kubectl) = harness::simulated();
    kubectl.run("apply -f examples/service.yaml");
    until_equal(|| ready_count(&kubectl, "shop"), 3);
    assert_eq!(kubectl.field(&slices_of("shop"), ".items[*].ports[*].port"), "80");
    kubectl.until_field("svc shop", ".status.loadBalancer.ingress[*].ip", "127.0.0.1");
    let first = endpoints(&kubectl, "shop").remove(0);
    let [address, pod, node] =
        [&first["addresses"][0], &first["targetRef"]["name"], &first["nodeName"]].map(|it| it.as_str().unwrap());
    assert!(kubectl.run("describe svc shop").contains(&format!("{address}:80")));
    let listed = || kubectl.field("ep shop", ".subsets[*].addresses[*].targetRef.name");
    until(listed, |names| names.contains(pod));

    kubectl.run(&format!("label node {node} --overwrite topology.kubernetes.io/zone=moved"));
    until(|| endpoints(&kubectl, "shop"), |all| all.iter().any(|endpoint| endpoint["zone"] == "moved"));
    kubectl.run(&format!("label pod {pod} app-"));
    until(|| endpoints(&kubectl, "shop"), |all| all.len() == 3 && all.iter().all(|it| it["targetRef"]["name"] != pod));
    until(listed, |names| !names.contains(pod));
    kubectl.run(&format!("delete {}", slices_of("shop")));
    until_equal(|| ready_count(&kubectl, "shop"), 3);

    let subsets = json!([{"addresses": [{"ip": "10.244.200.1"}], "ports": [{"port": 80}]}]);
    let metadata = json!({"name": "manual"});
    kubectl.apply(&json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": metadata, "subsets": subsets}));
    kubectl.apply(&json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"clusterIP": "None"}}));
    until_equal(|| ready_count(&kubectl, "manual"), 1);

    kubectl.run("delete svc shop manual");
    let apiservers = ["endpoints/kubernetes", "endpointslice.discovery.k8s.io/kubernetes"];
    until_equal(|| kubectl.names("endpoints,endpointslices"), apiservers);
}

#[test]
fn every_pod_is_listed_once_after_a_kill_and_one_change_writes_one_slice() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 2");
    kubectl.apply(&manifests::deployment("web", 0));
    kubectl.run("expose deployment web --port 80");
    kill_during(&coracle, &kubectl, "scale deployment web --replicas 110", "controller-manager", "podIP");
    until_equal(|| ready_count(&kubectl, "web"), 110);
    let listed = endpoints(&kubectl, "web");
    let by_pod = BTreeMap::from_iter(listed.iter().map(|it| (it["targetRef"]["name"].as_str().unwrap(), it)));
    assert_eq!((listed.len(), by_pod.len()), (110, 110));

    let versions = || kubectl.field(&slices_of("web"), ".items[*].metadata.resourceVersion");
    let before = versions();
    // So that the pod is not replaced.
    kubectl.run("delete deployment web --cascade=orphan");
    kubectl.run("delete rs --all --cascade=orphan");
    kubectl.run(&format!("label pod {} app-", by_pod.keys().next().unwrap()));
    until_equal(|| ready_count(&kubectl, "web"), 109);
    let after = versions();
    assert!(after.contains(' '), "{after}");
    assert_eq!(before.split(' ').filter(|old| after.split(' ').all(|new| new != *old)).count(), 1);
}

#[test]
#[ignore = "needs root"]
fn a_container_is_told_of_services_and_is_terminating_while_it_still_serves() {
    let (_cluster, kubectl) = harness::with_containers(1);
    kubectl.run("create service clusterip linked --tcp 80 --clusterip 10.96.0.80");
    for (name, links, expected) in [("linked", true, "tcp://10.96.0.80:80"), ("plain", false, "$(LINKED_PORT)")] {
        let mut pod = manifests::shell_pod(name, "Never", "echo $KUBERNETES_PORT $COPY; sleep 600");
        pod["spec"]["enableServiceLinks"] = links.into();
        pod["spec"]["terminationGracePeriodSeconds"] = 600.into();
        pod["spec"]["containers"][0]["env"] = json!([{"name": "COPY", "value": "$(LINKED_PORT)"}]);
        kubectl.apply(&pod);
        kubectl.until_ready(&format!("pod {name}"), 1);
        let output = until(|| kubectl.run(&format!("logs {name}")), |output| !output.is_empty());
        assert_eq!(output.trim(), format!("tcp://10.96.0.1:443 {expected}"));
    }
    kubectl.run("delete pod linked --wait=false");
    let stopping = json!({"ready": false, "serving": true, "terminating": true});
    until(|| endpoints(&kubectl, "linked"), |all| all.iter().map(|it| &it["conditions"]).eq([&stopping]));

    let apiserver = kubectl.field("endpointslice kubernetes", ".endpoints[0].addresses[0]}:{.ports[0].port");
    for name in ["10.96.0.1", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"] {
        kubectl.run(&format!("get namespaces --server https://{apiserver} --tls-server-name {name}"));
    }
}
