//! What the kubelet says of its node.

use coracle_api::{KUBERNETES_VERSION, NodeExt, condition, time};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{
    DaemonEndpoint, Node as NodeObject, NodeAddress, NodeCondition, NodeDaemonEndpoints, NodeFeatures, NodeStatus,
    NodeSystemInfo,
};

use super::Node;
use crate::pressure::Pressure;

const ENOUGH_PIDS: (&str, bool, &str, &str) =
    ("PIDPressure", false, "KubeletHasSufficientPID", "kubelet has sufficient PID available");

/// `stored`'s status brought up to date. Others' conditions and extended resources are kept.
pub fn current(node: &Node, runtime_fault: Option<&anyhow::Error>, stored: &NodeObject, now: Timestamp) -> NodeStatus {
    let (mut status, machine) = (stored.status.clone().unwrap_or_default(), &node.machine);
    status.capacity.get_or_insert_default().extend(machine.capacity());
    status.allocatable.clone_from(&status.capacity);
    status.allocatable.get_or_insert_default().extend(machine.allocatable());
    let address = |type_: &str, address| NodeAddress { type_: type_.to_owned(), address };
    status.addresses = Some(vec![address("InternalIP", node.ip.to_string()), address("Hostname", node.name.clone())]);
    status.daemon_endpoints =
        Some(NodeDaemonEndpoints { kubelet_endpoint: Some(DaemonEndpoint { port: node.port.into() }) });
    status.features = Some(NodeFeatures { supplemental_groups_policy: Some(true) });
    status.node_info = Some(NodeSystemInfo {
        architecture: machine.architecture.to_owned(),
        boot_id: machine.boot_id.clone(),
        container_runtime_version: format!("{}://{}", node.runtime.name(), env!("CARGO_PKG_VERSION")),
        kernel_version: machine.kernel_version.clone(),
        kubelet_version: KUBERNETES_VERSION.to_owned(),
        operating_system: "linux".to_owned(),
        os_image: machine.os_image.clone(),
        ..NodeSystemInfo::default()
    });

    let runtime_fault = runtime_fault.map(|fault| format!("container runtime is down: {fault:#}"));
    let no_network = "container runtime network not ready: the node has no spec.podCIDR";
    let shutdown = node.shutting_down.borrow().then_some("node is shutting down");
    let ready = match shutdown.or(runtime_fault.as_deref()).or((!*node.network.borrow()).then_some(no_network)) {
        None => ("Ready", true, "KubeletReady", "kubelet is posting ready status"),
        Some(objection) => ("Ready", false, "KubeletNotReady", objection),
    };
    let pressures = Pressure::ALL.map(|pressure| {
        let holds = node.pressure.borrow().contains(&pressure);
        let [reason, message, _] = pressure.words(holds);
        (pressure.condition(), holds, reason, message)
    });
    for (type_, holds, reason, message) in pressures.into_iter().chain([ENOUGH_PIDS, ready]) {
        let new = NodeCondition {
            type_: type_.to_owned(),
            status: condition::status(holds),
            reason: Some(reason.to_owned()),
            message: Some(message.to_owned()),
            last_heartbeat_time: Some(time::stamp(now)),
            last_transition_time: Some(time::stamp(now)),
        };
        condition::set(status.conditions.get_or_insert_default(), new);
    }
    status
}

/// Whether posting `status` would change nothing but heartbeat times.
pub fn says_the_same(status: &NodeStatus, stored: &NodeObject) -> bool {
    let mut status = status.clone();
    for (ours, theirs) in status.conditions.iter_mut().flatten().zip(stored.conditions()) {
        ours.last_heartbeat_time.clone_from(&theirs.last_heartbeat_time);
    }
    Some(status) == stored.status
}
