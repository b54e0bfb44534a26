//! Counts the pods that were created for a set or a Job that already had enough.

use std::collections::BTreeMap;

use super::lives::Life;
use super::{Finding, Lives};
use crate::commands::chaos::run::history::History;
use crate::commands::chaos::run::object::{Kind, Object, Revision};

/// Other faults than kills may cause a few.
pub fn kills_cause_none(history: &History, lives: &Lives) -> Finding {
    let (mut examined, mut surplus) = (0, Vec::new());
    for (uid, pods) in lives.by_owner() {
        let Some(set) = lives.get(uid) else { continue };
        // A DaemonSet's pods count only against those for the same node. No other pod is meant for one.
        let counts = |pod: &Object| pod.is_active() && pod.controller() == Some(uid);
        let span = |pod: &Life| Some(pod.born_by()..=pod.last_when(counts)?);
        let active: Vec<_> = pods.iter().filter_map(|pod| Some((pod.first.meant_for(), span(pod)?))).collect();
        for pod in pods {
            let (born, place) = (pod.born_by(), pod.first.meant_for());
            let wanted = match set.first.kind {
                Kind::ReplicaSet | Kind::ReplicationController => most_wanted(set, unborn_at(history, pod), born),
                Kind::Job => set.first.job.as_ref().map(|job| job.parallelism),
                Kind::DaemonSet => Some(1),
                _ => None,
            };
            let Some(wanted) = wanted else { continue };
            examined += 1;
            let had = active.iter().filter(|(node, span)| *node == place && span.contains(&born)).count();
            if had > wanted {
                let (pod, set) = (pod.first, set.first);
                surplus.push(format!("{pod} made {had} pods at revision {born}, when {set} wanted at most {wanted}"));
            }
        }
    }
    let remark = Some(format!("{} surplus", surplus.len()));
    Finding { examined, violations: if history.had_only_kills() { surplus } else { Vec::new() }, remark }
}

/// The last revision at which the pod is known not to have existed yet.
fn unborn_at(history: &History, pod: &Life) -> Revision {
    let earlier =
        history.streams.iter().filter(|it| it.listing.kind == Kind::Pod && it.listing.revision < pod.born_by());
    earlier.map(|stream| stream.reached().min(pod.born_by() - 1)).max().unwrap_or_default()
}

/// The most replicas that the controller can have been aiming for between two revisions. Its cache may be behind,
/// but no further than the generation that it last reported. `None` if a generation in that range was never seen.
fn most_wanted(set: &Life, from: Revision, to: Revision) -> Option<usize> {
    let scales = || set.versions().filter_map(|object| Some((object.revision, object.scale?)));
    let oldest = scales().rfind(|(revision, _)| *revision <= from).map_or(0, |(_, scale)| scale.observed_generation);
    let newest = if set.last_when(|object| object.revision <= to) >= Some(to) {
        scales().rfind(|(revision, _)| *revision <= to)
    } else {
        scales().find(|(revision, _)| *revision > to)
    };
    let replicas: BTreeMap<_, _> = scales().map(|(_, scale)| (scale.generation, scale.replicas)).collect();
    (oldest.max(1)..=newest?.1.generation).try_fold(0, |most, generation| Some(most.max(*replicas.get(&generation)?)))
}
