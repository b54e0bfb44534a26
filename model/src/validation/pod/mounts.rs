//! Where a container puts the pod's volumes.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::{Container, VolumeMount};

use super::Surroundings;
use crate::validation::{Field, syntax};
use crate::zero::{Items, Text};

pub fn validate(container: &Container, pod: &Surroundings, at: Field) {
    let (mounts, devices) = (container.volume_mounts.items(), container.volume_devices.items());
    let device_names: HashSet<_> = devices.iter().map(|device| &device.name).collect();
    let device_paths: HashSet<_> = devices.iter().map(|device| &device.device_path).collect();
    let is_privileged = container.security_context.as_ref().is_some_and(|context| context.privileged == Some(true));

    let mut mount_paths = HashSet::new();
    for (mount_at, mount) in at.each("volumeMounts", mounts) {
        let (name_at, path_at) = (mount_at.child("name"), mount_at.child("mountPath"));
        name_at.present(&mount.name);
        if !pod.volumes.contains_key(mount.name.as_str()) {
            name_at.not_found(&mount.name);
        }
        path_at.present(&mount.mount_path);
        if !mount_paths.insert(&mount.mount_path) {
            path_at.invalid(&mount.mount_path, "must be unique");
        }
        if device_names.contains(&mount.name) {
            name_at.invalid(&mount.name, "must not already exist in volumeDevices");
        }
        if device_paths.contains(&mount.mount_path) {
            path_at.invalid(&mount.mount_path, "must not already exist as a path in volumeDevices");
        }
        if mount.sub_path.is_some() && mount.sub_path_expr.is_some() {
            let detail = "subPathExpr and subPath are mutually exclusive";
            mount_at.child("subPathExpr").invalid(&mount.sub_path_expr, detail);
        }
        options(mount, is_privileged, at.child("volumeMounts"));
    }
    block_devices(container, pod, &mount_paths, at);
}

/// Upstream reports these under the list, without the mount's index.
fn options(mount: &VolumeMount, is_privileged: bool, list: Field) {
    list.child("subPath").follows_if_set(&mount.sub_path, syntax::descending_path);
    list.child("subPathExpr").follows_if_set(&mount.sub_path_expr, syntax::descending_path);

    let at = list.child("mountPropagation");
    at.one_of_if_set(&mount.mount_propagation, &["Bidirectional", "HostToContainer", "None"]);
    if mount.mount_propagation.text() == "Bidirectional" && !is_privileged {
        at.forbidden("Bidirectional mount propagation is available only to privileged containers");
    }

    let at = list.child("recursiveReadOnly");
    at.one_of_if_set(&mount.recursive_read_only, &["Disabled", "Enabled", "IfPossible"]);
    if matches!(mount.recursive_read_only.text(), "Enabled" | "IfPossible") {
        if mount.read_only != Some(true) {
            at.forbidden("may only be specified when readOnly is true");
        }
        if mount.mount_propagation.as_ref().is_some_and(|propagation| propagation != "None") {
            at.forbidden("may only be specified when mountPropagation is None or not specified");
        }
    }
}

fn block_devices(container: &Container, pod: &Surroundings, mount_paths: &HashSet<&String>, at: Field) {
    let mount_names: HashSet<_> = container.volume_mounts.items().iter().map(|mount| &mount.name).collect();
    let (mut names, mut paths) = (HashSet::new(), HashSet::new());
    for (at, device) in at.each("volumeDevices", container.volume_devices.items()) {
        let (name_at, path_at) = (at.child("name"), at.child("devicePath"));
        name_at.present(&device.name);
        if !names.insert(&device.name) {
            name_at.invalid(&device.name, "must be unique");
        }
        match pod.volumes.get(device.name.as_str()) {
            None => name_at.not_found(&device.name),
            Some(volume) if volume.persistent_volume_claim.is_none() && volume.ephemeral.is_none() => {
                let detail = "can only use volume source type of PersistentVolumeClaim or Ephemeral for block mode";
                name_at.invalid(&device.name, detail);
            }
            Some(_) => {}
        }
        path_at.present_and_follows(&device.device_path, syntax::no_backsteps);
        if !paths.insert(&device.device_path) {
            path_at.invalid(&device.device_path, "must be unique");
        }
        if mount_names.contains(&device.name) {
            name_at.invalid(&device.name, "must not already exist in volumeMounts");
        }
        if mount_paths.contains(&device.device_path) {
            path_at.invalid(&device.device_path, "must not already exist as a path in volumeMounts");
        }
    }
}
