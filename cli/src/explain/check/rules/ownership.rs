//! Pods with two masters, or with none.

use coracle_api::PodExt;

use crate::explain::check::finding::Severity::Warning;
use crate::explain::check::finding::{Finding, Rule};
use crate::explain::check::scene::Case;

pub const REPLICAS_BESIDE_AUTOSCALER: Rule = Rule {
    id: "replicas-beside-autoscaler",
    severity: Warning,
    consequence: "Each apply sets the number of pods back, whatever the load, until the autoscaler catches up.",
    fix: "Remove spec.replicas. If it is running, first remove it with `kubectl apply edit-last-applied` too, or the \
          next apply scales to 1.",
};
pub const OVERLAPPING_SELECTORS: Rule = Rule {
    id: "overlapping-selectors",
    severity: Warning,
    consequence: "Controllers adopt matching pods that have no owner and may delete them. An autoscaler on either \
                  workload stops, and kubectl logs and exec pick the wrong pod.",
    fix: "Give each a label of its own, in both selector and template. A selector cannot be changed in place.",
};
pub const BARE_POD: Rule = Rule {
    id: "bare-pod",
    severity: Warning,
    consequence: "If it is evicted or its node fails, nothing replaces it, and kubectl drain stops at it.",
    fix: "Run it from a Deployment, or from a Job if it runs to completion.",
};

pub fn review(case: Case) -> Vec<Finding> {
    [replicas_beside_autoscaler(case), overlapping(case), bare_pod(case)].into_iter().flatten().collect()
}

fn replicas_beside_autoscaler(Case { workload, autoscaler, .. }: Case) -> Option<Finding> {
    let autoscaler = &autoscaler.filter(|_| workload.manifest.wrote("spec.replicas"))?.manifest;
    let message = format!("it sets spec.replicas, and so does {autoscaler}");
    let finding = REPLICAS_BESIDE_AUTOSCALER.at(workload.manifest.place("spec.replicas"), message);
    Some(finding.involving(autoscaler.place("spec.scaleTargetRef")))
}

fn overlapping(Case { workload, scene, position, .. }: Case) -> Option<Finding> {
    let (manifest, selector) = (&workload.manifest, workload.selector.as_ref()?);
    let identity = manifest.identity();
    let is_another = |other: &Case| {
        other.position != position && (identity.is_none() || other.workload.manifest.identity() != identity)
    };
    let other = scene.selected(&manifest.namespace, selector).find(is_another)?.workload;
    let (whose, labels) =
        if other.is_pod() { ("", "metadata.labels") } else { ("the pods of ", "spec.template.metadata.labels") };
    let message = format!("its selector {selector} also matches {whose}{}", other.manifest);
    Some(OVERLAPPING_SELECTORS.at(manifest.place("spec.selector"), message).involving(other.manifest.place(labels)))
}

fn bare_pod(Case { workload, .. }: Case) -> Option<Finding> {
    let finding = BARE_POD.at(workload.manifest.place("kind"), "no controller owns it");
    (workload.is_pod() && workload.pod.mirror_of().is_none()).then_some(finding)
}
