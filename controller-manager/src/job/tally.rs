//! How a Job stands: what its status says, plus what its pods show that the status does not say yet.

use std::collections::{HashMap, HashSet};

use coracle_api::job::{Indexes, JobExt};
use coracle_api::{ObjectExt, PodExt};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;

use super::count;
use super::pod::JobPod;
use super::policy::{self, Response};

pub struct Tally<'a> {
    pub active: Vec<&'a Pod>,
    /// Deleted, and not yet stopped.
    pub terminating: Vec<&'a Pod>,
    pub succeeded: i32,
    pub failed: i32,
    pub completed_indexes: Indexes,
    pub failed_indexes: Indexes,
    /// The indexes that the stored status has as completed or failed.
    pub recorded_indexes: Indexes,
    /// Why the pod failure policy fails the Job, if it does.
    pub fatal_failure: Option<String>,
    /// With a limit per index: the last failed pod of each index that is still to get another.
    pub predecessors: HashMap<i32, &'a Pod>,
}

impl<'a> Tally<'a> {
    pub fn of(job: &Job, pods: &[&'a Pod]) -> Self {
        let (status, per_index) = (job.status(), job.spec().backoff_limit_per_index);
        let [noted_successes, noted_failures] = job.uncounted();
        let noted: HashSet<_> = noted_successes.iter().chain(noted_failures).map(String::as_str).collect();
        let is_news = |pod: &&Pod| {
            pod.is_tracked() && !noted.contains(pod.uid()) && (!job.is_indexed() || pod.index(job).is_some())
        };
        let news = pods.iter().copied().filter(is_news);
        let successes: Vec<_> = news.clone().filter(|pod| pod.has_succeeded()).collect();
        let failures: Vec<_> =
            news.filter(|pod| pod.has_failed(job)).map(|pod| (pod, policy::respond(job, pod))).collect();

        // An index ends once, so what the status says of it stands.
        let [completed, failed] = [&status.completed_indexes, &status.failed_indexes]
            .map(|text| Indexes::stored(text.as_deref(), job.spec().completions.unwrap_or(0)));
        let newly_completed = successes.iter().filter_map(|pod| pod.index(job));
        let completed_indexes = completed.with(newly_completed.filter(|index| !failed.contains(*index)));
        let last_attempts = failures.iter().filter(|(pod, response)| match (per_index, response) {
            (None, _) | (_, Response::Ignore) => false,
            (Some(limit), _) => *response == Response::FailIndex || pod.history().counted >= limit,
        });
        let newly_failed = last_attempts.filter_map(|(pod, _)| pod.index(job));
        let failed_indexes = failed.with(newly_failed.filter(|index| !completed_indexes.contains(*index)));

        let sum = |counted: Option<i32>, noted: &[String], new: i32| {
            counted.unwrap_or(0).saturating_add(count(noted)).saturating_add(new)
        };
        let counted_failures = failures.iter().filter(|(_, response)| *response != Response::Ignore);
        let mut tally = Self {
            active: pods.iter().copied().filter(|pod| pod.is_active()).collect(),
            terminating: pods.iter().copied().filter(|pod| pod.is_terminating() && !pod.is_finished()).collect(),
            succeeded: match job.is_indexed() {
                true => completed_indexes.count(),
                false => sum(status.succeeded, noted_successes, count(successes)),
            },
            failed: sum(status.failed, noted_failures, count(counted_failures)),
            completed_indexes,
            failed_indexes,
            recorded_indexes: completed.union(&failed),
            fatal_failure: failures.iter().find_map(|(_, response)| match response {
                Response::FailJob(message) => Some(message.clone()),
                _ => None,
            }),
            predecessors: HashMap::new(),
        };
        if per_index.is_some() {
            let taken = tally.ended_indexes().with(tally.active.iter().filter_map(|pod| pod.index(job)));
            let mut failed: Vec<_> = failures.iter().filter_map(|(pod, _)| Some((pod.index(job)?, *pod))).collect();
            failed.sort_by_key(|(_, pod)| (pod.history().total(), pod.ended_at()));
            tally.predecessors = failed.into_iter().filter(|(index, _)| !taken.contains(*index)).collect();
        }
        tally
    }

    pub fn ended_indexes(&self) -> Indexes {
        self.completed_indexes.union(&self.failed_indexes)
    }
}
