//! What the apiserver adds to `/metrics`, under upstream's names. Every label's value comes from the registry or a
//! fixed list and never from a client, so the number of series is bounded.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use coracle_component::metrics::{self, Counter, Family, Gauge, Histogram};
use http::Method;
use http_body_util::BodyExt;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use crate::operation::{Operation, Verb};
use crate::server::Server;

type Labels = [(&'static str, Cow<'static, str>); 6];
type LabelsWithCode = (Labels, [(&'static str, u16); 1]);

/// Upstream's smallest is 5 ms, which here would hold nearly everything.
const SECONDS: [f64; 14] = [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.025, 0.05, 0.1, 0.4, 1.0, 5.0, 30.0, 60.0];

static REQUESTS: LazyLock<Family<LabelsWithCode, Counter>> =
    LazyLock::new(|| metrics::register("apiserver_request", "Requests answered", Family::default()));
static DURATIONS: LazyLock<Family<Labels, Histogram>> = LazyLock::new(|| {
    let family = Family::new_with_constructor((|| Histogram::new(SECONDS)) as fn() -> Histogram);
    metrics::register("apiserver_request_duration_seconds", "Time to answer a request other than a watch", family)
});
static WATCHES: LazyLock<Family<Labels, Gauge>> =
    LazyLock::new(|| metrics::register("apiserver_longrunning_requests", "Open watches", Family::default()));
pub static COMMITS: LazyLock<Histogram> = LazyLock::new(|| {
    let help = "Time to make one batch of writes durable";
    metrics::register("coracle_store_commit_duration_seconds", help, Histogram::new(SECONDS))
});

/// Records an answer. `operation` is `None` unless an authenticated caller asked for a resource that is served.
pub fn observe(method: &Method, operation: Option<&Operation>, took: Duration, response: Response) -> Response {
    let series = (labels(method, operation), [("code", response.status().as_u16())]);
    REQUESTS.get_or_create(&series).inc();
    if operation.is_none_or(|operation| operation.verb != Verb::Watch) {
        DURATIONS.get_or_create(&series.0).observe(took.as_secs_f64());
        return response;
    }
    let open = Open::among(WATCHES.get_or_create_owned(&series.0));
    response.map(|events| {
        Body::new(events.map_frame(move |frame| {
            // The body owns it, and so drops it however the watch ends.
            let _ = &open;
            frame
        }))
    })
}

fn labels(method: &Method, operation: Option<&Operation>) -> Labels {
    let verb = match operation.map(|operation| operation.verb) {
        Some(Verb::List) => "LIST",
        Some(Verb::Watch) => "WATCH",
        _ => ["GET", "POST", "PUT", "PATCH", "DELETE"].into_iter().find(|known| method == known).unwrap_or("other"),
    };
    let scope = match operation {
        None => "",
        Some(operation) if !operation.name.is_empty() || operation.verb == Verb::Create => "resource",
        Some(operation) if !operation.namespace.is_empty() => "namespace",
        Some(_) => "cluster",
    };
    let kind = operation.map(|operation| &operation.resource.kind);
    let [group, version, resource] =
        kind.map(|kind| [&kind.group, &kind.version, &kind.plural].map(String::clone)).unwrap_or_default();
    let subresource = operation.and_then(|operation| operation.subresource).map_or("", |part| part.name());
    [
        ("group", group.into()),
        ("resource", resource.into()),
        ("scope", scope.into()),
        ("subresource", subresource.into()),
        ("verb", verb.into()),
        ("version", version.into()),
    ]
}

/// Counts as one in a gauge for as long as it lives.
struct Open(Gauge);

impl Open {
    fn among(gauge: Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.0.dec();
    }
}

/// Reads the number of objects from the store when it is asked for, so that writes pay nothing for it.
pub struct ObjectCounts(pub Arc<Server>);

impl Collector for ObjectCounts {
    fn encode(&self, mut page: DescriptorEncoder<'_>) -> fmt::Result {
        let all = self.0.registry.all();
        let stored: BTreeSet<_> =
            all.iter().filter(|it| !it.kind.measured && !it.kind.answered).map(|it| it.storage.name.as_str()).collect();
        let mut family = page.encode_descriptor("apiserver_storage_objects", "Objects", None, MetricType::Gauge)?;
        for resource in stored {
            let count = i64::try_from(self.0.store.snapshot(resource).count()).unwrap_or(i64::MAX);
            family.encode_family(&[("resource", resource)])?.encode_gauge(&count)?;
        }
        Ok(())
    }
}

impl fmt::Debug for ObjectCounts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("ObjectCounts")
    }
}
