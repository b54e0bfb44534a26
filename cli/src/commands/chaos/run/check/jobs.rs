//! Jobs count each pod once and finish, and CronJobs start each run once.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::collections::BTreeMap;

use super::lives::Life;
use super::{Finding, Lives};
use crate::commands::chaos::run::history::{Ending, History};
use crate::commands::chaos::run::object::{JobState, Kind, Object, Revision};

pub const TRACKING_FINALIZER: &str = "batch.kubernetes.io/job-tracking";

/// Other faults than kills may cause a surplus pod, which succeeds too or is stopped without being counted.
pub fn each_pod_is_counted_once(history: &History, lives: &Lives) -> Finding {
    let (dependents, is_exact) = (lives.by_owner(), history.had_only_kills());
    let mut finding = Finding::default();
    for life in lives.iter() {
        let Some(job @ Object { job: Some(state), .. }) = life.versions().find(|it| it.is_complete()) else { continue };
        let JobState { completions, succeeded, failed, .. } = *state;
        let pods = dependents.get(life.uid()).map_or(0, Vec::len);
        let wrong_successes = succeeded < completions || (is_exact && succeeded > completions);
        let miscounted = match (succeeded + failed).cmp(&pods) {
            Less => is_exact,
            Equal => false,
            Greater => every_pod_was_seen(history, life, job.revision),
        };
        finding.examined += 1;
        if wrong_successes || miscounted {
            finding.violations.push(format!(
                "{job} wanted {completions} successes, had {pods} pods, and counted {succeeded} succeeded and {failed} failed"
            ));
        }
    }
    finding
}

/// Until a Job is deleted, only the workload deletes a pod that it counts, and has seen the pod. So it is enough to
/// have had a view of the pods at some revision between its completion and its deletion.
fn every_pod_was_seen(history: &History, job: &Life, completed: Revision) -> bool {
    let mut streams = history.streams.iter().filter(|stream| stream.listing.kind == Kind::Pod);
    (history.ending.is_some() && job.doomed_by().is_none())
        || streams.any(|stream| stream.listing.revision <= job.intact_until() && stream.reached() >= completed)
}

pub fn no_run_starts_twice(_: &History, lives: &Lives) -> Finding {
    let (mut runs, mut violations) = (BTreeMap::new(), Vec::new());
    for job in lives.iter().map(|life| life.first) {
        let Some(run @ (_, due)) = job.controller().zip(job.due()) else { continue };
        if let Some(other) = runs.insert(run, job.revision) {
            violations.push(format!(
                "{job}, the run of {due}, was started twice: see revisions {other} and {}",
                job.revision
            ));
        }
    }
    Finding { examined: runs.len(), violations, remark: None }
}

pub fn all_have_finished(history: &History, ending: &Ending) -> Finding {
    let mut finding = Finding::default();
    for object in ending.objects() {
        finding.examined += usize::from(matches!(object.kind, Kind::Job | Kind::CronJob));
        finding.violations.extend(unfinished(history, object).map(|fault| format!("{object} {fault}")));
    }
    finding
}

fn unfinished(history: &History, object: &Object) -> Option<String> {
    match object {
        Object { job: Some(job), .. } => {
            (!job.complete).then(|| format!("is not complete, with {} of {} successes", job.succeeded, job.completions))
        }
        Object { cron: Some(cron), .. } if cron.active > 0 => Some(format!("lists {} runs as active", cron.active)),
        Object { cron: Some(cron), uid, .. } => {
            let latest =
                history.sightings().filter(|job| job.controller() == Some(uid)).filter_map(Object::due).max()?;
            (Some(latest) > cron.last_due.as_deref()).then(|| format!("has not recorded its run of {latest}"))
        }
        _ => {
            object.finalizers.iter().any(|it| it == TRACKING_FINALIZER).then(|| "has the tracking finalizer".to_owned())
        }
    }
}
