//! Which nodes a DaemonSet wants, and the pods that ask the scheduler for them.

use coracle_api::affinity::NodeAffinity;
use coracle_api::taint::{self, NO_EXECUTE, NO_SCHEDULE};
use coracle_api::{NodeExt, ObjectExt, PodExt};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{
    Node, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, Pod, PodSpec, PodTemplateSpec, Toleration,
};

use crate::history::REVISION_LABEL;

const NAME_FIELD: &str = "metadata.name";
/// The apiserver counts changes to the template here, and pods show the count in a label.
const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

/// A daemon is part of its node: it stays on one that is lost, and goes to one that is cordoned or under pressure.
const ALWAYS_TOLERATED: [(&str, &str); 6] = [
    (taint::NOT_READY, NO_EXECUTE),
    (taint::UNREACHABLE, NO_EXECUTE),
    ("node.kubernetes.io/disk-pressure", NO_SCHEDULE),
    ("node.kubernetes.io/memory-pressure", NO_SCHEDULE),
    ("node.kubernetes.io/pid-pressure", NO_SCHEDULE),
    (taint::UNSCHEDULABLE, NO_SCHEDULE),
];
const TOLERATED_ON_HOST_NETWORK: (&str, &str) = ("node.kubernetes.io/network-unavailable", NO_SCHEDULE);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    Wanted,
    /// A `NoSchedule` taint keeps new pods away, but one that is there may stay.
    Closed,
    Barred,
}

pub struct Placement {
    /// The template's spec, with the added tolerations.
    specimen: Pod,
    affinity: NodeAffinity,
}

impl Placement {
    pub fn of(set: &DaemonSet) -> Self {
        let mut spec = set.spec.template.spec.clone().unwrap_or_default();
        add_tolerations(&mut spec);
        let specimen = Pod { spec: Some(spec), ..Pod::default() };
        Self { affinity: NodeAffinity::of(&specimen), specimen }
    }

    pub fn fit(&self, node: &Node) -> Fit {
        let repels = |effect| {
            let mut taints = node.taints().iter().filter(|taint| taint.effect == effect);
            taints.any(|taint| !taint::is_tolerated(taint, self.specimen.tolerations()))
        };
        let is_asked_for =
            self.specimen.node_name().is_none_or(|name| name == node.name()) && self.affinity.admits(node);
        if !is_asked_for || repels(NO_EXECUTE) {
            Fit::Barred
        } else if repels(NO_SCHEDULE) {
            Fit::Closed
        } else {
            Fit::Wanted
        }
    }

    /// The template of a pod that fits only `node`. The scheduler binds it, so it waits its turn for room and ports.
    pub fn template(&self, set: &DaemonSet, hash: &str, node: &str) -> PodTemplateSpec {
        let mut metadata = set.spec.template.metadata.clone().unwrap_or_default();
        let labels = metadata.labels.get_or_insert_default();
        labels.insert(REVISION_LABEL.to_owned(), hash.to_owned());
        if let Some(generation) = set.annotation(TEMPLATE_GENERATION).and_then(|text| text.parse::<u64>().ok()) {
            labels.insert("pod-template-generation".to_owned(), generation.to_string());
        }

        let name = NodeSelectorRequirement {
            key: NAME_FIELD.to_owned(),
            operator: "In".to_owned(),
            values: Some(vec![node.to_owned()]),
        };
        let term = NodeSelectorTerm { match_fields: Some(vec![name]), match_expressions: None };
        let mut spec = self.specimen.spec.clone().unwrap_or_default();
        let affinity = spec.affinity.get_or_insert_default().node_affinity.get_or_insert_default();
        affinity.required_during_scheduling_ignored_during_execution =
            Some(NodeSelector { node_selector_terms: vec![term] });
        PodTemplateSpec { metadata: Some(metadata), spec: Some(spec) }
    }
}

fn add_tolerations(spec: &mut PodSpec) {
    let on_host_network = (spec.host_network == Some(true)).then_some(TOLERATED_ON_HOST_NETWORK);
    let tolerations = spec.tolerations.get_or_insert_default();
    for (key, effect) in ALWAYS_TOLERATED.into_iter().chain(on_host_network) {
        let for_good = Toleration {
            key: Some(key.to_owned()),
            operator: Some("Exists".to_owned()),
            effect: Some(effect.to_owned()),
            ..Toleration::default()
        };
        let is_alike = |own: &&mut Toleration| {
            (&own.key, &own.operator, &own.effect) == (&for_good.key, &for_good.operator, &for_good.effect)
        };
        match tolerations.iter_mut().find(is_alike) {
            Some(own) => *own = for_good,
            None => tolerations.push(for_good),
        }
    }
}

/// The node that a daemon pod is on, or is waiting for.
pub fn node_of(pod: &Pod) -> Option<&str> {
    pod.node_name().or_else(|| {
        let affinity = pod.spec.as_ref()?.affinity.as_ref()?.node_affinity.as_ref()?;
        let terms = &affinity.required_during_scheduling_ignored_during_execution.as_ref()?.node_selector_terms;
        let mut fields = terms.iter().flat_map(|term| term.match_fields.iter().flatten());
        let names = fields.find(|field| field.key == NAME_FIELD && field.operator == "In")?.values.as_ref()?;
        names.first().map(String::as_str)
    })
}
