//! What a container's requests and limits come to in the kernel's terms.

use coracle_api::PodExt;
use coracle_api::resources::{CPU, MEMORY, Resources as Amounts, pod_requests, requests};
use k8s_openapi::api::core::v1::{Pod, PodSpec};

use crate::node::Machine;
use crate::pod::member::{Member, Role, mains};
use crate::runtime::Resources;

const GUARANTEED_SCORE: i32 = -997;
const BEST_EFFORT_SCORE: i32 = 1000;

pub fn cgroup_resources(pod: &Pod, member: Member, machine: &Machine) -> Resources {
    let whole = pod.spec.as_ref().and_then(|spec| spec.resources.as_ref());
    let limit = |name| {
        let own_and_pods = [member.spec.resources.as_ref(), whole].into_iter().flatten();
        own_and_pods.map(|it| Amounts::from_list(it.limits.as_ref()).get(name)).find(|limit| !limit.is_zero())
    };
    let millicores = requests(&member.spec.resources).get(CPU).milli().saturating_add(unclaimed_share(pod).0);
    Resources {
        cpu_shares: (millicores.saturating_mul(1024) / 1000).clamp(2, 262_144).unsigned_abs(),
        // The kernel takes no quota below a millisecond.
        cpu_quota: limit(CPU).map(|cpu| cpu.milli().saturating_mul(100).max(1000)),
        memory_limit_bytes: limit(MEMORY).map(|memory| memory.value()),
        oom_score_adj: oom_score_adj(pod, member, machine),
    }
}

fn oom_score_adj(pod: &Pod, member: Member, machine: &Machine) -> i32 {
    let class = pod.spec.as_ref().and_then(|spec| spec.priority_class_name.as_deref());
    match pod.status.as_ref().and_then(|status| status.qos_class.as_deref()) {
        _ if class == Some("system-node-critical") => GUARANTEED_SCORE,
        Some("Guaranteed") => GUARANTEED_SCORE,
        // The more of the node's memory it has asked for, the later the kernel picks it.
        Some("Burstable") => {
            let asked = |member: Member| requests(&member.spec.resources).get(MEMORY).value();
            // A sidecar is not picked before every container that it serves.
            let served = mains(pod).map(asked).min().filter(|_| member.role == Role::Sidecar);
            let bytes = asked(member).max(served.unwrap_or(0)).saturating_add(unclaimed_share(pod).1);
            BEST_EFFORT_SCORE - (bytes.saturating_mul(1000) / machine.memory_bytes.max(1)).clamp(1, 997) as i32
        }
        _ => BEST_EFFORT_SCORE,
    }
}

/// Each container's equal part of the millicores and bytes that the pod requests beyond what its containers do.
fn unclaimed_share(pod: &Pod) -> (i64, i64) {
    let Some(spec) = pod.spec.as_ref().filter(|spec| spec.resources.is_some()) else { return (0, 0) };
    let mut unclaimed = requests(&spec.resources);
    unclaimed.subtract(&pod_requests(&PodSpec { resources: None, overhead: None, ..spec.clone() }));
    let count = i64::try_from(pod.init_containers().len() + mains(pod).count()).unwrap_or(i64::MAX).max(1);
    (unclaimed.get(CPU).milli().max(0) / count, unclaimed.get(MEMORY).value().max(0) / count)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pod::member::member;

    /// The settings of the container `c`, on a node with 1000 MB.
    fn settings(class: &str, spec: &str) -> Resources {
        let pod: Pod = serde_saphyr::from_str(&format!("{{spec: {{{spec}}}, status: {{qosClass: {class}}}}}")).unwrap();
        cgroup_resources(
            &pod,
            member(&pod, "c").unwrap(),
            &Machine { memory_bytes: 1_000_000_000, ..Machine::default() },
        )
    }

    fn asking(name: &str, memory: &str) -> String {
        format!("name: {name}, resources: {{requests: {{memory: {memory}}}}}")
    }

    #[test]
    fn the_oom_score_follows_the_class_and_the_memory_request() {
        let alone = |memory| format!("containers: [{{{}}}]", asking("c", memory));
        let served = format!("containers: [{{{}}}, {{{}}}]", asking("a", "300M"), asking("b", "200M"));
        let before =
            |policy| format!("{served}, initContainers: [{{{}, restartPolicy: {policy}}}]", asking("c", "10M"));
        for (class, spec, score) in [
            ("BestEffort", alone("0M"), 1000),
            ("Guaranteed", alone("250M"), -997),
            ("Burstable", alone("250M"), 750),
            ("Burstable", alone("0M"), 999),
            ("Burstable", alone("2G"), 3),
            ("Burstable", before("Always"), 800),
            ("Burstable", before("null"), 990),
            ("BestEffort", alone("0M") + ", priorityClassName: system-node-critical", -997),
        ] {
            assert_eq!(settings(class, &spec).oom_score_adj, score, "{class} {spec}");
        }
    }

    #[test]
    fn a_container_shares_its_pods_requests_and_has_the_limits_that_it_lacks() {
        let spec = "resources: {requests: {cpu: '1', memory: 500M}, limits: {cpu: '2', memory: 1G}}, \
            containers: [{name: c, resources: {requests: {memory: 100M}, limits: {cpu: '1'}}}, {name: d}]";
        let (cpu_quota, memory_limit_bytes) = (Some(100_000), Some(1_000_000_000));
        let expected = Resources { cpu_shares: 512, cpu_quota, memory_limit_bytes, oom_score_adj: 700 };
        assert_eq!(settings("Burstable", spec), expected);
    }
}
