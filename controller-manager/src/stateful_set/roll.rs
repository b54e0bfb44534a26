//! A StatefulSet beside its pods, by ordinal, and the questions that every step asks of them.
//!
//! Nothing here is sized by `spec.replicas`, which may be two thousand million.

use std::collections::BTreeMap;
use std::ops::Range;

use coracle_api::{ObjectExt, PodExt};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{ControllerRevision, RollingUpdateStatefulSetStrategy, StatefulSet};
use k8s_openapi::api::core::v1::Pod;

use super::identity::{self, Ordinal};
use crate::history::{History, REVISION_LABEL};
use crate::pod_control::hundredths;

pub struct Roll<'a> {
    pub set: &'a StatefulSet,
    /// The ordinals that should have a pod.
    pub wanted: Range<Ordinal>,
    pub pods: BTreeMap<Ordinal, &'a Pod>,
    /// The revision that all the pods last had at once.
    pub current: &'a ControllerRevision,
    /// The revision of the set's template.
    pub update: &'a ControllerRevision,
    pub now: Timestamp,
}

fn natural(number: Option<i32>) -> Ordinal {
    number.and_then(|number| number.try_into().ok()).unwrap_or(0)
}

pub fn is_at(pod: &Pod, revision: &ControllerRevision) -> bool {
    pod.label(REVISION_LABEL) == Some(revision.name())
}

pub fn is_ready(pod: &Pod) -> bool {
    pod.phase() == "Running" && pod.is_ready()
}

impl<'a> Roll<'a> {
    pub fn new(set: &'a StatefulSet, history: &History<'a>, pods: Vec<&'a Pod>, now: Timestamp) -> Self {
        let start = natural(set.spec.ordinals.as_ref().and_then(|ordinals| ordinals.start));
        let current = set.status.as_ref().and_then(|status| status.current_revision.as_deref());
        Self {
            set,
            wanted: start..start + natural(set.spec.replicas),
            pods: pods.into_iter().filter_map(|pod| Some((identity::split(pod.name())?.1, pod))).collect(),
            current: history.old.iter().copied().find(|old| Some(old.name()) == current).unwrap_or(history.latest),
            update: history.latest,
            now,
        }
    }

    /// The pods that are wanted, lowest first.
    pub fn replicas(&self) -> impl DoubleEndedIterator<Item = (Ordinal, &'a Pod)> {
        self.pods.range(self.wanted.clone()).map(|(ordinal, pod)| (*ordinal, *pod))
    }

    /// The pods that are not, lowest first.
    pub fn condemned(&self) -> impl DoubleEndedIterator<Item = &'a Pod> {
        self.pods.iter().filter(|(ordinal, _)| !self.wanted.contains(ordinal)).map(|(_, pod)| *pod)
    }

    pub fn min_ready_seconds(&self) -> i32 {
        self.set.spec.min_ready_seconds.unwrap_or(0)
    }

    pub fn is_available(&self, pod: &Pod) -> bool {
        is_ready(pod) && pod.is_available(self.min_ready_seconds(), self.now)
    }

    /// Whether it is available and will stay so.
    pub fn is_sound(&self, pod: &Pod) -> bool {
        self.is_available(pod) && !pod.is_terminating()
    }

    /// How many pods of `revision` there are that will stay.
    pub fn count_at(&self, revision: &ControllerRevision) -> usize {
        self.pods.values().filter(|pod| is_at(pod, revision) && !pod.is_terminating()).count()
    }

    fn is_on_delete(&self) -> bool {
        self.set.spec.update_strategy.as_ref().is_some_and(|strategy| strategy.type_.as_deref() == Some("OnDelete"))
    }

    fn rolling_update(&self) -> Option<&RollingUpdateStatefulSetStrategy> {
        self.set.spec.update_strategy.as_ref()?.rolling_update.as_ref()
    }

    /// The lowest ordinal that an update reaches.
    fn partition(&self) -> Ordinal {
        self.wanted.start + natural(self.rolling_update().and_then(|rolling| rolling.partition))
    }

    /// The lowest ordinal whose pod, if it were created now, would be of the update revision.
    pub fn first_updated(&self) -> Ordinal {
        if self.is_on_delete() || self.rolling_update().is_some() {
            return self.partition();
        }
        // With no partition to go by, a pod that the update has yet to reach comes back as it was.
        self.wanted.start.saturating_add(self.count_at(self.current).try_into().unwrap_or(Ordinal::MAX))
    }

    /// The pods that a rolling update has yet to delete, highest first.
    pub fn outdated(&self) -> impl Iterator<Item = &'a Pod> {
        let reached = self.replicas().rev().filter(|(ordinal, _)| !self.is_on_delete() && *ordinal >= self.partition());
        reached.map(|(_, pod)| pod).filter(|pod| pod.is_active() && !is_at(pod, self.update))
    }

    /// How many more sound pods a rolling update may delete. A percentage rounds down, but not to nothing.
    pub fn leeway(&self) -> usize {
        let limit = self.rolling_update().and_then(|rolling| rolling.max_unavailable.as_ref());
        let unavailable = self.wanted.len() - self.replicas().filter(|(_, pod)| self.is_sound(pod)).count();
        (hundredths(limit, self.wanted.len()) / 100).max(1).saturating_sub(unavailable)
    }
}
