//! `coracle` starts, inspects and stops clusters. It is also every process of a cluster: the
//! supervisor and the components are this program under hidden subcommands.

mod cluster;
mod commands;
mod container;
mod dashboard;
mod explain;
mod health;
mod help;
mod interrupts;
mod joining;
#[cfg(test)]
#[path = "../build/order.rs"]
mod link_order;
mod network;
mod output;
mod programs;
mod supervisor;
mod target;

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches, Parser};

use commands::{
    chaos, component, doctor, down, image, invite, join, kubeconfig, logs, node, run, snapshot, status, up,
};

/// A small, fast Kubernetes
#[derive(Parser)]
#[command(name = "coracle", version)]
enum Command {
    /// Start a cluster, or resume the one in the folder
    Up(up::Options),
    /// Stop a cluster, keeping its data
    Down(down::Options),
    /// Run a command with a new cluster, which is deleted afterwards
    Run(run::Options),
    /// Show each component's process and health
    Status(status::Options),
    /// Print the components' logs
    Logs(logs::Options),
    /// Print the cluster's kubeconfig, or add it to your own
    Kubeconfig(kubeconfig::Options),
    /// Import, pull and list container images
    #[command(subcommand)]
    Image(image::Command),
    /// Add, stop, start and remove the nodes of a running cluster
    #[command(subcommand)]
    Node(node::Command),
    /// Print the command by which another machine can join as a node
    Invite(invite::Options),
    /// Make this machine a node of a cluster on another
    Join(join::Options),
    /// Save a cluster's objects to a file, and restore them
    #[command(subcommand)]
    Snapshot(snapshot::Command),
    /// Break a running cluster on purpose
    #[command(subcommand)]
    Chaos(chaos::Command),
    /// Show who wrote what and why, for an object and everything it owns
    Trace(explain::trace::Options),
    /// Explain what is wrong with an object, and how to fix it
    Why(explain::why::Options),
    /// Validate manifests without a cluster, and review them or a live namespace for resilience
    Check(explain::check::Options),
    /// Watch what a workload really uses, and propose requests, limits and a startup probe
    Recommend(explain::recommend::Options),
    /// Serve a live page of the cluster, with buttons that break it
    Dashboard(dashboard::Options),
    /// Check that this machine can run real containers, and say how to fix it if not
    Doctor,
    /// Print a script by which a shell completes these commands
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    Supervise(supervisor::Options),
    #[command(hide = true)]
    Component(Box<component::Options>),
    #[command(hide = true, subcommand)]
    Container(container::Command),
}

fn main() -> ExitCode {
    coracle_kubelet::run_shim_if_invoked();
    let command = Command::from_arg_matches(&definition().get_matches()).unwrap_or_else(|error| error.exit());
    perform(command).unwrap_or_else(|error| fail(&error, ExitCode::FAILURE))
}

fn definition() -> clap::Command {
    help::with_examples(Command::command())
}

/// The generator would offer the hidden commands too, and panic if its reader went away.
fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    let (all, mut script) = (definition(), Vec::new());
    let visible = all.get_subcommands().filter(|command| !command.is_hide_set());
    let mut root = clap::Command::new("coracle").version(env!("CARGO_PKG_VERSION")).subcommands(visible);
    clap_complete::generate(shell, &mut root, "coracle", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

fn fail(error: &anyhow::Error, code: ExitCode) -> ExitCode {
    if !is_broken_pipe(error) {
        output::notice(format_args!("error: {}", output::with_causes(error)));
    }
    code
}

fn perform(command: Command) -> Result<ExitCode> {
    match command {
        Command::Up(options) => block_on(up::run(options)),
        Command::Down(options) => block_on(down::run(options)),
        Command::Status(options) => block_on(status::run(options)),
        Command::Logs(options) => block_on(logs::run(options)),
        Command::Image(command) => block_on(image::run(command)),
        Command::Node(command) => block_on(node::run(command)),
        Command::Invite(options) => block_on(invite::run(options)),
        Command::Join(options) => block_on(join::run(options)),
        Command::Snapshot(command) => block_on(snapshot::run(command)),
        Command::Chaos(command) => block_on(chaos::run(command)),
        Command::Dashboard(options) => block_on(dashboard::run(options)),
        Command::Supervise(options) => block_on(supervisor::run(options)),
        Command::Container(command) => block_on(container::run(command)),
        Command::Kubeconfig(options) => kubeconfig::run(options),
        Command::Completions { shell } => print_completions(shell),
        Command::Doctor => return block_on(doctor::run()),
        Command::Run(options) => {
            return block_on(run::run(options)).or_else(|it| Ok(fail(&it, run::OWN_FAILURE.into())));
        }
        Command::Trace(options) => return Ok(answer(explain::trace::run(options))),
        Command::Why(options) => return Ok(answer(explain::why::run(options))),
        Command::Check(options) => return Ok(answer(explain::check::run(options))),
        Command::Recommend(options) => return Ok(answer(explain::recommend::run(options))),
        Command::Component(options) => return component::run(*options),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// The commands that explain keep exit code 1 for a problem that they have found.
fn answer(command: impl Future<Output = Result<explain::Verdict>>) -> ExitCode {
    block_on(command).map_or_else(|error| fail(&error, ExitCode::from(explain::NO_ANSWER)), ExitCode::from)
}

/// One thread is enough for every command, and the supervisor's reaper relies on there being only one.
fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start")?;
    let outcome = runtime.block_on(command);
    // A thread may still be waiting for a lock that nobody wants any more.
    runtime.shutdown_background();
    outcome
}

/// The reader of our output has seen enough, as in `coracle logs | head`.
fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.chain().count() == 1
        && error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_flag_of_a_component_clashes_with_another() {
        super::Command::command().debug_assert();
    }
}
