//! Requests: what the scheduler, the kubelet and an autoscaler all go by.

use coracle_api::ObjectExt;
use coracle_api::quantity::Quantity;
use coracle_api::resources::{CPU, MEMORY, pod_requests, requests};
use coracle_model::pod::qos;
use coracle_model::zero::Items;

use crate::explain::check::finding::Severity::{Error, Warning};
use crate::explain::check::finding::{Finding, Place, Rule, counted, listed};
use crate::explain::check::scene::Case;
use crate::explain::check::workload::Member;

pub const NO_REQUESTS: Rule = Rule {
    id: "no-requests",
    severity: Warning,
    consequence: "The scheduler keeps no room for it, so nodes are overfilled. When one runs short, BestEffort pods \
                  and those above their requests are starved and evicted first.",
    fix: "Set resources.requests.cpu and .memory. `coracle recommend KIND/NAME` measures what they should be.",
};
pub const AUTOSCALER_WITHOUT_REQUEST: Rule = Rule {
    id: "autoscaler-without-request",
    severity: Error,
    consequence: "Utilisation is use divided by request. The autoscaler cannot work it out, and never scales by it.",
    fix: "Set the request on every container and sidecar, or scale by one container with a ContainerResource metric.",
};
pub const SIDECAR_DILUTES_AUTOSCALER: Rule = Rule {
    id: "sidecar-dilutes-autoscaler",
    severity: Warning,
    consequence: "Utilisation is taken over the whole pod, so an idle sidecar hides an overloaded main container.",
    fix: "Change the metric's type from Resource to ContainerResource, and name the main container.",
};
pub const REQUEST_BELOW_USE: Rule = Rule {
    id: "request-below-use",
    severity: Warning,
    consequence: "Nodes are fuller than the scheduler believes. On a busy one the pod is slowed, or evicted early.",
    fix: "Raise the request. `coracle recommend KIND/NAME` proposes one from a longer watch.",
};

/// The share of a pod's request from which its sidecars distort utilisation.
const LARGE_SHARE: f64 = 0.25;
/// One sample is rough, so use must exceed the request by this factor.
const MARGIN: f64 = 1.1;
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

/// A metric that divides use by a request.
struct Utilization<'a> {
    place: Place,
    resource: &'a str,
    container: Option<&'a str>,
    percent: i32,
}

pub fn review(case: Case) -> Vec<Finding> {
    let mut findings = no_requests(case);
    for metric in utilizations(case) {
        findings.extend(without_request(case, &metric).or_else(|| diluted(case, &metric)));
    }
    findings.extend(below_use(case));
    findings
}

fn request(member: &Member, resource: &str) -> Option<Quantity> {
    requests(&member.container.resources).find(resource).filter(|amount| !amount.is_zero())
}

fn no_requests(Case { workload, .. }: Case) -> Vec<Finding> {
    let (of_pod, class) = (requests(&workload.spec().resources), qos::class(workload.spec()));
    let findings = workload.members().filter_map(|member| {
        let is_missing = |name: &&str| request(&member, name).is_none() && of_pod.find(name).is_none();
        let missing: Vec<_> = [CPU, MEMORY].into_iter().filter(is_missing).collect();
        let message = format!("{member} requests no {}, and the pod's QoS class is {class}", missing.join(" or "));
        (!missing.is_empty()).then(|| NO_REQUESTS.at(member.place("resources.requests"), message))
    });
    findings.collect()
}

fn utilizations(case: Case<'_>) -> impl Iterator<Item = Utilization<'_>> {
    case.autoscaler.into_iter().flat_map(|autoscaler| {
        autoscaler.object.spec.metrics.items().iter().enumerate().filter_map(|(index, metric)| {
            let whole = metric.resource.as_ref().map(|it| (&it.name, None, &it.target));
            let one = metric.container_resource.as_ref().map(|it| (&it.name, Some(it.container.as_str()), &it.target));
            let (resource, container, target) = whole.or(one)?;
            let place = autoscaler.manifest.place(format!("spec.metrics[{index}]"));
            Some(Utilization { place, resource, container, percent: target.average_utilization? })
        })
    })
}

fn without_request(Case { workload, .. }: Case, metric: &Utilization) -> Option<Finding> {
    let (resource, target) = (metric.resource, &workload.manifest);
    let finding =
        |message: String, cause| AUTOSCALER_WITHOUT_REQUEST.at(metric.place.clone(), message).involving(cause);
    if metric.container.is_none() && !requests(&workload.spec().resources).is_empty() {
        let message = format!("it scales by {resource} utilisation, but the pods of {target} request no {resource}");
        return pod_requests(workload.spec())
            .get(resource)
            .is_zero()
            .then(|| finding(message, workload.place("resources")));
    }
    let counted: Vec<_> =
        workload.members().filter(|it| metric.container.is_none_or(|name| name == it.container.name)).collect();
    if let (Some(name), []) = (metric.container, counted.as_slice()) {
        let message = format!("it scales by container {name}, which {target} does not have");
        return Some(finding(message, workload.place("containers")));
    }
    // A request of zero will do for some of them, as long as there is something to divide by.
    let is_nothing = counted.iter().all(|member| request(member, resource).is_none());
    let lacks = |member: &&Member| is_nothing || requests(&member.container.resources).find(resource).is_none();
    let lacking: Vec<_> = counted.iter().filter(lacks).collect();
    let names = listed(&Vec::from_iter(lacking.iter().map(ToString::to_string)));
    let message = format!("it scales by {resource} utilisation, but {target} requests no {resource} for {names}");
    Some(finding(message, lacking.first()?.place("resources.requests")))
}

fn diluted(Case { workload, .. }: Case, metric: &Utilization) -> Option<Finding> {
    if metric.container.is_some() || !requests(&workload.spec().resources).is_empty() {
        return None;
    }
    let named = workload.pod.annotation(DEFAULT_CONTAINER);
    let main = workload.members().find(|it| Some(it.container.name.as_str()) == named).or(workload.members().next())?;
    let amount = |member: &Member| request(member, metric.resource).map_or(0.0, Quantity::approximate);
    let (own, whole) = (amount(&main), workload.members().map(|member| amount(&member)).sum::<f64>());
    let share = 1.0 - own / whole;
    let others = workload.members().filter(|it| it.path != main.path && amount(it) > 0.0);
    let message = format!(
        "{:.0}% of the {} that {} requests is for {}, so {main} can reach {:.0}% before the target of {}% is met",
        share * 100.0,
        metric.resource,
        workload.manifest,
        listed(&Vec::from_iter(others.map(|it| it.container.name.as_str()))),
        f64::from(metric.percent) * whole / own,
        metric.percent,
    );
    let finding = SIDECAR_DILUTES_AUTOSCALER.at(metric.place.clone(), message).involving(main.place("resources"));
    (own > 0.0 && share >= LARGE_SHARE).then_some(finding)
}

fn below_use(Case { workload, scene, .. }: Case) -> Vec<Finding> {
    let usage: Vec<_> =
        scene.cluster.pods_of(workload).into_iter().filter_map(|pod| scene.cluster.usage(pod)).collect();
    let mut findings = Vec::new();
    for member in workload.members() {
        let samples = usage.iter().flat_map(|pod| &pod.containers).filter(|it| it.name == member.container.name);
        for resource in [CPU, MEMORY] {
            let texts = samples.clone().map(|it| if resource == CPU { &it.usage.cpu } else { &it.usage.memory });
            let mut amounts: Vec<Quantity> = texts.filter_map(|text| text.0.parse().ok()).collect();
            amounts.sort_unstable();
            let median = amounts.get(amounts.len().saturating_sub(1) / 2);
            let Some((requested, used)) = request(&member, resource).zip(median) else { continue };
            if used.approximate() > requested.approximate() * MARGIN {
                let used = match resource {
                    CPU => format!("{}m", used.milli()),
                    _ => format!("{}Mi", used.value().unsigned_abs().div_ceil(1 << 20)),
                };
                let pods = counted(amounts.len(), "pod");
                let message =
                    format!("{member} requests {requested} of {resource} and uses {used} (the median of {pods})");
                findings.push(REQUEST_BELOW_USE.at(member.place(&format!("resources.requests.{resource}")), message));
            }
        }
    }
    findings
}
