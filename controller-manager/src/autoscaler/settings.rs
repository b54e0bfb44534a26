//! The flags that say how often autoscalers look, and how readily they act.

use std::num::NonZeroUsize;
use std::time::Duration;

use coracle_api::duration;

#[derive(Clone, Copy, Debug, clap::Parser)]
#[command(about = None, long_about = None)]
pub struct AutoscalerSettings {
    /// How often each autoscaler reads its metrics
    #[arg(long = "horizontal-pod-autoscaler-sync-period")]
    #[arg(value_name = "DURATION", default_value = "15s", value_parser = sync_period)]
    pub(super) sync_period: Duration,
    /// For how long a recommendation keeps an autoscaler from scaling below it
    #[arg(long = "horizontal-pod-autoscaler-downscale-stabilization")]
    #[arg(value_name = "DURATION", default_value = "5m", value_parser = duration::parse)]
    pub(super) downscale_stabilization: Duration,
    /// How far a metric may be from its target, as a share of it, before an autoscaler acts
    #[arg(long = "horizontal-pod-autoscaler-tolerance")]
    #[arg(value_name = "FRACTION", default_value = "0.1", value_parser = tolerance)]
    pub(super) tolerance: f64,
    /// For how long after a pod's start its CPU use counts only if it was measured while the pod was Ready
    #[arg(long = "horizontal-pod-autoscaler-cpu-initialization-period")]
    #[arg(value_name = "DURATION", default_value = "5m", value_parser = duration::parse)]
    pub(super) cpu_initialization_period: Duration,
    /// A pod that has not been Ready since this long after its start counts as never having been
    #[arg(long = "horizontal-pod-autoscaler-initial-readiness-delay")]
    #[arg(value_name = "DURATION", default_value = "30s", value_parser = duration::parse)]
    pub(super) initial_readiness_delay: Duration,
    /// How many autoscalers are worked on at once
    #[arg(long = "concurrent-horizontal-pod-autoscaler-syncs", value_name = "COUNT", default_value = "16")]
    pub(super) concurrent_autoscalers: NonZeroUsize,
}

fn sync_period(text: &str) -> Result<Duration, String> {
    let period = duration::parse(text).map_err(|error| error.to_string())?;
    if period < Duration::from_millis(100) { Err("expected at least 100ms".to_owned()) } else { Ok(period) }
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share: &f64| share.is_finite() && *share >= 0.0).ok_or("expected a number, 0 or more")
}
