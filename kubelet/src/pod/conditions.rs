//! The conditions that the kubelet keeps on a pod.

use coracle_api::{PodExt, condition, time};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Pod, PodCondition, PodStatus};

use super::member::{Role, members};
use super::resize::Standing;
use super::status::Observed;

#[derive(Clone, Default)]
struct Finding {
    holds: bool,
    reason: Option<&'static str>,
    message: Option<String>,
}

impl Finding {
    fn plain(holds: bool) -> Self {
        Self { holds, ..Self::default() }
    }

    fn unless(reason: &'static str, objection: Option<String>) -> Self {
        Self { holds: objection.is_none(), reason: objection.is_some().then_some(reason), message: objection }
    }
}

/// Others' conditions, such as readiness gates, and then ours, which follow from the rest of `status`.
pub fn conditions(observed: &Observed, status: &PodStatus, last: &PodStatus, now: Timestamp) -> Vec<PodCondition> {
    let Observed { pod, state, .. } = observed;
    let incomplete = pod.init_containers().iter().skip(observed.awaited_init().unwrap_or(usize::MAX));
    let incomplete = listing("incomplete", incomplete.map(|init| init.name.as_str()));
    let mut initialized = Finding::unless("ContainersNotInitialized", incomplete);
    let containers_ready = match status.phase.as_deref() {
        Some("Succeeded") => {
            initialized.reason = Some("PodCompleted");
            Finding { reason: Some("PodCompleted"), ..Finding::plain(false) }
        }
        Some("Failed") => Finding { reason: Some("PodFailed"), ..Finding::plain(false) },
        _ => Finding::unless("ContainersNotReady", unready_containers(pod, status)),
    };
    let ready = match containers_ready.holds {
        true => Finding::unless("ReadinessGatesNotReady", closed_gates(pod)),
        false => containers_ready.clone(),
    };
    let has_sandbox = state.has_ready_sandbox() && observed.shows_sandbox() && !state.has_ended();
    let ours = [
        ("PodReadyToStartContainers", Finding::plain(has_sandbox)),
        ("Initialized", initialized),
        ("Ready", ready),
        ("ContainersReady", containers_ready),
        ("PodScheduled", Finding::plain(true)),
    ];

    let mut all = pod.conditions().to_vec();
    all.retain(|condition| ours.iter().all(|(type_, _)| condition.type_ != *type_));
    let since = |type_: &str, status: &str| {
        let before = condition::find(last.conditions.as_deref().unwrap_or_default(), type_);
        let since = before.filter(|before| before.status == status).and_then(|same| same.last_transition_time.clone());
        since.or(Some(time::stamp(now)))
    };
    for (type_, standing) in state.resizes.by_condition() {
        all.retain(|condition| condition.type_ != type_);
        all.extend(standing.map(|Standing { generation, obstacle }| PodCondition {
            type_: type_.to_owned(),
            status: condition::status(true),
            reason: obstacle.as_ref().map(|obstacle| obstacle.reason.clone()),
            message: obstacle.as_ref().map(|obstacle| obstacle.message.clone()),
            last_transition_time: since(type_, "True"),
            last_probe_time: since(type_, "True"),
            observed_generation: *generation,
        }));
    }
    all.extend(ours.map(|(type_, Finding { holds, reason, message })| {
        let status = condition::status(holds);
        PodCondition {
            type_: type_.to_owned(),
            last_transition_time: since(type_, &status),
            status,
            reason: reason.map(str::to_owned),
            message,
            last_probe_time: None,
            observed_generation: pod.metadata.generation,
        }
    }));
    all
}

fn unready_containers(pod: &Pod, status: &PodStatus) -> Option<String> {
    let statuses = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    let unready = members(pod).zip(statuses).filter(|(member, status)| member.role != Role::Init && !status.ready);
    listing("unready", unready.map(|(member, _)| member.name()))
}

fn listing<'a>(adjective: &str, names: impl Iterator<Item = &'a str>) -> Option<String> {
    let names: Vec<_> = names.collect();
    (!names.is_empty()).then(|| format!("containers with {adjective} status: [{}]", names.join(" ")))
}

fn closed_gates(pod: &Pod) -> Option<String> {
    let gates = pod.spec.as_ref()?.readiness_gates.iter().flatten().map(|gate| &gate.condition_type);
    let objections: Vec<_> = gates
        .filter_map(|gate| match condition::find(pod.conditions(), gate) {
            None => Some(format!("corresponding condition of pod readiness gate {gate:?} does not exist.")),
            Some(found) if found.status == "True" => None,
            Some(found) => {
                Some(format!("the status of pod readiness gate {gate:?} is not \"True\", but {}", found.status))
            }
        })
        .collect();
    (!objections.is_empty()).then(|| objections.join(", "))
}
