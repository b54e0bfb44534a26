//! Feeds the scheduler changes from the API, and writes its decisions back without waiting for them to land.

mod preempt;

use std::sync::Arc;
use std::time::Duration;

use coracle_api::{Key, ObjectExt, PodExt, condition, time};
use coracle_component::backoff::Backoff;
use coracle_component::client::{Client, Error, Filter, Object, Patch, Resource};
use coracle_component::events::{self, Recorder};
use coracle_component::health::Health;
use coracle_component::informer::{Change, Informer, Link};
use coracle_component::queue::Queue;
use http::Method;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{
    Binding, Namespace, Node, ObjectReference, PersistentVolume, PersistentVolumeClaim, Pod, PodCondition,
    ReplicationController, Service,
};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Notify, watch};

use crate::sighting::{Sighting, Standing};
use crate::spread::defaults::Controller;
use crate::state::{self, Decision, Scheduler};
use crate::storage::Reservation;

/// How long a pod waits, after the apiserver has refused a write made on its behalf, for its next turn.
const REFUSAL_PAUSE: Duration = Duration::from_secs(1);

/// An informer of any kind, kept so that its watch goes on.
struct Followed {
    link: watch::Receiver<Link>,
    _informer: Box<dyn Send + Sync>,
}

struct Driver {
    client: Client,
    recorder: Recorder,
    pods: Informer<Sighting>,
    scheduler: Mutex<Scheduler>,
    changed: Notify,
    nodes_changed: Notify,
    /// Pods whose status may not carry their explanation and their nominated node yet.
    unexplained: Queue<Key>,
}

pub async fn run(client: Client, health: Health) {
    let caches = health.check("caches");
    let nodes = Informer::<Node>::start(&client, Filter::default());
    let driver = Arc::new(Driver {
        recorder: Recorder::start(&client, state::NAME),
        pods: Informer::start(&client, Filter::fields("status.phase!=Succeeded,status.phase!=Failed")),
        client,
        scheduler: Mutex::default(),
        changed: Notify::new(),
        nodes_changed: Notify::new(),
        unexplained: Queue::default(),
    });
    let listener = driver.clone();
    nodes.on_change(move |change| {
        match change {
            Change::Deleted(node) => listener.tell(|scheduler| scheduler.remove_node(node)),
            _ => listener.tell(|scheduler| scheduler.set_node(change.object().clone())),
        }
        listener.nodes_changed.notify_one();
    });
    let listener = driver.clone();
    driver.pods.on_change(move |change| match change {
        Change::Deleted(pod) => listener.tell(|scheduler| scheduler.forget(&pod.tenant)),
        _ => listener.tell(|scheduler| scheduler.see(change.object())),
    });
    let others = [
        driver.follow::<PersistentVolumeClaim>(Scheduler::set_claim),
        driver.follow::<PersistentVolume>(|scheduler, key, volume| scheduler.set_volume(&key.name, volume)),
        driver.follow::<StorageClass>(|scheduler, key, class| scheduler.set_class(&key.name, class)),
        driver.follow::<Namespace>(|scheduler, key, it| scheduler.set_namespace(&key.name, it.as_deref())),
        driver.follow::<PodDisruptionBudget>(|scheduler, key, it| scheduler.budgets.set(key, it.as_deref())),
        driver.follow::<Service>(|scheduler, key, it| scheduler.defaults.set_service(key, it.as_deref())),
        driver.follow_controllers::<ReplicaSet>(),
        driver.follow_controllers::<StatefulSet>(),
        driver.follow_controllers::<ReplicationController>(),
    ];
    let mut links = vec![nodes.link(), driver.pods.link()];
    links.extend(others.iter().map(|followed| followed.link.clone()));
    // Placing a pod before every bound one is known could overcommit a node.
    for link in &mut links {
        if link.wait_for(|link| link.synced).await.is_err() {
            return std::future::pending().await;
        }
    }
    tokio::join!(
        caches.follow(links),
        driver.decide(),
        driver.refresh(),
        driver.unexplained.run("unschedulable-pods", 8, |key| driver.clone().explain(key))
    );
}

impl Driver {
    fn tell(&self, change: impl FnOnce(&mut Scheduler)) {
        change(&mut self.scheduler.lock());
        self.changed.notify_one();
    }

    fn follow<K: Object>(self: &Arc<Self>, set: fn(&mut Scheduler, Key, Option<Arc<K>>)) -> Followed {
        let (informer, driver) = (Informer::<K>::start(&self.client, Filter::default()), self.clone());
        informer.on_change(move |change| {
            driver.tell(|scheduler| set(scheduler, change.object().key(), change.after().cloned()));
        });
        Followed { link: informer.link(), _informer: Box::new(informer) }
    }

    fn follow_controllers<K: Object + Controller>(self: &Arc<Self>) -> Followed {
        self.follow::<K>(|scheduler, key, controller| scheduler.defaults.set_controller(key, controller.as_deref()))
    }

    /// Keeps explanations true after changes to nodes that help no pod.
    async fn refresh(&self) {
        loop {
            self.nodes_changed.notified().await;
            let Some(delay) = self.scheduler.lock().refresh_delay() else { continue };
            tokio::time::sleep(delay).await;
            self.tell(Scheduler::refresh);
        }
    }

    async fn decide(self: &Arc<Self>) {
        loop {
            let decision = self.scheduler.lock().decide();
            match decision {
                Some(Decision::Bind { pod, node }) => drop(tokio::spawn(self.clone().bind(pod, node))),
                Some(Decision::Reserve { pod, reservations }) => {
                    for reservation in reservations {
                        tokio::spawn(self.clone().reserve(pod.clone(), reservation));
                    }
                }
                Some(Decision::Preempt { pod, node, victims }) => {
                    tokio::spawn(self.clone().preempt(pod, node, victims));
                }
                Some(Decision::Unschedulable { pod }) => self.unexplained.add(pod.key()),
                None => self.changed.notified().await,
            }
            tokio::task::consume_budget().await;
        }
    }

    async fn bind(self: Arc<Self>, pod: Arc<Pod>, node: String) {
        let client = self.client.because(&format!("{node} scored highest of the nodes that the pod fits on"));
        let named = events::reference(&*pod);
        let binding = Binding {
            metadata: ObjectMeta {
                name: named.name,
                namespace: named.namespace,
                uid: named.uid,
                ..ObjectMeta::default()
            },
            target: ObjectReference {
                kind: Some("Node".into()),
                name: Some(node.clone()),
                ..ObjectReference::default()
            },
        };
        let path = Resource::of::<Pod>().subresource_path(&pod.key(), "binding");
        let mut backoff = Backoff::reconnecting();
        // The pod keeps its room until it is known not to be bound: a binding whose answer was lost may have landed.
        while let Err(error) = client.request(Method::POST, path.clone()).json(&binding).send_ignoring_reply().await {
            backoff.wait().await;
            if error.is_transient() {
                continue;
            }
            let Ok(stored) = client.get::<Pod>(&pod.key()).await else { continue };
            match stored.as_ref().filter(|stored| stored.uid() == pod.uid()).map(Pod::node_name) {
                Some(Some(bound)) if bound == node => break,
                Some(None) => return self.give_up(&pod, &error).await,
                // It is gone or bound elsewhere, as the watch is about to say.
                _ => return,
            }
        }
        self.recorder.normal(&*pod, "Scheduled", format!("Successfully assigned {} to {node}", pod.key()));
    }

    async fn reserve(self: Arc<Self>, pod: Arc<Pod>, reservation: Reservation) {
        let client = self.client.because(&format!("a node has been chosen for {}", pod.key()));
        let mut backoff = Backoff::reconnecting();
        loop {
            let written = match &reservation {
                Reservation::Volume { new, .. } => client.update(&**new).await.map(drop),
                Reservation::Provision { new, .. } => client.update(&**new).await.map(drop),
            };
            match written {
                Err(error) if error.is_transient() => backoff.wait().await,
                Err(error) if !error.is_conflict() && !error.is_not_found() => {
                    let message = format!("running PreBind plugin \"VolumeBinding\": {error}");
                    self.recorder.warning(&*pod, "FailedScheduling", message);
                    tokio::time::sleep(REFUSAL_PAUSE).await;
                    return self.tell(|scheduler| scheduler.reservation_refused(&reservation));
                }
                // Whether this write or another came first, the watch is about to replace what was assumed.
                _ => return,
            }
        }
    }

    async fn give_up(&self, pod: &Pod, error: &Error) {
        self.recorder.warning(pod, "FailedScheduling", format!("Binding rejected: {error}"));
        tokio::time::sleep(REFUSAL_PAUSE).await;
        self.tell(|scheduler| scheduler.binding_refused(pod));
    }

    /// Puts a parked pod's latest explanation in its `PodScheduled` condition and in an event, and writes its nomination.
    async fn explain(self: Arc<Self>, key: Key) -> Result<(), Error> {
        let Some(Standing::Waiting(pod)) = self.pods.get(&key).map(|it| it.standing.clone()) else { return Ok(()) };
        let Some(explanation) = self.scheduler.lock().explanation(&pod) else { return Ok(()) };
        let nominated = self.scheduler.lock().nominated_node(&*pod).map(str::to_owned);
        let mut conditions = pod.conditions().to_vec();
        let unschedulable = PodCondition {
            type_: "PodScheduled".into(),
            status: condition::status(false),
            reason: Some("Unschedulable".into()),
            message: Some(explanation.clone()),
            observed_generation: pod.metadata.generation,
            last_transition_time: Some(time::stamp(Timestamp::now())),
            last_probe_time: None,
        };
        condition::set(&mut conditions, unschedulable);
        let written_nomination = pod.status.as_ref().and_then(|status| status.nominated_node_name.as_ref());
        if conditions == pod.conditions() && nominated.as_ref() == written_nomination {
            return Ok(());
        }
        let status = json!({"conditions": conditions, "nominatedNodeName": nominated});
        // The resourceVersion keeps this from undoing a binding that overtook it.
        let patch = json!({"metadata": {"resourceVersion": pod.metadata.resource_version}, "status": status});
        let written =
            self.client.because("the pod fits on no node").patch_status::<Pod>(&key, &Patch::Merge(patch)).await;
        match written {
            Ok(written) => {
                self.recorder.warning(&*pod, "FailedScheduling", explanation);
                // Or the next explanation could be compared with the status from before this one.
                self.pods.reached(written.revision()).await;
            }
            Err(error) if error.is_not_found() => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
