//! Asks the three metrics APIs: `metrics.k8s.io`, `custom.metrics.k8s.io` and `external.metrics.k8s.io`.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use coracle_api::selector::Selector;
use coracle_api::{ObjectExt, duration};
use coracle_component::client::{Client, List, Request, Resource};
use http::Method;
use jiff::Timestamp;
use k8s_openapi::api::autoscaling::v2::{CrossVersionObjectReference as Reference, MetricIdentifier};
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as Text;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

use super::Autoscaler;
use super::metric::{self, Metric, Source};
use super::pod::Sample;
use super::proposal::Reading;
use super::target::{self, Kinds};

/// An adapter that hangs must not keep the other metrics, or other autoscalers, waiting for long.
const PATIENCE: Duration = Duration::from_secs(10);
const CUSTOM_GROUP: &str = "custom.metrics.k8s.io";

#[derive(Deserialize)]
struct PodUsage {
    metadata: ObjectMeta,
    timestamp: Option<Time>,
    window: Option<String>,
    containers: Option<Vec<ContainerUsage>>,
}

#[derive(Deserialize)]
struct ContainerUsage {
    name: String,
    usage: Option<BTreeMap<String, Text>>,
}

/// An item of either version of the custom API, or of the external one.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Figure {
    #[serde(default)]
    described_object: ObjectReference,
    value: Text,
}

impl Figure {
    fn amount(&self) -> Result<i64, String> {
        metric::milli(&self.value).ok_or_else(|| format!("the value {:?} is not a quantity", self.value.0))
    }
}

/// A user's text as one segment of a path.
pub fn segment(text: &str) -> PercentEncode<'_> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, ESCAPED)
}

/// A reading for each of the autoscaler's metrics, given the selector of its `pods`.
pub async fn read(
    client: &Client,
    kinds: &Kinds,
    autoscaler: &Autoscaler,
    pods: &Selector,
) -> Vec<Result<Reading, String>> {
    let (namespace, pods) = (autoscaler.namespace(), pods.to_string());
    let reader = Reader { client, kinds, namespace, pods, usage: OnceCell::new() };
    let mut readings = Vec::new();
    for spec in autoscaler.spec.metrics.iter().flatten() {
        readings.push(match Metric::of(spec) {
            Some(metric) => reader.read(metric.source).await,
            None => Err("no API serves such a metric".to_owned()),
        });
    }
    readings
}

struct Reader<'a> {
    client: &'a Client,
    kinds: &'a Kinds,
    namespace: &'a str,
    pods: String,
    /// One request serves every resource and container.
    usage: OnceCell<Result<Vec<PodUsage>, String>>,
}

impl Reader<'_> {
    async fn read(&self, source: Source<'_>) -> Result<Reading, String> {
        let namespace = self.namespace;
        let (reading, subject) = match source {
            Source::Resource { name, container } => {
                (self.of_resource(name, container).await, format!("metrics for resource {name}"))
            }
            Source::Pods(metric) => (self.of_pods(metric).await, format!("metric {}", metric.name)),
            Source::Object(object, metric) => (
                self.of_object(object, metric).await,
                format!("metric {} on {} {namespace}/{}", metric.name, object.kind, object.name),
            ),
            Source::External(metric) => (
                self.external(metric).await,
                format!("external metric {namespace}/{}/{}", metric.name, metric::series_text(metric)),
            ),
        };
        reading.map_err(|why| format!("unable to get {subject}: {why}"))
    }

    async fn of_resource(&self, resource: &str, container: Option<&str>) -> Result<Reading, String> {
        let request = self.get("metrics.k8s.io/v1beta1", "pods").query("labelSelector", &self.pods);
        let mut samples = HashMap::new();
        for pod in self.usage.get_or_init(|| items("resource", request)).await.as_ref()? {
            let name = pod.metadata.name.clone().unwrap_or_default();
            let counted = pod.containers.iter().flatten().filter(|it| container.is_none_or(|wanted| it.name == wanted));
            let amounts: Option<Vec<_>> = counted.map(|it| metric::milli(it.usage.as_ref()?.get(resource)?)).collect();
            match (amounts.as_deref(), container) {
                (Some([]), Some(wanted)) => {
                    let missing =
                        format!("container {wanted} not present in metrics for pod {}/{name}", self.namespace);
                    return Err(format!("failed to get container metrics: {missing}"));
                }
                // A sum that lacks a container would understate the pod.
                (Some([]) | None, _) => {}
                (Some(amounts), _) => {
                    let window = pod.window.as_deref().and_then(|text| duration::parse(text).ok()).unwrap_or_default();
                    let since = pod.timestamp.as_ref().and_then(|end| end.0.checked_sub(window).ok());
                    let amount = amounts.iter().copied().fold(0, i64::saturating_add);
                    samples.insert(name, Sample { amount, since: since.unwrap_or(Timestamp::MIN) });
                }
            }
        }
        Ok(Reading::OfPods(samples))
    }

    async fn of_pods(&self, metric: &MetricIdentifier) -> Result<Reading, String> {
        let sample = |figure: Figure| {
            let sample = Sample { amount: figure.amount()?, since: Timestamp::MIN };
            Ok((figure.described_object.name.unwrap_or_default(), sample))
        };
        let figures = self.custom("pods/*", metric, &self.pods).await?;
        figures.into_iter().map(sample).collect::<Result<_, _>>().map(Reading::OfPods)
    }

    async fn of_object(&self, object: &Reference, metric: &MetricIdentifier) -> Result<Reading, String> {
        let subject = match (target::group(object), object.kind.as_str()) {
            // Whatever name is given, an autoscaler sees only its own namespace.
            ("", "Namespace") => "metrics".to_owned(),
            (group, _) => {
                let resource = format!("{}.{group}", self.kinds.find(self.client, object).await?.plural);
                format!("{}/{}", segment(resource.trim_end_matches('.')), segment(&object.name))
            }
        };
        match self.custom(&subject, metric, "").await?.as_slice() {
            [figure] => figure.amount().map(Reading::Single),
            all => Err(format!(
                "the custom metrics API server returned {} results when we asked for exactly one",
                all.len()
            )),
        }
    }

    async fn custom(&self, subject: &str, metric: &MetricIdentifier, labels: &str) -> Result<Vec<Figure>, String> {
        let series = metric::series(metric).map_err(|error| error.to_string())?.to_string();
        let unable = |why: String| format!("unable to fetch metrics from custom metrics API: {why}");
        let versions = target::api_versions(self.client, CUSTOM_GROUP).await.map_err(|it| unable(it.to_string()))?;
        let version = versions.iter().find(|version| version.ends_with("/v1beta2") || version.ends_with("/v1beta1"));
        let version = version.ok_or_else(|| unable(format!("no custom metrics API ({CUSTOM_GROUP}) registered")))?;
        let request = self.get(version, &format!("{subject}/{}", segment(&metric.name)));
        items("custom", request.query("labelSelector", labels).query("metricLabelSelector", &series)).await
    }

    async fn external(&self, metric: &MetricIdentifier) -> Result<Reading, String> {
        let series = metric::series(metric).map_err(|error| error.to_string())?.to_string();
        let request = self.get("external.metrics.k8s.io/v1beta1", &segment(&metric.name).to_string());
        let figures: Vec<Figure> = items("external", request.query("labelSelector", &series)).await?;
        figures.iter().try_fold(0_i64, |sum, figure| Ok(sum.saturating_add(figure.amount()?))).map(Reading::Single)
    }

    /// `rest` is what follows the namespace in the path, already escaped.
    fn get(&self, api_version: &str, rest: &str) -> Request<'_> {
        let resource = Resource { api_version: api_version.to_owned().into(), plural: rest.to_owned().into() };
        self.client.request(Method::GET, resource.collection_path(self.namespace))
    }
}

/// At least one item.
async fn items<T: DeserializeOwned>(api: &str, request: Request<'_>) -> Result<Vec<T>, String> {
    let why = match tokio::time::timeout(PATIENCE, request.send::<List<T>>()).await {
        Ok(Ok(list)) if list.items.is_empty() => return Err(format!("no metrics returned from {api} metrics API")),
        Ok(Ok(list)) => return Ok(list.items),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("no answer within {PATIENCE:?}"),
    };
    Err(format!("unable to fetch metrics from {api} metrics API: {why}"))
}
