//! Runs the probes of one running container, and tells its worker when a verdict changes.
//! Lifecycle hooks are here too, since they act on a container in the same ways.

mod action;
mod exec;
mod grpc;
mod hook;
#[cfg(test)]
mod tests;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::time;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container as ContainerSpec, Probe};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior};
use tokio_util::sync::CancellationToken;

use self::action::Answer;
use crate::pod::events::Events;
use crate::pod::state::Outcome;
use crate::runtime::{Container, ProbeKind, Runtime};

/// A server is seldom listening the instant it starts. Until the first readiness probe connects it is
/// repeated after each of these pauses, unseen and uncounted, so that the pod is not held back a whole period.
const WARM_UP_MILLISECONDS: [u64; 12] = [5, 5, 10, 10, 20, 20, 30, 50, 100, 150, 250, 350];
/// Upstream takes about this long to notice a new container. A readiness probe that fails sooner is repeated then.
const SECONDS_UNNOTICED: i64 = 1;

const SCRIPTED_FAILURE: &str = "the pod's annotations script this failure";

/// One run of a container, as probes and hooks reach it.
pub struct Target {
    pub runtime: Arc<dyn Runtime>,
    pub spec: ContainerSpec,
    pub container: Container,
    pub address: IpAddr,
    pub events: Events,
    pub exited: CancellationToken,
}

pub struct Prober {
    pub target: Target,
    /// Once the pod is ending, only its readiness matters.
    pub ending: CancellationToken,
    pub outcomes: mpsc::UnboundedSender<Outcome>,
}

impl Prober {
    /// Goes on from the verdicts so far. The startup probe holds back the other two.
    pub async fn run(self, started: bool, ready: bool) {
        if let Some(probe) = self.target.spec.startup_probe.as_ref().filter(|_| !started) {
            let starting = self.repeat(ProbeKind::Startup, probe, None);
            if self.ending.run_until_cancelled(starting).await != Some(true) {
                return;
            }
        }
        let liveness = async {
            let probe = self.target.spec.liveness_probe.as_ref()?;
            self.ending.run_until_cancelled(self.repeat(ProbeKind::Liveness, probe, Some(true))).await
        };
        let readiness = async {
            Some(self.repeat(ProbeKind::Readiness, self.target.spec.readiness_probe.as_ref()?, Some(ready)).await)
        };
        tokio::join!(liveness, readiness);
    }

    /// Probes each period. A startup or liveness probe is over at its first new verdict, which it returns.
    async fn repeat(&self, kind: ProbeKind, probe: &Probe, verdict: Option<bool>) -> bool {
        let period = probe.period_seconds.filter(|period| *period > 0).unwrap_or(10);
        // The probes that can kill never come before a period is up, or a slow starter would have less time than it asked for.
        let least_delay = if kind == ProbeKind::Readiness { 0 } else { period };
        let delay = self.until_age(probe.initial_delay_seconds.unwrap_or(0).max(least_delay).into());
        let mut ticks =
            tokio::time::interval_at(Instant::now() + delay, Duration::from_secs(period.unsigned_abs().into()));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);

        let warms_up = kind == ProbeKind::Readiness && verdict == Some(false);
        let mut pauses: &[u64] = if warms_up { &WARM_UP_MILLISECONDS } else { &[] };
        let mut tally = Tally::new(probe, verdict);
        loop {
            ticks.tick().await;
            let answer = self.ask(kind, probe, std::mem::take(&mut pauses)).await;
            let unnoticed_for = self.until_age(SECONDS_UNNOTICED);
            if warms_up && matches!(answer, Answer::Failed(_)) && !unnoticed_for.is_zero() {
                ticks.reset_after(unnoticed_for);
                continue;
            }
            let Some(passed) = self.judge(kind, answer).and_then(|passed| tally.count(passed)) else { continue };
            let (name, attempt) = (self.target.container.name.clone(), self.target.container.attempt);
            let is_heard = self.outcomes.send(Outcome::Verdict { name, attempt, kind, passed }).is_ok();
            if kind != ProbeKind::Readiness || !is_heard {
                return passed;
            }
        }
    }

    /// How long until the container has run for `seconds`.
    fn until_age(&self, seconds: i64) -> Duration {
        let moment = time::after(self.target.container.started_at, seconds);
        Duration::try_from(moment.duration_since(Timestamp::now())).unwrap_or_default()
    }

    async fn ask(&self, kind: ProbeKind, probe: &Probe, pauses: &[u64]) -> Answer {
        let target = &self.target;
        // Boxed, so that a probe between its turns does not hold the room for one.
        match (target.runtime.scripted_probe(&target.container, kind), &probe.exec) {
            (Some(true), _) => Answer::Passed,
            (Some(false), _) => Answer::Failed(SCRIPTED_FAILURE.into()),
            (None, Some(command)) => {
                Box::pin(exec::probe(target, command, action::timeout(probe))).await.unwrap_or_else(Answer::Errored)
            }
            (None, None) => Box::pin(patiently(pauses, || action::ask(probe, &target.spec, target.address))).await,
        }
    }

    /// Records what a user should hear of. A probe that could not be made counts neither way.
    fn judge(&self, kind: ProbeKind, answer: Answer) -> Option<bool> {
        let (passed, reason, message) = match answer {
            Answer::Passed => return Some(true),
            Answer::Warned(why) => (Some(true), "ProbeWarning", format!("warning: {why}")),
            Answer::Failed(why) | Answer::Refused(why) => (Some(false), "Unhealthy", format!("failed: {why}")),
            Answer::Errored(why) => (None, "Unhealthy", format!("errored and resulted in unknown state: {why}")),
        };
        self.target.events.warning(reason, format!("{kind:?} probe {message}"));
        passed
    }
}

/// Asks again after each of `pauses`, for as long as nothing is listening.
async fn patiently<F: Future<Output = Answer>>(pauses: &[u64], ask: impl Fn() -> F) -> Answer {
    for pause in pauses {
        match ask().await {
            Answer::Refused(_) => tokio::time::sleep(Duration::from_millis(*pause)).await,
            answer => return answer,
        }
    }
    ask().await
}

/// Turns single results into a verdict, which changes only after enough like results in a row.
struct Tally {
    verdict: Option<bool>,
    successes_needed: i32,
    failures_needed: i32,
    last: bool,
    in_a_row: i32,
}

impl Tally {
    fn new(probe: &Probe, verdict: Option<bool>) -> Self {
        let (successes_needed, failures_needed) =
            (probe.success_threshold.unwrap_or(1), probe.failure_threshold.unwrap_or(3));
        Self { verdict, successes_needed, failures_needed, last: false, in_a_row: 0 }
    }

    /// The new verdict, if this result brings one.
    fn count(&mut self, passed: bool) -> Option<bool> {
        self.in_a_row = if passed == self.last { self.in_a_row.saturating_add(1) } else { 1 };
        self.last = passed;
        let needed = if passed { self.successes_needed } else { self.failures_needed };
        (self.in_a_row >= needed && self.verdict.replace(passed) != Some(passed)).then_some(passed)
    }
}
