//! Gives containers their namespace's default requests and limits, and keeps pods and claims within its bounds.

use std::collections::{BTreeMap, HashSet};

use coracle_api::PodExt;
use coracle_api::quantity::Quantity;
use coracle_api::resources::{self, Resources};
use k8s_openapi::api::core::v1::{LimitRange, LimitRangeItem, PersistentVolumeClaim, Pod, PodSpec};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as Amount;

use super::{Forbidden, Lookup};
use crate::kinds::zero::{Entries, Items, Text};
use crate::kinds::{Object, Part};

const ANNOTATION: &str = "kubernetes.io/limit-ranger";
const CLAIM: &str = "PersistentVolumeClaim";

fn items(range: &LimitRange) -> impl Iterator<Item = &LimitRangeItem> {
    range.spec.iter().flat_map(|spec| &spec.limits)
}

/// `ranges` are those of the pod's namespace.
pub fn fill_in(pod: &mut Pod, ranges: &[LimitRange]) {
    let Some(spec) = &mut pod.spec else { return };
    for item in ranges.iter().flat_map(items).filter(|item| item.type_ == "Container") {
        let mut notes = Vec::new();
        let main = spec.containers.iter_mut().map(|container| ("container", container));
        for (role, container) in
            main.chain(spec.init_containers.items_mut().iter_mut().map(|it| ("init container", it)))
        {
            let own = container.resources.get_or_insert_default();
            let sides =
                [("request", &mut own.requests, &item.default_request), ("limit", &mut own.limits, &item.default)];
            for (side, own, defaults) in sides {
                let mut added: BTreeMap<String, Amount> = defaults.entries().clone();
                added.retain(|name, _| !own.entries().contains_key(name));
                if !added.is_empty() {
                    let names = Vec::from_iter(added.keys().map(String::as_str)).join(", ");
                    notes.push(format!("{names} {side} for {role} {}", container.name));
                    own.get_or_insert_default().extend(added);
                }
            }
        }
        if !notes.is_empty() {
            let note = format!("LimitRanger plugin set: {}", notes.join("; "));
            pod.metadata.annotations.get_or_insert_default().insert(ANNOTATION.to_owned(), note);
        }
    }
}

pub fn check(object: &dyn Object, update: Option<(Part, &dyn Object)>, cluster: &dyn Lookup) -> Result<(), Forbidden> {
    // Only a resize changes a pod's size, and nothing may keep a deleted object from losing its finalizers.
    let pod = object.downcast_ref::<Pod>().filter(|_| update.is_none_or(|(part, _)| part == Part::Resize));
    let claim = object.downcast_ref::<PersistentVolumeClaim>();
    if (pod.is_none() && claim.is_none()) || object.meta().deletion_timestamp.is_some() {
        return Ok(());
    }
    let sizes = pod.map(sizes_in_pod).or(claim.map(size_of_claim)).unwrap_or_default();
    for range in cluster.limit_ranges(object.meta().namespace.text()) {
        let (mut breaches, mut seen) = (Vec::new(), HashSet::new());
        for item in items(&range) {
            breaches.extend(sizes.iter().filter(|size| size.of == item.type_).flat_map(|size| size.breaches(item)));
        }
        breaches.retain(|breach| seen.insert(breach.clone()));
        match breaches.as_slice() {
            [] => {}
            [only] => return Err(Forbidden(only.clone())),
            several => return Err(Forbidden(format!("[{}]", several.join(", ")))),
        }
    }
    Ok(())
}

struct Size {
    /// The type of the items that bound it.
    of: &'static str,
    requests: Resources,
    limits: Resources,
}

fn sizes_in_pod(pod: &Pod) -> Vec<Size> {
    let containers = pod.containers().iter().chain(pod.init_containers()).map(|container| Size {
        of: "Container",
        requests: resources::requests(&container.resources),
        limits: resources::limits(&container.resources),
    });
    let spec = PodSpec { overhead: None, ..pod.spec.clone().unwrap_or_default() };
    let whole = Size { of: "Pod", requests: resources::pod_requests(&spec), limits: resources::pod_limits(&spec) };
    containers.chain([whole]).collect()
}

fn size_of_claim(claim: &PersistentVolumeClaim) -> Vec<Size> {
    let requests = claim.spec.as_ref().and_then(|spec| spec.resources.as_ref()?.requests.as_ref());
    vec![Size { of: CLAIM, requests: Resources::from_list(requests), limits: Resources::default() }]
}

impl Size {
    fn breaches(&self, item: &LimitRangeItem) -> Vec<String> {
        let [min, max, ratios] =
            [&item.min, &item.max, &item.max_limit_request_ratio].map(|list| Resources::from_list(list.as_ref()));
        let (of, request, limit) = (self.of, ("request", &self.requests), ("limit", &self.limits));
        let below = min.iter().filter_map(|(name, min)| {
            let how = crossing(name, request, limit, |amount| amount < min)?;
            Some(format!("minimum {name} usage per {of} is {min}{how}"))
        });
        let above = max.iter().filter_map(|(name, max)| {
            let how = crossing(name, if of == CLAIM { request } else { limit }, request, |amount| amount > max)?;
            Some(format!("maximum {name} usage per {of} is {max}{how}"))
        });
        let uneven = ratios.iter().filter(|_| of != CLAIM).filter_map(|(name, most)| {
            let how = match [&self.requests, &self.limits].map(|side| i128::from(side.get(name).milli())) {
                [0, _] => "no request is specified or request is 0".to_owned(),
                [_, 0] => "no limit is specified or limit is 0".to_owned(),
                [request, limit] if limit * 1000 <= request * i128::from(most.milli()) => return None,
                [request, limit] => format!("provided ratio is {:.6}", limit as f64 / request as f64),
            };
            Some(format!("{name} max limit to request ratio per {of} is {most}, but {how}"))
        });
        below.chain(above).chain(uneven).collect()
    }
}

type Side<'a> = (&'a str, &'a Resources);

/// How the resource `name` is beyond a bound, if it is. The side that is `needed` must have an amount.
fn crossing(name: &str, needed: Side, other: Side, is_beyond: impl Fn(Quantity) -> bool) -> Option<String> {
    if needed.1.find(name).is_none() {
        return Some(format!(".  No {} is specified", needed.0));
    }
    [needed, other].into_iter().find_map(|(side, amounts)| {
        amounts.find(name).filter(|amount| is_beyond(*amount)).map(|amount| format!(", but {side} is {amount}"))
    })
}
