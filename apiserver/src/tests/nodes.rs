//! What a kubelet may touch.

use coracle_api::storage::{FOLDER_FINALIZER, FOLDER_PROVISIONER, HOSTNAME, PROVISIONED_BY};

use super::*;

const NODES: &str = "/api/v1/nodes";
const VOLUMES: &str = "/api/v1/persistentvolumes";
const UNRELATED: &str = "no relationship found between node";

impl Api {
    async fn by_node(&self, node: &str, method: &str, url: &str, body: Value) -> Reply {
        let request = admin(method, url).header("impersonate-user", format!("system:node:{node}"));
        let form = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        self.send(request.header("impersonate-group", "system:nodes").header("content-type", form), body.to_string())
            .await
    }

    async fn shown_to_node(&self, node: &str, url: &str) -> Reply {
        self.by_node(node, "GET", url, json!({})).await
    }
}

#[tokio::test]
async fn a_kubelet_reads_only_what_its_pods_use_while_they_exist() {
    let api = Api::with_rbac().await;
    api.post("/api/v1/namespaces/default/serviceaccounts", named("default")).await.ok();
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1"}}});
    let spec = json!({
        "nodeName": "one", "imagePullSecrets": [{"name": "pull"}],
        "initContainers": [{"name": "init", "image": "x", "envFrom": [{"configMapRef": {"name": "env"}}]}],
        "containers": [{"name": "main", "image": "x", "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "key", "key": "k"}}}]}],
        "volumes": [
            {"name": "p", "projected": {"sources": [{"secret": {"name": "part"}}]}},
            {"name": "c", "persistentVolumeClaim": {"claimName": "data"}},
            {"name": "e", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}},
        ],
    });
    api.post(PODS, json!({"metadata": {"name": "a"}, "spec": spec})).await.ok();
    let volume = json!({
        "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1"}, "hostPath": {"path": "/a"},
        "claimRef": {"namespace": "default", "name": "data"},
    });
    api.post(VOLUMES, json!({"metadata": {"name": "v"}, "spec": volume})).await.ok();

    let within = |path| format!("{NAMESPACES}/default/{path}");
    let used = [
        "pods/a",
        "secrets/pull",
        "secrets/key",
        "secrets?fieldSelector=metadata.name=part",
        "configmaps/env",
        "persistentvolumeclaims/data",
        "persistentvolumeclaims/a-e",
        "serviceaccounts/default",
    ];
    let used: Vec<_> = used.map(within).into_iter().chain([format!("{VOLUMES}/v")]).collect();
    for url in &used {
        assert!(matches!(api.shown_to_node("one", url).await.code, 200 | 404), "{url}");
        api.shown_to_node("two", url).await.refused(403, UNRELATED);
    }
    for url in [within("secrets/env"), within("configmaps/main"), format!("{NAMESPACES}/kube-system/secrets/pull")] {
        api.shown_to_node("one", &url).await.refused(403, UNRELATED);
    }
    api.shown_to_node("one", &within("secrets")).await.refused(403, "No Object name found");
    api.by_node("one", "PUT", &within("secrets/pull"), named("pull")).await.refused(403, "can only read");
    api.shown_to_node("one", "/api/v1/pods?fieldSelector=spec.nodeName=one").await.ok();
    api.shown_to_node("two", "/api/v1/pods?fieldSelector=spec.nodeName=one").await.refused(403, "spec.nodeName");
    api.shown_to_node("one", "/api/v1/services").await.ok();
    api.shown_to_node("one", DEPLOYMENT).await.refused(403, "cannot get");

    api.delete(POD, json!({"gracePeriodSeconds": 0})).await.ok();
    for url in &used {
        api.shown_to_node("one", url).await.refused(403, UNRELATED);
    }
}

#[tokio::test]
async fn a_kubelet_writes_only_its_own_node_and_lease() {
    let api = Api::with_rbac().await;
    let own = format!("{NODES}/one");
    api.by_node("two", "POST", NODES, named("one"))
        .await
        .refused(403, r#"node "two" is not allowed to modify node "one""#);
    api.by_node("one", "POST", NODES, named("one")).await.ok();
    api.by_node("two", "PATCH", &format!("{own}/status"), json!({})).await.refused(403, "not allowed to modify node");
    api.shown_to_node("two", &own).await.refused(403, "only its own Node object");
    api.by_node("one", "DELETE", &own, json!({})).await.refused(403, "cannot delete");
    api.by_node("one", "PATCH", &own, json!({"spec": {"taints": null}})).await.refused(403, "modify taints");
    let labelled = |key: &str| json!({"metadata": {"labels": {key: "a"}}});
    for key in ["disk", "topology.kubernetes.io/zone", "a.node.kubernetes.io/b", "notkubernetes.io/a"] {
        api.by_node("one", "PATCH", &own, labelled(key)).await.ok();
    }
    for key in ["node-role.kubernetes.io/a", "node-restriction.kubernetes.io/a", "k8s.io/a"] {
        api.by_node("one", "PATCH", &format!("{own}/status"), labelled(key)).await.refused(403, key);
    }

    let leases = |namespace| format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases");
    api.by_node("two", "POST", &leases("kube-node-lease"), named("one")).await.refused(403, "same name");
    api.by_node("one", "POST", &leases("kube-system"), named("one")).await.refused(403, "kube-node-lease");
    api.by_node("one", "POST", &leases("kube-node-lease"), named("one")).await.ok();
}

#[tokio::test]
async fn a_kubelet_writes_only_its_own_pods_and_creates_only_mirrors() {
    let api = Api::with_rbac().await;
    api.create_pod(Some("one")).await;
    let (status, running) = (format!("{POD}/status"), json!({"status": {"phase": "Running"}}));
    api.by_node("two", "PATCH", &status, running.clone()).await.refused(403, "can only update pod status");
    api.by_node("one", "PATCH", &status, running).await.ok();
    api.by_node("one", "PATCH", &status, json!({"metadata": {"labels": {"a": "b"}}})).await.refused(403, "labels");
    api.by_node("one", "PATCH", POD, json!({})).await.refused(403, "cannot patch");
    api.by_node("two", "POST", &format!("{POD}/eviction"), named("a")).await.refused(403, "can only evict");
    api.by_node("two", "DELETE", POD, json!({})).await.refused(403, "can only delete");
    api.by_node("one", "DELETE", POD, json!({})).await.ok();

    let uid = &api.post(NODES, named("one")).await.ok()["metadata"]["uid"];
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": "one", "uid": uid, "controller": true});
    let mirror = |patch: Value| {
        let mut pod = json!({
            "metadata": {"name": "b", "annotations": {"kubernetes.io/config.mirror": "x"}, "ownerReferences": [owner]},
            "spec": {"nodeName": "one", "containers": [{"name": "main", "image": "x"}]},
        });
        json_patch::merge(&mut pod, &patch);
        api.by_node("one", "POST", PODS, pod)
    };
    mirror(json!({"metadata": {"annotations": null}})).await.refused(403, "can only create mirror pods");
    mirror(json!({"metadata": {"ownerReferences": null}})).await.refused(403, "owner reference");
    mirror(json!({"spec": {"nodeName": "two"}})).await.refused(403, "spec.nodeName set to itself");
    mirror(json!({"spec": {"imagePullSecrets": [{"name": "a"}]}})).await.refused(403, "reference secrets");
    mirror(json!({})).await.ok();
}

#[tokio::test]
async fn a_kubelet_only_releases_the_volumes_whose_folders_it_keeps() {
    let api = Api::with_rbac().await;
    let term = json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": ["one"]}]});
    let volume = json!({
        "metadata": {"name": "v", "labels": {HOSTNAME: "one"}, "annotations": {PROVISIONED_BY: FOLDER_PROVISIONER}, "finalizers": [FOLDER_FINALIZER]},
        "spec": {
            "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1"}, "local": {"path": "/a/volumes/v"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        },
    });
    let mut others = api.post(VOLUMES, volume).await.ok()["metadata"]["finalizers"].take();
    others.as_array_mut().unwrap().retain(|finalizer| finalizer != FOLDER_FINALIZER);
    let (own, release) = (format!("{VOLUMES}/v"), json!({"metadata": {"finalizers": others}}));
    let selection = format!("{VOLUMES}?labelSelector={HOSTNAME}=one");
    assert_eq!(names(&api.shown_to_node("one", &selection).await.ok()), ["v"]);
    api.shown_to_node("two", &selection).await.refused(403, "cannot list");
    api.by_node("two", "PATCH", &own, release.clone()).await.refused(403, "cannot patch");
    let theft = json!({"spec": {"claimRef": {"namespace": "default", "name": "mine"}}});
    api.by_node("one", "PATCH", &own, theft).await.refused(403, "can only remove its own finalizer");
    api.by_node("one", "PATCH", &own, release).await.ok();
}
