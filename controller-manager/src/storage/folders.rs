//! The provisioner of folders on nodes. It makes and deletes the PersistentVolumes. The node's kubelet makes the folder
//! for its first pod, and removes it before it lets a deleted volume go.

use std::sync::Arc;

use coracle_api::storage::{
    self, ClaimExt, FOLDER_FINALIZER, FOLDER_PROVISIONER, FOLDERS_ANNOTATION, HOSTNAME, PROVISIONED_BY, SELECTED_NODE,
    STORAGE_PROVISIONER, Terms, VolumeExt,
};
use coracle_api::{Key, NodeExt, ObjectExt};
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;
use serde_json::json;

use super::{Subject, set_finalizer, tell, volume};
use crate::executor::{Context, Controller};
use crate::kind::{Kind, Target};
use crate::plan::{Action, Event, Fact, Plan, Refusal, Request};

pub struct Folders {
    claims: Informer<PersistentVolumeClaim>,
    volumes: Informer<PersistentVolume>,
    classes: Informer<StorageClass>,
    nodes: Informer<Node>,
}

impl Controller for Folders {
    type Key = Subject;
    const EVENT_SOURCE: &str = FOLDER_PROVISIONER;

    fn new(context: &Context, queue: &Queue<Subject>) -> Self {
        let claims = context.caches.informer::<PersistentVolumeClaim>();
        let volumes = context.caches.informer::<PersistentVolume>();
        let (classes, nodes) = (context.caches.informer::<StorageClass>(), context.caches.informer::<Node>());
        let waiting = claims.index("awaits folder", |claim| Vec::from_iter(awaits_folder(claim).then(String::new)));
        let by_node = volumes.index("node", |volume| Vec::from_iter(volume.folder_node().map(str::to_owned)));
        let work = queue.clone();
        let retry_claims = move || waiting.get("").iter().for_each(|claim| work.add(Subject::Claim(claim.key())));

        let work = queue.clone();
        claims.on_change(move |change| work.add(Subject::Claim(change.object().key())));
        let work = queue.clone();
        volumes.on_change(move |change| match (change.after(), change.object().claim_key()) {
            (None, Some(claim)) => work.add(Subject::Claim(claim)),
            _ => work.add(Subject::Volume(change.object().key())),
        });
        let for_classes = retry_claims.clone();
        classes.on_change(move |_| for_classes());
        let work = queue.clone();
        nodes.on_change(move |change| {
            let is_same = change.before().zip(change.after()).is_some_and(|(old, new)| {
                (old.labels(), old.annotations(), is_usable(old)) == (new.labels(), new.annotations(), is_usable(new))
            });
            if !is_same {
                retry_claims();
                by_node.get(change.object().name()).iter().for_each(|volume| work.add(Subject::Volume(volume.key())));
            }
        });
        Self { claims, volumes, classes, nodes }
    }

    fn plan(&self, subject: &Subject, _: Option<Refusal>, _: Timestamp) -> Option<Plan> {
        match subject {
            Subject::Claim(key) => {
                let claim = self.claims.get(key).filter(|claim| awaits_folder(claim))?;
                let class = self.classes.get(&Key::cluster(claim.class()))?;
                let nodes = match claim.annotation(SELECTED_NODE) {
                    Some(name) => Vec::from_iter(self.nodes.get(&Key::cluster(name))),
                    None => self.nodes.list(),
                };
                let is_made = self.volumes.get(&Key::cluster(volume_name(&claim))).is_some();
                Some(provision(&claim, &class, &nodes, is_made))
            }
            Subject::Volume(key) => {
                let volume = self.volumes.get(key)?;
                let has_node = volume.folder_node().is_some_and(|name| self.nodes.get(&Key::cluster(name)).is_some());
                Some(collect(&volume, has_node))
            }
        }
    }
}

fn awaits_folder(claim: &PersistentVolumeClaim) -> bool {
    claim.annotation(STORAGE_PROVISIONER) == Some(FOLDER_PROVISIONER)
        && claim.volume_name().is_none()
        && !claim.is_terminating()
}

/// The name follows from the claim, so however often a volume is asked for, there is one.
pub fn volume_name(claim: &PersistentVolumeClaim) -> String {
    format!("pvc-{}", claim.uid())
}

fn is_usable(node: &Node) -> bool {
    node.is_ready() && !node.is_unschedulable()
}

pub fn provision(claim: &PersistentVolumeClaim, class: &StorageClass, nodes: &[Arc<Node>], is_made: bool) -> Plan {
    let selected = claim.annotation(SELECTED_NODE);
    let is_early = selected.is_none() && storage::waits_for_consumer(class);
    if is_made || is_early || !awaits_folder(claim) || class.provisioner != FOLDER_PROVISIONER {
        return Plan::default();
    }
    let about = Target::of(claim);
    let failure = format!("failed to provision volume with StorageClass {:?}", class.name());
    let failed = |why: &str| Event::warning(about.clone(), "ProvisioningFailed", format!("{failure}: {why}"));
    if let Some(why) = unsupported(claim) {
        return tell(failed(why));
    }
    let node = match selected {
        Some(name) => nodes.iter().find(|node| node.name() == name),
        None => (nodes.iter().filter(|node| is_usable(node) && storage::provisions_on(class, node)))
            .filter(|node| node.annotation(FOLDERS_ANNOTATION).is_some())
            .min_by_key(|node| storage::lot(claim, node.name())),
    };
    match (node.map(|node| (node.name(), node.annotation(FOLDERS_ANNOTATION))), selected) {
        (Some((node, Some(folders))), _) => {
            let started = format!("External provisioner is provisioning volume for claim \"{}\"", claim.key());
            let done = format!("Successfully provisioned volume {}", volume_name(claim));
            let create = (new_volume(claim, class, node, folders).because(format!("{} needs a volume", claim.key())))
                .on_success(Event::normal(about.clone(), "ProvisioningSucceeded", done))
                .on_failure(Event::warning(about.clone(), "ProvisioningFailed", &failure));
            tell(Event::normal(about.clone(), "Provisioning", started)).then([create])
        }
        (Some((node, None)), _) => tell(failed(&format!("the kubelet of node {node:?} keeps no folders"))),
        (None, None) => tell(failed("no node that the class allows is ready")),
        // Without the annotation, the scheduler chooses again.
        (None, Some(name)) => {
            let forget =
                Request::set_metadata(about.clone(), claim.revision(), "annotations", json!({SELECTED_NODE: null}));
            Plan::default()
                .then([Action::confirm(Fact::as_cached::<Node>(Key::cluster(name), None))])
                .then([forget.because("its node is gone").on_success(failed(&format!("node {name:?} not found")))])
        }
    }
}

fn unsupported(claim: &PersistentVolumeClaim) -> Option<&'static str> {
    let spec = claim.spec.as_ref()?;
    let faults = [
        (spec.selector.is_some(), "claim.Spec.Selector is not supported"),
        (claim.volume_mode() == "Block", "a folder cannot be a block device"),
        (spec.data_source_ref.is_some(), "a folder cannot be filled from a data source"),
        (!claim.attributes_class().is_empty(), "a folder cannot have a VolumeAttributesClass"),
    ];
    faults.into_iter().find(|(is_so, _)| *is_so).map(|(_, fault)| fault)
}

fn new_volume(claim: &PersistentVolumeClaim, class: &StorageClass, node: &str, folders: &str) -> Request {
    let name = volume_name(claim);
    let on_node = json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]});
    let object = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {
            "name": name,
            "labels": {HOSTNAME: node},
            "annotations": {PROVISIONED_BY: FOLDER_PROVISIONER},
            "finalizers": [FOLDER_FINALIZER],
        },
        "spec": {
            "accessModes": claim.access_modes(),
            "capacity": {"storage": claim.size().to_string()},
            "claimRef": storage::claim_reference(claim),
            "local": {"path": format!("{folders}/{name}")},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}},
            "persistentVolumeReclaimPolicy": class.reclaim_policy,
            "storageClassName": class.name(),
        },
    });
    Request::Create { kind: Kind::of::<PersistentVolume>(), namespace: String::new(), object: object.into() }
}

/// Deletes a released volume, and lets a deleted one go if no kubelet has a folder to remove first.
pub fn collect(volume: &PersistentVolume, has_node: bool) -> Plan {
    let (is_held, is_disposable) = (volume.has_finalizer(FOLDER_FINALIZER), volume.reclaim_policy() == "Delete");
    let hold = |is_wanted, reason: &str| [set_finalizer(volume, FOLDER_FINALIZER, is_wanted).because(reason)];
    let plan = Plan::default();
    match (volume.is_terminating(), volume.folder_node()) {
        (false, Some(_)) if !is_held => plan.then(hold(true, "its node has a folder for it")),
        (false, Some(_)) if is_disposable && volume.phase() == "Released" => plan.then([volume::delete(volume)]),
        (false, _) => plan,
        (true, _) if !is_held || volume.phase() == "Bound" => plan,
        (true, Some(_)) if is_disposable && has_node => plan,
        (true, Some(node)) if is_disposable => (plan
            .then([Action::confirm(Fact::as_cached::<Node>(Key::cluster(node), None))]))
        .then(hold(false, "its node is gone")),
        (true, _) => plan.then(hold(false, "its folder is to stay")),
    }
}
