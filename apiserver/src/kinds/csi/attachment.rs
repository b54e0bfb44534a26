//! VolumeAttachments: requests to attach a volume to a node.

use coracle_model::claim::validate_access_modes;
use k8s_openapi::api::core::v1::PersistentVolumeSpec;
use k8s_openapi::api::storage::v1::{VolumeAttachment, VolumeAttachmentStatus};

use super::validate_driver_name;
use crate::kinds::Part;
use crate::kinds::parts::{Status, status};
use crate::kinds::table::Printer;
use crate::kinds::typed::Rules;
use crate::kinds::zero::{Entries, Items, Text};
use crate::validation::pod::validate_persistent_source;
use crate::validation::{Field, syntax};

const MAX_METADATA_BYTES: usize = 256 << 10;
const MAX_MESSAGE_BYTES: usize = 1024;

impl Rules for VolumeAttachment {
    const STATUS: Option<Status<Self>> = status!(None);
    const STATUS_WRITES_METADATA: bool = false;
    const NAMESPACED: bool = false;
    const STORED_ONLY: Option<&'static str> = Some("Nothing is attached, and no pod waits for it");
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("Attacher", "The driver that must act.", |it, _| it.spec.attacher.as_str().into()),
        Printer::<Self>::text("PV", "The volume.", |it, _| it.spec.source.persistent_volume_name.text().into()),
        Printer::<Self>::text("Node", "The node.", |it, _| it.spec.node_name.as_str().into()),
        Printer::<Self>::boolean("Attached", "Whether it is done.", |it, _| {
            it.status.as_ref().is_some_and(|status| status.attached).into()
        }),
        Printer::AGE,
    ];

    fn validate(&self, at: Field) {
        let (spec, at) = (&self.spec, at.child("spec"));
        validate_driver_name(&spec.attacher, at.child("attacher"));
        let source = at.child("source");
        match (&spec.source.persistent_volume_name, &spec.source.inline_volume_spec) {
            (None, None) => source.required("must specify exactly one of inlineVolumeSpec and persistentVolumeName"),
            (Some(_), Some(_)) => {
                source.forbidden("must specify exactly one of inlineVolumeSpec and persistentVolumeName");
            }
            (Some(name), None) => source.child("persistentVolumeName").present_and_follows(name, syntax::dns_subdomain),
            (None, Some(volume)) => validate_inline(volume, source.child("inlineVolumeSpec")),
        }
        at.child("nodeName").follows(&spec.node_name, syntax::dns_subdomain);
    }

    fn validate_update(&self, _: Part, old: &Self, at: Field) {
        self.validate(at);
        self.status.iter().for_each(|status| validate_status(status, at.child("status")));
        at.child("spec").immutable(&self.spec, &old.spec);
    }
}

/// A volume that is described in place has a CSI source, and nothing that concerns claims.
fn validate_inline(volume: &PersistentVolumeSpec, at: Field) {
    let foreign = [
        ("claimRef", volume.claim_ref.is_some()),
        ("capacity", volume.capacity.is_some()),
        ("nodeAffinity", volume.node_affinity.is_some()),
        ("storageClassName", volume.storage_class_name.is_some()),
        ("persistentVolumeReclaimPolicy", !matches!(volume.persistent_volume_reclaim_policy.text(), "" | "Retain")),
        ("volumeMode", !matches!(volume.volume_mode.text(), "" | "Filesystem")),
    ];
    for (field, _) in foreign.into_iter().filter(|(_, is_set)| *is_set) {
        at.child(field).forbidden("may not be specified in the context of inline volumes");
    }
    if volume.csi.is_none() {
        at.child("csi").required("has to be specified in the context of inline volumes");
    }
    if volume.access_modes.is_none() {
        at.child("accessModes").required("");
    }
    validate_access_modes(volume.access_modes.items(), at.child("accessModes"));
    validate_persistent_source(volume, at);
}

fn validate_status(status: &VolumeAttachmentStatus, at: Field) {
    let bytes = status.attachment_metadata.entries().iter().map(|(key, value)| key.len() + value.len()).sum();
    at.child("attachmentMetadata").max_bytes(bytes, MAX_METADATA_BYTES);
    for (field, error) in [("attachError", &status.attach_error), ("detachError", &status.detach_error)] {
        let (Some(error), at) = (error, at.child(field)) else { continue };
        at.child("message").max_bytes(error.message.text().len(), MAX_MESSAGE_BYTES);
        at.child("errorCode").within(error.error_code, 0..=i32::MAX.into());
    }
}
