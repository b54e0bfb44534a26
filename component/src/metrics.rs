//! The process's Prometheus metrics. Each is a static beside the code that updates it:
//!
//! ```text
//! static STARTS: LazyLock<Counter> = LazyLock::new(|| metrics::register("starts", "Starts", Counter::default()));
//! ```
//!
//! The encoder adds `_total` to a counter's name. Label values must come from a small, fixed set.

use std::sync::LazyLock;

use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use parking_lot::RwLock;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::counter::ConstCounter;
pub use prometheus_client::metrics::counter::Counter;
pub use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
pub use prometheus_client::metrics::gauge::Gauge;
pub use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

static REGISTRY: LazyLock<RwLock<Registry>> = LazyLock::new(|| {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(ProcessUsage));
    RwLock::new(registry)
});

/// Adds `metric` to what `/metrics` serves, and hands it back.
pub fn register<M: Metric + Clone>(name: &str, help: &str, metric: M) -> M {
    REGISTRY.write().register(name, help, metric.clone());
    metric
}

/// For figures that are worked out only when they are asked for.
pub fn register_collector(collector: impl Collector) {
    REGISTRY.write().register_collector(Box::new(collector));
}

/// The answer to `GET /metrics`.
pub fn response() -> Response {
    let mut page = String::new();
    match text::encode(&mut page, &REGISTRY.read()) {
        Ok(()) => ([(header::CONTENT_TYPE, CONTENT_TYPE)], page).into_response(),
        Err(_) => (StatusCode::INTERNAL_SERVER_ERROR, "cannot encode the metrics").into_response(),
    }
}

#[derive(Debug)]
struct ProcessUsage;

impl Collector for ProcessUsage {
    fn encode(&self, mut page: DescriptorEncoder<'_>) -> std::fmt::Result {
        let stat = std::fs::read_to_string("/proc/self/stat").map_err(|_| std::fmt::Error)?;
        // Fields are numbered from 1 in proc(5). The second is the name, which may hold spaces.
        let after_name = stat.rsplit_once(')').unwrap_or_default().1;
        let field = |number: usize| {
            after_name
                .split_whitespace()
                .nth(number - 3)
                .and_then(|text| text.parse::<f64>().ok())
                .ok_or(std::fmt::Error)
        };
        let cpu = ConstCounter::new((field(14)? + field(15)?) / rustix::param::clock_ticks_per_second() as f64);
        cpu.encode(page.encode_descriptor("process_cpu_seconds", "CPU time used", None, cpu.metric_type())?)?;
        let memory = ConstGauge::new(field(24)? * rustix::param::page_size() as f64);
        memory.encode(page.encode_descriptor(
            "process_resident_memory_bytes",
            "Memory in use",
            None,
            memory.metric_type(),
        )?)
    }
}
