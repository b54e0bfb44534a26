//! An autoscaler's maximum that could never be reached.

use coracle_api::quota::{self, Scopes, User};
use coracle_api::resources::Resources;
use coracle_model::pod::qos;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Pod, PodStatus, ResourceQuota};

use crate::explain::check::cluster::{Room, times};
use crate::explain::check::finding::Severity::Warning;
use crate::explain::check::finding::{Finding, Rule, counted};
use crate::explain::check::scene::Case;

pub const OVER_QUOTA: Rule = Rule {
    id: "max-replicas-over-quota",
    severity: Warning,
    consequence: "At the peak of load the quota refuses the pods that the autoscaler asks for, and those of a rollout.",
    fix: "Raise the quota, or lower maxReplicas or the pods' resources.",
};
pub const OVER_ADDRESSES: Rule = Rule {
    id: "max-replicas-over-addresses",
    severity: Warning,
    consequence: "At the peak of load new pods get a node but no address, and never start.",
    fix: "Add nodes, give nodes larger pod ranges, or lower maxReplicas.",
};
pub const OVER_CAPACITY: Rule = Rule {
    id: "max-replicas-over-capacity",
    severity: Warning,
    consequence: "At the peak of load new pods stay Pending, unless something adds nodes in time.",
    fix: "Add nodes, or lower maxReplicas or the requests. If nodes are added on demand, silence this rule.",
};

pub fn review(case: Case) -> Vec<Finding> {
    let Case { workload, scene, .. } = case;
    let Some((autoscaler, (_, most))) = case.autoscaler.zip(case.range()) else { return Vec::new() };
    let finding = |rule: &'static Rule, limit: String| {
        let message = format!("maxReplicas is {most}, but {limit}");
        rule.at(autoscaler.manifest.place("spec.maxReplicas"), message).involving(workload.place("containers"))
    };
    let pods = |count| format!("{} of {}", counted(count, "pod"), workload.manifest);

    let mut findings = Vec::new();
    for quota in scene.quotas(&workload.manifest.namespace) {
        let Some((fit, name)) = within_quota(case, &quota.object).filter(|(fit, _)| *fit < most) else { continue };
        let hard = quota::hard(&quota.object).get(&name);
        let found = finding(&OVER_QUOTA, format!("{} ({name}: {hard}) has room for {}", quota.manifest, pods(fit)));
        let is_only_quota_new = workload.manifest.is_background && autoscaler.manifest.is_background;
        findings.push(if is_only_quota_new {
            found.involving(quota.manifest.place(format!("spec.hard[{name}]")))
        } else {
            found
        });
    }

    let Some(mut rooms) = scene.cluster.room_for(workload) else { return findings };
    rooms.retain(|room| room.is_selected && room.is_tolerated);
    let (fit, nodes) = (rooms.iter().map(|room| room.pods).sum::<usize>(), counted(rooms.len(), "usable node"));
    if fit < most {
        let short = rooms.first().map(|room| format!(", for lack of {}", scarcity(room))).unwrap_or_default();
        findings.push(finding(&OVER_CAPACITY, format!("only {} fit on {nodes}{short}", pods(fit))));
    }
    // A node cannot use more addresses than it has room for pods, nor lend them to another.
    let addressed: usize = rooms.iter().map(|room| room.addresses.unwrap_or(usize::MAX).min(room.pods)).sum();
    if workload.spec().host_network != Some(true) && addressed < most.min(fit) {
        findings.push(finding(&OVER_ADDRESSES, format!("only {} can get an address on {nodes}", pods(addressed))));
    }
    findings
}

fn scarcity<'a>(room: &'a Room) -> &'a str {
    if room.scarcest == quota::PODS { "pod slots" } else { &room.scarcest }
}

/// How many of its pods the quota admits beside what others use, and the limit that decides.
fn within_quota(Case { workload, scene, .. }: Case, quota: &ResourceQuota) -> Option<(usize, String)> {
    let scopes = Scopes::of(quota);
    let usage = |pod: &Pod| User::Pod(pod).usage(&scopes, Timestamp::UNIX_EPOCH);
    let mut others = Resources::from_list(quota.status.as_ref().and_then(|status| status.used.as_ref()));
    scene.cluster.pods_of(workload).into_iter().for_each(|pod| others.subtract(&usage(pod)));
    let mut free = quota::hard(quota);
    free.subtract(&others.only(|name, amount| !amount.is_negative() && free.find(name).is_some()));

    let status = PodStatus { qos_class: Some(qos::class(workload.spec()).to_owned()), ..PodStatus::default() };
    let each = usage(&Pod { status: Some(status), ..workload.pod.clone() });
    free.iter().filter_map(|(name, free)| Some((times(each.get(name), free)?, name.to_owned()))).min()
}
