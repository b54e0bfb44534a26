//! How long a cluster stops working when a command breaks some part of it.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use coracle_component::client::{Error, Filter};
use http::Method;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::site::Site;
use crate::{figure, manifests};

/// A client that waited longer for a lost server would be measuring its own patience.
const ATTEMPT: Duration = Duration::from_millis(500);
const PAUSE: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub struct Options {
    /// How long to go on after the command
    #[arg(long, default_value_t = 20)]
    seconds: u64,
    /// Such as: coracle chaos kill etcd-1 --for 1m
    #[arg(required = true, last = true)]
    command: Vec<String>,
}

/// The longest time between two successes.
struct Gaps {
    last: Cell<Instant>,
    longest: Cell<Duration>,
}

impl Gaps {
    fn new() -> Self {
        Self { last: Instant::now().into(), longest: Cell::default() }
    }

    fn end_one(&self) -> Duration {
        self.longest.set(self.longest.get().max(self.last.replace(Instant::now()).elapsed()));
        self.longest.get()
    }
}

pub async fn run(site: &Site, Options { seconds, command }: &Options) -> Result<()> {
    site.create::<ConfigMap>(&manifests::config_map("written")).await?;
    let (writes, placements) = (Gaps::new(), Gaps::new());
    let write = async {
        for turn in 0_u64.. {
            insist(async || {
                site.patch::<ConfigMap>("written", json!({"data": {"turn": turn.to_string()}})).await.is_ok()
            })
            .await;
            writes.end_one();
        }
    };
    let place = async {
        for turn in 0_u64.. {
            place_a_pod(site, &format!("placed-{turn}")).await;
            placements.end_one();
        }
    };
    let sabotage = async {
        let (program, arguments) = command.split_first().context("there is no command")?;
        let status = tokio::process::Command::new(program).args(arguments).stdout(std::io::stderr()).status().await;
        ensure!(status.with_context(|| format!("cannot run {program}"))?.success(), "{program} failed");
        sleep(Duration::from_secs(*seconds)).await;
        Ok(())
    };
    tokio::select! {
        outcome = sabotage => outcome?,
        _ = async { tokio::join!(write, place) } => {}
    }
    figure::time("longest without a write", writes.end_one());
    figure::time("longest without a new pod placed", placements.end_one());
    Ok(())
}

/// That takes the apiserver, the controller-manager and the scheduler. No container is ever started.
async fn place_a_pod(site: &Site, name: &str) {
    let labels = json!({"set": name});
    let containers = json!([{"name": "main", "image": "absent", "imagePullPolicy": "Never"}]);
    let template =
        json!({"metadata": {"labels": labels}, "spec": {"terminationGracePeriodSeconds": 0, "containers": containers}});
    let set = json!({"metadata": {"name": name}, "spec": {"selector": {"matchLabels": labels}, "template": template}});
    let is_done =
        |outcome: Result<(), Error>, already: fn(&Error) -> bool| outcome.err().is_none_or(|error| already(&error));
    insist(async || is_done(site.create::<ReplicaSet>(&set).await, Error::is_already_exists)).await;
    let bound =
        Filter { namespace: site.namespace.clone(), labels: format!("set={name}"), fields: "spec.nodeName!=".into() };
    insist(async || site.client.list::<Pod>(&bound).await.is_ok_and(|pods| !pods.items.is_empty())).await;
    insist(async || is_done(site.call(Method::DELETE, site.path::<ReplicaSet>(name)).await, Error::is_not_found)).await;
}

async fn insist(succeeds: impl AsyncFn() -> bool) {
    sleep(PAUSE).await;
    while timeout(ATTEMPT, succeeds()).await != Ok(true) {
        sleep(PAUSE).await;
    }
}
