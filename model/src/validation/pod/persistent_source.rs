//! The source of a PersistentVolume. Most follow the rules of a pod's volume of the same kind.

use k8s_openapi::api::core::v1::{CSIPersistentVolumeSource, PersistentVolumeSpec, Volume};

use super::{choose_one, remote_volume, volume};
use crate::validation::{Field, syntax};
use crate::zero::Text;

fn as_pod_volume(spec: &PersistentVolumeSpec) -> Volume {
    serde_json::to_value(spec).and_then(serde_json::from_value).unwrap_or_default()
}

/// The names of the sources that are set.
pub fn names(spec: &PersistentVolumeSpec) -> Vec<&'static str> {
    let all = volume::sources(&as_pod_volume(spec)).into_iter().chain([("local", spec.local.is_some())]);
    all.filter(|(_, is_set)| *is_set).map(|(name, _)| name).collect()
}

pub fn validate(spec: &PersistentVolumeSpec, at: Field) {
    choose_one(&Vec::from_iter(names(spec).into_iter().map(|name| (name, true))), "volume", at);
    let shared = Volume { csi: None, ..as_pod_volume(spec) };
    volume::local(&shared, at);
    remote_volume::validate(&shared, at);
    if let Some(local) = &spec.local {
        at.child("local.path").present_and_follows(&local.path, syntax::no_backsteps);
    }
    namespaces(spec, at);
    spec.csi.iter().for_each(|source| csi(source, at.child("csi")));
}

/// A volume is in no namespace, so what it refers to needs one.
fn namespaces(spec: &PersistentVolumeSpec, at: Field) {
    let named = [
        (
            "cinder.secretRef.namespace",
            spec.cinder.as_ref().and_then(|it| Some(it.secret_ref.as_ref()?.namespace.text())),
        ),
        (
            "storageos.secretRef.namespace",
            spec.storageos.as_ref().and_then(|it| Some(it.secret_ref.as_ref()?.namespace.text())),
        ),
        ("iscsi.secretRef.name", spec.iscsi.as_ref().and_then(|it| Some(it.secret_ref.as_ref()?.name.text()))),
        ("azureFile.secretNamespace", spec.azure_file.as_ref().and_then(|it| it.secret_namespace.as_deref())),
    ];
    for (field, _) in named.into_iter().filter(|(_, name)| *name == Some("")) {
        at.child(field).required("");
    }
    if spec.glusterfs.as_ref().is_some_and(|it| it.endpoints_namespace.as_deref() == Some("")) {
        at.child("glusterfs.endpointsNamespace")
            .invalid("", "if the endpointnamespace is set, it must be a valid namespace name");
    }
}

fn csi(source: &CSIPersistentVolumeSource, at: Field) {
    at.child("driver").present_and_follows(&source.driver, |name| syntax::dns_subdomain(&name.to_lowercase()));
    at.child("driver").max_bytes(source.driver.len(), 63);
    at.child("volumeHandle").present(&source.volume_handle);
    for (field, secret) in [
        ("controllerPublishSecretRef", &source.controller_publish_secret_ref),
        ("controllerExpandSecretRef", &source.controller_expand_secret_ref),
        ("nodePublishSecretRef", &source.node_publish_secret_ref),
        ("nodeExpandSecretRef", &source.node_expand_secret_ref),
    ] {
        let (Some(secret), at) = (secret, at.child(field)) else { continue };
        at.child("name").present_and_follows(secret.name.text(), syntax::dns_subdomain);
        at.child("namespace").present_and_follows(secret.namespace.text(), syntax::dns_label);
    }
}
