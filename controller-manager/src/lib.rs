//! Coracle's controllers. Each is a pure planner, and one executor carries out the plans of them all.
//!
//! This library is internal to Coracle and changes without notice.

mod autoscaler;
mod caches;
mod certificates;
mod credentials;
mod cron_job;
mod daemon_set;
mod deployment;
mod discovery;
mod disruption;
mod executor;
mod garbage_collector;
mod history;
mod job;
#[cfg(test)]
mod model;
mod namespace;
mod node_lifecycle;
mod ownership;
mod plan;
mod pod_control;
mod pod_garbage_collector;
mod pod_ranges;
mod replica_set;
mod resource_quota;
mod role_aggregation;
mod root_ca;
mod roster;
mod service;
mod service_account;
mod stateful_set;
mod storage;
mod taint_eviction;
mod template_hash;
mod token_secret;
mod trim;
mod ttl_after_finished;

use std::collections::HashMap;
use std::process::ExitCode;

use coracle_api::Key;
use coracle_component::client::{Client, ConnectOptions};
use coracle_component::events::Recorder;
use coracle_component::health::Health;
use coracle_component::kind;
use coracle_component::leader::{self, ElectionOptions};
use coracle_component::process::{self, ProcessOptions, Threads};

use crate::autoscaler::AutoscalerSettings;
use crate::caches::Caches;
use crate::credentials::{CredentialFiles, Credentials};
pub use crate::disruption::desired_healthy;
use crate::executor::Context;
use crate::job::JobSettings;
use crate::node_lifecycle::NodeSettings;
use crate::pod_ranges::ClusterRange;
pub use crate::roster::Controllers;

/// Runs the controllers that bring a cluster to the state that its objects ask for
#[derive(Clone, Debug, clap::Parser)]
#[command(name = "coracle-controller-manager", version)]
pub struct Options {
    #[command(flatten)]
    api: ConnectOptions,
    /// Which controllers to run: `*` is all, `name` adds one and `-name` leaves one out
    #[arg(long, value_name = "LIST", default_value = "*", allow_hyphen_values = true)]
    controllers: Controllers,
    /// Have each controller act as its own ServiceAccount in kube-system, and not as the kubeconfig's user
    #[arg(long, value_name = "BOOL", default_value_t = false, num_args = 0..=1, default_missing_value = "true")]
    #[arg(action = clap::ArgAction::Set)]
    use_service_account_credentials: bool,
    /// The IPv4 range from which each node gets a /24 for its pods
    #[arg(long, value_name = "RANGE", default_value = "10.244.0.0/16")]
    cluster_cidr: ClusterRange,
    /// How many finished pods the cluster keeps before the oldest are deleted. 0 or less keeps them all
    #[arg(long, value_name = "PODS", default_value = "12500", allow_negative_numbers = true)]
    terminated_pod_gc_threshold: i32,
    #[command(flatten)]
    autoscaler_settings: AutoscalerSettings,
    #[command(flatten)]
    credential_files: CredentialFiles,
    #[command(flatten)]
    job_settings: JobSettings,
    #[command(flatten)]
    node_settings: NodeSettings,
    #[command(flatten)]
    election: ElectionOptions,
    #[command(flatten)]
    process: ProcessOptions,
}

pub fn main(options: Options) -> ExitCode {
    process::run(&options.process, Threads::One, async |process| {
        let (own, credentials) = (options.clone(), options.credential_files.read()?);
        let work = async move |client, health| run(&own, credentials.clone(), client, health).await;
        leader::run(&options.election, "controller-manager", &options.api, &process, work).await
    })
}

async fn run(options: &Options, credentials: Credentials, client: Client, health: Health) {
    let mut context = Context {
        caches: Caches::new(&client),
        recorder: Recorder::start(&client, "controller-manager"),
        cluster_range: options.cluster_cidr,
        terminated_pod_gc_threshold: options.terminated_pod_gc_threshold,
        autoscaler_settings: options.autoscaler_settings,
        job_settings: options.job_settings,
        node_settings: options.node_settings,
        credentials,
        client: client.clone(),
        manager: client,
    };
    let started = health.check("started");
    // The controllers of one account share its token.
    let mut accounts = HashMap::new();
    for entry in options.controllers.entries() {
        let act_as = |name: &&str| context.manager.as_account(Key::new("kube-system", *name));
        context.client = match entry.account.filter(|_| options.use_service_account_credentials) {
            Some(name) => accounts.entry(name).or_insert_with_key(act_as).clone(),
            None => context.manager.clone(),
        };
        (entry.start)(&context, entry.name, health.check(entry.name));
    }
    started.set(true);

    // By now every typed informer exists, so discovery adds metadata informers only for the other kinds.
    tokio::spawn(discovery::follow(context.manager, context.caches));
    std::future::pending().await
}
