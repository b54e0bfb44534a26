//! What an autoscaler makes of one pod: whether its figure can be believed, and what it requests.

use coracle_api::{ObjectExt, PodExt, condition, resources};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, Pod};

use super::AutoscalerSettings;
use super::pace::is_within;

/// One pod's figure, in thousandths.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub amount: i64,
    /// The start of the time that it was measured over.
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Measured(i64),
    /// Whatever it uses says nothing about the load.
    Starting,
    Unmeasured,
    Leaving,
}

pub fn standing(
    pod: &Pod,
    sample: Option<&Sample>,
    is_cpu: bool,
    settings: &AutoscalerSettings,
    now: Timestamp,
) -> Standing {
    match (pod.phase(), sample) {
        (phase, _) if phase == "Failed" || pod.is_terminating() => Standing::Leaving,
        ("Pending", _) => Standing::Starting,
        (_, None) => Standing::Unmeasured,
        (_, Some(sample)) if is_cpu && is_warming_up(pod, sample, settings, now) => Standing::Starting,
        (_, Some(sample)) => Standing::Measured(sample.amount),
    }
}

/// Many programs burn CPU while they start. Counting that would add pods, which would start and burn more.
fn is_warming_up(pod: &Pod, sample: &Sample, settings: &AutoscalerSettings, now: Timestamp) -> bool {
    let started = pod.status.as_ref().and_then(|status| status.start_time.as_ref());
    let (Some(started), Some(ready)) = (started, condition::find(pod.conditions(), "Ready")) else { return true };
    let changed = ready.last_transition_time.as_ref().map_or(Timestamp::MIN, |time| time.0);
    if is_within(started.0, settings.cpu_initialization_period, now) {
        ready.status == "False" || sample.since < changed
    } else {
        // One that was Ready and no longer is may well be overloaded, so it counts.
        ready.status == "False" && is_within(started.0, settings.initial_readiness_delay, changed)
    }
}

/// What the pod, or one `container` of it, requests of `resource`, in thousandths.
pub fn request(pod: &Pod, resource: &str, container: Option<&str>) -> Result<i64, String> {
    let name = pod.name();
    let amount_in = |requests: resources::Resources| {
        requests.iter().find(|(name, _)| *name == resource).map(|(_, amount)| amount.milli())
    };
    let as_a_whole = pod.spec.as_ref().filter(|spec| resources::requests(&spec.resources).iter().next().is_some());
    if let (Some(spec), None) = (as_a_whole, container) {
        let amount = amount_in(resources::pod_requests(spec));
        return amount.ok_or_else(|| format!("missing pod-level request for {resource} in Pod {name}"));
    }
    let of_container = |container: &Container| {
        amount_in(resources::requests(&container.resources))
            .ok_or_else(|| format!("missing request for {resource} in container {} of Pod {name}", container.name))
    };
    let sidecars = pod.init_containers().iter().filter(|container| resources::is_sidecar(container));
    let mut running = pod.containers().iter().chain(sidecars);
    match container {
        Some(wanted) => (running.find(|container| container.name == wanted))
            .map_or_else(|| Err(format!("container {wanted} not found in Pod {name}")), of_container),
        None => running.try_fold(0_i64, |sum, container| Ok(sum.saturating_add(of_container(container)?))),
    }
}
