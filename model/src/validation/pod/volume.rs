//! A pod's volumes, each of which has exactly one source.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::{PersistentVolumeClaimTemplate, Volume};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{choose_one, container, projection, remote_volume};
use crate::validation::{Field, metadata, resources, syntax};
use crate::zero::{Entries, Text};

const HOST_PATH_TYPES: &[&str] =
    &["", "BlockDevice", "CharDevice", "Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket"];

/// Every source that a volume can have, with whether this one has it.
pub fn sources(volume: &Volume) -> [(&'static str, bool); 30] {
    [
        ("emptyDir", volume.empty_dir.is_some()),
        ("hostPath", volume.host_path.is_some()),
        ("gitRepo", volume.git_repo.is_some()),
        ("gcePersistentDisk", volume.gce_persistent_disk.is_some()),
        ("awsElasticBlockStore", volume.aws_elastic_block_store.is_some()),
        ("secret", volume.secret.is_some()),
        ("nfs", volume.nfs.is_some()),
        ("iscsi", volume.iscsi.is_some()),
        ("glusterfs", volume.glusterfs.is_some()),
        ("flocker", volume.flocker.is_some()),
        ("persistentVolumeClaim", volume.persistent_volume_claim.is_some()),
        ("rbd", volume.rbd.is_some()),
        ("cinder", volume.cinder.is_some()),
        ("cephFS", volume.cephfs.is_some()),
        ("quobyte", volume.quobyte.is_some()),
        ("downwardAPI", volume.downward_api.is_some()),
        ("fc", volume.fc.is_some()),
        ("flexVolume", volume.flex_volume.is_some()),
        ("configMap", volume.config_map.is_some()),
        ("azureFile", volume.azure_file.is_some()),
        ("vsphereVolume", volume.vsphere_volume.is_some()),
        ("photonPersistentDisk", volume.photon_persistent_disk.is_some()),
        ("portworxVolume", volume.portworx_volume.is_some()),
        ("azureDisk", volume.azure_disk.is_some()),
        ("storageos", volume.storageos.is_some()),
        ("projected", volume.projected.is_some()),
        ("scaleIO", volume.scale_io.is_some()),
        ("csi", volume.csi.is_some()),
        ("ephemeral", volume.ephemeral.is_some()),
        ("image", volume.image.is_some()),
    ]
}

/// Returns the valid volumes by name. Mounting any other counts as mounting one that does not exist.
pub fn validate_all<'a>(volumes: &'a [Volume], at: Field) -> HashMap<&'a str, &'a Volume> {
    let mut valid = HashMap::new();
    for (at, volume) in at.each("volumes", volumes) {
        let is_valid = at.passes(|| {
            choose_one(&sources(volume), "volume", at);
            local(volume, at);
            projection::validate(volume, at);
            remote_volume::validate(volume, at);
            at.child("name").present_and_follows(&volume.name, syntax::dns_label);
            if valid.contains_key(volume.name.as_str()) {
                at.child("name").duplicate(&volume.name);
            }
        });
        if is_valid {
            valid.insert(volume.name.as_str(), volume);
        }
    }
    valid
}

pub fn local(volume: &Volume, at: Field) {
    let size_limit = volume.empty_dir.as_ref().and_then(|folder| folder.size_limit.as_ref());
    if size_limit.is_some_and(|limit| resources::parsed(limit).is_negative()) {
        at.child("emptyDir.sizeLimit").forbidden("SizeLimit field must be a valid resource quantity");
    }
    if let Some(host) = &volume.host_path {
        at.child("hostPath.path").present_and_follows(&host.path, syntax::no_backsteps);
        at.child("hostPath.type").one_of(host.type_.text(), HOST_PATH_TYPES);
    }
    if let Some(claim) = &volume.persistent_volume_claim {
        at.child("persistentVolumeClaim.claimName").present(&claim.claim_name);
    }
    if let Some(image) = &volume.image {
        at.child("image.pullPolicy").one_of(image.pull_policy.text(), container::PULL_POLICIES);
    }
    if let Some(ephemeral) = &volume.ephemeral {
        let at = at.child("ephemeral.volumeClaimTemplate");
        match &ephemeral.volume_claim_template {
            Some(template) => claim_template(template, at),
            None => at.required(""),
        }
    }
}

/// A claim's template may bring labels and annotations, and nothing else.
fn claim_metadata(meta: &ObjectMeta, at: Field) {
    metadata::annotations(meta.annotations.entries(), at.child("annotations"));
    metadata::labels(meta.labels.entries(), at.child("labels"));
    let others = [
        ("name", meta.name.is_some()),
        ("generateName", meta.generate_name.is_some()),
        ("namespace", meta.namespace.is_some()),
        ("selfLink", meta.self_link.is_some()),
        ("uid", meta.uid.is_some()),
        ("resourceVersion", meta.resource_version.is_some()),
        ("generation", meta.generation.is_some()),
        ("creationTimestamp", meta.creation_timestamp.is_some()),
        ("deletionTimestamp", meta.deletion_timestamp.is_some()),
        ("deletionGracePeriodSeconds", meta.deletion_grace_period_seconds.is_some()),
        ("ownerReferences", meta.owner_references.is_some()),
        ("finalizers", meta.finalizers.is_some()),
        ("managedFields", meta.managed_fields.is_some()),
    ];
    for (name, _) in others.iter().filter(|(_, is_set)| *is_set) {
        at.child(name).forbidden("cannot be set");
    }
}

fn claim_template(template: &PersistentVolumeClaimTemplate, at: Field) {
    if let Some(meta) = &template.metadata {
        claim_metadata(meta, at.child("metadata"));
    }
    crate::claim::validate_spec(&template.spec, at.child("spec"));
}
