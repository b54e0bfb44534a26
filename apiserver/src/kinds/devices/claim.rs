//! ResourceClaims, and the templates that one is made from for each pod.

use coracle_api::ObjectExt;
use k8s_openapi::api::resource::v1::{DeviceRequest, ResourceClaim, ResourceClaimSpec, ResourceClaimTemplate};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{allocation, request};
use crate::kinds::parts::{Status, status};
use crate::kinds::table::Printer;
use crate::kinds::typed::Rules;
use crate::kinds::zero::{Entries, Items};
use crate::kinds::{Object, Part};
use crate::validation::{Field, metadata};

pub fn requests(spec: &Option<ResourceClaimSpec>) -> &[DeviceRequest] {
    spec.as_ref().and_then(|spec| spec.devices.as_ref()).map_or(&[], |devices| devices.requests.items())
}

/// The first field in which a claim or a template asks to administer devices, if `object` is one and does.
pub fn admin_access(object: &dyn Object) -> Option<String> {
    let spec = match object.downcast_ref::<ResourceClaimTemplate>() {
        Some(template) => &template.spec.as_ref()?.spec,
        None => &object.downcast_ref::<ResourceClaim>()?.spec,
    };
    let index = requests(spec).iter().position(|it| it.exactly.iter().any(|it| it.admin_access == Some(true)))?;
    Some(format!("spec.devices.requests[{index}].adminAccess"))
}

fn state(claim: &ResourceClaim) -> String {
    let states = [
        ("deleted", claim.is_terminating()),
        ("allocated", claim.status.iter().any(|status| status.allocation.is_some())),
        ("reserved", claim.status.iter().any(|status| status.reserved_for.is_some())),
    ];
    let held = Vec::from_iter(states.into_iter().filter(|(_, holds)| *holds).map(|(state, _)| state));
    if held.is_empty() { "pending".into() } else { held.join(",") }
}

impl Rules for ResourceClaim {
    const STATUS: Option<Status<Self>> = status!(None);
    const STATUS_WRITES_METADATA: bool = false;
    const STORED_ONLY: Option<&'static str> = super::STORED_ONLY;
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("State", "Whether it has devices and users.", |claim, _| state(claim).into()),
        Printer::AGE,
    ];

    fn set_defaults(&mut self) {
        request::set_defaults(self.spec.get_or_insert_default());
        let allocated = self.status.iter_mut().flat_map(|status| &mut status.allocation).flat_map(|it| &mut it.devices);
        for result in allocated.flat_map(|devices| devices.results.items_mut()) {
            request::default_tolerations(&mut result.tolerations);
        }
    }

    fn validate(&self, at: Field) {
        request::validate(&self.spec, at.child("spec.devices"));
    }

    fn validate_update(&self, part: Part, old: &Self, at: Field) {
        match part {
            Part::Status => allocation::validate(self, old, at.child("status")),
            _ => at.child("spec").immutable(&self.spec, &old.spec),
        }
    }
}

impl Rules for ResourceClaimTemplate {
    const STORED_ONLY: Option<&'static str> = Some("No claim is made from it");
    const COLUMNS: &'static [Printer<Self>] = &[Printer::NAME, Printer::AGE];

    fn set_defaults(&mut self) {
        request::set_defaults(self.spec.get_or_insert_default().spec.get_or_insert_default());
    }

    fn validate(&self, at: Field) {
        let Some(template) = &self.spec else { return };
        template.metadata.iter().for_each(|meta| validate_template_metadata(meta, at.child("spec.metadata")));
        request::validate(&template.spec, at.child("spec.spec.devices"));
    }

    fn validate_update(&self, _: Part, old: &Self, at: Field) {
        at.child("spec").immutable(&self.spec, &old.spec);
    }
}

fn validate_template_metadata(meta: &ObjectMeta, at: Field) {
    metadata::annotations(meta.annotations.entries(), at.child("annotations"));
    metadata::labels(meta.labels.entries(), at.child("labels"));
    let others = serde_json::json!(ObjectMeta { annotations: None, labels: None, ..meta.clone() });
    others.as_object().iter().flat_map(|it| it.keys()).for_each(|field| at.child(field).forbidden("cannot be set"));
}
