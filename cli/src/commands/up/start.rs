//! What `up` and `join` share: taking a folder, and seeing its supervisor through.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use tokio::process::Child;

use super::Readiness;
use crate::cluster::lock::{RunLock, Turn};
use crate::cluster::log::{self, Log};
use crate::cluster::{Folder, FolderOption, Joined, Runtime, Settings};
use crate::commands::{down, image};
use crate::interrupts::Interrupts;
use crate::output::{notice, say, shell_word};
use crate::supervisor::{Lifetime, Remote};
use crate::target::Supervised;

#[derive(clap::Args)]
pub struct Start {
    #[command(flatten)]
    pub folder: FolderOption,
    /// An OCI or `docker save` archive to import; may be repeated
    #[arg(long = "image", value_name = "FILE")]
    pub images: Vec<PathBuf>,
    /// Return once it is ready, and leave it running
    #[arg(short, long)]
    pub detach: bool,
    /// Stop and delete it when this process ends, however it ends
    #[arg(long, value_name = "PID")]
    pub owner: Option<u32>,
    /// Standard output is another program's.
    #[arg(skip)]
    pub is_quiet: bool,
}

impl Start {
    pub async fn enter(&self) -> Result<(Folder, Turn)> {
        for archive in &self.images {
            archive.metadata().with_context(|| format!("cannot read {}", archive.display()))?;
        }
        loop {
            let folder = Folder::create(&self.folder.path()?)?;
            let turn = Turn::wait(&folder).await?;
            // The turn before ours may have been a purge.
            if !folder.is_deleted() {
                return Ok((folder, turn));
            }
        }
    }

    /// Starts the supervisor and waits until all is ready. Unless detached, it then waits until all has stopped.
    pub async fn supervise(
        &self,
        folder: &Folder,
        settings: &Settings,
        (turn, lock): (Turn, RunLock),
        verb: &str,
        began: Instant,
    ) -> Result<()> {
        let readiness = Readiness::new(folder, settings)?;
        let mut interrupts = Interrupts::catch()?;
        let lifetime = Lifetime { stop_with: (!self.detach).then(std::process::id), purge_with: self.owner };
        let mut supervisor = Remote::spawn(folder, lock, &lifetime).await?;
        drop(turn);
        let components = async {
            let remote = Remote::connect(folder).await?.context("the supervisor has ended")?;
            readiness.wait(remote, |component| component.last_exit.is_some()).await
        };
        let started = tokio::select! {
            outcome = async { tokio::try_join!(components, self.import()) } => outcome,
            () = interrupts.next() => Err(anyhow::anyhow!("interrupted before the cluster was ready")),
        };
        if let Err(error) = started {
            if let Err(also) = stop(folder, supervisor).await {
                notice(format_args!("error: {also:#}"));
            }
            return Err(error);
        }

        if self.is_quiet {
            return Ok(());
        }
        introduce(verb, &format!("in {:.1} s", began.elapsed().as_secs_f32()), folder, settings);
        for node in &settings.stopped_nodes {
            say(format_args!("{node} stays stopped until `coracle node start {node}{}`.", self.folder.as_flag()));
        }
        if self.detach {
            say(format_args!("Stop it with `coracle down{}`.", self.folder.as_flag()));
            return Ok(());
        }
        say("Press Ctrl-C to stop it.");
        tokio::select! {
            () = interrupts.next() => {}
            _ = supervisor.wait() => {}
        }
        stop(folder, supervisor).await?;
        say("The cluster is stopped.");
        Ok(())
    }

    /// A supervisor cannot wait for the end of a process that has gone already.
    pub fn has_lost_its_owner(&self) -> bool {
        let owner = self.owner.and_then(|pid| Pid::from_raw(pid.try_into().ok()?));
        owner.is_some_and(|pid| test_kill_process(pid) == Err(rustix::io::Errno::SRCH))
    }

    pub async fn import(&self) -> Result<()> {
        let cluster = Supervised::open(&self.folder)?;
        let names = try_join_all(self.images.iter().map(|archive| image::import(&cluster, archive))).await?;
        names.iter().flatten().filter(|_| !self.is_quiet).for_each(|name| say(format_args!("Imported {name}")));
        Ok(())
    }
}

/// Makes the folder a cluster's. The settings come first, since they are what marks it as one.
pub async fn found(folder: &Folder, settings: &Settings) -> Result<RunLock> {
    folder.check_vacant()?;
    settings.save(folder)?;
    folder.create_subfolders()?;
    RunLock::wait(folder).await
}

/// Ends the supervisor that we started, and not one that another `up` may have started since.
async fn stop(folder: &Folder, mut supervisor: Child) -> Result<()> {
    if let Some(pid) = supervisor.id().and_then(|pid| Pid::from_raw(pid.cast_signed())) {
        kill_process(pid, Signal::TERM).context("cannot stop the supervisor")?;
    }
    let status = supervisor.wait().await.context("cannot wait for the supervisor")?;
    if status.success() {
        return Ok(());
    }
    let last_words = Log::of(folder, log::SUPERVISOR).last_words(0);
    let turn = Turn::wait(folder).await?;
    if let (Some(settings), None) = (Settings::load(folder)?, Remote::connect(folder).await?) {
        down::stop(folder, &settings, &turn).await?;
    }
    bail!("the supervisor failed ({status}){last_words}")
}

pub fn introduce(verb: &str, how: &str, folder: &Folder, settings: &Settings) {
    if let Some(Joined { node, server, .. }) = settings.joined {
        return say(format_args!("{verb} {node} of the cluster at {server} {how}."));
    }
    let nodes = if settings.nodes.len() == 1 { "node" } else { "nodes" };
    let cluster = match (settings.nodes.len(), settings.runtime) {
        (0, _) => "a cluster with no nodes".to_owned(),
        (count, Runtime::Oci) => format!("a cluster of {count} {nodes} with real containers"),
        (count, Runtime::Simulated) => format!("a cluster of {count} simulated {nodes}"),
    };
    let kubeconfig = shell_word(folder.kubeconfig());
    say(format_args!("{verb} {cluster} {how}. Point kubectl at it:\n\nexport KUBECONFIG={kubeconfig}\n"));
}
