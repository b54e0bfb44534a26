//! Disruption budgets that stop a drain, or stop nothing.

use std::collections::HashMap;

use coracle_api::disruption;
use coracle_api::selector::Selector;
use coracle_controller_manager::desired_healthy;
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::explain::check::finding::Severity::{Note, Warning};
use crate::explain::check::finding::{Finding, Rule, counted};
use crate::explain::check::scene::{Case, Scene, Typed};

pub const BLOCKS_DRAIN: Rule = Rule {
    id: "budget-blocks-drain",
    severity: Warning,
    consequence: "No pod may be evicted, so kubectl drain and node upgrades wait for ever, or give up and kill it.",
    fix: "Use maxUnavailable: 1, or run more pods than must be available, at the autoscaler's minimum too.",
};
pub const SINGLE_REPLICA: Rule = Rule {
    id: "budget-guards-one-replica",
    severity: Warning,
    consequence: "The budget protects nothing: a drain takes the only pod, and nothing serves until it is back.",
    fix: "Run at least 2 replicas, or remove the budget.",
};
pub const NO_UNHEALTHY_POLICY: Rule = Rule {
    id: "budget-without-unhealthy-policy",
    severity: Note,
    consequence: "While too few pods are ready, even crashing ones cannot be evicted, so a broken app blocks drains.",
    fix: "Set unhealthyPodEvictionPolicy: AlwaysAllow. To keep the default, write IfHealthyBudget.",
};
pub const OVERLAPPING: Rule = Rule {
    id: "overlapping-budgets",
    severity: Warning,
    consequence: "A pod that two budgets cover can never be evicted.",
    fix: "Narrow the selectors until each pod has one budget.",
};

type Budget = Typed<PodDisruptionBudget>;

/// What one selector covers.
struct Covered<'a> {
    /// One of the workloads, and one under review if there is any.
    example: Option<Case<'a>>,
    workloads: usize,
    /// At the autoscalers' minimum. None if some have no number, as a DaemonSet has none.
    pods: Option<usize>,
    is_autoscaled: bool,
}

pub fn review(scene: &Scene) -> Vec<Finding> {
    let selectors: Vec<_> = scene.budgets.iter().map(|budget| disruption::selector(&budget.object)).collect();
    let (mut findings, mut by_selector, mut guards) = (Vec::new(), HashMap::new(), HashMap::new());
    for (budget, selector) in scene.budgets.iter().zip(&selectors) {
        let (Some(spec), Some(selector)) = (&budget.object.spec, selector) else { continue };
        let namespace = budget.manifest.namespace.as_str();
        let covered = by_selector.entry((namespace, selector)).or_insert_with(|| cover(scene, namespace, selector));
        findings.extend(blocks_drain(budget, spec, covered).or_else(|| single_replica(budget, covered)));
        if spec.unhealthy_pod_eviction_policy.is_none() {
            let place = budget.manifest.place("spec.unhealthyPodEvictionPolicy");
            findings.push(NO_UNHEALTHY_POLICY.at(place, "unhealthyPodEvictionPolicy is not set"));
        }
        let shared = scene.selected(namespace, selector).find_map(|it| Some((it, guards.insert(it.position, budget)?)));
        findings.extend(shared.map(|(case, other)| {
            let message = format!("{} covers the pods of {} too", other.manifest, case.workload.manifest);
            OVERLAPPING
                .at(budget.manifest.place("spec.selector"), message)
                .involving(other.manifest.place("spec.selector"))
        }));
    }
    findings
}

fn cover<'a>(scene: &'a Scene, namespace: &str, selector: &'a Selector) -> Covered<'a> {
    let cases: Vec<_> = scene.selected(namespace, selector).collect();
    Covered {
        example: cases.iter().min_by_key(|case| case.workload.manifest.is_background).copied(),
        workloads: cases.len(),
        pods: cases.iter().map(|case| Some(case.range()?.0)).sum(),
        is_autoscaled: cases.iter().any(|case| case.autoscaler.is_some()),
    }
}

impl Covered<'_> {
    /// As in `deployment/web runs 2 pods`.
    fn describe(&self, pods: usize) -> String {
        let who = match self.example {
            Some(case) if self.workloads == 1 => format!("{} runs", case.workload.manifest),
            _ => format!("the {} workloads that it covers run", self.workloads),
        };
        format!(
            "{who} {}{}",
            counted(pods, "pod"),
            if self.is_autoscaled { " at the autoscaler's minimum" } else { "" }
        )
    }
}

fn blocks_drain(budget: &Budget, spec: &PodDisruptionBudgetSpec, covered: &Covered) -> Option<Finding> {
    let bounds = [("maxUnavailable", &spec.max_unavailable), ("minAvailable", &spec.min_available)];
    let (field, bound) = bounds.into_iter().find_map(|(field, bound)| Some((field, bound.as_ref()?)))?;
    let bound = match bound {
        IntOrString::Int(count) => count.to_string(),
        IntOrString::String(percent) => percent.clone(),
    };
    let blocks = |pods: usize| pods > 0 && desired_healthy(spec, pods) >= pods;
    let message = match covered.pods {
        _ if blocks(i32::MAX as usize) => format!("{field} is {bound}, however many pods there are"),
        Some(pods) if blocks(pods) => format!("{field} is {bound}, and {}", covered.describe(pods)),
        _ => return None,
    };
    let finding = BLOCKS_DRAIN.at(budget.manifest.place(format!("spec.{field}")), message);
    Some(finding.involving(covered.example.map(|case| case.minimum_place())))
}

fn single_replica(budget: &Budget, covered: &Covered) -> Option<Finding> {
    let case = covered.example.filter(|_| covered.pods == Some(1))?;
    Some(SINGLE_REPLICA.at(budget.manifest.place("spec.selector"), covered.describe(1)).involving(case.minimum_place()))
}
