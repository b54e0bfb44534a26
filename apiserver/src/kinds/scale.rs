//! The `scale` subresource: one shape for the size of any workload.

use k8s_openapi::api::autoscaling::v1::{Scale, ScaleSpec, ScaleStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};

use super::table::Printer;
use super::workload;
use crate::validation::{self, FieldError, metadata, syntax};

pub const COLUMNS: &[Printer<Scale>] = &[
    Printer::NAME,
    Printer::integer("Desired", "The pods it asks for.", |scale, _| replicas(scale).into()),
    Printer::<Scale>::integer("Available", "The pods it has.", |scale, _| {
        scale.status.as_ref().map_or(0, |status| status.replicas).into()
    }),
    Printer::AGE,
];

/// The Scale of the workload that has this metadata.
pub(super) fn of(meta: &ObjectMeta, selector: &LabelSelector, desired: Option<i32>, current: i32) -> Scale {
    Scale {
        metadata: ObjectMeta {
            name: meta.name.clone(),
            namespace: meta.namespace.clone(),
            uid: meta.uid.clone(),
            resource_version: meta.resource_version.clone(),
            creation_timestamp: meta.creation_timestamp.clone(),
            ..Default::default()
        },
        spec: Some(ScaleSpec { replicas: desired }),
        status: Some(ScaleStatus { replicas: current, selector: Some(workload::selector_text(selector)) }),
    }
}

/// The size asked for. Zero is encoded by leaving the field out.
pub fn replicas(scale: &Scale) -> i32 {
    scale.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(0)
}

pub fn validate(scale: &Scale) -> Vec<FieldError> {
    validation::collect(|at| {
        metadata::validate(
            &scale.metadata,
            scale.metadata.namespace.is_some(),
            syntax::dns_subdomain,
            at.child("metadata"),
        );
        at.child("spec.replicas").non_negative(Some(replicas(scale)));
    })
}
