//! Status conditions, which every kind spells as a type of its own with the same fields.

use k8s_openapi::api::apps::v1::{DeploymentCondition, ReplicaSetCondition};
use k8s_openapi::api::batch::v1::JobCondition;
use k8s_openapi::api::core::v1::{NamespaceCondition, NodeCondition, PodCondition};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

pub trait Condition {
    fn type_(&self) -> &str;
    fn status(&self) -> &str;
    fn last_transition_time(&mut self) -> &mut Option<Time>;
}

/// A string field, which some kinds require and others leave optional.
trait Text {
    fn text(&self) -> &str;
}

impl Text for String {
    fn text(&self) -> &str {
        self
    }
}

impl Text for Option<String> {
    fn text(&self) -> &str {
        self.as_deref().unwrap_or_default()
    }
}

macro_rules! conditions {
    ($($condition:ty),*) => {$(
        impl Condition for $condition {
            fn type_(&self) -> &str {
                self.type_.text()
            }

            fn status(&self) -> &str {
                self.status.text()
            }

            fn last_transition_time(&mut self) -> &mut Option<Time> {
                &mut self.last_transition_time
            }
        }
    )*};
}

conditions!(DeploymentCondition, JobCondition, NamespaceCondition, NodeCondition, PodCondition, ReplicaSetCondition);

/// A condition's `status` field for a fact that is known.
pub fn status(holds: bool) -> String {
    if holds { "True" } else { "False" }.to_owned()
}

pub fn find<'a, C: Condition>(conditions: &'a [C], type_: &str) -> Option<&'a C> {
    conditions.iter().find(|condition| condition.type_() == type_)
}

pub fn is_true<C: Condition>(conditions: &[C], type_: &str) -> bool {
    find(conditions, type_).is_some_and(|condition| condition.status() == "True")
}

/// Adds `new`, or replaces the condition of its type. The transition time moves only when the status does.
pub fn set<C: Condition>(conditions: &mut Vec<C>, mut new: C) {
    match conditions.iter_mut().find(|old| old.type_() == new.type_()) {
        Some(old) => {
            if old.status() == new.status() {
                *new.last_transition_time() = old.last_transition_time().take();
            }
            *old = new;
        }
        None => conditions.push(new),
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    fn ready(holds: bool, second: i64) -> PodCondition {
        let last_transition_time = Some(Time(Timestamp::from_second(second).unwrap()));
        PodCondition { type_: "Ready".into(), status: status(holds), last_transition_time, ..Default::default() }
    }

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let mut conditions = Vec::new();
        set(&mut conditions, ready(true, 1));
        set(&mut conditions, ready(true, 2));
        assert_eq!(conditions, [ready(true, 1)]);
        set(&mut conditions, ready(false, 3));
        assert_eq!(conditions, [ready(false, 3)]);
    }
}
