//! Resource quotas: what each object uses, under the names that a quota limits. The apiserver and the controller
//! count by these same rules.

mod scope;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, ResourceQuota, Service};

pub use self::scope::Scopes;
use crate::quantity::Quantity;
use crate::resources::{self, Resources};
use crate::storage::Terms;
use crate::{PodExt, time};

/// The core resources that may also be counted under their bare names.
const COUNTED_BY_NAME: [&str; 6] =
    ["configmaps", "persistentvolumeclaims", "replicationcontrollers", "resourcequotas", "secrets", "services"];
const COMPUTE: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
/// Follows a class's name, in a limit on the claims of that class.
const OF_CLASS: &str = ".storageclass.storage.k8s.io/";

pub const PODS: &str = "pods";
pub const CLAIMS: &str = "persistentvolumeclaims";
pub const SERVICES: &str = "services";

pub fn hard(quota: &ResourceQuota) -> Resources {
    Resources::from_list(quota.spec.as_ref().and_then(|spec| spec.hard.as_ref()))
}

/// The resource, such as `pods` or `jobs.batch`, whose objects use what a quota limits as `name`.
pub fn user_of(name: &str) -> Option<&str> {
    let requested = name.strip_prefix("requests.");
    let bare = requested.or(name.strip_prefix("limits.")).unwrap_or(name);
    match name {
        _ if COUNTED_BY_NAME.contains(&name) => Some(name),
        "services.loadbalancers" | "services.nodeports" => Some(SERVICES),
        "requests.storage" => Some(CLAIMS),
        _ if name.split_once(OF_CLASS).is_some_and(|(_, of)| of == CLAIMS || of == "requests.storage") => Some(CLAIMS),
        _ if name == PODS || COMPUTE.contains(&bare) || requested.unwrap_or(name).starts_with("hugepages-") => {
            Some(PODS)
        }
        _ if requested.is_some_and(is_extended) => Some(PODS),
        _ => name.strip_prefix("count/").filter(|counted| !matches!(*counted, "events" | "events.events.k8s.io")),
    }
}

fn is_extended(resource: &str) -> bool {
    resource.contains('/') && !resource.contains("kubernetes.io/")
}

/// An object, as far as a quota looks into it.
#[derive(Clone, Copy)]
pub enum User<'a> {
    Pod(&'a Pod),
    Claim(&'a PersistentVolumeClaim),
    Service(&'a Service),
    /// An object of this resource, which only counts as one.
    Other(&'a str),
}

impl User<'_> {
    /// What it uses of a quota that has these scopes.
    pub fn usage(self, scopes: &Scopes, now: Timestamp) -> Resources {
        if !scopes.admit(self) {
            return Resources::default();
        }
        let (resource, mut used) = match self {
            Self::Pod(pod) if pod.is_finished() || self.written_off_at().is_some_and(|at| at <= now) => (PODS, vec![]),
            Self::Pod(pod) => (PODS, of_pod(pod)),
            Self::Claim(claim) => (CLAIMS, of_claim(claim)),
            Self::Service(service) => (SERVICES, of_service(service)),
            Self::Other(resource) => (resource, Vec::new()),
        };
        used.push(number(format!("count/{resource}"), 1));
        used.extend(COUNTED_BY_NAME.contains(&resource).then(|| number(resource, 1)));
        used.into_iter().collect()
    }

    /// When a pod that is stuck terminating, on a lost node say, stops keeping its replacement out.
    pub fn written_off_at(self) -> Option<Timestamp> {
        let Self::Pod(Pod { metadata, .. }) = self else { return None };
        Some(time::after(metadata.deletion_timestamp.as_ref()?.0, metadata.deletion_grace_period_seconds?))
    }
}

type Amount = (String, Quantity);

fn number(name: impl Into<String>, count: usize) -> Amount {
    (name.into(), Quantity::from_value(count.try_into().unwrap_or(i64::MAX)))
}

fn of_pod(pod: &Pod) -> Vec<Amount> {
    let mut used = vec![number(PODS, 1)];
    for (name, amount) in resources::reserved_for(pod).iter() {
        let is_native = COMPUTE.contains(&name) || name.starts_with("hugepages-");
        used.extend(is_native.then(|| (name.to_owned(), amount)));
        used.extend((is_native || is_extended(name)).then(|| (format!("requests.{name}"), amount)));
    }
    let limits = pod.spec.as_ref().map(resources::pod_limits).unwrap_or_default();
    let limits = limits.iter().filter(|(name, _)| COMPUTE.contains(name));
    used.extend(limits.map(|(name, amount)| (format!("limits.{name}"), amount)));
    used
}

fn of_claim(claim: &PersistentVolumeClaim) -> Vec<Amount> {
    let allocated = Resources::from_list(claim.status.as_ref().and_then(|status| status.allocated_resources.as_ref()));
    let size = claim.size().max(allocated.get("storage"));
    let size = if size.is_whole() { size } else { Quantity::from_value(size.value()) };
    let mut used = vec![("requests.storage".to_owned(), size)];
    let class = claim.class();
    if !class.is_empty() {
        used.extend([
            number(format!("{class}{OF_CLASS}{CLAIMS}"), 1),
            (format!("{class}{OF_CLASS}requests.storage"), size),
        ]);
    }
    used
}

fn of_service(service: &Service) -> Vec<Amount> {
    let Some(spec) = &service.spec else { return Vec::new() };
    let (ports, is_balancer) = (spec.ports.iter().flatten(), spec.type_.as_deref() == Some("LoadBalancer"));
    let node_ports = match spec.allocate_load_balancer_node_ports {
        Some(false) if is_balancer => ports.filter(|port| port.node_port.is_some()).count(),
        _ if is_balancer || spec.type_.as_deref() == Some("NodePort") => ports.count(),
        _ => 0,
    };
    vec![number("services.nodeports", node_ports), number("services.loadbalancers", is_balancer.into())]
}
