//! Puts each node's objection to a pod in plain words, with the figures, and finds a way round each.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use coracle_api::quantity::Quantity;
use coracle_api::resources::{self, Resources};
use coracle_api::{NodeExt, ObjectExt, PodExt, taint};
use coracle_scheduler::{Cluster, NodeVerdict, dry_run};
use k8s_openapi::api::core::v1::{Node, Pod, Taint, Toleration};
use serde_json::json;

use crate::explain::why::answer::Cause;
use crate::explain::why::cases::node;
use crate::explain::why::facts::{Facts, subject_of};
use crate::explain::why::fix::Fix;
use crate::explain::why::template::Template;
use crate::explain::why::words;
use crate::output::shell_word;

const SHORTAGE: &str = "Insufficient ";
const UNLIKELY_CORES: i64 = 50;
const MOST_LINES: usize = 12;
const MOST_NODES_FOLLOWED: usize = 3;

/// By a few of the scheduler's words, what to say in their place.
const RULES: [(&str, &str); 9] = [
    ("Too many pods", "has all the pods that it may"),
    ("free ports", "has a pod that holds the same hostPort"),
    ("missing required label", "lacks the label that the pod's topologySpreadConstraints spread by"),
    ("topology spread", "would leave the pods more uneven than topologySpreadConstraints allow"),
    ("existing pods anti-affinity", "is near a pod whose podAntiAffinity keeps this one away"),
    ("pod anti-affinity", "is near a pod that this one's podAntiAffinity avoids"),
    ("pod affinity", "is not near a pod that this one's podAffinity requires"),
    ("PersistentVolume's node affinity", "is not where the pod's volume is"),
    ("available persistent volumes", "has no volume for the pod's claim"),
];

#[derive(Clone)]
enum Obstacle<'a> {
    Cordon,
    Taint(&'a Taint),
    /// Those of the pod's `nodeSelector` that the node lacks. With none, it is the node affinity.
    Labels(BTreeMap<String, String>),
    Short {
        resource: &'a str,
        wanted: Quantity,
        free: Quantity,
        whole: Quantity,
    },
    Rule(&'a str),
}

pub fn describe(facts: &Facts, pod: &Pod, verdicts: &[NodeVerdict], cluster: &Cluster, mut cause: Cause) -> Cause {
    let mut loads = HashMap::<_, Resources>::new();
    for (node, placed) in cluster.pods.iter().filter_map(|pod| Some((pod.node_name()?, pod))) {
        loads.entry(node).or_default().add(&resources::reserved_for(placed));
    }
    let hidden = hidden_shortages(pod, cluster);
    let (mut lines, mut found, mut nearly) = (BTreeMap::<_, Vec<_>>::new(), Vec::new(), Vec::new());
    for NodeVerdict { node, reasons } in verdicts {
        let load = loads.remove(node.name()).unwrap_or_default();
        let more = hidden.get(node.name()).into_iter().flatten().filter(|reason| !reasons.contains(reason));
        let obstacles: Vec<_> =
            reasons.iter().chain(more).map(|reason| Obstacle::new(reason, pod, node, &load)).collect();
        let phrases: Vec<_> = obstacles.iter().map(Obstacle::phrase).collect();
        lines.entry(phrases.join(", and ")).or_default().push(node.name());
        let has_one_filter_against_it = obstacles.len() == reasons.len();
        let obstacles = obstacles.into_iter().map(|obstacle| (&**node, obstacle));
        nearly.extend(obstacles.clone().filter(|_| has_one_filter_against_it));
        found.extend(obstacles);
    }
    let mut lines = Vec::from_iter(lines);
    lines.sort_by_key(|(_, nodes)| (std::cmp::Reverse(nodes.len()), nodes.first().copied()));
    let untold: usize = lines.iter().skip(MOST_LINES).map(|(_, nodes)| nodes.len()).sum();
    lines.truncate(MOST_LINES);
    cause = cause.details(lines.iter().map(|(phrase, nodes)| format!("{}: {phrase}", words::list(nodes))));
    cause = cause.details((untold > 0).then(|| format!("{untold} more nodes have other reasons or figures")));

    let ailing = found.iter().filter(|(_, it)| matches!(it, Obstacle::Taint(taint) if is_symptom(taint)));
    let ailing = ailing.take(MOST_NODES_FOLLOWED).flat_map(|(ailing, _)| node::ailments(facts, ailing));
    cause.because(ailing).fixes(fixes(facts, pod, if nearly.is_empty() { &found } else { &nearly }))
}

/// The filters stop at the first objection, but there is no use in uncordoning a node that is also too small.
fn hidden_shortages(pod: &Pod, cluster: &Cluster) -> HashMap<String, Vec<Cow<'static, str>>> {
    let mut lenient = pod.clone();
    if let Some(spec) = &mut lenient.spec {
        spec.tolerations = Some(vec![Toleration { operator: Some("Exists".into()), ..Toleration::default() }]);
        spec.node_selector = None;
    }
    let shortages = |NodeVerdict { node, mut reasons }| {
        reasons.retain(|reason| reason.starts_with(SHORTAGE));
        (node.name().to_owned(), reasons)
    };
    dry_run(&lenient, cluster).into_iter().flatten().map(shortages).collect()
}

/// Whether the taint only reflects the node's condition, so that tolerating it would cure nothing.
fn is_symptom(taint: &Taint) -> bool {
    taint.key.starts_with("node.kubernetes.io/")
}

impl<'a> Obstacle<'a> {
    fn new(reason: &'a str, pod: &Pod, node: &'a Node, load: &Resources) -> Self {
        let repels =
            |it: &&Taint| it.effect != taint::PREFER_NO_SCHEDULE && !taint::is_tolerated(it, pod.tolerations());
        if let Some(resource) = reason.strip_prefix(SHORTAGE) {
            let (wanted, whole) = (resources::reserved_for(pod).get(resource), node.allocatable().get(resource));
            Self::Short { resource, wanted, free: (whole - load.get(resource)).max(Quantity::from_value(0)), whole }
        } else if reason.contains("were unschedulable") {
            Self::Cordon
        } else if let Some(taint) = node.taints().iter().find(repels).filter(|_| reason.contains("taint")) {
            Self::Taint(taint)
        } else if reason.contains("node affinity/selector") {
            let mut wanted = pod.spec.as_ref().and_then(|spec| spec.node_selector.clone()).unwrap_or_default();
            wanted.retain(|key, value| node.label(key) != Some(value));
            Self::Labels(wanted)
        } else {
            Self::Rule(RULES.iter().find(|(words, _)| reason.contains(words)).map_or(reason, |(_, phrase)| phrase))
        }
    }

    fn phrase(&self) -> String {
        match self {
            Self::Cordon => "is cordoned".to_owned(),
            Self::Taint(Taint { key, value, effect, .. }) => {
                let value = value.iter().filter(|it| !it.is_empty()).map(|value| format!("={value}"));
                format!("has the taint {key}{}:{effect}, which the pod does not tolerate", String::from_iter(value))
            }
            Self::Labels(lacking) if lacking.is_empty() => "does not match the pod's nodeAffinity".to_owned(),
            Self::Labels(lacking) => format!("lacks the label {} of the pod's nodeSelector", words::labels(lacking)),
            Self::Short { resource, whole, .. } if whole.is_zero() => format!("has no {resource}"),
            Self::Short { resource, wanted, free, whole } => {
                let [wanted, free, whole] = [wanted, free, whole].map(|it| amount(resource, *it));
                format!("has {free} of its {whole} {resource} free, and the pod requests {wanted}")
            }
            Self::Rule(phrase) => (*phrase).to_owned(),
        }
    }
}

/// Nodes report bytes in figures such as 8146532Ki. This rounds down.
fn amount(resource: &str, quantity: Quantity) -> String {
    const MEBIBYTE: i64 = 1 << 20;
    match (resource, quantity.value()) {
        ("memory" | "ephemeral-storage", bytes @ MEBIBYTE..) => {
            Quantity::from_bytes(bytes - bytes % MEBIBYTE).to_string()
        }
        _ => quantity.to_string(),
    }
}

/// One for each kind of obstacle, on the first node that has it.
fn fixes(facts: &Facts, pod: &Pod, found: &[(&Node, Obstacle)]) -> Vec<Fix> {
    let (template, mut fixes) = (Template::of(facts, pod), BTreeMap::new());
    for (node, obstacle) in found {
        let (subject, name) = (subject_of(*node), node.name());
        match obstacle {
            Obstacle::Cordon => fixes.entry("cordon").or_insert_with(|| vec![node::uncordon(facts, node)]),
            Obstacle::Taint(taint) if is_symptom(taint) => continue,
            Obstacle::Taint(Taint { key, effect, .. }) => fixes.entry("taint").or_insert_with(|| {
                let description = format!("If the pod belongs on {name}, have it tolerate the taint.");
                let Some(mut all) = template.list("tolerations") else { return vec![template.edit(description)] };
                all.push(json!({"key": key, "operator": "Exists", "effect": effect}));
                vec![template.patch(description, json!({"tolerations": all}))]
            }),
            // To change a label that the node has would be to lie about it, as with its zone.
            Obstacle::Labels(lacking) if !lacking.is_empty() && lacking.keys().all(|key| node.label(key).is_none()) => {
                let pairs = lacking.iter().map(|(key, value)| format!("{}={} ", shell_word(key), shell_word(value)));
                let description = format!("If {name} is such a node, label it.");
                fixes
                    .entry("label")
                    .or_insert_with(|| vec![facts.act(description, "label", &subject, &String::from_iter(pairs))])
            }
            Obstacle::Labels(_) => {
                fixes.entry("selector").or_insert_with(|| vec![template.edit("Ask for a kind of node that exists.")])
            }
            Obstacle::Short { .. } => fixes.entry("room").or_insert_with(|| room(facts, pod, &template, found)),
            Obstacle::Rule(_) => fixes.entry("rule").or_insert_with(|| {
                let add = facts.coracle("Or add a node.", "node add");
                [template.edit("Loosen what the pod asks of its node.")].into_iter().chain(add).collect()
            }),
        };
    }
    fixes.into_values().flatten().collect()
}

/// Smaller requests, which would fit on the node that comes nearest, or another node.
fn room(facts: &Facts, pod: &Pod, template: &Template, found: &[(&Node, Obstacle)]) -> Vec<Fix> {
    let (mut by_node, mut fits_empty_node) = (BTreeMap::<_, Vec<_>>::new(), true);
    for (node, obstacle) in found {
        if let Obstacle::Short { resource, wanted, free, whole } = obstacle {
            by_node.entry(node.name()).or_default().push((*resource, *free, free.approximate() / wanted.approximate()));
            fits_empty_node &= wanted <= whole;
        }
    }
    let share = |shortages: &Vec<(&str, Quantity, f64)>| shortages.iter().map(|it| it.2).fold(1.0, f64::min);
    let nearest = by_node.values().max_by(|one, other| share(one).total_cmp(&share(other)));
    // `cpu: 500` for `cpu: 500m` is a common slip, and the most that fits would take a whole node.
    let cpu = resources::reserved_for(pod).get("cpu");
    let lacks_unit = !fits_empty_node && cpu.value() >= UNLIKELY_CORES && cpu.milli() % 1000 == 0;
    let lower = match (nearest.filter(|it| share(it) > 0.0), pod.containers(), pod.init_containers()) {
        (Some(shortages), [only], [])
            if lacks_unit && matches!(shortages[..], [("cpu", _, share)] if share >= 0.001) =>
        {
            let (cores, meant) = (cpu.value(), format!("{}m", cpu.value()));
            let description = format!("It asks for {cores} whole cores. If you meant {meant}, add the unit.");
            template.patch_container(description, only, json!({"resources": {"requests": {"cpu": meant}}}))
        }
        (Some(shortages), [only], []) => {
            let most: BTreeMap<_, _> = shortages.iter().map(|(name, free, _)| (name, amount(name, *free))).collect();
            let description = "If the pod can do with less, lower its request. This is the most that fits.";
            template.patch_container(description, only, json!({"resources": {"requests": most}}))
        }
        _ => template.edit("If the pod can do with less, lower its requests."),
    };
    [lower].into_iter().chain(facts.coracle("Or add a node.", "node add").filter(|_| fits_empty_node)).collect()
}
