//! `coracle chaos run` drives a workload under random faults, records a history, and checks it.

mod check;
mod dice;
mod faults;
mod history;
mod namespace;
mod object;
mod recorder;
mod report;
mod survey;
mod watchers;
mod wire;
mod workload;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use coracle_api::duration;
use coracle_component::client::Client;
use futures::future::join;
use tokio::time::{Instant, sleep_until};

use self::dice::Dice;
use self::faults::{Family, Saboteur, Victims};
use self::history::History;
use self::recorder::Recorder;
use self::survey::Surveyor;
use self::watchers::Watchers;
use self::workload::Workload;
use crate::cluster::{FolderOption, Runtime};
use crate::interrupts::Interrupts;
use crate::output::{notice, say};
use crate::target::{self, Overview};

const AGENT: &str = "coracle-chaos-run";
/// The history is kept in memory.
const LONGEST: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    folder: FolderOption,
    /// Decides the faults and the workload's choices [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How long the faults go on
    #[arg(long, default_value = "60s", value_parser = bounded)]
    duration: Duration,
    /// The sorts of fault to choose from
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "kill,pause,power,partition,api")]
    faults: Vec<Family>,
    /// How long the cluster may take to settle afterwards
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = bounded)]
    settle_timeout: Duration,
    /// The pods' image, which needs a `sleep` program
    #[arg(long, default_value = "busybox:1.36")]
    image: String,
    /// Where to save the history as JSON [default: a temporary file, and only if a check fails]
    #[arg(long, value_name = "FILE")]
    history: Option<PathBuf>,
    /// Leave the run's namespace in place
    #[arg(long)]
    keep: bool,
}

fn bounded(text: &str) -> Result<Duration> {
    let duration = duration::parse(text)?;
    ensure!((Duration::from_secs(1)..=LONGEST).contains(&duration), "it must be between 1s and 1h");
    Ok(duration)
}

pub async fn run(options: Options) -> Result<()> {
    let target = target::find(&options.folder)?;
    let overview = target.overview().await?;
    let (real_nodes, victims) = (overview.runtime == Runtime::Oci, victims(overview)?);
    let seed = options.seed.unwrap_or_else(|| rand::random::<u32>().into());
    // The same seed may be run again while an earlier namespace is still there.
    let namespace = format!("chaos-{seed}-{:04x}", rand::random::<u16>());
    say(format_args!("Seed {seed}, for {}, in the namespace {namespace}.", duration::format(options.duration)));

    let client = Client::from_kubeconfig(&target.kubeconfig(), AGENT).await?;
    let apiservers = target::each_apiserver(&*target, AGENT).await?;
    let recorder = &Recorder::new(client, apiservers, History { seed, namespace, real_nodes, ..History::default() });
    let saboteur = Saboteur::new(&*target, recorder);
    let surveyor = Surveyor { target: &*target, recorder, real_nodes: if real_nodes { &victims.nodes } else { &[] } };
    let watchers = Watchers::new(recorder);
    let run = Run { options: &options, victims: &victims, recorder, saboteur, surveyor, watchers: &watchers };

    let mut interrupts = Interrupts::catch()?;
    namespace::create(&recorder.client, &recorder.namespace).await?;
    let outcome = tokio::select! {
        outcome = run.perform(Dice::new(seed)) => outcome,
        never = watchers.run() => match never {},
        () = interrupts.next() => Err(anyhow!("interrupted, so nothing was checked")),
    };
    let tidied = tokio::select! {
        tidied = run.tidy_up() => tidied,
        () = interrupts.next() => Err(anyhow!("interrupted; the namespace {} may remain", recorder.namespace)),
    };
    if let (Err(_), Err(untidy)) = (&outcome, &tidied) {
        notice(format_args!("error: {untidy:#}"));
    }
    outcome.and(tidied)
}

/// A node that is stopped is left so.
fn victims(overview: Overview) -> Result<Victims> {
    let (stopped, running): (Vec<_>, Vec<_>) = overview.nodes.into_iter().partition(|state| state.stopped);
    ensure!(!running.is_empty(), "a chaos run needs a running node; add one with `coracle node add`");
    let mut components: Vec<_> = overview.components.into_iter().map(|component| component.name).collect();
    components.retain(|name| !stopped.iter().any(|state| name.ends_with(&format!("/{}", state.node))));
    Ok(Victims { components, nodes: running.into_iter().map(|state| state.node).collect() })
}

struct Run<'a> {
    options: &'a Options,
    victims: &'a Victims,
    recorder: &'a Recorder,
    saboteur: Saboteur<'a>,
    surveyor: Surveyor<'a>,
    watchers: &'a Watchers<'a>,
}

impl Run<'_> {
    async fn perform(&self, mut dice: Dice) -> Result<()> {
        let Options { duration, faults, image, .. } = self.options;
        let schedule = faults::schedule(&mut dice.split(), *duration, faults, self.victims);
        let workload = Workload::new(self.recorder, self.watchers, image, &self.victims.nodes);
        workload.warm_up(&mut dice.split()).await?;

        // A fault on its way is waited for, or it could take effect after the others have been lifted.
        let end = Instant::now() + *duration;
        tokio::select! {
            _ = join(self.saboteur.follow(&schedule, end), sleep_until(end)) => {}
            never = workload.run(&mut dice) => match never {},
            never = self.surveyor.sample() => match never {},
        }

        let recovery = self.recover(&workload).await;
        let verdict = self.judge();
        recovery.and(verdict)
    }

    async fn recover(&self, workload: &Workload<'_>) -> Result<()> {
        self.saboteur.lift().await?;
        say(format_args!("{:>9}  Lifted every fault; waiting for the cluster to settle", self.recorder.now()));
        workload.wind_down(self.options.settle_timeout).await;
        self.surveyor.settle(self.watchers, self.options.settle_timeout).await?;
        say(format_args!("{:>9}  Checking", self.recorder.now()));
        Ok(())
    }

    fn judge(&self) -> Result<()> {
        let history = self.recorder.history();
        let (seed, failed) = (history.seed, report::print(&history));
        if self.options.history.is_some() || !failed.is_empty() {
            report::save(&history, self.options.history.as_deref())?;
        }
        if !failed.is_empty() {
            bail!("seed {seed} failed {}", failed.join(", "));
        }
        ensure!(!history.faults.is_empty(), "no fault took effect, so seed {seed} shows nothing");
        say(format_args!("\nSeed {seed}: no violation."));
        Ok(())
    }

    async fn tidy_up(&self) -> Result<()> {
        let lifted = self.saboteur.lift().await;
        if self.options.keep {
            return lifted;
        }
        let Recorder { client, namespace, .. } = self.recorder;
        lifted.and(namespace::remove(client, namespace).await)
    }
}
