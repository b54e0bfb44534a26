//! What several controllers do with pods: create and delete them for a workload, find their nodes, and mark them.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::{Key, ObjectExt, PodExt, condition, time};
use coracle_component::informer::{Index, Informer};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod, PodCondition, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::json;

use crate::kind::{Object, Target};
use crate::ownership::controller_reference;
use crate::plan::{Action, Event, Request, WRITTEN_NAME};

const LONGEST_NAME: usize = 253;

pub fn create<O: Object>(owner: &O, template: &PodTemplateSpec, reason: String) -> Action {
    create_pod(owner, &from_template(owner, template), reason)
}

/// A pod of `owner`'s, named after it.
pub fn from_template<O: Object>(owner: &O, template: &PodTemplateSpec) -> Pod {
    let ObjectMeta { labels, annotations, finalizers, .. } = template.metadata.clone().unwrap_or_default();
    let dash = if owner.name().len() < LONGEST_NAME { "-" } else { "" };
    let metadata = ObjectMeta {
        namespace: Some(owner.namespace().to_owned()),
        generate_name: Some(format!("{}{dash}", owner.name())),
        owner_references: Some(vec![controller_reference(owner)]),
        labels,
        annotations,
        finalizers,
        ..ObjectMeta::default()
    };
    Pod { metadata, spec: template.spec.clone(), status: None }
}

pub fn create_pod<O: Object>(owner: &O, pod: &Pod, reason: String) -> Action {
    Request::create(pod)
        .because(reason)
        .on_success(Event::normal(Target::of(owner), "SuccessfulCreate", format!("Created pod: {WRITTEN_NAME}")))
        .on_failure(Event::warning(Target::of(owner), "FailedCreate", "Error creating"))
}

pub fn delete<O: Object>(owner: &O, pod: &Pod, reason: String) -> Action {
    Request::delete(Target::of(pod))
        .because(reason)
        .on_success(Event::normal(Target::of(owner), "SuccessfulDelete", format!("Deleted pod: {}", pod.name())))
        .on_failure(Event::warning(Target::of(owner), "FailedDelete", "Error deleting"))
}

/// `items` in batches of 1, 2, 4 and so on. Made the stages of a plan, they stop at the first that is refused.
pub fn batches<T>(items: impl IntoIterator<Item = T>) -> impl Iterator<Item = Vec<T>> {
    let (mut items, sizes) = (items.into_iter(), std::iter::successors(Some(1_usize), |size| size.checked_mul(2)));
    sizes.map(move |size| Vec::from_iter(items.by_ref().take(size))).take_while(|batch| !batch.is_empty())
}

/// A limit such as `maxUnavailable`, a number or a percentage of `pods`, in hundredths of a pod for the caller to round.
pub fn hundredths(limit: Option<&IntOrString>, pods: usize) -> usize {
    match limit {
        None => 0,
        Some(IntOrString::Int(count)) => usize::try_from(*count).unwrap_or(0).saturating_mul(100),
        Some(IntOrString::String(percent)) => {
            percent.trim_end_matches('%').parse().unwrap_or(0_usize).saturating_mul(pods)
        }
    }
}

/// Whether two versions of a pod differ in whose it is, where it is, or how far along. Most status writes do not.
pub fn standing_differs(old: &Pod, new: &Pod) -> bool {
    let progress = |pod: &Pod| (pod.is_ready(), pod.ready_since(), pod.is_terminating());
    (old.labels(), old.owners(), old.node_name(), old.phase(), progress(old))
        != (new.labels(), new.owners(), new.node_name(), new.phase(), progress(new))
}

pub fn by_node(pods: &Informer<Pod>) -> Index<Pod> {
    pods.index("node", |pod| Vec::from_iter(pod.node_name().map(str::to_owned)))
}

/// Each label as an index files it.
pub fn label_terms<'a>(namespace: &'a str, labels: &'a BTreeMap<String, String>) -> impl Iterator<Item = String> {
    labels.iter().map(move |(key, value)| format!("{namespace}/{key}={value}"))
}

pub fn by_label(pods: &Informer<Pod>) -> Index<Pod> {
    pods.index("label", |pod| label_terms(pod.namespace(), pod.labels()).collect())
}

/// The node that `pod` is bound to, if there is one.
pub fn host(nodes: &Informer<Node>, pod: &Pod) -> Option<Arc<Node>> {
    nodes.get(&Key::cluster(pod.node_name()?))
}

pub fn conditions_with(pod: &Pod, new: PodCondition) -> Vec<PodCondition> {
    let mut conditions = pod.conditions().to_vec();
    condition::set(&mut conditions, new);
    conditions
}

pub fn set_conditions(pod: &Pod, conditions: &[PodCondition]) -> Request {
    Request::patch_status(pod, json!({"conditions": conditions}))
}

/// Tells a pod's owner that the pod is ending through no fault of its own.
pub fn disruption(pod: &Pod, reason: &str, message: &str, now: Timestamp) -> PodCondition {
    PodCondition {
        type_: "DisruptionTarget".to_owned(),
        status: condition::status(true),
        reason: Some(reason.to_owned()),
        message: Some(message.to_owned()),
        last_transition_time: Some(time::stamp(now)),
        last_probe_time: None,
        observed_generation: pod.metadata.generation,
    }
}
