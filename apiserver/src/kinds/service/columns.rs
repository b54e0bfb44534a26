//! A Service as `kubectl get` prints it.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Service, ServicePort};
use serde_json::Value;

use super::read;
use crate::kinds::table::{Printer, or};
use crate::kinds::zero::{Entries, Items, Text};

pub const ALL: &[Printer<Service>] = &[
    Printer::NAME,
    Printer::text("Type", "How it is exposed.", |service, _| read(service, |spec| &spec.type_).into()),
    Printer::text("Cluster-IP", "Its address within the cluster.", |service, _| {
        or(read(service, |spec| &spec.cluster_ip), "<none>")
    }),
    Printer::text("External-IP", "Its addresses outside the cluster.", |service, _| external_addresses(service)),
    Printer::<Service>::text("Port(s)", "Its ports, each with its node port.", |service, _| {
        list(service.spec.iter().flat_map(|spec| spec.ports.items()).map(port), "<none>")
    }),
    Printer::AGE,
    Printer::<Service>::text("Selector", "The labels of its pods.", |service, _| {
        let labels = service.spec.iter().flat_map(|spec| spec.selector.entries());
        list(labels.map(|(key, value)| format!("{key}={value}")), "<none>")
    })
    .wide(),
];

fn list(items: impl Iterator<Item = String>, placeholder: &str) -> Value {
    or(&Vec::from_iter(items).join(","), placeholder)
}

fn port(port: &ServicePort) -> String {
    let node_port = port.node_port.map(|number| format!(":{number}")).unwrap_or_default();
    format!("{}{node_port}/{}", port.port, port.protocol.text())
}

fn external_addresses(service: &Service) -> Value {
    let own = service.spec.iter().flat_map(|spec| spec.external_ips.items()).cloned();
    match read(service, |spec| &spec.type_) {
        "ExternalName" => read(service, |spec| &spec.external_name).into(),
        "LoadBalancer" => {
            let points = service.status.iter().flat_map(|it| &it.load_balancer).flat_map(|it| it.ingress.items());
            let given: BTreeSet<_> = points.filter_map(|it| it.ip.as_ref().or(it.hostname.as_ref())).collect();
            list(given.into_iter().cloned().chain(own), "<pending>")
        }
        _ => list(own, "<none>"),
    }
}
