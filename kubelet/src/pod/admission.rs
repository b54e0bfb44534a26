//! Whether a pod that has been bound to this node may run on it.
//!
//! The scheduler has checked the same, but a pod may name its node itself, and a node may change after the check.

mod resizes;

use std::collections::HashMap;

use coracle_api::affinity::NodeAffinity;
use coracle_api::resources::{self, CPU, MEMORY, PODS, Resources};
use coracle_api::{Key, NodeExt, ObjectExt, PodExt, taint};
use coracle_component::backoff::Backoff;
use k8s_openapi::api::core::v1::{Node as NodeObject, Pod};
use parking_lot::Mutex;

use crate::node::Node;
use crate::pressure;

const REJECTED: &str = "Pod was rejected: ";

#[derive(Clone, Debug, PartialEq)]
pub struct Rejection {
    pub reason: String,
    pub message: String,
}

impl Rejection {
    fn by_predicate(name: &str, why: &str) -> Self {
        Self { reason: name.to_owned(), message: format!("Predicate {name} failed: {why}") }
    }

    /// The rejection that the pod's status tells of.
    pub fn reported(pod: &Pod) -> Option<Self> {
        let status = pod.status.as_ref().filter(|_| pod.is_finished())?;
        let message = status.message.as_ref()?.strip_prefix(REJECTED)?.to_owned();
        Some(Self { reason: status.reason.clone()?, message })
    }

    pub fn status_message(&self) -> String {
        format!("{REJECTED}{}", self.message)
    }
}

/// The pods that hold room on a node.
#[derive(Default)]
pub struct Tenants(Mutex<Ledger>);

#[derive(Default)]
struct Ledger {
    /// By UID.
    requests: HashMap<String, Resources>,
    total: Resources,
    /// In the order in which they get room.
    deferred: Vec<resizes::Deferred>,
}

impl Tenants {
    /// Gives the pod its room, whether or not there is any.
    pub fn add(&self, pod: &Pod) {
        self.0.lock().add(pod);
    }

    pub fn remove(&self, uid: &str) {
        let mut ledger = self.0.lock();
        if let Some(requests) = ledger.requests.remove(uid) {
            ledger.total.subtract(&requests);
            ledger.deferred.retain(|deferred| deferred.uid != uid);
            ledger.grant_deferred();
        }
    }

    /// Gives the pod its room, or says why not. A pod that has room already keeps it.
    pub async fn admit(&self, pod: &Pod, node: &Node) -> Result<(), Rejection> {
        if self.0.lock().requests.contains_key(pod.uid()) {
            return Ok(());
        }
        if *node.shutting_down.borrow() {
            let message = "Pod was rejected as the node is shutting down.".into();
            return Err(Rejection { reason: "NodeShutdown".into(), message });
        }
        if pod.is_static() {
            return self.admit_to(pod, &node.best_guess());
        }
        let known = node.object().await;
        if let Some(message) = pressure::objection(&node.pressure.borrow(), pod) {
            return Err(Rejection { reason: pressure::EVICTED.into(), message });
        }
        let Err(rejection) = self.admit_to(pod, &known) else { return Ok(()) };
        // A rejection is for good, and the scheduler may have seen a change to the node that we have yet to hear of.
        let mut backoff = Backoff::reconnecting();
        loop {
            match node.client.get(&Key::cluster(&node.name)).await {
                Ok(Some(current)) => return self.admit_to(pod, &node.with_own_capacity(current)),
                Ok(None) => return Err(rejection),
                Err(error) => tracing::debug!("cannot read the node to admit pod {}: {error}", pod.key()),
            }
            backoff.wait().await;
        }
    }

    fn admit_to(&self, pod: &Pod, node: &NodeObject) -> Result<(), Rejection> {
        let mut ledger = self.0.lock();
        let unrunnable = forbidden_sysctl(pod).or_else(|| foreign_system(pod));
        match unrunnable.or_else(|| ledger.shortage(pod, node)).or_else(|| mismatch(pod, node)) {
            Some(rejection) => return Err(rejection),
            None => ledger.add(pod),
        }
        Ok(())
    }
}

impl Ledger {
    fn add(&mut self, pod: &Pod) {
        if !self.requests.contains_key(pod.uid()) {
            let requests = requests(pod);
            self.total.add(&requests);
            self.requests.insert(pod.uid().to_owned(), requests);
        }
    }

    fn shortage(&self, pod: &Pod, node: &NodeObject) -> Option<Rejection> {
        let (wanted, room) = (requests(pod), node.allocatable());
        let amounts = |name: &str| match name {
            PODS => [1, self.requests.len().try_into().unwrap_or(i64::MAX), room.get(PODS).value()],
            _ => [&wanted, &self.total, &room].map(|resources| amount(resources, name)),
        };
        // An extended resource that the node has never heard of may belong to the cluster as a whole.
        let is_the_nodes = |name: &&str| !name.contains('/') || room.iter().any(|(known, _)| known == *name);
        let mut names = [PODS, CPU, MEMORY].into_iter().chain(wanted.iter().map(|(name, _)| name).filter(is_the_nodes));
        names.find_map(|name| {
            let [requested, used, capacity] = amounts(name);
            (requested > 0 && requested > capacity.saturating_sub(used)).then(|| Rejection {
                reason: format!("OutOf{name}"),
                message: not_enough(name, [requested, used, capacity]),
            })
        })
    }
}

/// CPU in thousandths, and everything else in whole units.
fn amount(resources: &Resources, name: &str) -> i64 {
    if name == CPU { resources.get(name).milli() } else { resources.get(name).value() }
}

fn not_enough(name: &str, [requested, used, capacity]: [i64; 3]) -> String {
    format!("Node didn't have enough resource: {name}, requested: {requested}, used: {used}, capacity: {capacity}")
}

fn requests(pod: &Pod) -> Resources {
    pod.spec.as_ref().map(resources::pod_requests).unwrap_or_default()
}

fn forbidden_sysctl(pod: &Pod) -> Option<Rejection> {
    crate::start::sysctls(pod).err().map(|message| Rejection { reason: "SysctlForbidden".into(), message })
}

fn foreign_system(pod: &Pod) -> Option<Rejection> {
    pod.spec.as_ref()?.os.as_ref().filter(|os| os.name != "linux").map(|_| Rejection {
        reason: "PodOSNotSupported".into(),
        message: "Failed to admit pod as the OS field doesn't match node OS".into(),
    })
}

fn mismatch(pod: &Pod, node: &NodeObject) -> Option<Rejection> {
    if !NodeAffinity::of(pod).admits(node) {
        return Some(Rejection::by_predicate("NodeAffinity", "node(s) didn't match Pod's node affinity/selector"));
    }
    let mut evicting = node.taints().iter().filter(|taint| taint.effect == taint::NO_EXECUTE);
    evicting
        .any(|taint| !taint::is_tolerated(taint, pod.tolerations()))
        .then(|| Rejection::by_predicate("TaintToleration", "node(s) had taints that the pod didn't tolerate"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NODE: &str = "{metadata: {labels: {disk: ssd}}, \
        spec: {taints: [{key: soft, effect: NoSchedule}, {key: hard, effect: NoExecute}]}, \
        status: {allocatable: {cpu: '2', memory: 1Gi, pods: '2', example.com/gpu: '1'}}}";
    const TOLERANT: &str = "tolerations: [{key: hard, operator: Exists}]";

    fn admit(tenants: &Tenants, uid: &str, requests: &str, rest: &str) -> Result<(), Rejection> {
        let containers = format!("containers: [{{name: c, resources: {{requests: {{{requests}}}}}}}]");
        let pod = format!("{{metadata: {{uid: {uid}}}, spec: {{{containers}, {rest}}}}}");
        tenants.admit_to(&serde_saphyr::from_str(&pod).unwrap(), &serde_saphyr::from_str(NODE).unwrap())
    }

    #[test]
    fn the_first_objection_is_the_reason() {
        for (requests, rest, reason) in [
            ("cpu: '2', memory: 1Gi, example.com/licence: '9'", TOLERANT, None),
            ("cpu: 2001m, memory: 2Gi", "", Some("OutOfcpu")),
            ("memory: 2Gi", "", Some("OutOfmemory")),
            ("example.com/gpu: '2'", "", Some("OutOfexample.com/gpu")),
            ("", "nodeSelector: {disk: tape}", Some("NodeAffinity")),
            ("", "nodeSelector: {disk: ssd}", Some("TaintToleration")),
            ("", "os: {name: windows}", Some("PodOSNotSupported")),
            ("", "securityContext: {sysctls: [{name: vm.swappiness}]}", Some("SysctlForbidden")),
            (
                "",
                "hostIPC: true, securityContext: {sysctls: [{name: kernel.shm_rmid_forced}]}",
                Some("SysctlForbidden"),
            ),
            ("", "hostNetwork: true, securityContext: {sysctls: [{name: net.ipv4.tcp_rmem}]}", Some("SysctlForbidden")),
        ] {
            let rejection = admit(&Tenants::default(), "a", requests, rest).err();
            assert_eq!(rejection.as_ref().map(|it| it.reason.as_str()), reason, "{requests} {rest}");
        }
    }

    #[test]
    fn only_admitted_pods_hold_room_and_only_until_they_leave() {
        let tenants = Tenants::default();
        admit(&tenants, "a", "cpu: 1500m", TOLERANT).unwrap();
        assert_eq!(
            admit(&tenants, "b", "cpu: '1'", TOLERANT).unwrap_err().message,
            "Node didn't have enough resource: cpu, requested: 1000, used: 1500, capacity: 2000"
        );
        admit(&tenants, "c", "cpu: 500m", TOLERANT).unwrap();
        assert_eq!(admit(&tenants, "d", "", TOLERANT).unwrap_err().reason, "OutOfpods");
        tenants.remove("a");
        admit(&tenants, "e", "cpu: 1500m", TOLERANT).unwrap();
    }
}
