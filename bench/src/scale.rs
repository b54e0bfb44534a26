//! Tens of thousands of pods: bringing them up, answering while they are rolled, and restarting on their data.

use std::time::{Duration, Instant};

use anyhow::Result;
use coracle_component::client::Error;
use http::Method;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::site::{Change, Site};
use crate::{figure, idle, load, manifests, processes};

/// Between two calls that are timed during the rolling update.
const PACE: Duration = Duration::from_millis(20);
const PROBE: &str = "probe";

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 30_000)]
    pods: usize,
    /// How many Deployments share the pods
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    deployments: u32,
    #[arg(long, value_enum, default_value = "free")]
    placement: Placement,
    /// Stop once the pods are up
    #[arg(long)]
    no_roll: bool,
    /// A shell command that kills the apiserver. The time until it answers again is then measured
    #[arg(long, value_name = "COMMAND")]
    restart: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Placement {
    Free,
    /// Each Deployment's pods must be spread over the zones, and should be over the nodes
    Spread,
    /// No two pods of a Deployment may share a node, so it can have at most as many as there are nodes
    AntiAffinity,
}

pub async fn run(site: &Site, options: &Options) -> Result<()> {
    let count = options.deployments as usize;
    let (each, name) = (options.pods / count, |number| format!("app-{number}"));
    processes::report_memory("memory with no pods")?;

    let create = async |number| {
        let spec = manifests::pod_spec(options.placement.rules(&name(number)));
        site.create::<Deployment>(&manifests::deployment(&name(number), each, spec)).await
    };
    let create_all = async { load::each(0..count, create).await.map(drop) };
    let took = site.time_until::<Deployment, _>(create_all, count, rolled_out(1)).await?;
    figure::time(format!("bring up {} pods", each * count), took);
    processes::report_memory("memory with the pods up")?;

    if !options.no_roll {
        let stamp = json!({"spec": {"template": {"metadata": {"annotations": {"rolled": "once"}}}}});
        let roll = async |number| site.patch::<Deployment>(&name(number), stamp.clone()).await;
        let roll_all = async { load::each(0..count, roll).await.map(drop) };
        let (mut reads, mut writes) = Default::default();
        site.create::<ConfigMap>(&manifests::config_map(PROBE)).await?;
        let took = tokio::select! {
            took = site.time_until::<Deployment, _>(roll_all, count, rolled_out(2)) => took?,
            failure = probe(site, &mut reads, &mut writes) => failure?,
        };
        figure::time("roll them", took);
        figure::time("get meanwhile, p99", figure::percentile(&mut reads, 99));
        figure::time("patch meanwhile, p99", figure::percentile(&mut writes, 99));
        processes::report_memory("memory after the roll")?;
    }
    if let Some(command) = &options.restart {
        figure::time("restart the apiserver", restart(site, command).await?);
    }
    Ok(())
}

impl Placement {
    fn rules(self, app: &str) -> Value {
        let own = json!({"matchLabels": {"app": app}});
        let spread = |key, otherwise| json!({"labelSelector": own, "topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": otherwise});
        match self {
            Self::Free => json!({}),
            Self::Spread => json!({"topologySpreadConstraints": [
                spread("topology.kubernetes.io/zone", "DoNotSchedule"),
                spread("kubernetes.io/hostname", "ScheduleAnyway"),
            ]}),
            Self::AntiAffinity => json!({"affinity": {"podAntiAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": [
                    {"labelSelector": own, "topologyKey": "kubernetes.io/hostname"},
                ],
            }}}),
        }
    }
}

#[derive(Deserialize)]
struct DeploymentOutline {
    metadata: manifests::Metadata,
    spec: Counts,
    status: Counts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Counts {
    observed_generation: i64,
    replicas: i32,
    updated_replicas: i32,
    available_replicas: i32,
}

fn rolled_out(generation: i64) -> impl Fn(Change<DeploymentOutline>) -> Option<String> {
    move |Change { object: DeploymentOutline { metadata, spec, status }, .. }| {
        let is_complete = [status.replicas, status.updated_replicas, status.available_replicas] == [spec.replicas; 3];
        (is_complete && status.observed_generation == generation).then_some(metadata.name)
    }
}

/// Times single calls until it is dropped, or one fails.
async fn probe(site: &Site, reads: &mut Vec<Duration>, writes: &mut Vec<Duration>) -> Result<Duration, Error> {
    loop {
        let began = Instant::now();
        site.call(Method::GET, site.path::<ConfigMap>(PROBE)).await?;
        reads.push(began.elapsed());
        sleep(PACE).await;
        let began = Instant::now();
        site.patch::<ConfigMap>(PROBE, json!({"data": {"turn": writes.len().to_string()}})).await?;
        writes.push(began.elapsed());
        sleep(PACE).await;
    }
}

async fn restart(site: &Site, command: &str) -> Result<Duration> {
    let began = Instant::now();
    idle::time_command(&["sh", "-c", command])?;
    while let Err(error) = site.revision::<Pod>().await {
        if began.elapsed() > Duration::from_secs(300) {
            return Err(error.context("the apiserver has not come back"));
        }
        sleep(PACE).await;
    }
    Ok(began.elapsed())
}
