//! PersistentVolumeClaims.

use coracle_api::ObjectExt;
use coracle_api::resources::Resources;
use coracle_api::storage::{CLASS_ANNOTATION, ClaimExt, Terms};
use coracle_model::claim;
use k8s_openapi::api::core::v1::{
    PersistentVolumeClaim, PersistentVolumeClaimSpec, PersistentVolumeClaimStatus, TypedLocalObjectReference,
    TypedObjectReference,
};

use super::{access_modes_cell, class_annotation_warning, ignored};
use crate::kinds::parts::{Status, status};
use crate::kinds::table::{self, Printer};
use crate::kinds::typed::Rules;
use crate::kinds::zero::{Entries, Items, Text};
use crate::kinds::{Kind, Part, Subresource};
use crate::validation::{Field, resources};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["pvc".into()],
        subresources: vec![Subresource::Status],
        delete_returns_object: true,
        ..Kind::of::<PersistentVolumeClaim>()
    }
}

/// What it was given, once it names a volume.
fn granted(claim: &PersistentVolumeClaim) -> Option<&PersistentVolumeClaimStatus> {
    claim.volume_name().and(claim.status.as_ref())
}

impl Rules for PersistentVolumeClaim {
    const STATUS: Option<Status<Self>> = status!(None);
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("Status", "Whether it has a volume.", |claim, _| {
            if claim.is_terminating() { "Terminating" } else { claim.phase() }.into()
        }),
        Printer::<Self>::text("Volume", "Its volume.", |claim, _| claim.volume_name().unwrap_or_default().into()),
        Printer::text("Capacity", "The size of its volume.", |claim, _| {
            let size =
                |status: &PersistentVolumeClaimStatus| Resources::from_list(status.capacity.as_ref()).get("storage");
            granted(claim).map(|status| size(status).to_string()).unwrap_or_default().into()
        }),
        Printer::text("Access Modes", "How its volume can be mounted.", |claim, _| {
            access_modes_cell(granted(claim).map_or(&[], |status| status.access_modes.items()))
        }),
        Printer::<Self>::text("StorageClass", "The class it asks for.", |claim, _| claim.class().into()),
        Printer::<Self>::text("VolumeAttributesClass", "The attributes it asks for.", |claim, _| {
            table::or(claim.attributes_class(), "<unset>")
        }),
        Printer::AGE,
        Printer::<Self>::text("VolumeMode", "A file system or a device.", |claim, _| claim.volume_mode().into()).wide(),
    ];

    fn set_defaults(&mut self) {
        claim::set_defaults(self);
        self.spec.iter_mut().for_each(align_data_sources);
    }

    fn prepare_create(&mut self) {
        claim::set_defaults(self);
    }

    fn validate(&self, at: Field) {
        self.spec.iter().for_each(|spec| claim::validate_spec(spec, at.child("spec")));
    }

    fn validate_update(&self, part: Part, old: &Self, at: Field) {
        if part != Part::Status {
            self.validate(at);
            validate_change(self, old, at);
        } else if let Some(status) = &self.status {
            for (path, list) in
                [("status.capacity", &status.capacity), ("status.allocatedResources", &status.allocated_resources)]
            {
                for (name, amount) in list.entries().iter().filter(|(_, it)| resources::parsed(it).is_negative()) {
                    at.child(path).key(name).invalid(amount, "must be a valid resource quantity");
                }
            }
        }
    }

    fn warnings(&self, old: Option<&Self>) -> Vec<String> {
        let Some(spec) = self.spec.as_ref().filter(|_| old.is_none()) else { return Vec::new() };
        let fraction = (!self.size().is_whole()).then(|| {
            let size = self.size().to_string();
            format!("spec.resources.requests[storage]: fractional byte value {size:?} is invalid, must be an integer")
        });
        let ignored = ignored([
            ("spec.dataSourceRef", spec.data_source_ref.is_some()),
            ("spec.volumeAttributesClassName", !self.attributes_class().is_empty()),
        ]);
        class_annotation_warning(self).into_iter().chain(fraction).chain(ignored).collect()
    }
}

/// `dataSourceRef` is the newer form of `dataSource`, and each is filled in from the other.
fn align_data_sources(spec: &mut PersistentVolumeClaimSpec) {
    match (spec.data_source.clone(), spec.data_source_ref.clone()) {
        (Some(TypedLocalObjectReference { api_group, kind, name }), None) => match (api_group.text(), kind.as_str()) {
            ("", "PersistentVolumeClaim") | ("snapshot.storage.k8s.io", "VolumeSnapshot") => {
                spec.data_source_ref = Some(TypedObjectReference { api_group, kind, name, namespace: None });
            }
            // The older field has always dropped the kinds that it does not know.
            _ => spec.data_source = None,
        },
        (None, Some(TypedObjectReference { api_group, kind, name, namespace })) if namespace.text().is_empty() => {
            spec.data_source = Some(TypedLocalObjectReference { api_group, kind, name });
        }
        _ => {}
    }
}

fn validate_change(claim: &PersistentVolumeClaim, old: &PersistentVolumeClaim, at: Field) {
    let (Some(spec), Some(mut allowed)) = (&claim.spec, old.spec.clone()) else { return };
    if old.volume_name().is_none() {
        allowed.volume_name.clone_from(&spec.volume_name);
    }
    let (annotated, was_annotated) = (claim.annotation(CLASS_ANNOTATION), old.annotation(CLASS_ANNOTATION));
    let gains_class = allowed.storage_class_name.is_none()
        && spec.storage_class_name.as_deref().is_some_and(|class| was_annotated.is_none_or(|old| old == class));
    if gains_class {
        allowed.storage_class_name.clone_from(&spec.storage_class_name);
    }
    if !(gains_class && annotated.is_none()) {
        let at = at.child("metadata.annotations");
        at.child(CLASS_ANNOTATION).immutable(annotated.unwrap_or_default(), was_annotated.unwrap_or_default());
    }
    // An amount may be written in other units.
    if claim.phase() == "Bound" || claim.size() == old.size() {
        let size = spec.resources.as_ref().and_then(|it| it.requests.entries().get_key_value("storage"));
        let requests = allowed.resources.get_or_insert_default().requests.get_or_insert_default();
        requests.extend(size.map(|(name, size)| (name.clone(), size.clone())));
    }
    if claim.phase() == "Bound" {
        allowed.volume_attributes_class_name.clone_from(&spec.volume_attributes_class_name);
    }
    if *spec != allowed {
        at.child("spec").forbidden(
            "spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims",
        );
    }
    let capacity = Resources::from_list(old.status.as_ref().and_then(|it| it.capacity.as_ref())).get("storage");
    if claim.size() < old.size() && claim.size() <= capacity {
        at.child("spec.resources.requests.storage").forbidden("field can not be less than status.capacity");
    }
    at.child("volumeMode").immutable(claim.volume_mode(), old.volume_mode());
}
