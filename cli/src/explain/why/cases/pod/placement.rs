//! A pod that has no node. The scheduler's own filters say what stands in its way on each.

use coracle_api::{ObjectExt, PodExt, condition, storage};
use coracle_scheduler::{Cluster, dry_run};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use serde_json::json;

use super::obstacles;
use crate::explain::why::answer::{Cause, Code};
use crate::explain::why::cases::{component, follow};
use crate::explain::why::facts::{Facts, named, subject_of};
use crate::explain::why::template::Template;
use crate::explain::why::words;

const DEFAULT_SCHEDULER: &str = "default-scheduler";

pub fn explain(facts: &Facts, pod: &Pod) -> Cause {
    let subject = subject_of(pod);
    let gates = pod.spec.as_ref().and_then(|spec| spec.scheduling_gates.as_deref()).unwrap_or_default();
    if !gates.is_empty() {
        let names = words::list(gates.iter().map(|gate| &gate.name));
        let open = json!({"spec": {"schedulingGates": null}});
        let open = facts.merge("If nothing is going to remove the gate, do it yourself.", &subject, open);
        return Cause::new(
            Code::SchedulingGated,
            &subject,
            format!("It is Pending behind the scheduling gate {names}."),
        )
        .detail("The scheduler leaves it alone until whoever set the gate removes it.")
        .fix(open.losing("The pod starts without what the gate was waiting for."));
    }

    let said = condition::find(pod.conditions(), "PodScheduled").and_then(|it| it.message.as_ref());
    let quoted = words::quote("The scheduler last said", said);
    let scheduler = pod.spec.as_ref().and_then(|spec| spec.scheduler_name.as_deref()).unwrap_or(DEFAULT_SCHEDULER);
    if scheduler != DEFAULT_SCHEDULER {
        let usual = json!({"schedulerName": DEFAULT_SCHEDULER});
        let message = format!("It is Pending, and is left to a scheduler called {scheduler}, which has not placed it.");
        let fix = || Template::of(facts, pod).patch("If there is no such scheduler, use the usual one.", usual);
        return Cause::new(Code::OtherScheduler, &subject, message).detail(quoted).fixes(said.is_none().then(fix));
    }
    if let Some(node) = pod.status.as_ref().and_then(|status| status.nominated_node_name.as_ref())
        && said.is_some()
    {
        let message = format!("It is Pending while pods of lower priority stop, to make room for it on {node}.");
        return Cause::new(Code::AwaitingPreemption, &subject, message).because(component::kubelet(facts, node));
    }

    let claims: Vec<_> = storage::claims_of(pod)
        .flat_map(|(key, _)| follow(facts, &named::<PersistentVolumeClaim>(&key.namespace, &key.name)))
        .collect();
    if !claims.is_empty() {
        return Cause::new(Code::Unschedulable, &subject, "It is Pending until its storage is ready.").because(claims);
    }
    let waiting =
        || Cause::new(Code::AwaitingScheduler, &subject, "It is Pending, and the scheduler has not placed it.");
    let nowhere = || Cause::new(Code::Unschedulable, &subject, "It is Pending, because it fits on no node.");
    let cause = match cluster(facts, pod).map(|cluster| (dry_run(pod, &cluster), cluster)) {
        None if said.is_some() => nowhere().detail(quoted),
        None => waiting(),
        Some((_, Cluster { nodes: [], .. })) => {
            nowhere().detail("The cluster has no nodes.").fixes(facts.coracle("Add a node.", "node add"))
        }
        Some((Err(reason), _)) => nowhere().detail(words::quote("On every node", Some(reason))),
        Some((Ok(verdicts), _)) if verdicts.is_empty() => nowhere().detail("The nodes that it names do not exist."),
        Some((Ok(verdicts), cluster)) => {
            match words::list(verdicts.iter().filter(|it| it.reasons.is_empty()).map(|it| it.node.name())).as_str() {
                "" => obstacles::describe(facts, pod, &verdicts, &cluster, nowhere()),
                fitting => waiting().detail(format!("It would fit on {fitting}.")).detail(quoted),
            }
        }
    };
    cause.because(component::scheduler(facts))
}

/// Everything is asked for before anything is required, so that the requests go out together.
fn cluster<'a>(facts: &'a Facts, pod: &Pod) -> Option<Cluster<'a>> {
    let (nodes, pods) = (facts.all(""), facts.select::<Pod>("", "", "status.phase!=Succeeded,status.phase!=Failed"));
    let mut cluster = Cluster::default();
    if storage::claims_of(pod).next().is_some() {
        let (claims, volumes, classes) = (facts.all(pod.namespace()), facts.all(""), facts.all(""));
        (cluster.claims, cluster.volumes, cluster.classes) = (claims?, volumes?, classes?);
    }
    (cluster.nodes, cluster.pods) = (nodes?, pods?);
    let mut affinities = cluster.pods.iter().filter_map(|pod| pod.spec.as_ref()?.affinity.as_ref());
    if affinities.any(|affinity| affinity.pod_affinity.is_some() || affinity.pod_anti_affinity.is_some()) {
        cluster.namespaces = facts.all("")?;
    }
    Some(cluster)
}
