//! What has been seen of each container, over all of a workload's pods.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use coracle_api::quantity::Quantity;
use coracle_api::usage::PodMetrics;
use coracle_api::{ObjectExt, PodExt, resources};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, ContainerStatus, Pod};

use crate::explain::start_time;

#[derive(Default)]
pub struct Evidence {
    pub containers: BTreeMap<String, Seen>,
    /// By pod. A metrics server repeats a sample until it has a newer one.
    last_sample: BTreeMap<String, Timestamp>,
}

#[derive(Default)]
pub struct Seen {
    /// As the newest pod has it.
    pub spec: Container,
    spec_since: Timestamp,
    pub millicores: Samples,
    pub mebibytes: Samples,
    /// Those that gave a sample.
    pub pods: BTreeSet<String>,
    /// By pod, and by how often the container had restarted.
    pub starts: BTreeMap<(String, i32), Duration>,
    /// The highest memory limit at which it was killed.
    pub killed_at: Option<Quantity>,
}

/// How often each value was seen, so that a long watch takes no more memory than a short one.
#[derive(Default)]
pub struct Samples(BTreeMap<u64, u64>);

impl Samples {
    fn add(&mut self, value: u64) {
        *self.0.entry(value).or_default() += 1;
    }

    pub fn count(&self) -> u64 {
        self.0.values().sum()
    }

    /// The least value that `percent` of the samples do not exceed.
    pub fn percentile(&self, percent: u8) -> Option<u64> {
        let (rank, mut passed) = ((self.count() * u64::from(percent)).div_ceil(100), 0);
        let reaches_rank = |&(_, count): &(&u64, &u64)| {
            passed += count;
            passed >= rank
        };
        self.0.iter().find(reaches_rank).map(|(value, _)| *value)
    }
}

impl Evidence {
    pub fn note_pod(&mut self, pod: &Pod) {
        let sidecars = pod.init_containers().iter().filter(|container| resources::is_sidecar(container));
        for container in pod.containers().iter().chain(sidecars) {
            let mut statuses = pod.container_statuses().iter().chain(pod.init_container_statuses());
            let seen = self.containers.entry(container.name.clone()).or_default();
            if pod.created() >= seen.spec_since {
                (seen.spec, seen.spec_since) = (container.clone(), pod.created());
            }
            let Some(status) = statuses.find(|status| status.name == container.name) else { continue };
            if let Some(start) = start_time::measured(pod, container) {
                // The first figure for a run stands: a later one comes of losing readiness and regaining it.
                seen.starts.entry((pod.name().to_owned(), status.restart_count)).or_insert(start);
            }
            if ran_out_of_memory(status) {
                seen.killed_at = seen.killed_at.max(resources::limits(&container.resources).find("memory"));
            }
        }
    }

    /// For a pod that has been noted.
    pub fn note_usage(&mut self, metrics: &PodMetrics) {
        if self.last_sample.insert(metrics.name().to_owned(), metrics.timestamp.0) == Some(metrics.timestamp.0) {
            return;
        }
        for container in &metrics.containers {
            let [cpu, memory] = [&container.usage.cpu, &container.usage.memory].map(|it| it.0.parse::<Quantity>());
            if let (Some(seen), Ok(cpu), Ok(memory)) = (self.containers.get_mut(&container.name), cpu, memory) {
                seen.millicores.add(cpu.milli().try_into().unwrap_or(0));
                seen.mebibytes.add(mebibytes(memory));
                seen.pods.insert(metrics.name().to_owned());
            }
        }
    }
}

pub fn mebibytes(memory: Quantity) -> u64 {
    u64::try_from(memory.value()).unwrap_or(0).div_ceil(1 << 20)
}

fn ran_out_of_memory(status: &ContainerStatus) -> bool {
    let mut ends = [&status.state, &status.last_state].into_iter().flatten().flat_map(|state| &state.terminated);
    ends.any(|end| end.reason.as_deref() == Some("OOMKilled"))
}
