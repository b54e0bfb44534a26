//! The whole controller against a server on loopback that has a custom kind and all three metrics APIs.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use coracle_component::client::Client;
use coracle_component::health::Health;
use futures::{StreamExt, stream};
use http::{Method, StatusCode, Uri};
use percent_encoding::percent_decode_str;
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::*;
use crate::model;

const SCALE: &str = "/apis/example.com/v2/namespaces/ns/fleets/web/scale";
const CUSTOM: &str = "/apis/custom.metrics.k8s.io/v1beta2/namespaces/ns";
const EXTERNAL: &str = "/apis/external.metrics.k8s.io/v1beta1/namespaces/ns";

#[derive(Default)]
struct Server {
    autoscaler: Value,
    /// What a GET is answered with, by its decoded path and query.
    pages: HashMap<String, Value>,
    /// How many writes to the scale meet a conflict.
    conflicts: usize,
    /// Each write to the scale, with the autoscaler's conditions at that moment.
    rescales: Vec<(Value, Value)>,
}

async fn serve(State(server): State<watch::Sender<Server>>, method: Method, uri: Uri, body: Bytes) -> Response {
    let (path, body) = (uri.path(), serde_json::from_slice::<Value>(&body).unwrap_or_default());
    if uri.query().is_some_and(|query| query.contains("watch=true")) {
        let changes = stream::unfold(server.subscribe(), async |mut changes| {
            changes.changed().await.ok()?;
            let event = json!({"type": "MODIFIED", "object": changes.borrow_and_update().autoscaler});
            Some((Ok::<_, Infallible>(format!("{event}\n")), changes))
        });
        let count = if path.ends_with("/pods") { 0 } else { usize::MAX };
        return Body::from_stream(changes.take(count).chain(stream::pending())).into_response();
    }
    let mut reply = Err(StatusCode::NOT_FOUND);
    server.send_modify(|server| {
        reply = match (method.as_str(), path) {
            ("GET", "/apis/autoscaling/v2/horizontalpodautoscalers") => Ok(list([server.autoscaler.clone()])),
            ("GET", _) => {
                let page = percent_decode_str(&uri.to_string()).decode_utf8_lossy().into_owned();
                let page = if path == "/api/v1/pods" { path } else { &page };
                server.pages.get(page).cloned().ok_or(StatusCode::NOT_FOUND)
            }
            ("PUT", SCALE) if server.conflicts > 0 => {
                server.conflicts -= 1;
                Err(StatusCode::CONFLICT)
            }
            ("PUT", SCALE) => {
                let conditions = server.autoscaler["status"]["conditions"].clone();
                server.rescales.push((body["spec"]["replicas"].clone(), conditions));
                server.pages.insert(SCALE.to_owned(), body.clone());
                Ok(body)
            }
            // Somebody edits the autoscaler during its first look.
            ("PUT", _) if path.ends_with("/status") && body["metadata"]["labels"].is_null() => {
                server.autoscaler["metadata"]["labels"] = json!({"edited": "yes"});
                server.pages.insert(path.trim_end_matches("/status").to_owned(), server.autoscaler.clone());
                Err(StatusCode::CONFLICT)
            }
            ("PUT", _) if path.ends_with("/status") => {
                server.autoscaler = body;
                Ok(server.autoscaler.clone())
            }
            _ => Ok(body),
        };
    });
    reply.map(Json).into_response()
}

fn list(items: impl IntoIterator<Item = Value>) -> Value {
    json!({"metadata": {"resourceVersion": "1"}, "items": Value::from_iter(items)})
}

fn group(name: &str, versions: &[&str]) -> (String, Value) {
    let version = |version| json!({"groupVersion": format!("{name}/{version}"), "version": version});
    (format!("/apis/{name}"), json!({"name": name, "versions": Value::from_iter(versions.iter().map(version))}))
}

fn figures(path: String, values: &[&str]) -> (String, Value) {
    let figure = |(index, value)| json!({"describedObject": {"name": format!("web-{index}")}, "value": value});
    (path, list(values.iter().enumerate().map(figure)))
}

/// Has the controller look once at a Fleet of two pods, and gives the status and the rescales that come of it.
async fn look(spec: Value, pages: Vec<(String, Value)>) -> (Value, Vec<(Value, Value)>) {
    let target = json!({"scaleTargetRef": {"apiVersion": "example.com/v1", "kind": "Fleet"}});
    let kinds = json!({"resources": [{"name": "fleets/status", "kind": "Fleet"}, {"name": "fleets", "kind": "Fleet"}]});
    let usual = [
        group("example.com", &["v2"]),
        ("/apis/example.com/v2".to_owned(), kinds),
        (SCALE.to_owned(), scale(2)),
        ("/api/v1/pods".to_owned(), list(["web-0", "web-1"].map(running))),
    ];
    let server = watch::Sender::new(Server {
        autoscaler: with(autoscaler(with(target, spec)), json!({"metadata": {"resourceVersion": "1"}})),
        pages: usual.into_iter().chain(pages).collect(),
        conflicts: 2,
        ..Server::default()
    });
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(serve).with_state(server.clone())).into_future());
    coracle_component::tls::install_crypto();
    let transport = kube::Client::try_from(kube::Config::new(url.parse().unwrap())).unwrap();
    let mut context = model::context(Client::new(transport));
    context.autoscaler_settings.downscale_stabilization = Duration::ZERO;
    context.autoscaler_settings.sync_period = Duration::from_secs(3600);
    crate::autoscaler::start(&context, "test", Health::default().check("test"));

    let is_done = |server: &Server| {
        let status = &server.autoscaler["status"];
        status["lastScaleTime"].is_string() || status.to_string().contains("Failed")
    };
    let mut changes = server.subscribe();
    let server = tokio::time::timeout(Duration::from_secs(120), changes.wait_for(is_done)).await.unwrap().unwrap();
    (server.autoscaler["status"].clone(), server.rescales.clone())
}

fn every_metric() -> Value {
    let named = |name: &str| json!({"name": name, "selector": {"matchLabels": {"verb": "get"}}});
    let average = |amount: &str| json!({"type": "AverageValue", "averageValue": amount});
    let of = |api_version: &str, kind: &str| {
        let object = json!({"apiVersion": api_version, "kind": kind, "name": "a b"});
        let source =
            json!({"describedObject": object, "metric": named("hits"), "target": {"type": "Value", "value": "1k"}});
        json!({"type": "Object", "object": source})
    };
    json!({"metrics": [
        {"type": "Pods", "pods": {"metric": named("rate"), "target": average("10")}},
        of("example.com/v1", "Fleet"),
        of("v1", "Namespace"),
        {"type": "External", "external": {"metric": named("queue?#"), "target": average("10")}},
        {"type": "Resource", "resource": {"name": "cpu", "target": average("1")}},
        {"type": "ContainerResource", "containerResource": {"name": "memory", "container": "side", "target": average("1Gi")}},
    ]})
}

#[tokio::test]
async fn every_kind_of_metric_is_read_from_its_api_and_a_custom_kind_is_scaled() {
    let usage = |name: &str| {
        let containers = [("main", "20000001n", "1Gi"), ("side", "5m", "8Mi")]
            .map(|(name, cpu, memory)| json!({"name": name, "usage": {"cpu": cpu, "memory": memory}}));
        json!({"metadata": {"name": name}, "timestamp": at(START).to_string(), "window": "15.2s", "containers": containers})
    };
    let pages = vec![
        group("custom.metrics.k8s.io", &["v9", "v1beta2"]),
        figures(format!("{CUSTOM}/pods/*/rate?labelSelector=app=web&metricLabelSelector=verb=get"), &["10", "20"]),
        figures(format!("{CUSTOM}/fleets.example.com/a b/hits?metricLabelSelector=verb=get"), &["500"]),
        figures(format!("{CUSTOM}/metrics/hits?metricLabelSelector=verb=get"), &["600"]),
        figures(format!("{EXTERNAL}/queue?#?labelSelector=verb=get"), &["30", "9500m"]),
        (
            "/apis/metrics.k8s.io/v1beta1/namespaces/ns/pods?labelSelector=app=web".to_owned(),
            list(["web-0", "web-1"].map(usage)),
        ),
    ];
    let (status, rescales) = look(every_metric(), pages).await;
    let places = [
        "0/pods/current/averageValue",
        "1/object/current/value",
        "2/object/current/value",
        "3/external/current/averageValue",
        "4/resource/current/averageValue",
        "5/containerResource/current/averageValue",
    ];
    let values = places.map(|place| status.pointer(&format!("/currentMetrics/{place}")).cloned().unwrap_or_default());
    assert_eq!(values, ["15", "500", "600", "19750m", "26m", "8Mi"], "{status}");
    assert!(rescales.len() == 1 && rescales[0].0 == 4, "{rescales:?}");
}

#[tokio::test]
async fn a_missing_or_senseless_answer_is_explained_and_scales_nothing() {
    let external = json!({"metrics": [queue("value", "1")]});
    let cases = [
        (every_metric(), None, "no custom metrics API (custom.metrics.k8s.io) registered"),
        (external.clone(), None, "unable to fetch metrics from external metrics API: 404"),
        (external.clone(), Some(&[][..]), "no metrics returned from external metrics API"),
        (external, Some(&["many"][..]), "is not a quantity"),
        (json!({"scaleTargetRef": {"kind": "Flock"}}), None, "no matches for kind"),
    ];
    for (spec, values, why) in cases {
        let page = values.map(|values| figures(format!("{EXTERNAL}/queue"), values));
        let (status, rescales) = look(spec, Vec::from_iter(page)).await;
        assert!(status["conditions"].to_string().contains(why) && rescales.is_empty(), "{status}");
    }
}

#[tokio::test]
async fn scaling_to_zero_is_recorded_before_it_is_done() {
    let spec = json!({"minReplicas": 0, "metrics": [queue("value", "1")]});
    let (_, rescales) = look(spec, vec![figures(format!("{EXTERNAL}/queue"), &["0"])]).await;
    let (size, conditions) = &rescales[0];
    assert!(*size == 0 && conditions.to_string().contains("scaled the workload to zero"), "{rescales:?}");
}
