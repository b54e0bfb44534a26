//! A Service named `web` on a [`Model`], and its controllers' plans for it.

mod properties;
mod rules;

use std::sync::Arc;

use coracle_api::ObjectExt;
use k8s_openapi::api::core::v1::{Node, Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde_json::{Value, json};

use super::packing::MANAGED_BY;
use super::selection::selects;
use super::{legacy, mirror, slices};
use crate::model::{Model, at, object, with};
use crate::plan::Plan;

fn service(spec: Value) -> Value {
    let ports = json!([{"port": 80, "protocol": "TCP", "targetPort": "http"}]);
    object::<Service>("web", json!({"spec": with(json!({"selector": {"app": "web"}, "ports": ports}), spec)}))
}

/// A Ready pod on the node `n`, named after its `number`, which is also the end of its address.
fn pod(number: usize, rest: Value) -> Value {
    let base = json!({
        "metadata": {"labels": {"app": "web"}},
        "spec": {"nodeName": "n"},
        "status": {"phase": "Running", "podIP": format!("10.0.{}.{}", number / 256, number % 256)},
    });
    object::<Pod>(&format!("p{number}"), [listening(8080), ready(true), rest].into_iter().fold(base, with))
}

fn listening(port: i32) -> Value {
    json!({"spec": {"containers": [{"name": "c", "ports": [{"name": "http", "protocol": "TCP", "containerPort": port}]}]}})
}

fn ready(is_ready: bool) -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}]}})
}

fn terminating() -> Value {
    json!({"metadata": {"deletionTimestamp": at(0), "finalizers": ["example.com/hold"]}})
}

fn cluster(service: Value, rest: impl IntoIterator<Item = Value>) -> Model {
    let node = object::<Node>("n", json!({"metadata": {"labels": {"topology.kubernetes.io/zone": "a"}}}));
    Model::of([service, node].into_iter().chain(rest))
}

fn selected(model: &Model) -> (Arc<Service>, Vec<Arc<Pod>>) {
    let service = model.all::<Service>().remove(0);
    let pods = model.all::<Pod>().into_iter().filter(|pod| selects(&service, pod)).collect();
    (service, pods)
}

fn managed(model: &Model, manager: &str) -> Vec<Arc<EndpointSlice>> {
    model.all::<EndpointSlice>().into_iter().filter(|slice| slice.label(MANAGED_BY) == Some(manager)).collect()
}

fn plan_slices(model: &Model) -> Plan {
    let ((service, pods), nodes) = (selected(model), model.all::<Node>());
    let node = |name: &str| nodes.iter().find(|node| node.name() == name).cloned();
    slices::plan(&service, &pods, node, &managed(model, slices::MANAGER))
}

fn plan_legacy(model: &Model) -> Plan {
    let (service, pods) = selected(model);
    legacy::plan(&service, &pods, model.all().pop().as_deref())
}

fn plan_mirror(model: &Model) -> Plan {
    mirror::plan(model.all().pop().as_deref(), model.all().pop().as_deref(), &managed(model, mirror::MANAGER))
}

fn slices_in(model: &Model) -> Vec<Value> {
    model.all::<EndpointSlice>().iter().map(|slice| json!(slice)).collect()
}

fn sizes(model: &Model) -> Vec<usize> {
    model.all::<EndpointSlice>().iter().map(|slice| slice.endpoints.as_ref().map_or(0, Vec::len)).collect()
}
