//! What a pod needs from the API. A static pod may need nothing, since it must run without one.

use k8s_openapi::api::core::v1::{PodSpec, Volume, VolumeProjection};

use super::all_containers;
use crate::zero::Items;

/// The first resource that the pod refers to.
pub fn first(spec: &PodSpec) -> Option<&'static str> {
    let has_volume = |is_it: fn(&Volume) -> bool| spec.volumes.items().iter().any(is_it);
    let resources = [
        ("serviceaccounts", spec.service_account_name.is_some()),
        ("secrets", to_secrets(spec)),
        ("configmaps", to_config_maps(spec)),
        ("resourceclaims", !spec.resource_claims.items().is_empty()),
        ("serviceaccounts (via projected volumes)", to_tokens(spec)),
        ("clustertrustbundles", projections(spec).any(|it| it.cluster_trust_bundle.is_some())),
        ("podcertificates", projections(spec).any(|it| it.pod_certificate.is_some())),
        ("persistentvolumeclaims", has_volume(|it| it.persistent_volume_claim.is_some())),
        ("persistentvolumeclaims (via ephemeral volumes)", has_volume(|it| it.ephemeral.is_some())),
        ("csidrivers (via CSI volumes)", has_volume(|it| it.csi.is_some())),
        ("endpoints (via glusterFS volumes)", has_volume(|it| it.glusterfs.is_some())),
    ];
    resources.into_iter().find_map(|(resource, is_referred_to)| is_referred_to.then_some(resource))
}

pub fn to_secrets(spec: &PodSpec) -> bool {
    !spec.image_pull_secrets.items().is_empty()
        || spec.volumes.items().iter().any(names_a_secret)
        || projections(spec).any(|it| it.secret.is_some())
        || all_containers(spec).any(|container| {
            container.env_from.items().iter().any(|it| it.secret_ref.is_some())
                || container.env.items().iter().flat_map(|it| &it.value_from).any(|it| it.secret_key_ref.is_some())
        })
}

pub fn to_tokens(spec: &PodSpec) -> bool {
    projections(spec).any(|it| it.service_account_token.is_some())
}

fn to_config_maps(spec: &PodSpec) -> bool {
    spec.volumes.items().iter().any(|it| it.config_map.is_some())
        || projections(spec).any(|it| it.config_map.is_some())
        || all_containers(spec).any(|container| {
            container.env_from.items().iter().any(|it| it.config_map_ref.is_some())
                || container.env.items().iter().flat_map(|it| &it.value_from).any(|it| it.config_map_key_ref.is_some())
        })
}

fn names_a_secret(volume: &Volume) -> bool {
    volume.secret.is_some()
        || volume.azure_file.is_some()
        || volume.scale_io.is_some()
        || volume.cephfs.as_ref().is_some_and(|it| it.secret_ref.is_some())
        || volume.cinder.as_ref().is_some_and(|it| it.secret_ref.is_some())
        || volume.csi.as_ref().is_some_and(|it| it.node_publish_secret_ref.is_some())
        || volume.flex_volume.as_ref().is_some_and(|it| it.secret_ref.is_some())
        || volume.iscsi.as_ref().is_some_and(|it| it.secret_ref.is_some())
        || volume.rbd.as_ref().is_some_and(|it| it.secret_ref.is_some())
        || volume.storageos.as_ref().is_some_and(|it| it.secret_ref.is_some())
}

fn projections(spec: &PodSpec) -> impl Iterator<Item = &VolumeProjection> {
    spec.volumes.items().iter().flat_map(|volume| &volume.projected).flat_map(|it| it.sources.items())
}
