//! Services. Their cluster IPs and node ports come from [`crate::allocation`], between preparation and validation.

pub mod addresses;
mod columns;
pub mod families;
mod spec;
#[cfg(test)]
mod tests;
mod update;
mod validation;

use coracle_api::ObjectExt;
use k8s_openapi::api::core::v1::{LoadBalancerStatus, Service, ServiceSpec, ServiceStatus};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

pub use self::spec::ServiceSpecExt;
use super::table::Printer;
use super::typed::{Rules, Selectable};
use super::zero::{Text, fill};
use super::{Kind, Part, Subresource, compatibility};
use crate::validation::Field;
use crate::validation::syntax::{self, Rule};

const TOPOLOGY_MODE: &str = "service.kubernetes.io/topology-mode";
const TOPOLOGY_HINTS: &str = "service.kubernetes.io/topology-aware-hints";
const AFFINITY_SECONDS: i32 = 3 * 60 * 60;

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["svc".into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Proxy, Subresource::Status],
        create_on_update: true,
        delete_returns_object: true,
        ..Kind::of::<Service>()
    }
}

/// Reads a field of the spec, which defaulting has made sure of.
fn read(service: &Service, field: fn(&ServiceSpec) -> &Option<String>) -> &str {
    service.spec.as_ref().map_or("", |spec| field(spec).text())
}

impl Rules for Service {
    const NAME: Rule = syntax::dns_label;
    const FIELDS: &'static [Selectable<Self>] = &[
        ("spec.clusterIP", |service| read(service, |spec| &spec.cluster_ip).into()),
        ("spec.type", |service| read(service, |spec| &spec.type_).into()),
    ];
    const COLUMNS: &'static [Printer<Self>] = columns::ALL;

    fn set_defaults(&mut self) {
        let spec = self.spec.get_or_insert_default();
        default_spec(spec);
        let balancer = self.status.get_or_insert_default().load_balancer.get_or_insert_default();
        for ingress in balancer.ingress.iter_mut().flatten().filter(|it| it.ip.is_some() && spec.is("LoadBalancer")) {
            fill(&mut ingress.ip_mode, "VIP");
        }
    }

    fn prepare_create(&mut self) {
        self.status = Some(ServiceStatus { load_balancer: Some(LoadBalancerStatus::default()), conditions: None });
        let spec = self.spec.get_or_insert_default();
        if let Some(ip) = &spec.cluster_ip {
            fill(&mut spec.cluster_ips, [ip.clone()]);
        }
    }

    fn prepare_update(&mut self, part: Part, old: &Self) {
        if part == Part::Status {
            return self.spec.clone_from(&old.spec);
        }
        self.status.clone_from(&old.status);
        let (Some(spec), Some(old)) = (&mut self.spec, &old.spec) else { return };
        update::prepare(spec, old);
        if !spec.is("LoadBalancer") {
            self.status.get_or_insert_default().load_balancer = Some(LoadBalancerStatus::default());
        }
    }

    fn validate(&self, at: Field) {
        validation::validate(self, at);
    }

    fn validate_update(&self, part: Part, old: &Self, at: Field) {
        if part == Part::Status {
            return validation::status(self, at.child("status"));
        }
        if let (Some(spec), Some(old)) = (&self.spec, &old.spec) {
            update::validate(spec, old, at.child("spec"));
        }
        self.validate(at);
    }

    fn warnings(&self, _old: Option<&Self>) -> Vec<String> {
        let Some(spec) = &self.spec else { return Vec::new() };
        let hints = format!("annotation {TOPOLOGY_HINTS} is deprecated, please use {TOPOLOGY_MODE} instead");
        let (headless, has_external_ips) = (spec.is_headless(), spec.external_ips.is_some());
        let mode = self.annotation(TOPOLOGY_MODE).or(self.annotation(TOPOLOGY_HINTS));
        let asks_for_hints = matches!(mode, Some("Auto" | "auto"));
        let ignored_mode = compatibility::warning(&format!("metadata.annotations[{TOPOLOGY_MODE}]"));
        let asks_for_address =
            spec.is("LoadBalancer") && spec.load_balancer_ip.is_some() && spec.load_balancer_class.is_none();
        let ignored_address = compatibility::warning("spec.loadBalancerIP");
        let has_health_port = spec.is("LoadBalancer") && spec.external_traffic_policy.text() == "Local";
        let ignored_health_port = compatibility::warning("spec.healthCheckNodePort");
        let checks = [
            (self.annotation(TOPOLOGY_HINTS).is_some(), hints.as_str()),
            (headless && spec.load_balancer_ip.is_some(), "spec.loadBalancerIP is ignored for headless services"),
            (headless && has_external_ips, "spec.externalIPs is ignored for headless services"),
            (
                headless && spec.session_affinity.text() != "None",
                "spec.SessionAffinity is ignored for headless services",
            ),
            (has_external_ips, "spec.externalIPs is deprecated and may no longer be implemented in some clusters"),
            (
                spec.is("ExternalName") && has_external_ips,
                "spec.externalIPs is ignored when spec.type is \"ExternalName\"",
            ),
            (
                !spec.is("ExternalName") && spec.external_name.is_some(),
                "spec.externalName is ignored when spec.type is not \"ExternalName\"",
            ),
            (
                spec.traffic_distribution.text() == "PreferClose",
                "spec.trafficDistribution: \"PreferClose\" is deprecated; use \"PreferSameZone\"",
            ),
            (asks_for_hints, ignored_mode.as_str()),
            (asks_for_address, ignored_address.as_str()),
            (has_health_port, ignored_health_port.as_str()),
        ];
        checks.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| warning.to_owned()).collect()
    }
}

fn default_spec(spec: &mut ServiceSpec) {
    fill(&mut spec.type_, "ClusterIP");
    fill(&mut spec.session_affinity, "None");
    match spec.session_affinity.text() {
        "None" => spec.session_affinity_config = None,
        "ClientIP" => {
            let config = spec.session_affinity_config.get_or_insert_default().client_ip.get_or_insert_default();
            fill(&mut config.timeout_seconds, AFFINITY_SECONDS);
        }
        _ => {}
    }
    for port in spec.ports.iter_mut().flatten() {
        fill(&mut port.protocol, "TCP");
        port.target_port.take_if(|target| matches!(target, IntOrString::String(name) if name.is_empty()));
        fill(&mut port.target_port, IntOrString::Int(port.port));
    }
    if spec.is_reachable_from_outside() {
        fill(&mut spec.external_traffic_policy, "Cluster");
    }
    if spec.needs_cluster_ip() {
        fill(&mut spec.internal_traffic_policy, "Cluster");
    } else {
        spec.internal_traffic_policy = None;
    }
    if spec.is("LoadBalancer") {
        fill(&mut spec.allocate_load_balancer_node_ports, true);
    }
}
