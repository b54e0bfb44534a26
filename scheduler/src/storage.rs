//! What a pod's claims ask of its node.
//!
//! A bound claim ties the pod to the nodes of its volume. One that waits for its first consumer is the other way round:
//! the scheduler picks the node, then reserves a volume there or asks for one to be made.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use coracle_api::affinity::NodeAffinity;
use coracle_api::storage::{self, ClaimExt, SELECTED_NODE, Terms, VolumeExt};
use coracle_api::{Key, ObjectExt};
use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::api::storage::v1::StorageClass;

use crate::demand::Demand;
use crate::filter::{Objection, Rule};
use crate::snapshot::Snapshot;

const IN_USE: &str =
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod";
const WRONG_NODE: &str = "node(s) didn't match PersistentVolume's node affinity";
const NO_VOLUME: &str = "node(s) didn't find available persistent volumes to bind";
const WRONG_ZONE: &str = "node(s) had no available volume zone";
const TOPOLOGY_LABELS: [&str; 2] = ["topology.kubernetes.io/zone", "topology.kubernetes.io/region"];

/// The cluster's claims, volumes and classes, with the reservations that have yet to be written.
#[derive(Debug, Default)]
pub struct Storage {
    claims: HashMap<Key, Arc<PersistentVolumeClaim>>,
    volumes: HashMap<String, Arc<PersistentVolume>>,
    /// The same volumes again, those that a claim could get.
    shelves: HashMap<Shelf, BTreeMap<String, Arc<PersistentVolume>>>,
    classes: HashMap<String, Arc<StorageClass>>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum Shelf {
    OfClaim(Key),
    OfClass(String),
}

impl Shelf {
    fn of(volume: &PersistentVolume) -> Option<Self> {
        let available = || volume.is_available().then(|| Self::OfClass(volume.class().to_owned()));
        volume.claim_key().map(Self::OfClaim).or_else(available)
    }
}

/// A write that ties a claim to a node. It is made at the revision of `old`, so it fails if that is out of date.
#[derive(Debug)]
pub enum Reservation {
    Volume { old: Arc<PersistentVolume>, new: Arc<PersistentVolume> },
    Provision { old: Arc<PersistentVolumeClaim>, new: Arc<PersistentVolumeClaim> },
}

/// A pod's claims, looked up once for all nodes.
#[derive(Default)]
pub struct Needs {
    /// The claims that only one pod may use, and how many others use them.
    exclusive: Vec<Key>,
    rivals: i64,
    bound: Vec<Offer>,
    /// Smallest first.
    unbound: Vec<Unbound>,
}

struct Offer {
    volume: Arc<PersistentVolume>,
    affinity: NodeAffinity,
}

struct Unbound {
    claim: Arc<PersistentVolumeClaim>,
    class: Arc<StorageClass>,
    /// Whether the one offer is already the claim's.
    is_reserved: bool,
    /// Best first.
    offers: Vec<Offer>,
}

impl Offer {
    fn of(volume: &Arc<PersistentVolume>) -> Self {
        Self { volume: volume.clone(), affinity: volume.affinity() }
    }
}

impl Storage {
    pub fn set_claim(&mut self, key: Key, claim: Option<Arc<PersistentVolumeClaim>>) {
        match claim {
            Some(claim) => self.claims.insert(key, claim),
            None => self.claims.remove(&key),
        };
    }

    /// Returns the volume that it replaces.
    pub fn set_volume(&mut self, name: &str, volume: Option<Arc<PersistentVolume>>) -> Option<Arc<PersistentVolume>> {
        let old = self.volumes.remove(name);
        if let Some(shelf) = old.as_deref().and_then(Shelf::of)
            && let Some(volumes) = self.shelves.get_mut(&shelf)
        {
            volumes.remove(name);
            if volumes.is_empty() {
                self.shelves.remove(&shelf);
            }
        }
        if let Some(volume) = volume {
            if let Some(shelf) = Shelf::of(&volume) {
                self.shelves.entry(shelf).or_default().insert(name.to_owned(), volume.clone());
            }
            self.volumes.insert(name.to_owned(), volume);
        }
        old
    }

    pub fn set_class(&mut self, name: &str, class: Option<Arc<StorageClass>>) {
        match class {
            Some(class) => self.classes.insert(name.to_owned(), class),
            None => self.classes.remove(name),
        };
    }

    /// Takes a reservation as made, until the watch tells what became of it.
    pub fn assume(&mut self, reservation: &Reservation) {
        match reservation {
            Reservation::Volume { new, .. } => drop(self.set_volume(new.name(), Some(new.clone()))),
            Reservation::Provision { new, .. } => self.set_claim(new.key(), Some(new.clone())),
        }
    }

    pub fn is_assumed(&self, reservation: &Reservation) -> bool {
        match reservation {
            Reservation::Volume { new, .. } => self.volumes.get(new.name()).is_some_and(|it| Arc::ptr_eq(it, new)),
            Reservation::Provision { new, .. } => self.claims.get(&new.key()).is_some_and(|it| Arc::ptr_eq(it, new)),
        }
    }

    /// Whether only one pod at a time may use the claim.
    pub fn is_exclusive(&self, key: &Key) -> bool {
        self.claims.get(key).is_some_and(|claim| claim.access_modes().iter().any(|mode| mode == "ReadWriteOncePod"))
    }

    /// Fails with the reason why no node will do.
    pub fn needs(&self, pod: &Pod, snapshot: &Snapshot) -> Result<Needs, String> {
        let mut claims = BTreeMap::new();
        for (key, source) in storage::claims_of(pod) {
            claims.insert(key.name.clone(), self.usable_claim(pod, &key, source.ephemeral.is_some())?);
        }
        let mut needs = Needs::default();
        for claim in claims.into_values() {
            if self.is_exclusive(&claim.key()) {
                needs.rivals += snapshot.other_users(&claim.key(), pod.uid()) as i64;
                needs.exclusive.push(claim.key());
            }
            let delaying = self.classes.get(claim.class()).filter(|class| storage::waits_for_consumer(class));
            match (claim.volume_name(), delaying) {
                (Some(name), _) if claim.is_bound() => {
                    let volume =
                        self.volumes.get(name).ok_or_else(|| format!("persistentvolume {name:?} not found"))?;
                    needs.bound.push(Offer::of(volume));
                }
                (None, Some(class)) => needs.unbound.push(self.unbound(claim, class)),
                _ => return Err("pod has unbound immediate PersistentVolumeClaims".to_owned()),
            }
        }
        needs.unbound.sort_by_cached_key(|unbound| unbound.claim.size());
        Ok(needs)
    }

    fn usable_claim(&self, pod: &Pod, key: &Key, is_ephemeral: bool) -> Result<&Arc<PersistentVolumeClaim>, String> {
        let named = format!("persistentvolumeclaim {:?}", key.name);
        match self.claims.get(key) {
            None if is_ephemeral => Err(format!("waiting for ephemeral volume controller to create the {named}")),
            None => Err(format!("{named} not found")),
            Some(claim) if claim.phase() == "Lost" => Err(format!(
                "{named} bound to non-existent persistentvolume {:?}",
                claim.volume_name().unwrap_or_default()
            )),
            Some(claim) if claim.is_terminating() => Err(format!("{named} is being deleted")),
            Some(claim) if is_ephemeral => claim.check_made_for(pod).map(|()| claim),
            Some(claim) => Ok(claim),
        }
    }

    fn unbound(&self, claim: &Arc<PersistentVolumeClaim>, class: &Arc<StorageClass>) -> Unbound {
        let shelf = |shelf| self.shelves.get(&shelf).into_iter().flat_map(BTreeMap::values);
        let reserved = shelf(Shelf::OfClaim(claim.key())).find(|volume| storage::is_reserved(volume, claim));
        let offers = match reserved {
            Some(volume) => vec![Offer::of(volume)],
            None if claim.annotation(SELECTED_NODE).is_some() => Vec::new(),
            None => {
                let found = storage::matches(claim, shelf(Shelf::OfClass(class.name().to_owned())).map(Arc::as_ref));
                found.iter().filter_map(|volume| self.volumes.get(volume.name())).map(Offer::of).collect()
            }
        };
        Unbound { claim: claim.clone(), class: class.clone(), is_reserved: reserved.is_some(), offers }
    }
}

impl Needs {
    pub fn are_bound(&self) -> bool {
        self.unbound.is_empty()
    }

    /// How many of the claims that it must have to itself are among those of `other`.
    pub fn rivalry_with(&self, other: &Demand) -> i64 {
        self.exclusive.iter().filter(|claim| other.claims.contains(claim)).count() as i64
    }

    /// `more_rivals` is the rivalry of the pods that are supposed to come, less that of those supposed to go.
    pub fn check(&self, node: &Node, more_rivals: i64) -> Result<(), Objection> {
        if self.rivals + more_rivals > 0 {
            return Err(Objection::crowding(Rule::OfNode, IN_USE));
        }
        let faults = [
            (!self.bound.iter().all(|offer| offer.affinity.admits(node)), WRONG_NODE),
            (self.choices(node).is_none(), NO_VOLUME),
        ];
        let mut reasons = Vec::from_iter(faults.into_iter().filter(|(is_so, _)| *is_so).map(|(_, it)| it.into()));
        if reasons.is_empty() && !self.bound.iter().all(|offer| shares_zone(&offer.volume, node)) {
            reasons.push(WRONG_ZONE.into());
        }
        if reasons.is_empty() { Ok(()) } else { Err(Objection { rule: Rule::OfNode, reasons, is_crowding: false }) }
    }

    /// What has yet to be written for the claims to be bound on `node`, which has passed `check`.
    pub fn reservations(&self, node: &Node) -> Vec<Reservation> {
        let reserve = |(Unbound { claim, is_reserved, .. }, offer): (&Unbound, Option<&Offer>)| match offer {
            _ if *is_reserved || claim.annotation(SELECTED_NODE).is_some() => None,
            Some(Offer { volume, .. }) => {
                Some(Reservation::Volume { old: volume.clone(), new: volume.promised_to(claim).into() })
            }
            None => {
                let mut new = PersistentVolumeClaim::clone(claim);
                new.metadata.annotations.get_or_insert_default().insert(SELECTED_NODE.into(), node.name().into());
                Some(Reservation::Provision { old: claim.clone(), new: new.into() })
            }
        };
        self.unbound.iter().zip(self.choices(node).unwrap_or_default()).filter_map(reserve).collect()
    }

    /// For each unbound claim, its volume on `node`, or none if one is to be made. None if some claim can have neither.
    fn choices(&self, node: &Node) -> Option<Vec<Option<&Offer>>> {
        let (mut taken, mut choices) = (HashSet::new(), Vec::new());
        for Unbound { claim, class, is_reserved, offers } in &self.unbound {
            let offer = offers.iter().find(|offer| offer.affinity.admits(node) && taken.insert(offer.volume.name()));
            let can_be_made = !is_reserved
                && class.provisioner != "kubernetes.io/no-provisioner"
                && storage::provisions_on(class, node)
                && claim.annotation(SELECTED_NODE).is_none_or(|selected| selected == node.name());
            if offer.is_none() && !can_be_made {
                return None;
            }
            choices.push(offer);
        }
        Some(choices)
    }
}

/// A volume's label may list several zones. A node with no such labels is taken to be in all of them.
fn shares_zone(volume: &PersistentVolume, node: &Node) -> bool {
    let agrees = |key| volume.label(key).is_none_or(|all| all.split("__").any(|one| node.label(key) == Some(one)));
    TOPOLOGY_LABELS.into_iter().all(|key| node.label(key).is_none()) || TOPOLOGY_LABELS.into_iter().all(agrees)
}
