//! The work queue. A key waits in it at most once, is never worked on twice at a time, and is tried
//! again, later each time, when its work fails.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::fmt::Display;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::backoff::Backoff;

const RETRY: Backoff = Backoff::new(Duration::from_millis(10), Duration::from_secs(30));
/// Longer waits are cut to this, so that a user's enormous number cannot overflow the clock.
const LONGEST_DELAY: Duration = Duration::from_secs(365 * 24 * 3600);

/// Cheap to clone; clones are the same queue.
pub struct Queue<K>(Arc<Shared<K>>);

struct Shared<K> {
    state: Mutex<State<K>>,
    changed: Notify,
}

/// A moment, with a serial number to tell apart keys that share it.
type Due = (Instant, u64);

struct State<K> {
    /// Wanted keys that are not being worked on, oldest first.
    ready: VecDeque<K>,
    wanted: HashSet<K>,
    working: HashSet<K>,
    later: BTreeMap<Due, K>,
    due: HashMap<K, Due>,
    serial: u64,
    failing: HashMap<K, Backoff>,
}

impl<K> Clone for Queue<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        let state = State {
            ready: VecDeque::new(),
            wanted: HashSet::new(),
            working: HashSet::new(),
            later: BTreeMap::new(),
            due: HashMap::new(),
            serial: 0,
            failing: HashMap::new(),
        };
        Self(Arc::new(Shared { state: Mutex::new(state), changed: Notify::new() }))
    }
}

impl<K: Clone + Eq + Hash + Display + Send + 'static> Queue<K> {
    pub fn add(&self, key: K) {
        self.0.state.lock().add(key);
        self.0.changed.notify_one();
    }

    /// Adds `key` after `delay`, unless it is already due sooner.
    pub fn add_after(&self, key: K, delay: Duration) {
        self.0.state.lock().add_at(key, Instant::now() + delay.min(LONGEST_DELAY));
        self.0.changed.notify_one();
    }

    /// Calls `work` for each key, on up to `workers` keys at once, until this future is dropped.
    ///
    /// An error, or a panic, is logged under `name` and holds up no other key.
    pub async fn run<F, E>(&self, name: &str, workers: usize, work: impl Fn(K) -> F)
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Display + Send + 'static,
    {
        let mut tasks = JoinSet::new();
        let mut keys = HashMap::new();
        let depth = crate::diagnostics::queue_depth(name);
        loop {
            let next_due = self.0.state.lock().promote(Instant::now());
            while tasks.len() < workers {
                let Some(key) = self.0.state.lock().take() else { break };
                keys.insert(tasks.spawn(work(key.clone())).id(), key);
            }
            depth.set(self.0.state.lock().ready.len().try_into().unwrap_or(i64::MAX));
            let joined = tokio::select! {
                Some(joined) = tasks.join_next_with_id() => joined,
                () = self.0.changed.notified() => continue,
                Some(()) = async { tokio::time::sleep_until(next_due?).await; Some(()) } => continue,
            };
            let (task, failure) = match joined {
                Ok((task, outcome)) => (task, outcome.err().map(|error| format!("{error:#}"))),
                Err(panic) => (panic.id(), Some(panic.to_string())),
            };
            let Some(key) = keys.remove(&task) else { continue };
            if let Some(failure) = &failure {
                tracing::warn!("{name}: {key}: {failure}");
            }
            self.0.state.lock().finish(key, failure.is_none());
        }
    }
}

impl<K: Clone + Eq + Hash> State<K> {
    fn add(&mut self, key: K) {
        if self.wanted.insert(key.clone()) && !self.working.contains(&key) {
            self.ready.push_back(key);
        }
    }

    fn add_at(&mut self, key: K, when: Instant) {
        if self.due.get(&key).is_some_and(|(sooner, _)| *sooner <= when) {
            return;
        }
        self.serial += 1;
        if let Some(replaced) = self.due.insert(key.clone(), (when, self.serial)) {
            self.later.remove(&replaced);
        }
        self.later.insert((when, self.serial), key);
    }

    /// Adds the keys whose time has come, and says when the next one's will.
    fn promote(&mut self, now: Instant) -> Option<Instant> {
        loop {
            let first = self.later.first_entry()?;
            if first.key().0 > now {
                return Some(first.key().0);
            }
            let key = first.remove();
            self.due.remove(&key);
            self.add(key);
        }
    }

    fn take(&mut self) -> Option<K> {
        let key = self.ready.pop_front()?;
        self.wanted.remove(&key);
        self.working.insert(key.clone());
        Some(key)
    }

    fn finish(&mut self, key: K, succeeded: bool) {
        self.working.remove(&key);
        if succeeded {
            self.failing.remove(&key);
        } else {
            let delay = self.failing.entry(key.clone()).or_insert(RETRY).next_delay();
            self.add_at(key.clone(), Instant::now() + delay);
        }
        if self.wanted.contains(&key) {
            self.ready.push_back(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Runs the queue for ten minutes on a paused clock. Returns each key worked on, and the second it started.
    async fn started(queue: &Queue<&'static str>, outcome: fn(&str) -> Result<(), String>) -> Vec<(&'static str, u64)> {
        let (began, log) = (Instant::now(), Mutex::new(Vec::new()));
        let running = queue.run("test", 4, |key| {
            log.lock().push((key, began.elapsed().as_secs()));
            async move {
                tokio::time::sleep(2 * SECOND).await;
                outcome(key)
            }
        });
        tokio::time::timeout(600 * SECOND, running).await.unwrap_err();
        log.into_inner()
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_waits_once_and_is_never_worked_on_twice_at_a_time() {
        let queue = Queue::default();
        ["a", "b", "a"].into_iter().for_each(|key| queue.add(key));
        queue.add_after("a", SECOND);
        assert_eq!(started(&queue, |_| Ok(())).await, [("a", 0), ("b", 0), ("a", 2)]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_soonest_delay_wins() {
        let queue = Queue::default();
        [9 * SECOND, 5 * SECOND, Duration::MAX].into_iter().for_each(|delay| queue.add_after("a", delay));
        assert_eq!(started(&queue, |_| Ok(())).await, [("a", 5)]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_that_fails_or_panics_backs_off_and_stalls_no_other() {
        let queue = Queue::default();
        ["fails", "panics", "fine"].into_iter().for_each(|key| queue.add(key));
        let log = started(&queue, |key| match key {
            "fails" => Err("no".into()),
            "panics" => std::panic::resume_unwind(Box::new(())),
            _ => Ok(()),
        })
        .await;
        let tries = |wanted| log.iter().filter(|(key, _)| *key == wanted).count();
        assert_eq!(tries("fine"), 1);
        assert!((20..60).contains(&tries("fails")) && (20..60).contains(&tries("panics")), "{log:?}");
    }
}
