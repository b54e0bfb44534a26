//! Leader election: of several copies of a component, only the one that holds a Lease does the work.
//!
//! A copy stands by until it has the lease, serves a term, and stands by again if another copy takes it.
//! The term's client starts no write once the lease could have run out, so a leader that was paused or cut
//! off does no harm. An outage alone ends no term: if the next renewal succeeds, nobody else has led.

mod candidate;
mod identity;
mod term;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::ensure;
use coracle_api::{Key, duration};
use tokio::sync::watch;

use self::candidate::Candidate;
use self::identity::Identity;
use self::term::Term;
use crate::client::{Client, ConnectOptions};
use crate::health::Health;
use crate::process::Process;

#[derive(Clone, Debug, clap::Args)]
pub struct ElectionOptions {
    /// Work only while holding a lease, so that several copies are safe
    #[arg(long, value_name = "BOOL", default_value_t = true, num_args = 0..=1, default_missing_value = "true")]
    #[arg(action = clap::ArgAction::Set)]
    leader_elect: bool,
    /// This copy's name in the lease. A restarted copy of the same name takes its lease back at once [default: the host's name]
    #[arg(long, value_name = "NAME")]
    leader_elect_identity: Option<String>,
    /// How long other copies wait for a silent leader
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = duration::parse)]
    leader_elect_lease_duration: Duration,
    /// How long after its last renewal a leader may still start a write
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::parse)]
    leader_elect_renew_deadline: Duration,
    /// How often a leader renews its lease
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = duration::parse)]
    leader_elect_retry_period: Duration,
}

impl ElectionOptions {
    fn check(&self) -> anyhow::Result<()> {
        let (period, deadline) = (self.leader_elect_retry_period, self.leader_elect_renew_deadline);
        let ascending = [Duration::ZERO, period, deadline, self.leader_elect_lease_duration, Duration::from_hours(24)];
        ensure!(
            ascending.is_sorted_by(|shorter, longer| shorter < longer),
            "--leader-elect-retry-period, --leader-elect-renew-deadline and --leader-elect-lease-duration must each \
             be longer than the one before, and all between zero and a day"
        );
        Ok(())
    }
}

/// Runs `work` whenever this copy leads, until the process is told to stop.
///
/// `component` is `scheduler` or the like, and the lease is upstream's, `kube-system/kube-scheduler`.
/// `work` must add its health checks before it first waits. When a term ends, so does every task it spawned.
pub async fn run(
    options: &ElectionOptions,
    component: &str,
    api: &ConnectOptions,
    process: &Process,
    work: impl AsyncFn(Client, Health) + Clone + Send + 'static,
) -> anyhow::Result<()> {
    let agent = format!("coracle-{component}");
    let client = api.client(&agent).await?;
    if !options.leader_elect {
        process.shutdown.run_until_cancelled(work(client, process.health.clone())).await;
        return Ok(());
    }
    options.check()?;
    let identity = Identity::claim(options.leader_elect_identity.as_deref(), component, client.server())?;
    let lease = Key::new("kube-system", format!("kube-{component}"));
    let check = process.health.check("leader-election");
    let candidate = Candidate { client, lease, identity, options: options.clone(), check: check.clone() };

    while let Some(mut held) = process.shutdown.run_until_cancelled(candidate.acquire()).await {
        let (mandate, writes_until) = watch::channel(held.writes_until);
        let term = Term::begin(api, &agent, writes_until, process.health.clone(), work.clone()).await?;
        tokio::select! {
            () = candidate.keep(&mut held, &mandate) => {}
            () = term.failed() => anyhow::bail!("the {component} stopped working; see the error above"),
            () = process.shutdown.cancelled() => {}
        }
        drop(mandate);
        term.end().await;
        check.stand_alone();
        if process.shutdown.is_cancelled() {
            candidate.release(held).await;
        }
    }
    Ok(())
}
