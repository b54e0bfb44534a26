//! DaemonSets.

use coracle_api::ObjectExt;
use coracle_api::selector::Selector;
use k8s_openapi::api::apps::v1::{DaemonSet, DaemonSetStatus, RollingUpdateDaemonSet};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::Value;

use super::parts::{Differs, Status, generation, status};
use super::table::{self, Printer};
use super::typed::Rules;
use super::workload::Wording;
use super::zero::{Text, fill};
use super::{Kind, Part, Subresource, workload};
use crate::validation::Field;

/// Counts changes to the template. The server keeps it, and the controller copies it to a label of each pod.
const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";
const WORDING: Wording = Wording { names: ["daemonset", "DaemonSet"], if_missing: None, if_malformed: None };

pub fn kind() -> Kind {
    Kind { subresources: vec![Subresource::Status], ..workload::kind::<DaemonSet>("ds") }
}

fn count(set: &DaemonSet, read: fn(&DaemonSetStatus) -> Option<i32>) -> i32 {
    set.status.as_ref().and_then(read).unwrap_or(0)
}

fn node_selector(set: &DaemonSet) -> Value {
    let labels = set.spec.template.spec.as_ref().and_then(|spec| spec.node_selector.as_ref());
    table::or(&labels.map(Selector::from_labels).unwrap_or_default().to_string(), "<none>")
}

fn template_generation(set: &DaemonSet) -> i64 {
    set.annotation(TEMPLATE_GENERATION).and_then(|text| text.parse().ok()).unwrap_or(1).max(1)
}

fn set_template_generation(set: &mut DaemonSet, generation: i64) {
    set.metadata.annotations.get_or_insert_default().insert(TEMPLATE_GENERATION.to_owned(), generation.to_string());
}

impl Rules for DaemonSet {
    const STATUS: Option<Status<Self>> = status!(Some(Default::default()));
    const GENERATION: Option<Differs<Self>> = generation!(spec);
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::integer("Desired", "The nodes that should have a pod.", |set, _| {
            count(set, |status| Some(status.desired_number_scheduled)).into()
        }),
        Printer::integer("Current", "Those that have one.", |set, _| {
            count(set, |status| Some(status.current_number_scheduled)).into()
        }),
        Printer::integer("Ready", "Those whose pod is ready.", |set, _| {
            count(set, |status| Some(status.number_ready)).into()
        }),
        Printer::integer("Up-to-date", "Those whose pod was made from the current template.", |set, _| {
            count(set, |status| status.updated_number_scheduled).into()
        }),
        Printer::integer("Available", "Those whose pod has been ready for minReadySeconds.", |set, _| {
            count(set, |status| status.number_available).into()
        }),
        Printer::text("Node Selector", "The labels of its nodes.", |set, _| node_selector(set)),
        Printer::AGE,
        Printer::<Self>::text("Containers", "The containers of its template.", |set, _| {
            workload::container_names(Some(&set.spec.template))
        })
        .wide(),
        Printer::<Self>::text("Images", "Their images.", |set, _| workload::images(Some(&set.spec.template))).wide(),
        Printer::<Self>::text("Selector", "The labels of its pods.", |set, _| {
            workload::selector_text(&set.spec.selector).into()
        })
        .wide(),
    ];

    fn set_defaults(&mut self) {
        fill(&mut self.spec.revision_history_limit, 10);
        let strategy = self.spec.update_strategy.get_or_insert_default();
        fill(&mut strategy.type_, "RollingUpdate");
        if strategy.type_.text() == "RollingUpdate" {
            strategy.rolling_update.get_or_insert_default();
        }
        if let Some(rolling) = &mut strategy.rolling_update {
            let is_used = strategy.type_.text() == "RollingUpdate";
            fill(&mut rolling.max_unavailable, IntOrString::Int(is_used.into()));
            fill(&mut rolling.max_surge, IntOrString::Int(0));
        }
        workload::default_template(&mut self.spec.template);
        self.status.get_or_insert_default();
    }

    fn prepare_create(&mut self) {
        let generation = template_generation(self);
        set_template_generation(self, generation);
    }

    fn prepare_update(&mut self, _: Part, old: &Self) {
        let changes = i64::from(self.spec.template != old.spec.template);
        set_template_generation(self, template_generation(old).saturating_add(changes));
    }

    fn validate(&self, at: Field) {
        let (spec, at) = (&self.spec, at.child("spec"));
        workload::validate_pods_in(WORDING, &spec.selector, &spec.template, at);
        at.child("minReadySeconds").non_negative(spec.min_ready_seconds);
        if let Some(strategy) = &spec.update_strategy {
            match (strategy.type_.text(), &strategy.rolling_update) {
                ("OnDelete", _) => {}
                ("RollingUpdate", Some(rolling)) => {
                    validate_rolling_update(rolling, at.child("updateStrategy.rollingUpdate"));
                }
                _ => at.child("updateStrategy").not_supported(strategy, &["RollingUpdate", "OnDelete"]),
            }
        }
        at.child("revisionHistoryLimit").non_negative(spec.revision_history_limit);
    }

    fn validate_update(&self, part: Part, old: &Self, at: Field) {
        if part != Part::Status {
            at.child("spec.selector").immutable(&self.spec.selector, &old.spec.selector);
            self.validate(at);
        } else if let Some(status) = &self.status {
            validate_status(status, count(old, |status| status.collision_count), at.child("status"));
        }
    }

    fn warnings(&self, old: Option<&Self>) -> Vec<String> {
        workload::warnings(Some(&self.spec.template), old.map(|old| &old.spec.template))
    }
}

fn validate_rolling_update(rolling: &RollingUpdateDaemonSet, at: Field) {
    let (unavailable_at, surge_at) = (at.child("maxUnavailable"), at.child("maxSurge"));
    let unavailable = workload::number_or_percent(&rolling.max_unavailable, unavailable_at);
    let surge = workload::number_or_percent(&rolling.max_surge, surge_at);
    workload::at_most_whole(&rolling.max_unavailable, unavailable, unavailable_at);
    workload::at_most_whole(&rolling.max_surge, surge, surge_at);
    match (unavailable, surge) {
        (0, 0) => unavailable_at.required("cannot be 0 when maxSurge is 0"),
        (0, _) | (_, 0) => {}
        _ => surge_at.invalid(&rolling.max_surge, "may not be set when maxUnavailable is non-zero"),
    }
}

fn validate_status(status: &DaemonSetStatus, old_collisions: i32, at: Field) {
    at.child("currentNumberScheduled").non_negative(Some(status.current_number_scheduled));
    at.child("numberMisscheduled").non_negative(Some(status.number_misscheduled));
    at.child("desiredNumberScheduled").non_negative(Some(status.desired_number_scheduled));
    at.child("numberReady").non_negative(Some(status.number_ready));
    at.child("observedGeneration").non_negative(status.observed_generation);
    at.child("updatedNumberScheduled").non_negative(status.updated_number_scheduled);
    at.child("numberAvailable").non_negative(status.number_available);
    at.child("numberUnavailable").non_negative(status.number_unavailable);
    workload::validate_collisions(status.collision_count, old_collisions, at);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::tests::{Draft, WORKLOAD};

    #[test]
    fn an_update_either_surges_or_takes_pods_away() {
        for (limits, expected) in [
            ("{}", None),
            ("{maxUnavailable: 0, maxSurge: 100%}", None),
            ("{maxSurge: 1}", Some("maxSurge Invalid")),
            ("{maxUnavailable: 0%}", Some("maxUnavailable Required")),
            ("{maxUnavailable: 0, maxSurge: 101%}", Some("maxSurge Invalid")),
        ] {
            let draft =
                Draft::create("DaemonSet", WORKLOAD, &format!("spec: {{updateStrategy: {{rollingUpdate: {limits}}}}}"));
            let expected = expected.map(|cause| format!("spec.updateStrategy.rollingUpdate.{cause}"));
            assert_eq!(draft.errors(), Vec::from_iter(expected), "{limits}");
        }
    }

    #[test]
    fn the_server_counts_changes_to_the_template() {
        let draft = Draft::create("DaemonSet", WORKLOAD, "{}");
        for (patch, generation, of_template) in [
            ("metadata: {annotations: null}", 1, "1"),
            ("spec: {minReadySeconds: 1}", 2, "1"),
            ("spec: {template: {spec: {hostNetwork: true}}}", 2, "2"),
        ] {
            let metadata = draft.update(Part::Main, patch).0.at("/metadata");
            assert_eq!(metadata["generation"], generation);
            assert_eq!(metadata["annotations"], json!({TEMPLATE_GENERATION: of_template}));
        }
    }
}
