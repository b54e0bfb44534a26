//! The life of persistent volumes: the `binder` pairs them with claims, `folders` provisions and collects those on
//! nodes, `protection` keeps both from deletion while in use, and `ephemeral` makes the claims that pods describe.

mod attributes;
mod binder;
mod claim;
mod ephemeral;
mod folders;
mod protection;
#[cfg(test)]
mod tests;
mod volume;

use std::fmt;

use coracle_api::{Key, ObjectExt, storage};
use coracle_component::informer::{Index, Informer};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};

pub use self::attributes::AttributesProtection;
pub use self::binder::Binder;
pub use self::ephemeral::EphemeralVolumes;
pub use self::folders::Folders;
pub use self::protection::{ClaimProtection, VolumeProtection};
use crate::kind::Object;
use crate::plan::{Event, Plan, Request};

/// The key of a controller that looks after both kinds.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Subject {
    Claim(Key),
    Volume(Key),
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Claim(key) => write!(f, "claim {key}"),
            Self::Volume(key) => write!(f, "volume {key}"),
        }
    }
}

/// Files pods under the `namespace/name` of each of their claims.
fn pods_by_claim(pods: &Informer<Pod>) -> Index<Pod> {
    pods.index("claim", |pod| storage::claims_of(pod).map(|(key, _)| key.to_string()).collect())
}

fn set_finalizer<K: Object>(object: &K, finalizer: &str, is_wanted: bool) -> Request {
    let others = object.finalizers().iter().map(String::as_str).filter(|held| *held != finalizer);
    let mut changed = object.clone();
    changed.metadata_mut().finalizers = Some(others.chain(is_wanted.then_some(finalizer)).map(str::to_owned).collect());
    Request::replace(&changed)
}

fn annotate(claim: &mut PersistentVolumeClaim, key: &str, value: &str) {
    claim.metadata.annotations.get_or_insert_default().insert(key.to_owned(), value.to_owned());
}

/// A plan that only says why there is nothing to do.
fn tell(event: Event) -> Plan {
    Plan { events: vec![event], ..Plan::default() }
}
