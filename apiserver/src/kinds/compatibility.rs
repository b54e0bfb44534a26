//! The fields of a pod that Coracle accepts and stores but does not act on. Setting one earns the client a warning,
//! and docs/compatibility.md has a row for each.

use coracle_api::resources::is_sidecar;
use k8s_openapi::api::core::v1::{Container, PodSpec, Probe, SeccompProfile, Volume, VolumeProjection};

use super::zero::{Entries, Items, Text};

/// A field's path within a pod's spec, a container or a volume, and whether it asks for something other than the default.
type Ignored<T> = (&'static str, fn(&T) -> bool);

const OF_POD: &[Ignored<PodSpec>] = &[
    ("evictionResponders", |spec| spec.eviction_responders.is_some()),
    ("hostUsers", |spec| spec.host_users == Some(false)),
    ("resourceClaims", |spec| spec.resource_claims.is_some()),
    ("resources.limits", |spec| {
        let runs_several = spec.containers.len() > 1 || spec.init_containers.items().iter().any(is_sidecar);
        runs_several && spec.resources.iter().any(|it| it.limits.is_some())
    }),
    ("schedulingGroup", |spec| spec.scheduling_group.is_some()),
    ("securityContext.appArmorProfile", |spec| spec.security_context.iter().any(|it| it.app_armor_profile.is_some())),
    ("securityContext.seLinuxChangePolicy", |spec| {
        spec.security_context.iter().any(|it| it.se_linux_change_policy.is_some())
    }),
    ("securityContext.seLinuxOptions", |spec| spec.security_context.iter().any(|it| it.se_linux_options.is_some())),
    ("securityContext.seccompProfile.localhostProfile", |spec| {
        spec.security_context.iter().any(|it| names_file(&it.seccomp_profile))
    }),
    ("securityContext.windowsOptions", |spec| spec.security_context.iter().any(|it| it.windows_options.is_some())),
];

const OF_CONTAINER: &[Ignored<Container>] = &[
    ("env[*].valueFrom.fileKeyRef", |container| {
        container.env.items().iter().flat_map(|it| &it.value_from).any(|it| it.file_key_ref.is_some())
    }),
    ("lifecycle.stopSignal", |container| container.lifecycle.iter().any(|it| it.stop_signal.is_some())),
    ("livenessProbe.grpc.mode", |container| asks_for_tls(&container.liveness_probe)),
    ("livenessProbe.httpGet.protocol", |container| names_protocol(&container.liveness_probe)),
    ("readinessProbe.grpc.mode", |container| asks_for_tls(&container.readiness_probe)),
    ("readinessProbe.httpGet.protocol", |container| names_protocol(&container.readiness_probe)),
    ("startupProbe.grpc.mode", |container| asks_for_tls(&container.startup_probe)),
    ("startupProbe.httpGet.protocol", |container| names_protocol(&container.startup_probe)),
    ("resources.limits[hugepages-*]", |container| limits(container, "hugepages-")),
    ("restartPolicyRules[*].action", |container| {
        container.restart_policy_rules.items().iter().any(|it| it.action != "Restart")
    }),
    ("securityContext.appArmorProfile", |container| {
        container.security_context.iter().any(|it| it.app_armor_profile.is_some())
    }),
    ("securityContext.procMount", |container| {
        container.security_context.iter().any(|it| it.proc_mount.text() == "Unmasked")
    }),
    ("securityContext.seLinuxOptions", |container| {
        container.security_context.iter().any(|it| it.se_linux_options.is_some())
    }),
    ("securityContext.seccompProfile.localhostProfile", |container| {
        container.security_context.iter().any(|it| names_file(&it.seccomp_profile))
    }),
    ("securityContext.windowsOptions", |container| {
        container.security_context.iter().any(|it| it.windows_options.is_some())
    }),
    ("volumeDevices", |container| container.volume_devices.is_some()),
    ("volumeMounts[*].bindMountOptions", |container| {
        container.volume_mounts.items().iter().any(|it| it.bind_mount_options.is_some())
    }),
    ("volumeMounts[*].mountPropagation", |container| {
        container.volume_mounts.items().iter().any(|it| it.mount_propagation.text() == "Bidirectional")
    }),
];

const OF_VOLUME: &[Ignored<Volume>] = &[
    ("emptyDir.medium", |volume| volume.empty_dir.iter().any(|it| it.medium.text().starts_with("HugePages"))),
    ("projected.sources[*].clusterTrustBundle", |volume| projects(volume, |it| it.cluster_trust_bundle.is_some())),
    ("projected.sources[*].podCertificate", |volume| projects(volume, |it| it.pod_certificate.is_some())),
    ("awsElasticBlockStore", |volume| volume.aws_elastic_block_store.is_some()),
    ("azureDisk", |volume| volume.azure_disk.is_some()),
    ("azureFile", |volume| volume.azure_file.is_some()),
    ("cephfs", |volume| volume.cephfs.is_some()),
    ("cinder", |volume| volume.cinder.is_some()),
    ("csi", |volume| volume.csi.is_some()),
    ("fc", |volume| volume.fc.is_some()),
    ("flexVolume", |volume| volume.flex_volume.is_some()),
    ("flocker", |volume| volume.flocker.is_some()),
    ("gcePersistentDisk", |volume| volume.gce_persistent_disk.is_some()),
    ("gitRepo", |volume| volume.git_repo.is_some()),
    ("glusterfs", |volume| volume.glusterfs.is_some()),
    ("image", |volume| volume.image.is_some()),
    ("iscsi", |volume| volume.iscsi.is_some()),
    ("nfs", |volume| volume.nfs.is_some()),
    ("photonPersistentDisk", |volume| volume.photon_persistent_disk.is_some()),
    ("portworxVolume", |volume| volume.portworx_volume.is_some()),
    ("quobyte", |volume| volume.quobyte.is_some()),
    ("rbd", |volume| volume.rbd.is_some()),
    ("scaleIO", |volume| volume.scale_io.is_some()),
    ("storageos", |volume| volume.storageos.is_some()),
    ("vsphereVolume", |volume| volume.vsphere_volume.is_some()),
];

fn projects(volume: &Volume, is_wanted: fn(&VolumeProjection) -> bool) -> bool {
    volume.projected.iter().flat_map(|it| it.sources.items()).any(is_wanted)
}

fn limits(container: &Container, prefix: &str) -> bool {
    container.resources.iter().flat_map(|it| it.limits.entries().keys()).any(|name| name.starts_with(prefix))
}

fn asks_for_tls(probe: &Option<Probe>) -> bool {
    probe.iter().flat_map(|probe| &probe.grpc).any(|grpc| grpc.mode.text() == "TLS")
}

fn names_protocol(probe: &Option<Probe>) -> bool {
    probe.iter().flat_map(|probe| &probe.http_get).any(|get| get.protocol.is_some())
}

fn names_file(profile: &Option<SeccompProfile>) -> bool {
    profile.iter().any(|profile| profile.localhost_profile.is_some())
}

/// One warning for each ignored field, however many containers set it. `path` is where the spec lies in its object.
pub fn warnings(spec: &PodSpec, path: &str) -> Vec<String> {
    let mut fields: Vec<_> =
        OF_POD.iter().filter(|(_, is_set)| is_set(spec)).map(|(field, _)| (*field).to_owned()).collect();
    for (list, containers) in [("initContainers", spec.init_containers.items()), ("containers", &spec.containers)] {
        for (field, is_set) in OF_CONTAINER {
            fields.extend(containers.iter().position(is_set).map(|index| format!("{list}[{index}].{field}")));
        }
    }
    for (field, is_set) in OF_VOLUME {
        fields.extend(spec.volumes.items().iter().position(is_set).map(|index| format!("volumes[{index}].{field}")));
    }
    fields.iter().map(|field| warning(&format!("{path}.{field}"))).collect()
}

pub fn warning(field: &str) -> String {
    format!("{field}: Coracle stores this field but does not act on it")
}

pub fn kind_warning(kind: &str, instead: &str) -> String {
    format!("Coracle stores this {kind} but does not act on it. {instead}")
}

/// Whether a warning is one of these, which no other cluster would give.
pub fn is_own(warning: &str) -> bool {
    warning.contains("Coracle stores this ")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The field in each row of the table under `heading`.
    fn documented(heading: &str) -> Vec<&'static str> {
        let section =
            include_str!("../../../docs/compatibility.md").lines().skip_while(|line| *line != heading).skip(1);
        let rows = section.take_while(|line| !line.starts_with('#'));
        rows.filter_map(|row| Some(row.strip_prefix("| `")?.split_once('`')?.0)).collect()
    }

    #[test]
    fn the_manual_names_every_kind_and_says_what_its_warning_says() {
        let manual = include_str!("../../../docs/compatibility.md");
        for kind in crate::kinds::built_in() {
            assert!(manual.contains(&kind.kind), "{}", kind.kind);
            let Ok(empty) = kind.strategy.decode(serde_json::json!({})) else { continue };
            let opening = kind_warning(&kind.kind, "");
            for instead in kind.strategy.warnings(&*empty, None).iter().filter_map(|it| it.strip_prefix(&opening)) {
                assert!(manual.contains(&format!("| {} | {instead} |", kind.kind)), "{}", kind.kind);
            }
        }
    }

    #[test]
    fn the_manual_lists_exactly_the_ignored_fields() {
        assert_eq!(documented("### In a pod's spec"), Vec::from_iter(OF_POD.iter().map(|(field, _)| *field)));
        assert_eq!(documented("### In a container"), Vec::from_iter(OF_CONTAINER.iter().map(|(field, _)| *field)));
        assert_eq!(documented("### In a volume"), Vec::from_iter(OF_VOLUME.iter().map(|(field, _)| *field)));
    }
}
