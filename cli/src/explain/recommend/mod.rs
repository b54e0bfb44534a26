//! `coracle recommend`: watches a workload's pods, and proposes requests, limits and a startup probe from what it saw.

mod evidence;
mod proposal;
#[cfg(test)]
mod tests;
mod text;
mod watch;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use coracle_api::duration;
use serde::Serialize;

use self::proposal::Proposal;
use super::{ConnectionOptions, Format, SubjectOptions, Verdict};
use crate::output::notice;

const LONGEST_WATCH: Duration = Duration::from_secs(7 * 24 * 60 * 60);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    subject: SubjectOptions,
    /// How long to watch. Ctrl-C ends it early, with a proposal from what has been seen
    #[arg(long = "for", value_name = "DURATION", default_value = "5m", value_parser = parse_period)]
    period: Duration,
    /// The share of CPU samples that the request should cover
    #[arg(long, value_name = "PERCENT", default_value_t = 90, value_parser = clap::value_parser!(u8).range(1..=100))]
    cpu_percentile: u8,
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    connection: ConnectionOptions,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Recommendation {
    object: String,
    namespace: String,
    watched_seconds: u64,
    containers: Vec<Proposal>,
}

pub async fn run(options: Options) -> Result<Verdict> {
    let connection = options.connection.connect().await?;
    let subject = options.subject.resolve(&connection)?;
    let watch = watch::Watch::begin(&connection, &subject).await?;
    notice(format_args!(
        "Watching {subject} for {}. Put it under its usual load now.",
        duration::format(options.period)
    ));
    let began = Instant::now();
    let evidence = watch.gather(options.period).await?;

    let propose = |(name, seen): (&String, _)| {
        proposal::propose(&subject, &connection.origin, name, seen, options.cpu_percentile)
    };
    let recommendation = Recommendation {
        object: subject.to_string(),
        namespace: subject.key.namespace.clone(),
        watched_seconds: began.elapsed().as_secs(),
        containers: evidence.containers.iter().filter_map(propose).collect(),
    };
    options.output.print(&recommendation, text::render)?;
    Ok(if recommendation.containers.is_empty() { Verdict::Troubled } else { Verdict::Fine })
}

fn parse_period(text: &str) -> Result<Duration> {
    let period = duration::parse(text)?;
    ensure!(period <= LONGEST_WATCH, "the longest watch is 168h");
    Ok(period)
}
