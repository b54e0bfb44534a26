//! The flags that say how soon a node is given up, and how fast nodes are emptied.

use std::time::Duration;

use coracle_api::duration;

#[derive(Clone, Copy, Debug, clap::Parser)]
#[command(about = None, long_about = None)]
pub struct NodeSettings {
    /// How long a node may be silent before it counts as unreachable. Allow several renewals of its lease
    #[arg(long, value_name = "DURATION", default_value = "50s", value_parser = grace_period)]
    pub node_monitor_grace_period: Duration,
    /// The same, for a node that has never posted its status
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = grace_period)]
    pub node_startup_grace_period: Duration,
    /// How many nodes a second, in each zone, get a NoExecute taint for not being Ready
    #[arg(long, value_name = "RATE", default_value = "0.1", value_parser = not_negative)]
    pub node_eviction_rate: f64,
    /// The same, in a large zone that is unhealthy. In a small one the rate is then 0
    #[arg(long, value_name = "RATE", default_value = "0.01", value_parser = not_negative)]
    pub secondary_node_eviction_rate: f64,
    /// A zone with more nodes than this is large
    #[arg(long, value_name = "NODES", default_value = "50")]
    pub large_cluster_size_threshold: usize,
    /// A zone is unhealthy when this share of its nodes, and at least three, are not Ready
    #[arg(long, value_name = "FRACTION", default_value = "0.55", value_parser = not_negative)]
    pub unhealthy_zone_threshold: f64,
    /// How long a pod's node must be missing before the pod is deleted
    #[arg(long, value_name = "DURATION", default_value = "40s", value_parser = duration::parse)]
    pub orphaned_pod_quarantine: Duration,
}

fn grace_period(text: &str) -> Result<Duration, String> {
    let period = duration::parse(text).map_err(|error| error.to_string())?;
    if period < Duration::from_secs(1) { Err("expected at least 1s".to_owned()) } else { Ok(period) }
}

fn not_negative(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0).ok_or("expected a number, 0 or more")
}
