//! ReplicationControllers: ReplicaSets' forerunners, whose selector is a plain map and may change.

use k8s_openapi::api::autoscaling::v1::Scale;
use k8s_openapi::api::core::v1::{PodTemplateSpec, ReplicationController, ReplicationControllerSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::parts::{Differs, Status, generation, status};
use super::table::Printer;
use super::typed::{Rules, Selectable};
use super::zero::{Entries, Text, fill};
use super::{Kind, Part, Subresource, scale, workload};
use crate::validation::{self, Field};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["rc".into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Scale, Subresource::Status],
        orphans_by_default: true,
        ..Kind::of::<ReplicationController>()
    }
}

fn desired(controller: &ReplicationController) -> Option<i32> {
    controller.spec.as_ref()?.replicas
}

fn current(controller: &ReplicationController) -> i32 {
    controller.status.as_ref().map_or(0, |status| status.replicas)
}

fn template(controller: &ReplicationController) -> Option<&PodTemplateSpec> {
    controller.spec.as_ref()?.template.as_ref()
}

fn selector(controller: &ReplicationController) -> LabelSelector {
    let match_labels = controller.spec.as_ref().and_then(|spec| spec.selector.clone());
    LabelSelector { match_labels, match_expressions: None }
}

impl Rules for ReplicationController {
    const STATUS: Option<Status<Self>> = status!(Some(Default::default()));
    const GENERATION: Option<Differs<Self>> = generation!(spec);
    const FIELDS: &'static [Selectable<Self>] = &[("status.replicas", |it| current(it).to_string())];
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::integer("Desired", "The pods it asks for.", |it, _| desired(it).unwrap_or(0).into()),
        Printer::integer("Current", "The pods it has.", |it, _| current(it).into()),
        Printer::<Self>::integer("Ready", "The pods that are ready.", |it, _| {
            it.status.as_ref().and_then(|status| status.ready_replicas).unwrap_or(0).into()
        }),
        Printer::AGE,
        Printer::text("Containers", "The containers of its template.", |it, _| workload::container_names(template(it)))
            .wide(),
        Printer::text("Images", "Their images.", |it, _| workload::images(template(it))).wide(),
        Printer::text("Selector", "The labels of its pods.", |it, _| workload::selector_text(&selector(it)).into())
            .wide(),
    ];

    fn set_defaults(&mut self) {
        let spec = self.spec.get_or_insert_default();
        fill(&mut spec.replicas, 1);
        if let Some(template) = &mut spec.template {
            workload::default_template(template);
            if let Some(labels) = template.metadata.as_ref().and_then(|meta| meta.labels.as_ref()) {
                spec.selector.get_or_insert_with(|| labels.clone());
                self.metadata.labels.get_or_insert_with(|| labels.clone());
            }
        }
        self.status.get_or_insert_default();
    }

    fn validate(&self, at: Field) {
        if let Some(spec) = &self.spec {
            validate_spec(spec, at.child("spec"));
        }
    }

    fn validate_update(&self, part: Part, _old: &Self, at: Field) {
        if part != Part::Status {
            self.validate(at);
        } else if let Some(status) = &self.status {
            let at = at.child("status");
            let labelled = ("fullyLabeledReplicas", status.fully_labeled_replicas);
            workload::validate_counts(status.replicas, labelled, status.ready_replicas, status.available_replicas, at);
            at.child("observedGeneration").non_negative(status.observed_generation);
        }
    }

    fn warnings(&self, old: Option<&Self>) -> Vec<String> {
        let name = workload::name_warning(self, old);
        name.into_iter().chain(workload::warnings(template(self), old.and_then(template))).collect()
    }

    fn scale(&self) -> Option<Scale> {
        Some(scale::of(&self.metadata, &selector(self), desired(self), current(self)))
    }

    fn set_replicas(&mut self, replicas: i32) {
        self.spec.get_or_insert_default().replicas = Some(replicas);
    }
}

fn validate_spec(spec: &ReplicationControllerSpec, at: Field) {
    at.child("minReadySeconds").non_negative(spec.min_ready_seconds);
    if spec.selector.entries().is_empty() {
        at.child("selector").required("");
    }
    at.child("replicas").non_negative(spec.replicas);
    let Some(template) = &spec.template else { return at.child("template").required("") };
    let labels = template.metadata.as_ref().map_or(&None, |meta| &meta.labels);
    if !spec.selector.entries().iter().all(|(key, value)| labels.entries().get(key) == Some(value)) {
        at.child("template.metadata.labels").invalid(labels, "`selector` does not match template `labels`");
    }
    validation::pod::template(template, at.child("template"));
    if let Some(pod) = &template.spec {
        at.child("template.spec.restartPolicy").one_of(pod.restart_policy.text(), &["Always"]);
        if pod.active_deadline_seconds.is_some() {
            at.child("template.spec.activeDeadlineSeconds")
                .forbidden("activeDeadlineSeconds in ReplicationController is not Supported");
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::kinds::Part;
    use crate::kinds::tests::{Draft, NONE};

    fn controller(patch: &str) -> Draft {
        let base =
            "spec: {template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: nginx}]}}}";
        Draft::create("ReplicationController", base, patch)
    }

    #[test]
    fn the_template_gives_the_selector_and_the_labels() {
        let draft = controller("{}");
        assert_eq!(draft.errors(), NONE);
        assert_eq!(
            [draft.at("/spec/selector"), draft.at("/metadata/labels")],
            [json!({"app": "web"}), json!({"app": "web"})]
        );
        assert_eq!(json!(draft.cells()), json!(["web", 1, 0, 0, "90s", "main", "nginx", "app=web"]));
        let scale = draft.kind.strategy.scale(&*draft.object).unwrap();
        assert_eq!(json!(scale.status), json!({"replicas": 0, "selector": "app=web"}));
        assert_eq!(controller("metadata: {labels: {a: b}}").at("/metadata/labels"), json!({"a": "b"}));
    }

    #[test]
    fn mistakes_are_named() {
        assert_eq!(controller("spec: {template: null}").errors(), ["spec.selector Required", "spec.template Required"]);
        assert_eq!(controller("spec: {selector: {app: db}}").errors(), ["spec.template.metadata.labels Invalid"]);
        let never = controller("spec: {template: {spec: {restartPolicy: Never}}}");
        assert_eq!(never.errors(), ["spec.template.spec.restartPolicy NotSupported"]);
    }

    #[test]
    fn a_deletion_cost_is_a_plain_32_bit_number() {
        let key = "controller.kubernetes.io/pod-deletion-cost";
        for (cost, errors) in [("0", 0), ("-2147483648", 0), ("2147483648", 1), ("+1", 1), ("01", 1), ("", 1), ("a", 1)]
        {
            let patch = json!({"spec": {"template": {"metadata": {"annotations": {key: cost}}}}});
            assert_eq!(controller(&patch.to_string()).errors().len(), errors, "{cost}");
        }
    }

    #[test]
    fn the_selector_may_change() {
        let patch = "spec: {selector: {app: db}, template: {metadata: {labels: {app: db}}}}";
        let (changed, errors) = controller("{}").update(Part::Main, patch);
        assert_eq!((errors, changed.at("/metadata/generation")), (vec![], json!(2)));
    }

    #[test]
    fn a_name_that_makes_poor_hostnames_draws_a_warning() {
        let draft = controller("metadata: {name: a.b}");
        let warnings = |old| draft.kind.strategy.warnings(&*draft.object, old);
        assert!(warnings(None)[0].ends_with("a DNS label is recommended: [must not contain dots]"));
        assert_eq!(warnings(Some(&*draft.object)), NONE);
    }
}
