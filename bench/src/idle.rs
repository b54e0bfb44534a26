//! What a cluster costs to start, and to leave alone.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::figure;
use crate::processes::Processes;

#[derive(clap::Args)]
pub struct Options {
    /// How long the cluster settles, and then how long its CPU time is counted
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
    /// A command that returns once the cluster is ready, such as `coracle up --detach`
    #[arg(required = true, last = true)]
    command: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let (others, window) = (Processes::all()?, Duration::from_secs(options.seconds));
    figure::time("start", time_command(&options.command)?);
    sleep(window);
    let cluster = Processes::all()?.without(&others);
    let before = cluster.cpu_time();
    sleep(window);
    let busy = cluster.cpu_time().saturating_sub(before);
    figure::size("idle memory", cluster.memory().context("the command left no process that this user can see")?);
    figure::report("idle CPU", 100.0 * busy.div_duration_f64(window), "%");
    Ok(())
}

/// Its output goes to standard error, so that standard output holds only figures.
pub fn time_command(words: &[impl AsRef<str>]) -> Result<Duration> {
    let mut words = words.iter().map(AsRef::as_ref);
    let (program, began) = (words.next().context("there is no command")?, Instant::now());
    let status = Command::new(program).args(words).stdout(std::io::stderr()).status();
    let status = status.with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} failed: {status}");
    Ok(began.elapsed())
}
