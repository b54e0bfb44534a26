//! Persistent volumes, claims and classes: the marks by which components hand them on, and which volume suits a claim.

use std::cmp::Reverse;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use k8s_openapi::api::core::v1::{
    Node, ObjectReference, PersistentVolume, PersistentVolumeClaim, PersistentVolumeClaimSpec, PersistentVolumeSpec,
    Pod, Volume,
};
use k8s_openapi::api::storage::v1::StorageClass;

use crate::affinity::NodeAffinity;
use crate::quantity::Quantity;
use crate::resources::Resources;
use crate::selector::Selector;
use crate::{Key, ObjectExt, PodExt};

/// On a claim that has been bound, whether or not its volume still exists.
pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
/// On a volume or claim whose counterpart was not named by the user.
pub const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
/// On a claim: the node that the scheduler chose for its first pod.
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// On a claim: who is asked to make its volume.
pub const STORAGE_PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
/// On a volume: who made it, and so who removes it.
pub const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
/// Older than `storageClassName`, and still stronger.
pub const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";
pub const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";
pub const ATTRIBUTES_PROTECTION: &str = "kubernetes.io/vac-protection";
pub const CLAIM_PROTECTION: &str = "kubernetes.io/pvc-protection";
pub const VOLUME_PROTECTION: &str = "kubernetes.io/pv-protection";
pub const HOSTNAME: &str = "kubernetes.io/hostname";

/// The provisioner of folders on nodes.
pub const FOLDER_PROVISIONER: &str = "coracle.dev/local-folder";
/// On a node: where its kubelet keeps those folders.
pub const FOLDERS_ANNOTATION: &str = "coracle.dev/volumes-folder";
/// The last part of that path.
pub const FOLDERS: &str = "volumes";
/// Holds a provisioned volume until its node has removed the folder.
pub const FOLDER_FINALIZER: &str = "coracle.dev/local-folder";

/// What a claim asks for and a volume offers.
pub trait Terms {
    fn class(&self) -> &str;
    fn size(&self) -> Quantity;
    fn access_modes(&self) -> &[String];
    fn volume_mode(&self) -> &str;
    fn attributes_class(&self) -> &str;
    fn phase(&self) -> &str;
}

pub trait ClaimExt {
    fn volume_name(&self) -> Option<&str>;
    /// Whether the binder has finished with it, so that pods may use it.
    fn is_bound(&self) -> bool;
    /// An empty class is a choice too: that of a volume with none.
    fn names_class(&self) -> bool;
    /// Checks that an ephemeral volume's claim is `pod`'s own, and not somebody else's of the same name.
    fn check_made_for(&self, pod: &Pod) -> Result<(), String>;
}

pub trait VolumeExt {
    fn claim_ref(&self) -> Option<&ObjectReference>;
    fn claim_key(&self) -> Option<Key>;
    /// Whether it names `claim`. Without a UID, it names whichever claim has that name.
    fn is_promised_to(&self, claim: &PersistentVolumeClaim) -> bool;
    fn promised_to(&self, claim: &PersistentVolumeClaim) -> Self;
    fn is_available(&self) -> bool;
    fn reclaim_policy(&self) -> &str;
    fn affinity(&self) -> NodeAffinity;
    /// The node that has its folder, if it has every mark of one that Coracle provisioned.
    fn folder_node(&self) -> Option<&str>;
}

fn text(field: Option<&String>) -> &str {
    field.map_or("", String::as_str)
}

fn asked<'a, T>(
    claim: &'a PersistentVolumeClaim,
    field: fn(&'a PersistentVolumeClaimSpec) -> &'a Option<T>,
) -> Option<&'a T> {
    field(claim.spec.as_ref()?).as_ref()
}

fn offered<'a, T>(volume: &'a PersistentVolume, field: fn(&'a PersistentVolumeSpec) -> &'a Option<T>) -> Option<&'a T> {
    field(volume.spec.as_ref()?).as_ref()
}

impl Terms for PersistentVolumeClaim {
    fn class(&self) -> &str {
        self.annotation(CLASS_ANNOTATION).unwrap_or(text(asked(self, |spec| &spec.storage_class_name)))
    }

    fn size(&self) -> Quantity {
        Resources::from_list(asked(self, |spec| &spec.resources).and_then(|it| it.requests.as_ref())).get("storage")
    }

    fn access_modes(&self) -> &[String] {
        asked(self, |spec| &spec.access_modes).map_or(&[], Vec::as_slice)
    }

    fn volume_mode(&self) -> &str {
        asked(self, |spec| &spec.volume_mode).map_or("Filesystem", String::as_str)
    }

    fn attributes_class(&self) -> &str {
        text(asked(self, |spec| &spec.volume_attributes_class_name))
    }

    fn phase(&self) -> &str {
        self.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or("Pending")
    }
}

impl Terms for PersistentVolume {
    fn class(&self) -> &str {
        self.annotation(CLASS_ANNOTATION).unwrap_or(text(offered(self, |spec| &spec.storage_class_name)))
    }

    fn size(&self) -> Quantity {
        Resources::from_list(offered(self, |spec| &spec.capacity)).get("storage")
    }

    fn access_modes(&self) -> &[String] {
        offered(self, |spec| &spec.access_modes).map_or(&[], Vec::as_slice)
    }

    fn volume_mode(&self) -> &str {
        offered(self, |spec| &spec.volume_mode).map_or("Filesystem", String::as_str)
    }

    fn attributes_class(&self) -> &str {
        text(offered(self, |spec| &spec.volume_attributes_class_name))
    }

    fn phase(&self) -> &str {
        self.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or("Pending")
    }
}

impl ClaimExt for PersistentVolumeClaim {
    fn volume_name(&self) -> Option<&str> {
        Some(text(asked(self, |spec| &spec.volume_name))).filter(|name| !name.is_empty())
    }

    fn is_bound(&self) -> bool {
        self.volume_name().is_some() && self.annotation(BIND_COMPLETED).is_some()
    }

    fn names_class(&self) -> bool {
        self.annotation(CLASS_ANNOTATION).is_some() || asked(self, |spec| &spec.storage_class_name).is_some()
    }

    fn check_made_for(&self, pod: &Pod) -> Result<(), String> {
        match self.controller() {
            Some(owner) if owner.uid == pod.uid() => Ok(()),
            _ => Err(format!("PVC {} was not created for pod {} (pod is not owner)", self.key(), pod.key())),
        }
    }
}

impl VolumeExt for PersistentVolume {
    fn claim_ref(&self) -> Option<&ObjectReference> {
        offered(self, |spec| &spec.claim_ref)
    }

    fn claim_key(&self) -> Option<Key> {
        self.claim_ref().map(|claim| Key::new(text(claim.namespace.as_ref()), text(claim.name.as_ref())))
    }

    fn is_promised_to(&self, claim: &PersistentVolumeClaim) -> bool {
        let uid = text(self.claim_ref().and_then(|named| named.uid.as_ref()));
        self.claim_key() == Some(claim.key()) && (uid.is_empty() || uid == claim.uid())
    }

    fn promised_to(&self, claim: &PersistentVolumeClaim) -> Self {
        let mut volume = self.clone();
        if !self.is_promised_to(claim) {
            volume.metadata.annotations.get_or_insert_default().insert(BOUND_BY_CONTROLLER.into(), "yes".into());
        }
        if !self.is_promised_to(claim) || self.claim_ref().is_some_and(|named| named.uid != claim.metadata.uid) {
            volume.spec.get_or_insert_default().claim_ref = Some(claim_reference(claim));
        }
        volume
    }

    fn is_available(&self) -> bool {
        self.claim_ref().is_none() && self.phase() == "Available" && !self.is_terminating()
    }

    fn reclaim_policy(&self) -> &str {
        offered(self, |spec| &spec.persistent_volume_reclaim_policy).map_or("Retain", String::as_str)
    }

    fn affinity(&self) -> NodeAffinity {
        let required = offered(self, |spec| &spec.node_affinity).and_then(|it| it.required.as_ref());
        required.map(NodeAffinity::requiring).unwrap_or_default()
    }

    fn folder_node(&self) -> Option<&str> {
        let path = Path::new(&offered(self, |spec| &spec.local)?.path);
        let is_provisioned = self.annotation(PROVISIONED_BY) == Some(FOLDER_PROVISIONER)
            && path.ends_with(Path::new(FOLDERS).join(self.name()));
        self.label(HOSTNAME).filter(|_| is_provisioned)
    }
}

pub fn claim_reference(claim: &PersistentVolumeClaim) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("PersistentVolumeClaim".into()),
        namespace: claim.metadata.namespace.clone(),
        name: claim.metadata.name.clone(),
        uid: claim.metadata.uid.clone(),
        resource_version: claim.metadata.resource_version.clone(),
        field_path: None,
    }
}

/// The claim behind one of a pod's volumes. An ephemeral volume's is named after the pod and the volume.
pub fn claim_of(pod: &Pod, volume: &Volume) -> Option<Key> {
    let named = volume.persistent_volume_claim.as_ref().map(|source| source.claim_name.clone());
    let name = named.or_else(|| volume.ephemeral.as_ref().map(|_| format!("{}-{}", pod.name(), volume.name)))?;
    Some(Key::new(pod.namespace(), name))
}

pub fn claims_of(pod: &Pod) -> impl Iterator<Item = (Key, &Volume)> {
    let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    volumes.filter_map(move |volume| Some((claim_of(pod, volume)?, volume)))
}

/// Whether `pod` holds up the deletion of `claim`: it does from its scheduling until its own removal.
pub fn holds(pod: &Pod, claim: &PersistentVolumeClaim) -> bool {
    // A pod deleted in the foreground waits for its ephemeral claims, which therefore cannot wait for it.
    let is_shut_down = pod.is_terminating() && pod.metadata.deletion_grace_period_seconds == Some(0);
    let counts = |volume: &Volume| volume.ephemeral.is_none() || (!is_shut_down && claim.check_made_for(pod).is_ok());
    pod.node_name().is_some() && claims_of(pod).any(|(key, volume)| key == claim.key() && counts(volume))
}

pub fn is_default(class: &StorageClass) -> bool {
    [DEFAULT_CLASS, "storageclass.beta.kubernetes.io/is-default-class"]
        .into_iter()
        .any(|key| class.annotation(key) == Some("true"))
}

/// The newest of those that are marked as the default.
pub fn default_class<'a>(classes: impl IntoIterator<Item = &'a StorageClass>) -> Option<&'a StorageClass> {
    classes.into_iter().filter(|class| is_default(class)).min_by_key(|&class| (Reverse(class.created()), class.name()))
}

/// Whether the class leaves the choice of a volume to the scheduler.
pub fn waits_for_consumer(class: &StorageClass) -> bool {
    class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer")
}

/// Whether the class's `allowedTopologies` let it make a volume for `node`.
pub fn provisions_on(class: &StorageClass, node: &Node) -> bool {
    let terms = class.allowed_topologies.as_deref().unwrap_or_default();
    terms.is_empty()
        || terms.iter().filter_map(|term| term.match_label_expressions.as_ref()).any(|all| {
            all.iter().all(|wanted| wanted.values.iter().any(|value| node.label(&wanted.key) == Some(value)))
        })
}

/// Why `volume` will not do for `claim`, if it will not. The class counts only for a volume not promised to the claim.
pub fn mismatch(volume: &PersistentVolume, claim: &PersistentVolumeClaim) -> Option<String> {
    let faults = [
        (volume.size() < claim.size(), "requested PV is too small"),
        (volume.class() != claim.class() && !volume.is_promised_to(claim), "storageClassName does not match"),
        (volume.attributes_class() != claim.attributes_class(), "volumeAttributesClassName does not match"),
        (volume.volume_mode() != claim.volume_mode(), "incompatible volumeMode"),
        (!claim.access_modes().iter().all(|mode| volume.access_modes().contains(mode)), "incompatible accessMode"),
    ];
    if volume.is_terminating() {
        return Some(format!("the volume is marked for deletion {:?}", volume.name()));
    }
    faults.into_iter().find(|(is_so, _)| *is_so).map(|(_, fault)| fault.to_owned())
}

/// Whether `volume` is set aside for `claim` and will do, which ends the search.
pub fn is_reserved(volume: &PersistentVolume, claim: &PersistentVolumeClaim) -> bool {
    volume.is_promised_to(claim) && mismatch(volume, claim).is_none()
}

/// The available volumes that would do for `claim`, best first: those with the fewest access modes, then the smallest.
pub fn matches<'a>(
    claim: &PersistentVolumeClaim,
    volumes: impl IntoIterator<Item = &'a PersistentVolume>,
) -> Vec<&'a PersistentVolume> {
    let Ok(selector) = asked(claim, |spec| &spec.selector).map(Selector::try_from).transpose() else {
        return Vec::new();
    };
    let is_selected = |volume: &PersistentVolume| selector.as_ref().is_none_or(|it| it.matches(volume.labels()));
    let suits =
        |volume: &&PersistentVolume| volume.is_available() && is_selected(volume) && mismatch(volume, claim).is_none();
    let mut found: Vec<_> = volumes.into_iter().filter(suits).collect();
    found.sort_by_cached_key(|volume| (volume.access_modes().len(), volume.size(), lot(claim, volume.name())));
    found
}

/// Orders equal choices differently for each claim, so that claims made together do not all reach for the same one.
pub fn lot(claim: &PersistentVolumeClaim, choice: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    (claim.uid(), choice).hash(&mut hasher);
    hasher.finish()
}
