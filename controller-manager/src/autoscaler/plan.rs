//! What one look at an autoscaler's metrics leads to.

use std::cmp::Ordering;
use std::sync::Arc;

use coracle_api::selector::Selector;
use coracle_api::{ObjectExt, time};
use jiff::Timestamp;
use k8s_openapi::api::autoscaling::v1::Scale;
use k8s_openapi::api::autoscaling::v2::MetricStatus;
use k8s_openapi::api::core::v1::Pod;

use super::metric::{Failure, Metric};
use super::pace::History;
use super::proposal::{Calculator, Reading};
use super::report::{ABLE_TO_SCALE, Report, SCALING_ACTIVE};
use super::{Autoscaler, AutoscalerSettings, target};

#[derive(Clone, Default)]
pub struct Observed {
    pub scale: Scale,
    /// Those that the scale's selector matches.
    pub pods: Vec<Arc<Pod>>,
    /// The name of another autoscaler that has some of these pods.
    pub rival: Option<String>,
    /// One for each of the spec's metrics.
    pub readings: Vec<Result<Reading, String>>,
}

pub struct Plan {
    /// Once it has been tried, [`conclude`] completes the report.
    pub rescale: Option<Rescale>,
    pub report: Report,
}

#[derive(Debug, PartialEq)]
pub struct Rescale {
    pub from: i32,
    pub to: i32,
    pub reason: String,
}

impl Observed {
    pub fn replicas(&self) -> i32 {
        target::replicas(&self.scale)
    }

    fn selector_text(&self) -> &str {
        self.scale.status.as_ref().and_then(|status| status.selector.as_deref()).unwrap_or_default()
    }

    /// The selector, or the reason and message of an event about why there is none.
    pub fn selector(&self) -> Result<Selector, (&'static str, String)> {
        match self.selector_text().parse::<Selector>() {
            Ok(selector) if selector.is_empty() => Err(("SelectorRequired", "selector is required".to_owned())),
            Ok(selector) => Ok(selector),
            Err(error) => {
                let problem = "couldn't convert selector into a corresponding internal selector object";
                Err(("InvalidSelector", format!("{problem}: {error}")))
            }
        }
    }
}

pub fn without_scale(autoscaler: &Autoscaler, why: &str, now: Timestamp) -> Report {
    let mut report = Report::new(autoscaler, now);
    report.warn("FailedGetScale", why);
    let message = format!("the HPA controller was unable to get the target's current scale: {why}");
    report.set(ABLE_TO_SCALE, false, "FailedGetScale", message);
    report
}

pub fn plan(
    autoscaler: &Autoscaler,
    observed: &Observed,
    history: &mut History,
    settings: &AutoscalerSettings,
    now: Timestamp,
) -> Plan {
    let (spec, current) = (&autoscaler.spec, observed.replicas());
    let mut report = Report::new(autoscaler, now);
    let found = "the HPA controller was able to get the target's current scale";
    report.set(ABLE_TO_SCALE, true, "SucceededGetScale", found);
    report.status.observed_generation = autoscaler.metadata.generation;
    report.status.current_replicas = Some(current).filter(|count| *count != 0);
    report.status.current_metrics = None;
    if current > 0 && report.is_scaled_to_zero() {
        report.set_scaled_to_zero(false);
    }
    history.begin(current, now);

    let fewest = spec.min_replicas.unwrap_or(1);
    let (desired, reason) = if current == 0 && !report.is_scaled_to_zero() {
        let message = "scaling is disabled since the replica count of the target is zero";
        report.set(SCALING_ACTIVE, false, "ScalingDisabled", message);
        (0, String::new())
    } else if current > spec.max_replicas {
        (spec.max_replicas, "Current number of replicas above Spec.MaxReplicas".to_owned())
    } else if current < fewest {
        (fewest, "Current number of replicas below Spec.MinReplicas".to_owned())
    } else {
        let calculator = Calculator::new(autoscaler, observed, settings, now);
        let recommendation = check_selector(autoscaler, observed, &mut report)
            .and_then(|()| recommend(autoscaler, observed, &calculator, &mut report));
        let (recommended, metric) = match recommendation {
            Ok(recommendation) => recommendation,
            Err(why) => {
                report.warn("FailedComputeMetricsReplicas", why);
                return Plan { rescale: None, report };
            }
        };
        let stabilized = history.stabilize(spec, current, recommended, settings, now);
        report.set_stabilized(recommended, stabilized);
        let (desired, limit) = history.limit(spec, current, stabilized, now);
        report.set_limited(limit);
        let reason = match recommended.cmp(&current) {
            Ordering::Greater => format!("{metric} above target"),
            Ordering::Less => "All metrics below target".to_owned(),
            Ordering::Equal => String::new(),
        };
        (desired, reason)
    };

    if desired == current {
        report.status.desired_replicas = current;
    } else if desired == 0 {
        report.set_scaled_to_zero(true);
    }
    Plan { rescale: (desired != current).then_some(Rescale { from: current, to: desired, reason }), report }
}

/// Completes a plan's report with the `outcome` of its rescale.
pub fn conclude(
    autoscaler: &Autoscaler,
    report: &mut Report,
    Rescale { from, to, reason }: &Rescale,
    outcome: Result<(), String>,
    history: &mut History,
    now: Timestamp,
) {
    if let Err(why) = outcome {
        report.warn("FailedRescale", format!("New size: {to}; reason: {reason}; error: {why}"));
        let message = format!("the HPA controller was unable to update the target scale: {why}");
        return report.set(ABLE_TO_SCALE, false, "FailedUpdateScale", message);
    }
    report.announce("SuccessfulRescale", format!("New size: {to}; reason: {reason}"));
    let message = format!("the HPA controller was able to update the target scale to {to}");
    report.set(ABLE_TO_SCALE, true, "SucceededRescale", message);
    report.set_scaled_to_zero(*to == 0);
    (report.status.desired_replicas, report.status.last_scale_time) = (*to, Some(time::stamp(now)));
    if autoscaler.spec.behavior.is_some() {
        history.record_change(*from, *to, now);
    }
}

fn check_selector(autoscaler: &Autoscaler, observed: &Observed, report: &mut Report) -> Result<(), String> {
    let (reason, why) = match (observed.selector(), &observed.rival) {
        (Ok(_), None) => return Ok(()),
        (Err(problem), _) => problem,
        (Ok(_), Some(rival)) => {
            let (namespace, selector) = (autoscaler.namespace(), observed.selector_text());
            let both = format!("[{namespace}/{} {namespace}/{rival}]", autoscaler.name());
            let why = format!("pods by selector {selector} are controlled by more than one HPA (e.g. {both})");
            ("AmbiguousSelector", why)
        }
    };
    report.warn(reason, &why);
    match reason {
        "SelectorRequired" => {
            report.set(SCALING_ACTIVE, false, "InvalidSelector", "the HPA target's scale is missing a selector");
        }
        _ => report.set(SCALING_ACTIVE, false, reason, &why),
    }
    Err(why)
}

/// The highest count that any metric asks for, and that metric's title.
fn recommend(
    autoscaler: &Autoscaler,
    observed: &Observed,
    calculator: &Calculator,
    report: &mut Report,
) -> Result<(i32, String), String> {
    let (mut highest, mut failures) = (None, Vec::new());
    for (spec, reading) in autoscaler.spec.metrics.iter().flatten().zip(&observed.readings) {
        let outcome = Metric::of(spec).ok_or_else(|| unknown_source(&spec.type_)).and_then(|metric| {
            let proposal = calculator.propose(&metric, reading).map_err(|why| metric.failure(why))?;
            Ok((proposal, metric.title()))
        });
        let status = match outcome {
            Ok((proposal, title)) => {
                if highest.as_ref().is_none_or(|(replicas, _)| proposal.replicas > *replicas) {
                    highest = Some((proposal.replicas, title));
                }
                proposal.status
            }
            Err(failure) => {
                report.warn(failure.reason, &failure.message);
                failures.push(failure);
                // Statuses are matched to metrics by position.
                MetricStatus::default()
            }
        };
        report.status.current_metrics.get_or_insert_default().push(status);
    }
    // A metric that cannot be read might have asked for more, so the others may add pods but not remove them.
    if let Some((replicas, title)) = highest.filter(|(it, _)| failures.is_empty() || *it >= observed.replicas()) {
        let message = format!("the HPA was able to successfully calculate a replica count from {title}");
        report.set(SCALING_ACTIVE, true, "ValidMetricFound", message);
        return Ok((replicas, title));
    }
    let Failure { reason, message, summary } = failures.first().ok_or("the autoscaler has no metrics")?;
    report.set(SCALING_ACTIVE, false, reason, format!("the HPA was unable to compute the replica count: {message}"));
    let (invalid, all) = (failures.len(), observed.readings.len());
    Err(format!("invalid metrics ({invalid} invalid out of {all}), first error is: {summary}"))
}

fn unknown_source(type_: &str) -> Failure {
    let message = format!("unknown metric source type {type_:?}");
    Failure { reason: "InvalidMetricSourceType", summary: message.clone(), message }
}
