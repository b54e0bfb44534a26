//! A StatefulSet's status: its pods, counted, and the two revisions that they are between.

use coracle_api::ObjectExt;
use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetStatus};

use super::roll::{self, Roll};
use crate::history::Versioned;
use crate::plan::{Action, Request};

/// The write that brings the status up to date, if it is not.
pub fn update(roll: &Roll) -> Option<Action> {
    let (set, pods) = (roll.set, || roll.pods.values());
    let (ready, updated) = (pods().filter(|pod| roll::is_ready(pod)).count(), roll.count_at(roll.update));
    let is_complete = [roll.pods.len(), ready, updated] == [roll.wanted.len(); 3];
    let current = if is_complete { roll.update } else { roll.current };

    let number = |count: usize| i32::try_from(count).unwrap_or(i32::MAX);
    // The server leaves these zeros out, and the two must compare equal when nothing has changed.
    let nonzero = |count: usize| (count != 0).then(|| number(count));
    let status = Some(StatefulSetStatus {
        replicas: number(roll.pods.len()),
        ready_replicas: nonzero(ready),
        available_replicas: Some(number(pods().filter(|pod| roll.is_available(pod)).count())),
        current_replicas: nonzero(roll.count_at(current)),
        updated_replicas: nonzero(updated),
        current_revision: Some(current.name().to_owned()),
        update_revision: Some(roll.update.name().to_owned()),
        collision_count: Some(set.collisions()),
        observed_generation: set.metadata.generation,
        conditions: set.status.as_ref().and_then(|status| status.conditions.clone()),
    });
    (status != set.status).then(|| {
        let set = StatefulSet { metadata: set.metadata.clone(), spec: set.spec.clone(), status };
        Request::replace_part(&set, "status").because("its pods or its spec changed")
    })
}
