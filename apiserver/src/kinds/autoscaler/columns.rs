//! What `kubectl get hpa` prints.

use k8s_openapi::api::autoscaling::v2::{
    HorizontalPodAutoscaler as Autoscaler, MetricSpec, MetricStatus, MetricTarget, MetricValueStatus,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::kinds::table::Printer;
use crate::kinds::zero::Items;

const UNKNOWN: &str = "<unknown>";
const METRICS_SHOWN: usize = 2;

pub const COLUMNS: &[Printer<Autoscaler>] = &[
    Printer::NAME,
    Printer::<Autoscaler>::text("Reference", "What it scales.", |autoscaler, _| {
        let target = &autoscaler.spec.scale_target_ref;
        format!("{}/{}", target.kind, target.name).into()
    }),
    Printer::text("Targets", "Each metric's value and target.", |autoscaler, _| targets(autoscaler).into()),
    Printer::<Autoscaler>::text("MinPods", "The fewest replicas it asks for.", |autoscaler, _| {
        autoscaler.spec.min_replicas.unwrap_or(1).to_string().into()
    }),
    Printer::<Autoscaler>::integer("MaxPods", "The most replicas it asks for.", |autoscaler, _| {
        autoscaler.spec.max_replicas.into()
    }),
    Printer::<Autoscaler>::integer("Replicas", "The replicas that it last saw.", |autoscaler, _| {
        autoscaler.status.as_ref().and_then(|status| status.current_replicas).unwrap_or(0).into()
    }),
    Printer::AGE,
];

fn targets(autoscaler: &Autoscaler) -> String {
    let metrics = autoscaler.spec.metrics.items();
    let statuses = autoscaler.status.as_ref().map(|status| status.current_metrics.items()).unwrap_or_default();
    let cell = |(index, metric)| comparison(metric, statuses.get(index)).unwrap_or_else(|| "<unknown type>".into());
    let shown = metrics.iter().enumerate().take(METRICS_SHOWN).map(cell).collect::<Vec<_>>().join(", ");
    match metrics.len().saturating_sub(METRICS_SHOWN) {
        0 => shown,
        rest => format!("{shown} + {rest} more..."),
    }
}

fn comparison(metric: &MetricSpec, status: Option<&MetricStatus>) -> Option<String> {
    let current = |read: fn(&MetricStatus) -> Option<&MetricValueStatus>| status.and_then(read);
    Some(match metric.type_.as_str() {
        "Resource" => {
            let source = metric.resource.as_ref()?;
            usage(&source.name, &source.target, current(|it| Some(&it.resource.as_ref()?.current)))
        }
        "ContainerResource" => {
            let source = metric.container_resource.as_ref()?;
            usage(&source.name, &source.target, current(|it| Some(&it.container_resource.as_ref()?.current)))
        }
        "Pods" => average(&metric.pods.as_ref()?.target, current(|it| Some(&it.pods.as_ref()?.current))),
        "Object" => total(&metric.object.as_ref()?.target, current(|it| Some(&it.object.as_ref()?.current))),
        "External" => total(&metric.external.as_ref()?.target, current(|it| Some(&it.external.as_ref()?.current))),
        _ => return None,
    })
}

fn usage(resource: &str, target: &MetricTarget, current: Option<&MetricValueStatus>) -> String {
    let Some(wanted) = target.average_utilization else { return format!("{resource}: {}", average(target, current)) };
    let current = current.and_then(|current| current.average_utilization).map(|percent| format!("{percent}%"));
    format!("{resource}: {}/{wanted}%", current.as_deref().unwrap_or(UNKNOWN))
}

fn average(target: &MetricTarget, current: Option<&MetricValueStatus>) -> String {
    fraction(current.and_then(|current| current.average_value.as_ref()), target.average_value.as_ref())
}

fn total(target: &MetricTarget, current: Option<&MetricValueStatus>) -> String {
    match target.average_value {
        Some(_) => format!("{} (avg)", average(target, current)),
        None => fraction(current.and_then(|current| current.value.as_ref()), target.value.as_ref()),
    }
}

fn fraction(current: Option<&Quantity>, target: Option<&Quantity>) -> String {
    [current, target].map(|amount| amount.map_or(UNKNOWN, |amount| amount.0.as_str())).join("/")
}
