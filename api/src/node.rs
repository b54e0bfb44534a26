//! The questions that controllers and the scheduler ask of a node.

use k8s_openapi::api::core::v1::{Node, NodeCondition, Taint};

use crate::condition;
use crate::resources::Resources;

pub trait NodeExt {
    fn taints(&self) -> &[Taint];
    fn conditions(&self) -> &[NodeCondition];
    /// Whether it is cordoned.
    fn is_unschedulable(&self) -> bool;
    /// What its pods may request between them.
    fn allocatable(&self) -> Resources;
    fn pod_cidr(&self) -> Option<&str>;
    fn internal_ip(&self) -> Option<&str>;

    fn is_ready(&self) -> bool {
        condition::is_true(self.conditions(), "Ready")
    }
}

impl NodeExt for Node {
    fn taints(&self) -> &[Taint] {
        self.spec.as_ref().and_then(|spec| spec.taints.as_deref()).unwrap_or_default()
    }

    fn conditions(&self) -> &[NodeCondition] {
        self.status.as_ref().and_then(|status| status.conditions.as_deref()).unwrap_or_default()
    }

    fn is_unschedulable(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
    }

    fn allocatable(&self) -> Resources {
        Resources::from_list(self.status.as_ref().and_then(|status| status.allocatable.as_ref()))
    }

    fn pod_cidr(&self) -> Option<&str> {
        self.spec.as_ref()?.pod_cidr.as_deref().filter(|range| !range.is_empty())
    }

    fn internal_ip(&self) -> Option<&str> {
        let addresses = self.status.as_ref()?.addresses.as_ref()?;
        addresses.iter().find(|address| address.type_ == "InternalIP").map(|address| address.address.as_str())
    }
}
