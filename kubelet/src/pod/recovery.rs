//! Rebuilds a pod's state after a restart, from the runtime's records and the status last reported.

use coracle_api::{ObjectExt, PodExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerState, ContainerStatus, Pod};

use super::admission::Rejection;
use super::member::member;
use super::resize::Resizes;
use super::restart::BackOffs;
use super::run::{PostStart, Run};
use super::state::PodState;
use crate::runtime::{Container, Exit, ExitReason, PodRecord};

/// The state to go on from, and the containers too old to be part of it.
pub fn restore(pod: &Pod, record: PodRecord, back_offs: BackOffs, now: Timestamp) -> (PodState, Vec<Container>) {
    let start_time = pod.status.as_ref().and_then(|status| status.start_time.as_ref()).map_or(now, |time| time.0);
    let mut state = PodState { start_time, back_offs, sandbox: record.sandbox, ..PodState::default() };
    state.rejection = Rejection::reported(pod);
    state.resizes = Resizes::reported(pod);

    // What the node has lost still counts: restarts go on from the reported number, and finished work is not redone.
    let mut containers = record.containers;
    let mut lost = reported_containers(pod);
    lost.retain(|reported| {
        !containers.iter().any(|kept| kept.name == reported.name && kept.attempt >= reported.attempt)
    });
    for mut container in lost {
        container.exit.get_or_insert(Exit::unknown(now));
        containers.push(container);
    }

    containers.sort_by_key(|container| container.attempt);
    let mut surplus = Vec::new();
    for mut container in containers {
        if container.resources.is_none() {
            container.resources = member(pod, &container.name).and_then(|member| member.spec.resources.clone());
        }
        let slot = state.slots.entry(container.name.clone()).or_default();
        slot.tried_in = Some(container.sandbox_attempt);
        let reported = statuses(pod).find(|status| bare_id(status.container_id.as_deref()) == container.id);
        let mut run = Run::new(member(pod, &container.name), container);
        // Whether a hook ran to its end is not recorded. As upstream, it is not run again.
        run.post_start = PostStart::Passed;
        // Its probes' verdicts stand until they are overturned, so a restart takes no pod out of service.
        run.started |= reported.is_some_and(|status| status.started == Some(true));
        run.ready |= reported.is_some_and(|status| status.ready);
        let replaced = slot.current.replace(run).map(|run| run.container);
        surplus.extend(std::mem::replace(&mut slot.previous, replaced));
    }
    (state, surplus)
}

/// The runs that a pod's status tells of: for each container its last, and the one before.
pub fn reported_containers(pod: &Pod) -> Vec<Container> {
    let runs_of = |status: &ContainerStatus| {
        let attempts = (0..=u32::try_from(status.restart_count).unwrap_or(0)).rev();
        let newest_first = [&status.state, &status.last_state].into_iter().flatten();
        let runs = newest_first.filter_map(|state| reported_run(pod, status, state));
        runs.zip(attempts).map(|(run, attempt)| Container { attempt, ..run }).collect::<Vec<_>>()
    };
    statuses(pod).flat_map(runs_of).collect()
}

fn reported_run(pod: &Pod, status: &ContainerStatus, state: &ContainerState) -> Option<Container> {
    let (id, started_at, exit) = match (&state.running, &state.terminated) {
        (Some(running), _) => (&status.container_id, &running.started_at, None),
        (None, Some(ended)) => {
            let reason = match ended.reason.as_deref() {
                Some("OOMKilled") => ExitReason::OomKilled,
                Some("StartError") => ExitReason::StartError,
                Some("Unknown") => ExitReason::Unknown,
                _ => ExitReason::Exited,
            };
            let finished_at = ended.finished_at.as_ref()?.0;
            let exit = Exit { code: ended.exit_code, reason, message: ended.message.clone(), finished_at };
            (&ended.container_id, &ended.started_at, Some(exit))
        }
        (None, None) => return None,
    };
    Some(Container {
        id: bare_id(id.as_deref()).to_owned(),
        pod_uid: pod.uid().to_owned(),
        name: status.name.clone(),
        attempt: 0,
        sandbox_attempt: 0,
        image: status.image.clone(),
        image_name: status.image.clone(),
        image_id: status.image_id.clone(),
        resources: status.resources.clone(),
        started_at: started_at.as_ref().map_or(Timestamp::UNIX_EPOCH, |time| time.0),
        user: status.user.as_ref().and_then(|user| user.linux.clone()),
        stop_signal: String::new(),
        exit,
        log_path: None,
    })
}

fn statuses(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let ephemeral = pod.status.iter().flat_map(|status| &status.ephemeral_container_statuses).flatten();
    pod.init_container_statuses().iter().chain(pod.container_statuses()).chain(ephemeral)
}

fn bare_id(id: Option<&str>) -> &str {
    id.and_then(|id| id.split_once("://")).map_or("", |(_scheme, id)| id)
}
