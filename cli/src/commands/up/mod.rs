//! `coracle up`: settles the settings, starts a supervisor, and waits until the cluster can be used.

mod choices;
mod readiness;
mod start;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use coracle_apiserver::Occupancy;
use coracle_apiserver::snapshot::{self, Contents};

use super::down;
use crate::cluster::lock::{RunLock, Turn};
use crate::cluster::{Folder, Settings};
use crate::joining;
use crate::output::{notice, shell_word};
use crate::supervisor::Remote;
pub use choices::Choices;
pub use readiness::Readiness;
pub use start::{Start, found};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    pub start: Start,
    /// Begin a new cluster with the objects that `coracle snapshot save` has put in this file
    #[arg(long, value_name = "FILE")]
    pub from_snapshot: Option<PathBuf>,
    #[command(flatten)]
    pub choices: Choices,
}

pub async fn run(Options { start, from_snapshot, choices }: Options) -> Result<()> {
    let began = Instant::now();
    let contents = from_snapshot.as_deref().map(super::snapshot::read).transpose()?.map(|(_, contents)| contents);
    let (folder, turn) = start.enter().await?;
    let earlier = Settings::load(&folder)?;
    ensure!(
        contents.is_none() || earlier.is_none(),
        "{} already has a cluster; use another --dir, or replace its objects with `coracle snapshot restore`",
        folder.path().display()
    );
    if let Some(settings) = &earlier
        && let Some(remote) = Remote::connect(&folder).await?
        && !remote.state.stopping
    {
        drop(turn);
        return use_running(&start, &choices, &folder, settings, remote).await;
    }

    let mut settings = choices.settle(earlier.as_ref())?;
    settings.etcd.check().await?;
    let lock = match &earlier {
        Some(earlier) => reopen(&folder, earlier, &mut settings, &turn).await?,
        None => begin(&folder, &mut settings, contents).await?,
    };
    let verb = if earlier.is_some() { "Resumed" } else { "Started" };
    let outcome = start.supervise(&folder, &settings, (turn, lock), verb, began).await;
    if outcome.is_err() && earlier.is_none() && start.has_lost_its_owner() {
        down::delete(folder.path()).await?;
    }
    outcome
}

async fn begin(folder: &Folder, settings: &mut Settings, contents: Option<Contents>) -> Result<RunLock> {
    choices::secure_port(settings)?;
    if !settings.etcd.is_unset() && contents.is_none() {
        match Occupancy::of(&settings.store(folder)).await? {
            Occupancy::Vacant => {}
            Occupancy::Stopped => {
                notice("etcd holds a cluster's objects under this prefix, and this one takes them over.")
            }
            // Each would take the other's nodes for its own.
            Occupancy::Running => bail!("another cluster is running on this etcd; choose another --etcd-prefix"),
        }
    }
    let lock = found(folder, settings).await?;
    if let Some(contents) = contents
        && let Err(error) = snapshot::seed(&settings.store(folder), contents).await
    {
        // Or the next `up` would resume an empty cluster.
        folder.purge()?;
        return Err(error).context("cannot restore the snapshot");
    }
    Ok(lock)
}

/// Clears away what the last run left, which is something only if its supervisor was killed.
async fn reopen(folder: &Folder, earlier: &Settings, settings: &mut Settings, turn: &Turn) -> Result<RunLock> {
    let lock = down::stop(folder, earlier, turn).await?;
    choices::secure_port(settings)?;
    joining::report_back(folder, settings).await?;
    if settings != earlier {
        settings.save(folder)?;
    }
    Ok(lock)
}

async fn use_running(
    start: &Start,
    choices: &Choices,
    folder: &Folder,
    settings: &Settings,
    remote: Remote,
) -> Result<()> {
    ensure!(
        start.detach && start.owner.is_none(),
        "the cluster in {} is already running; stop it with `coracle down{}`, or use it with\nexport KUBECONFIG={}",
        folder.path().display(),
        start.folder.as_flag(),
        shell_word(folder.kubeconfig())
    );
    if !choices.are_met_by(settings) {
        notice("The running cluster has other settings, and keeps them. To change them, stop it first.");
    }
    let readiness = Readiness::new(folder, settings)?;
    tokio::try_join!(readiness.wait(remote, |_| false), start.import())?;
    start::introduce("Found", "already running", folder, settings);
    Ok(())
}
