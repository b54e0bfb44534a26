use serde_json::{Value, json};

use super::policies::warnings;
use super::{Api, DEPLOYMENT, POD, PODS};

const NAMESPACE: &str = "/api/v1/namespaces/default";

fn label(mode: &str, level: &str) -> Value {
    json!({"metadata": {"labels": {format!("pod-security.kubernetes.io/{mode}"): level}}})
}

#[tokio::test]
async fn a_level_refuses_new_pods_and_warns_of_old_ones_and_of_templates() {
    let api = Api::start().await;
    let pod = |name| json!({"metadata": {"name": name}, "spec": {"containers": [{"name": "main", "image": "x"}]}});
    api.create_pod(None).await;
    api.create_deployment().await;
    api.merge(NAMESPACE, label("enforce", "strict"))
        .await
        .refused(422, "must be one of privileged, baseline, restricted");
    api.merge(NAMESPACE, label("warn", "restricted")).await.ok();
    let created = api.post(PODS, pod("b")).await;
    assert!(
        created.code == 201 && warnings(&created)[0].starts_with("would violate PodSecurity \"restricted:latest\"")
    );

    assert_eq!(warnings(&api.merge(NAMESPACE, label("enforce", "baseline")).await), [""; 0]);
    assert_eq!(
        warnings(&api.merge(NAMESPACE, label("enforce", "restricted")).await),
        [
            "existing pods in namespace \"default\" violate the new PodSecurity enforce level \"restricted:latest\"",
            "a (and 1 other pod): allowPrivilegeEscalation != false, unrestricted capabilities, runAsNonRoot != true, \
             seccompProfile",
        ]
    );
    api.post(PODS, pod("c"))
        .await
        .refused(403, "pods \"c\" is forbidden: violates PodSecurity \"restricted:latest\": ");
    api.merge(POD, json!({"metadata": {"labels": {"a": "b"}}})).await.ok();
    let debugger = json!({"spec": {"ephemeralContainers": [{"name": "debug", "image": "x"}]}});
    api.merge(&format!("{POD}/ephemeralcontainers"), debugger).await.refused(403, "containers \"main\", \"debug\"");
    let scaled = api.merge(DEPLOYMENT, json!({"spec": {"replicas": 2}})).await;
    assert!(scaled.code == 200 && warnings(&scaled)[0].starts_with("would violate"));
}
