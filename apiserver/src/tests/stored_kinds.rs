use coracle_api::time;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Api, NAMESPACES, PODS, names};

#[tokio::test]
async fn an_ingress_gets_the_default_class_and_its_creator_a_warning() {
    let api = Api::start().await;
    let marked = json!({"name": "usual", "annotations": {"ingressclass.kubernetes.io/is-default-class": "true"}});
    for metadata in [marked, json!({"name": "other"})] {
        let class = json!({"metadata": metadata, "spec": {"controller": "a.b/c"}});
        api.post("/apis/networking.k8s.io/v1/ingressclasses", class).await.ok();
    }
    let url = "/apis/networking.k8s.io/v1/namespaces/default/ingresses";
    let ingress = |metadata: Value| json!({"metadata": metadata, "spec": {"rules": [{"host": "a"}]}});
    let plain = api.post(url, ingress(json!({"name": "a"}))).await;
    assert!(plain.headers["warning"].to_str().unwrap().contains("Coracle stores this Ingress but does not act on it"));
    assert_eq!(plain.ok()["spec"]["ingressClassName"], "usual");
    let annotated = ingress(json!({"name": "b", "annotations": {"kubernetes.io/ingress.class": "other"}}));
    assert_eq!(api.post(url, annotated).await.ok()["spec"]["ingressClassName"], Value::Null);
    let changed = api.merge(&format!("{url}/a"), json!({"spec": {"ingressClassName": "other"}})).await;
    assert_eq!((changed.code, changed.headers.get("warning")), (200, None));
}

#[tokio::test]
async fn a_pod_gets_the_overhead_and_the_nodes_of_its_runtime_class() {
    let api = Api::start().await;
    api.create_pod(None).await;
    let create = async |mut spec: Value| {
        spec["containers"] = json!([{"name": "main", "image": "x"}]);
        api.post(PODS, json!({"metadata": {"generateName": "a"}, "spec": spec})).await
    };
    create(json!({"runtimeClassName": "vm"})).await.refused(403, r#"RuntimeClass "vm" not found"#);
    let scheduling = json!({"nodeSelector": {"vm": "yes"}, "tolerations": [{"operator": "Exists"}]});
    let class = json!({"metadata": {"name": "vm"}, "handler": "vm", "overhead": {"podFixed": {"cpu": "1"}}, "scheduling": scheduling});
    api.post("/apis/node.k8s.io/v1/runtimeclasses", class).await.ok();

    let spec = &create(json!({"runtimeClassName": "vm", "nodeSelector": {"a": "b"}})).await.ok()["spec"];
    assert_eq!(
        json!([spec["overhead"], spec["nodeSelector"], spec["tolerations"]]),
        json!([{"cpu": "1"}, {"a": "b", "vm": "yes"}, [{"operator": "Exists"}]])
    );
    create(json!({"runtimeClassName": "vm", "nodeSelector": {"vm": "no"}})).await.refused(403, "conflict");
    create(json!({"runtimeClassName": "vm", "overhead": {"cpu": "2"}})).await.refused(403, "doesn't match");
    create(json!({"overhead": {"cpu": "1"}})).await.refused(403, "without corresponding RuntimeClass");
}

#[tokio::test]
async fn administering_devices_takes_a_label_on_the_namespace() {
    let api = Api::start().await;
    let url = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims";
    let request = json!({"name": "a", "exactly": {"deviceClassName": "a", "adminAccess": true}});
    let claim = json!({"metadata": {"name": "a"}, "spec": {"devices": {"requests": [request]}}});
    api.post(url, claim.clone()).await.refused(422, "spec.devices.requests[0].adminAccess: Forbidden");
    let labelled = json!({"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}});
    api.merge(&format!("{NAMESPACES}/default"), labelled).await.ok();
    api.post(url, claim).await.ok();
}

#[tokio::test]
async fn a_component_is_healthy_while_it_renews_its_lease() {
    let api = Api::start().await;
    let url = "/api/v1/componentstatuses";
    for (name, age) in [("kube-scheduler", 0), ("kube-controller-manager", 7200)] {
        let renewed = format!("{:.6}", time::after(Timestamp::now(), -age));
        let spec = json!({"holderIdentity": "a", "leaseDurationSeconds": 3600, "renewTime": renewed});
        let leases = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
        api.post(leases, json!({"metadata": {"name": name}, "spec": spec})).await.ok();
    }
    for (name, status) in [("scheduler", "True"), ("controller-manager", "False"), ("etcd-0", "True")] {
        assert_eq!(api.get(&format!("{url}/{name}")).await.ok()["conditions"][0]["status"], status);
    }
    let others = api.get(&format!("{url}?fieldSelector=metadata.name!=scheduler")).await.ok();
    assert_eq!(names(&others), ["controller-manager", "etcd-0"]);
    api.get(&format!("{url}/other")).await.refused(404, "not found");
    assert_eq!(api.post(url, json!({})).await.code, 405);
}

#[tokio::test]
async fn a_cluster_starts_with_its_service_range_and_the_mandatory_flows() {
    let api = Api::start_with(&["--service-cluster-ip-range=10.5.0.0/16".into()]).await;
    let range = api.get("/apis/networking.k8s.io/v1/servicecidrs/kubernetes").await.ok();
    assert_eq!(range["spec"]["cidrs"], json!(["10.5.0.0/16"]));
    for plural in ["flowschemas", "prioritylevelconfigurations"] {
        let list = api.get(&format!("/apis/flowcontrol.apiserver.k8s.io/v1/{plural}")).await.ok();
        assert_eq!(names(&list), ["catch-all", "exempt"]);
    }
}
