//! An aggregated API that feeds the autoscaler.

use axum::routing::get;
use axum::{Json, Router};
use coracle_component::pki::Authority;
use coracle_component::tls;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::harness::{Coracle, manifests, until_text};

const API: &str = "/apis/custom.metrics.k8s.io/v1beta2";

/// Says that the Service `web` has a queue of 30. It runs for as long as `runtime` does, and gives its port.
fn start_adapter(runtime: &Runtime) -> u16 {
    let resource = json!({"name": "services/queue", "singularName": "", "namespaced": true, "kind": "MetricValueList", "verbs": ["get"]});
    let discovery = json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "custom.metrics.k8s.io/v1beta2", "resources": [resource]});
    let figures = json!({"metadata": {}, "items": [{"value": "30"}]});
    let router = Router::new()
        .route(API, get(Json(discovery)))
        .route(&format!("{API}/namespaces/default/services/web/queue"), get(Json(figures)));
    let own = Authority::generate().unwrap().issue_server("adapter", vec!["adapter".into()]).unwrap();
    let server = tls::Server::from_pem(own.certificate.as_bytes(), own.key.as_bytes(), None).unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let port = listener.local_addr().unwrap().port();
    runtime.spawn(server.serve(listener, router));
    port
}

#[test]
fn an_adapter_feeds_the_autoscaler_and_holds_up_nothing() {
    let (coracle, runtime) = (Coracle::new(), Runtime::new().unwrap());
    let kubectl = coracle.up("--runtime simulated --nodes 1 --timing fast");
    kubectl.run("create service externalname adapter --external-name localhost");
    let spec = json!({
        "group": "custom.metrics.k8s.io", "version": "v1beta2", "groupPriorityMinimum": 100, "versionPriority": 100,
        "service": {"namespace": "default", "name": "adapter", "port": start_adapter(&runtime)},
        "insecureSkipTLSVerify": true,
    });
    let metadata = json!({"name": "v1beta2.custom.metrics.k8s.io"});
    kubectl.apply(
        &json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": metadata, "spec": spec}),
    );
    until_text(|| kubectl.run("get apiservice v1beta2.custom.metrics.k8s.io"), "True");

    kubectl.apply(&manifests::deployment("web", 1));
    let metric = json!({"type": "Object", "object": {
        "describedObject": {"apiVersion": "v1", "kind": "Service", "name": "web"},
        "metric": {"name": "queue"}, "target": {"type": "AverageValue", "averageValue": "10"},
    }});
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    kubectl.apply(&json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"},
        "spec": {"scaleTargetRef": target, "maxReplicas": 9, "metrics": [metric]},
    }));
    kubectl.until_ready("pods", 3);
    kubectl.run("create namespace brief");
    kubectl.run("delete namespace brief --timeout 120s");
}
