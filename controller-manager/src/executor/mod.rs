//! The loop that every controller shares: take a key, plan, make the requests, wait until the caches show them.

mod catch_up;
mod perform;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt::Display;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use coracle_api::{Key, ObjectExt};
use coracle_component::backoff::Backoff;
use coracle_component::client::{self, Client};
use coracle_component::events::Recorder;
use coracle_component::health::Check;
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use parking_lot::Mutex;

use self::perform::{Failure, Performer};
use crate::autoscaler::AutoscalerSettings;
use crate::caches::Caches;
use crate::credentials::Credentials;
use crate::job::JobSettings;
use crate::kind::Object;
use crate::node_lifecycle::NodeSettings;
use crate::plan::{Plan, Refusal};
use crate::pod_ranges::ClusterRange;

/// Keys that one controller works on at once. They spend nearly all their time waiting for the server.
const WORKERS: usize = 64;
const RETRY: Backoff = Backoff::new(Duration::from_millis(5), Duration::from_secs(30));
/// So that work resumes within a second of the apiserver's return.
const LONGEST_WAIT_IN_AN_OUTAGE: Duration = Duration::from_millis(500);
const LONGEST_REST: Duration = Duration::from_millis(250);

pub struct Context {
    /// Acts as the controller that is being started.
    pub client: Client,
    /// Acts as the controller-manager, which may list and watch everything. For filling and checking caches.
    pub manager: Client,
    pub caches: Caches,
    pub recorder: Recorder,
    pub credentials: Credentials,
    pub cluster_range: ClusterRange,
    pub terminated_pod_gc_threshold: i32,
    pub autoscaler_settings: AutoscalerSettings,
    pub job_settings: JobSettings,
    pub node_settings: NodeSettings,
}

pub trait Controller: Send + Sync + 'static {
    type Key: Clone + Eq + Hash + Display + Send + Sync + 'static;

    /// What `kubectl describe` shows under "From".
    const EVENT_SOURCE: &str;

    /// Asks for its caches, and has their changes queue keys.
    fn new(context: &Context, queue: &Queue<Self::Key>) -> Self;

    /// Gathers what concerns `key` from the caches and plans. `None` if there is no such thing any more.
    fn plan(&self, key: &Self::Key, refusal: Option<Refusal>, now: Timestamp) -> Option<Plan>;

    /// Hears that every request of `key`'s last plan succeeded.
    fn carried_out(&self, _key: &Self::Key, _now: Timestamp) {}
}

/// Queues the key of each object that changes.
pub fn queue_changes<K: Object>(queue: &Queue<Key>, objects: &Informer<K>) {
    let queue = queue.clone();
    objects.on_change(move |change| queue.add(change.object().key()));
}

/// Runs controller `C` for as long as the process lives.
pub fn start<C: Controller>(context: &Context, name: &'static str, health: Check) {
    let queue = Queue::default();
    let executor = Arc::new(Executor {
        controller: C::new(context, &queue),
        performer: Performer {
            client: context.client.clone(),
            manager: context.manager.clone(),
            caches: context.caches.clone(),
            recorder: context.recorder.for_component(C::EVENT_SOURCE),
            gone: Mutex::default(),
        },
        setbacks: Mutex::default(),
        queue,
    });
    tokio::spawn(async move {
        executor.performer.caches.synced().await;
        let working = executor.queue.run(name, WORKERS, |key| executor.clone().work_on(key));
        tokio::join!(executor.performer.caches.report_to(health), working);
    });
}

struct Executor<C: Controller> {
    controller: C,
    queue: Queue<C::Key>,
    performer: Performer,
    /// The keys whose last plan failed.
    setbacks: Mutex<HashMap<C::Key, Setback>>,
}

struct Setback {
    refusal: Option<Refusal>,
    retry: Backoff,
}

impl<C: Controller> Executor<C> {
    /// The queue gives a key to one task at a time, so the key is not planned again until this returns.
    async fn work_on(self: Arc<Self>, key: C::Key) -> Result<(), client::Error> {
        let mut setback = self.setbacks.lock().remove(&key).unwrap_or(Setback { refusal: None, retry: RETRY });
        let (started, now) = (Instant::now(), Timestamp::now());
        let Some(plan) = self.controller.plan(&key, setback.refusal.clone(), now) else { return Ok(()) };
        let planning = started.elapsed();
        if let Some(wake_at) = plan.wake_at {
            self.queue.add_after(key.clone(), wake_at.duration_since(now).try_into().unwrap_or_default());
        }

        let outcome = self.performer.carry_out(plan).await;
        if outcome.is_ok() {
            self.controller.carried_out(&key, Timestamp::now());
        }
        rest_after(planning).await;

        let mut result = Ok(());
        match outcome {
            Ok(()) | Err(Failure::Moot) => {
                // The plan reported a refusal that is now over, and no change to a cache may come to say so.
                if setback.refusal.is_some() {
                    self.queue.add(key);
                }
                return Ok(());
            }
            Err(Failure::Stale(why)) => {
                tracing::debug!("{}: {key}: {why}", C::EVENT_SOURCE);
                self.queue.add_after(key.clone(), setback.retry.next_delay());
            }
            Err(Failure::Outage(error)) => {
                if setback.retry.failures() == 0 {
                    tracing::warn!("{}: {key}: {error}", C::EVENT_SOURCE);
                }
                self.queue.add_after(key.clone(), setback.retry.next_delay().min(LONGEST_WAIT_IN_AN_OUTAGE));
            }
            Err(Failure::Refused(verb, error)) => {
                setback.refusal = Some(Refusal { verb, message: error.to_string() });
                result = Err(error);
            }
        }
        self.setbacks.lock().insert(key, setback);
        result
    }
}

/// Planning for a set of thousands of pods at each pod's every change would cost the square of their number.
/// A key that is dear to plan therefore rests, and the changes that arrive meanwhile share one plan and one
/// status write. Small keys, which are nearly all, never wait.
async fn rest_after(planning: Duration) {
    if planning > Duration::from_millis(1) {
        tokio::time::sleep((planning * 10).min(LONGEST_REST)).await;
    }
}
