//! Rolling back at the request of an annotation. `kubectl rollout undo` patches the template itself instead.

use coracle_api::ObjectExt;

use super::rollout::Rollout;
use super::{revision, template};
use crate::kind::Target;
use crate::plan::{Action, Event, Request};

/// Names the revision to return to, or with 0 the one before the latest.
pub const ROLLBACK_TO: &str = "deprecated.deployment.rollback.to";

/// The one write that answers the request and removes it, if there is a request.
pub fn answer(rollout: &Rollout) -> Option<Action> {
    let deployment = rollout.deployment;
    let asked: i64 = deployment.annotation(ROLLBACK_TO)?.parse().ok()?;
    let set = match asked {
        0 => rollout.old.iter().copied().filter(|set| revision::of(set) > 0).max_by_key(|set| revision::of(set)),
        number => rollout.sets().find(|set| revision::of(set) == number),
    };

    let (about, name, mut answered) = (Target::of(deployment), deployment.name(), deployment.clone());
    let annotations = answered.metadata.annotations.get_or_insert_default();
    annotations.remove(ROLLBACK_TO);
    let event = match set {
        None => {
            let what = if asked == 0 { "last revision" } else { "the revision to rollback to" };
            Event::warning(about, "DeploymentRollbackRevisionNotFound", format!("Unable to find {what}."))
        }
        Some(set) if template::is_current(deployment, set) => {
            let message = format!("The rollback revision contains the same template as current deployment {name:?}");
            Event::warning(about, "DeploymentRollbackTemplateUnchanged", message)
        }
        Some(set) => {
            annotations.retain(|key, _| !revision::is_inherited(key));
            annotations.extend(set.annotations().clone().into_iter().filter(|(key, _)| revision::is_inherited(key)));
            answered.spec.template = template::of_set(set);
            let message = format!("Rolled back deployment {name:?} to revision {}", revision::of(set));
            Event::normal(about, "DeploymentRollback", message)
        }
    };
    Some(Request::replace(&answered).because(format!("its annotation asks for revision {asked}")).on_success(event))
}
