//! Why an object's kind is not served: its version is gone, it is misnamed, or it is somebody's extension.

use std::rc::Rc;

use coracle_apiserver::offline::Kinds;
use coracle_component::kind::group_of;

use crate::explain::check::finding::Severity::{Error, Note};
use crate::explain::check::finding::{Finding, Rule};
use crate::explain::check::manifest::Manifest;
use crate::explain::check::spelling::suggestion;

pub const REMOVED_API: Rule = Rule {
    id: "removed-api",
    severity: Error,
    consequence: "No current cluster serves it, so kubectl apply fails. It was not checked.",
    fix: "Move it to the version that is served, and check again: some fields may differ.",
};
pub const WRONG_KIND: Rule = Rule {
    id: "wrong-kind",
    severity: Error,
    consequence: "kubectl finds no match for the kind in that version. It was not checked.",
    fix: "Correct apiVersion or kind. `kubectl api-resources` lists the pairs.",
};
pub const UNKNOWN_KIND: Rule = Rule {
    id: "unknown-kind",
    severity: Note,
    consequence: "It was not checked.",
    fix: "Add its CustomResourceDefinition with another -f, or take it from the cluster with --live.",
};

/// An API version, the kinds that this is true of (none for all), and the minor release that stopped serving them.
const REMOVED: &[(&str, &[&str], u8)] = &[
    ("extensions/v1beta1", &["Ingress"], 22),
    ("extensions/v1beta1", &[], 16),
    ("apps/v1beta1", &[], 16),
    ("apps/v1beta2", &[], 16),
    ("batch/v2alpha1", &[], 21),
    ("admissionregistration.k8s.io/v1beta1", &["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"], 22),
    ("apiextensions.k8s.io/v1beta1", &[], 22),
    ("apiregistration.k8s.io/v1beta1", &[], 22),
    ("authentication.k8s.io/v1beta1", &["TokenReview"], 22),
    ("authorization.k8s.io/v1beta1", &[], 22),
    ("certificates.k8s.io/v1beta1", &["CertificateSigningRequest"], 22),
    ("coordination.k8s.io/v1beta1", &["Lease"], 22),
    ("networking.k8s.io/v1beta1", &["Ingress", "IngressClass"], 22),
    ("rbac.authorization.k8s.io/v1beta1", &[], 22),
    ("scheduling.k8s.io/v1beta1", &["PriorityClass"], 22),
    ("storage.k8s.io/v1beta1", &["CSIDriver", "CSINode", "StorageClass", "VolumeAttachment"], 22),
    ("autoscaling/v2beta1", &[], 25),
    ("batch/v1beta1", &[], 25),
    ("discovery.k8s.io/v1beta1", &[], 25),
    ("events.k8s.io/v1beta1", &[], 25),
    ("node.k8s.io/v1beta1", &[], 25),
    ("policy/v1beta1", &[], 25),
    ("autoscaling/v2beta2", &[], 26),
    ("flowcontrol.apiserver.k8s.io/v1beta1", &[], 26),
    ("storage.k8s.io/v1beta1", &["CSIStorageCapacity"], 27),
    ("flowcontrol.apiserver.k8s.io/v1beta2", &[], 29),
    ("flowcontrol.apiserver.k8s.io/v1beta3", &[], 32),
];

pub fn unserved(kinds: &Kinds, manifest: &Rc<Manifest>) -> Finding {
    let (api_version, kind) = (manifest.api_version.as_str(), manifest.kind.as_str());
    let group = group_of(api_version);
    let in_group = kinds.versions(kind).filter(|served| group_of(served) == group).last();
    let served = in_group.or_else(|| kinds.versions(kind).last());

    let is_this = |(version, only, _): &&(&str, &[&str], u8)| {
        *version == api_version && (only.is_empty() || only.contains(&kind))
    };
    if let Some((.., release)) = REMOVED.iter().find(is_this) {
        let instead = match served {
            Some(served) => format!("; use {served}"),
            None if kind == "PodSecurityPolicy" => {
                "; label the namespace for Pod Security Admission instead".to_owned()
            }
            None => String::new(),
        };
        let message = format!("{kind} was removed from {api_version} in Kubernetes 1.{release}{instead}");
        return REMOVED_API.at(manifest.place("apiVersion"), message);
    }

    // A custom group has a dot, and a cluster may have switched on an alpha or beta version of a built-in one.
    let is_trial = api_version.contains("alpha") || api_version.contains("beta");
    let is_defined = in_group.and_then(|version| kinds.find(version, kind)).is_some_and(|it| it.is_custom());
    let is_built_in = !group.contains('.') || in_group.is_some();
    match served {
        Some(served) if is_defined || (is_built_in && !is_trial) => {
            WRONG_KIND.at(manifest.place("apiVersion"), format!("{kind} is in {served}, not in {api_version}"))
        }
        _ => {
            let hint = suggestion(
                kind,
                kinds.names().filter(|name| kinds.find(api_version, name).is_some_and(|it| !it.is_custom())),
            );
            if (is_built_in && !is_trial) || !hint.is_empty() {
                WRONG_KIND.at(manifest.place("kind"), format!("{api_version} has no kind {kind}{hint}"))
            } else {
                UNKNOWN_KIND
                    .at(manifest.place("kind"), format!("there is no valid definition of {kind} in {api_version}"))
            }
        }
    }
}
