//! What to do next for a Job.
//!
//! A step that cannot be undone rests only on what the stored status already says: a pod loses its finalizer after
//! its end has been written down, and a Job's pods are stopped after its verdict has. A crash between any two
//! requests therefore changes neither a count nor an outcome.

use std::sync::Arc;

use coracle_api::ObjectExt;
use coracle_api::job::JobExt;
use coracle_api::selector::Selector;
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;

use super::backoff::{JobSettings, Streak};
use super::ledger::Ledger;
use super::pod::{self, JobPod, TRACKING};
use super::staffing::{self, Change};
use super::status;
use super::tally::Tally;
use super::verdict::{self, Verdict};
use crate::kind::Target;
use crate::ownership::{self, Claim};
use crate::plan::Plan;
use crate::pod_control;

pub struct Observed<'a> {
    pub job: &'a Job,
    /// The pods that it controls, and any without a controller that it might adopt.
    pub pods: &'a [Arc<Pod>],
    pub streak: &'a Streak,
    pub settings: JobSettings,
}

pub fn plan(observed: &Observed, now: Timestamp) -> Plan {
    let job = observed.job;
    let Some(Ok(selector)) = job.spec().selector.as_ref().map(Selector::try_from) else { return Plan::default() };
    let pods = match ownership::claim_with_finalizer(job, &selector, observed.pods, Some(TRACKING)) {
        Claim::Settled(pods) => pods,
        Claim::Unsettled(plan) => return *plan,
    };

    let tally = Tally::of(job, &pods);
    let stored = Verdict::stored(job);
    let verdict = stored.clone().or_else(|| Verdict::reach(job, &pods, &tally, now));
    let ledger = Ledger::of(job, &pods, &tally, verdict.as_ref());
    let name = Target::of(job);

    let settled = ledger.settled.iter().map(|pod| pod::release(pod, format!("{name} has no more to learn from it")));
    let plan = match (&stored, &verdict) {
        (Some(Verdict { reason, .. }), _) => {
            let stop = |pod: &&Pod| pod_control::delete(job, pod, format!("{name} is over: {reason}"));
            Plan::default().then(settled).then(tally.active.iter().map(stop))
        }
        (None, Some(_)) => Plan::default(),
        (None, None) if job.is_terminating() => Plan::default().then(settled),
        (None, None) => {
            let Change { dismiss, create, reason, wake_at } = staffing::change(observed, &tally, now);
            // Without its finalizer, a pod that is stopped on purpose does not count as a failure.
            let excused = dismiss.iter().filter(|pod| pod.is_tracked()).map(|pod| pod::release(pod, reason.clone()));
            Plan { wake_at: wake_at.into_iter().chain(verdict::deadline(job, now)).min(), ..Plan::default() }
                .then(settled.chain(excused))
                .then(dismiss.iter().map(|pod| pod_control::delete(job, pod, reason.clone())))
                .then_in_batches(create.iter().map(|pod| pod_control::create_pod(job, pod, reason.clone())))
        }
    };
    status::report(plan, job, &tally, ledger, verdict, now)
}
