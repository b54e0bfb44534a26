use serde_json::json;

use super::{Api, POD, PODS, Reply, admin, named};
use crate::kinds::tests::yaml;

const SIZE: &str = "image: x, resources: {requests: {cpu: '1'}, limits: {cpu: '2', memory: 1Gi}}";

async fn with_pod(metadata: &str, spec: &str) -> Api {
    let api = Api::start().await;
    api.post("/api/v1/namespaces/default/serviceaccounts", named("default")).await.ok();
    api.post(PODS, yaml(&format!("{{metadata: {{name: a, {metadata}}}, spec: {{{spec}}}}}"))).await.ok();
    api
}

async fn resize(api: &Api, list: &str, container: &str) -> Reply {
    let request = admin("PATCH", &format!("{POD}/resize"));
    let patch = json!({"spec": {list: [yaml(&format!("{{{container}}}"))]}});
    api.send(request.header("content-type", "application/strategic-merge-patch+json"), patch.to_string()).await
}

#[tokio::test]
async fn a_resize_changes_cpu_and_memory_and_nothing_else() {
    let inits = format!("initContainers: [{{name: i, {SIZE}}}, {{name: s, restartPolicy: Always, {SIZE}}}]");
    let api = with_pod("", &format!("containers: [{{name: c, {SIZE}}}], {inits}")).await;
    for (list, container, why) in [
        ("containers", "name: c, resources: {requests: {cpu: '3'}}", "must be less than or equal to cpu limit of 2"),
        (
            "containers",
            "name: c, resources: {limits: {cpu: null}}",
            "limits: Forbidden: resource limits cannot be removed",
        ),
        (
            "containers",
            "name: c, resources: {requests: {cpu: null}, limits: {cpu: null}}",
            "requests cannot be removed",
        ),
        ("containers", "name: c, resources: {requests: {ephemeral-storage: 1Gi}}", "only cpu and memory resources are"),
        (
            "containers",
            "name: c, resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]",
            "only cpu and memory",
        ),
        ("containers", "name: d, image: x", "containers may not be added or removed on resize"),
        (
            "initContainers",
            "name: s, resources: {limits: {ephemeral-storage: 1Gi}}",
            "for init or sidecar containers are mutable",
        ),
    ] {
        resize(&api, list, container).await.refused(422, why);
    }
    resize(&api, "initContainers", "name: s, resources: {limits: {memory: 2Gi}}").await.ok();
    resize(&api, "initContainers", "name: i, resources: {requests: {cpu: '2'}}").await.ok();
    let pod = resize(&api, "containers", "name: c, image: other, resources: {requests: {cpu: 500m}}").await.ok();
    let container = &pod["spec"]["containers"][0];
    assert_eq!(
        json!([pod["metadata"]["generation"], container["image"], container["resources"]["requests"]["cpu"]]),
        json!([4, "x", "500m"])
    );
}

#[tokio::test]
async fn a_resize_may_not_change_the_class_or_touch_a_pod_that_is_sized_elsewhere() {
    let containers = format!("containers: [{{name: c, {SIZE}}}]");
    for (metadata, spec, why) in [
        ("", "", "spec: Invalid value: \"Burstable\": Pod QOS Class may not change as a result of resizing"),
        ("annotations: {kubernetes.io/config.mirror: x}", "nodeName: a", "static pods cannot be resized"),
        ("", "resources: {limits: {cpu: '4'}}", "pods with pod-level resources cannot be resized"),
    ] {
        let api = with_pod(metadata, &format!("{containers}, {spec}")).await;
        resize(&api, "containers", "name: c, resources: {requests: {cpu: '2'}}").await.refused(422, why);
    }
}

#[tokio::test]
async fn a_resize_beyond_the_node_is_refused_at_once() {
    let api = with_pod("", &format!("nodeName: small, containers: [{{name: c, {SIZE}}}]")).await;
    let grow = "name: c, resources: {requests: {cpu: '2', memory: 512Mi}}";
    resize(&api, "containers", grow).await.refused(403, r#"node "small" not found"#);
    let node = yaml("{metadata: {name: small}, status: {allocatable: {cpu: 500m, memory: 1Mi}}}");
    api.post("/api/v1/nodes", node).await.ok();
    let why = "node didn't have enough allocatable resources: cpu, requested: 2000, allocatable: 500; \
        memory, requested: 536870912, allocatable: 1048576";
    resize(&api, "containers", grow).await.refused(403, why);
    resize(&api, "containers", "name: c, resources: {limits: {cpu: '3'}}").await.ok();
    resize(&api, "containers", "name: c, resources: {requests: {cpu: 500m, memory: 1Mi}}").await.ok();
}

#[tokio::test]
async fn of_init_containers_only_a_sidecar_may_restart_to_be_resized() {
    let policy = "image: x, resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]";
    let spec = |more| format!("containers: [{{name: c, image: x}}], initContainers: [{{name: i, {policy}, {more}}}]");
    let api = with_pod("", &spec("restartPolicy: Always")).await;
    let plain = yaml(&format!("{{metadata: {{name: b}}, spec: {{{}}}}}", spec("")));
    api.post(PODS, plain).await.refused(422, "spec.initContainers[0].resizePolicy[0].restartPolicy: Invalid value");
}
