//! A queue per object for read-modify-write cycles. Correctness rests on the backend's revision check;
//! the queue only keeps N writers of one object from costing N² attempts, or starving one of them.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::Key;

#[derive(Default)]
pub(super) struct KeyLocks {
    queues: Mutex<HashMap<Key, Queue>>,
}

#[derive(Default)]
struct Queue {
    lock: Arc<tokio::sync::Mutex<()>>,
    /// How many turns hold or await the lock.
    turns: usize,
}

/// The right to rewrite one object, until dropped.
pub struct Turn<'a> {
    locks: &'a KeyLocks,
    key: Key,
    held: Option<OwnedMutexGuard<()>>,
}

impl KeyLocks {
    pub async fn turn(&self, key: &Key) -> Turn<'_> {
        let lock = {
            let mut queues = self.queues.lock();
            let Queue { lock, turns } = queues.entry(key.clone()).or_default();
            *turns += 1;
            lock.clone()
        };
        // The turn exists before the wait, so that a cancelled request still leaves the queue.
        let mut turn = Turn { locks: self, key: key.clone(), held: None };
        turn.held = Some(lock.lock_owned().await);
        turn
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut queues = self.locks.queues.lock();
        if let Some(Queue { turns, .. }) = queues.get_mut(&self.key) {
            *turns -= 1;
            if *turns == 0 {
                queues.remove(&self.key);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn turns_exclude_each_other_per_key_and_leave_nothing_behind() {
        let locks = KeyLocks::default();
        let first = locks.turn(&"a".into()).await;
        assert!(locks.turn(&"a".into()).now_or_never().is_none());
        assert!(locks.turn(&"b".into()).now_or_never().is_some());
        drop(first);
        assert!(locks.queues.lock().is_empty());
    }
}
