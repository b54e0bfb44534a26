//! What a node and its containers use. Nothing here measures until somebody asks.

pub mod disk;
mod history;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use coracle_api::quantity::Quantity;
use coracle_api::usage::{ContainerMetrics, NodeMetrics, PodMetrics, Summary, Usage};
use coracle_api::{ObjectExt, duration, time};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::history::{History, Rate, SHORTEST_WINDOW};
use crate::node::Node;
use crate::pod::View;
use crate::runtime::{Container, Cpu, Reading};

/// Stands for the node among the IDs of its containers.
const WHOLE_NODE: &str = "";

#[derive(Default)]
pub struct Sampler {
    histories: Mutex<HashMap<String, History>>,
}

#[derive(Clone, Copy)]
struct Sample {
    cpu: Option<Rate>,
    memory_bytes: i64,
}

impl Sampler {
    /// Takes a second if the node, or any container, has not been measured in the last minute.
    pub async fn summary(&self, node: &Node, pods: &[Arc<View>]) -> Result<Summary> {
        let mut samples = self.sample(node, pods).await?;
        if samples.values().any(|sample| sample.cpu.is_none()) {
            tokio::time::sleep(SHORTEST_WINDOW).await;
            samples = self.sample(node, pods).await?;
        }
        let timestamp = time::stamp(Timestamp::now());
        let of_pod = |view: &Arc<View>| {
            let of_container = |container: &Container| {
                let (window, usage) = samples.get(&container.id)?.describe()?;
                Some((window, ContainerMetrics { name: container.name.clone(), usage }))
            };
            let (windows, mut containers): (Vec<_>, Vec<_>) = view.running().filter_map(of_container).unzip();
            containers.sort_by(|a, b| a.name.cmp(&b.name));
            let pod = &view.report.pod;
            let (name, namespace) = (Some(pod.name().to_owned()), Some(pod.namespace().to_owned()));
            Some(PodMetrics {
                metadata: ObjectMeta { name, namespace, ..ObjectMeta::default() },
                timestamp: timestamp.clone(),
                window: duration::format(windows.into_iter().min()?),
                containers,
            })
        };
        let pods = pods.iter().filter_map(of_pod).collect();
        let whole = samples.get(WHOLE_NODE).and_then(Sample::describe);
        let (window, usage) = whole.ok_or_else(|| anyhow::anyhow!("the node's count of CPU time went down"))?;
        let metadata = ObjectMeta { name: Some(node.name.clone()), ..ObjectMeta::default() };
        Ok(Summary { node: NodeMetrics { metadata, timestamp, window: duration::format(window), usage }, pods })
    }

    async fn sample(&self, node: &Node, pods: &[Arc<View>]) -> Result<HashMap<String, Sample>> {
        let mut readings = Vec::new();
        for view in pods {
            for container in view.running() {
                let reading = node.runtime.measure_container(&view.report.pod, container).await;
                readings.extend(reading.map(|reading| (container.id.as_str(), Instant::now(), reading)));
            }
        }
        readings.push((WHOLE_NODE, Instant::now(), measure_node(node, pods).await?));

        let mut histories = self.histories.lock();
        let mut earlier = std::mem::take(&mut *histories);
        let sample = |(id, at, reading): (&str, Instant, Reading)| {
            let cpu = match reading.cpu {
                Cpu::Nanocores(nanocores) => Some(Rate { nanocores, window: SHORTEST_WINDOW }),
                Cpu::Spent(cpu_time) => {
                    let history = histories.entry(id.to_owned()).or_insert(earlier.remove(id).unwrap_or_default());
                    history.record(at, cpu_time)
                }
            };
            (id.to_owned(), Sample { cpu, memory_bytes: reading.memory_bytes })
        };
        Ok(readings.into_iter().map(sample).collect())
    }
}

/// What the node as a whole uses. That of a simulated one is the sum of its containers'.
pub async fn measure_node(node: &Node, pods: &[Arc<View>]) -> Result<Reading> {
    if let Some(reading) = node.runtime.measure_node()? {
        return Ok(reading);
    }
    let (mut nanocores, mut memory_bytes) = (0_i64, 0_i64);
    for view in pods {
        for container in view.running() {
            let Some(reading) = node.runtime.measure_container(&view.report.pod, container).await else { continue };
            if let Cpu::Nanocores(rate) = reading.cpu {
                nanocores = nanocores.saturating_add(rate);
            }
            memory_bytes = memory_bytes.saturating_add(reading.memory_bytes);
        }
    }
    Ok(Reading { cpu: Cpu::Nanocores(nanocores), memory_bytes })
}

impl Sample {
    fn describe(&self) -> Option<(Duration, Usage)> {
        let Rate { nanocores, window } = self.cpu?;
        let (cpu, memory) = (Quantity::from_nano(nanocores).into(), Quantity::from_bytes(self.memory_bytes).into());
        Some((Duration::new(window.as_secs(), window.subsec_millis() * 1_000_000), Usage { cpu, memory }))
    }
}
