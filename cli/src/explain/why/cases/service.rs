//! A Service with no endpoints: a selector that matches nothing, pods that are not Ready, or a port that nobody has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use coracle_api::selector::Selector;
use coracle_api::{ObjectExt, PodExt, resources};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{ContainerPort, Pod, PodTemplateSpec, Service, ServicePort, ServiceSpec};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::json;

use super::{component, follow, pod};
use crate::explain::Subject;
use crate::explain::why::answer::{Cause, Code, Finding};
use crate::explain::why::facts::{Facts, subject_of};
use crate::explain::why::words;
use crate::output::shell_word;

type Labels = BTreeMap<String, String>;

pub fn examine(facts: &Facts, service: &Service) -> Option<Finding> {
    let (subject, spec) = (subject_of(service), service.spec.clone().unwrap_or_default());
    if let Some(name) = spec.external_name.as_ref().filter(|_| spec.type_.as_deref() == Some("ExternalName")) {
        return Some(Finding::Fine(format!("It is another name for {name}, and needs no endpoints.")));
    }
    let none = |why: &str| Cause::new(Code::NoEndpoints, &subject, format!("It has no endpoints, because {why}."));
    let published = ready_endpoints(facts, service);
    let Some(selector) = spec.selector.as_ref().filter(|selector| !selector.is_empty()) else {
        let edit = facts.act("Give it a selector, or write an EndpointSlice for it.", "edit", &subject, "");
        let cause = (published? == 0).then(|| none("it has no selector and nobody has listed any").fix(edit));
        return Some(Finding::unless(cause, format!("It has {}.", words::count(published?, "ready endpoint"))));
    };
    let selected = facts.select::<Pod>(service.namespace(), &words::labels(selector), "")?.iter().map(Arc::as_ref);
    let pods: Vec<_> = selected.filter(|pod| !pod.is_finished()).collect();
    if pods.is_empty() {
        return Some(unmatched(facts, &subject, selector).into());
    }

    let ports = spec.ports.iter().flatten().enumerate();
    let mut causes: Vec<_> =
        ports.filter_map(|(index, port)| unknown_port(facts, &subject, index, port, &pods)).collect();
    let serves = |pod: &Pod| pod.is_active() && (pod.is_ready() || spec.publish_not_ready_addresses == Some(true));
    let ready = pods.iter().filter(|pod| serves(pod)).count();
    if ready == 0 {
        causes.push(none("no pod that it selects is Ready").because(pod::several(facts, pods.iter().copied())));
    } else if causes.is_empty() && published == Some(0) {
        causes.push(none("its Ready pods have not been listed yet").because(component::controller_manager(facts)));
    }
    let summary = format!("It sends traffic to {ready} of the {} that it selects.", words::count(pods.len(), "pod"));
    Some(Finding::unless(causes, summary + &cautions(service, &spec, &pods)))
}

fn ready_endpoints(facts: &Facts, service: &Service) -> Option<usize> {
    let label = format!("kubernetes.io/service-name={}", service.name());
    let slices = facts.select::<EndpointSlice>(service.namespace(), &label, "")?;
    let endpoints = slices.iter().flat_map(|slice| slice.endpoints.iter().flatten());
    Some(endpoints.filter(|it| it.conditions.as_ref().and_then(|it| it.ready) != Some(false)).count())
}

fn declared<'a>(pods: &'a [&Pod]) -> impl Iterator<Item = &'a ContainerPort> {
    let sidecars = pods.iter().flat_map(|pod| pod.init_containers()).filter(|it| resources::is_sidecar(it));
    pods.iter().flat_map(|pod| pod.containers()).chain(sidecars).flat_map(|it| it.ports.iter().flatten())
}

fn protocol(given: &Option<String>) -> &str {
    given.as_deref().unwrap_or("TCP")
}

fn unknown_port(facts: &Facts, subject: &Subject, index: usize, port: &ServicePort, pods: &[&Pod]) -> Option<Cause> {
    let Some(IntOrString::String(wanted)) = &port.target_port else { return None };
    let usable = declared(pods).filter(|it| protocol(&it.protocol) == protocol(&port.protocol));
    let offered: BTreeSet<_> = usable.map(|it| (it.name.as_ref(), it.container_port)).collect();
    if offered.iter().any(|(name, _)| *name == Some(wanted)) {
        return None;
    }
    let nearest =
        offered.iter().min_by_key(|(name, _)| name.and_then(|it| words::slips(it, wanted)).unwrap_or(usize::MAX));
    let fix = match nearest {
        Some((name, number)) => {
            let (path, value) = (format!("/spec/ports/{index}/targetPort"), name.map_or(json!(number), |it| json!(it)));
            let patch =
                json!([{"op": "test", "path": path, "value": wanted}, {"op": "replace", "path": path, "value": value}]);
            let flags = format!("--type json -p {}", shell_word(patch.to_string()));
            facts.act(format!("If port {number} is the one, send the traffic there."), "patch", subject, &flags)
        }
        None => facts.act("Give the targetPort as a number.", "edit", subject, ""),
    };
    let names =
        offered.iter().map(|(name, number)| name.map_or(number.to_string(), |name| format!("{name} ({number})")));
    let message = format!("Its port {} leads nowhere: no pod that it selects has a port named {wanted}.", port.port);
    Some(
        Cause::new(Code::PortNameUnknown, subject, message)
            .detail(words::quote("They have", Some(words::list(names))))
            .fix(fix),
    )
}

/// What may be wrong with a Service that has endpoints. A pod need not declare the ports that it listens on.
fn cautions(service: &Service, spec: &ServiceSpec, pods: &[&Pod]) -> String {
    let numbers: BTreeSet<_> = declared(pods).map(|port| port.container_port).collect();
    let undeclared = spec.ports.iter().flatten().find_map(|port| match port.target_port {
        Some(IntOrString::Int(number)) if !numbers.contains(&number) => Some(number),
        _ => None,
    });
    let port = undeclared.map(|it| match numbers.is_empty() {
        true => format!(" They declare no ports, so if it does not answer, check that they listen on {it}."),
        false => format!(" Its targetPort is {it}, though they declare only {}.", words::list(&numbers)),
    });
    let address = service.status.as_ref().and_then(|it| it.load_balancer.as_ref()?.ingress.as_ref()?.first());
    let is_waiting = spec.type_.as_deref() == Some("LoadBalancer") && address.is_none();
    port.unwrap_or_default() + if is_waiting { " No load balancer has given it an address." } else { "" }
}

fn unmatched(facts: &Facts, subject: &Subject, selector: &Labels) -> Cause {
    let (namespace, text) = (&subject.key.namespace, words::labels(selector));
    let message = format!("It has no endpoints, because its selector {text} matches no pod.");
    let cause = Cause::new(Code::SelectorMatchesNothing, subject, message);
    let makers = makers(facts, namespace, selector);
    if !makers.is_empty() {
        return cause.because(makers);
    }
    let neighbours =
        facts.list_metadata(&coracle_component::kind::Kind::of::<Pod>(), namespace, "").unwrap_or_default();
    let misses = neighbours.iter().filter_map(|pod| Some((near_miss(selector, pod.labels())?, pod.name())));
    if let Some((NearMiss { wrong, right, .. }, name)) = misses.min() {
        let mut change = json!({wrong.0: null});
        let detail = match right {
            Some((key, value)) => {
                change[key] = value.as_str().into();
                format!("pod/{name} comes close: it has {key}={value}, where the selector has {}={}.", wrong.0, wrong.1)
            }
            None => format!("pod/{name} comes close: it lacks only {}={}.", wrong.0, wrong.1),
        };
        let change = json!({"spec": {"selector": change}});
        return cause.detail(detail).fix(facts.merge(
            "If that is the pod you meant, correct the selector.",
            subject,
            change,
        ));
    }
    let elsewhere: BTreeSet<_> =
        facts.select::<Pod>("", &text, "").unwrap_or_default().iter().map(|it| it.namespace()).collect();
    let places = words::list(elsewhere.iter().filter(|it| *it != namespace));
    let list = format!("get pods -n {} --show-labels", shell_word(namespace));
    cause
        .detail(words::quote("A Service sees only its own namespace, and there are such pods in", Some(places)))
        .fix(facts.kubectl("Compare it with the pods' labels.", list).reading())
}

/// Why the workloads whose pods would match have none.
fn makers(facts: &Facts, namespace: &str, selector: &Labels) -> Vec<Cause> {
    let (selector, mut causes) = (Selector::from_labels(selector), Vec::new());
    let mut consider = |subject: Subject, template: &PodTemplateSpec, replicas: Option<i32>| {
        if template.metadata.as_ref().and_then(|it| it.labels.as_ref()).is_some_and(|it| selector.matches(it)) {
            causes.extend(if replicas == Some(0) {
                vec![pod::scaled_to_zero(facts, &subject)]
            } else {
                follow(facts, &subject)
            });
        }
    };
    for it in facts.all::<Deployment>(namespace).unwrap_or_default() {
        consider(subject_of(&**it), &it.spec.template, it.spec.replicas);
    }
    for it in facts.all::<StatefulSet>(namespace).unwrap_or_default() {
        consider(subject_of(&**it), &it.spec.template, it.spec.replicas);
    }
    for it in facts.all::<DaemonSet>(namespace).unwrap_or_default() {
        consider(subject_of(&**it), &it.spec.template, None);
    }
    causes
}

/// One pair of the selector, and the pod's label that should take its place. The nearest sorts first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NearMiss<'a> {
    distance: usize,
    wrong: (&'a String, &'a String),
    right: Option<(&'a String, &'a String)>,
}

fn near_miss<'a>(selector: &'a Labels, labels: &'a Labels) -> Option<NearMiss<'a>> {
    let mut unmet = selector.iter().filter(|(key, value)| labels.get(*key) != Some(value));
    let wrong @ (key, value) = unmet.next().filter(|_| unmet.next().is_none())?;
    let same_key = labels.get_key_value(key);
    let mistyped = same_key.and_then(|right| Some((words::slips(right.1, value)?, Some(right))));
    let other_key = labels.iter().find(|(other, same)| *same == value && !selector.contains_key(*other));
    // With a single pair, a pod that differs in it has nothing in common with the selector.
    let all_but_one = (selector.len() > 1).then_some((usize::MAX, same_key));
    let (distance, right) = mistyped.or(other_key.map(|right| (1, Some(right)))).or(all_but_one)?;
    Some(NearMiss { distance, wrong, right })
}
