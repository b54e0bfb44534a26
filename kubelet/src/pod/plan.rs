//! The pod's state machine: from its spec, its state and the time to what happens next.

use coracle_api::{ObjectExt, PodExt, time};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;

use super::member::{Member, Role, member, members};
use super::run::{PostStart, Run, Stage, Stop, StopCause};
use super::state::{EndCause, Ending, PodState};
use super::{resize, restart};
use crate::runtime::HookKind;

const DEFAULT_GRACE: i64 = 30;
/// Even a forced deletion leaves a container this many seconds between its stop signal and KILL.
const SHORTEST_GRACE: i64 = 2;
/// And it leaves a `preStop` hook this many.
const SHORTEST_PRE_STOP: i64 = 1;
/// For how many seconds a crash or a failed pull shows as itself, before it shows as a back-off.
const FAILURE_SHOWN_FOR: i64 = 2;
/// A back-off is announced again this often, about as upstream's retries do.
const REMINDER_PERIOD: i64 = 12;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Begin to stop the pod for good, or bring its deadline forward.
    End(Ending),
    StartSandbox {
        attempt: u32,
    },
    StopSandbox,
    Start {
        name: String,
        attempt: u32,
    },
    /// Announce that the container's next start has to wait.
    BackOff {
        name: String,
        at: Timestamp,
    },
    PostStart {
        name: String,
    },
    /// Give the running container the resources that are allocated to it.
    Resize {
        name: String,
    },
    /// Announce that the container is to stop, and run its `preStop` hook if that is the first stage.
    Stop {
        name: String,
        stop: Stop,
    },
    /// Send the container its stop signal.
    Signal {
        name: String,
        at: Timestamp,
    },
    Kill {
        name: String,
    },
}

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// When the passing of time alone will next change the plan.
    pub wake_at: Option<Timestamp>,
}

pub fn plan(pod: &Pod, state: &PodState, now: Timestamp) -> Plan {
    let may_start = state.starting.is_none() && !state.running().any(Run::is_held);
    let mut planner = Planner { pod, state, now, may_start, plan: Plan::default() };
    match (planner.sooner_ending(), state.ending) {
        (Some(ending), _) => planner.take(Step::End(ending)),
        (None, Some(ending)) => planner.wind_down(ending),
        (None, None) if state.has_ready_sandbox() => planner.keep_running(),
        (None, None) => planner.provide_sandbox(),
    }
    planner.advance_stops();
    planner.plan
}

struct Planner<'a> {
    pod: &'a Pod,
    state: &'a PodState,
    now: Timestamp,
    may_start: bool,
    plan: Plan,
}

impl Planner<'_> {
    fn take(&mut self, step: Step) {
        self.plan.steps.push(step);
    }

    /// Whether `moment` has come. If it has not, the plan is made again when it does.
    fn is_due(&mut self, moment: Timestamp) -> bool {
        if moment > self.now {
            self.plan.wake_at = Some(self.plan.wake_at.map_or(moment, |other| other.min(moment)));
        }
        moment <= self.now
    }

    fn grace_seconds(&self) -> i64 {
        let in_spec = self.pod.spec.as_ref().and_then(|spec| spec.termination_grace_period_seconds);
        // Only a forced deletion removes a pod that still runs.
        let forced = self.state.removed.then_some(0);
        let own = forced.or(self.pod.metadata.deletion_grace_period_seconds).or(in_spec).unwrap_or(DEFAULT_GRACE);
        self.state.disruption.as_ref().map_or(own, |disruption| own.min(disruption.longest_grace_seconds))
    }

    /// A first reason to end the pod, or a second with a shorter grace period.
    fn sooner_ending(&mut self) -> Option<Ending> {
        let grace_seconds = self.grace_seconds();
        let deadline = time::after(self.now, grace_seconds);
        match self.state.ending {
            None => self.cause_to_end().map(|cause| Ending { cause, grace_seconds, deadline }),
            Some(ending) => (grace_seconds < ending.grace_seconds).then(|| Ending {
                grace_seconds,
                deadline: deadline.min(ending.deadline),
                ..ending
            }),
        }
    }

    fn cause_to_end(&mut self) -> Option<EndCause> {
        if self.state.removed || self.pod.is_terminating() {
            return Some(EndCause::Deleted);
        }
        if self.pod.is_finished() || self.state.rejection.is_some() || restart::is_finished(self.pod, self.state) {
            return Some(EndCause::Finished);
        }
        if self.state.disruption.is_some() {
            return Some(EndCause::Disrupted);
        }
        let allowed = self.pod.spec.as_ref()?.active_deadline_seconds?;
        self.is_due(time::after(self.state.start_time, allowed)).then_some(EndCause::DeadlineExceeded)
    }

    /// Stops every container, and then the sandbox.
    fn wind_down(&mut self, ending: Ending) {
        let state = self.state;
        for run in state.running().filter(|run| run.stop.is_none()) {
            self.stop(run, StopCause::PodEnding, ending.deadline);
        }
        if state.has_ended() && state.has_ready_sandbox() && !state.sandbox_busy {
            self.take(Step::StopSandbox);
        }
    }

    fn provide_sandbox(&mut self) {
        let state = self.state;
        for run in state.running().filter(|run| run.stop.is_none()) {
            self.stop(run, StopCause::SandboxLost, time::after(self.now, self.grace_seconds()));
        }
        let is_clear = !state.sandbox_busy && state.running().next().is_none();
        if is_clear && state.sandbox_failures.is_none_or(|failures| self.is_due(restart::next_retry(failures))) {
            self.take(Step::StartSandbox { attempt: state.sandbox_attempt().map_or(0, |last| last.saturating_add(1)) });
        }
    }

    /// Tends every container whose turn has come, but for the init containers that have had theirs.
    fn keep_running(&mut self) {
        let awaited = self.state.awaited_init(self.pod);
        for (position, member) in members(self.pod).enumerate() {
            let is_its_turn = match member.role {
                Role::Init => awaited == Some(position),
                Role::Sidecar | Role::Main => awaited.is_none_or(|awaited| position <= awaited),
                Role::Ephemeral => true,
            };
            let may_be_over = matches!(member.role, Role::Main | Role::Ephemeral);
            match self.state.run(member.name()) {
                _ if !is_its_turn => {}
                Some(run) if run.is_running() => self.supervise(member, run),
                Some(run) if may_be_over && !restart::restarts(self.pod, member, run) => {}
                last => self.start_when_allowed(member, last),
            }
        }
    }

    fn supervise(&mut self, member: Member, run: &Run) {
        if run.stop.is_some() {
            return;
        }
        if run.container.image != member.image() {
            self.stop(run, StopCause::ImageChanged, time::after(self.now, self.grace_seconds()));
        } else if run.post_start == PostStart::Due {
            self.take(Step::PostStart { name: member.name().to_owned() });
        } else if run.post_start == PostStart::Failed {
            self.stop(run, StopCause::PostStartFailed, time::after(self.now, self.grace_seconds()));
        } else if let Some(kind) = run.unhealthy {
            let probes_own = member.probe(kind).and_then(|probe| probe.termination_grace_period_seconds);
            let deadline = time::after(self.now, probes_own.unwrap_or(self.grace_seconds()));
            self.stop(run, StopCause::Unhealthy(kind), deadline);
        } else if resize::is_due(member, run) && !run.resizing {
            self.resize(member, run);
        }
    }

    fn resize(&mut self, member: Member, run: &Run) {
        let failure = run.resize_failure_with(&member.spec.resources);
        if resize::needs_restart(member, run) {
            self.stop(run, StopCause::Resized, time::after(self.now, self.grace_seconds()));
        } else if failure.is_none_or(|failure| self.is_due(restart::next_retry(failure.failures))) {
            self.take(Step::Resize { name: member.name().to_owned() });
        }
    }

    fn start_when_allowed(&mut self, member: Member, last: Option<&Run>) {
        let (name, slot) = (member.name().to_owned(), self.state.slot(member.name()));
        // When it may start, and since when that wait has been a back-off, if it is one.
        let (allowed_at, backing_off_since) = match (&slot.failure, last.and_then(Run::exit)) {
            (Some((failure, _)), _) if failure.image != member.image() => (self.now, None),
            (Some((_, failures)), _) if slot.failed_to_pull() => {
                (restart::next_pull(*failures, self.state.back_offs), Some(failures.at))
            }
            (Some((_, failures)), _) => (restart::next_retry(*failures), None),
            (None, Some(exit)) => match restart::wait(slot, member.image(), &member.spec.resources) {
                0 => (self.now, None),
                seconds => (time::after(exit.finished_at, seconds), Some(exit.finished_at)),
            },
            (None, None) => (self.now, None),
        };
        if self.is_due(allowed_at) {
            if std::mem::take(&mut self.may_start) {
                self.take(Step::Start { name, attempt: last.map_or(0, |run| run.container.attempt.saturating_add(1)) });
            }
        } else if let Some(since) = backing_off_since {
            let reminder_at = slot.back_off_told_at.map(|last| time::after(last, REMINDER_PERIOD));
            if self.is_due(reminder_at.unwrap_or(time::after(since, FAILURE_SHOWN_FOR))) {
                self.take(Step::BackOff { name, at: self.now });
            }
        }
    }

    fn stop(&mut self, run: &Run, cause: StopCause, deadline: Timestamp) {
        let name = run.container.name.clone();
        let has_hook = member(self.pod, &name).is_some_and(|member| member.hook(HookKind::PreStop).is_some());
        let has_time = cause == StopCause::PodEnding || deadline > self.now;
        let stage = if has_hook && has_time { Stage::PreStop { since: self.now } } else { Stage::AwaitingTurn };
        self.take(Step::Stop { name, stop: Stop { cause, deadline, stage } });
    }

    /// The stop signal follows the hook, or the end of the grace period if that comes first. KILL follows the signal.
    fn advance_stops(&mut self) {
        let pods_deadline = self.state.ending.map_or(Timestamp::MAX, |ending| ending.deadline);
        for run in self.state.running() {
            let Some(stop) = run.stop else { continue };
            let (name, deadline) = (run.container.name.clone(), stop.deadline.min(pods_deadline));
            let (step, due_at) = match stop.stage {
                Stage::PreStop { since } => {
                    (Step::Signal { name, at: self.now }, deadline.max(time::after(since, SHORTEST_PRE_STOP)))
                }
                Stage::AwaitingTurn => {
                    let must_wait = stop.cause == StopCause::PodEnding && self.is_needed(&name);
                    (Step::Signal { name, at: self.now }, if must_wait { deadline } else { self.now })
                }
                Stage::Signalled { at } => (Step::Kill { name }, deadline.max(time::after(at, SHORTEST_GRACE))),
                Stage::Killed => continue,
            };
            if self.is_due(due_at) {
                self.take(step);
            }
        }
    }

    /// Whether it is a sidecar, and a container after it has yet to stop.
    fn is_needed(&self, name: &str) -> bool {
        let mut from_here = members(self.pod).skip_while(|member| member.name() != name);
        from_here.next().is_some_and(|member| member.role == Role::Sidecar)
            && from_here.any(|later| later.role != Role::Ephemeral && self.state.is_active(later.name()))
    }
}
