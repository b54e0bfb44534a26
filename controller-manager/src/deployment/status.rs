//! A Deployment's status: its sets' counts added up, and the conditions that `kubectl rollout status` follows.

use coracle_api::condition::{self, Condition};
use coracle_api::{ObjectExt, time};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{DeploymentCondition, DeploymentStatus, ReplicaSet};

use super::revision::{self, REVISION};
use super::rollout::{Rollout, narrow};
use crate::plan::{Action, Request};
use crate::replica_set::{REPLICA_FAILURE, ReplicaSetExt};

const AVAILABLE: &str = "Available";
const PROGRESSING: &str = "Progressing";

const COMPLETE: &str = "NewReplicaSetAvailable";
const PAUSED: &str = "DeploymentPaused";
const TIMED_OUT: &str = "ProgressDeadlineExceeded";

/// What this pass does about a missing set for the current template.
pub enum Creation<'a> {
    NotNeeded,
    Done {
        name: String,
    },
    Refused {
        name: String,
        error: &'a str,
    },
    /// A different set has the name. Counting the collision changes the hash.
    Collided,
}

/// The write that brings the status up to date, if it is not, and when the progress deadline will pass.
pub fn update(rollout: &Rollout, creation: Creation, now: Timestamp) -> (Option<Action>, Option<Timestamp>) {
    let mut deployment = rollout.deployment.clone();
    let before = deployment.status.take().unwrap_or_default();
    let mut status = counts(rollout, &before);
    let mut conditions = Conditions { all: before.conditions.clone().unwrap_or_default(), now };

    conditions.note_creation(&creation);
    conditions.note_availability(rollout);
    conditions.note_progress(rollout, has_advanced(&before, &status));
    conditions.note_replica_failure(rollout);
    let wake_at = conditions.deadline(rollout);

    status.conditions = Some(conditions.all);
    if matches!(creation, Creation::Collided) {
        status.collision_count = Some(before.collision_count.unwrap_or(0).wrapping_add(1));
    }
    if rollout.new.is_some() || matches!(creation, Creation::Done { .. }) {
        // Written with the status, an annotation does not count as a new generation.
        let annotations = deployment.metadata.annotations.get_or_insert_default();
        annotations.insert(REVISION.to_owned(), revision::latest(rollout).to_string());
    }
    deployment.status = Some(status);
    let write = || Request::replace_part(&deployment, "status").because("its sets or its spec changed");
    ((deployment != *rollout.deployment).then(write), wake_at)
}

fn counts(rollout: &Rollout, before: &DeploymentStatus) -> DeploymentStatus {
    // The server leaves zeros out, and the two must compare equal when nothing has changed.
    let nonzero = |count: i64| (count > 0).then(|| narrow(count));
    DeploymentStatus {
        observed_generation: rollout.deployment.metadata.generation,
        replicas: nonzero(rollout.total(ReplicaSet::replicas)),
        updated_replicas: nonzero(rollout.new.map_or(0, ReplicaSet::replicas)),
        ready_replicas: nonzero(rollout.total(ReplicaSet::ready)),
        available_replicas: nonzero(rollout.total(ReplicaSet::available)),
        unavailable_replicas: nonzero(rollout.total(ReplicaSet::size) - rollout.total(ReplicaSet::available)),
        terminating_replicas: Some(narrow(rollout.total(ReplicaSet::terminating))),
        collision_count: before.collision_count,
        conditions: None,
    }
}

fn has_advanced(before: &DeploymentStatus, after: &DeploymentStatus) -> bool {
    let outdated =
        |status: &DeploymentStatus| status.replicas.unwrap_or(0).saturating_sub(status.updated_replicas.unwrap_or(0));
    after.updated_replicas > before.updated_replicas
        || after.ready_replicas > before.ready_replicas
        || after.available_replicas > before.available_replicas
        || outdated(after) < outdated(before)
}

/// `progressDeadlineSeconds`, whose largest value means none.
fn patience(rollout: &Rollout) -> Option<i32> {
    rollout.deployment.spec.progress_deadline_seconds.filter(|seconds| *seconds != i32::MAX)
}

struct Conditions {
    all: Vec<DeploymentCondition>,
    now: Timestamp,
}

impl Conditions {
    fn note_creation(&mut self, creation: &Creation) {
        match creation {
            Creation::Done { name } => {
                self.renew(PROGRESSING, "True", "NewReplicaSetCreated", &format!("Created new replica set {name:?}"));
            }
            Creation::Refused { name, error } => {
                let message = format!("Failed to create new replica set {name:?}: {error}");
                self.set(PROGRESSING, "False", "ReplicaSetCreateError", &message);
            }
            Creation::NotNeeded | Creation::Collided => {}
        }
    }

    fn note_availability(&mut self, rollout: &Rollout) {
        if rollout.total(ReplicaSet::available) >= rollout.min_available() {
            self.set(AVAILABLE, "True", "MinimumReplicasAvailable", "Deployment has minimum availability.");
        } else {
            self.set(
                AVAILABLE,
                "False",
                "MinimumReplicasUnavailable",
                "Deployment does not have minimum availability.",
            );
        }
    }

    fn note_progress(&mut self, rollout: &Rollout, has_advanced: bool) {
        if patience(rollout).is_none() {
            return self.remove(PROGRESSING);
        }
        // Pausing stops the deadline's clock, and resuming starts it afresh.
        match (rollout.is_paused(), self.reason(PROGRESSING), rollout.new) {
            (true, Some(TIMED_OUT), _) => return,
            (true, ..) => return self.set(PROGRESSING, "Unknown", PAUSED, "Deployment is paused"),
            (false, Some(PAUSED), _) => self.set(PROGRESSING, "Unknown", "DeploymentResumed", "Deployment is resumed"),
            (false, None, Some(new)) => {
                self.set(PROGRESSING, "True", "FoundNewReplicaSet", &format!("Found new replica set {:?}", new.name()));
            }
            _ => {}
        }

        // Pods that are added or lost after a rollout has finished do not start another.
        let all_are_new = rollout.old.iter().all(|old| old.replicas() == 0);
        let subject = match rollout.new {
            Some(new) => format!("ReplicaSet {:?}", new.name()),
            None => format!("Deployment {:?}", rollout.deployment.name()),
        };
        if all_are_new && self.reason(PROGRESSING) == Some(COMPLETE) {
            return;
        }
        if rollout.is_complete() {
            self.set(PROGRESSING, "True", COMPLETE, &format!("{subject} has successfully progressed."));
        } else if has_advanced {
            self.renew(PROGRESSING, "True", "ReplicaSetUpdated", &format!("{subject} is progressing."));
        } else if self.deadline(rollout).is_some_and(|deadline| deadline <= self.now) {
            self.set(PROGRESSING, "False", TIMED_OUT, &format!("{subject} has timed out progressing."));
        }
    }

    fn note_replica_failure(&mut self, rollout: &Rollout) {
        let Some(failure) = rollout.sets().rev().find_map(|set| condition::find(set.conditions(), REPLICA_FAILURE))
        else {
            return self.remove(REPLICA_FAILURE);
        };
        let [reason, message] = [&failure.reason, &failure.message].map(|text| text.as_deref().unwrap_or_default());
        self.set(REPLICA_FAILURE, failure.status(), reason, message);
    }

    /// When a rollout in progress will have stood still for too long.
    fn deadline(&self, rollout: &Rollout) -> Option<Timestamp> {
        if rollout.is_paused() || matches!(self.reason(PROGRESSING), Some(COMPLETE | TIMED_OUT)) {
            return None;
        }
        let last_progress = condition::find(&self.all, PROGRESSING)?.last_update_time.as_ref()?.0;
        // The stored time was rounded down, so a second more makes sure that the whole period has passed.
        Some(time::after(last_progress, i64::from(patience(rollout)?) + 1))
    }

    fn reason(&self, type_: &str) -> Option<&str> {
        condition::find(&self.all, type_)?.reason.as_deref()
    }

    /// Sets a condition, unless it already has this status for this reason.
    fn set(&mut self, type_: &str, status: &str, reason: &str, message: &str) {
        let old_status = condition::find(&self.all, type_).map(Condition::status);
        if old_status != Some(status) || self.reason(type_).unwrap_or_default() != reason {
            self.renew(type_, status, reason, message);
        }
    }

    /// Sets a condition and its update time. As upstream, the latest to be updated is listed last.
    fn renew(&mut self, type_: &str, status: &str, reason: &str, message: &str) {
        let text = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let now = Some(time::stamp(self.now));
        let new = DeploymentCondition {
            type_: text(type_),
            status: text(status),
            reason: text(reason),
            message: text(message),
            last_update_time: now.clone(),
            last_transition_time: now,
        };
        condition::set(&mut self.all, new);
        self.all.sort_by_key(|condition| condition.type_() == type_);
    }

    fn remove(&mut self, type_: &str) {
        self.all.retain(|condition| condition.type_() != type_);
    }
}
