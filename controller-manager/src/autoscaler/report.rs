//! What an autoscaler tells its user: a status with conditions, and events.

use std::cmp::Ordering;

use coracle_api::{condition, time};
use jiff::Timestamp;
use k8s_openapi::api::autoscaling::v2::{HorizontalPodAutoscalerCondition, HorizontalPodAutoscalerStatus};

use super::Autoscaler;
use super::pace::Limit;
use crate::kind::Target;
use crate::plan::Event;

pub const ABLE_TO_SCALE: &str = "AbleToScale";
pub const SCALING_ACTIVE: &str = "ScalingActive";
const SCALING_LIMITED: &str = "ScalingLimited";
/// Tells a workload that its autoscaler put to sleep from one that a user switched off.
const SCALED_TO_ZERO: &str = "ScaledToZero";

pub struct Report {
    pub status: HorizontalPodAutoscalerStatus,
    pub events: Vec<Event>,
    /// So that a condition which is set twice, and ends as it began, keeps its transition time.
    earlier: Vec<HorizontalPodAutoscalerCondition>,
    about: Target,
    generation: Option<i64>,
    now: Timestamp,
}

impl Report {
    pub fn new(autoscaler: &Autoscaler, now: Timestamp) -> Self {
        let status = autoscaler.status.clone().unwrap_or_default();
        let (earlier, generation) = (status.conditions.clone().unwrap_or_default(), autoscaler.metadata.generation);
        Self { status, events: Vec::new(), earlier, about: Target::of(autoscaler), generation, now }
    }

    pub fn set(&mut self, type_: &str, holds: bool, reason: &str, message: impl Into<String>) {
        let status = condition::status(holds);
        let unchanged = self.earlier.iter().find(|old| old.type_ == type_ && old.status == status);
        let since = unchanged.and_then(|old| old.last_transition_time.clone());
        let new = HorizontalPodAutoscalerCondition {
            type_: type_.into(),
            status,
            reason: Some(reason.into()),
            message: Some(message.into()),
            last_transition_time: Some(since.unwrap_or(time::stamp(self.now))),
            observed_generation: self.generation,
        };
        let conditions = self.status.conditions.get_or_insert_default();
        match conditions.iter_mut().find(|old| old.type_ == type_) {
            Some(old) => *old = new,
            None => conditions.push(new),
        }
    }

    pub fn announce(&mut self, reason: &'static str, message: impl Into<String>) {
        self.events.push(Event::normal(self.about.clone(), reason, message));
    }

    pub fn warn(&mut self, reason: &'static str, message: impl Into<String>) {
        self.events.push(Event::warning(self.about.clone(), reason, message));
    }

    pub fn is_scaled_to_zero(&self) -> bool {
        self.status.conditions.iter().flatten().any(|it| it.type_ == SCALED_TO_ZERO && it.status == "True")
    }

    pub fn set_scaled_to_zero(&mut self, holds: bool) {
        let (reason, message) = match holds {
            true => ("ScaledToZero", "the HPA controller scaled the workload to zero"),
            false => ("NotScaledToZero", "the HPA controller did not scale the workload to zero"),
        };
        self.set(SCALED_TO_ZERO, holds, reason, message);
    }

    pub fn set_stabilized(&mut self, recommended: i32, stabilized: i32) {
        let (reason, message) = match stabilized.cmp(&recommended) {
            Ordering::Equal => ("ReadyForNewScale", "recommended size matches current size"),
            Ordering::Less => (
                "ScaleUpStabilized",
                "recent recommendations were lower than current one, applying the lowest recent recommendation",
            ),
            Ordering::Greater => (
                "ScaleDownStabilized",
                "recent recommendations were higher than current one, applying the highest recent recommendation",
            ),
        };
        self.set(ABLE_TO_SCALE, true, reason, message);
    }

    pub fn set_limited(&mut self, limit: Option<Limit>) {
        let (reason, message) = match limit {
            None => ("DesiredWithinRange", "count is within the acceptable range"),
            Some(Limit::Minimum) => ("TooFewReplicas", "replica count is less than the minimum replica count"),
            Some(Limit::Maximum) => ("TooManyReplicas", "replica count is more than the maximum replica count"),
            Some(Limit::RateUp) => ("ScaleUpLimit", "replica count is increasing faster than the maximum scale rate"),
            Some(Limit::RateDown) => {
                ("ScaleDownLimit", "replica count is decreasing faster than the maximum scale rate")
            }
        };
        self.set(SCALING_LIMITED, limit.is_some(), reason, format!("the desired {message}"));
    }
}
