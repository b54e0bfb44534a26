//! The spec of a pod, wherever it appears.

mod container;
mod environment;
mod mounts;
mod network;
mod persistent_source;
mod probe;
mod profile_annotations;
mod projection;
mod remote_volume;
mod scheduling;
mod security;
mod volume;
mod windows;

use std::collections::{BTreeMap, HashMap, HashSet};

use coracle_api::resources::pod_requests;
use k8s_openapi::api::core::v1::{PodSpec, PodTemplateSpec, ResourceRequirements, Volume};

pub use persistent_source::{names as persistent_sources, validate as validate_persistent_source};
pub use scheduling::toleration;
pub use volume::sources as volume_sources;

use super::{Field, metadata, resources, syntax};
use crate::zero::{Entries, Items, Text};

/// What a container may refer to in its pod.
struct Surroundings<'a> {
    spec: &'a PodSpec,
    /// The valid volumes, by name.
    volumes: HashMap<&'a str, &'a Volume>,
    claims: HashSet<&'a str>,
}

pub fn template(template: &PodTemplateSpec, at: Field) {
    if let Some(meta) = &template.metadata {
        metadata::labels(meta.labels.entries(), at.child("labels"));
        metadata::annotations(meta.annotations.entries(), at.child("annotations"));
        annotations(meta.annotations.entries(), template.spec.as_ref(), at.child("annotations"));
    }
    if let Some(pod) = &template.spec {
        spec(pod, at.child("spec"));
        if !pod.ephemeral_containers.items().is_empty() {
            at.child("spec.ephemeralContainers").forbidden("ephemeral containers not allowed in pod template");
        }
    }
}

/// The annotations that mean something on a pod.
pub fn annotations(annotations: &BTreeMap<String, String>, spec: Option<&PodSpec>, at: Field) {
    spec.iter().for_each(|spec| profile_annotations::validate(annotations, spec, at));
    let key = "controller.kubernetes.io/pod-deletion-cost";
    let is_padded = |cost: &str| cost.starts_with('+') || (cost.starts_with('0') && cost != "0");
    if let Some(cost) = annotations.get(key).filter(|cost| cost.parse::<i32>().is_err() || is_padded(cost)) {
        at.key(key).invalid(cost, "must be a 32bit integer");
    }
}

pub fn spec(spec: &PodSpec, at: Field) {
    let pod = Surroundings { spec, volumes: volume::validate_all(spec.volumes.items(), at), claims: claims(spec, at) };
    container::validate_all(&pod, at);
    if let Some(resources) = &spec.resources {
        pod_resources(resources, &pod, at);
    }
    at.child("restartPolicy").one_of(spec.restart_policy.text(), &["Always", "OnFailure", "Never"]);
    network::validate(spec, at);
    security::pod(spec, at);
    windows::validate(spec, at);
    scheduling::validate(spec, at);

    for (at, gate) in at.each("readinessGates", spec.readiness_gates.items()) {
        at.child("conditionType").follows(&gate.condition_type, syntax::qualified_name);
    }
    at.child("serviceAccountName").follows_if_set(&spec.service_account_name, syntax::dns_subdomain);
    at.child("runtimeClassName").follows_if_set(&spec.runtime_class_name, syntax::dns_subdomain);
    at.child("activeDeadlineSeconds").within(spec.active_deadline_seconds, 1..=i32::MAX.into());
    resources::list(spec.overhead.entries(), resources::container_resource, at.child("overhead.limits"));
    match spec.os.as_ref().map(|os| os.name.as_str()) {
        Some("") => at.child("os.name").required(""),
        Some(name) => at.child("os").one_of(name, &["linux", "windows"]),
        None => {}
    }
}

fn claims<'a>(spec: &'a PodSpec, at: Field) -> HashSet<&'a str> {
    let mut names = HashSet::new();
    for (at, claim) in at.each("resourceClaims", spec.resource_claims.items()) {
        at.child("name").present_and_follows(&claim.name, syntax::dns_label);
        at.child("name").unique(claim.name.as_str(), &mut names);
        match (&claim.resource_claim_name, &claim.resource_claim_template_name) {
            (Some(_), Some(_)) => {
                at.invalid(claim, "at most one of `resourceClaimName` or `resourceClaimTemplateName` may be specified");
            }
            (None, None) => at.invalid(claim, "must specify one of: `resourceClaimName`, `resourceClaimTemplateName`"),
            _ => {}
        }
        at.child("resourceClaimName").follows_if_set(&claim.resource_claim_name, syntax::dns_subdomain);
        at.child("resourceClaimTemplateName")
            .follows_if_set(&claim.resource_claim_template_name, syntax::dns_subdomain);
    }
    names
}

/// Resources of the pod as a whole, which must cover those of its containers.
fn pod_resources(whole: &ResourceRequirements, pod: &Surroundings, at: Field) {
    if whole.claims.is_some() {
        at.child("resources.claims").forbidden("claims may not be set for Resources at pod-level");
    }
    resources::requirements(whole, resources::pod_resource, &pod.claims, at.child("resources"));

    let needed = pod_requests(&PodSpec { resources: None, overhead: None, ..pod.spec.clone() });
    for (name, request) in whole.requests.entries() {
        if resources::parsed(request) < needed.get(name) {
            let detail =
                format!("must be greater than or equal to aggregate container requests of {}", needed.get(name));
            at.child("resources.requests").key(name).invalid(request, detail);
        }
    }
    for (at, container) in at.each("resources.containers", &pod.spec.containers) {
        for (name, limit) in container.resources.iter().flat_map(|own| own.limits.entries()) {
            let ceiling = whole.limits.entries().get(name);
            if let Some(ceiling) = ceiling.filter(|ceiling| resources::parsed(limit) > resources::parsed(ceiling)) {
                let detail = format!("must be less than or equal to pod limits of {}", ceiling.0);
                at.key(name).child("limits").invalid(limit, detail);
            }
        }
    }
}

/// Validates a choice between `options`, each a field's name and whether it is set, and returns the first one set.
fn choose_one<'a>(options: &[(&'a str, bool)], what: &str, at: Field) -> Option<&'a str> {
    let mut chosen = options.iter().filter(|(_, is_set)| *is_set).map(|(name, _)| *name);
    let first = chosen.next();
    if first.is_none() {
        at.required(format!("must specify a {what} type"));
    }
    chosen.for_each(|extra| at.child(extra).forbidden(format!("may not specify more than 1 {what} type")));
    first
}

/// Counts the flags that are set.
fn count_set<const N: usize>(flags: [bool; N]) -> usize {
    flags.into_iter().filter(|is_set| *is_set).count()
}
