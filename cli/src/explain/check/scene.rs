//! All the objects together, joined as a cluster would join them: by name and by label.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use coracle_api::ObjectExt;
use coracle_api::selector::Selector;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::{LimitRange, ResourceQuota, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde::de::DeserializeOwned;

use super::cluster::Cluster;
use super::finding::Place;
use super::label_index::LabelIndex;
use super::manifest::{Identity, Manifest, Object};
use super::workload::{Workload, is_made_by_workload};

pub struct Typed<K> {
    pub manifest: Rc<Manifest>,
    pub object: K,
}

pub type Autoscaler = Typed<HorizontalPodAutoscaler>;

pub struct Scene {
    workloads: Vec<Workload>,
    /// The labels of the workloads' pods.
    index: LabelIndex,
    /// By workload, a Service that sends it traffic.
    services: HashMap<usize, Rc<Typed<Service>>>,
    /// By target.
    autoscalers: HashMap<Identity, Autoscaler>,
    /// By namespace.
    quotas: HashMap<String, Vec<Typed<ResourceQuota>>>,
    pub budgets: Vec<Typed<PodDisruptionBudget>>,
    pub cluster: Cluster,
    /// Whether pods will run on nodes that can be taken away at short notice.
    pub is_spot: bool,
}

/// A workload, with what bears on it.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub position: usize,
    pub workload: &'a Workload,
    pub service: Option<&'a Typed<Service>>,
    pub autoscaler: Option<&'a Autoscaler>,
    pub scene: &'a Scene,
}

impl Scene {
    /// Of objects with the same identity, the last is the one that others are joined with.
    pub fn new(objects: &[Object], cluster: Cluster, is_spot: bool) -> Self {
        let mut seen = HashSet::new();
        let is_last = |object: &&Object| object.manifest.identity().is_none_or(|identity| seen.insert(identity));
        let mut current: Vec<_> = objects.iter().rev().filter(is_last).collect();
        current.reverse();

        let mut limit_ranges: HashMap<_, Vec<_>> = HashMap::new();
        for Typed { manifest, object } in typed::<LimitRange>(&current) {
            limit_ranges.entry(manifest.namespace.clone()).or_default().push(object);
        }
        let is_current: HashSet<_> = current.iter().map(|object| Rc::as_ptr(&object.manifest)).collect();
        let (mut workloads, mut index) = (Vec::new(), LabelIndex::default());
        for object in objects.iter().filter(|object| !is_made_by_workload(&object.value)) {
            let (manifest, is_current) = (&object.manifest, is_current.contains(&Rc::as_ptr(&object.manifest)));
            let ranges = limit_ranges.get(&manifest.namespace).map_or(&[][..], Vec::as_slice);
            let Some(workload) = Workload::of(object, ranges) else { continue };
            if is_current {
                index.insert(workloads.len(), &manifest.namespace, workload.pod.labels());
            }
            if is_current || manifest.file.is_some() {
                workloads.push(workload);
            }
        }

        let mut quotas: HashMap<_, Vec<_>> = HashMap::new();
        for quota in typed::<ResourceQuota>(&current) {
            quotas.entry(quota.manifest.namespace.clone()).or_default().push(quota);
        }
        let autoscalers = typed(&current).map(|autoscaler| (target(&autoscaler), autoscaler)).collect();
        let (services, budgets) = (backends(typed(&current), &index), typed(&current).collect());
        Self { workloads, index, services, autoscalers, quotas, budgets, cluster, is_spot }
    }

    pub fn cases(&self) -> impl Iterator<Item = Case<'_>> {
        (0..self.workloads.len()).map(|position| self.case(position))
    }

    /// The workloads whose pods a selector matches.
    pub fn selected<'a>(&'a self, namespace: &str, selector: &'a Selector) -> impl Iterator<Item = Case<'a>> + use<'a> {
        self.index.matching(namespace, selector).map(|position| self.case(position))
    }

    fn case(&self, position: usize) -> Case<'_> {
        let workload = &self.workloads[position];
        let identity = workload.manifest.identity().filter(|_| workload.replicas.is_some());
        let autoscaler = identity.and_then(|identity| self.autoscalers.get(&identity));
        Case { position, workload, service: self.services.get(&position).map(Rc::as_ref), autoscaler, scene: self }
    }

    pub fn quotas(&self, namespace: &str) -> &[Typed<ResourceQuota>] {
        self.quotas.get(namespace).map_or(&[], Vec::as_slice)
    }
}

impl Case<'_> {
    /// How many pods it runs at the least and at the most, if it has a number.
    pub fn range(&self) -> Option<(usize, usize)> {
        let count = |replicas: i32| usize::try_from(replicas).unwrap_or(0);
        match self.autoscaler.map(|autoscaler| &autoscaler.object.spec) {
            Some(spec) => Some((count(spec.min_replicas.unwrap_or(1)), count(spec.max_replicas))),
            None if self.workload.is_pod() => Some((1, 1)),
            None => self.workload.replicas.map(|replicas| (replicas, replicas)),
        }
    }

    /// Where the least is set.
    pub fn minimum_place(&self) -> Place {
        let own = || self.workload.manifest.place("spec.replicas");
        self.autoscaler.map_or_else(own, |autoscaler| autoscaler.manifest.place("spec.minReplicas"))
    }
}

fn typed<'a, K: k8s_openapi::Resource + DeserializeOwned>(
    objects: &'a [&Object],
) -> impl Iterator<Item = Typed<K>> + use<'a, K> {
    let of_kind = objects.iter().filter(|object| object.manifest.is(K::GROUP, K::KIND));
    of_kind.filter_map(|it| Some(Typed { manifest: it.manifest.clone(), object: K::deserialize(&it.value).ok()? }))
}

fn target(Typed { manifest, object }: &Autoscaler) -> Identity {
    let target = &object.spec.scale_target_ref;
    Identity::new(target.api_version.as_deref().unwrap_or_default(), &target.kind, &manifest.namespace, &target.name)
}

/// A headless Service has no proxy to lag behind, so it does not count.
fn backends(services: impl Iterator<Item = Typed<Service>>, index: &LabelIndex) -> HashMap<usize, Rc<Typed<Service>>> {
    let (mut backends, mut seen) = (HashMap::new(), HashSet::new());
    for service in services.map(Rc::new) {
        let Some(spec) = &service.object.spec else { continue };
        let is_proxied = spec.cluster_ip.as_deref() != Some("None") && spec.type_.as_deref() != Some("ExternalName");
        let Some(selector) = spec.selector.as_ref().filter(|_| is_proxied).map(Selector::from_labels) else { continue };
        if !selector.is_empty() && seen.insert((service.manifest.namespace.clone(), selector.clone())) {
            for position in index.matching(&service.manifest.namespace, &selector) {
                backends.entry(position).or_insert_with(|| service.clone());
            }
        }
    }
    backends
}
