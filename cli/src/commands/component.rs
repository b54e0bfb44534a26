//! The hidden subcommand by which the supervisor runs a component.

use std::ffi::CStr;
use std::fs::File;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use rustix::process::{Signal, set_parent_process_death_signal};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::cluster::lock::RunLock;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The parent's process ID
    #[arg(long)]
    supervisor: u32,
    /// The namespace to run in
    #[arg(long)]
    network_namespace: Option<PathBuf>,
    #[command(subcommand)]
    program: Program,
}

#[derive(clap::Subcommand)]
enum Program {
    Apiserver(coracle_apiserver::Options),
    ControllerManager(coracle_controller_manager::Options),
    Scheduler(coracle_scheduler::Options),
    Kubelet(Box<coracle_kubelet::Options>),
    Proxy(Box<coracle_proxy::Options>),
}

/// Runs before any thread exists, so every thread of the component is in the namespace.
pub fn run(options: Options) -> Result<ExitCode> {
    let _lock = RunLock::inherit()?;
    // Without the supervisor nothing would stop this process, or read its output.
    set_parent_process_death_signal(Some(Signal::KILL)).context("cannot tie the component to the supervisor")?;
    ensure!(std::os::unix::process::parent_id() == options.supervisor, "the supervisor has ended");
    rustix::thread::set_name(options.program.process_name()).context("cannot name the process")?;
    if let Some(path) = &options.network_namespace {
        File::open(path)
            .and_then(|file| Ok(move_into_link_name_space(file.as_fd(), Some(LinkNameSpaceType::Network))?))
            .with_context(|| format!("cannot enter the network namespace {}", path.display()))?;
    }
    Ok(match options.program {
        Program::Apiserver(options) => coracle_apiserver::main(options),
        Program::ControllerManager(options) => coracle_controller_manager::main(options),
        Program::Scheduler(options) => coracle_scheduler::main(options),
        Program::Kubelet(options) => coracle_kubelet::main(*options),
        Program::Proxy(options) => coracle_proxy::main(*options),
    })
}

impl Program {
    /// What `top` shows: the name of the component's own binary.
    fn process_name(&self) -> &'static CStr {
        match self {
            Self::Apiserver(_) => c"coracle-apiserver",
            Self::ControllerManager(_) => c"coracle-controller-manager",
            Self::Scheduler(_) => c"coracle-scheduler",
            Self::Kubelet(_) => c"coracle-kubelet",
            Self::Proxy(_) => c"coracle-proxy",
        }
    }
}
