//! Deployments.

use coracle_api::ObjectExt;
use k8s_openapi::api::apps::v1::{Deployment, DeploymentStatus, DeploymentStrategy, RollingUpdateDeployment};
use k8s_openapi::api::autoscaling::v1::Scale;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::parts::{Differs, Status, status};
use super::table::Printer;
use super::typed::Rules;
use super::zero::{Text, fill};
use super::{Kind, Part, scale, workload};
use crate::validation::Field;

pub fn kind() -> Kind {
    workload::kind::<Deployment>("deploy")
}

fn count(deployment: &Deployment, read: fn(&DeploymentStatus) -> Option<i32>) -> i32 {
    deployment.status.as_ref().and_then(read).unwrap_or(0)
}

impl Rules for Deployment {
    const STATUS: Option<Status<Self>> = status!(Some(Default::default()));
    // Annotations count because the controller copies them to the ReplicaSets.
    const GENERATION: Option<Differs<Self>> =
        Some(|new, old| new.spec != old.spec || new.annotations() != old.annotations());
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::text("Ready", "The pods that are ready, of those it asks for.", |deployment, _| {
            let ready = count(deployment, |status| status.ready_replicas);
            format!("{ready}/{}", deployment.spec.replicas.unwrap_or(0)).into()
        }),
        Printer::text("Up-to-date", "The pods made from the current template.", |deployment, _| {
            count(deployment, |status| status.updated_replicas).into()
        }),
        Printer::text("Available", "The pods that have been ready for minReadySeconds.", |deployment, _| {
            count(deployment, |status| status.available_replicas).into()
        }),
        Printer::AGE,
        Printer::<Self>::text("Containers", "The containers of its template.", |deployment, _| {
            workload::container_names(Some(&deployment.spec.template))
        })
        .wide(),
        Printer::<Self>::text("Images", "Their images.", |deployment, _| {
            workload::images(Some(&deployment.spec.template))
        })
        .wide(),
        Printer::<Self>::text("Selector", "The labels of its pods.", |deployment, _| {
            workload::selector_text(&deployment.spec.selector).into()
        })
        .wide(),
    ];

    fn set_defaults(&mut self) {
        let spec = &mut self.spec;
        fill(&mut spec.replicas, 1);
        fill(&mut spec.revision_history_limit, 10);
        fill(&mut spec.progress_deadline_seconds, 600);
        let strategy = spec.strategy.get_or_insert_default();
        fill(&mut strategy.type_, "RollingUpdate");
        if strategy.type_.text() == "RollingUpdate" {
            let rolling = strategy.rolling_update.get_or_insert_default();
            fill(&mut rolling.max_unavailable, IntOrString::String("25%".into()));
            fill(&mut rolling.max_surge, IntOrString::String("25%".into()));
        }
        workload::default_template(&mut spec.template);
        self.status.get_or_insert_default();
    }

    fn prepare_update(&mut self, part: Part, old: &Self) {
        if part == Part::Status {
            self.metadata.labels.clone_from(&old.metadata.labels);
        }
    }

    fn validate(&self, at: Field) {
        let (spec, at) = (&self.spec, at.child("spec"));
        at.child("replicas").non_negative(spec.replicas);
        workload::validate_pods(&spec.selector, &spec.template, at);
        if let Some(strategy) = &spec.strategy {
            validate_strategy(strategy, at.child("strategy"));
        }
        at.child("minReadySeconds").non_negative(spec.min_ready_seconds);
        at.child("revisionHistoryLimit").non_negative(spec.revision_history_limit);
        at.child("progressDeadlineSeconds").non_negative(spec.progress_deadline_seconds);
        if let Some(deadline) = spec.progress_deadline_seconds.filter(|&it| it <= spec.min_ready_seconds.unwrap_or(0)) {
            at.child("progressDeadlineSeconds").invalid(deadline, "must be greater than minReadySeconds");
        }
    }

    fn validate_update(&self, part: Part, old: &Self, at: Field) {
        if part != Part::Status {
            self.validate(at);
            at.child("spec.selector").immutable(&self.spec.selector, &old.spec.selector);
        } else if let Some(status) = &self.status {
            validate_status(status, count(old, |status| status.collision_count), at.child("status"));
        }
    }

    fn warnings(&self, old: Option<&Self>) -> Vec<String> {
        let template = workload::warnings(Some(&self.spec.template), old.map(|old| &old.spec.template));
        workload::name_warning(self, old).into_iter().chain(template).collect()
    }

    fn scale(&self) -> Option<Scale> {
        Some(scale::of(&self.metadata, &self.spec.selector, self.spec.replicas, count(self, |status| status.replicas)))
    }

    fn set_replicas(&mut self, replicas: i32) {
        self.spec.replicas = Some(replicas);
    }
}

fn validate_strategy(strategy: &DeploymentStrategy, at: Field) {
    match (strategy.type_.text(), &strategy.rolling_update) {
        ("RollingUpdate", Some(rolling)) => validate_rolling_update(rolling, at.child("rollingUpdate")),
        ("Recreate", Some(_)) => {
            at.child("rollingUpdate").forbidden("may not be specified when strategy `type` is 'Recreate'");
        }
        ("Recreate", None) => {}
        _ => at.not_supported(strategy, &["Recreate", "RollingUpdate"]),
    }
}

fn validate_rolling_update(rolling: &RollingUpdateDeployment, at: Field) {
    let unavailable_at = at.child("maxUnavailable");
    let unavailable = workload::number_or_percent(&rolling.max_unavailable, unavailable_at);
    let surge = workload::number_or_percent(&rolling.max_surge, at.child("maxSurge"));
    if unavailable == 0 && surge == 0 {
        unavailable_at.invalid(&rolling.max_unavailable, "may not be 0 when `maxSurge` is 0");
    }
    workload::at_most_whole(&rolling.max_unavailable, unavailable, unavailable_at);
}

fn validate_status(status: &DeploymentStatus, old_collisions: i32, at: Field) {
    let (replicas, updated) = (status.replicas.unwrap_or(0), ("updatedReplicas", status.updated_replicas));
    workload::validate_counts(replicas, updated, status.ready_replicas, status.available_replicas, at);
    at.child("observedGeneration").non_negative(status.observed_generation);
    at.child("unavailableReplicas").non_negative(status.unavailable_replicas);
    at.child("terminatingReplicas").non_negative(status.terminating_replicas);
    workload::validate_collisions(status.collision_count, old_collisions, at);
}
