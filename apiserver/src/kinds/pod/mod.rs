//! Pods.

mod app_armor;
mod binding;
mod columns;
mod ephemeral;
mod label_keys;
mod mirror;
mod resize;
mod update;
pub(super) mod warnings;

#[cfg(test)]
mod tests;

use coracle_api::PodExt;
use coracle_model::pod::{all_containers, all_containers_mut, is_gated, qos, validate_contents, validate_new};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Pod, PodCondition, PodSpec, PodStatus};

pub use binding::{bind, validate_binding};
pub(super) use coracle_model::pod::defaults;

use super::table::Printer;
use super::typed::{Rules, Selectable, advance_generation};
use super::zero::Text;
use super::{Kind, Part, Subresource};
use crate::validation::Field;

pub(super) fn kind() -> Kind {
    Kind {
        short_names: vec!["po".into()],
        categories: vec!["all".into()],
        subresources: vec![
            Subresource::Attach,
            Subresource::Binding,
            Subresource::EphemeralContainers,
            Subresource::Eviction,
            Subresource::Exec,
            Subresource::Log,
            Subresource::PortForward,
            Subresource::Proxy,
            Subresource::Resize,
            Subresource::Status,
        ],
        delete_returns_object: true,
        ..Kind::of::<Pod>()
    }
}

fn spec_text(pod: &Pod, read: fn(&PodSpec) -> &Option<String>) -> &str {
    pod.spec.as_ref().map_or("", |spec| read(spec).text())
}

fn status_text(pod: &Pod, read: fn(&PodStatus) -> &Option<String>) -> &str {
    pod.status.as_ref().map_or("", |status| read(status).text())
}

impl Rules for Pod {
    const FIELDS: &'static [Selectable<Self>] = &[
        ("spec.nodeName", |pod| spec_text(pod, |spec| &spec.node_name).into()),
        ("spec.restartPolicy", |pod| spec_text(pod, |spec| &spec.restart_policy).into()),
        ("spec.schedulerName", |pod| spec_text(pod, |spec| &spec.scheduler_name).into()),
        ("spec.serviceAccountName", |pod| spec_text(pod, |spec| &spec.service_account_name).into()),
        ("spec.hostNetwork", |pod| pod.spec.as_ref().is_some_and(|spec| spec.host_network == Some(true)).to_string()),
        ("status.phase", |pod| pod.phase().into()),
        ("status.podIP", |pod| status_text(pod, |status| &status.pod_ip).into()),
        ("status.nominatedNodeName", |pod| status_text(pod, |status| &status.nominated_node_name).into()),
    ];
    const COLUMNS: &'static [Printer<Self>] = columns::COLUMNS;

    fn set_defaults(&mut self) {
        defaults::pod(self);
    }

    fn prepare_create(&mut self) {
        self.metadata.generation = Some(1);
        let spec = self.spec.get_or_insert_default();
        app_armor::copy_annotations(spec, &self.metadata);
        label_keys::merge_into_selectors(spec, &self.metadata);
        self.status = Some(PodStatus {
            phase: Some("Pending".into()),
            qos_class: Some(qos::class(spec).into()),
            conditions: is_gated(spec).then(|| vec![gated_condition()]),
            ..Default::default()
        });
    }

    fn prepare_update(&mut self, part: Part, old: &Self) {
        if part == Part::Status {
            self.spec.clone_from(&old.spec);
            // A kubelet working from a stale copy must not undo what the garbage collector did.
            self.metadata.owner_references.clone_from(&old.metadata.owner_references);
            let status = self.status.get_or_insert_default();
            if status.qos_class.is_none() {
                status.qos_class = old.status.as_ref().and_then(|old| old.qos_class.clone());
            }
        } else {
            match part {
                Part::EphemeralContainers => ephemeral::keep_nothing_else(self, old),
                Part::Resize => resize::keep_nothing_else(self, old),
                _ => {}
            }
            self.status.clone_from(&old.status);
            if self.spec != old.spec {
                advance_generation(&mut self.metadata);
            }
        }
    }

    fn validate(&self, at: Field) {
        validate_new(self, at);
        resize::validate_policies(self, at);
    }

    fn validate_update(&self, part: Part, old: &Self, at: Field) {
        mirror::validate_update(self, old, at);
        if part == Part::Status {
            return update::validate_status(self, old, at.child("status"));
        }
        validate_contents(self, at);
        if part == Part::Resize {
            resize::validate(self, old, at);
        } else if let (Some(spec), Some(old)) = (&self.spec, &old.spec) {
            match part {
                Part::EphemeralContainers => ephemeral::only_grow(spec, old, at.child("spec.ephemeralContainers")),
                _ => update::validate_spec(spec, old, at.child("spec")),
            }
        }
    }

    fn warnings(&self, old: Option<&Self>) -> Vec<String> {
        // Little of a pod can change, so an update would only repeat them.
        self.spec.as_ref().filter(|_| old.is_none()).map(|spec| warnings::of_spec(spec, "spec")).unwrap_or_default()
    }

    fn grace_period(&self, requested: Option<i64>) -> Option<i64> {
        // With no kubelet or no container to wait for, the pod can go at once.
        if self.node_name().is_none() || self.is_finished() {
            return Some(0);
        }
        let seconds = requested.or(self.spec.as_ref().and_then(|spec| spec.termination_grace_period_seconds));
        Some(seconds.map_or(0, |seconds| if seconds < 0 { 1 } else { seconds }))
    }
}

fn gated_condition() -> PodCondition {
    PodCondition {
        type_: "PodScheduled".into(),
        status: "False".into(),
        reason: Some("SchedulingGated".into()),
        message: Some("Scheduling is blocked due to non-empty scheduling gates".into()),
        last_transition_time: Some(coracle_api::time::stamp(Timestamp::now())),
        ..Default::default()
    }
}
