//! A pod as its node and its neighbours see it, read once.

use std::sync::Arc;

use coracle_api::{ObjectExt, PodExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Pod, PodAffinityTerm, WeightedPodAffinityTerm};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::demand::Demand;
use crate::preemption;
use crate::selection::{Labels, Selection};

#[derive(Clone, Debug)]
pub struct Tenant {
    /// Only what names the pod and its version. Its labels are in the profile.
    pub identity: ObjectMeta,
    priority: i32,
    /// The end of time, if it has not started.
    pub started: Timestamp,
    pub is_victim: bool,
    pub demand: Demand,
    pub profile: Arc<Profile>,
}

impl Tenant {
    pub fn new(pod: &Pod) -> Arc<Self> {
        let ObjectMeta { namespace, name, uid, resource_version, generation, .. } = &pod.metadata;
        let [namespace, name, uid, resource_version] = [namespace, name, uid, resource_version].map(Clone::clone);
        let started = pod.status.as_ref().and_then(|status| status.start_time.as_ref());
        Arc::new(Self {
            identity: ObjectMeta {
                namespace,
                name,
                uid,
                resource_version,
                generation: *generation,
                ..Default::default()
            },
            priority: pod.priority(),
            started: started.map_or(Timestamp::MAX, |time| time.0),
            is_victim: preemption::is_victim(pod),
            demand: Demand::of(pod),
            profile: Profile::of(pod).into(),
        })
    }

    pub fn priority(&self) -> i32 {
        self.priority
    }
}

impl ObjectExt for Tenant {
    fn object_meta(&self) -> &ObjectMeta {
        &self.identity
    }
}

/// All that matters about a pod to the placing of other pods, apart from its demand. Replicas have equal profiles.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Profile {
    pub namespace: String,
    pub labels: Labels,
    pub is_terminating: bool,
    /// Required affinity.
    pub wanted: Vec<Term>,
    /// Required anti-affinity.
    pub shunned: Vec<Term>,
    /// Preferred affinity, and anti-affinity with its weights negated.
    pub preferred: Vec<(i64, Term)>,
}

/// Some pods, and the node label whose value says whether two nodes are in the same place.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Term {
    pub selection: Selection,
    pub key: String,
}

impl Profile {
    fn of(pod: &Pod) -> Self {
        let affinity = pod.spec.as_ref().and_then(|spec| spec.affinity.as_ref());
        let attraction = affinity.and_then(|affinity| affinity.pod_affinity.as_ref());
        let aversion = affinity.and_then(|affinity| affinity.pod_anti_affinity.as_ref());
        let wanted = attraction.iter().flat_map(|it| &it.required_during_scheduling_ignored_during_execution);
        let shunned = aversion.iter().flat_map(|it| &it.required_during_scheduling_ignored_during_execution);
        let liked = attraction.iter().flat_map(|it| &it.preferred_during_scheduling_ignored_during_execution);
        let disliked = aversion.iter().flat_map(|it| &it.preferred_during_scheduling_ignored_during_execution);

        let term = |term: &PodAffinityTerm| Term {
            selection: Selection::of_term(term, pod.namespace()),
            key: term.topology_key.clone(),
        };
        let weighted = |sign: i64| {
            move |wish: &WeightedPodAffinityTerm| (sign * i64::from(wish.weight), term(&wish.pod_affinity_term))
        };
        Self {
            namespace: pod.namespace().to_owned(),
            labels: pod.labels().clone(),
            is_terminating: pod.is_terminating(),
            wanted: wanted.flatten().map(term).collect(),
            shunned: shunned.flatten().map(term).collect(),
            preferred: liked.flatten().map(weighted(1)).chain(disliked.flatten().map(weighted(-1))).collect(),
        }
    }

    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        self.wanted.iter().chain(&self.shunned).chain(self.preferred.iter().map(|(_, term)| term))
    }
}
