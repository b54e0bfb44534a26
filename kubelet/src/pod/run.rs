//! One run of a container, from its `postStart` hook to its KILL.

use std::time::Duration;

use coracle_api::duration;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Pod, ResourceRequirements};

use super::member::{Member, Role, mains, member};
use super::restart;
use super::state::{Failures, PodState};
use crate::runtime::{Container, Exit, HookKind, ProbeKind};

#[derive(Clone, Debug)]
pub struct Run {
    pub container: Container,
    pub post_start: PostStart,
    /// The startup probe has passed, or there is none.
    pub started: bool,
    /// The readiness probe is passing, or there is none.
    pub ready: bool,
    /// The startup or liveness probe that has failed for good.
    pub unhealthy: Option<ProbeKind>,
    pub stop: Option<Stop>,
    /// It was stopped to make way for another run, which has no back-off to wait for.
    pub superseded: bool,
    /// The runtime is changing its resources.
    pub resizing: bool,
    pub resize_failure: Option<Box<ResizeFailure>>,
}

/// Why a run could not be given `resources`.
#[derive(Clone, Debug)]
pub struct ResizeFailure {
    pub resources: Option<ResourceRequirements>,
    pub message: String,
    pub failures: Failures,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PostStart {
    Due,
    Running,
    Failed,
    /// It has succeeded, or there is none.
    Passed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stop {
    pub cause: StopCause,
    /// The end of its grace period, unless the pod's ends sooner.
    pub deadline: Timestamp,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopCause {
    PodEnding,
    SandboxLost,
    ImageChanged,
    Resized,
    PostStartFailed,
    Unhealthy(ProbeKind),
}

/// How far a stop has got. The stages come in this order and share one grace period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    PreStop {
        since: Timestamp,
    },
    /// Only a sidecar stays here, while the containers after it stop.
    AwaitingTurn,
    Signalled {
        at: Timestamp,
    },
    Killed,
}

/// How one run took its stop signal. A pod's status has no place for this.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    /// Two runs may end in the same words.
    pub attempt: u32,
    pub text: String,
}

impl Run {
    pub fn new(member: Option<Member>, container: Container) -> Self {
        let lacks = |kind| member.is_none_or(|member| member.probe(kind).is_none());
        let hook = member.and_then(|member| member.hook(HookKind::PostStart));
        Self {
            container,
            post_start: if hook.is_some() { PostStart::Due } else { PostStart::Passed },
            started: lacks(ProbeKind::Startup),
            ready: lacks(ProbeKind::Readiness),
            unhealthy: None,
            stop: None,
            superseded: false,
            resizing: false,
            resize_failure: None,
        }
    }

    pub fn exit(&self) -> Option<&Exit> {
        self.container.exit.as_ref()
    }

    pub fn is_running(&self) -> bool {
        self.exit().is_none()
    }

    /// Whether it runs but, for want of its `postStart` hook, does not count as running yet.
    pub fn is_held(&self) -> bool {
        self.is_running() && self.post_start != PostStart::Passed
    }

    /// Whether it runs, and both its `postStart` hook and its startup probe have passed.
    pub fn is_up(&self) -> bool {
        self.is_running() && !self.is_held() && self.started
    }

    pub fn succeeded(&self) -> bool {
        self.exit().is_some_and(|exit| exit.code == 0)
    }

    /// Whether a probe has had it stopped.
    pub fn was_unhealthy(&self) -> bool {
        self.stop.is_some_and(|stop| matches!(stop.cause, StopCause::Unhealthy(_)))
    }

    /// Once it has exited after a stop signal.
    pub fn account_of_stop(&self) -> Option<Account> {
        let (Container { name, stop_signal, attempt, .. }, exit) = (&self.container, self.exit()?);
        let signal = if stop_signal.is_empty() { "TERM" } else { stop_signal.trim_start_matches("SIG") };
        let text = match self.stop?.stage {
            Stage::Signalled { at } => {
                let millis = exit.finished_at.duration_since(at).as_millis().try_into().unwrap_or(0);
                let took = duration::format(Duration::from_millis(millis.max(1)));
                format!("{name} got {signal} and exited {took} later")
            }
            Stage::Killed => format!("{name} got {signal}, outlasted its grace period and got KILL"),
            Stage::PreStop { .. } | Stage::AwaitingTurn => return None,
        };
        Some(Account { attempt: *attempt, text })
    }

    pub fn resize_failure_with(&self, resources: &Option<ResourceRequirements>) -> Option<&ResizeFailure> {
        self.resize_failure.as_deref().filter(|failure| failure.resources == *resources)
    }

    pub fn note_resize(&mut self, resources: Option<ResourceRequirements>, failure: Option<String>, now: Timestamp) {
        let failures = Failures::one_more(self.resize_failure_with(&resources).map(|earlier| earlier.failures), now);
        self.resizing = false;
        match failure {
            Some(message) => self.resize_failure = Some(Box::new(ResizeFailure { resources, message, failures })),
            None => (self.container.resources, self.resize_failure) = (resources, None),
        }
    }

    pub fn enter(&mut self, stage: Stage) {
        self.stop.iter_mut().for_each(|stop| stop.stage = stage);
    }
}

impl StopCause {
    /// The message of the `Killing` event.
    pub fn message(self, pod: &Pod, state: &PodState, name: &str) -> String {
        let member = member(pod, name);
        let is_final = member.is_some_and(|member| restart::policy(pod, member) == Some("Never"));
        let is_last = mains(pod).all(|main| main.name() == name || !state.is_active(main.name()));
        let why = match self {
            Self::PostStartFailed => return "FailedPostStartHook".to_owned(),
            Self::Resized => return format!("Container {name} resize requires restart"),
            Self::ImageChanged => "definition changed",
            Self::Unhealthy(ProbeKind::Startup) if !(is_final && is_last) => "failed startup probe",
            Self::Unhealthy(_) if !(is_final && is_last) => "failed liveness probe",
            Self::Unhealthy(_) | Self::PodEnding | Self::SandboxLost => return format!("Stopping container {name}"),
        };
        match member.map(|member| member.role) {
            Some(Role::Init | Role::Sidecar) => format!("Init container {name} {why}"),
            _ if is_final && matches!(self, Self::Unhealthy(_)) => format!("Container {name} {why}"),
            _ => format!("Container {name} {why}, will be restarted"),
        }
    }
}
