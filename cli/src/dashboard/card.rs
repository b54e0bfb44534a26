//! The little that the page needs to draw an object.

use coracle_api::{NodeExt, ObjectExt, PodExt};
use coracle_component::client::PartialObject;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{ContainerStatus, Node, PersistentVolumeClaim, Pod, ReplicationController, Service};
use serde::Serialize;

const ZONE: &str = "topology.kubernetes.io/zone";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Good,
    /// On its way somewhere.
    Busy,
    Bad,
    Leaving,
    /// Finished, or with nothing to be healthy about.
    #[default]
    Quiet,
}

#[derive(Serialize)]
pub struct Card<'a> {
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
    uid: &'a str,
    /// A UID.
    owner: Option<&'a str>,
    #[serde(flatten)]
    state: State<'a>,
}

#[derive(Default, Serialize)]
pub struct State<'a> {
    tone: Tone,
    status: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    zone: Option<&'a str>,
    #[serde(flatten)]
    pod: Option<PodState<'a>>,
}

#[derive(Serialize)]
struct PodState<'a> {
    node: Option<&'a str>,
    restarts: i64,
    containers: Vec<&'a str>,
    /// How many of them have run, so that the page knows when to ask for a log again.
    started: usize,
}

impl<'a> Card<'a> {
    pub fn of(kind: &'a str, object: &'a impl Drawn) -> Self {
        let mut state = object.state();
        if object.is_terminating() {
            (state.tone, state.status) = (Tone::Leaving, "Terminating".into());
        }
        let owner = object.controller().or(object.owners().first()).map(|owner| &*owner.uid);
        Self { kind, namespace: object.namespace(), name: object.name(), uid: object.uid(), owner, state }
    }
}

pub trait Drawn: ObjectExt {
    fn state(&self) -> State<'_>;
}

fn state(tone: Tone, status: impl Into<String>) -> State<'static> {
    State { tone, status: status.into(), ..State::default() }
}

fn replicas(ready: Option<i32>, wanted: Option<i32>) -> State<'static> {
    match (ready.unwrap_or(0), wanted.unwrap_or(1)) {
        (0, 0) => state(Tone::Quiet, "0 replicas"),
        (ready, wanted) => {
            state(if ready < wanted { Tone::Busy } else { Tone::Good }, format!("{ready}/{wanted} ready"))
        }
    }
}

macro_rules! replicated {
    ($($kind:ty),*) => {$(
        impl Drawn for $kind {
            fn state(&self) -> State<'_> {
                let ready = self.status.as_ref().and_then(|status| status.ready_replicas);
                replicas(ready, self.spec.replicas)
            }
        }
    )*};
}

replicated!(Deployment, ReplicaSet, StatefulSet);

impl Drawn for ReplicationController {
    fn state(&self) -> State<'_> {
        let ready = self.status.as_ref().and_then(|status| status.ready_replicas);
        replicas(ready, self.spec.as_ref().and_then(|spec| spec.replicas))
    }
}

impl Drawn for DaemonSet {
    fn state(&self) -> State<'_> {
        let status = self.status.as_ref();
        replicas(status.map(|it| it.number_ready), status.map(|it| it.desired_number_scheduled))
    }
}

impl Drawn for Job {
    fn state(&self) -> State<'_> {
        let conditions = self.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let verdict = conditions.filter(|condition| condition.status == "True").find_map(|it| match &*it.type_ {
            "Failed" => Some(state(Tone::Bad, "Failed")),
            "Complete" | "Suspended" => Some(state(Tone::Quiet, &it.type_)),
            _ => None,
        });
        verdict.unwrap_or_else(|| state(Tone::Good, "Running"))
    }
}

impl Drawn for CronJob {
    fn state(&self) -> State<'_> {
        state(Tone::Quiet, if self.spec.suspend == Some(true) { "Suspended" } else { &self.spec.schedule })
    }
}

impl Drawn for Service {
    fn state(&self) -> State<'_> {
        state(Tone::Quiet, self.spec.as_ref().and_then(|spec| spec.type_.as_deref()).unwrap_or_default())
    }
}

impl Drawn for HorizontalPodAutoscaler {
    fn state(&self) -> State<'_> {
        state(Tone::Quiet, format!("{} to {}", self.spec.min_replicas.unwrap_or(1), self.spec.max_replicas))
    }
}

impl Drawn for PersistentVolumeClaim {
    fn state(&self) -> State<'_> {
        match self.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or("Pending") {
            "Bound" => state(Tone::Good, "Bound"),
            "Lost" => state(Tone::Bad, "Lost"),
            phase => state(Tone::Busy, phase),
        }
    }
}

/// An owner of a kind that the dashboard does not know.
impl Drawn for PartialObject {
    fn state(&self) -> State<'_> {
        State::default()
    }
}

impl Drawn for Node {
    fn state(&self) -> State<'_> {
        let state = match (self.is_ready(), self.is_unschedulable()) {
            (false, _) => state(Tone::Bad, "NotReady"),
            (true, true) => state(Tone::Busy, "Cordoned"),
            (true, false) => state(Tone::Good, "Ready"),
        };
        State { zone: self.label(ZONE), ..state }
    }
}

impl Drawn for Pod {
    fn state(&self) -> State<'_> {
        let statuses = || self.init_container_statuses().iter().chain(self.container_statuses());
        let reason = self.status.as_ref().and_then(|status| status.reason.as_deref());
        let is_unschedulable = self.conditions().iter().any(|it| it.reason.as_deref() == Some("Unschedulable"));
        let state = match (self.phase(), statuses().find_map(trouble)) {
            ("Succeeded", _) => state(Tone::Quiet, "Completed"),
            ("Failed", trouble) => state(Tone::Bad, reason.or(trouble).unwrap_or("Failed")),
            _ if self.is_ready() => state(Tone::Good, "Ready"),
            (_, Some(trouble)) => state(Tone::Bad, trouble),
            _ if self.node_name().is_some() && self.phase() == "Pending" => state(Tone::Busy, "Starting"),
            ("Pending", _) if is_unschedulable => state(Tone::Bad, "Unschedulable"),
            ("Pending", _) => state(Tone::Busy, "Pending"),
            _ => state(Tone::Busy, "Not ready"),
        };
        let pod = PodState {
            node: self.node_name(),
            restarts: statuses().map(|container| i64::from(container.restart_count)).sum(),
            containers: self.containers().iter().chain(self.init_containers()).map(|it| &*it.name).collect(),
            started: statuses().filter(|container| container.container_id.is_some()).count(),
        };
        State { pod: Some(pod), ..state }
    }
}

fn trouble(container: &ContainerStatus) -> Option<&str> {
    let state = container.state.as_ref()?;
    let waiting = state.waiting.as_ref().and_then(|waiting| waiting.reason.as_deref());
    let failure = state.terminated.as_ref().filter(|exit| exit.exit_code != 0);
    let waiting = waiting.filter(|reason| !matches!(*reason, "ContainerCreating" | "PodInitializing"));
    waiting.or(failure.map(|exit| exit.reason.as_deref().unwrap_or("Error")))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn look<K: Drawn + serde::de::DeserializeOwned>(object: Value) -> String {
        let card = json!(Card::of("", &serde_json::from_value::<K>(object).unwrap()));
        format!("{} {}", card["tone"].as_str().unwrap(), card["status"].as_str().unwrap())
    }

    #[test]
    fn a_pod_shows_what_matters_most() {
        let pod = |node: &str, status| look::<Pod>(json!({"spec": {"nodeName": node}, "status": status}));
        let with = |phase: &str, state| json!({"phase": phase, "containerStatuses": [{"state": state}]});
        let holding = |phase: &str, condition| json!({"phase": phase, "conditions": [condition]});
        for (seen, expected) in [
            (pod("", json!({"phase": "Pending"})), "busy Pending"),
            (pod("", holding("Pending", json!({"reason": "Unschedulable"}))), "bad Unschedulable"),
            (pod("n", with("Pending", json!({"waiting": {"reason": "ContainerCreating"}}))), "busy Starting"),
            (pod("n", with("Pending", json!({"waiting": {"reason": "ErrImagePull"}}))), "bad ErrImagePull"),
            (pod("n", with("Running", json!({"running": {}}))), "busy Not ready"),
            (pod("n", with("Running", json!({"terminated": {"exitCode": 1}}))), "bad Error"),
            (pod("n", holding("Running", json!({"type": "Ready", "status": "True"}))), "good Ready"),
            (pod("n", json!({"phase": "Failed", "reason": "Evicted"})), "bad Evicted"),
            (pod("n", json!({"phase": "Succeeded"})), "quiet Completed"),
            (look::<Pod>(json!({"metadata": {"deletionTimestamp": "2020-01-01T00:00:00Z"}})), "leaving Terminating"),
        ] {
            assert_eq!(seen, expected);
        }
    }

    #[test]
    fn a_set_is_busy_until_it_has_its_replicas() {
        let set = |ready, wanted| {
            look::<ReplicaSet>(json!({"spec": {"replicas": wanted}, "status": {"readyReplicas": ready}}))
        };
        assert_eq!([set(2, 3), set(3, 3), set(0, 0)], ["busy 2/3 ready", "good 3/3 ready", "quiet 0 replicas"]);
    }
}
