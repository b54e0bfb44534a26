//! The disruption controller works out how many evictions each PodDisruptionBudget allows.

mod owners;
mod plan;
mod stale_marks;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use coracle_api::{Key, ObjectExt, disruption};
use coracle_component::informer::{Change, Index, Informer};
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;

use self::owners::Owners;
pub use self::plan::desired_healthy;
pub use self::stale_marks::StaleMarks;
use crate::executor::{Context, Controller, queue_changes};
use crate::plan::{Plan, Refusal};
use crate::pod_control::{self, label_terms};

pub struct Budgets {
    budgets: Informer<PodDisruptionBudget>,
    pods: Informer<Pod>,
    pods_by_label: Index<Pod>,
    owners: Owners,
}

impl Controller for Budgets {
    type Key = Key;
    const EVENT_SOURCE: &str = "controllermanager";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let (budgets, pods) = (context.caches.informer::<PodDisruptionBudget>(), context.caches.informer::<Pod>());
        queue_changes(queue, &budgets);
        // A budget is filed under one label that all its pods have or, failing that, under its namespace.
        let by_term = budgets.index("selector", |budget| {
            vec![required_terms(budget).next().unwrap_or_else(|| budget.namespace().to_owned())]
        });
        let (own_queue, recorder) = (queue.clone(), context.recorder.for_component(Self::EVENT_SOURCE));
        pods.on_change(move |change| {
            if matches!(change, Change::Updated { old, new } if !pod_control::standing_differs(old, new)) {
                return;
            }
            let [before, after] = [change.before(), change.after()].map(|pod| pod.map(|pod| covering(&by_term, pod)));
            if let (Some([first, _, ..]), pod) = (after.as_deref(), change.object()) {
                let (namespace, name, first) = (pod.namespace(), pod.name(), first.name());
                let message = format!(
                    "Pod {namespace:?}/{name:?} matches multiple PodDisruptionBudgets.  Chose {first:?} arbitrarily."
                );
                recorder.warning(&**pod, "MultiplePodDisruptionBudgets", message);
            }
            before.into_iter().chain(after).flatten().for_each(|budget| own_queue.add(budget.key()));
        });
        let owners = Owners::new(context, queue, &budgets);
        Self { budgets, pods_by_label: pod_control::by_label(&pods), pods, owners }
    }

    fn plan(&self, key: &Key, _: Option<Refusal>, now: Timestamp) -> Option<Plan> {
        let budget = self.budgets.get(key)?;
        let mut pods = match required_terms(&budget).min_by_key(|term| self.pods_by_label.count(term)) {
            Some(rarest) => self.pods_by_label.get(&rarest),
            None => self.pods.in_namespace(&key.namespace),
        };
        let selector = disruption::selector(&budget);
        pods.retain(|pod| selector.as_ref().is_some_and(|selector| selector.matches(pod.labels())));
        plan::plan(&budget, &pods, &|owner| self.owners.size(key, owner), now)
    }
}

fn required_terms(budget: &PodDisruptionBudget) -> impl Iterator<Item = String> {
    let labels = budget.spec.as_ref().and_then(|spec| spec.selector.as_ref()?.match_labels.as_ref());
    labels.into_iter().flat_map(|labels| label_terms(budget.namespace(), labels))
}

fn covering(by_term: &Index<PodDisruptionBudget>, pod: &Pod) -> Vec<Arc<PodDisruptionBudget>> {
    let terms = label_terms(pod.namespace(), pod.labels()).chain([pod.namespace().to_owned()]);
    terms.flat_map(|term| by_term.get(&term)).filter(|budget| disruption::covers(budget, pod)).collect()
}
