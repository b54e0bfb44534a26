//! Prometheus metrics of pods, under upstream's names.

use std::sync::LazyLock;
use std::time::Instant;

use coracle_api::PodExt;
use coracle_component::metrics::{self, Gauge, Histogram, exponential_buckets};
use k8s_openapi::api::core::v1::{Pod, PodStatus};

use super::state::PodState;

struct Metrics {
    pods: Gauge,
    containers: Gauge,
    start_duration: Histogram,
}

static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    pods: metrics::register("kubelet_running_pods", "Pods that have a sandbox", Gauge::default()),
    containers: metrics::register("kubelet_running_containers", "Containers that are running", Gauge::default()),
    start_duration: metrics::register(
        "kubelet_pod_start_duration_seconds",
        "From first seeing a pod until all its containers have started",
        Histogram::new(exponential_buckets(0.01, 2.0, 16)),
    ),
});

/// So that a node with no pods shows zeros.
pub fn register() {
    LazyLock::force(&METRICS);
}

/// What one pod has added to the metrics. A pod is forgotten only once nothing of it runs.
pub struct Contribution {
    pods: i64,
    containers: i64,
    pending_since: Option<Instant>,
}

impl Contribution {
    pub fn new(pod: &Pod) -> Self {
        Self { pods: 0, containers: 0, pending_since: (pod.phase() == "Pending").then(Instant::now) }
    }

    pub fn update(&mut self, state: &PodState, status: &PodStatus) {
        let (pods, containers) = (state.has_ready_sandbox().into(), state.running().map(|_| 1).sum());
        METRICS.pods.inc_by(pods - self.pods);
        METRICS.containers.inc_by(containers - self.containers);
        (self.pods, self.containers) = (pods, containers);
        if let Some(since) = self.pending_since.take_if(|_| status.phase.as_deref() == Some("Running")) {
            METRICS.start_duration.observe(since.elapsed().as_secs_f64());
        }
    }
}
