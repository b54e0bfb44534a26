//! Words a `FailedScheduling` message as upstream does: how many nodes objected for each reason, and then what
//! preemption can do about it.

use std::collections::HashMap;

use crate::filter::Objection;
use crate::preemption::Plan;

const NOT_NAMED: &str = "node(s) didn't satisfy plugin(s) [NodeAffinity]";
const NOT_HELPFUL: &str = "Preemption is not helpful for scheduling";

/// Why a pod fits on no node.
pub enum Refusal {
    /// For a reason that rules out all nodes before any is looked at.
    Outright(String),
    /// One for each node, except those passed over because the pod names others.
    ByNode(Vec<Objection>),
}

/// What preemption can do for it.
pub enum Prospect {
    Forbidden,
    AwaitsVictims,
    /// An objection for each node where it was tried.
    Hopeless(Vec<Objection>),
    Planned(Plan),
}

pub fn explain(refusal: &Refusal, prospect: &Prospect, nodes: usize) -> String {
    let filters = match refusal {
        _ if nodes == 0 => return "no nodes available to schedule pods".to_owned(),
        Refusal::Outright(reason) => format!("0/{nodes} nodes are available: {reason}."),
        Refusal::ByNode(objections) => tally(nodes, objections, NOT_NAMED),
    };
    let preemption = match prospect {
        Prospect::Forbidden => "not eligible due to preemptionPolicy=Never.".to_owned(),
        Prospect::AwaitsVictims => "not eligible due to a terminating pod on the nominated node.".to_owned(),
        Prospect::Hopeless(objections) => tally(nodes, objections, NOT_HELPFUL),
        Prospect::Planned(Plan { node, victims, .. }) => {
            format!("found a potential placement for pod on node {node}, preempting {} victims", victims.len())
        }
    };
    format!("{filters} preemption: {preemption}")
}

/// The `nodes` that have no objection of their own are put down to `rest`.
fn tally(nodes: usize, objections: &[Objection], rest: &str) -> String {
    let mut counts = HashMap::from([(rest, nodes.saturating_sub(objections.len()))]);
    for reason in objections.iter().flat_map(|objection| &objection.reasons) {
        *counts.entry(reason.as_ref()).or_default() += 1;
    }
    let mut parts: Vec<_> =
        counts.iter().filter(|(_, count)| **count > 0).map(|(reason, count)| format!("{count} {reason}")).collect();
    parts.sort_unstable();
    format!("0/{nodes} nodes are available: {}.", parts.join(", "))
}
