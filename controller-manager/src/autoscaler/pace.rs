//! How fast a recommendation is followed: stabilisation against flapping, then limits on the step.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::autoscaling::v2::{HPAScalingPolicy, HPAScalingRules, HorizontalPodAutoscalerSpec as Spec};

use super::AutoscalerSettings;

/// The longest `periodSeconds` that validation allows.
const LONGEST_PERIOD: Duration = Duration::from_secs(1800);

/// Whether less than `period` passes from `start` to `end`.
pub fn is_within(start: Timestamp, period: Duration, end: Timestamp) -> bool {
    Duration::try_from(end.duration_since(start)).ok().is_none_or(|passed| passed < period)
}

fn seconds(count: i32) -> Duration {
    Duration::from_secs(count.try_into().unwrap_or(0))
}

/// What one autoscaler has recommended and done of late. As upstream, it is in memory only.
#[derive(Clone, Debug, Default)]
pub struct History {
    recommendations: Vec<(Timestamp, i32)>,
    /// Replicas added or, if negative, removed.
    changes: Vec<(Timestamp, i64)>,
}

/// What kept a count from being the recommended one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Minimum,
    Maximum,
    RateUp,
    RateDown,
}

impl History {
    /// A new history takes the present size for a recommendation, so a restart delays scaling down, never hastens it.
    pub fn begin(&mut self, current: i32, now: Timestamp) {
        if self.recommendations.is_empty() {
            self.recommendations.push((now, current));
        }
    }

    pub fn record_change(&mut self, from: i32, to: i32, now: Timestamp) {
        self.changes.retain(|(at, _)| is_within(*at, LONGEST_PERIOD, now));
        self.changes.push((now, i64::from(to) - i64::from(from)));
    }

    /// Records `recommended`, and gives the count that recent recommendations agree on.
    pub fn stabilize(
        &mut self,
        spec: &Spec,
        current: i32,
        recommended: i32,
        settings: &AutoscalerSettings,
        now: Timestamp,
    ) -> i32 {
        let window = |rules: &Option<HPAScalingRules>| rules.as_ref()?.stabilization_window_seconds.map(seconds);
        let behavior = spec.behavior.as_ref();
        let up = behavior.and_then(|behavior| window(&behavior.scale_up)).unwrap_or_default();
        let down = behavior.and_then(|it| window(&it.scale_down)).unwrap_or(settings.downscale_stabilization);

        self.recommendations.retain(|(at, _)| is_within(*at, up.max(down), now));
        let recent = |window| self.recommendations.iter().filter(move |(at, _)| is_within(*at, window, now));
        let lowest = recent(up).fold(recommended, |lowest, (_, count)| lowest.min(*count));
        let highest = recent(down).fold(recommended, |highest, (_, count)| highest.max(*count));
        self.recommendations.push((now, recommended));
        // Without a behavior, a past peak is not only held but still climbed towards.
        if behavior.is_some() { current.clamp(lowest, highest) } else { highest }
    }

    /// The count nearest to `wanted` that the spec allows now.
    pub fn limit(&self, spec: &Spec, current: i32, wanted: i32, now: Timestamp) -> (i32, Option<Limit>) {
        let (floor, ceiling) = match &spec.behavior {
            None => (0, current.saturating_mul(2).max(4)),
            Some(behavior) => (
                self.reach(behavior.scale_down.as_ref(), -1, current, now),
                self.reach(behavior.scale_up.as_ref(), 1, current, now),
            ),
        };
        let (fewest, most) = (spec.min_replicas.unwrap_or(1), spec.max_replicas);
        let (floor, below) = if floor > fewest { (floor, Limit::RateDown) } else { (fewest, Limit::Minimum) };
        let (ceiling, above) = if ceiling < most { (ceiling, Limit::RateUp) } else { (most, Limit::Maximum) };
        match wanted {
            _ if wanted < floor => (floor, Some(below)),
            _ if wanted > ceiling => (ceiling, Some(above)),
            _ => (wanted, None),
        }
    }

    /// The furthest count that `rules` allow in a `direction` of 1 or -1.
    fn reach(&self, rules: Option<&HPAScalingRules>, direction: i32, current: i32, now: Timestamp) -> i32 {
        let step = |policy: &HPAScalingPolicy| {
            let recent = self.changes.iter().filter(|(at, _)| is_within(*at, seconds(policy.period_seconds), now));
            let start = f64::from(current) - recent.map(|(_, change)| *change).sum::<i64>() as f64;
            let value = f64::from(policy.value) * f64::from(direction);
            // In floating point, as upstream, so that the two round alike.
            let end = if policy.type_ == "Percent" { start * (1.0 + value / 100.0) } else { start + value };
            let step = if direction > 0 { end.ceil() - f64::from(current) } else { f64::from(current) - end.floor() };
            (step as i32).max(0)
        };
        let steps = rules.into_iter().flat_map(|rules| rules.policies.iter().flatten()).map(step);
        let chosen = match rules.and_then(|rules| rules.select_policy.as_deref()) {
            Some("Disabled") => Some(0),
            Some("Min") => steps.min(),
            _ => steps.max(),
        };
        current.saturating_add(chosen.unwrap_or(i32::MAX) * direction)
    }
}
