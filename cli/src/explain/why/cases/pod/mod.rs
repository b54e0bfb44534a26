//! A pod, by the stage that it has reached, and many pods, folded by what they have in common.

mod ending;
mod obstacles;
mod placement;
mod readiness;
mod start;
mod stop;

use std::collections::HashMap;

use coracle_api::{ObjectExt, PodExt, condition, resources, storage};
use k8s_openapi::api::core::v1::{
    Container, ContainerState, ContainerStateTerminated, ContainerStateWaiting, ContainerStatus, Pod,
};

use super::{component, follow_pod, node, not_examined};
use crate::explain::Subject;
use crate::explain::why::answer::{Cause, Code, Finding};
use crate::explain::why::facts::{Facts, Report, subject_of};
use crate::explain::why::fix::Fix;
use crate::explain::why::template::Template;
use crate::explain::why::words;
use crate::output::shell_word;

/// One pod is examined for each set of symptoms, and at most this many in one group of pods.
const MOST_SYMPTOMS: usize = 25;

pub fn examine(facts: &Facts, pod: &Pod) -> Option<Finding> {
    if pod.is_terminating() {
        return Some(stop::examine(facts, pod));
    }
    let node = match (pod.phase(), pod.node_name()) {
        ("Succeeded", _) => return Some(Finding::Fine("It ran to its end, and succeeded.".to_owned())),
        ("Failed", _) => return Some(Finding::Troubled(ending::failed(facts, pod))),
        (_, None) => return Some(placement::explain(facts, pod).into()),
        (_, Some(node)) => node,
    };
    let subject = subject_of(pod);
    if let Some(down) = component::kubelet(facts, node) {
        let message = format!("It is on {node}, which has gone silent, so its state is not known.");
        return Some(Cause::new(Code::OnLostNode, &subject, message).because([down]).into());
    }
    let mut causes = containers(facts, pod);
    causes.extend(readiness::gates(facts, pod));
    if causes.is_empty() && !pod.is_ready() {
        let said = condition::find(pod.conditions(), "Ready").and_then(|ready| ready.message.as_ref());
        let cause = match pod.container_statuses() {
            [] => Cause::new(Code::Starting, &subject, "It has a node, whose kubelet has not reported on it yet."),
            _ => Cause::new(Code::NotReady, &subject, "It is not Ready.").detail(words::quote("Its status says", said)),
        };
        causes.push(cause.because(node::outage(facts, node)));
    }
    let past = members(facts, pod).filter_map(|member| ending::remark(&member));
    Some(Finding::unless(causes, format!("It is running on {node}, and Ready.{}", String::from_iter(past))))
}

fn containers(facts: &Facts, pod: &Pod) -> Vec<Cause> {
    let mut causes = Vec::new();
    for member in members(facts, pod) {
        let own = start::refused(&member).map(|cause| vec![cause]).or_else(|| ending::restarting(&member));
        let own = own.unwrap_or_else(|| Vec::from_iter(readiness::probes(&member)));
        // The containers that come after it are only waiting their turn.
        let holds_up_the_rest = !own.is_empty() && member.is_init && member.status.started != Some(true);
        causes.extend(own);
        if holds_up_the_rest {
            break;
        }
    }
    if causes.is_empty() && members(facts, pod).any(|member| member.waiting().is_some()) {
        causes.push(start::preparing(facts, pod));
    }
    causes
}

/// What is wrong with any of `pods`. The requests that it takes do not grow with their number.
pub fn several<'a>(facts: &Facts, pods: impl IntoIterator<Item = &'a Pod>) -> Vec<Cause> {
    let mut pods = pods.into_iter().filter(|pod| pod.phase() != "Succeeded" || pod.is_terminating()).peekable();
    if pods.peek().is_none() {
        return Vec::new();
    }
    let (silent, mut groups, mut places) = (component::silent_nodes(facts), Vec::<Vec<&Pod>>::new(), HashMap::new());
    for pod in pods {
        let lost_node = pod.node_name().filter(|node| silent.contains(*node));
        let is_restarting = members(facts, pod).any(|member| ending::is_restarting(&member));
        if pod.is_ready() && pod.is_active() && lost_node.is_none() && !is_restarting {
            continue;
        }
        let place = *places.entry((lost_node, symptoms(facts, pod))).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(pod);
    }
    let unexamined = groups.split_off(groups.len().min(MOST_SYMPTOMS)).concat();
    let examined = groups.iter().map(|group| (group, follow_pod(facts, group[0])));
    let rest = unexamined.first().map(|first| (&unexamined, vec![not_examined(facts, &subject_of(*first))]));
    let causes = examined.chain(rest).flat_map(|(group, causes)| {
        let alike: Vec<_> = group.iter().skip(1).map(|pod| subject_of(*pod).to_string()).collect();
        causes.into_iter().map(move |cause| Cause { alike: alike.clone(), ..cause })
    });
    causes.collect()
}

/// Pods with the same symptoms are taken to have the same cause.
fn symptoms(facts: &Facts, pod: &Pod) -> String {
    let containers = members(facts, pod).map(|member| {
        let end = member.last_end().map(|end| (end.exit_code, &end.reason));
        let reason = member.waiting().map(|waiting| &waiting.reason);
        (&member.spec.name, &member.spec.image, member.status.ready, member.status.started, reason, end)
    });
    let claims: Vec<_> = storage::claims_of(pod).map(|(key, _)| key).collect();
    // A DaemonSet's pods each wait for a different node.
    let wish = pod.spec.as_ref().filter(|_| pod.node_name().is_none()).map(|it| (&it.affinity, &it.scheduling_gates));
    let origin = (pod.controller().map_or(pod.uid(), |owner| &owner.uid), pod.label("controller-revision-hash"));
    let stage = (pod.phase(), pod.status.as_ref().map(|it| &it.reason), pod.is_terminating(), pod.finalizers());
    let stuck_on = pod.node_name().filter(|_| stop::is_overdue(facts, pod));
    format!("{:?}", (origin, stage, stuck_on, wish, claims, Vec::from_iter(containers)))
}

pub fn scaled_to_zero(facts: &Facts, workload: &Subject) -> Cause {
    Cause::new(Code::ScaledToZero, workload, "It is scaled to 0, so it has no pods.").fix(facts.act(
        "Scale it up.",
        "scale",
        workload,
        "--replicas 1",
    ))
}

/// A container in its pod.
struct Member<'a> {
    facts: &'a Facts<'a>,
    pod: &'a Pod,
    spec: &'a Container,
    status: &'a ContainerStatus,
    /// True of a sidecar too.
    is_init: bool,
}

/// Those that have a status, in the order in which they start.
fn members<'a>(facts: &'a Facts<'a>, pod: &'a Pod) -> impl Iterator<Item = Member<'a>> {
    let lists = [
        (pod.init_containers(), pod.init_container_statuses(), true),
        (pod.containers(), pod.container_statuses(), false),
    ];
    lists.into_iter().flat_map(move |(specs, statuses, is_init)| {
        specs.iter().filter_map(move |spec| {
            Some(Member { facts, pod, spec, status: statuses.iter().find(|it| it.name == spec.name)?, is_init })
        })
    })
}

impl<'a> Member<'a> {
    /// Whether it is meant to finish before the others start.
    fn is_step(&self) -> bool {
        self.is_init && !resources::is_sidecar(self.spec)
    }

    /// `predicate` follows the container's name.
    fn cause(&self, code: Code, predicate: &str) -> Cause {
        let role = match (self.is_step(), self.is_init) {
            (true, _) => "Init container",
            (false, true) => "Sidecar",
            (false, false) => "Container",
        };
        Cause::new(code, &subject_of(self.pod), format!("{role} {} {predicate}.", self.spec.name))
    }

    fn waiting(&self) -> Option<&'a ContainerStateWaiting> {
        self.status.state.as_ref()?.waiting.as_ref()
    }

    fn running_since(&self) -> Option<jiff::Timestamp> {
        Some(self.status.state.as_ref()?.running.as_ref()?.started_at.as_ref()?.0)
    }

    fn ended(&self) -> Option<&'a ContainerStateTerminated> {
        self.status.state.as_ref()?.terminated.as_ref()
    }

    fn last_end(&self) -> Option<&'a ContainerStateTerminated> {
        self.ended().or(self.status.last_state.as_ref().and_then(|it: &ContainerState| it.terminated.as_ref()))
    }

    /// The newest with this reason and these words.
    fn event(&self, reason: &str, words: &str) -> Option<Report<'a>> {
        let mut events = self.facts.events(self.pod).into_iter();
        events.find(|it| it.reason == reason && it.is_about(&self.spec.name) && it.message.contains(words))
    }

    fn template(&self) -> Template<'a> {
        Template::of(self.facts, self.pod)
    }

    fn read_log(&self, description: &str, previous: bool) -> Fix {
        let flags = format!("-c {}{}", shell_word(&self.spec.name), if previous { " --previous" } else { "" });
        self.facts.act(description, "logs", &subject_of(self.pod), &flags).reading()
    }

    fn last_words(&self, previous: bool) -> Vec<String> {
        let log = self.facts.log(self.pod, &self.spec.name, previous).unwrap_or_default();
        log.lines().map(|line| words::quote("log", Some(line))).collect()
    }
}
