//! Keeps a volume's phase in step with its claim, and reclaims a volume whose claim is gone.

use coracle_api::ObjectExt;
use coracle_api::storage::{BOUND_BY_CONTROLLER, ClaimExt, PROVISIONED_BY, Terms, VolumeExt};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};

use crate::kind::{Kind, Target};
use crate::plan::{Action, Cascade, Event, Fact, Plan, Request};

/// `claim` is the one that has the name in the volume's `claimRef`.
pub fn plan(volume: &PersistentVolume, claim: Option<&PersistentVolumeClaim>) -> Plan {
    let uid = volume.claim_ref().and_then(|named| named.uid.clone()).filter(|uid| !uid.is_empty());
    let Some((key, uid)) = volume.claim_key().zip(uid) else { return enter(volume, "Available", "it has no claim") };
    let Some(claim) = claim.filter(|claim| claim.uid() == uid) else {
        let plan = release(volume);
        // A volume can be seen before the claim that it was made for, and must not lose its data over that.
        let gone = Fact::Gone(Target { kind: Kind::of::<PersistentVolumeClaim>(), key, uid });
        let confirmation = plan.has_actions().then(|| vec![Action::confirm(gone)]);
        return Plan { stages: confirmation.into_iter().chain(plan.stages).collect(), ..Plan::default() };
    };
    match claim.volume_name() {
        None if volume.volume_mode() != claim.volume_mode() => mode_mismatch(volume, claim),
        None => Plan::default(),
        Some(name) if name == volume.name() => enter(volume, "Bound", "its claim names it"),
        // The claim found another while this one was being made for it.
        Some(_) if volume.annotation(PROVISIONED_BY).is_some() && volume.reclaim_policy() == "Delete" => {
            release(volume)
        }
        Some(_) => Plan::default().then([unbind(volume).because("its claim is bound to another volume")]),
    }
}

pub fn set_phase(volume: &PersistentVolume, phase: &str, message: Option<String>) -> Request {
    let mut changed = volume.clone();
    let status = changed.status.get_or_insert_default();
    (status.phase, status.message) = (Some(phase.to_owned()), message);
    Request::replace_part(&changed, "status")
}

/// Deletes a volume unless it has changed: its policy may just have been set to `Retain`.
pub fn delete(volume: &PersistentVolume) -> Action {
    let (target, revision) = (Target::of(volume), Some(volume.revision()));
    Request::Delete { target, cascade: Cascade::Background, revision, grace_seconds: None }
        .because("its claim is gone and its reclaim policy is Delete")
}

fn enter(volume: &PersistentVolume, phase: &str, reason: &str) -> Plan {
    Plan::default().then((volume.phase() != phase).then(|| set_phase(volume, phase, None).because(reason)))
}

fn release(volume: &PersistentVolume) -> Plan {
    if !matches!(volume.phase(), "Released" | "Failed") {
        return enter(volume, "Released", "its claim no longer needs it");
    }
    let spec = volume.spec.as_ref();
    let is_provisioners = volume.annotation(PROVISIONED_BY).is_some_and(|name| !name.starts_with("kubernetes.io/"))
        || spec.is_some_and(|spec| spec.csi.is_some());
    let (reason, message) = match (volume.reclaim_policy(), spec.and_then(|spec| spec.host_path.as_ref())) {
        _ if volume.is_terminating() || volume.phase() == "Failed" => return Plan::default(),
        ("Recycle", _) => ("VolumeFailedRecycle", "No recycler plugin found for the volume!".to_owned()),
        (policy, _) if policy != "Delete" || is_provisioners => return Plan::default(),
        // The object goes, as upstream. The files stay, since they are not Coracle's.
        (_, Some(host)) if host.path.strip_prefix("/tmp/").is_some_and(|rest| !rest.is_empty()) => {
            return Plan::default().then([delete(volume)]);
        }
        (_, Some(host)) => (
            "VolumeFailedDelete",
            format!("host_path deleter only supports /tmp/.+ but received provided {}", host.path),
        ),
        (_, None) => {
            let cause = "no volume plugin matched";
            (
                "VolumeFailedDelete",
                format!("error getting deleter volume plugin for volume {:?}: {cause}", volume.name()),
            )
        }
    };
    let event = Event::warning(Target::of(volume), reason, &message);
    Plan::default()
        .then([set_phase(volume, "Failed", Some(message)).because("it cannot be reclaimed").on_success(event)])
}

/// Undoes what the binder did, and keeps a name that the user gave.
fn unbind(volume: &PersistentVolume) -> Request {
    let mut free = volume.clone();
    let was_ours = free.metadata.annotations.as_mut().and_then(|all| all.remove(BOUND_BY_CONTROLLER)).is_some();
    let named = &mut free.spec.get_or_insert_default().claim_ref;
    match named {
        Some(named) if !was_ours => named.uid = None,
        _ => *named = None,
    }
    Request::replace(&free)
}

fn mode_mismatch(volume: &PersistentVolume, claim: &PersistentVolumeClaim) -> Plan {
    let (pv, pvc, why) = (volume.name(), claim.name(), "due to incompatible volumeMode.");
    let for_volume = format!("Cannot bind PersistentVolume to requested PersistentVolumeClaim {pvc:?} {why}");
    let for_claim = format!("Cannot bind PersistentVolume {pv:?} to requested PersistentVolumeClaim {why}");
    let events = [(Target::of(volume), for_volume), (Target::of(claim), for_claim)];
    Plan { events: events.map(|(about, text)| Event::warning(about, "VolumeMismatch", text)).into(), ..Plan::default() }
}
