//! Whether a quota has room for a write.
//!
//! What is in use is counted from the store, not read from the quota's status. A controller whose cache is behind can
//! therefore let nothing in, and what is deleted makes room at once.

mod tally;

use coracle_api::quota::{self, Scopes, User};
use coracle_api::resources::{self, Resources};
use coracle_api::{ObjectExt, PodExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, Pod, ResourceQuota};

pub use self::tally::Tallies;
use crate::admission::Forbidden;
use crate::kinds::Object;

/// What a write takes from one quota.
pub struct Demand {
    pub scopes: Scopes,
    quota: String,
    hard: Resources,
    wanted: Resources,
}

impl Demand {
    /// `None` if it takes nothing. `object`, which replaces `old`, is one of `resource`.
    pub fn on(
        quota: &ResourceQuota,
        resource: &str,
        object: &dyn Object,
        old: Option<&dyn Object>,
    ) -> Result<Option<Self>, Forbidden> {
        let (scopes, now) = (Scopes::of(quota), Timestamp::now());
        let hard = quota::hard(quota).only(|name, _| quota::user_of(name) == Some(resource));
        let mut wanted = user(resource, object).usage(&scopes, now);
        wanted.subtract(&old.map(|old| user(resource, old).usage(&scopes, now)).unwrap_or_default());
        // An update that takes nothing passes, however full the quota is and whatever the pod leaves unsaid.
        let wanted = wanted.only(|_, amount| amount.milli() > 0);
        if let Some(pod) = object.downcast_ref::<Pod>().filter(|_| !wanted.is_empty()) {
            check_stated(pod, &hard).map_err(|why| Forbidden(format!("failed quota: {}: {why}", quota.name())))?;
        }
        let wanted = wanted.only(|name, _| hard.find(name).is_some());
        Ok((!wanted.is_empty()).then(|| Self { scopes, quota: quota.name().to_owned(), hard, wanted }))
    }

    /// How much of what it wants will be in use, if that is within the quota.
    pub fn add_to(&self, used: &Resources) -> Result<Resources, Forbidden> {
        let used: Resources = self.wanted.iter().map(|(name, _)| (name.to_owned(), used.get(name))).collect();
        let mut total = used.clone();
        total.add(&self.wanted);
        let excess = total.only(|name, amount| amount > self.hard.get(name));
        if excess.is_empty() {
            return Ok(total);
        }
        let [wanted, used, hard] =
            [&self.wanted, &used, &self.hard].map(|it| it.only(|name, _| excess.find(name).is_some()));
        Err(Forbidden(format!("exceeded quota: {}, requested: {wanted}, used: {used}, limited: {hard}", self.quota)))
    }
}

fn user<'a>(resource: &'a str, object: &'a dyn Object) -> User<'a> {
    (object.downcast_ref().map(User::Pod))
        .or(object.downcast_ref().map(User::Claim))
        .or(object.downcast_ref().map(User::Service))
        .unwrap_or(User::Other(resource))
}

/// Under a limit on CPU or memory, every container must say how much it wants, unless the pod says so for all.
fn check_stated(pod: &Pod, hard: &Resources) -> Result<(), String> {
    let whole = pod.spec.as_ref().map_or(&None, |spec| &spec.resources);
    if !resources::requests(whole).is_empty() || !resources::limits(whole).is_empty() {
        return Ok(());
    }
    let omissions = hard.iter().filter_map(|(name, _)| {
        let (side, resource) = name.split_once('.').unwrap_or(("requests", name));
        let read = if side == "limits" { resources::limits } else { resources::requests };
        let is_silent = |container: &&Container| read(&container.resources).find(resource).is_none();
        let containers = pod.containers().iter().chain(pod.init_containers());
        let mut silent: Vec<_> = containers.filter(is_silent).map(|container| container.name.as_str()).collect();
        silent.sort_unstable();
        (matches!(resource, "cpu" | "memory") && !silent.is_empty())
            .then(|| format!("{name} for: {}", silent.join(",")))
    });
    let omissions: Vec<_> = omissions.collect();
    if omissions.is_empty() { Ok(()) } else { Err(format!("must specify {}", omissions.join("; "))) }
}
