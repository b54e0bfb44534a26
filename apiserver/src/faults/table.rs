//! The faults that are set, and which requests each of them hits.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Caller, Effect, Fault, Rule, Verb};
use crate::error::{ApiError, Result};
use crate::operation::Operation;

const MAX_FAULTS: usize = 100;

/// Oldest first. Open watches subscribe, to hear of the faults that are set after they began.
#[derive(Default)]
pub struct Faults(pub(super) watch::Sender<Vec<Arc<Armed>>>);

pub(super) struct Armed {
    pub id: String,
    /// Its kinds are spelt as the store spells them.
    pub rule: Rule,
    pub deadline: Instant,
    pub cleared: CancellationToken,
    expires: Timestamp,
    hits: AtomicU64,
}

impl Faults {
    /// `rule` must have been validated.
    pub(super) fn set(&self, rule: Rule) -> Result<Fault> {
        let armed = Arc::new(Armed {
            // Not a counter, or an ID from before a restart could clear somebody else's fault.
            id: format!("{:08x}", rand::random::<u32>()),
            deadline: Instant::now() + rule.duration,
            cleared: CancellationToken::new(),
            expires: Timestamp::now().checked_add(rule.duration).map_err(ApiError::internal)?,
            hits: AtomicU64::new(0),
            rule,
        });
        let fault = armed.describe();
        let added = self.0.send_if_modified(|faults| {
            let fits = faults.len() < MAX_FAULTS;
            faults.extend(fits.then(|| armed.clone()));
            fits
        });
        if !added {
            let why = format!("{MAX_FAULTS} faults are set, which is the limit; clear some, or let them expire");
            return Err(ApiError::with_code(http::StatusCode::CONFLICT, why));
        }
        let table = self.0.clone();
        tokio::spawn(async move {
            armed.over().await;
            table.send_modify(|faults| faults.retain(|other| !Arc::ptr_eq(other, &armed)));
        });
        Ok(fault)
    }

    pub(super) fn list(&self) -> Vec<Fault> {
        self.0.borrow().iter().map(|armed| armed.describe()).collect()
    }

    /// Clears one fault or all, and returns what was cleared.
    pub(super) fn clear(&self, id: Option<&str>) -> Vec<Fault> {
        let mut cleared = Vec::new();
        self.0.send_modify(|faults| cleared.extend(faults.extract_if(.., |armed| id.is_none_or(|id| id == armed.id))));
        cleared.iter().for_each(|armed| armed.cleared.cancel());
        cleared.iter().map(|armed| armed.describe()).collect()
    }
}

impl Armed {
    pub fn matches(&self, caller: Caller, operation: &Operation) -> bool {
        fn admits<T>(list: &[T], fits: impl Fn(&T) -> bool) -> bool {
            list.is_empty() || list.iter().any(fits)
        }
        let Rule { effect, clients, verbs, kinds, namespaces, .. } = &self.rule;
        // A list that starts afresh is how a client recovers from a 410, so no server answers it with one.
        let starts_afresh = operation.verb == Verb::List && !operation.continues;
        effect.applies_to(operation.verb)
            && !(*effect == Effect::Gone {} && starts_afresh)
            && admits(verbs, |verb| *verb == operation.verb)
            && admits(namespaces, |namespace| *namespace == operation.namespace)
            && admits(kinds, |kind| is_of_kind(operation, kind))
            && admits(clients, |client| client.is(caller.user, caller.agent))
    }

    /// Decides whether a matching request is hit, and counts it if so.
    pub fn strikes(&self) -> bool {
        let most = self.rule.count.map_or(u64::MAX, u64::from);
        Instant::now() < self.deadline
            && !self.cleared.is_cancelled()
            && rand::random_bool(self.rule.probability)
            && self.hits.try_update(Relaxed, Relaxed, |hits| (hits < most).then(|| hits + 1)).is_ok()
    }

    /// Resolves once it has expired or been cleared.
    pub async fn over(&self) {
        self.cleared.run_until_cancelled(tokio::time::sleep_until(self.deadline)).await;
    }

    fn describe(&self) -> Fault {
        Fault { id: self.id.clone(), rule: self.rule.clone(), expires: self.expires, hits: self.hits.load(Relaxed) }
    }
}

fn is_of_kind(operation: &Operation, kind: &str) -> bool {
    let stored_as = &operation.resource.storage.name;
    match kind.split_once('/') {
        Some((kind, part)) => kind == stored_as && operation.subresource.is_some_and(|asked| asked.name() == part),
        None => kind == stored_as,
    }
}
