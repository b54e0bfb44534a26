//! What every workload is asked: does it have the pods that it wants, are they Ready, and are they up to date?

use std::sync::Arc;

use coracle_api::selector::Selector;
use coracle_api::{ObjectExt, PodExt};
use coracle_component::kind::Object;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::{component, pod, refusal};
use crate::explain::Subject;
use crate::explain::why::answer::{Cause, Code, Finding};
use crate::explain::why::facts::Facts;
use crate::explain::why::words;

/// For so long a new pod may run its init containers and fail its probes, and be only starting.
const WARMING_SECONDS: i64 = 60;

/// Whether `causes`, which are those of `pods`, will probably pass by themselves.
pub fn is_moving(facts: &Facts, causes: &[Cause], pods: &[&Pod]) -> bool {
    let mut unready = pods.iter().filter(|pod| pod.is_active() && !pod.is_ready());
    let are_new = unready.all(|pod| facts.seconds_since(pod.created()) < WARMING_SECONDS);
    causes.iter().all(|cause| match cause.code {
        Code::Starting | Code::Stopping => cause.causes.is_empty(),
        Code::InitRunning | Code::StartupProbeFailing | Code::ReadinessProbeFailing => are_new,
        _ => false,
    })
}

/// Those that `selector` picks in the owner's namespace, and whose controller's UID `is_ours`.
pub fn controlled<'a, K: Object>(
    facts: &'a Facts,
    owner: &dyn ObjectExt,
    selector: &LabelSelector,
    is_ours: impl Fn(&str) -> bool,
) -> Option<Vec<&'a K>> {
    let labels = Selector::try_from(selector).ok()?.to_string();
    let picked = facts.select::<K>(owner.namespace(), &labels, "")?.iter().map(Arc::as_ref);
    Some(picked.filter(|object| object.controller().is_some_and(|it| is_ours(&it.uid))).collect())
}

pub struct Replicas<'a> {
    pub subject: Subject,
    pub desired: i32,
    /// As the status says. It stands in for `pods` when they cannot be read.
    pub ready: i32,
    /// How many pods are up to date, if some are not.
    pub rolling: Option<i32>,
    pub is_observed: bool,
    pub pods: Option<Vec<&'a Pod>>,
    /// The object that creates the pods, and the refusal that its status records.
    pub creator: Option<(&'a dyn ObjectExt, Option<&'a str>)>,
}

impl Replicas<'_> {
    pub fn examine(&self, facts: &Facts) -> Finding {
        let (subject, desired) = (&self.subject, self.desired);
        let pods = self.pods.as_deref().unwrap_or_default();
        let count =
            |holds: fn(&Pod) -> bool| pods.iter().filter(|pod| holds(pod)).count().try_into().unwrap_or(i32::MAX);
        let (active, ready) = match self.pods {
            Some(_) => (count(Pod::is_active), count(|pod| pod.is_active() && pod.is_ready())),
            None => (self.ready, self.ready),
        };
        let is_settled = ready >= desired && self.rolling.is_none() && self.is_observed;
        // A pod that has been replaced is no trouble to its workload, unless it is holding up its successor.
        let matters = |pod: &&Pod| pod.is_active() || (pod.is_terminating() && !is_settled);
        let mut causes = pod::several(facts, pods.iter().copied().filter(matters));
        let tally = match (ready, desired) {
            (0, 1) if active == 0 && self.pods.is_some() => "It wants a pod, and has none".to_owned(),
            (0, 1) => "Its pod is not Ready".to_owned(),
            (1, 1) => "Its pod is Ready".to_owned(),
            _ => format!("{ready} of {desired} pods {} Ready", if ready == 1 { "is" } else { "are" }),
        };
        if is_settled && causes.is_empty() {
            return Finding::Fine(if desired == 0 { "It wants no pods.".to_owned() } else { format!("{tally}.") });
        }

        if let Some((creator, recorded)) = self.creator.filter(|_| active < desired || self.rolling.is_some()) {
            causes.extend(refusal::latest(facts, subject, creator, recorded, pods, desired.saturating_sub(active)));
        }
        if causes.is_empty() && active < desired {
            causes = pod::several(facts, pods.iter().copied().filter(|pod| pod.phase() == "Failed"));
        }
        if !is_settled {
            causes.extend(component::controller_manager(facts));
        }
        let is_moving = is_moving(facts, &causes, pods);
        let (code, message) = match self.rolling {
            _ if !self.is_observed => {
                (Code::NotObserved, "Its controller has not acted on the latest change to it.".into())
            }
            Some(updated) => {
                let (code, state) = if is_moving {
                    (Code::RolloutInProgress, "is under way")
                } else {
                    (Code::RolloutStalled, "is stuck")
                };
                let progress = match updated < desired {
                    true => format!("{updated} of {} updated", words::count(desired, "pod")),
                    false => "old pods still there beside the new".to_owned(),
                };
                (code, format!("Its rollout {state}, with {progress}."))
            }
            None if is_settled => (Code::ReplicasUnavailable, format!("{tally}, but that may not last.")),
            None => (Code::ReplicasUnavailable, format!("{tally}.")),
        };
        Cause::new(code, subject, message).because(causes).into()
    }
}
