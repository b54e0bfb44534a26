//! Keeps a node from running out of memory or disk.
//!
//! At each heartbeat the `monitor` takes a `survey` and holds it against the `thresholds` of the `policy`. When the
//! node is short it sets a condition, removes what nothing needs, and then evicts `victims`, one at a time.

mod monitor;
mod policy;
mod survey;
#[cfg(test)]
mod tests;
mod thresholds;
mod victims;

use std::collections::BTreeSet;

use coracle_api::{PodExt, taint};
use k8s_openapi::api::core::v1::Pod;

pub use self::monitor::Monitor;
pub use self::policy::Policy;
pub use self::survey::Disks;

/// The reason in the status and the event of a pod that pressure has ended or kept out.
pub const EVICTED: &str = "Evicted";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pressure {
    Memory,
    Disk,
}

impl Pressure {
    pub const ALL: [Self; 2] = [Self::Memory, Self::Disk];

    pub fn condition(self) -> &'static str {
        match self {
            Self::Memory => "MemoryPressure",
            Self::Disk => "DiskPressure",
        }
    }

    /// The condition's reason and message, and the reason of the event that tells of a change to it.
    pub fn words(self, holds: bool) -> [&'static str; 3] {
        match (self, holds) {
            (Self::Memory, true) => [
                "KubeletHasInsufficientMemory",
                "kubelet has insufficient memory available",
                "NodeHasInsufficientMemory",
            ],
            (Self::Memory, false) => {
                ["KubeletHasSufficientMemory", "kubelet has sufficient memory available", "NodeHasSufficientMemory"]
            }
            (Self::Disk, true) => ["KubeletHasDiskPressure", "kubelet has disk pressure", "NodeHasDiskPressure"],
            (Self::Disk, false) => {
                ["KubeletHasNoDiskPressure", "kubelet has no disk pressure", "NodeHasNoDiskPressure"]
            }
        }
    }
}

/// Why a node with these conditions will not take the pod. Memory pressure keeps out only those that request nothing.
pub fn objection(conditions: &BTreeSet<Pressure>, pod: &Pod) -> Option<String> {
    let keeps_out = |pressure: &Pressure| match pressure {
        Pressure::Disk => true,
        Pressure::Memory => {
            let taint = taint::new("node.kubernetes.io/memory-pressure", taint::NO_SCHEDULE);
            pod.status.as_ref().and_then(|status| status.qos_class.as_deref()) == Some("BestEffort")
                && !taint::is_tolerated(&taint, pod.tolerations())
        }
    };
    (conditions.iter().any(keeps_out) && !victims::is_critical(pod)).then(|| {
        let names: Vec<_> = conditions.iter().map(|pressure| pressure.condition()).collect();
        format!("The node had condition: [{}]. ", names.join(" "))
    })
}
