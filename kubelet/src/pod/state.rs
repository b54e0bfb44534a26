//! What the kubelet knows of one pod beyond its spec, and how steps and their outcomes change that.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;

use super::admission::Rejection;
use super::disruption::Disruption;
use super::member::{Role, mains, member, members};
use super::plan::Step;
use super::resize::Resizes;
use super::restart::{self, BackOffs};
use super::run::{Account, PostStart, Run, Stage, Stop, StopCause};
use crate::runtime::{Container, Exit, HookKind, ProbeKind, Sandbox};
use crate::start::{FailureReason, StartFailure};

#[derive(Clone, Debug, Default)]
pub struct PodState {
    /// When a kubelet first saw the pod. `activeDeadlineSeconds` counts from here.
    pub start_time: Timestamp,
    pub back_offs: BackOffs,
    /// Why the node will not run it.
    pub rejection: Option<Rejection>,
    /// Why the node has told it to stop.
    pub disruption: Option<Disruption>,
    /// The API no longer has the pod.
    pub removed: bool,
    /// Set once and for all: no container will start again.
    pub ending: Option<Ending>,
    pub sandbox: Option<Sandbox>,
    /// The sandbox is being started or stopped.
    pub sandbox_busy: bool,
    pub sandbox_failures: Option<Failures>,
    /// The container being started. They start one at a time, in the order of the spec.
    pub starting: Option<String>,
    pub slots: BTreeMap<String, Slot>,
    pub resizes: Resizes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ending {
    pub cause: EndCause,
    pub grace_seconds: i64,
    pub deadline: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndCause {
    Finished,
    Deleted,
    DeadlineExceeded,
    Disrupted,
}

/// Failures in a row, and the time of the last.
#[derive(Clone, Copy, Debug)]
pub struct Failures {
    pub count: u32,
    pub at: Timestamp,
}

impl Failures {
    pub fn one_more(earlier: Option<Self>, at: Timestamp) -> Self {
        Self { count: earlier.map_or(1, |earlier| earlier.count.saturating_add(1)), at }
    }
}

/// One container of the spec, across its restarts.
#[derive(Clone, Debug, Default)]
pub struct Slot {
    pub current: Option<Run>,
    /// Kept for `lastState` and `logs --previous`.
    pub previous: Option<Container>,
    /// Of the previous run, whose exit no report shows alone when the restart is prompt.
    pub previous_stop: Option<Account>,
    /// The sandbox in which a start was last tried, which tells how far initialisation has got.
    pub tried_in: Option<u32>,
    /// Why the last try started nothing.
    pub failure: Option<(StartFailure, Failures)>,
    /// The seconds to wait after the current run, should it be short.
    pub back_off: i64,
    /// When the wait for the next try was last announced.
    pub back_off_told_at: Option<Timestamp>,
    /// Why the last `postStart` hook to end failed.
    pub hook_failure: Option<String>,
}

/// Something that has happened on the node.
#[derive(Debug)]
pub enum Outcome {
    SandboxStarted(Sandbox),
    SandboxFailed,
    SandboxStopped,
    Started(Container),
    StartFailed(StartFailure),
    /// The pod began to end before the runtime was asked for anything.
    Abandoned,
    Exited(Container),
    /// The container has, or has failed to get, these resources.
    Resized {
        container: Container,
        failure: Option<String>,
    },
    Verdict {
        name: String,
        attempt: u32,
        kind: ProbeKind,
        passed: bool,
    },
    HookEnded {
        name: String,
        attempt: u32,
        kind: HookKind,
        failure: Option<String>,
    },
}

static UNTRIED: Slot = Slot {
    current: None,
    previous: None,
    previous_stop: None,
    tried_in: None,
    failure: None,
    back_off: 0,
    back_off_told_at: None,
    hook_failure: None,
};

impl PodState {
    /// The last stop of each container.
    pub fn stops(&self) -> Vec<Account> {
        let last = |slot: &Slot| slot.current.as_ref()?.account_of_stop().or_else(|| slot.previous_stop.clone());
        self.slots.values().filter_map(last).collect()
    }

    pub fn slot(&self, name: &str) -> &Slot {
        self.slots.get(name).unwrap_or(&UNTRIED)
    }

    pub fn run(&self, name: &str) -> Option<&Run> {
        self.slot(name).current.as_ref()
    }

    pub fn running(&self) -> impl Iterator<Item = &Run> {
        self.slots.values().filter_map(|slot| slot.current.as_ref()).filter(|run| run.is_running())
    }

    /// Whether the container is running or about to be.
    pub fn is_active(&self, name: &str) -> bool {
        self.starting.as_deref() == Some(name) || self.run(name).is_some_and(Run::is_running)
    }

    /// Whether some main containers have had their first try and the next is having its own. They are reported together.
    pub fn is_partly_started(&self, pod: &Pod) -> bool {
        let is_tried = |name| self.slot(name).current.is_some() || self.slot(name).failure.is_some();
        let tried = mains(pod).filter(|main| is_tried(main.name())).count();
        self.ending.is_none() && self.starting.is_some() && (1..mains(pod).count()).contains(&tried)
    }

    pub fn has_ready_sandbox(&self) -> bool {
        self.sandbox.as_ref().is_some_and(|sandbox| sandbox.ready)
    }

    /// The latest sandbox's number, even if only its containers are remembered.
    pub fn sandbox_attempt(&self) -> Option<u32> {
        let tried = self.slots.values().filter_map(|slot| slot.tried_in);
        tried.chain(self.sandbox.as_ref().map(|sandbox| sandbox.attempt)).max()
    }

    /// Whether every container has stopped for good, so that the pod's final phase is known.
    pub fn has_ended(&self) -> bool {
        self.ending.is_some() && self.starting.is_none() && self.running().next().is_none()
    }

    /// Whether it has ended and holds nothing on the node but records and logs.
    pub fn is_released(&self) -> bool {
        self.has_ended() && !self.sandbox_busy && !self.has_ready_sandbox()
    }

    /// The position of the init container that the rest wait for. A new sandbox begins again from the first.
    pub fn awaited_init(&self, pod: &Pod) -> Option<usize> {
        let sandbox = self.sandbox_attempt();
        let mut awaited = None;
        for (position, member) in members(pod).filter(|member| member.role != Role::Ephemeral).enumerate() {
            let slot = self.slot(member.name());
            // A later container has had its turn, so a sidecar that has crashed since holds nothing up.
            if slot.tried_in.is_some() && slot.tried_in == sandbox {
                awaited = None;
            }
            let run = slot.current.as_ref().filter(|run| Some(run.container.sandbox_attempt) == sandbox);
            let is_done = match member.role {
                Role::Init => run.is_some_and(Run::succeeded),
                Role::Sidecar => run.is_some_and(Run::is_up),
                Role::Main | Role::Ephemeral => true,
            };
            if !is_done {
                awaited = awaited.or(Some(position));
            }
        }
        awaited
    }

    /// Notes that `step` is under way, so that it is not planned again.
    pub fn begin(&mut self, step: &Step) {
        match step {
            Step::End(ending) => self.ending = Some(*ending),
            Step::StartSandbox { .. } | Step::StopSandbox => self.sandbox_busy = true,
            Step::Start { name, .. } => {
                self.slot_mut(name).tried_in = self.sandbox_attempt();
                self.starting = Some(name.clone());
            }
            Step::BackOff { name, at } => self.slot_mut(name).back_off_told_at = Some(*at),
            Step::PostStart { name } => self.edit_run(name, |run| run.post_start = PostStart::Running),
            Step::Resize { name } => self.edit_run(name, |run| run.resizing = true),
            Step::Stop { name, stop } => self.edit_run(name, |run| run.stop = Some(*stop)),
            Step::Signal { name, at } => self.edit_run(name, |run| run.enter(Stage::Signalled { at: *at })),
            Step::Kill { name } => self.edit_run(name, |run| run.enter(Stage::Killed)),
        }
    }

    pub fn apply(&mut self, pod: &Pod, outcome: Outcome, now: Timestamp) {
        match outcome {
            Outcome::SandboxStarted(sandbox) => {
                (self.sandbox, self.sandbox_busy, self.sandbox_failures) = (Some(sandbox), false, None);
            }
            Outcome::SandboxFailed => {
                self.sandbox_busy = false;
                self.sandbox_failures = Some(Failures::one_more(self.sandbox_failures, now));
            }
            Outcome::SandboxStopped => {
                self.sandbox_busy = false;
                self.sandbox.iter_mut().for_each(|sandbox| sandbox.ready = false);
            }
            Outcome::Abandoned => (self.starting, self.sandbox_busy) = (None, false),
            Outcome::Started(container) => self.note_start(pod, container),
            Outcome::StartFailed(failure) => self.note_failure(failure, now),
            Outcome::Exited(Container { name, exit, .. }) => self.note_exit(pod, &name, exit),
            Outcome::Resized { container, failure } => self.edit_run(&container.name, |run| {
                if run.container.attempt == container.attempt {
                    run.note_resize(container.resources, failure, now);
                }
            }),
            Outcome::Verdict { name, attempt, kind, passed } => self.edit_run(&name, |run| match (kind, passed) {
                _ if run.container.attempt != attempt => {}
                (ProbeKind::Readiness, _) => run.ready = passed,
                (_, false) => run.unhealthy = Some(kind),
                (_, true) => run.started = true,
            }),
            Outcome::HookEnded { name, attempt, kind, failure } => self.note_hook(&name, attempt, kind, failure),
        }
    }

    fn note_exit(&mut self, pod: &Pod, name: &str, exit: Option<Exit>) {
        self.edit_run(name, |run| run.container.exit = exit);
        let is_prompt = member(pod, name)
            .is_some_and(|member| restart::wait(self.slot(name), member.image(), &member.spec.resources) == 0);
        let is_for_another = |stop: Stop| {
            !matches!(stop.cause, StopCause::PodEnding | StopCause::SandboxLost | StopCause::PostStartFailed)
        };
        self.edit_run(name, |run| run.superseded = is_prompt && run.stop.is_some_and(is_for_another));
    }

    fn note_hook(&mut self, name: &str, attempt: u32, kind: HookKind, failure: Option<String>) {
        let slot = self.slot_mut(name);
        let Some(run) = slot.current.as_mut().filter(|run| run.container.attempt == attempt) else { return };
        if kind == HookKind::PostStart {
            run.post_start = if failure.is_some() { PostStart::Failed } else { PostStart::Passed };
            slot.hook_failure = failure;
        } else if run.stop.is_some_and(|stop| matches!(stop.stage, Stage::PreStop { .. })) {
            run.enter(Stage::AwaitingTurn);
        }
    }

    fn note_start(&mut self, pod: &Pod, container: Container) {
        self.starting = None;
        let (member, back_offs) = (member(pod, &container.name), self.back_offs);
        let slot = self.slot_mut(&container.name);
        slot.back_off = restart::next_back_off(slot, &container, back_offs);
        (slot.failure, slot.back_off_told_at) = (None, None);
        slot.previous_stop = slot.current.as_ref().and_then(Run::account_of_stop);
        slot.previous = slot.current.replace(Run::new(member, container)).map(|run| run.container);
    }

    fn note_failure(&mut self, failure: StartFailure, now: Timestamp) {
        let Some(name) = self.starting.take() else { return };
        let slot = self.slot_mut(&name);
        let earlier =
            slot.failure.take().filter(|(last, _)| (last.reason, &last.image) == (failure.reason, &failure.image));
        slot.failure = Some((failure, Failures::one_more(earlier.map(|(_, failures)| failures), now)));
        slot.back_off_told_at = None;
    }

    fn slot_mut(&mut self, name: &str) -> &mut Slot {
        self.slots.entry(name.to_owned()).or_default()
    }

    fn edit_run(&mut self, name: &str, edit: impl FnOnce(&mut Run)) {
        if let Some(run) = self.slots.get_mut(name).and_then(|slot| slot.current.as_mut()) {
            edit(run);
        }
    }
}

impl Slot {
    /// Whether any run of it has been reported.
    pub fn has_run(&self) -> bool {
        self.previous.is_some() || self.current.as_ref().is_some_and(|run| !run.is_held())
    }

    pub fn failed_to_pull(&self) -> bool {
        self.failure.as_ref().is_some_and(|(failure, _)| failure.reason == FailureReason::ErrImagePull)
    }
}
