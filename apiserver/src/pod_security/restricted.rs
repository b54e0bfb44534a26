//! What the restricted level adds to the baseline.

use std::collections::BTreeSet;

use serde_json::json;

use super::baseline;
use super::labels::Standard;
use super::subject::{Subject, Violation, named, quoted, uses};
use crate::kinds::zero::Items;

const VOLUME_TYPES: [&str; 9] = [
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

/// In the order of upstream's messages.
pub fn check(pod: &Subject, standard: Standard) -> [Option<Violation>; 7] {
    let is_windows = standard.since(25) && pod.spec.os.as_ref().is_some_and(|os| os.name == "windows");
    let may_be_root = standard.since(35) && pod.has_own_users();
    [
        escalation(pod).filter(|_| standard.since(8) && !is_windows),
        capabilities(pod).filter(|_| standard.since(22) && !is_windows),
        baseline::proc_mount(pod).filter(|_| standard.since(35)),
        volumes(pod),
        non_root(pod).filter(|_| !may_be_root),
        user(pod).filter(|_| standard.since(23) && !may_be_root),
        seccomp(pod).filter(|_| standard.since(19) && !is_windows),
    ]
}

fn escalation(pod: &Subject) -> Option<Violation> {
    pod.containers_where(|container| container.context.and_then(|it| it.allow_privilege_escalation) != Some(false))
        .report("allowPrivilegeEscalation != false", "must set securityContext.allowPrivilegeEscalation=false")
}

fn capabilities(pod: &Subject) -> Option<Violation> {
    let keepers = pod.containers_where(|container| {
        let capabilities = container.context.and_then(|it| it.capabilities.as_ref());
        !capabilities.is_some_and(|it| it.drop.items().iter().any(|name| name == "ALL"))
    });
    let kept = keepers.describe(r#"must set securityContext.capabilities.drop=["ALL"]"#);
    let details = Vec::from_iter(kept.into_iter().chain(baseline::added_capabilities(pod, &["NET_BIND_SERVICE"])));
    (!details.is_empty()).then(|| Violation { reason: "unrestricted capabilities", detail: details.join("; ") })
}

fn volumes(pod: &Subject) -> Option<Violation> {
    let (mut names, mut types) = (Vec::new(), BTreeSet::new());
    for volume in pod.spec.volumes.items() {
        let fields = json!(volume);
        let source = fields.as_object().and_then(|fields| fields.keys().find(|field| *field != "name"));
        let source = source.map_or("unknown", String::as_str);
        if !VOLUME_TYPES.contains(&source) {
            names.push(volume.name.as_str());
            types.insert(source.to_owned());
        }
    }
    let uses = uses(names.len(), "restricted volume type", types.len());
    let detail = format!("{} {uses} {}", named("volume", &names), quoted(&types));
    (!names.is_empty()).then_some(Violation { reason: "restricted volume types", detail })
}

/// For a setting that a container inherits from its pod.
fn either(violation: Violation) -> Violation {
    Violation { detail: format!("pod or {}", violation.detail), ..violation }
}

fn non_root(pod: &Subject) -> Option<Violation> {
    const REASON: &str = "runAsNonRoot != true";
    let refusers =
        pod.search_with_pod(|it| it.run_as_non_root.filter(|it| !it), |it| it.run_as_non_root.filter(|it| !it));
    let inherited = pod.context.and_then(|it| it.run_as_non_root);
    let silent = pod.containers_where(|it| it.context.and_then(|it| it.run_as_non_root).or(inherited).is_none());
    (refusers.report(REASON, "must not set securityContext.runAsNonRoot=false"))
        .or_else(|| silent.report(REASON, "must set securityContext.runAsNonRoot=true").map(either))
}

fn user(pod: &Subject) -> Option<Violation> {
    pod.search_with_pod(|it| it.run_as_user.filter(|id| *id == 0), |it| it.run_as_user.filter(|id| *id == 0))
        .report("runAsUser=0", "must not set runAsUser=0")
}

fn seccomp(pod: &Subject) -> Option<Violation> {
    let is_inherited = pod.context.is_some_and(|it| it.seccomp_profile.is_some());
    let silent = pod.containers_where(|it| !is_inherited && it.context.is_none_or(|it| it.seccomp_profile.is_none()));
    let rest = r#"must set securityContext.seccompProfile.type to "RuntimeDefault" or "Localhost""#;
    baseline::seccomp(pod).or_else(|| silent.report("seccompProfile", rest).map(either))
}
