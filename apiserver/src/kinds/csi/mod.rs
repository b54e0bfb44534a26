//! The kinds through which CSI drivers describe themselves and are told what to do.

mod attachment;
mod classes;
mod driver;
mod node;
#[cfg(test)]
mod tests;

use k8s_openapi::api::storage::v1::{CSIDriver, CSINode, CSIStorageCapacity, VolumeAttachment, VolumeAttributesClass};

use super::{Kind, Subresource};
use crate::validation::{Field, syntax};

const MAX_DRIVER_BYTES: usize = 63;

pub fn kinds() -> [Kind; 5] {
    let guarded = |kind| Kind { unconditional_update: false, delete_returns_object: true, ..kind };
    let with_status = |kind| Kind { subresources: vec![Subresource::Status], ..guarded(kind) };
    [
        guarded(Kind::of::<CSIDriver>()),
        with_status(Kind::of::<CSINode>()),
        Kind { unconditional_update: false, ..Kind::of::<CSIStorageCapacity>() },
        with_status(Kind::of::<VolumeAttachment>()),
        Kind { short_names: vec!["vac".into()], delete_returns_object: true, ..Kind::of::<VolumeAttributesClass>() },
    ]
}

/// The drivers of devices are named in the same way.
pub fn validate_driver_name(name: &str, at: Field) {
    at.max_bytes(name.len(), MAX_DRIVER_BYTES);
    at.present_and_follows(name, |name| syntax::dns_subdomain(&name.to_lowercase()));
}
