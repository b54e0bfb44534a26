//! A pod's status, as a pure function of its spec and state.

use std::net::IpAddr;
use std::time::Duration;

use coracle_api::{ObjectExt, PodExt, duration, time};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{
    ContainerState, ContainerStateRunning, ContainerStateTerminated, ContainerStateWaiting, ContainerStatus,
    ContainerUser, HostIP, Pod, PodIP, PodStatus, VolumeMount, VolumeMountStatus,
};

use super::member::{Member, Role, mains, members};
use super::run::Run;
use super::state::{EndCause, Ending, PodState};
use super::{conditions, restart};
use crate::runtime::{Container, ExitReason};
use crate::start::is_recursively_read_only;

pub const DEADLINE_REASON: &str = "DeadlineExceeded";
pub const DEADLINE_MESSAGE: &str = "Pod was active on the node longer than the specified deadline";
/// Shared equally between the termination messages of a pod's containers.
const MOST_MESSAGE_BYTES: usize = 12 << 10;

/// A pod on its node, at one moment.
pub struct Observed<'a> {
    pub pod: &'a Pod,
    pub state: &'a PodState,
    pub node_ip: IpAddr,
    pub runtime_name: &'a str,
}

/// How events and messages name a pod.
pub fn full_name(pod: &Pod) -> String {
    format!("{}_{}({})", pod.name(), pod.namespace(), pod.uid())
}

impl Observed<'_> {
    /// What others wrote in the pod's status is kept. `last`, the previous result, dates the conditions.
    pub fn status(&self, last: &PodStatus, now: Timestamp) -> PodStatus {
        let mut status = self.pod.status.clone().unwrap_or_default();
        status.observed_generation = self.pod.metadata.generation;
        status.start_time = Some(time::stamp(self.state.start_time));
        if let Some(rejection) = &self.state.rejection {
            (status.reason, status.message) = (Some(rejection.reason.clone()), Some(rejection.status_message()));
            return PodStatus { phase: Some("Failed".into()), ..status };
        }
        status.host_ip = Some(self.node_ip.to_string());
        status.host_ips = Some(vec![HostIP { ip: self.node_ip.to_string() }]);
        if let Some(ip) = self.pod_ip() {
            status.pod_ip = Some(ip.to_string());
            status.pod_ips = Some(vec![PodIP { ip: ip.to_string() }]);
        }
        // A final phase never changes, whoever wrote it.
        if !self.pod.is_finished() {
            status.phase = Some(self.phase().to_owned());
            if self.state.has_ended() && self.exceeded_deadline() {
                (status.reason, status.message) = (Some(DEADLINE_REASON.into()), Some(DEADLINE_MESSAGE.into()));
            }
        }

        let awaited = self.awaited_init();
        let mut inits: Vec<_> = members(self.pod)
            .enumerate()
            .map(|(position, member)| self.container_status(member, awaited.is_none_or(|awaited| position <= awaited)))
            .collect();
        let ephemeral = inits.split_off(self.pod.init_containers().len() + mains(self.pod).count());
        status.ephemeral_container_statuses = Some(ephemeral).filter(|ephemeral| !ephemeral.is_empty());
        status.container_statuses = Some(inits.split_off(self.pod.init_containers().len()));
        status.init_container_statuses = Some(inits).filter(|inits| !inits.is_empty());
        status.conditions = Some(conditions::conditions(self, &status, last, now));
        let is_cut_short = |ending: Ending| matches!(ending.cause, EndCause::Disrupted | EndCause::Deleted);
        if let Some(disruption) = &self.state.disruption
            && self.state.has_ended()
            && self.state.ending.is_some_and(is_cut_short)
        {
            disruption.explain(self.pod, &mut status, last, now);
        }
        status
    }

    /// A pod whose main containers have run stays initialised, even while a new sandbox repeats the init containers.
    pub(super) fn awaited_init(&self) -> Option<usize> {
        self.state.awaited_init(self.pod).filter(|_| mains(self.pod).all(|main| self.state.run(main.name()).is_none()))
    }

    /// The sandbox is reported with the first news of a container, which saves each pod a write.
    pub(super) fn shows_sandbox(&self) -> bool {
        self.state.slots.values().any(|slot| slot.current.is_some() || slot.failure.is_some())
    }

    fn pod_ip(&self) -> Option<IpAddr> {
        if self.pod.spec.as_ref()?.host_network == Some(true) {
            return Some(self.node_ip);
        }
        self.state.sandbox.as_ref().filter(|_| self.shows_sandbox())?.ip
    }

    fn exceeded_deadline(&self) -> bool {
        self.state.ending.is_some_and(|ending| ending.cause == EndCause::DeadlineExceeded)
    }

    fn phase(&self) -> &'static str {
        let mut runs = mains(self.pod).map(|main| self.state.run(main.name()));
        if !self.state.has_ended() {
            if mains(self.pod).all(|main| self.state.slot(main.name()).has_run()) { "Running" } else { "Pending" }
        } else if !self.exceeded_deadline() && runs.all(|run| run.is_some_and(Run::succeeded)) {
            "Succeeded"
        } else {
            "Failed"
        }
    }

    fn container_status(&self, member: Member, turn_has_come: bool) -> ContainerStatus {
        let slot = self.state.slot(member.name());
        let mut status = ContainerStatus {
            name: member.name().to_owned(),
            image: member.image().to_owned(),
            started: (member.role != Role::Ephemeral).then_some(false),
            volume_mounts: member.spec.volume_mounts.as_ref().map(|mounts| mounts.iter().map(mount_status).collect()),
            last_state: Some(ContainerState::default()),
            ..ContainerStatus::default()
        };
        // While the spec asks for other resources, only the status tells which are allocated.
        if slot.has_run() || self.state.resizes.pending.is_some() {
            let running = slot.current.as_ref().filter(|run| run.is_running());
            let actual = running.map_or(&member.spec.resources, |run| &run.container.resources);
            status.resources = Some(actual.clone().unwrap_or_default());
            status.allocated_resources = member.spec.resources.as_ref().and_then(|it| it.requests.clone());
        }
        let unhindered = if self.pod.init_containers().is_empty() { "ContainerCreating" } else { "PodInitializing" };
        let Some(run) = slot.current.as_ref().filter(|_| slot.has_run()) else {
            // An init container that exits cleanly when told to stop has not let the main ones have their turn.
            let is_initialising = member.role == Role::Main
                && !self.pod.init_containers().is_empty()
                && mains(self.pod).all(|main| self.state.slot(main.name()).tried_in.is_none());
            let never_ran = self.state.has_ended() && turn_has_come && !is_initialising;
            let state = self.hindrance(member).unwrap_or_else(|| waiting(unhindered, None));
            return ContainerStatus { state: Some(if never_ran { never_located() } else { state }), ..status };
        };

        // A run that its hook holds back is not reported yet: the container still seems to be waiting to restart.
        let container = slot.previous.as_ref().filter(|_| run.is_held()).unwrap_or(&run.container);
        // Nor is the end of a superseded run, until the next has begun: where the restart policy makes an exit
        // final, the apiserver would refuse to hear of another run.
        let lingers = run.superseded
            && self.state.ending.is_none()
            && self.hindrance(member).is_none()
            && restart::restarts(self.pod, member, run);
        let is_up = run.is_up() || (lingers && run.started);
        status.container_id = Some(self.container_id(container));
        (status.image, status.image_id) = (container.image_name.clone(), container.image_id.clone());
        status.restart_count = i32::try_from(container.attempt).unwrap_or(i32::MAX);
        status.user = container.user.clone().map(|user| ContainerUser { linux: Some(user) });
        status.started = status.started.and(Some(is_up));
        status.ready = match member.role {
            Role::Init => run.succeeded(),
            Role::Sidecar | Role::Main => is_up && run.ready && !(lingers && member.spec.readiness_probe.is_some()),
            Role::Ephemeral => false,
        };
        let (state, before) = match self.hindrance(member) {
            _ if lingers => {
                (self.container_state(&Container { exit: None, ..container.clone() }), slot.previous.as_ref())
            }
            Some(waiting) => (waiting, Some(container)),
            None if run.is_held() => (waiting(unhindered, None), Some(container)),
            None => (self.container_state(container), slot.previous.as_ref()),
        };
        status.state = Some(state);
        status.last_state = Some(before.map(|container| self.container_state(container)).unwrap_or_default());
        status
    }

    /// What keeps the container from starting, if anything does.
    fn hindrance(&self, member: Member) -> Option<ContainerState> {
        let slot = self.state.slot(member.name());
        match &slot.failure {
            _ if self.state.ending.is_some() => None,
            Some((failure, _)) if slot.back_off_told_at.is_some() => {
                let message = format!("Back-off pulling image {:?}: ErrImagePull: {}", failure.image, failure.message);
                Some(waiting("ImagePullBackOff", Some(message)))
            }
            Some((failure, _)) => Some(waiting(failure.reason.as_str(), Some(failure.message.clone()))),
            None if slot.back_off_told_at.is_some() => {
                let wait = duration::format(Duration::from_secs(slot.back_off.unsigned_abs()));
                let (name, pod) = (member.name(), full_name(self.pod));
                let message = format!("back-off {wait} restarting failed container={name} pod={pod}");
                Some(waiting("CrashLoopBackOff", Some(message)))
            }
            None => {
                let run = slot.current.as_ref()?;
                let (reason, message) = match run.exit().filter(|exit| exit.reason == ExitReason::StartError) {
                    Some(exit) => ("RunContainerError", exit.message.clone()?),
                    None => ("PostStartHookError", slot.hook_failure.clone()?),
                };
                let tries_again = match run.is_running() {
                    true => slot.previous.is_some(),
                    false => restart::restarts(self.pod, member, run),
                };
                tries_again.then(|| waiting(reason, Some(message)))
            }
        }
    }

    fn within_share<'m>(&self, message: &'m str) -> &'m str {
        let share = MOST_MESSAGE_BYTES / members(self.pod).count().max(1);
        (0..=share).rev().find_map(|end| message.get(..end.min(message.len()))).unwrap_or_default()
    }

    fn container_id(&self, container: &Container) -> String {
        format!("{}://{}", self.runtime_name, container.id)
    }

    fn container_state(&self, container: &Container) -> ContainerState {
        let started_at = Some(time::stamp(container.started_at));
        let Some(exit) = &container.exit else {
            return ContainerState { running: Some(ContainerStateRunning { started_at }), ..ContainerState::default() };
        };
        let reason = match exit.reason {
            ExitReason::Exited if exit.code == 0 => "Completed",
            ExitReason::Exited => "Error",
            ExitReason::OomKilled => "OOMKilled",
            ExitReason::StartError => "StartError",
            ExitReason::Unknown => "Unknown",
        };
        terminated(ContainerStateTerminated {
            container_id: Some(self.container_id(container)),
            exit_code: exit.code,
            reason: Some(reason.to_owned()),
            message: exit.message.as_deref().map(|message| self.within_share(message).to_owned()),
            started_at,
            finished_at: Some(time::stamp(exit.finished_at)),
            signal: None,
        })
    }
}

fn mount_status(mount: &VolumeMount) -> VolumeMountStatus {
    let read_only = mount.read_only.filter(|read_only| *read_only);
    VolumeMountStatus {
        name: mount.name.clone(),
        mount_path: mount.mount_path.clone(),
        read_only,
        recursive_read_only: read_only
            .map(|_| if is_recursively_read_only(mount) { "Enabled" } else { "Disabled" }.to_owned()),
        volume_status: None,
    }
}

fn waiting(reason: &str, message: Option<String>) -> ContainerState {
    let waiting = Some(ContainerStateWaiting { reason: Some(reason.to_owned()), message });
    ContainerState { waiting, ..ContainerState::default() }
}

fn terminated(state: ContainerStateTerminated) -> ContainerState {
    ContainerState { terminated: Some(state), ..ContainerState::default() }
}

fn never_located() -> ContainerState {
    terminated(ContainerStateTerminated {
        exit_code: 137,
        reason: Some("ContainerStatusUnknown".into()),
        message: Some("The container could not be located when the pod was terminated".into()),
        ..ContainerStateTerminated::default()
    })
}
