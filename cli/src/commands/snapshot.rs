//! `coracle snapshot`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::body::Bytes;
use coracle_apiserver::snapshot::{self, Contents, MAX_BYTES, PATH};
use coracle_component::client::Client;
use coracle_component::private_file;
use futures::future::join_all;
use http::Method;
use tokio::io::AsyncReadExt;

use super::down;
use crate::cluster::FolderOption;
use crate::cluster::lock::Turn;
use crate::container::{Role, Service};
use crate::interrupts::Interrupts;
use crate::output::{notice, say};
use crate::supervisor::Remote;
use crate::target::{self, Fault, Target};

/// Should this command be killed, the controllers return after as long.
const LONGEST_RESTORE: Duration = Duration::from_secs(600);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Copy every object of a running cluster, as of one moment, to a file
    Save(Options),
    /// Replace every object of a cluster, running or not, by those in a file
    Restore(Options),
}

#[derive(clap::Args)]
pub struct Options {
    /// `-` is standard output or input
    file: PathBuf,
    #[command(flatten)]
    folder: FolderOption,
    /// An administrator's, for a cluster whose folder is not on this machine
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Save(options) => save(options).await,
        Command::Restore(options) => restore(options).await,
    }
}

async fn save(Options { file, folder, kubeconfig }: Options) -> Result<()> {
    let is_stream = file == Path::new("-");
    ensure!(is_stream || !file.exists() || file.is_file(), "{} is not a file", file.display());
    let kubeconfig = match kubeconfig {
        Some(kubeconfig) => kubeconfig,
        None => {
            let cluster = target::find(&folder)?;
            cluster.overview().await.map(|_| cluster.kubeconfig())?
        }
    };
    let (client, mut received) = (Client::from_kubeconfig(&kubeconfig, "coracle").await?, Vec::new());
    let mut reply = client.request(Method::GET, PATH.into()).stream().await?;
    reply.read_to_end(&mut received).await.context("the snapshot was broken off")?;
    let received = Bytes::from(received);
    let count = Contents::read(&received).context("cannot use what the apiserver sent")?.count();
    if is_stream {
        return Ok(std::io::stdout().write_all(&received)?);
    }
    private_file::write(&file, &received)?;
    say(format_args!("Saved {count} objects to {}.", file.display()));
    Ok(())
}

/// The file, and what it holds.
pub fn read(path: &Path) -> Result<(Bytes, Contents)> {
    let read = || {
        let source = std::fs::File::open(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })?;
        let mut file = Vec::new();
        std::io::copy(&mut std::io::Read::take(source, MAX_BYTES as u64 + 1), &mut file)?;
        ensure!(file.len() <= MAX_BYTES, "it is larger than {} GiB", MAX_BYTES >> 30);
        let file = Bytes::from(file);
        Ok((file.clone(), Contents::read(&file)?))
    };
    read().with_context(|| format!("cannot use {}, so nothing was changed", path.display()))
}

async fn restore(Options { file, folder, kubeconfig }: Options) -> Result<()> {
    let (bytes, contents) = read(&file)?;
    let count = contents.count();
    if let Some(kubeconfig) = kubeconfig {
        upload(&kubeconfig, bytes).await?;
        notice("Restart the controller-managers and schedulers, whose caches were of the old objects.");
    } else if folder.checkout().is_some() || !restore_if_stopped(&folder, contents).await? {
        restore_running(&*target::find(&folder)?, bytes).await?;
    }
    say(format_args!("Restored {count} objects from {}.", file.display()));
    Ok(())
}

async fn restore_if_stopped(option: &FolderOption, contents: Contents) -> Result<bool> {
    let (folder, settings) = option.existing()?;
    settings.check_not_joined()?;
    let turn = Turn::wait(&folder).await?;
    if Remote::connect(&folder).await?.is_some_and(|remote| !remote.state.stopping) {
        return Ok(false);
    }
    let _lock = down::stop(&folder, &settings, &turn).await?;
    snapshot::restore_offline(&settings.store(&folder), contents).await.map(|()| true)
}

/// A controller that had the new pods and the old owners in its caches would delete what was just restored.
async fn restore_running(cluster: &dyn Target, file: Bytes) -> Result<()> {
    let acts_on_caches = |name: &str| {
        matches!(Service::of_component(name).and_then(Service::role), Some(Role::ControllerManager | Role::Scheduler))
    };
    let mut actors = cluster.overview().await?.components;
    actors.retain(|component| !component.held_down && acts_on_caches(&component.name));
    let hold_down = async |duration| {
        let faults = Vec::from_iter(actors.iter().map(|it| Fault::Kill { component: it.name.clone(), duration }));
        join_all(faults.iter().map(|fault| cluster.inflict(fault))).await.into_iter().collect::<Result<()>>()
    };
    let mut interrupts = Interrupts::catch()?;
    let restored = match hold_down(LONGEST_RESTORE).await {
        Ok(()) => tokio::select! {
            outcome = async { upload(&cluster.kubeconfig(), file).await } => outcome,
            () = insistence(&mut interrupts) => bail!(
                "the restore may still be going on, so the controllers stay down for up to 10 minutes, \
                 or until `coracle chaos lift`"
            ),
        },
        failure => failure,
    };
    restored.and(hold_down(Duration::ZERO).await)
}

/// The apiserver carries on when its client has gone, so the first interrupt does not end the wait.
async fn insistence(interrupts: &mut Interrupts) {
    interrupts.next().await;
    notice("A restore cannot be called off. Waiting for it to end; interrupt again to leave now.");
    interrupts.next().await;
}

async fn upload(kubeconfig: &Path, file: Bytes) -> Result<()> {
    let client = Client::from_kubeconfig(kubeconfig, "coracle").await?;
    Ok(client.request(Method::PUT, PATH.into()).upload(file).send_ignoring_reply().await?)
}
