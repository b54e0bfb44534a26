//! Gives a claim the default class, protects claims and volumes from deletion while in use, and says which may grow.

use coracle_api::ObjectExt;
use coracle_api::storage::{self, ATTRIBUTES_PROTECTION, CLAIM_PROTECTION, ClaimExt, Terms, VOLUME_PROTECTION};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::VolumeAttributesClass;

use super::{Forbidden, Lookup};
use crate::kinds::Object;

pub fn admit(object: &mut dyn Object, cluster: &dyn Lookup) {
    let finalizer = if let Some(claim) = object.downcast_mut::<PersistentVolumeClaim>() {
        if !claim.names_class() {
            let default = storage::default_class(&cluster.storage_classes()).map(|class| class.name().to_owned());
            claim.spec.get_or_insert_default().storage_class_name = default;
        }
        CLAIM_PROTECTION
    } else if object.downcast_ref::<PersistentVolume>().is_some() {
        VOLUME_PROTECTION
    } else if object.downcast_ref::<VolumeAttributesClass>().is_some() {
        ATTRIBUTES_PROTECTION
    } else {
        return;
    };
    let finalizers = object.meta_mut().finalizers.get_or_insert_default();
    if !finalizers.iter().any(|held| held == finalizer) {
        finalizers.push(finalizer.to_owned());
    }
}

pub fn check_growth(object: &dyn Object, old: &dyn Object, cluster: &dyn Lookup) -> Result<(), Forbidden> {
    let claims = object.downcast_ref::<PersistentVolumeClaim>().zip(old.downcast_ref::<PersistentVolumeClaim>());
    let Some((claim, _)) = claims.filter(|(claim, old)| claim.size() > old.size()) else { return Ok(()) };
    let classes = cluster.storage_classes();
    if classes.iter().any(|class| class.name() == claim.class() && class.allow_volume_expansion == Some(true)) {
        return Ok(());
    }
    let rule = "only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize";
    Err(Forbidden(rule.into()))
}
