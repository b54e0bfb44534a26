//! The kinds of volume that the kubelet provides.

use std::collections::HashSet;

use coracle_api::storage;
use k8s_openapi::api::core::v1::{
    ConfigMapProjection, DownwardAPIProjection, EmptyDirVolumeSource, HostPathVolumeSource, Pod, ProjectedVolumeSource,
    SecretProjection, Volume, VolumeProjection,
};

use super::claim::Claim;

#[derive(Clone, Debug)]
pub enum Kind {
    EmptyDir(EmptyDirVolumeSource),
    HostPath(HostPathVolumeSource),
    /// A persistentVolumeClaim or ephemeral volume.
    Claim(Claim),
    /// Also a configMap, secret or downwardAPI volume, each of which is a projection of one source.
    Projected(ProjectedVolumeSource),
}

impl Kind {
    /// None for the other kinds, which the apiserver has warned of.
    pub fn of(pod: &Pod, volume: &Volume) -> Option<Self> {
        let single = |source, default_mode, default_user| {
            Some(Self::Projected(ProjectedVolumeSource { sources: Some(vec![source]), default_mode, default_user }))
        };
        let none = VolumeProjection::default();
        if let Some(key) = storage::claim_of(pod, volume) {
            let read_only = volume.persistent_volume_claim.as_ref().is_some_and(|it| it.read_only == Some(true));
            Some(Self::Claim(Claim { key, is_ephemeral: volume.ephemeral.is_some(), read_only }))
        } else if let Some(it) = volume.config_map.clone() {
            let config_map = Some(ConfigMapProjection { name: it.name, items: it.items, optional: it.optional });
            single(VolumeProjection { config_map, ..none }, it.default_mode, it.default_user)
        } else if let Some(it) = volume.secret.clone() {
            let name = it.secret_name.unwrap_or_default();
            let secret = Some(SecretProjection { name, items: it.items, optional: it.optional });
            single(VolumeProjection { secret, ..none }, it.default_mode, it.default_user)
        } else if let Some(it) = volume.downward_api.clone() {
            let downward_api = Some(DownwardAPIProjection { items: it.items });
            single(VolumeProjection { downward_api, ..none }, it.default_mode, it.default_user)
        } else {
            (volume.projected.clone().map(Self::Projected))
                .or_else(|| volume.empty_dir.clone().map(Self::EmptyDir))
                .or_else(|| volume.host_path.clone().map(Self::HostPath))
        }
    }
}

/// The volumes that some container mounts, by name. As upstream, the rest are neither made nor waited for.
pub fn mounted(pod: &Pod) -> impl Iterator<Item = (&str, Kind)> {
    pod.spec.iter().flat_map(move |spec| {
        let regular = spec.init_containers.iter().flatten().chain(&spec.containers).map(|it| &it.volume_mounts);
        let ephemeral = spec.ephemeral_containers.iter().flatten().map(|it| &it.volume_mounts);
        let names: HashSet<_> = regular.chain(ephemeral).flatten().flatten().map(|mount| &mount.name).collect();
        let volumes = spec.volumes.iter().flatten().filter(move |volume| names.contains(&volume.name));
        volumes.filter_map(move |volume| Some((volume.name.as_str(), Kind::of(pod, volume)?)))
    })
}
