//! `--timing`: how long a cluster takes to notice a failure and to act on it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Timing {
    /// Kubernetes' own periods: a lost node's pods are replaced after about six minutes
    Upstream,
    /// Heartbeats, tolerations, back-offs and autoscaler periods of seconds, for tests
    Fast,
}

const FAST: [(&str, &str, &str); 16] = [
    ("apiserver", "default-not-ready-toleration-seconds", "5"),
    ("apiserver", "default-unreachable-toleration-seconds", "5"),
    ("controller-manager", "node-monitor-grace-period", "6s"),
    ("controller-manager", "node-startup-grace-period", "10s"),
    ("controller-manager", "node-eviction-rate", "1"),
    ("controller-manager", "secondary-node-eviction-rate", "0.1"),
    ("controller-manager", "orphaned-pod-quarantine", "2s"),
    ("controller-manager", "initial-job-backoff-period", "1s"),
    ("controller-manager", "max-job-backoff-period", "8s"),
    ("controller-manager", "horizontal-pod-autoscaler-sync-period", "2s"),
    ("controller-manager", "horizontal-pod-autoscaler-downscale-stabilization", "10s"),
    ("kubelet", "node-lease-duration", "4s"),
    ("kubelet", "node-status-report-frequency", "1m"),
    ("kubelet", "initial-container-restart-period", "1s"),
    ("kubelet", "max-container-restart-period", "8s"),
    ("kubelet", "eviction-pressure-transition-period", "5s"),
];

impl Timing {
    /// The names and values of the flags for one program. Each program's defaults are upstream's.
    pub fn flags(self, program: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
        let rows = FAST.into_iter().filter(move |(owner, ..)| self == Self::Fast && *owner == program);
        rows.map(|(_, name, value)| (name, value))
    }
}
