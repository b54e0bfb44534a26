//! What `kubectl get pods` shows, above all the one word under STATUS.

use std::collections::HashSet;

use coracle_api::resources::is_sidecar;
use coracle_api::{ObjectExt, PodExt, age, condition};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod};

use super::status_text;
use crate::kinds::table::{self, Printer};
use crate::kinds::zero::{Items, Text};

pub const COLUMNS: &[Printer<Pod>] = &[
    Printer::NAME,
    Printer::text("Ready", "The containers that are ready, of those that keep running.", |pod, _| ready(pod).into()),
    Printer::text("Status", "The state of its containers, in a word.", |pod, _| status(pod).into()),
    Printer::text("Restarts", "How often its containers restarted, and when.", |pod, now| restarts(pod, now).into()),
    Printer::AGE,
    Printer::text("IP", "Its address.", |pod, _| table::or(status_text(pod, |status| &status.pod_ip), "<none>")).wide(),
    Printer::<Pod>::text("Node", "Where it runs.", |pod, _| pod.node_name().unwrap_or("<none>").into()).wide(),
    Printer::text("Nominated Node", "Where room is being made for it.", |pod, _| {
        table::or(status_text(pod, |status| &status.nominated_node_name), "<none>")
    })
    .wide(),
    Printer::text("Readiness Gates", "The gates that are open.", |pod, _| readiness_gates(pod).into()).wide(),
];

fn terminated(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    container.state.as_ref()?.terminated.as_ref()
}

fn waiting_reason(container: &ContainerStatus) -> Option<&str> {
    container.state.as_ref()?.waiting.as_ref()?.reason.as_deref()
}

fn is_serving(container: &ContainerStatus) -> bool {
    container.ready && container.state.as_ref().is_some_and(|state| state.running.is_some())
}

fn exit_reason(exit: &ContainerStateTerminated) -> String {
    match (&exit.reason, exit.signal) {
        (Some(reason), _) => reason.clone(),
        (None, Some(signal)) => format!("Signal:{signal}"),
        (None, None) => format!("ExitCode:{}", exit.exit_code),
    }
}

/// How far a pod has come through its init containers.
struct Progress<'a> {
    sidecars: HashSet<&'a String>,
    /// The init containers that have succeeded or, being sidecars, have started.
    passed: &'a [ContainerStatus],
    /// The one that the rest wait for.
    current: Option<&'a ContainerStatus>,
    /// Whether the main containers are the ones to describe.
    is_initialized: bool,
}

impl<'a> Progress<'a> {
    fn of(pod: &'a Pod) -> Self {
        let sidecars: HashSet<_> =
            pod.init_containers().iter().filter(|it| is_sidecar(it)).map(|it| &it.name).collect();
        let has_passed = |container: &&ContainerStatus| {
            terminated(container).is_some_and(|exit| exit.exit_code == 0)
                || (sidecars.contains(&container.name) && container.started == Some(true))
        };
        let statuses = pod.init_container_statuses();
        let (passed, rest) = statuses.split_at(statuses.iter().take_while(has_passed).count());
        let is_initialized = rest.is_empty() || condition::is_true(pod.conditions(), "Initialized");
        Self { sidecars, passed, current: rest.first(), is_initialized }
    }

    fn reached(&self) -> impl Iterator<Item = &'a ContainerStatus> {
        self.passed.iter().chain(self.current)
    }
}

fn ready(pod: &Pod) -> String {
    let progress = Progress::of(pod);
    let sidecars = progress.passed.iter().filter(|it| progress.sidecars.contains(&it.name) && it.ready).count();
    let main = pod.container_statuses().iter().filter(|it| progress.is_initialized && is_serving(it)).count();
    format!("{}/{}", sidecars + main, progress.sidecars.len() + pod.containers().len())
}

fn restarts(pod: &Pod, now: Timestamp) -> String {
    let progress = Progress::of(pod);
    let counted: Vec<_> = if progress.is_initialized {
        progress.reached().filter(|it| progress.sidecars.contains(&it.name)).chain(pod.container_statuses()).collect()
    } else {
        progress.reached().collect()
    };
    let count: i64 = counted.iter().map(|container| i64::from(container.restart_count)).sum();
    let ends = counted.iter().filter_map(|it| it.last_state.as_ref()?.terminated.as_ref()?.finished_at.as_ref());
    match ends.max() {
        Some(last) if count != 0 => format!("{count} ({} ago)", age::since(last.0, now)),
        _ => count.to_string(),
    }
}

fn status(pod: &Pod) -> String {
    let reason = status_text(pod, |status| &status.reason);
    if pod.is_terminating() && reason == "NodeLost" {
        return "Unknown".into();
    }
    if pod.is_terminating() && !pod.is_finished() {
        return "Terminating".into();
    }
    let progress = Progress::of(pod);
    let of_containers = progress.is_initialized.then(|| main_status(pod)).flatten();
    of_containers.or_else(|| init_status(pod, &progress)).unwrap_or_else(|| {
        let scheduling = condition::find(pod.conditions(), "PodScheduled").map(|scheduled| scheduled.reason.text());
        match (scheduling, reason) {
            (Some(gated @ "SchedulingGated"), _) => gated.into(),
            (_, "") => pod.phase().into(),
            _ => reason.into(),
        }
    })
}

fn init_status(pod: &Pod, progress: &Progress) -> Option<String> {
    let current = progress.current?;
    Some(match (terminated(current), waiting_reason(current)) {
        (Some(exit), _) => format!("Init:{}", exit_reason(exit)),
        (None, Some(reason)) if reason != "PodInitializing" => format!("Init:{reason}"),
        _ => format!("Init:{}/{}", progress.passed.len(), pod.init_containers().len()),
    })
}

/// The reason of the first container that is not running.
fn main_status(pod: &Pod) -> Option<String> {
    let containers = pod.container_statuses();
    let reason =
        containers.iter().find_map(|it| waiting_reason(it).map(Into::into).or(terminated(it).map(exit_reason)))?;
    if reason != "Completed" {
        return Some(reason);
    }
    // One container's success does not speak for the others.
    let is_running = containers.iter().any(is_serving);
    Some(match containers.iter().filter_map(terminated).find(|exit| exit.exit_code != 0) {
        _ if is_running && pod.is_ready() => "Running".into(),
        Some(failure) => exit_reason(failure),
        None if is_running => "NotReady".into(),
        None => reason,
    })
}

fn readiness_gates(pod: &Pod) -> String {
    let gates = pod.spec.as_ref().map_or(&[][..], |spec| spec.readiness_gates.items());
    if gates.is_empty() {
        return "<none>".into();
    }
    let holding: HashSet<_> = pod.conditions().iter().filter(|it| it.status == "True").map(|it| &it.type_).collect();
    format!("{}/{}", gates.iter().filter(|gate| holding.contains(&gate.condition_type)).count(), gates.len())
}
