//! The questions that controllers, the scheduler and the kubelet ask of a pod.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, ContainerStatus, Pod, PodCondition, Toleration};

use crate::{ObjectExt, condition, time};

/// Marks the API's copy of a static pod. Its value is the static pod's UID.
pub const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";
/// Where a kubelet found a static pod.
pub const SOURCE_ANNOTATION: &str = "kubernetes.io/config.source";
/// That of `system-cluster-critical`.
pub const CRITICAL_PRIORITY: i32 = 2_000_000_000;

pub trait PodExt {
    /// The node it is bound to, if it is.
    fn node_name(&self) -> Option<&str>;
    fn phase(&self) -> &str;
    fn priority(&self) -> i32;
    fn containers(&self) -> &[Container];
    fn init_containers(&self) -> &[Container];
    fn tolerations(&self) -> &[Toleration];
    fn conditions(&self) -> &[PodCondition];
    fn container_statuses(&self) -> &[ContainerStatus];
    fn init_container_statuses(&self) -> &[ContainerStatus];

    /// Whether it has run to its end: none of its containers will start again.
    fn is_finished(&self) -> bool {
        matches!(self.phase(), "Succeeded" | "Failed")
    }

    /// Whether it counts as a replica: it is neither finished nor terminating.
    fn is_active(&self) -> bool;

    /// Whether a kubelet read it from a file. No pod from the API is static, whatever its annotations say.
    fn is_static(&self) -> bool;

    /// The UID of the static pod that it stands for in the API.
    fn mirror_of(&self) -> Option<&str>;

    /// Whether its node must not evict it.
    fn is_critical(&self) -> bool {
        self.is_static() || self.priority() >= CRITICAL_PRIORITY
    }

    fn is_ready(&self) -> bool {
        condition::is_true(self.conditions(), "Ready")
    }

    /// When it last became Ready, if it is Ready now.
    fn ready_since(&self) -> Option<Timestamp> {
        let ready = condition::find(self.conditions(), "Ready").filter(|ready| ready.status == "True")?;
        ready.last_transition_time.as_ref().map(|time| time.0)
    }

    /// When it has been, or will have been, Ready for `min_ready_seconds`.
    fn available_at(&self, min_ready_seconds: i32) -> Option<Timestamp> {
        match min_ready_seconds {
            // No clock is consulted, so a node whose clock runs ahead delays nothing.
            0 => self.is_ready().then_some(Timestamp::MIN),
            wait => self.ready_since().map(|since| time::after(since, wait.into())),
        }
    }

    fn is_available(&self, min_ready_seconds: i32, now: Timestamp) -> bool {
        self.available_at(min_ready_seconds).is_some_and(|at| at <= now)
    }
}

impl PodExt for Pod {
    fn node_name(&self) -> Option<&str> {
        self.spec.as_ref()?.node_name.as_deref().filter(|name| !name.is_empty())
    }

    fn phase(&self) -> &str {
        self.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or_default()
    }

    fn priority(&self) -> i32 {
        self.spec.as_ref().and_then(|spec| spec.priority).unwrap_or(0)
    }

    fn containers(&self) -> &[Container] {
        self.spec.as_ref().map_or(&[], |spec| &spec.containers)
    }

    fn init_containers(&self) -> &[Container] {
        self.spec.as_ref().and_then(|spec| spec.init_containers.as_deref()).unwrap_or_default()
    }

    fn tolerations(&self) -> &[Toleration] {
        self.spec.as_ref().and_then(|spec| spec.tolerations.as_deref()).unwrap_or_default()
    }

    fn conditions(&self) -> &[PodCondition] {
        self.status.as_ref().and_then(|status| status.conditions.as_deref()).unwrap_or_default()
    }

    fn container_statuses(&self) -> &[ContainerStatus] {
        self.status.as_ref().and_then(|status| status.container_statuses.as_deref()).unwrap_or_default()
    }

    fn init_container_statuses(&self) -> &[ContainerStatus] {
        self.status.as_ref().and_then(|status| status.init_container_statuses.as_deref()).unwrap_or_default()
    }

    fn is_active(&self) -> bool {
        !self.is_finished() && !self.is_terminating()
    }

    fn is_static(&self) -> bool {
        self.metadata.resource_version.is_none() && self.annotation(SOURCE_ANNOTATION).is_some()
    }

    fn mirror_of(&self) -> Option<&str> {
        self.annotation(MIRROR_ANNOTATION)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_ready_pod_is_available_once_it_has_stayed_ready() {
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": "1970-01-01T00:01:40Z"});
        let pod: Pod = serde_json::from_value(json!({"status": {"conditions": [ready]}})).unwrap();
        let at = |second| Timestamp::from_second(second).unwrap();
        assert!(pod.is_available(0, at(50)));
        assert!(!pod.is_available(10, at(109)));
        assert!(pod.is_available(10, at(110)));
        assert!(!Pod::default().is_available(0, at(110)));
    }
}
