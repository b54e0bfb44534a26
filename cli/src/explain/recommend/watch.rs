//! Follows the pods that an object owns, at any depth, and samples their usage.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::{Result, ensure};
use coracle_api::ObjectExt;
use coracle_api::usage::PodMetrics;
use coracle_component::client::{Error, Filter, PartialObject};
use coracle_component::informer::Informer;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until};

use super::evidence::Evidence;
use crate::explain::style::plain;
use crate::explain::{Connection, Subject};
use crate::interrupts::Interrupts;
use crate::output::notice;

/// Usage has no watch, so it is asked for: this often, though never more than once a second or less than every 15 s.
const SAMPLES_WANTED: u32 = 60;

pub struct Watch<'a> {
    connection: &'a Connection,
    namespace: Filter,
    /// By UID, whether an owner is the subject or belongs to it.
    belongs: HashMap<String, bool>,
    /// The names of the subject's pods.
    pods: HashSet<String>,
    evidence: Evidence,
    interrupts: Interrupts,
}

impl<'a> Watch<'a> {
    /// Fails at once if there is nothing to watch, or no right to.
    pub async fn begin(connection: &'a Connection, subject: &Subject) -> Result<Self> {
        let object: PartialObject = connection.require(subject).await?;
        ensure!(subject.kind.namespaced, "{subject} has no pods of its own; name a workload or a pod");
        let mut watch = Self {
            connection,
            namespace: Filter::namespace(&subject.key.namespace),
            belongs: HashMap::from([(object.uid().to_owned(), true)]),
            pods: HashSet::new(),
            evidence: Evidence::default(),
            interrupts: Interrupts::catch()?,
        };
        for pod in connection.client.list::<Pod>(&watch.namespace).await?.items {
            watch.note(&pod).await?;
        }
        let may_make_pods = subject.kind.api_version != "v1" || subject.kind.name == "ReplicationController";
        ensure!(may_make_pods || !watch.pods.is_empty(), "{subject} has no pods of its own; name a workload or a pod");
        watch.sample().await.map_err(|error| {
            let hint = if error.code() == Some(403) { "" } else { "; does the cluster have a metrics server?" };
            anyhow::Error::new(error).context(format!("cannot read usage from metrics.k8s.io{hint}"))
        })?;
        Ok(watch)
    }

    pub async fn gather(mut self, period: Duration) -> Result<Evidence> {
        let end = Instant::now() + period;
        let (sender, mut changed) = mpsc::unbounded_channel();
        let pods = Informer::<Pod>::start(&self.connection.client, self.namespace.clone());
        pods.on_change(move |change| drop(sender.send(change.object().clone())));
        let mut ticks = interval((period / SAMPLES_WANTED).clamp(Duration::from_secs(1), Duration::from_secs(15)));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let outcome = tokio::select! {
                biased;
                () = self.interrupts.next() => break,
                () = sleep_until(end) => break,
                _ = ticks.tick() => self.sample().await,
                Some(pod) = changed.recv() => self.note(&pod).await,
            };
            // An outage should not cost the samples of a long watch.
            outcome.unwrap_or_else(|error| notice(format_args!("Going on, though a request failed: {}", plain(error))));
        }
        Ok(self.evidence)
    }

    async fn sample(&mut self) -> Result<(), Error> {
        let usage = self.connection.client.list::<PodMetrics>(&self.namespace).await?.items;
        usage.iter().filter(|pod| self.pods.contains(pod.name())).for_each(|pod| self.evidence.note_usage(pod));
        Ok(())
    }

    async fn note(&mut self, pod: &Pod) -> Result<(), Error> {
        if self.belongs.contains_key(pod.uid()) || self.leads_to_subject(pod.controller().cloned()).await? {
            self.pods.insert(pod.name().to_owned());
            self.evidence.note_pod(pod);
        }
        Ok(())
    }

    async fn leads_to_subject(&mut self, mut next: Option<OwnerReference>) -> Result<bool, Error> {
        let mut climbed = Vec::new();
        let belongs = loop {
            let Some(owner) = next.filter(|owner| !climbed.contains(&owner.uid)) else { break false };
            if let Some(&known) = self.belongs.get(&owner.uid) {
                break known;
            }
            let Some(kind) = self.connection.kinds.find(&owner.api_version, &owner.kind) else { break false };
            let subject = Subject::new(kind, &self.namespace.namespace, &owner.name);
            next = match self.connection.get::<PartialObject>(&subject).await {
                // Somebody else's workload, of a kind that this user may not read.
                Err(error) if error.code() == Some(403) => None,
                found => found?.filter(|found| found.uid() == owner.uid).and_then(|found| found.controller().cloned()),
            };
            climbed.push(owner.uid);
        };
        self.belongs.extend(climbed.into_iter().map(|uid| (uid, belongs)));
        Ok(belongs)
    }
}
