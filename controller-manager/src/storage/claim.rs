//! Finds a claim its volume, and binds the two.
//!
//! A binding is four writes: the volume names the claim, then shows it; the claim names the volume, then shows it. The
//! first is made at the volume's cached revision, so of two claims that reach for one volume only one gets it. Each of
//! the rest follows from what is stored, so a binding that was cut short goes on from where it stopped.

use std::sync::Arc;

use coracle_api::storage::{self, BIND_COMPLETED, BOUND_BY_CONTROLLER, ClaimExt, Terms, VolumeExt};
use coracle_api::{Key, ObjectExt, PodExt};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::api::storage::v1::StorageClass;

use super::{annotate, tell, volume};
use crate::kind::Target;
use crate::plan::{Action, Event, Fact, Plan, Request};

/// `volumes` has at least the one that the claim names or, if it names none, all that it could get.
pub fn plan(
    claim: &PersistentVolumeClaim,
    volumes: &[Arc<PersistentVolume>],
    classes: &[Arc<StorageClass>],
    pods: &[Arc<Pod>],
) -> Plan {
    let named = volumes.iter().find(|volume| Some(volume.name()) == claim.volume_name()).map(Arc::as_ref);
    if claim.annotation(BIND_COMPLETED).is_some() {
        keep_bound(claim, named)
    } else if claim.volume_name().is_some() {
        named.map(|volume| bind_as_asked(claim, volume)).unwrap_or_default()
    } else {
        seek(claim, volumes, classes, pods)
    }
}

fn seek(
    claim: &PersistentVolumeClaim,
    volumes: &[Arc<PersistentVolume>],
    classes: &[Arc<StorageClass>],
    pods: &[Arc<Pod>],
) -> Plan {
    let class = classes.iter().find(|class| class.name() == claim.class());
    let is_delayed = class.is_some_and(|class| storage::waits_for_consumer(class));
    let all = || volumes.iter().map(Arc::as_ref);
    let best = || if is_delayed { None } else { storage::matches(claim, all()).first().copied() };
    if let Some(volume) = all().find(|volume| storage::is_reserved(volume, claim)).or_else(best) {
        return bind(claim, volume);
    }
    if let Some(default) = storage::default_class(classes.iter().map(Arc::as_ref)).filter(|_| !claim.names_class()) {
        let mut classed = claim.clone();
        classed.spec.get_or_insert_default().storage_class_name = Some(default.name().to_owned());
        return Plan::default().then([Request::replace(&classed).because("there is now a default StorageClass")]);
    }
    let about = Target::of(claim);
    match class {
        Some(_) if is_delayed && claim.annotation(storage::SELECTED_NODE).is_none() => tell(awaiting_pods(about, pods)),
        Some(class) => ask_provisioner(claim, &class.provisioner),
        None if claim.class().is_empty() => {
            let message = "no persistent volumes available for this claim and no storage class is set";
            tell(Event::normal(about, "FailedBinding", message))
        }
        None => {
            let message = format!("storageclass.storage.k8s.io {:?} not found", claim.class());
            tell(Event::warning(about, "ProvisioningFailed", message))
        }
    }
}

fn awaiting_pods(about: Target, pods: &[Arc<Pod>]) -> Event {
    let unscheduled = pods.iter().filter(|pod| pod.node_name().is_none() && !pod.is_finished());
    let whom = match unscheduled.map(|pod| pod.name()).collect::<Vec<_>>().as_slice() {
        [] => {
            let message = "waiting for first consumer to be created before binding";
            return Event::normal(about, "WaitForFirstConsumer", message);
        }
        [only] => format!("pod {only}"),
        several => format!("pods {}", several.join(",")),
    };
    Event::normal(about, "WaitForPodScheduled", format!("waiting for {whom} to be scheduled"))
}

fn ask_provisioner(claim: &PersistentVolumeClaim, provisioner: &str) -> Plan {
    let about = Target::of(claim);
    if provisioner.starts_with("kubernetes.io/") {
        return tell(Event::warning(
            about,
            "ProvisioningFailed",
            format!("no volume plugin matched name: {provisioner}"),
        ));
    }
    if claim.annotation(storage::STORAGE_PROVISIONER) == Some(provisioner) {
        return Plan::default();
    }
    let mut asking = claim.clone();
    annotate(&mut asking, storage::STORAGE_PROVISIONER, provisioner);
    annotate(&mut asking, "volume.beta.kubernetes.io/storage-provisioner", provisioner);
    let message = format!(
        "Waiting for a volume to be created either by the external provisioner '{provisioner}' or manually by the system \
         administrator. If volume creation is delayed, please verify that the provisioner is running and correctly \
         registered."
    );
    let ask = Request::replace(&asking).because("no volume suits the claim");
    Plan::default().then([ask.on_success(Event::normal(about, "ExternalProvisioning", message))])
}

fn bind_as_asked(claim: &PersistentVolumeClaim, volume: &PersistentVolume) -> Plan {
    let (about, name) = (Target::of(claim), volume.name());
    if volume.is_promised_to(claim) {
        bind(claim, volume)
    } else if volume.claim_ref().is_some() {
        tell(Event::warning(about, "FailedBinding", format!("volume {name:?} already bound to a different claim.")))
    } else if let Some(fault) = storage::mismatch(volume, claim) {
        tell(Event::warning(about, "VolumeMismatch", format!("Cannot bind to requested volume {name:?}: {fault}")))
    } else {
        bind(claim, volume)
    }
}

fn keep_bound(claim: &PersistentVolumeClaim, volume: Option<&PersistentVolume>) -> Plan {
    let is_ours = |volume: &PersistentVolume| volume.claim_ref().is_none_or(|named| named.uid == claim.metadata.uid);
    let (reason, message) = match (claim.volume_name(), volume) {
        (_, Some(volume)) if is_ours(volume) => return bind(claim, volume),
        _ if claim.phase() == "Lost" => return Plan::default(),
        (_, Some(_)) => ("ClaimMisbound", "Two claims are bound to the same volume, this one is bound incorrectly"),
        (Some(_), None) => ("ClaimLost", "Bound claim has lost its PersistentVolume. Data on the volume is lost!"),
        (None, None) => {
            ("ClaimLost", "Bound claim has lost reference to PersistentVolume. Data on the volume is lost!")
        }
    };
    let mut lost = claim.clone();
    let status = lost.status.get_or_insert_default();
    (status.phase, status.access_modes, status.capacity) = (Some("Lost".into()), None, None);
    let event = Event::warning(Target::of(claim), reason, message);
    Plan::default()
        .then(claim.volume_name().map(|name| Action::confirm(Fact::as_cached(Key::cluster(name), volume))))
        .then([Request::replace_part(&lost, "status").because("its volume is no longer its own").on_success(event)])
}

/// The next of the four writes. Each queues the claim again.
fn bind(claim: &PersistentVolumeClaim, volume: &PersistentVolume) -> Plan {
    let (promised, named, shown) = (volume.promised_to(claim), naming(claim, volume), showing(claim, volume));
    let next = if promised != *volume {
        Some(Request::replace(&promised))
    } else if volume.phase() != "Bound" {
        Some(volume::set_phase(volume, "Bound", None))
    } else if named != *claim {
        Some(Request::replace(&named))
    } else {
        (shown != *claim).then(|| Request::replace_part(&shown, "status"))
    };
    Plan::default().then(next.map(|write| write.because(format!("{} is bound to {}", claim.key(), volume.name()))))
}

fn naming(claim: &PersistentVolumeClaim, volume: &PersistentVolume) -> PersistentVolumeClaim {
    let mut named = claim.clone();
    if claim.volume_name().is_none() {
        named.spec.get_or_insert_default().volume_name = Some(volume.name().to_owned());
        annotate(&mut named, BOUND_BY_CONTROLLER, "yes");
    }
    if claim.annotation(BIND_COMPLETED).is_none() {
        annotate(&mut named, BIND_COMPLETED, "yes");
    }
    named
}

fn showing(claim: &PersistentVolumeClaim, volume: &PersistentVolume) -> PersistentVolumeClaim {
    let (mut shown, Some(spec)) = (claim.clone(), &volume.spec) else { return claim.clone() };
    let status = shown.status.get_or_insert_default();
    status.access_modes.clone_from(&spec.access_modes);
    // Afterwards these are for whoever resizes or modifies the volume to report.
    if claim.phase() != "Bound" {
        status.phase = Some("Bound".into());
        status.capacity.clone_from(&spec.capacity);
        status.current_volume_attributes_class_name.clone_from(&spec.volume_attributes_class_name);
    }
    shown
}
