//! What to do so that each node which a DaemonSet wants has one pod, of the latest revision, and no other node has any.

use std::collections::HashSet;
use std::sync::Arc;

use coracle_api::{ObjectExt, PodExt};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, Pod};

use super::failures::Failures;
use super::placement::{Fit, Placement};
use super::post::{self, Changes, Post, Standard};
use super::rolling_update::{self, Strategy};
use super::status;
use crate::history::{self, History, REVISION_LABEL};
use crate::kind::Target;
use crate::ownership::{self, Claim};
use crate::plan::{Action, Event, Plan};
use crate::pod_control;

/// The most pods created, and the most deleted, before looking again.
const BURST: usize = 250;

pub struct Observed {
    pub set: Arc<DaemonSet>,
    pub revisions: history::Observed,
    /// The pods that it controls, and any without a controller that it might adopt.
    pub pods: Vec<Arc<Pod>>,
    pub nodes: Vec<Arc<Node>>,
}

/// Notes in `failures` the failed pods that it deletes.
pub fn plan(observed: &Observed, failures: &mut Failures, now: Timestamp) -> Plan {
    let set = &*observed.set;
    let Some(selector) = ownership::selector(&set.spec.selector).filter(|_| !set.is_terminating()) else {
        return Plan::default();
    };
    let history = match History::of(set, &selector, &observed.revisions) {
        Ok(history) => history,
        Err(plan) => return *plan,
    };
    let pods = match ownership::claim(set, &selector, &observed.pods) {
        Claim::Settled(pods) => pods,
        Claim::Unsettled(plan) => return *plan,
    };

    let hash = history.latest.label(REVISION_LABEL).unwrap_or_default();
    let standard = Standard { hash, min_ready_seconds: set.spec.min_ready_seconds.unwrap_or(0), now };
    let placement = Placement::of(set);
    let (posts, stranded) = post::survey(&placement, &observed.nodes, &pods);
    let strategy = Strategy::of(set, posts.iter().filter(|post| post.fit == Fit::Wanted).count());

    let mut changes = Changes::default();
    changes.delete.extend(stranded.into_iter().map(|pod| (pod, "wanted it on a node that is gone")));
    posts.iter().for_each(|post| staff(post, strategy, &standard, &mut changes));
    let (events, next_turn) = clear_finished(set, &posts, failures, now, &mut changes);
    rolling_update::advance(strategy, &posts, &standard, &mut changes);

    let about = Target::of(set);
    let delete = |&(pod, why): &(&Pod, &str)| pod_control::delete(set, pod, format!("{about} {why}"));
    let create = |&(node, why): &(&str, &str)| -> Action {
        pod_control::create(set, &placement.template(set, hash, node), format!("{about} {why}"))
    };
    let plan = Plan::default().then(changes.delete.iter().take(BURST).map(delete));
    let plan = pod_control::batches(changes.create.iter().take(BURST).map(create)).fold(plan, Plan::then);

    let in_use: HashSet<_> = pods.iter().map(|pod| pod.label(REVISION_LABEL)).collect();
    let next_available = pods.iter().filter_map(|pod| pod.available_at(standard.min_ready_seconds));
    Plan {
        status: status::update(set, &posts, &standard),
        events,
        wake_at: next_available.filter(|at| *at > now).chain(next_turn).min(),
        ..plan.then(history.trim(set, |revision| in_use.contains(&revision.label(REVISION_LABEL))))
    }
}

/// Brings one node to the right number of pods.
fn staff<'a>(post: &Post<'a>, strategy: Strategy, standard: &Standard, changes: &mut Changes<'a>) {
    if post.fit == Fit::Barred {
        let present = post.pods.iter().filter(|pod| !pod.is_terminating());
        return changes.delete.extend(present.map(|&pod| (pod, "does not want its node")));
    }
    let (is_vacant, kept) = match strategy {
        Strategy::Surge(_) => (post.pods.iter().all(|pod| pod.is_terminating()), post.old_and_new(standard)),
        // Two copies of a daemon must not meet, so a pod that is still stopping holds its place.
        _ => (post.pods.is_empty(), (post.active().next(), None)),
    };
    if is_vacant && post.fit == Fit::Wanted {
        changes.create.push((post.node, "has no pod on a node that it wants"));
    }
    let is_kept = |pod: &Pod| kept.0.into_iter().chain(kept.1).any(|kept| kept.uid() == pod.uid());
    changes.delete.extend(post.active().filter(|pod| !is_kept(pod)).map(|pod| (pod, "has another pod on its node")));
}

/// Deletes the pods that have ended, to make way for others. Returns the events, and when a back-off runs out.
fn clear_finished<'a>(
    set: &DaemonSet,
    posts: &[Post<'a>],
    failures: &mut Failures,
    now: Timestamp,
    changes: &mut Changes<'a>,
) -> (Vec<Event>, Option<Timestamp>) {
    let (mut events, mut turns) = (Vec::new(), Vec::new());
    for post in posts.iter().filter(|post| post.fit != Fit::Barred) {
        for &pod in post.pods.iter().filter(|pod| pod.is_finished()) {
            if changes.delete.len() >= BURST {
                break;
            }
            let found = format!("daemon pod {} on node {}, will try to", pod.key(), post.node);
            events.push(if pod.phase() == "Succeeded" {
                Event::normal(Target::of(set), "SucceededDaemonPod", format!("Found succeeded {found} delete it"))
            } else if let Err(turn) = failures.take_turn(post.node, now) {
                turns.push(turn);
                continue;
            } else {
                Event::warning(Target::of(set), "FailedDaemonPod", format!("Found failed {found} kill it"))
            });
            changes.delete.push((pod, "replaces a pod that has ended"));
        }
    }
    (events, turns.into_iter().min())
}
