//! `coracle run`

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use rustix::process::{Pid, Signal, getpgrp, kill_process};
use tokio::process::Command;

use super::down;
use super::up::{self, Choices, Start};
use crate::cluster::FolderOption;
use crate::interrupts::Interrupts;
use crate::output::notice;

/// These are as `env` and `docker run` have them.
pub const OWN_FAILURE: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub struct Options {
    /// What to run, with KUBECONFIG, CORACLE_DIR and USE_EXISTING_CLUSTER set
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    words: Vec<OsString>,
    /// An OCI or `docker save` archive to import; may be repeated
    #[arg(long = "image", value_name = "FILE")]
    images: Vec<PathBuf>,
    /// Begin with the objects that `coracle snapshot save` has put in this file
    #[arg(long, value_name = "FILE")]
    from_snapshot: Option<PathBuf>,
    #[command(flatten)]
    choices: Choices,
}

pub async fn run(Options { words, images, from_snapshot, choices }: Options) -> Result<ExitCode> {
    // Not deleted on drop: if the cluster could not be stopped, containers' volumes may still be mounted in it.
    let dir = tempfile::TempDir::with_prefix("coracle-").context("cannot create a temporary folder")?.keep();
    let owner = Some(std::process::id());
    let start = Start { folder: FolderOption::at(&dir), images, detach: true, owner, is_quiet: true };
    let mut interrupts = Interrupts::catch()?;
    let outcome = match up::run(up::Options { start, from_snapshot, choices }).await {
        Ok(()) => perform(&words, &dir, &mut interrupts).await,
        Err(error) => Err(error),
    };
    if let Err(error) = down::delete(&dir).await {
        notice(format_args!("error: cannot delete the cluster in {}: {error:#}", dir.display()));
    }
    outcome
}

async fn perform(words: &[OsString], dir: &Path, interrupts: &mut Interrupts) -> Result<ExitCode> {
    ensure!(interrupts.next().now_or_never().is_none(), "interrupted before the cluster was ready");
    let (program, arguments) = words.split_first().context("there is no command")?;
    let mut command = Command::new(program);
    command.args(arguments).env("KUBECONFIG", dir.join("kubeconfig")).env("CORACLE_DIR", dir);
    let mut child = match command.env("USE_EXISTING_CLUSTER", "true").spawn() {
        Ok(child) => child,
        Err(error) => {
            notice(format_args!("error: cannot run {}: {error}", program.display()));
            return Ok(if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN }.into());
        }
    };
    loop {
        tokio::select! {
            status = child.wait() => {
                let status = status.context("cannot wait for the command")?;
                let code = status.code().or(status.signal().map(|signal| 128 + signal));
                return Ok(code.and_then(|code| u8::try_from(code).ok()).unwrap_or(OWN_FAILURE).into());
            }
            signal = interrupts.next_signal() => {
                let pid = child.id().and_then(|pid| Pid::from_raw(pid.cast_signed()));
                if let Some(pid) = pid.filter(|_| signal != Signal::INT || !is_in_foreground()) {
                    kill_process(pid, signal).context("cannot pass the signal on")?;
                }
            }
        }
    }
}

/// If so, the terminal has sent Ctrl-C to the command too, and a second one might cut its tidying short.
fn is_in_foreground() -> bool {
    std::fs::File::open("/dev/tty").is_ok_and(|terminal| rustix::termios::tcgetpgrp(terminal) == Ok(getpgrp()))
}
