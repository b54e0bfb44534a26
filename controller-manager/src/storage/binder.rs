//! Feeds the planners of claims and of volumes.

use coracle_api::storage::{self, ClaimExt, Terms, VolumeExt};
use coracle_api::{Key, ObjectExt, PodExt};
use coracle_component::informer::{Index, Informer};
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::api::storage::v1::StorageClass;

use super::{Subject, claim, pods_by_claim, volume};
use crate::executor::{Context, Controller};
use crate::plan::{Plan, Refusal};

pub struct Binder {
    claims: Informer<PersistentVolumeClaim>,
    volumes: Informer<PersistentVolume>,
    classes: Informer<StorageClass>,
    volumes_by_claim: Index<PersistentVolume>,
    available_by_class: Index<PersistentVolume>,
    pods_by_claim: Index<Pod>,
}

impl Controller for Binder {
    type Key = Subject;
    const EVENT_SOURCE: &str = "persistentvolume-controller";

    fn new(context: &Context, queue: &Queue<Subject>) -> Self {
        let claims = context.caches.informer::<PersistentVolumeClaim>();
        let volumes = context.caches.informer::<PersistentVolume>();
        let (classes, pods) = (context.caches.informer::<StorageClass>(), context.caches.informer::<Pod>());
        let volumes_by_claim = volumes.index("claim", |it| Vec::from_iter(it.claim_key().map(|key| key.to_string())));
        let available_by_class =
            volumes.index("class", |it| Vec::from_iter(it.is_available().then(|| it.class().into())));
        let claims_by_volume = claims.index("volume", |it| Vec::from_iter(it.volume_name().map(str::to_owned)));
        let seeking_by_class =
            claims.index("class", |it| Vec::from_iter(it.volume_name().is_none().then(|| it.class().into())));

        let (work, promised) = (queue.clone(), volumes_by_claim.clone());
        claims.on_change(move |change| {
            let key = change.object().key();
            promised.get(&key.to_string()).iter().for_each(|volume| work.add(Subject::Volume(volume.key())));
            work.add(Subject::Claim(key));
        });
        let (work, seeking) = (queue.clone(), seeking_by_class.clone());
        volumes.on_change(move |change| {
            let volume = change.object();
            work.add(Subject::Volume(volume.key()));
            let mut concerned = claims_by_volume.get(volume.name());
            if change.after().is_some_and(|volume| volume.is_available()) {
                concerned.extend(seeking.get(volume.class()));
            }
            let promised = change.before().into_iter().chain(change.after()).filter_map(|volume| volume.claim_key());
            concerned.iter().map(|claim| claim.key()).chain(promised).for_each(|key| work.add(Subject::Claim(key)));
        });
        let work = queue.clone();
        classes.on_change(move |change| {
            let concerned = [change.object().name(), ""].into_iter().flat_map(|class| seeking_by_class.get(class));
            concerned.for_each(|claim| work.add(Subject::Claim(claim.key())));
        });
        let work = queue.clone();
        pods.on_change(move |change| {
            if change.before().is_none() && change.object().node_name().is_none() {
                storage::claims_of(change.object()).for_each(|(key, _)| work.add(Subject::Claim(key)));
            }
        });
        Self { claims, volumes, classes, volumes_by_claim, available_by_class, pods_by_claim: pods_by_claim(&pods) }
    }

    fn plan(&self, subject: &Subject, _: Option<Refusal>, _: Timestamp) -> Option<Plan> {
        match subject {
            Subject::Claim(key) => {
                let claim = self.claims.get(key)?;
                let (classes, pods) = (self.classes.list(), self.pods_by_claim.get(&key.to_string()));
                let volumes = match claim.volume_name() {
                    Some(name) => Vec::from_iter(self.volumes.get(&Key::cluster(name))),
                    None => [self.volumes_by_claim.get(&key.to_string()), self.available_by_class.get(claim.class())]
                        .concat(),
                };
                Some(claim::plan(&claim, &volumes, &classes, &pods))
            }
            Subject::Volume(key) => {
                let volume = self.volumes.get(key)?;
                Some(volume::plan(&volume, volume.claim_key().and_then(|key| self.claims.get(&key)).as_deref()))
            }
        }
    }
}
