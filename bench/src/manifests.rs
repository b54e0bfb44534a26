//! What the benchmarks create, and the little that they read back.

use serde::Deserialize;
use serde_json::{Value, json};

/// The spec of a pod with one small container, and any `extra` fields.
pub fn pod_spec(extra: Value) -> Value {
    let container = json!({"name": "nginx", "image": "nginx:1.14.2", "resources": {"requests": {"cpu": "10m"}}});
    let Value::Object(mut spec) = extra else { return json!({"containers": [container]}) };
    spec.insert("containers".into(), json!([container]));
    spec.into()
}

pub fn deployment(name: &str, replicas: usize, spec: Value) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    json!({
        "metadata": {"name": name},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
    })
}

/// A ConfigMap of about a kibibyte.
pub fn config_map(name: &str) -> Value {
    json!({"metadata": {"name": name}, "data": {"ballast": "0123456789abcdef".repeat(64)}})
}

/// Decoding a whole pod would take a good part of the CPU that is being measured.
#[derive(Deserialize)]
pub struct PodOutline {
    pub metadata: Metadata,
    pub spec: Spec,
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    deletion_timestamp: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub node_name: Option<String>,
}

#[derive(Deserialize)]
struct Status {
    #[serde(default)]
    conditions: Vec<Condition>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}

impl PodOutline {
    pub fn is_serving(&self) -> bool {
        self.metadata.deletion_timestamp.is_none()
            && self.status.conditions.iter().any(|it| it.r#type == "Ready" && it.status == "True")
    }
}
