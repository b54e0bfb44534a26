//! How long a container took to start, as far as its pod's status tells.

use std::time::Duration;

use coracle_api::{PodExt, condition};
use k8s_openapi::api::core::v1::{Container, Pod};

/// From the start of its process until the pod's containers were ready, to the second.
///
/// It is an upper bound: the status keeps one time for all containers, and only the last time that they became ready.
/// A container with no probe to wait for is ready at once, which says nothing, so it has none.
pub fn measured(pod: &Pod, container: &Container) -> Option<Duration> {
    container.readiness_probe.as_ref().or(container.startup_probe.as_ref())?;
    let mut statuses = pod.container_statuses().iter().chain(pod.init_container_statuses());
    let status = statuses.find(|status| status.name == container.name)?;
    let started = status.state.as_ref()?.running.as_ref()?.started_at.as_ref()?.0;
    let ready = condition::find(pod.conditions(), "ContainersReady").filter(|ready| ready.status == "True")?;
    ready.last_transition_time.as_ref()?.0.duration_since(started).try_into().ok()
}
