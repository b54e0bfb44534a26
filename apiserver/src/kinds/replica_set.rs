//! ReplicaSets.

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::autoscaling::v1::Scale;

use super::parts::{Differs, Status, generation, status};
use super::table::Printer;
use super::typed::{Rules, Selectable};
use super::zero::fill;
use super::{Kind, Part, scale, workload};
use crate::validation::Field;

pub fn kind() -> Kind {
    workload::kind::<ReplicaSet>("rs")
}

fn current(set: &ReplicaSet) -> i32 {
    set.status.as_ref().map_or(0, |status| status.replicas)
}

impl Rules for ReplicaSet {
    const STATUS: Option<Status<Self>> = status!(Some(Default::default()));
    const GENERATION: Option<Differs<Self>> = generation!(spec);
    const FIELDS: &'static [Selectable<Self>] = &[("status.replicas", |set| current(set).to_string())];
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::integer("Desired", "The pods it asks for.", |set, _| set.spec.replicas.unwrap_or(0).into()),
        Printer::integer("Current", "The pods it has.", |set, _| current(set).into()),
        Printer::<Self>::integer("Ready", "The pods that are ready.", |set, _| {
            set.status.as_ref().and_then(|status| status.ready_replicas).unwrap_or(0).into()
        }),
        Printer::AGE,
        Printer::<Self>::text("Containers", "The containers of its template.", |set, _| {
            workload::container_names(set.spec.template.as_ref())
        })
        .wide(),
        Printer::<Self>::text("Images", "Their images.", |set, _| workload::images(set.spec.template.as_ref())).wide(),
        Printer::<Self>::text("Selector", "The labels of its pods.", |set, _| {
            workload::selector_text(&set.spec.selector).into()
        })
        .wide(),
    ];

    fn set_defaults(&mut self) {
        fill(&mut self.spec.replicas, 1);
        workload::default_template(self.spec.template.get_or_insert_default());
        self.status.get_or_insert_default();
    }

    fn validate(&self, at: Field) {
        let at = at.child("spec");
        at.child("replicas").non_negative(self.spec.replicas);
        at.child("minReadySeconds").non_negative(self.spec.min_ready_seconds);
        if let Some(template) = &self.spec.template {
            workload::validate_pods(&self.spec.selector, template, at);
        }
    }

    fn validate_update(&self, part: Part, old: &Self, at: Field) {
        if part != Part::Status {
            self.validate(at);
            at.child("spec.selector").immutable(&self.spec.selector, &old.spec.selector);
        } else if let Some(status) = &self.status {
            let at = at.child("status");
            let labelled = ("fullyLabeledReplicas", status.fully_labeled_replicas);
            workload::validate_counts(status.replicas, labelled, status.ready_replicas, status.available_replicas, at);
            at.child("terminatingReplicas").non_negative(status.terminating_replicas);
            at.child("observedGeneration").non_negative(status.observed_generation);
        }
    }

    fn warnings(&self, old: Option<&Self>) -> Vec<String> {
        let template = workload::warnings(self.spec.template.as_ref(), old.and_then(|old| old.spec.template.as_ref()));
        workload::name_warning(self, old).into_iter().chain(template).collect()
    }

    fn scale(&self) -> Option<Scale> {
        Some(scale::of(&self.metadata, &self.spec.selector, self.spec.replicas, current(self)))
    }

    fn set_replicas(&mut self, replicas: i32) {
        self.spec.replicas = Some(replicas);
    }
}
