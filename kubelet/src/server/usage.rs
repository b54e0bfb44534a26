//! What a node and its pods use, for the apiserver to serve as `metrics.k8s.io`, and in the form of upstream's
//! `/stats/summary`.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use coracle_api::PROXIED_NODE_HEADER;
use coracle_api::quantity::Quantity;
use coracle_api::usage::{ContainerMetrics, PodMetrics, Summary, Usage};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use super::{Refusal, Served};

pub async fn serve(State(served): State<Served>, Path(node): Path<String>) -> Result<Json<Summary>, Refusal> {
    let pods = served.pods.get(&node).ok_or_else(|| (StatusCode::NOT_FOUND, format!("node {node:?} is not here")))?;
    pods.usage().await.map(Json).map_err(|error| {
        tracing::warn!("cannot measure the node {node}: {error:#}");
        (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))
    })
}

pub async fn summarize(State(served): State<Served>, headers: HeaderMap) -> Result<Json<Value>, Refusal> {
    let named = headers.get(PROXIED_NODE_HEADER).and_then(|node| node.to_str().ok());
    let only = served.pods.keys().next().filter(|_| served.pods.len() == 1).map(String::as_str);
    let ambiguous = || (StatusCode::BAD_REQUEST, format!("this kubelet has several nodes: set {PROXIED_NODE_HEADER}"));
    let name = named.or(only).ok_or_else(ambiguous)?.to_owned();
    let Json(Summary { node, pods }) = serve(State(served), Path(name.clone())).await?;

    let pod = |PodMetrics { metadata, timestamp, containers, .. }: &PodMetrics| {
        let container = |it: &ContainerMetrics| stats(json!({"name": it.name}), timestamp, &[&it.usage]);
        let pod = json!({
            "podRef": {"name": metadata.name, "namespace": metadata.namespace},
            "containers": containers.iter().map(container).collect::<Value>(),
        });
        stats(pod, timestamp, &Vec::from_iter(containers.iter().map(|it| &it.usage)))
    };
    let node = stats(json!({"nodeName": name}), &node.timestamp, &[&node.usage]);
    Ok(Json(json!({"node": node, "pods": pods.iter().map(pod).collect::<Value>()})))
}

/// Adds the sums of `parts` to `subject`.
fn stats(mut subject: Value, time: &Time, parts: &[&Usage]) -> Value {
    let amount = |text: &str| text.parse().map_or(0.0, Quantity::approximate);
    let cores: f64 = parts.iter().map(|usage| amount(&usage.cpu.0)).sum();
    let bytes: f64 = parts.iter().map(|usage| amount(&usage.memory.0)).sum();
    subject["cpu"] = json!({"time": time, "usageNanoCores": (cores * 1e9).round() as u64});
    subject["memory"] = json!({"time": time, "workingSetBytes": bytes.round() as u64});
    subject
}
