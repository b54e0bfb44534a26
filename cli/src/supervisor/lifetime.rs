//! Ties a cluster to another process, so that it ends with that process even after `kill -9`.

use std::os::fd::OwnedFd;

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

#[derive(clap::Args)]
pub struct Lifetime {
    /// Stop when this process ends
    #[arg(long)]
    pub stop_with: Option<u32>,
    /// Stop, and delete the cluster, when this process ends
    #[arg(long)]
    pub purge_with: Option<u32>,
}

impl Lifetime {
    pub fn as_flags(&self) -> impl Iterator<Item = String> {
        let stop = self.stop_with.map(|pid| format!("--stop-with={pid}"));
        stop.into_iter().chain(self.purge_with.map(|pid| format!("--purge-with={pid}")))
    }
}

/// Resolves once the process has ended, and never if there is none.
pub fn end_of(pid: Option<u32>) -> Result<impl Future<Output = ()>> {
    let process = pid.map(|pid| watch(pid).with_context(|| format!("cannot watch process {pid}"))).transpose()?;
    Ok(async move {
        let Some(process) = process else { return std::future::pending().await };
        if let Err(error) = process.readable().await {
            tracing::warn!(%error, "lost sight of the process that the cluster depends on");
        }
    })
}

#[expect(unsafe_code)]
fn watch(pid: u32) -> std::io::Result<AsyncFd<OwnedFd>> {
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw).ok_or(Errno::SRCH)?;
    let process = pidfd_open(pid, PidfdFlags::empty())?;
    // SAFETY: an `OwnedFd` names one open file for as long as it lives.
    Ok(unsafe { AsyncFd::register_with_interest(process, Interest::READABLE) }?)
}
