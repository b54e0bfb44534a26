//! One entry of `spec.metrics`, as what is measured and what it should be. Amounts are in thousandths.

use coracle_api::quantity::Quantity;
use coracle_api::resources::MEMORY;
use coracle_api::selector::{InvalidSelector, Selector};
use k8s_openapi::api::autoscaling::v2::{
    ContainerResourceMetricStatus, CrossVersionObjectReference, ExternalMetricStatus, MetricIdentifier, MetricSpec,
    MetricStatus, MetricValueStatus, ObjectMetricStatus, PodsMetricStatus, ResourceMetricStatus,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as Text;

pub struct Metric<'a> {
    pub source: Source<'a>,
    /// None if the target's fields do not suit the source.
    pub goal: Option<Goal>,
}

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Resource { name: &'a str, container: Option<&'a str> },
    Pods(&'a MetricIdentifier),
    Object(&'a CrossVersionObjectReference, &'a MetricIdentifier),
    External(&'a MetricIdentifier),
}

#[derive(Clone, Copy)]
pub enum Goal {
    /// A percentage of the pods' requests.
    Utilization(i32),
    PerPod(i64),
    Total(i64),
}

pub fn milli(amount: &Text) -> Option<i64> {
    amount.0.parse().ok().map(Quantity::milli)
}

/// Which series of a metric are meant.
pub fn series(metric: &MetricIdentifier) -> Result<Selector, InvalidSelector> {
    metric.selector.as_ref().map_or(Ok(Selector::default()), Selector::try_from)
}

pub fn series_text(metric: &MetricIdentifier) -> String {
    series(metric).ok().filter(|series| !series.is_empty()).map_or("nil".to_owned(), |series| series.to_string())
}

impl<'a> Metric<'a> {
    pub fn of(spec: &'a MetricSpec) -> Option<Self> {
        let (source, target) = match spec.type_.as_str() {
            "Resource" => {
                spec.resource.as_ref().map(|it| (Source::Resource { name: &it.name, container: None }, &it.target))
            }
            "ContainerResource" => (spec.container_resource.as_ref())
                .map(|it| (Source::Resource { name: &it.name, container: Some(&it.container) }, &it.target)),
            "Pods" => spec.pods.as_ref().map(|it| (Source::Pods(&it.metric), &it.target)),
            "Object" => spec.object.as_ref().map(|it| (Source::Object(&it.described_object, &it.metric), &it.target)),
            "External" => spec.external.as_ref().map(|it| (Source::External(&it.metric), &it.target)),
            _ => None,
        }?;
        let per_pod = target.average_value.as_ref().and_then(milli).map(Goal::PerPod);
        let total = target.value.as_ref().and_then(milli).map(Goal::Total);
        // As upstream, only an Object metric heeds its target's type. The others go by which amount is set.
        let goal = match (source, target.type_.as_str()) {
            (Source::Resource { .. }, _) => per_pod.or(target.average_utilization.map(Goal::Utilization)),
            (Source::Pods(_), _) | (Source::Object(..), "AverageValue") => per_pod,
            (Source::Object(..), "Value") => total,
            (Source::Object(..), _) => None,
            (Source::External(_), _) => per_pod.or(total),
        };
        Some(Self { source, goal })
    }

    /// What events and conditions call it.
    pub fn title(&self) -> String {
        match (self.source, self.goal) {
            (Source::Resource { name, container }, Some(Goal::Utilization(_))) => {
                let scope = if container.is_some() { " container" } else { "" };
                format!("{name}{scope} resource utilization (percentage of request)")
            }
            (Source::Resource { name, .. }, _) => format!("{name} resource"),
            (Source::Pods(metric), _) => format!("pods metric {}", metric.name),
            (Source::Object(object, metric), Some(Goal::Total(_))) => format!("{} metric {}", object.kind, metric.name),
            (Source::Object(_, metric) | Source::External(metric), _) => {
                format!("external metric {}({})", metric.name, series_text(metric))
            }
        }
    }

    pub fn failure(&self, why: String) -> Failure {
        let (reason, subject) = match self.source {
            Source::Resource { name, container: None } => ("FailedGetResourceMetric", format!("{name} resource")),
            Source::Resource { container: Some(container), .. } => {
                ("FailedGetContainerResourceMetric", format!("{container} container"))
            }
            Source::Pods(_) => ("FailedGetPodsMetric", "pods".to_owned()),
            Source::Object(..) => ("FailedGetObjectMetric", "object".to_owned()),
            Source::External(metric) => ("FailedGetExternalMetric", format!("{} external", metric.name)),
        };
        let message = match (self.source, self.goal) {
            (Source::Resource { name, .. }, Some(Goal::Utilization(_))) => {
                format!("failed to get {name} utilization: {why}")
            }
            (Source::Resource { name, .. }, Some(_)) => format!("failed to get {name} usage: {why}"),
            _ => why,
        };
        Failure { reason, summary: format!("failed to get {subject} metric value: {message}"), message }
    }

    /// Its entry in `status.currentMetrics`.
    pub fn status(&self, amount: i64, average_utilization: Option<i32>) -> MetricStatus {
        let is_memory = matches!(self.source, Source::Resource { name: MEMORY, .. });
        let amount = Some(Text::from(match amount % (1024 * 1000) {
            0 if is_memory => Quantity::from_bytes(amount / 1000),
            _ => Quantity::from_milli(amount),
        }));
        let current = match self.goal {
            Some(Goal::Total(_)) => MetricValueStatus { value: amount, ..Default::default() },
            _ => MetricValueStatus { average_value: amount, average_utilization, value: None },
        };
        let mut status = MetricStatus::default();
        let type_ = match self.source {
            Source::Resource { name, container: None } => {
                status.resource = Some(ResourceMetricStatus { name: name.into(), current });
                "Resource"
            }
            Source::Resource { name, container: Some(container) } => {
                let (name, container) = (name.into(), container.into());
                status.container_resource = Some(ContainerResourceMetricStatus { name, container, current });
                "ContainerResource"
            }
            Source::Pods(metric) => {
                status.pods = Some(PodsMetricStatus { metric: metric.clone(), current });
                "Pods"
            }
            Source::Object(object, metric) => {
                status.object =
                    Some(ObjectMetricStatus { described_object: object.clone(), metric: metric.clone(), current });
                "Object"
            }
            Source::External(metric) => {
                status.external = Some(ExternalMetricStatus { metric: metric.clone(), current });
                "External"
            }
        };
        MetricStatus { type_: type_.into(), ..status }
    }
}

/// Why a metric proposes nothing.
pub struct Failure {
    pub reason: &'static str,
    pub message: String,
    /// The message, after words that say which metric it is about.
    pub summary: String,
}
