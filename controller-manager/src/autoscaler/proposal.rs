//! The replica count that one metric asks for: the pods there are, times how far the metric is from its target.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use coracle_api::resources::CPU;
use coracle_api::{ObjectExt, PodExt};
use jiff::Timestamp;
use k8s_openapi::api::autoscaling::v2::{HPAScalingRules, MetricStatus};

use super::metric::{Goal, Metric, Source};
use super::plan::Observed;
use super::pod::{self, Sample, Standing};
use super::{Autoscaler, AutoscalerSettings};

const NO_PODS: &str = "no pods returned by selector while calculating replica count";

/// What a metrics API says, in thousandths.
#[derive(Clone, Debug)]
pub enum Reading {
    /// By the pod's name.
    OfPods(HashMap<String, Sample>),
    Single(i64),
}

pub struct Proposal {
    pub replicas: i32,
    pub status: MetricStatus,
}

pub struct Calculator<'a> {
    observed: &'a Observed,
    settings: &'a AutoscalerSettings,
    /// The ratios of a metric to its target that are close enough to leave alone.
    tolerated: RangeInclusive<f64>,
    now: Timestamp,
}

/// Some pods, with the sums of what they use and request.
#[derive(Clone, Copy, Default)]
struct Load {
    pods: i128,
    used: i128,
    requested: i128,
}

impl Load {
    fn add(&mut self, used: i128, requested: i64) {
        (self.pods, self.used, self.requested) =
            (self.pods + 1, self.used + used, self.requested + i128::from(requested));
    }

    fn mean(self) -> i64 {
        self.used.checked_div(self.pods).and_then(|mean| mean.try_into().ok()).unwrap_or(i64::MAX)
    }

    fn percent(self) -> i32 {
        (self.used * 100).checked_div(self.requested).and_then(|percent| percent.try_into().ok()).unwrap_or(i32::MAX)
    }

    fn ratio(self, goal: Goal) -> f64 {
        match goal {
            Goal::Utilization(percent) => f64::from(self.percent()) / f64::from(percent),
            Goal::PerPod(amount) | Goal::Total(amount) => self.mean() as f64 / amount as f64,
        }
    }
}

/// The cast saturates, whatever a metric says.
fn round_up(replicas: f64) -> i32 {
    (replicas.ceil() as i32).max(0)
}

impl<'a> Calculator<'a> {
    pub fn new(
        autoscaler: &Autoscaler,
        observed: &'a Observed,
        settings: &'a AutoscalerSettings,
        now: Timestamp,
    ) -> Self {
        let behavior = autoscaler.spec.behavior.as_ref();
        let tolerance = |rules: Option<&HPAScalingRules>| {
            let own = rules.and_then(|rules| super::metric::milli(rules.tolerance.as_ref()?));
            own.map_or(settings.tolerance, |milli| milli as f64 / 1000.0)
        };
        let down = tolerance(behavior.and_then(|behavior| behavior.scale_down.as_ref()));
        let up = tolerance(behavior.and_then(|behavior| behavior.scale_up.as_ref()));
        Self { observed, settings, tolerated: 1.0 - down..=1.0 + up, now }
    }

    pub fn propose(&self, metric: &Metric, reading: &Result<Reading, String>) -> Result<Proposal, String> {
        let goal =
            metric.goal.ok_or("invalid metric source: neither a value target nor an average value target was set")?;
        let (replicas, amount) = match (reading.as_ref()?, goal) {
            (Reading::OfPods(samples), _) => return self.for_pods(metric, goal, samples),
            (&Reading::Single(total), Goal::PerPod(wanted)) => self.for_share(total, wanted),
            (&Reading::Single(total), Goal::Total(wanted)) => (self.for_total(total as f64 / wanted as f64)?, total),
            (Reading::Single(_), Goal::Utilization(_)) => return Err("only pods have a utilization".to_owned()),
        };
        Ok(Proposal { replicas, status: metric.status(amount, None) })
    }

    fn for_pods(&self, metric: &Metric, goal: Goal, samples: &HashMap<String, Sample>) -> Result<Proposal, String> {
        let pods = &self.observed.pods;
        let is_cpu = matches!(metric.source, Source::Resource { name: CPU, .. });
        let standings: Vec<_> =
            pods.iter().map(|it| pod::standing(it, samples.get(it.name()), is_cpu, self.settings, self.now)).collect();
        if pods.is_empty() {
            return Err(NO_PODS.to_owned());
        } else if !standings.iter().any(|standing| matches!(standing, Standing::Measured(_))) {
            return Err("did not receive metrics for targeted pods (pods might be unready)".to_owned());
        }
        let utilization_of = match (metric.source, goal) {
            (Source::Resource { name, container }, Goal::Utilization(_)) => Some((name, container)),
            _ => None,
        };
        let request = |pod| utilization_of.map_or(Ok(0), |(name, container)| pod::request(pod, name, container));
        let requests = pods.iter().map(|pod| request(pod)).collect::<Result<Vec<_>, _>>()?;
        let pods: Vec<_> = standings.into_iter().zip(requests).collect();

        let mut measured = Load::default();
        for &(standing, request) in &pods {
            if let Standing::Measured(amount) = standing {
                measured.add(amount.into(), request);
            }
        }
        if utilization_of.is_some() && measured.requested == 0 {
            return Err("no metrics returned matched known pods".to_owned());
        }
        let status = metric.status(measured.mean(), utilization_of.map(|_| measured.percent()));
        Ok(Proposal { replicas: self.with_doubt(measured, &pods, goal), status })
    }

    /// A pod without a figure is assumed to use whatever speaks against the change: nothing when the measured
    /// pods ask for more, and its full share when they ask for fewer. Only a change that survives this is made.
    fn with_doubt(&self, measured: Load, pods: &[(Standing, i64)], goal: Goal) -> i32 {
        let ratio = measured.ratio(goal);
        let mut assumed = measured;
        for &(standing, request) in pods {
            match (standing, goal) {
                (Standing::Starting | Standing::Unmeasured, _) if ratio > 1.0 => assumed.add(0, request),
                (Standing::Unmeasured, Goal::Utilization(percent)) if ratio < 1.0 => {
                    assumed.add(i128::from(request) * i128::from(percent.max(100)) / 100, request);
                }
                (Standing::Unmeasured, Goal::PerPod(amount)) if ratio < 1.0 => assumed.add(amount.into(), request),
                _ => {}
            }
        }
        let (current, cautious) = (self.observed.replicas(), assumed.ratio(goal));
        let replicas = round_up(cautious * assumed.pods as f64);
        let is_reversed = (ratio > 1.0 && (cautious < 1.0 || replicas < current))
            || (ratio < 1.0 && (cautious > 1.0 || replicas > current));
        if self.tolerated.contains(&cautious) || (assumed.pods > measured.pods && is_reversed) {
            current
        } else {
            replicas
        }
    }

    /// For a figure that the Ready pods bring down together, such as a latency.
    fn for_total(&self, ratio: f64) -> Result<i32, String> {
        let (current, pods) = (self.observed.replicas(), &self.observed.pods);
        if current == 0 {
            Ok(round_up(ratio))
        } else if self.tolerated.contains(&ratio) {
            Ok(current)
        } else if pods.is_empty() {
            Err(format!("unable to calculate ready pods: {NO_PODS}"))
        } else {
            Ok(round_up(ratio * pods.iter().filter(|pod| pod.phase() == "Running" && pod.is_ready()).count() as f64))
        }
    }

    /// For a figure that is divided among the pods, such as a queue's length. Gives the count and each pod's share.
    fn for_share(&self, total: i64, wanted: i64) -> (i32, i64) {
        let existing = self.observed.scale.status.as_ref().map_or(0, |status| status.replicas);
        let (total, wanted) = (total as f64, wanted as f64);
        let is_close = self.tolerated.contains(&(total / (wanted * f64::from(existing))));
        let share = (total / f64::from(existing.max(1))).ceil() as i64;
        (if is_close { existing } else { round_up(total / wanted) }, share)
    }
}
