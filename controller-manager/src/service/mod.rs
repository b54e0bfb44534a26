//! The controllers that say where a Service's traffic goes, and where it comes in.
//!
//! ```text
//! a Service with a selector     pods ──slices──▶ EndpointSlices       pods ──legacy──▶ Endpoints
//! a Service without one         the user's Endpoints ──mirror──▶ EndpointSlices
//! a LoadBalancer Service        nodes ──balancer──▶ its status
//! ```

mod backend;
mod balancer;
mod legacy;
mod mirror;
mod packing;
mod selection;
mod slices;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use coracle_api::ObjectExt;
use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};

pub use self::balancer::LoadBalancers;
pub use self::legacy::LegacyEndpoints;
pub use self::mirror::Mirroring;
pub use self::slices::EndpointSlices;

type Labels = BTreeMap<String, String>;

/// Lets a proxy leave out what it has no address for.
const HEADLESS: &str = "service.kubernetes.io/headless";

/// A Service's spec, with the `Option`s unwrapped.
trait ServiceExt {
    fn read(&self, field: fn(&ServiceSpec) -> &Option<String>) -> &str;
    /// The labels of its pods, if it is for a controller to find them.
    fn selector(&self) -> Option<&Labels>;
    fn ports(&self) -> &[ServicePort];
    /// `IPv4`, `IPv6` or both, the primary one first.
    fn families(&self) -> Vec<&str>;
    fn publishes_unready(&self) -> bool;
    /// The labels of its Endpoints and slices.
    fn inherited_labels(&self) -> Labels;

    fn is_headless(&self) -> bool {
        self.read(|spec| &spec.cluster_ip) == "None"
    }
}

impl ServiceExt for Service {
    fn read(&self, field: fn(&ServiceSpec) -> &Option<String>) -> &str {
        self.spec.as_ref().and_then(|spec| field(spec).as_deref()).unwrap_or_default()
    }

    fn selector(&self) -> Option<&Labels> {
        let is_alias = self.read(|spec| &spec.type_) == "ExternalName";
        self.spec.as_ref()?.selector.as_ref().filter(|labels| !labels.is_empty() && !is_alias)
    }

    fn ports(&self) -> &[ServicePort] {
        self.spec.as_ref().and_then(|spec| spec.ports.as_deref()).unwrap_or_default()
    }

    fn families(&self) -> Vec<&str> {
        let listed = self.spec.as_ref().and_then(|spec| spec.ip_families.as_ref());
        listed.map_or_else(|| vec!["IPv4"], |families| families.iter().map(String::as_str).collect())
    }

    fn publishes_unready(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.publish_not_ready_addresses == Some(true))
    }

    fn inherited_labels(&self) -> Labels {
        let mut labels = self.labels().clone();
        labels.remove(HEADLESS);
        labels.extend(self.is_headless().then(|| (HEADLESS.to_owned(), String::new())));
        labels
    }
}

/// A list as the API stores it, where an empty one is absent.
fn stored<T>(items: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty())
}
