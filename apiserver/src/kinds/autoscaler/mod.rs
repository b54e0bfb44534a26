//! HorizontalPodAutoscalers, which are stored as `autoscaling/v2` and also served as `autoscaling/v1`.

mod columns;
#[cfg(test)]
mod tests;
mod v1;
mod v1_metrics;
mod validation;

use k8s_openapi::api::autoscaling::v2::{
    HPAScalingPolicy, HPAScalingRules, HorizontalPodAutoscaler, HorizontalPodAutoscalerStatus, MetricSpec,
    MetricTarget, ResourceMetricSource,
};

pub use v1::kind as v1_kind;

use super::table::Printer;
use super::typed::{Rules, advance_generation};
use super::zero::{Items, fill};
use super::{Kind, Part, Subresource};
use crate::validation::Field;

const DEFAULT_CPU_PERCENT: i32 = 80;

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["hpa".into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Status],
        ..Kind::of::<HorizontalPodAutoscaler>()
    }
}

impl Rules for HorizontalPodAutoscaler {
    const COLUMNS: &'static [Printer<Self>] = columns::COLUMNS;

    fn set_defaults(&mut self) {
        v1::drop_annotations(&mut self.metadata);
        let spec = &mut self.spec;
        fill(&mut spec.min_replicas, 1);
        if spec.metrics.items().is_empty() {
            spec.metrics = Some(vec![cpu_utilization(DEFAULT_CPU_PERCENT)]);
        }
        if let Some(behavior) = &mut spec.behavior {
            let up = behavior.scale_up.get_or_insert_default();
            default_rules(up, &[("Pods", 4), ("Percent", 100)]);
            // The window for scaling down has no default here: it is a flag of the controller-manager.
            fill(&mut up.stabilization_window_seconds, 0);
            default_rules(behavior.scale_down.get_or_insert_default(), &[("Percent", 100)]);
        }
        self.status.get_or_insert_default();
    }

    fn prepare_create(&mut self) {
        self.status = Some(HorizontalPodAutoscalerStatus::default());
        self.metadata.generation = Some(1);
    }

    fn prepare_update(&mut self, part: Part, old: &Self) {
        if part == Part::Status {
            self.spec.clone_from(&old.spec);
            return;
        }
        self.status.clone_from(&old.status);
        if self.spec != old.spec {
            advance_generation(&mut self.metadata);
        }
    }

    fn validate(&self, at: Field) {
        validation::spec(&self.spec, at.child("spec"));
    }

    fn validate_update(&self, part: Part, _: &Self, at: Field) {
        if part != Part::Status {
            self.validate(at);
        } else if let Some(status) = &self.status {
            validation::status(status, at.child("status"));
        }
    }
}

fn cpu_utilization(percent: i32) -> MetricSpec {
    let target = MetricTarget { type_: "Utilization".into(), average_utilization: Some(percent), ..Default::default() };
    let resource = Some(ResourceMetricSource { name: "cpu".into(), target });
    MetricSpec { type_: "Resource".into(), resource, ..Default::default() }
}

fn default_rules(rules: &mut HPAScalingRules, policies: &[(&str, i32)]) {
    let policy = |&(type_, value): &(&str, i32)| HPAScalingPolicy { type_: type_.into(), value, period_seconds: 15 };
    fill(&mut rules.select_policy, "Max");
    rules.policies.get_or_insert_with(|| policies.iter().map(policy).collect());
}
