//! The steps of a write that its namespace's quotas add: a charge before the commit, and a report after it.

use coracle_api::resources::Resources;
use k8s_openapi::api::core::v1::ResourceQuota;

use super::Call;
use crate::error::{ApiError, Result};
use crate::kinds::Object;
use crate::kinds::zero::Text;
use crate::quota::Demand;
use crate::store::{Filter, Key, Premise, Turn};

/// Each quota that a write takes from, with its use once the write is stored. Other writes that need the quota wait
/// until this is dropped, which must not be before the store has answered.
#[must_use]
#[derive(Default)]
pub(super) struct Charge<'a>(Vec<(Key, Resources, Turn<'a>)>);

impl Call {
    /// The quotas of the request's namespace, in the one order in which their turns are taken.
    pub(super) fn quota_keys(&self) -> Vec<Key> {
        let here = Filter::namespace(&self.target.namespace);
        self.server.store.snapshot("resourcequotas").select(&here, None).map(|quota| quota.key.clone()).collect()
    }

    /// Refuses a valid write that some quota has no room for.
    pub(super) async fn charge(&self, object: &dyn Object, old: Option<&dyn Object>) -> Result<Charge<'_>> {
        let (store, resource, mut charge) = (&self.server.store, &self.target.resource, Charge::default());
        let refuse = |why| ApiError::forbidden(resource.subject(object.meta().name.text()), why);
        let demand_on = |key: &Key| match self.server.read::<ResourceQuota>(key) {
            Some(quota) => Demand::on(&quota, &resource.storage.name, object, old).map_err(refuse),
            None => Ok(None),
        };
        for key in self.quota_keys() {
            // Asked twice, so that a write that takes nothing waits for nothing, and one that waited sees today's quota.
            if demand_on(&key)?.is_none() {
                continue;
            }
            let turn = store.turn(&key).await;
            let since = store.revision();
            let Some(demand) = demand_on(&key)? else { continue };
            let used = self.server.tallies.used(store, &key, &demand.scopes, &resource.storage);
            let used = demand.add_to(&used).map_err(refuse)?;
            self.presume(|| Premise::Unrivalled { family: "quotas", topic: key.to_string(), since });
            charge.0.push((key, used, turn));
        }
        Ok(charge)
    }

    /// Shows a stored write in its quotas' status before the client hears of it. If that fails, the controller will.
    pub(super) async fn settle(&self, charge: Charge<'_>) {
        for (key, used, _turn) in charge.0.iter().filter(|_| !self.options.dry_run) {
            if let Err(error) = self.report_use(key, used).await {
                tracing::warn!(%error, %key, "cannot update a quota's status");
            }
        }
    }

    async fn report_use(&self, key: &Key, used: &Resources) -> Result<()> {
        let call = self.aside(key)?;
        let current = call.current(key)?;
        let mut object = call.target.resource.storage.decode(&current)?;
        let status = object.downcast_mut::<ResourceQuota>().and_then(|quota| quota.status.as_mut());
        // A status with no figures yet is the controller's to begin.
        let Some(figures) = status.and_then(|status| status.used.as_mut()) else { return Ok(()) };
        figures.extend(used.to_list());
        call.commit_change(&current, &*object).await.map(drop)
    }
}
