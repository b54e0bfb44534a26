//! Gives a pod a ServiceAccount that exists, that account's pull secrets, and a volume with its token.

use coracle_api::service_account::{MOUNTED_SECONDS, ROOT_CA, VOLUME_PREFIX};
use coracle_api::{ObjectExt, PodExt};
use coracle_model::pod::references;
use k8s_openapi::api::core::v1::{
    ConfigMapProjection, DownwardAPIProjection, DownwardAPIVolumeFile, KeyToPath, ObjectFieldSelector, Pod, PodSpec,
    ProjectedVolumeSource, ServiceAccountTokenProjection, Volume, VolumeMount, VolumeProjection,
};

use super::{Forbidden, Lookup};
use crate::kinds::zero::Items;
use crate::rest::generate_name;

/// Where every client library looks.
const MOUNT_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub fn admit(pod: &mut Pod, cluster: &dyn Lookup) -> Result<(), Forbidden> {
    if pod.mirror_of().is_some() {
        return pod.spec.as_ref().map_or(Ok(()), admit_mirror);
    }
    let namespace = pod.namespace().to_owned();
    let spec = pod.spec.get_or_insert_default();
    let name = spec.service_account_name.get_or_insert_with(|| "default".into());
    let account = cluster.service_account(&namespace, name).ok_or_else(|| {
        Forbidden(format!("error looking up service account {namespace}/{name}: serviceaccount {name:?} not found"))
    })?;
    spec.service_account = Some(name.clone());
    if spec.image_pull_secrets.items().is_empty() {
        spec.image_pull_secrets = account.image_pull_secrets;
    }
    if spec.automount_service_account_token.or(account.automount_service_account_token) != Some(false) {
        mount_token(spec);
    }
    Ok(())
}

/// A second call changes nothing, except for containers that a webhook has added since the first.
fn mount_token(spec: &mut PodSpec) {
    let present = spec.volumes.items().iter().map(|volume| &volume.name).find(|name| name.starts_with(VOLUME_PREFIX));
    let (is_present, name) = (present.is_some(), present.cloned().unwrap_or_else(|| generate_name(VOLUME_PREFIX)));
    let mount =
        VolumeMount { name: name.clone(), read_only: Some(true), mount_path: MOUNT_PATH.into(), ..Default::default() };
    let mut is_mounted = false;
    for container in spec.init_containers.items_mut().iter_mut().chain(&mut spec.containers) {
        if container.volume_mounts.items().iter().all(|own| own.mount_path != MOUNT_PATH) {
            container.volume_mounts.get_or_insert_default().push(mount.clone());
            is_mounted = true;
        }
    }
    if is_mounted && !is_present {
        spec.volumes.get_or_insert_default().push(Volume {
            name,
            projected: Some(credentials()),
            ..Default::default()
        });
    }
}

fn credentials() -> ProjectedVolumeSource {
    let token = ServiceAccountTokenProjection {
        path: "token".into(),
        expiration_seconds: Some(MOUNTED_SECONDS),
        ..Default::default()
    };
    let certificate = KeyToPath { key: "ca.crt".into(), path: "ca.crt".into(), ..Default::default() };
    let authority = ConfigMapProjection { name: ROOT_CA.into(), items: Some(vec![certificate]), optional: None };
    let field = ObjectFieldSelector { api_version: Some("v1".into()), field_path: "metadata.namespace".into() };
    let namespace = DownwardAPIVolumeFile { path: "namespace".into(), field_ref: Some(field), ..Default::default() };
    let namespace = DownwardAPIProjection { items: Some(vec![namespace]) };
    let sources = vec![
        VolumeProjection { service_account_token: Some(token), ..Default::default() },
        VolumeProjection { config_map: Some(authority), ..Default::default() },
        VolumeProjection { downward_api: Some(namespace), ..Default::default() },
    ];
    ProjectedVolumeSource { default_mode: Some(0o644), sources: Some(sources), ..Default::default() }
}

/// A node writes its mirror pods itself, and must not gain credentials by naming them there.
fn admit_mirror(spec: &PodSpec) -> Result<(), Forbidden> {
    let offences = [
        ("reference service accounts", spec.service_account_name.is_some()),
        ("reference secrets", references::to_secrets(spec)),
        ("use ServiceAccountToken volume projections", references::to_tokens(spec)),
    ];
    match offences.into_iter().find(|(_, is_committed)| *is_committed) {
        Some((offence, _)) => Err(Forbidden(format!("a mirror pod may not {offence}"))),
        None => Ok(()),
    }
}
