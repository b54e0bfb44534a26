//! The DaemonSet controller keeps one pod on each node that its template can run on.

mod failures;
mod placement;
mod plan;
mod post;
mod rolling_update;
mod status;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use coracle_api::{Key, NodeExt, ObjectExt};
use coracle_component::informer::{Change, Informer};
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{DaemonSet, DaemonSetStatus};
use k8s_openapi::api::core::v1::{Node, Pod, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use parking_lot::Mutex;

use self::failures::Failures;
use self::placement::{Fit, Placement};
use self::plan::Observed;
use crate::executor::{Context, Controller};
use crate::history::{REVISION_LABEL, Revisions, Versioned};
use crate::ownership::{self, Controlled};
use crate::plan::{Plan, Refusal};
use crate::pod_control;

pub struct DaemonSets {
    sets: Informer<DaemonSet>,
    nodes: Informer<Node>,
    pods: Controlled<Pod>,
    revisions: Revisions,
    failures: Mutex<HashMap<Key, Failures>>,
}

impl Controller for DaemonSets {
    type Key = Key;
    const EVENT_SOURCE: &str = "daemonset-controller";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let sets = context.caches.informer::<DaemonSet>();
        let (nodes, pods) = (context.caches.informer::<Node>(), context.caches.informer::<Pod>());
        let revisions = Revisions::new(context, queue, &sets);
        ownership::queue_owners_if(queue, &sets, &pods, DaemonSet::selector, pod_control::standing_differs);

        let (queue, all_sets) = (queue.clone(), sets.clone());
        nodes.on_change(move |change| {
            if !is_heartbeat(change) {
                all_sets.list().iter().filter(|set| concerns(set, change)).for_each(|set| queue.add(set.key()));
            }
        });
        Self { sets, nodes, pods: Controlled::new(&pods), revisions, failures: Mutex::default() }
    }

    fn plan(&self, key: &Key, _: Option<Refusal>, now: Timestamp) -> Option<Plan> {
        let mut failures = self.failures.lock().remove(key).unwrap_or_default();
        let set = self.sets.get(key)?;
        failures.forget_past(&set, now);
        let pods = self.pods.candidates(&*set, &set.spec.selector);
        let observed = Observed { revisions: self.revisions.observe(&*set), nodes: self.nodes.list(), pods, set };
        let plan = plan::plan(&observed, &mut failures, now);
        self.failures.lock().insert(key.clone(), failures);
        Some(plan)
    }
}

/// Whether nothing changed that any DaemonSet looks at.
fn is_heartbeat(change: &Change<Node>) -> bool {
    matches!(change, Change::Updated { old, new } if old.labels() == new.labels() && old.taints() == new.taints())
}

fn concerns(set: &DaemonSet, change: &Change<Node>) -> bool {
    let placement = Placement::of(set);
    let fit = |node: Option<&Arc<Node>>| node.map_or(Fit::Barred, |node| placement.fit(node));
    fit(change.before()) != fit(change.after())
}

impl Versioned for DaemonSet {
    const HASH_LABEL: &str = REVISION_LABEL;
    const LIMITS_REVISIONS_IN_USE: bool = true;

    fn selector(&self) -> &LabelSelector {
        &self.spec.selector
    }

    fn template(&self) -> &PodTemplateSpec {
        &self.spec.template
    }

    fn history_limit(&self) -> Option<i32> {
        self.spec.revision_history_limit
    }

    fn collisions(&self) -> i32 {
        self.status.as_ref().and_then(|status| status.collision_count).unwrap_or(0)
    }

    fn with_collisions(&self, collisions: i32) -> Self {
        let status = DaemonSetStatus { collision_count: Some(collisions), ..self.status.clone().unwrap_or_default() };
        Self { status: Some(status), ..self.clone() }
    }
}
