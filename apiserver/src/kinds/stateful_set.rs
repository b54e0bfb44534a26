//! StatefulSets.

use std::collections::BTreeSet;

use coracle_api::ObjectExt;
use coracle_model::claim;
use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetSpec, StatefulSetStatus, StatefulSetUpdateStrategy};
use k8s_openapi::api::autoscaling::v1::Scale;
use k8s_openapi::api::core::v1::{PersistentVolumeClaimVolumeSource, PodTemplateSpec, Volume};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::table::Printer;
use super::typed::{Rules, advance_generation};
use super::workload::Wording;
use super::zero::{Items, Text, fill};
use super::{Kind, Part, scale, workload};
use crate::validation::Field;
use crate::validation::syntax::{self, Rule};

const WORDING: Wording =
    Wording { names: ["statefulset", "StatefulSet"], if_missing: Some(""), if_malformed: Some("") };

pub fn kind() -> Kind {
    workload::kind::<StatefulSet>("sts")
}

fn count(set: &StatefulSet, read: fn(&StatefulSetStatus) -> Option<i32>) -> i32 {
    set.status.as_ref().and_then(read).unwrap_or(0)
}

impl Rules for StatefulSet {
    /// Its name begins its pods' host names.
    const NAME: Rule = syntax::dns_label;
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::text("Ready", "The pods that are ready, of those it asks for.", |set, _| {
            let ready = count(set, |status| status.ready_replicas);
            format!("{ready}/{}", set.spec.replicas.unwrap_or(0)).into()
        }),
        Printer::AGE,
        Printer::<Self>::text("Containers", "The containers of its template.", |set, _| {
            workload::container_names(Some(&set.spec.template))
        })
        .wide(),
        Printer::<Self>::text("Images", "Their images.", |set, _| workload::images(Some(&set.spec.template))).wide(),
    ];

    fn set_defaults(&mut self) {
        let spec = &mut self.spec;
        fill(&mut spec.replicas, 1);
        fill(&mut spec.revision_history_limit, 10);
        fill(&mut spec.pod_management_policy, "OrderedReady");
        fill(&mut spec.service_name, "");
        if let Some(ordinals) = &mut spec.ordinals {
            fill(&mut ordinals.start, 0);
        }
        default_strategy(spec.update_strategy.get_or_insert_default());
        let retention = spec.persistent_volume_claim_retention_policy.get_or_insert_default();
        fill(&mut retention.when_deleted, "Retain");
        fill(&mut retention.when_scaled, "Retain");
        spec.volume_claim_templates.items_mut().iter_mut().for_each(claim::set_defaults);
        workload::default_template(&mut spec.template);
        fill(&mut self.status.get_or_insert_default().available_replicas, 0);
    }

    fn prepare_create(&mut self) {
        self.status = Some(StatefulSetStatus { available_replicas: Some(0), ..StatefulSetStatus::default() });
        self.metadata.generation = Some(1);
    }

    fn prepare_update(&mut self, part: Part, old: &Self) {
        if part == Part::Status {
            return self.spec.clone_from(&old.spec);
        }
        self.status.clone_from(&old.status);
        if self.spec != old.spec {
            advance_generation(&mut self.metadata);
        }
    }

    fn validate(&self, at: Field) {
        let (spec, at) = (&self.spec, at.child("spec"));
        let policy = spec.pod_management_policy.text();
        if !matches!(policy, "OrderedReady" | "Parallel") {
            at.child("podManagementPolicy").invalid(policy, "must be 'OrderedReady' or 'Parallel'");
        }
        if let Some(strategy) = &spec.update_strategy {
            validate_strategy(strategy, at.child("updateStrategy"));
        }
        if let Some(retention) = &spec.persistent_volume_claim_retention_policy {
            let at = at.child("persistentVolumeClaimRetentionPolicy");
            at.child("whenDeleted").one_of(retention.when_deleted.text(), &["Retain", "Delete"]);
            at.child("whenScaled").one_of(retention.when_scaled.text(), &["Retain", "Delete"]);
        }
        for (at, template) in at.each("volumeClaimTemplates", spec.volume_claim_templates.items()) {
            template.spec.iter().for_each(|spec| claim::validate_spec(spec, at.child("spec")));
        }
        at.child("replicas").non_negative(spec.replicas);
        at.child("minReadySeconds").non_negative(spec.min_ready_seconds);
        at.child("ordinals.start").non_negative(spec.ordinals.as_ref().and_then(|ordinals| ordinals.start));
        if !spec.service_name.text().is_empty() {
            at.child("serviceName").follows(spec.service_name.text(), syntax::dns_label);
        }
        workload::validate_pods_in(WORDING, &spec.selector, &effective_template(spec), at);
    }

    fn validate_update(&self, part: Part, old: &Self, at: Field) {
        if part != Part::Status {
            self.validate(at);
            let (spec, old, at) = (&self.spec, &old.spec, at.child("spec"));
            at.child("selector").immutable(&spec.selector, &old.selector);
            at.child("volumeClaimTemplates").immutable(&spec.volume_claim_templates, &old.volume_claim_templates);
            at.child("serviceName").immutable(&spec.service_name, &old.service_name);
            at.child("podManagementPolicy").immutable(&spec.pod_management_policy, &old.pod_management_policy);
        } else if let Some(status) = &self.status {
            validate_status(status, count(old, |status| status.collision_count), at.child("status"));
        }
    }

    fn warnings(&self, old: Option<&Self>) -> Vec<String> {
        let mut warnings = workload::warnings(Some(&self.spec.template), old.map(|old| &old.spec.template));
        if self.spec.revision_history_limit.is_some_and(i32::is_negative) {
            let advice = "a negative value retains all historical revisions; a value >= 0 is recommended";
            warnings.push(format!("spec.revisionHistoryLimit: {advice}"));
        }
        warnings
    }

    fn scale(&self) -> Option<Scale> {
        let current = count(self, |status| Some(status.replicas));
        Some(scale::of(&self.metadata, &self.spec.selector, self.spec.replicas, current))
    }

    fn set_replicas(&mut self, replicas: i32) {
        self.spec.replicas = Some(replicas);
    }
}

/// Unlike other kinds, a set that names its strategy is given no `rollingUpdate`.
fn default_strategy(strategy: &mut StatefulSetUpdateStrategy) {
    if strategy.type_.is_none() {
        fill(&mut strategy.type_, "RollingUpdate");
        strategy.rolling_update.get_or_insert_default();
    }
    if let Some(rolling) = strategy.rolling_update.as_mut().filter(|_| strategy.type_.text() == "RollingUpdate") {
        fill(&mut rolling.partition, 0);
        fill(&mut rolling.max_unavailable, IntOrString::Int(1));
    }
}

fn validate_strategy(strategy: &StatefulSetUpdateStrategy, at: Field) {
    match (strategy.type_.text(), &strategy.rolling_update) {
        ("RollingUpdate", Some(rolling)) => {
            at.child("rollingUpdate.partition").non_negative(rolling.partition);
            let at = at.child("rollingUpdate.maxUnavailable");
            let figure = workload::number_or_percent(&rolling.max_unavailable, at);
            if figure == 0 {
                at.invalid(&rolling.max_unavailable, "cannot be 0");
            }
            workload::at_most_whole(&rolling.max_unavailable, figure, at);
        }
        ("OnDelete", Some(rolling)) => {
            at.child("rollingUpdate").invalid(rolling, "only allowed for updateStrategy 'RollingUpdate'");
        }
        ("RollingUpdate" | "OnDelete", None) => {}
        _ => at.invalid(strategy, "must be 'RollingUpdate' or 'OnDelete'"),
    }
}

/// The template with a volume for each claim, and without the names that the controller overwrites.
fn effective_template(set: &StatefulSetSpec) -> PodTemplateSpec {
    let claims: BTreeSet<_> = set.volume_claim_templates.items().iter().map(ObjectExt::name).collect();
    let claimed = claims.iter().map(|&name| Volume {
        name: name.to_owned(),
        persistent_volume_claim: Some(PersistentVolumeClaimVolumeSource {
            claim_name: name.to_owned(),
            read_only: None,
        }),
        ..Volume::default()
    });
    let mut template = set.template.clone();
    let spec = template.spec.get_or_insert_default();
    let own = spec.volumes.take().into_iter().flatten().filter(|volume| !claims.contains(volume.name.as_str()));
    (spec.hostname, spec.subdomain, spec.volumes) = (None, None, Some(claimed.chain(own).collect()));
    template
}

fn validate_status(status: &StatefulSetStatus, old_collisions: i32, at: Field) {
    for (name, count) in [
        ("readyReplicas", status.ready_replicas),
        ("currentReplicas", status.current_replicas),
        ("updatedReplicas", status.updated_replicas),
        ("availableReplicas", status.available_replicas),
    ] {
        at.child(name).non_negative(count);
        if count.unwrap_or(0) > status.replicas {
            at.child(name).invalid(count.unwrap_or(0), "cannot be greater than status.replicas");
        }
    }
    let available = status.available_replicas.unwrap_or(0);
    if available > status.ready_replicas.unwrap_or(0) {
        at.child("availableReplicas").invalid(available, "cannot be greater than status.readyReplicas");
    }
    at.child("replicas").non_negative(Some(status.replicas));
    at.child("observedGeneration").non_negative(status.observed_generation);
    workload::validate_collisions(status.collision_count, old_collisions, at);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::tests::{Draft, NONE, WORKLOAD};

    const MOUNT: &str =
        "template: {spec: {containers: [{name: c, image: i, volumeMounts: [{name: d, mountPath: /d}]}]}}";
    const CLAIM: &str = "volumeClaimTemplates: [{metadata: {name: d}, \
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]";

    fn create(spec: &str) -> Draft {
        Draft::create("StatefulSet", WORKLOAD, &format!("spec: {{{spec}}}"))
    }

    #[test]
    fn only_an_unnamed_strategy_gets_its_limits() {
        let limits = |spec| create(spec).at("/spec/updateStrategy/rollingUpdate");
        assert_eq!(limits(""), json!({"partition": 0, "maxUnavailable": 1}));
        assert_eq!(limits("updateStrategy: {type: RollingUpdate}"), json!(null));
    }

    #[test]
    fn mistakes_are_named() {
        assert_eq!(create(&format!("{MOUNT}, {CLAIM}")).errors(), NONE);
        for (spec, cause) in [
            (MOUNT, "template.spec.containers[0].volumeMounts[0].name NotFound"),
            ("podManagementPolicy: Any", "podManagementPolicy Invalid"),
            ("serviceName: a.b", "serviceName Invalid"),
            ("ordinals: {start: -1}", "ordinals.start Invalid"),
            ("updateStrategy: {type: Recreate}", "updateStrategy Invalid"),
            ("updateStrategy: {type: OnDelete, rollingUpdate: {}}", "updateStrategy.rollingUpdate Invalid"),
            (
                "updateStrategy: {rollingUpdate: {maxUnavailable: 0}}",
                "updateStrategy.rollingUpdate.maxUnavailable Invalid",
            ),
            (&CLAIM.replace("ReadWriteOnce", ""), "volumeClaimTemplates[0].spec.accessModes Required"),
        ] {
            assert_eq!(create(spec).errors(), [format!("spec.{cause}")]);
        }
    }

    #[test]
    fn what_gives_pods_their_identity_cannot_change() {
        let update = |spec: &str| create("").update(Part::Main, &format!("spec: {{{spec}}}")).1;
        assert_eq!(update("replicas: 2, ordinals: {start: 1}, minReadySeconds: 1, revisionHistoryLimit: 1"), NONE);
        assert_eq!(
            update(&format!("serviceName: other, podManagementPolicy: Parallel, {CLAIM}")),
            ["spec.volumeClaimTemplates Invalid", "spec.serviceName Invalid", "spec.podManagementPolicy Invalid"]
        );
    }
}
