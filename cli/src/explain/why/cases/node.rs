//! A node that is down, under pressure, or cordoned with a drain that cannot finish.

use std::collections::BTreeSet;
use std::sync::Arc;

use coracle_api::{NodeExt, ObjectExt, PodExt, condition, disruption};
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;

use super::{component, follow, pod};
use crate::explain::why::answer::{Cause, Code, Finding};
use crate::explain::why::facts::{Facts, named, subject_of};
use crate::explain::why::fix::Fix;
use crate::explain::why::words;
use crate::output::shell_word;

const PRESSURES: [(&str, &str); 4] = [
    ("MemoryPressure", "It is short of memory, and evicts pods."),
    ("DiskPressure", "It is short of disk space, and evicts pods."),
    ("PIDPressure", "It is short of process IDs, and evicts pods."),
    ("NetworkUnavailable", "Its network is not set up."),
];

pub fn examine(facts: &Facts, node: &Node) -> Option<Finding> {
    let mut causes = ailments(facts, node);
    causes.extend(node.is_unschedulable().then(|| drain(facts, node)));
    Some(Finding::unless(causes, "It is Ready, and open to new pods."))
}

/// Why the node's kubelet cannot be relied on, if it cannot.
pub fn outage(facts: &Facts, name: &str) -> Option<Cause> {
    component::kubelet(facts, name).or_else(|| match facts.get::<Node>("", name)? {
        Some(node) => not_ready(facts, node),
        None => Some(Cause::new(Code::NotFound, &named::<Node>("", name), "It does not exist.")),
    })
}

pub fn ailments(facts: &Facts, node: &Node) -> Vec<Cause> {
    let subject = subject_of(node);
    if let Some(down) = component::kubelet(facts, node.name()) {
        let message =
            if node.is_ready() { "It still shows as Ready, but has gone silent." } else { "It is not Ready." };
        return vec![Cause::new(Code::NodeNotReady, &subject, message).because([down])];
    }
    let pressures = PRESSURES.iter().filter_map(|(type_, message)| {
        let found = condition::find(node.conditions(), type_).filter(|it| it.status == "True")?;
        let cause = Cause::new(Code::NodePressure, &subject, *message);
        Some(cause.detail(words::quote("Its status says", found.message.as_ref())).fix(describe(facts, node)))
    });
    not_ready(facts, node).into_iter().chain(pressures).collect()
}

fn not_ready(facts: &Facts, node: &Node) -> Option<Cause> {
    let said = condition::find(node.conditions(), "Ready").and_then(|ready| ready.message.as_ref());
    let cause = Cause::new(Code::NodeNotReady, &subject_of(node), "It is not Ready.");
    (!node.is_ready()).then(|| cause.detail(words::quote("Its status says", said)).fix(describe(facts, node)))
}

fn describe(facts: &Facts, node: &Node) -> Fix {
    facts.act("See the node's conditions, pods and events.", "describe", &subject_of(node), "").reading()
}

pub fn uncordon(facts: &Facts, node: &Node) -> Fix {
    facts.act(format!("If {} is not under maintenance, open it again.", node.name()), "uncordon", &subject_of(node), "")
}

/// A drain begins with a cordon, and nothing else in the API tells that one is going on.
fn drain(facts: &Facts, node: &Node) -> Cause {
    let (subject, pods) = (subject_of(node), facts.select::<Pod>("", "", &format!("spec.nodeName={}", node.name())));
    let is_daemon = |pod: &Pod| pod.controller().is_some_and(|owner| owner.kind == "DaemonSet");
    let to_go =
        pods.unwrap_or_default().iter().map(Arc::as_ref).filter(|pod| !is_daemon(pod) && pod.mirror_of().is_none());
    let (leaving, staying): (Vec<&Pod>, Vec<&Pod>) =
        to_go.filter(|pod| !pod.is_finished() || pod.is_terminating()).partition(|pod| pod.is_terminating());

    let (mut causes, mut blocking) = (pod::several(facts, leaving), BTreeSet::new());
    for pod in staying.iter().copied() {
        if pod.controller().is_none() {
            let delete = facts.act("Delete the pod that has no controller.", "delete", &subject_of(pod), "");
            let message = "No controller would replace it, so a drain will not evict it without --force.";
            causes.push(
                Cause::new(Code::UnmanagedPod, &subject_of(pod), message).fix(delete.losing("It is gone for good.")),
            );
        }
        let budgets = facts.all::<PodDisruptionBudget>(pod.namespace()).unwrap_or_default().iter();
        let covering: Vec<_> =
            budgets.filter(|it| !disruption::is_exempt(pod) && disruption::covers(it, pod)).collect();
        match covering.as_slice() {
            [] => {}
            [only] => blocking.extend(disruption::spend(only, pod, facts.now).is_err().then(|| subject_of(&***only))),
            [first, ..] => {
                let names = words::list(covering.iter().map(|budget| budget.name()));
                let message = format!("It cannot be evicted, because more than one budget covers it: {names}.");
                let edit = facts.act("Narrow the selectors until one does.", "edit", &subject_of(&***first), "");
                causes.push(Cause::new(Code::BudgetMisconfigured, &subject_of(pod), message).fix(edit));
            }
        }
    }
    causes.extend(blocking.iter().flat_map(|budget| follow(facts, budget)));

    let left = words::quote("Still to be evicted", Some(words::list(staying.iter().map(|pod| subject_of(*pod)))));
    if !causes.is_empty() {
        let blocked = Cause::new(Code::DrainBlocked, &subject, "It is cordoned, and a drain of it cannot finish.");
        return blocked.detail(left).because(causes);
    }
    let cordoned =
        Cause::new(Code::Cordoned, &subject, "It is cordoned, so it gets no new pods.").fix(uncordon(facts, node));
    if staying.is_empty() {
        return cordoned.details(pods.map(|_| "It has no pod that a drain would evict.".to_owned()));
    }
    let has_files = staying
        .iter()
        .flat_map(|pod| &pod.spec)
        .flat_map(|it| it.volumes.iter().flatten())
        .any(|it| it.empty_dir.is_some());
    let arguments = format!("drain {} --ignore-daemonsets", shell_word(node.name()));
    cordoned.detail(left).fix(match has_files {
        true => facts
            .kubectl("Or drain it.", arguments + " --delete-emptydir-data")
            .losing("Files in emptyDir volumes are lost."),
        false => facts.kubectl("Or drain it.", arguments),
    })
}
