//! Which pods go, and what they are told: the one that a shortage falls on, and any that break their own limits.

use std::cmp::Reverse;
use std::sync::Arc;

use coracle_api::quantity::Quantity;
use coracle_api::resources::{self, Resources, is_sidecar};
use coracle_api::{ObjectExt, PodExt};
use k8s_openapi::api::core::v1::{Container, Pod};

use super::thresholds::Shortage;
use crate::node::STORAGE;
use crate::pod::member::member;

/// That of `system-cluster-critical`.
const CRITICAL_PRIORITY: i32 = 2_000_000_000;

/// How much of one resource a pod uses.
pub struct Consumption {
    pub pod: Arc<Pod>,
    /// Those that are running, by name.
    pub containers: Vec<(String, i64)>,
    /// Its emptyDir volumes on disk, by name.
    pub volumes: Vec<(String, i64)>,
}

impl Consumption {
    pub fn total(&self) -> i64 {
        self.containers.iter().chain(&self.volumes).fold(0, |sum, (_, amount)| sum.saturating_add(*amount))
    }
}

/// Such a pod is never evicted, nor rejected for pressure: nothing would put it back, or the cluster needs it.
pub fn is_critical(pod: &Pod) -> bool {
    pod.priority() >= CRITICAL_PRIORITY
        || pod.annotation("kubernetes.io/config.mirror").is_some()
        || pod.annotation("kubernetes.io/config.source").is_some_and(|source| source != "api")
}

/// Pods above their requests go first, then those of lower priority, then those furthest above their requests.
pub fn first_to_go<'a>(pods: &'a [Consumption], resource: &str) -> Option<&'a Consumption> {
    pods.iter().filter(|it| !is_critical(&it.pod)).min_by_key(|it| {
        let requested = it.pod.spec.as_ref().map_or(0, |spec| resources::pod_requests(spec).get(resource).value());
        let excess = it.total().saturating_sub(requested);
        (excess <= 0, it.pod.priority(), Reverse(excess))
    })
}

pub fn explain(victim: &Consumption, Shortage { signal, threshold, available, .. }: Shortage) -> String {
    let resource = signal.resource();
    let mut message =
        format!("The node was low on resource: {resource}. Threshold quantity: {threshold}, available: {available}. ");
    for (name, used) in &victim.containers {
        let requests = member(&victim.pod, name).and_then(|member| member.spec.resources.as_ref()?.requests.as_ref());
        let (used, request) = (signal.quantity(*used), Resources::from_list(requests).get(resource));
        if used > request {
            message += &format!(
                "Container {name} was using {used}, request is {request}, has larger consumption of {resource}. "
            );
        }
    }
    message
}

/// Whether the pod's files are worth counting while the disk has room.
pub fn limits_its_storage(pod: &Pod) -> bool {
    let mut containers = pod.init_containers().iter().chain(pod.containers());
    (volume_limits(pod).next().is_some() || containers.any(|it| !storage_limit(it).is_zero())) && !is_critical(pod)
}

/// Says which limit on storage the pod has broken, if any.
pub fn broken_limit(disk: &Consumption) -> Option<String> {
    let breaks = |used: i64, limit: Quantity| !limit.is_zero() && used > limit.value();
    for (name, limit) in volume_limits(&disk.pod) {
        if disk.volumes.iter().any(|(volume, used)| volume == name && breaks(*used, limit)) {
            return Some(format!("Usage of EmptyDir volume \"{name}\" exceeds the limit \"{limit}\". "));
        }
    }
    let limit = pod_storage_limit(&disk.pod);
    if breaks(disk.total(), limit) {
        return Some(format!("Pod ephemeral local storage usage exceeds the total limit of containers {limit}. "));
    }
    disk.containers.iter().find_map(|(name, used)| {
        let limit = storage_limit(member(&disk.pod, name)?.spec);
        breaks(*used, limit)
            .then(|| format!("Container {name} exceeded its local ephemeral storage limit \"{limit}\". "))
    })
}

/// A volume in memory needs no watching, since it cannot outgrow its tmpfs.
fn volume_limits(pod: &Pod) -> impl Iterator<Item = (&str, Quantity)> {
    pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten()).filter_map(|volume| {
        let on_disk = volume.empty_dir.as_ref().filter(|it| super::survey::is_on_disk(it))?;
        Some((volume.name.as_str(), on_disk.size_limit.as_ref()?.0.parse().ok()?))
    })
}

/// Zero for none.
fn storage_limit(container: &Container) -> Quantity {
    Resources::from_list(container.resources.as_ref().and_then(|it| it.limits.as_ref())).get(STORAGE)
}

/// The most that the limits of containers which run together add up to. As upstream, one without a limit adds nothing.
fn pod_storage_limit(pod: &Pod) -> Quantity {
    let (mut running, mut peak) = (Quantity::default(), Quantity::default());
    let inits = pod.init_containers().iter().map(|init| (init, is_sidecar(init)));
    for (container, stays) in inits.chain(pod.containers().iter().map(|main| (main, true))) {
        let with_it = running + storage_limit(container);
        peak = peak.max(with_it);
        if stays {
            running = with_it;
        }
    }
    peak
}
