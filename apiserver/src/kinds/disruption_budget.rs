//! PodDisruptionBudgets: how many of some pods may be evicted at once.

use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec, PodDisruptionBudgetStatus};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::Value;

use super::parts::{Differs, Status, generation, status};
use super::table::Printer;
use super::typed::Rules;
use super::zero::{Items, fill};
use super::{Kind, Part, Subresource, workload};
use crate::validation::syntax::{self, Rule};
use crate::validation::{Field, conditions, selector};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["pdb".into()],
        subresources: vec![Subresource::Status],
        unconditional_update: false,
        ..Kind::of::<PodDisruptionBudget>()
    }
}

fn bound(budget: &PodDisruptionBudget, read: fn(&PodDisruptionBudgetSpec) -> &Option<IntOrString>) -> Value {
    match budget.spec.as_ref().and_then(|spec| read(spec).as_ref()) {
        Some(IntOrString::Int(pods)) => pods.to_string().into(),
        Some(IntOrString::String(percent)) => percent.as_str().into(),
        None => "N/A".into(),
    }
}

impl Rules for PodDisruptionBudget {
    const STATUS: Option<Status<Self>> = status!(None);
    const GENERATION: Option<Differs<Self>> = generation!(spec);
    const NAME: Rule = syntax::path_segment;
    const FINALIZERS_NEED_DOMAIN: bool = false;
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::text("Min Available", "The pods that must stay.", |it, _| bound(it, |spec| &spec.min_available)),
        Printer::text("Max Unavailable", "The pods that may be gone.", |it, _| bound(it, |spec| &spec.max_unavailable)),
        Printer::<Self>::integer("Allowed Disruptions", "The pods that may be evicted now.", |budget, _| {
            budget.status.as_ref().and_then(|status| status.disruptions_allowed).unwrap_or(0).into()
        }),
        Printer::AGE,
    ];

    fn set_defaults(&mut self) {
        self.spec.get_or_insert_default();
        let PodDisruptionBudgetStatus { current_healthy, desired_healthy, disruptions_allowed, expected_pods, .. } =
            self.status.get_or_insert_default();
        [current_healthy, desired_healthy, disruptions_allowed, expected_pods].into_iter().for_each(|it| fill(it, 0));
    }

    fn prepare_create(&mut self) {
        self.set_defaults();
    }

    fn validate(&self, at: Field) {
        let (Some(spec), at) = (&self.spec, at.child("spec")) else { return };
        if spec.min_available.is_some() && spec.max_unavailable.is_some() {
            at.invalid(spec, "minAvailable and maxUnavailable cannot be both set");
        }
        for (name, bound) in [("minAvailable", &spec.min_available), ("maxUnavailable", &spec.max_unavailable)] {
            workload::at_most_whole(bound, workload::number_or_percent(bound, at.child(name)), at.child(name));
        }
        if let Some(labels) = &spec.selector {
            selector::validate(labels, at.child("selector"));
        }
        at.child("unhealthyPodEvictionPolicy")
            .one_of_if_set(&spec.unhealthy_pod_eviction_policy, &["AlwaysAllow", "IfHealthyBudget"]);
    }

    fn validate_update(&self, part: Part, _old: &Self, at: Field) {
        let Some(status) = self.status.as_ref().filter(|_| part == Part::Status) else { return self.validate(at) };
        let at = at.child("status");
        conditions::validate(status.conditions.items(), at);
        at.child("disruptionsAllowed").non_negative(status.disruptions_allowed);
        at.child("currentHealthy").non_negative(status.current_healthy);
        at.child("desiredHealthy").non_negative(status.desired_healthy);
        at.child("expectedPods").non_negative(status.expected_pods);
    }
}
