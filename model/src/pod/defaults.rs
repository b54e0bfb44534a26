//! The defaults of pods and pod templates.

use std::collections::BTreeMap;

use coracle_api::resources::pod_requests;
use k8s_openapi::api::core::v1::{
    Container, DownwardAPIVolumeFile, HTTPGetAction, ObjectFieldSelector, Pod, PodIP, PodSpec, Probe,
    ResourceFieldSelector, Volume,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::{all_containers_mut, edit_ephemeral};
use crate::validation::{self, resources};
use crate::zero::{Entries, Items, Text, fill};

const FILE_MODE: i32 = 0o644;

/// The defaults of a pod: those of a template, and some that would make a template look changed.
pub fn pod(pod: &mut Pod) {
    let own = pod.spec.get_or_insert_default();
    spec(own);
    fill(&mut own.enable_service_links, true);
    if let Some(seconds @ ..0) = &mut own.termination_grace_period_seconds {
        *seconds = 1;
    }
    let is_on_host_network = own.host_network == Some(true);
    for container in all_containers_mut(own) {
        let resources = container.resources.get_or_insert_default();
        for (name, limit) in resources.limits.entries() {
            resources.requests.get_or_insert_default().entry(name.clone()).or_insert_with(|| limit.clone());
        }
        if is_on_host_network {
            container.ports.items_mut().iter_mut().for_each(|port| fill(&mut port.host_port, port.container_port));
        }
    }
    pod_level_requests(own);

    let status = pod.status.get_or_insert_default();
    align_with_list(&mut status.pod_ip, &mut status.pod_ips, |ip| PodIP { ip }, |entry| &entry.ip);
}

/// A pod with limits of its own requests what its containers do, or failing that its limits.
fn pod_level_requests(spec: &mut PodSpec) {
    let Some(mut whole) = spec.resources.take() else { return };
    if !whole.limits.entries().is_empty() {
        let needed = pod_requests(&PodSpec { overhead: None, ..spec.clone() });
        let from_containers = needed.iter().filter(|(name, _)| matches!(*name, "cpu" | "memory"));
        let from_containers = from_containers.map(|(name, amount)| (name.to_owned(), amount.into()));
        for (name, amount) in from_containers.chain(whole.limits.entries().clone()) {
            whole.requests.get_or_insert_default().entry(name).or_insert(amount);
        }
    }
    spec.resources = Some(whole);
}

/// Keeps a field from before dual-stack networking equal to the first of its list. Where they differ the field wins,
/// since a client that changed only that does not know of the list.
pub fn align_with_list<T>(
    single: &mut Option<String>,
    list: &mut Option<Vec<T>>,
    wrap: fn(String) -> T,
    read: fn(&T) -> &String,
) {
    match (&*single, list.items().first().map(read)) {
        (Some(value), first) if first != Some(value) => *list = Some(vec![wrap(value.clone())]),
        (None, first) => *single = first.cloned(),
        _ => {}
    }
}

pub fn spec(spec: &mut PodSpec) {
    fill(&mut spec.dns_policy, "ClusterFirst");
    fill(&mut spec.restart_policy, "Always");
    fill(&mut spec.scheduler_name, "default-scheduler");
    fill(&mut spec.termination_grace_period_seconds, 30);
    spec.security_context.get_or_insert_default();
    // `serviceAccount` is the older name of the same field.
    spec.service_account_name = spec.service_account_name.take().or(spec.service_account.take());
    spec.service_account.clone_from(&spec.service_account_name);
    round_to_milli(&mut spec.overhead);
    if let Some(resources) = &mut spec.resources {
        round_to_milli(&mut resources.limits);
        round_to_milli(&mut resources.requests);
    }
    all_containers_mut(spec).for_each(container);
    spec.ephemeral_containers.items_mut().iter_mut().for_each(|it| edit_ephemeral(it, container));
    spec.volumes.items_mut().iter_mut().for_each(volume);
}

pub fn round_to_milli(list: &mut Option<BTreeMap<String, Quantity>>) {
    for text in list.iter_mut().flat_map(BTreeMap::values_mut) {
        let amount = resources::parsed(text);
        if amount.rounded_to_milli() != amount {
            *text = amount.rounded_to_milli().into();
        }
    }
}

fn container(container: &mut Container) {
    container.image_pull_policy.get_or_insert_with(|| pull_policy(container.image.text()).into());
    fill(&mut container.termination_message_path, "/dev/termination-log");
    fill(&mut container.termination_message_policy, "File");
    for port in container.ports.items_mut() {
        fill(&mut port.protocol, "TCP");
    }
    for source in container.env.iter_mut().flatten().filter_map(|variable| variable.value_from.as_mut()) {
        downward(&mut source.field_ref, &mut source.resource_field_ref);
        if let Some(file) = &mut source.file_key_ref {
            fill(&mut file.optional, false);
        }
    }
    let resources = container.resources.get_or_insert_default();
    round_to_milli(&mut resources.limits);
    round_to_milli(&mut resources.requests);
    let probes = [&mut container.liveness_probe, &mut container.readiness_probe, &mut container.startup_probe];
    probes.into_iter().flatten().for_each(probe);
    if let Some(lifecycle) = &mut container.lifecycle {
        let hooks = [&mut lifecycle.post_start, &mut lifecycle.pre_stop];
        hooks.into_iter().flatten().filter_map(|hook| hook.http_get.as_mut()).for_each(http_get);
    }
}

/// `latest` moves, so it is pulled every time; and a well-formed name with no tag or digest means `latest`.
pub fn pull_policy(image: &str) -> &'static str {
    let (tagged, is_pinned) = image.split_once('@').map_or((image, false), |(tagged, _)| (tagged, true));
    let (name, is_latest) = match tagged.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')) {
        Some((name, tag)) => (name, tag == "latest"),
        None => (tagged, !is_pinned),
    };
    let path = name.split_once('/').filter(|(host, _)| host.contains(['.', ':'])).map_or(name, |(_, path)| path);
    let is_edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_well_formed =
        name.len() <= 255 && path.split('/').all(|part| validation::syntax::is_word(part, is_edge, "._-"));
    if is_latest && is_well_formed { "Always" } else { "IfNotPresent" }
}

fn probe(probe: &mut Probe) {
    fill(&mut probe.timeout_seconds, 1);
    fill(&mut probe.period_seconds, 10);
    fill(&mut probe.success_threshold, 1);
    fill(&mut probe.failure_threshold, 3);
    probe.http_get.iter_mut().for_each(http_get);
    if let Some(grpc) = &mut probe.grpc {
        fill(&mut grpc.service, "");
    }
}

fn http_get(action: &mut HTTPGetAction) {
    fill(&mut action.path, "/");
    fill(&mut action.scheme, "HTTP");
}

fn downward(field: &mut Option<ObjectFieldSelector>, resource: &mut Option<ResourceFieldSelector>) {
    if let Some(field) = field {
        fill(&mut field.api_version, "v1");
    }
    if let Some(resource) = resource {
        fill(&mut resource.divisor, Quantity("0".into()));
    }
}

fn downward_files(files: &mut [DownwardAPIVolumeFile]) {
    files.iter_mut().for_each(|file| downward(&mut file.field_ref, &mut file.resource_field_ref));
}

fn volume(volume: &mut Volume) {
    if !validation::pod::volume_sources(volume).iter().any(|(_, is_set)| *is_set) {
        volume.empty_dir.get_or_insert_default();
    }
    if let Some(host) = &mut volume.host_path {
        fill(&mut host.type_, "");
    }
    if let Some(image) = &mut volume.image {
        fill(&mut image.pull_policy, pull_policy(image.reference.text()));
    }
    if let Some(claim) = volume.ephemeral.as_mut().and_then(|source| source.volume_claim_template.as_mut()) {
        claim.metadata.get_or_insert_default();
        crate::claim::default_spec(&mut claim.spec);
    }
    projection(volume);
    remote_volume(volume);
}

fn projection(volume: &mut Volume) {
    if let Some(secret) = &mut volume.secret {
        fill(&mut secret.default_mode, FILE_MODE);
    }
    if let Some(map) = &mut volume.config_map {
        fill(&mut map.default_mode, FILE_MODE);
    }
    if let Some(fields) = &mut volume.downward_api {
        fill(&mut fields.default_mode, FILE_MODE);
        downward_files(fields.items.items_mut());
    }
    if let Some(projected) = &mut volume.projected {
        fill(&mut projected.default_mode, FILE_MODE);
        for source in projected.sources.items_mut() {
            if let Some(fields) = &mut source.downward_api {
                downward_files(fields.items.items_mut());
            }
            if let Some(token) = &mut source.service_account_token {
                fill(&mut token.expiration_seconds, 3600);
            }
        }
    }
}

fn remote_volume(volume: &mut Volume) {
    if let Some(iscsi) = &mut volume.iscsi {
        fill(&mut iscsi.iscsi_interface, "default");
    }
    if let Some(rbd) = &mut volume.rbd {
        fill(&mut rbd.pool, "rbd");
        fill(&mut rbd.user, "admin");
        fill(&mut rbd.keyring, "/etc/ceph/keyring");
    }
    if let Some(disk) = &mut volume.azure_disk {
        fill(&mut disk.caching_mode, "ReadWrite");
        fill(&mut disk.kind, "Shared");
        fill(&mut disk.fs_type, "ext4");
        fill(&mut disk.read_only, false);
    }
    if let Some(disk) = &mut volume.scale_io {
        fill(&mut disk.storage_mode, "ThinProvisioned");
        fill(&mut disk.fs_type, "xfs");
    }
}
