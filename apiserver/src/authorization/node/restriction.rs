//! What a kubelet may write, judged by the object: upstream's NodeRestriction admission.

use std::collections::BTreeSet;

use coracle_api::certificate::{KUBELET_CLIENT_SIGNER, KUBELET_SERVING_SIGNER};
use coracle_api::storage::{FOLDER_FINALIZER, VolumeExt};
use coracle_api::{MIRROR_ANNOTATION, ObjectExt, PodExt};
use coracle_component::pki::CertificateRequest;
use coracle_model::pod::references;
use k8s_openapi::api::authentication::v1::TokenRequestSpec;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod};

use super::{Outcome, ensure};
use crate::admission::Lookup;
use crate::authorization::Access;
use crate::kinds::Object;
use crate::kinds::zero::{Items, Text};

/// The labels in Kubernetes' own domains that a kubelet may set, beside those of its two subdomains.
const OWN_LABELS: [&str; 10] = [
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
];

/// A create has no `old`, and a delete or an eviction no `new`.
#[derive(Clone, Copy)]
pub struct Write<'a> {
    pub access: &'a Access<'a>,
    pub new: Option<&'a dyn Object>,
    pub old: Option<&'a dyn Object>,
}

impl<'a> Write<'a> {
    fn objects<K: Object>(self) -> (Option<&'a K>, Option<&'a K>) {
        (self.new.and_then(|new| new.downcast_ref()), self.old.and_then(|old| old.downcast_ref()))
    }
}

pub fn check(node: &str, write: Write, cluster: &dyn Lookup) -> Outcome {
    let name = write.old.or(write.new).map_or("", |object| object.meta().name.text());
    let refuse = |what: String| format!("node {node:?} {what}");
    match (write.access.group, write.access.resource) {
        ("", "nodes") if name != node => Err(refuse(format!("is not allowed to modify node {name:?}"))),
        ("", "nodes") => own_node(write).map_err(refuse),
        ("", "pods") if matches!(write.objects::<Pod>(), (Some(pod), None) if pod.mirror_of().is_none()) => Err(
            format!("pod does not have {MIRROR_ANNOTATION:?} annotation, node {node:?} can only create mirror pods"),
        ),
        ("", "pods") => pod(node, write, cluster).map_err(refuse),
        ("", "persistentvolumeclaims") => claim(write).map_err(refuse),
        ("", "persistentvolumes") => volume(node, write).map_err(refuse),
        ("certificates.k8s.io", "certificatesigningrequests") => signing_request(node, write),
        ("coordination.k8s.io", "leases") => {
            ensure(name == node, "can only access node lease with the same name as the requesting node")
        }
        ("storage.k8s.io", "csinodes") => {
            ensure(name == node, "can only access CSINode with the same name as the requesting node")
        }
        ("resource.k8s.io", "resourceslices") => {
            let is_own = |slice: &dyn Object| slice.to_value().is_ok_and(|slice| slice["spec"]["nodeName"] == node);
            let all_own = write.new.into_iter().chain(write.old).all(is_own);
            ensure(all_own, "can only access ResourceSlice with the same NodeName as the requesting node")
        }
        _ => Ok(()),
    }
}

/// A node could otherwise draw to itself the pods, and so the secrets, that were meant for others.
fn own_node(write: Write) -> Outcome {
    let (Some(new), old) = write.objects::<Node>() else { return Ok(()) };
    if let Some(old) = old {
        let taints = |node: &Node| node.spec.as_ref().and_then(|spec| spec.taints.clone()).unwrap_or_default();
        ensure(taints(new) == taints(old), "is not allowed to modify taints")?;
        ensure(new.owners() == old.owners(), "is not allowed to modify ownerReferences")?;
    }
    let labels = new.labels().keys().chain(old.into_iter().flat_map(|old| old.labels().keys())).map(String::as_str);
    let changed = labels.filter(|key| new.label(key) != old.and_then(|old| old.label(key)));
    let reserved = Vec::from_iter(BTreeSet::from_iter(changed.filter(|key| is_reserved(key)))).join(", ");
    match old {
        _ if reserved.is_empty() => Ok(()),
        None => Err(format!("is not allowed to set the following labels: {reserved}")),
        Some(_) => Err(format!("is not allowed to modify labels: {reserved}")),
    }
}

fn is_reserved(label: &str) -> bool {
    let domain = label.split_once('/').map_or("", |(domain, _)| domain);
    let is_under = |parent| domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    let is_own = OWN_LABELS.contains(&label) || is_under("kubelet.kubernetes.io") || is_under("node.kubernetes.io");
    (is_under("kubernetes.io") || is_under("k8s.io")) && !is_own
}

fn pod(node: &str, write: Write, cluster: &dyn Lookup) -> Outcome {
    let is_own = |pod: &Pod| pod.node_name() == Some(node);
    match (write.objects::<Pod>(), write.access.subresource) {
        ((Some(new), None), "") => mirror_pod(node, new, cluster),
        ((None, Some(old)), "") => ensure(is_own(old), "can only delete pods with spec.nodeName set to itself"),
        ((None, Some(old)), "eviction") => ensure(is_own(old), "can only evict pods with spec.nodeName set to itself"),
        ((Some(new), Some(old)), "status") => {
            ensure(is_own(old), "can only update pod status for pods with spec.nodeName set to itself")?;
            ensure(new.labels() == old.labels(), "cannot update labels through pod status")?;
            let claims = |pod: &Pod| pod.status.as_ref().and_then(|status| status.resource_claim_statuses.clone());
            ensure(claims(new).items() == claims(old).items(), "cannot update resource claim statuses")
        }
        _ => Err("can only create and delete mirror pods, and report on its own pods".to_owned()),
    }
}

fn mirror_pod(node: &str, pod: &Pod, cluster: &dyn Lookup) -> Outcome {
    ensure(pod.node_name() == Some(node), "can only create pods with spec.nodeName set to itself")?;
    let owner = match pod.owners() {
        [owner] if (&*owner.api_version, &*owner.kind, &*owner.name) == ("v1", "Node", node) => owner,
        [] | [_] => return Err("can only create pods with an owner reference set to itself".to_owned()),
        _ => return Err("can only create pods with a single owner reference set to itself".to_owned()),
    };
    ensure(owner.controller == Some(true), "can only create pods with a controller owner reference set to itself")?;
    ensure(owner.block_owner_deletion != Some(true), "must not set blockOwnerDeletion on an owner reference")?;
    ensure(cluster.node(node).is_some_and(|own| own.uid() == owner.uid), "does not have the owner reference's UID")?;
    let reference = pod.spec.as_ref().and_then(references::first);
    reference.map_or(Ok(()), |resource| Err(format!("can not create pods that reference {resource}")))
}

/// A node gets only the tokens that its own pods' volumes ask for. `pod` is the one that the request names, if it exists.
pub fn token(node: &str, spec: &TokenRequestSpec, pod: Option<&Pod>) -> Outcome {
    let bound = spec.bound_object_ref.as_ref().filter(|it| (it.api_version.text(), it.kind.text()) == ("v1", "Pod"));
    let bound = bound.ok_or("node requested token not bound to a pod")?;
    ensure(!bound.uid.text().is_empty(), "node requested token with a pod binding without a uid")?;
    // A missing pod gets its 404.
    let Some(pod) = pod else { return Ok(()) };
    ensure(pod.node_name() == Some(node), "node requested token bound to a pod scheduled on a different node")?;
    let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.items()).flat_map(|volume| &volume.projected);
    let mut tokens = volumes.flat_map(|volume| volume.sources.items()).flat_map(|it| &it.service_account_token);
    let audience = match spec.audiences.items() {
        [] => "",
        [only] => only.as_str(),
        _ => return Err("node may only request 0 or 1 audiences".to_owned()),
    };
    let is_projected = tokens.any(|token| token.audience.text() == audience);
    ensure(is_projected, &format!("audience {audience:?} not found in pod spec volume"))
}

fn signing_request(node: &str, write: Write) -> Outcome {
    let (Some(CertificateSigningRequest { spec, .. }), None) = write.objects::<CertificateSigningRequest>() else {
        return Ok(());
    };
    if ![KUBELET_CLIENT_SIGNER, KUBELET_SERVING_SIGNER].contains(&spec.signer_name.as_str()) {
        return Ok(());
    }
    let request =
        CertificateRequest::from_pem(&spec.request.0).map_err(|error| format!("unable to parse csr: {error}"))?;
    let own = format!("system:node:{node}");
    ensure(request.common_names == [own.as_str()], &format!("can only create a node CSR with CN={own}"))
}

fn claim(write: Write) -> Outcome {
    let rest = |claim: &PersistentVolumeClaim| {
        let mut claim = claim.clone();
        claim.metadata.managed_fields = None;
        let status = claim.status.get_or_insert_default();
        (status.capacity, status.conditions) = (None, None);
        (status.allocated_resources, status.allocated_resource_statuses) = (None, None);
        claim
    };
    let (new, old) = write.objects();
    let is_resize = write.access.subresource == "status" && new.map(rest) == old.map(rest);
    ensure(is_resize, "is not allowed to update fields other than status.quantity and status.conditions")
}

fn volume(node: &str, write: Write) -> Outcome {
    let rest = |volume: &PersistentVolume| {
        let mut volume = volume.clone();
        let others = volume.finalizers().iter().filter(|it| *it != FOLDER_FINALIZER).cloned().collect();
        (volume.metadata.finalizers, volume.metadata.managed_fields) = (Some(others), None);
        volume
    };
    let (new, old) = write.objects::<PersistentVolume>();
    let is_release = old.is_some_and(|old| old.folder_node() == Some(node)) && new.map(rest) == old.map(rest);
    ensure(is_release, "can only remove its own finalizer from a volume whose folder it keeps")
}
