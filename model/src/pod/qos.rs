//! A pod's quality-of-service class, which decides who suffers first when a node runs short.

use coracle_api::quantity::Quantity;
use k8s_openapi::api::core::v1::{PodSpec, ResourceRequirements};

use super::all_containers;
use crate::validation::resources::parsed;
use crate::zero::Entries;

pub fn class(spec: &PodSpec) -> &'static str {
    let whole = spec.resources.as_ref().filter(|whole| whole.requests.is_some() || whole.limits.is_some());
    let pairs: Vec<_> = match whole {
        Some(whole) => requests_and_limits(whole).into(),
        None => all_containers(spec).flat_map(|container| &container.resources).flat_map(requests_and_limits).collect(),
    };
    if pairs.iter().all(|(request, limit)| request.is_zero() && limit.is_zero()) {
        "BestEffort"
    } else if pairs.iter().all(|(request, limit)| request == limit && !limit.is_zero()) {
        "Guaranteed"
    } else {
        "Burstable"
    }
}

fn requests_and_limits(resources: &ResourceRequirements) -> [(Quantity, Quantity); 2] {
    let (requests, limits) = (resources.requests.entries(), resources.limits.entries());
    ["cpu", "memory"].map(|name| {
        (requests.get(name).map(parsed).unwrap_or_default(), limits.get(name).map(parsed).unwrap_or_default())
    })
}
