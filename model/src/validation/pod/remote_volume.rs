//! Volumes on network storage and cloud disks, most of which only need their address to be complete.

use k8s_openapi::api::core::v1::{
    AzureDiskVolumeSource, FCVolumeSource, FlexVolumeSource, ISCSIVolumeSource, QuobyteVolumeSource, Volume,
};

use crate::validation::{Field, syntax};
use crate::zero::{Entries, Items, Text};

pub fn validate(volume: &Volume, at: Field) {
    cloud_disks(volume, at);
    file_systems(volume, at);
    block_storage(volume, at);
    plugins(volume, at);
}

fn require(fields: &[(&str, &str)], at: Field) {
    for (name, value) in fields {
        at.child(name).present(value);
    }
}

fn partition(number: Option<i32>, at: Field) {
    at.child("partition").within(number, 1..=255);
}

fn cloud_disks(volume: &Volume, at: Field) {
    if let Some(disk) = &volume.gce_persistent_disk {
        at.child("persistentDisk.pdName").present(&disk.pd_name);
        partition(disk.partition, at.child("persistentDisk"));
    }
    if let Some(disk) = &volume.aws_elastic_block_store {
        at.child("awsElasticBlockStore.volumeID").present(&disk.volume_id);
        partition(disk.partition, at.child("awsElasticBlockStore"));
    }
    if let Some(disk) = &volume.azure_disk {
        azure_disk(disk, at.child("azureDisk"));
    }
    if let Some(disk) = &volume.cinder {
        at.child("cinder.volumeID").present(&disk.volume_id);
        if let Some(secret) = &disk.secret_ref {
            at.child("cinder.secretRef.name").present(&secret.name);
        }
    }
    if let Some(disk) = &volume.vsphere_volume {
        at.child("vsphereVolume.volumePath").present(&disk.volume_path);
    }
    if let Some(disk) = &volume.photon_persistent_disk {
        at.child("photonPersistentDisk.pdID").present(&disk.pd_id);
    }
}

fn azure_disk(disk: &AzureDiskVolumeSource, at: Field) {
    require(&[("diskName", &disk.disk_name), ("diskURI", &disk.disk_uri)], at);
    at.child("cachingMode").one_of(disk.caching_mode.text(), &["None", "ReadOnly", "ReadWrite"]);
    at.child("kind").one_of(disk.kind.text(), &["Dedicated", "Managed", "Shared"]);
    let (prefix, form) = match disk.kind.text() {
        "Managed" => (
            "/subscriptions/",
            "/subscriptions/{sub-id}/resourcegroups/{group-name}/providers/microsoft.compute/disks/{disk-id}",
        ),
        _ => ("https://", "https://{account-name}.blob.core.windows.net/{container-name}/{disk-name}.vhd"),
    };
    if !disk.disk_uri.starts_with(prefix) {
        at.child("diskURI").not_supported(&disk.disk_uri, &[form]);
    }
}

fn file_systems(volume: &Volume, at: Field) {
    if let Some(git) = &volume.git_repo {
        at.child("gitRepo.repository").present(&git.repository);
        at.child("gitRepo.directory").follows_if_set(&git.directory, syntax::descending_path);
    }
    if let Some(nfs) = &volume.nfs {
        require(&[("server", &nfs.server), ("path", &nfs.path)], at.child("nfs"));
        if !nfs.path.starts_with('/') {
            at.child("nfs.path").invalid(&nfs.path, "must be an absolute path");
        }
    }
    if let Some(gluster) = &volume.glusterfs {
        require(&[("endpoints", &gluster.endpoints), ("path", &gluster.path)], at.child("glusterfs"));
    }
    if volume.cephfs.as_ref().is_some_and(|ceph| ceph.monitors.is_empty()) {
        at.child("cephfs.monitors").required("");
    }
    if let Some(share) = &volume.azure_file {
        require(&[("secretName", &share.secret_name), ("shareName", &share.share_name)], at.child("azureFile"));
    }
    if let Some(source) = &volume.quobyte {
        quobyte(source, at.child("quobyte"));
    }
}

fn quobyte(source: &QuobyteVolumeSource, at: Field) {
    let form = "must be a host:port pair or multiple pairs separated by commas";
    if source.registry.is_empty() {
        at.child("registry").required(form);
    } else if source.tenant.text().len() > 64 {
        at.child("tenant").required("must be a UUID and may not exceed a length of 64 characters");
    } else if !source.registry.split(',').all(|pair| pair.contains(':')) {
        at.child("registry").invalid(&source.registry, form);
    }
    at.child("volume").present(&source.volume);
}

fn block_storage(volume: &Volume, at: Field) {
    if let Some(target) = &volume.iscsi {
        iscsi(target, at.child("iscsi"));
    }
    if let Some(target) = &volume.fc {
        fibre_channel(target, at.child("fc"));
    }
    if let Some(rbd) = &volume.rbd {
        if rbd.monitors.is_empty() {
            at.child("rbd.monitors").required("");
        }
        at.child("rbd.image").present(&rbd.image);
    }
    if let Some(disk) = &volume.portworx_volume {
        at.child("portworxVolume.volumeID").present(&disk.volume_id);
    }
    if let Some(disk) = &volume.scale_io {
        let fields = [("gateway", &*disk.gateway), ("system", &disk.system), ("volumeName", disk.volume_name.text())];
        require(&fields, at.child("scaleIO"));
    }
    if let Some(disk) = &volume.storageos {
        at.child("storageos.volumeName").present_and_follows(disk.volume_name.text(), syntax::dns_label);
        at.child("storageos.volumeNamespace").follows_if_set(&disk.volume_namespace, syntax::dns_label);
        if let Some(secret) = &disk.secret_ref {
            at.child("storageos.secretRef.name").present(&secret.name);
        }
    }
    if let Some(flocker) = &volume.flocker {
        match (&flocker.dataset_name, &flocker.dataset_uuid) {
            (None, None) => at.child("flocker").required("one of datasetName and datasetUUID is required"),
            (Some(_), Some(_)) => {
                at.child("flocker")
                    .invalid("resource", "datasetName and datasetUUID can not be specified simultaneously");
            }
            (Some(name), None) if name.contains('/') => {
                at.child("flocker.datasetName").invalid(name, "must not contain '/'")
            }
            _ => {}
        }
    }
}

fn iscsi(target: &ISCSIVolumeSource, at: Field) {
    at.child("targetPortal").present(&target.target_portal);
    at.child("iqn").present_and_follows(&target.iqn, iscsi_name);
    at.child("lun").within(Some(target.lun), 0..=255);
    if [target.chap_auth_discovery, target.chap_auth_session].contains(&Some(true)) && target.secret_ref.is_none() {
        at.child("secretRef").required("");
    }
    at.child("initiatorname").follows_if_set(&target.initiator_name, iscsi_name);
}

/// `iqn.2001-04.com.example:disk`, or an identifier of 16 (`eui.`) or 32 (`naa.`) characters.
fn iscsi_name(name: &str) -> Vec<String> {
    let is_identifier = |text: &str, length| text.len() == length && text.bytes().all(|b| b.is_ascii_alphanumeric());
    let is_valid = match name.split_once('.') {
        Some(("iqn", rest)) => rest.split_once('.').is_some_and(|(date, authority)| {
            let is_month = date.split_once('-').is_some_and(|(year, month)| year.len() == 4 && month.len() == 2);
            is_month && authority.split_once(':').is_some_and(|(domain, own)| !domain.is_empty() && !own.is_empty())
        }),
        Some(("eui", rest)) => is_identifier(rest, 16),
        Some(("naa", rest)) => is_identifier(rest, 32),
        _ => return vec!["must be valid format starting with iqn, eui, or naa".into()],
    };
    if is_valid { Vec::new() } else { vec!["must be valid format".into()] }
}

fn fibre_channel(target: &FCVolumeSource, at: Field) {
    let names = target.target_wwns.items();
    match (names.is_empty(), target.wwids.items().is_empty()) {
        (true, true) => at.child("targetWWNs").required("must specify either targetWWNs or wwids, but not both"),
        (false, false) => {
            at.child("targetWWNs").invalid(names, "targetWWNs and wwids can not be specified simultaneously")
        }
        _ => {}
    }
    if !names.is_empty() {
        if target.lun.is_none() {
            at.child("lun").required("lun is required if targetWWNs is specified");
        }
        at.child("lun").within(target.lun, 0..=255);
    }
}

fn plugins(volume: &Volume, at: Field) {
    if let Some(plugin) = &volume.flex_volume {
        flex(plugin, at.child("flexVolume"));
    }
    if let Some(csi) = &volume.csi {
        at.child("csi.driver").present_and_follows(&csi.driver, |name| syntax::dns_subdomain(&name.to_lowercase()));
        at.child("csi.driver").max_bytes(csi.driver.len(), 63);
        if let Some(secret) = &csi.node_publish_secret_ref
            && at.child("csi.nodePublishSecretRef.name").present(&secret.name)
        {
            at.child("csi.name").follows(&secret.name, syntax::dns_subdomain);
        }
    }
}

fn flex(plugin: &FlexVolumeSource, at: Field) {
    at.child("driver").present(&plugin.driver);
    for key in plugin.options.entries().keys() {
        let domain = format!(".{}", key.split('/').next().unwrap_or_default().to_lowercase());
        if domain.ends_with(".kubernetes.io") || domain.ends_with(".k8s.io") {
            at.child("options").key(key).invalid(key, "kubernetes.io and k8s.io namespaces are reserved");
        }
    }
}
