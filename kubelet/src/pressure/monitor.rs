//! The loop that measures a node, removes what nothing needs, and evicts.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use coracle_api::ObjectExt;
use coracle_component::events::Severity;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use tokio::time::Instant;

use super::survey::{Disks, Survey};
use super::thresholds::{Shortage, Signal, Supply, Tracker};
use super::{EVICTED, Policy, victims};
use crate::node::Node;
use crate::pod::events::Events;
use crate::pod::{Disruption, Pods, View};
use crate::volume::VolumeFolder;

/// Upstream's "no grace period", for a hard threshold or a broken limit.
const AT_ONCE: i64 = 1;
/// What a pod held is not free the moment it stops, and measuring too soon would cost a second pod its place.
const SETTLING_TIME: Duration = Duration::from_secs(1);
/// How long after its grace period an evicted pod is waited for.
const PATIENCE: Duration = Duration::from_secs(30);
const IMAGE_COLLECTION_PERIOD: Duration = Duration::from_secs(5 * 60);

pub struct Monitor<'a> {
    node: &'a Node,
    pods: &'a Pods,
    policy: &'a Policy,
    survey: Survey<'a>,
    tracker: Tracker,
}

impl<'a> Monitor<'a> {
    pub fn new(node: &'a Node, pods: &'a Pods, policy: &'a Policy, disks: Option<&'a Disks>) -> Result<Self> {
        let tracker = Tracker::new(policy.thresholds()?, policy.eviction_pressure_transition_period);
        let survey = Survey { node, disks, reserved_memory: policy.reserved_memory() };
        Ok(Self { node, pods, policy, survey, tracker })
    }

    /// Never returns.
    pub async fn run(mut self) {
        let mut collect_at = Instant::now() + IMAGE_COLLECTION_PERIOD;
        loop {
            // Boxed, so that a thousand idle nodes do not each hold the room for an eviction.
            let has_evicted = Box::pin(self.relieve()).await.unwrap_or_else(|error| {
                tracing::warn!("cannot tell whether the node {} is under pressure: {error:#}", self.node.name);
                false
            });
            if collect_at <= Instant::now() {
                self.keep_room_for_images().await;
                collect_at = Instant::now() + IMAGE_COLLECTION_PERIOD;
            }
            if !has_evicted {
                tokio::time::sleep(self.node.timing.heartbeat_period()).await;
            }
        }
    }

    /// Says whether it evicted anything.
    async fn relieve(&mut self) -> Result<bool> {
        let mut shortage = self.assess().await?;
        // What these free may be enough.
        if self.enforce_limits().await {
            return Ok(true);
        }
        if let Some(Shortage { signal, .. }) = shortage {
            let message = format!("Attempting to reclaim {}", signal.resource());
            self.node.record(Severity::Warning, "EvictionThresholdMet", message);
            if signal != Signal::Memory {
                self.remove_what_nothing_needs().await;
                shortage = self.assess().await?;
            }
        }
        let pods_can_help = |shortage: &Shortage| {
            !matches!(shortage.signal, Signal::ImageBytes | Signal::ImageInodes)
                || self.survey.disks.is_some_and(Disks::are_one)
        };
        let Some(shortage) = shortage.filter(pods_can_help) else { return Ok(false) };

        let mut candidates = Vec::new();
        for view in self.active() {
            candidates.push(self.survey.consumption(shortage.signal, &view).await);
        }
        let Some(victim) = victims::first_to_go(&candidates, shortage.signal.resource()) else { return Ok(false) };
        let grace_seconds = if shortage.is_hard { AT_ONCE } else { self.policy.soft_grace_seconds() };
        self.evict(&victim.pod, victims::explain(victim, shortage), grace_seconds, true).await;
        Ok(true)
    }

    async fn assess(&mut self) -> Result<Option<Shortage>> {
        let supplies = self.survey.supplies(self.tracker.signals(), &self.pods.views()).await?;
        let shortage = self.tracker.observe(&supplies, Instant::now());
        let conditions = self.tracker.conditions();
        if conditions != *self.node.pressure.borrow() {
            self.node.pressure.send_replace(conditions);
        }
        Ok(shortage)
    }

    /// Evicts the pods that store more than they said they would, and says whether there were any.
    async fn enforce_limits(&self) -> bool {
        let mut offenders = Vec::new();
        for view in self.active().filter(|view| victims::limits_its_storage(&view.report.pod)) {
            let disk = self.survey.consumption(Signal::NodeBytes, &view).await;
            offenders.extend(victims::broken_limit(&disk).map(|message| (disk.pod, message)));
        }
        let evictions = offenders.iter().map(|(pod, message)| self.evict(pod, message.clone(), AT_ONCE, false));
        !join_all(evictions).await.is_empty()
    }

    fn active(&self) -> impl Iterator<Item = Arc<View>> {
        self.pods.views().into_iter().filter(|view| !view.has_ended)
    }

    /// Returns when what the pod held is free.
    async fn evict(&self, pod: &Pod, message: String, longest_grace_seconds: i64, marks_target: bool) {
        tracing::info!("evicting pod {}: {message}", pod.key());
        Events::of_pod(&self.node.recorder, pod).warning(EVICTED, message.as_str());
        let disruption = Disruption { reason: EVICTED.into(), message, longest_grace_seconds, marks_target };
        let stopped = self.pods.disrupt(pod.uid(), disruption);
        let cleaned_up = async {
            stopped.await;
            tokio::time::sleep(SETTLING_TIME).await;
            while self.holds_anything(pod) {
                tokio::time::sleep(SETTLING_TIME).await;
            }
        };
        let own = pod.spec.as_ref().and_then(|spec| spec.termination_grace_period_seconds).unwrap_or(0);
        let grace = Duration::from_secs(own.min(longest_grace_seconds).unsigned_abs());
        if tokio::time::timeout(grace.saturating_add(PATIENCE), cleaned_up).await.is_err() {
            tracing::warn!("the evicted pod {} is slow to go, and is no longer waited for", pod.key());
        }
    }

    fn holds_anything(&self, pod: &Pod) -> bool {
        let view = self.pods.view(pod.uid()).and_then(|view| view.borrow().clone());
        view.is_some_and(|view| !view.report.released)
            || self.node.pod_folder(pod.uid()).is_some_and(|folder| !VolumeFolder::of_pod(&folder).is_empty())
    }

    async fn remove_what_nothing_needs(&self) {
        for view in self.pods.views().iter().filter(|view| view.has_ended) {
            for container in &view.containers {
                if let Err(error) = self.node.runtime.strip_container(container).await {
                    self.node.record(Severity::Warning, "ContainerGCFailed", format!("{error:#}"));
                }
            }
        }
        self.remove_images(u64::MAX).await;
    }

    async fn keep_room_for_images(&self) {
        match self.survey.disks.map_or(Ok(None), |disks| disks.supply(Signal::ImageBytes)) {
            Ok(Some(Supply { available, capacity })) => {
                if let Some(bytes) = self.policy.surplus_of_images(available, capacity) {
                    self.remove_images(bytes).await;
                }
            }
            Ok(None) => {}
            Err(error) => self.node.record(Severity::Warning, "ImageGCFailed", format!("{error:#}")),
        }
    }

    /// Falling short is no cause for an event: on a shared disk most of what fills it is not images.
    async fn remove_images(&self, bytes: u64) {
        match self.node.runtime.collect_images(bytes, self.policy.minimum_image_ttl_duration).await {
            Ok(names) => names.iter().for_each(|name| tracing::info!("removed the unused image {name}")),
            Err(error) => self.node.record(Severity::Warning, "ImageGCFailed", format!("{error:#}")),
        }
    }
}
