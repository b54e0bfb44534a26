//! What a Service's type implies, and the values that it holds.

use k8s_openapi::api::core::v1::ServiceSpec;

use crate::kinds::zero::{Items, Text};

/// The cluster IP of a Service that wants none.
pub const HEADLESS: &str = "None";

pub trait ServiceSpecExt {
    fn is(&self, type_: &str) -> bool;
    fn is_headless(&self) -> bool;
    /// Whether it names addresses that somebody else keeps, so that the cluster's IP families do not bind it.
    fn is_headless_without_selector(&self) -> bool;
    fn is_reachable_from_outside(&self) -> bool;
    fn needs_health_check(&self) -> bool;
    fn node_ports(&self) -> impl Iterator<Item = i32>;

    /// `None` counts as one.
    fn needs_cluster_ip(&self) -> bool {
        !self.is("ExternalName")
    }

    fn needs_node_ports(&self) -> bool {
        self.is("NodePort") || self.is("LoadBalancer")
    }
}

impl ServiceSpecExt for ServiceSpec {
    fn is(&self, type_: &str) -> bool {
        self.type_.text() == type_
    }

    fn is_headless(&self) -> bool {
        self.cluster_ips.items() == [HEADLESS]
    }

    fn is_headless_without_selector(&self) -> bool {
        self.is_headless() && self.selector.is_none()
    }

    fn is_reachable_from_outside(&self) -> bool {
        self.needs_node_ports() || (self.is("ClusterIP") && self.external_ips.is_some())
    }

    fn needs_health_check(&self) -> bool {
        self.is("LoadBalancer") && self.external_traffic_policy.text() == "Local"
    }

    fn node_ports(&self) -> impl Iterator<Item = i32> {
        self.ports.items().iter().filter_map(|port| port.node_port)
    }
}
