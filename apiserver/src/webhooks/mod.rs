//! Admission webhooks: servers that are asked to change or to refuse a write.

mod hook;

use std::sync::Arc;

use futures::future::join_all;
use imbl::OrdMap;

use self::hook::Hook;
pub use self::hook::remote;
use crate::admission::review::Review;
use crate::error::Result;
use crate::server::Server;
use crate::store::{Key, Mirror, Reflection};

#[derive(Default)]
pub struct Webhooks {
    mutating: Mirror<Configurations<true>>,
    validating: Mirror<Configurations<false>>,
}

/// In the order of their names, which is the order of their turns.
#[derive(Clone, Default)]
struct Configurations<const MUTATING: bool>(OrdMap<Key, Arc<[Hook]>>);

impl<const MUTATING: bool> Reflection for Configurations<MUTATING> {
    const RESOURCE: &str = match MUTATING {
        true => "mutatingwebhookconfigurations.admissionregistration.k8s.io",
        false => "validatingwebhookconfigurations.admissionregistration.k8s.io",
    };

    fn reflect(&mut self, key: &Key, json: Option<&[u8]>) {
        match json.map(Hook::all_in) {
            Some(Ok(hooks)) => drop(self.0.insert(key.clone(), hooks.into())),
            Some(Err(error)) => tracing::error!(%error, %key, "cannot read a stored object"),
            None => drop(self.0.remove(key)),
        }
    }
}

impl<const MUTATING: bool> Configurations<MUTATING> {
    fn hooks(&self) -> impl Iterator<Item = &Hook> {
        self.0.values().flat_map(|hooks| hooks.iter())
    }
}

/// The progress of one write through the mutating webhooks.
pub struct Mutation {
    configurations: Configurations<true>,
    /// Of each hook that has had a turn, how many changes there had been at its end.
    seen: Vec<Option<usize>>,
    changes: usize,
}

impl Webhooks {
    /// `None` if no mutating webhook exists.
    pub fn mutation(&self, server: &Server) -> Option<Mutation> {
        let configurations = self.mutating.read(&server.store).clone();
        (!configurations.0.is_empty()).then(|| Mutation { configurations, seen: Vec::new(), changes: 0 })
    }

    pub fn any_validates(&self, server: &Server) -> bool {
        !self.validating.read(&server.store).0.is_empty()
    }

    /// Asks them all at once. Of several refusals, the client gets that of the first by name.
    pub async fn validate(&self, server: &Server, review: &Review, warnings: &mut Vec<String>) -> Result<()> {
        let configurations = self.validating.read(&server.store).clone();
        let calls: Vec<_> = configurations.hooks().map(|hook| hook.ask(server, review)).collect();
        let mut outcome = Ok(());
        for answer in join_all(calls).await {
            outcome = outcome.and(answer.and_then(|answer| answer.map_or(Ok(()), |mut it| it.verdict(warnings))));
        }
        outcome
    }
}

impl Mutation {
    /// Gives each hook its turn, and tells whether any changed the object. A second round is only for those that ask
    /// for one and have not seen the latest change.
    pub async fn round(&mut self, server: &Server, review: &mut Review, warnings: &mut Vec<String>) -> Result<bool> {
        let (before, hooks) = (self.changes, Vec::from_iter(self.configurations.hooks()));
        let is_first = self.seen.is_empty();
        self.seen.resize(hooks.len(), None);
        for (hook, seen) in hooks.into_iter().zip(&mut self.seen) {
            if !is_first && !seen.is_some_and(|seen| hook.is_reinvoked && seen < self.changes) {
                continue;
            }
            let Some(mut answer) = hook.ask(server, review).await? else { continue };
            answer.verdict(warnings)?;
            self.changes += usize::from(answer.patch(server, review).await?);
            *seen = Some(self.changes);
        }
        Ok(self.changes > before)
    }

    /// Notes a change that no webhook made.
    pub fn changed(&mut self) {
        self.changes += 1;
    }
}
