//! What open watches add to a write, and what one that is never read costs.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use http::Method;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use tokio::io::{AsyncBufRead, AsyncBufReadExt};
use tokio::sync::Notify;

use crate::site::Site;
use crate::{figure, load, manifests, processes};

const WRITES: usize = 50;
/// Each of these labels is selected by that share of the watches. Every other watch has a label of its own.
const AUDIENCES: [(&str, usize); 3] = [("thousandth", 1000), ("hundredth", 100), ("tenth", 10)];

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 5000)]
    watches: usize,
    /// How many writes of a kibibyte go past the watch that is never read
    #[arg(long, value_name = "WRITES", default_value_t = 200_000)]
    stall_for: usize,
}

pub async fn run(site: &Site, options: &Options) -> Result<()> {
    coracle_component::process::allow_many_sockets();
    fan_out(site, options.watches).await?;
    stall(site, options.stall_for).await
}

async fn open(site: &Site, revision: &str, labels: &str) -> Result<impl AsyncBufRead + Unpin + use<>> {
    let request = site.client.request(Method::GET, site.collection::<ConfigMap>()).query("watch", "true");
    Ok(request.query("resourceVersion", revision).query("labelSelector", labels).stream().await?)
}

async fn fan_out(site: &Site, count: usize) -> Result<()> {
    let audiences = AUDIENCES.map(|(label, share)| (label, count / share));
    for (label, _) in audiences.iter().chain(&[("nobody", 0)]) {
        site.create::<ConfigMap>(&json!({"metadata": {"name": label, "labels": {"for": label}}})).await?;
    }
    let (unheard, heard) = (Cell::new(0), Notify::new());
    let time_writes = async |name: &str, audience: usize| {
        let mut times = Vec::new();
        for _ in 0..WRITES {
            let began = Instant::now();
            unheard.set(audience);
            site.patch::<ConfigMap>(name, json!({"data": {"at": format!("{began:?}")}})).await?;
            while unheard.get() > 0 {
                let next = tokio::time::timeout(Duration::from_secs(60), heard.notified());
                next.await.context("a watch has missed a write")?;
            }
            times.push(began.elapsed());
        }
        anyhow::Ok(figure::percentile(&mut times, 50))
    };
    figure::time("write with no watch open", time_writes("nobody", 0).await?);

    let shared = audiences.iter().flat_map(|(label, size)| std::iter::repeat_n(format!("for={label}"), *size));
    let (revision, mut watches) = (site.revision::<ConfigMap>().await?, Vec::new());
    for labels in shared.chain((0..).map(|number| format!("for={number}"))).take(count) {
        watches.push(open(site, &revision, &labels).await?.lines());
    }
    processes::report_memory(format!("memory with {count} watches"))?;
    let listen = try_join_all(watches.into_iter().map(async |mut lines| {
        while lines.next_line().await?.is_some() {
            unheard.set(unheard.get().saturating_sub(1));
            heard.notify_one();
        }
        bail!("the server ended a watch")
    }));
    let write = async {
        for (name, audience) in [("nobody", 0)].into_iter().chain(audiences) {
            let took = time_writes(name, audience).await?;
            figure::time(format!("write, until {audience} of {count} watches have it"), took);
        }
        Ok(())
    };
    tokio::select! {
        outcome = listen => outcome.map(|_: Vec<()>| ()),
        outcome = write => outcome,
    }
}

async fn stall(site: &Site, writes: usize) -> Result<()> {
    let name = |number: usize| format!("busy-{}", number % load::CONNECTIONS);
    load::each(0..load::CONNECTIONS, async |it| site.create::<ConfigMap>(&manifests::config_map(&name(it))).await)
        .await?;
    let update =
        async |turn: usize| site.patch::<ConfigMap>(&name(turn), json!({"data": {"turn": turn.to_string()}})).await;
    // The first half fills the server's own history, which is not the watch's doing.
    load::each(0..writes / 2, &update).await?;
    processes::report_memory("memory before a watch stalls")?;
    let _unread = open(site, &site.revision::<ConfigMap>().await?, "").await?;
    load::each(writes..2 * writes, &update).await?;
    processes::report_memory(format!("memory {writes} writes later"))
}
