//! A VolumeAttributesClass outlasts its deletion for as long as a claim or a volume names it.

use coracle_api::storage::{ATTRIBUTES_PROTECTION, Terms};
use coracle_api::{Key, ObjectExt};
use coracle_component::informer::{Index, Informer};
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::VolumeAttributesClass;

use super::set_finalizer;
use crate::executor::{Context, Controller, queue_changes};
use crate::kind::Object;
use crate::plan::{Plan, Refusal};

pub struct AttributesProtection {
    classes: Informer<VolumeAttributesClass>,
    claims: Index<PersistentVolumeClaim>,
    volumes: Index<PersistentVolume>,
}

fn class_of<K: Terms>(user: &K) -> Vec<String> {
    Vec::from_iter(Some(user.attributes_class()).filter(|name| !name.is_empty()).map(str::to_owned))
}

/// Files claims or volumes under their class, and queues the class that one may have stopped using.
fn users<K: Object + Terms>(context: &Context, queue: &Queue<Key>) -> Index<K> {
    let (users, queue) = (context.caches.informer::<K>(), queue.clone());
    users.on_change(move |change| {
        change.before().into_iter().flat_map(|user| class_of(&**user)).for_each(|name| queue.add(Key::cluster(name)));
    });
    users.index("attributes class", class_of)
}

impl Controller for AttributesProtection {
    type Key = Key;
    const EVENT_SOURCE: &str = "vac-protection-controller";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let classes = context.caches.informer();
        queue_changes(queue, &classes);
        Self { classes, claims: users(context, queue), volumes: users(context, queue) }
    }

    fn plan(&self, key: &Key, _: Option<Refusal>, _: Timestamp) -> Option<Plan> {
        Some(plan(&*self.classes.get(key)?, self.claims.count(&key.name) + self.volumes.count(&key.name)))
    }
}

fn plan(class: &VolumeAttributesClass, users: usize) -> Plan {
    let protect = |is_wanted, reason: &str| [set_finalizer(class, ATTRIBUTES_PROTECTION, is_wanted).because(reason)];
    match (class.is_terminating(), class.has_finalizer(ATTRIBUTES_PROTECTION)) {
        (false, false) => Plan::default().then(protect(true, "every class is protected")),
        (true, true) if users == 0 => Plan::default().then(protect(false, "nothing names it")),
        _ => Plan::default(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_deleted_class_is_released_only_once_nothing_names_it() {
        let class = |metadata| serde_json::from_value(json!({"metadata": metadata})).unwrap();
        let deleted =
            class(json!({"finalizers": [ATTRIBUTES_PROTECTION], "deletionTimestamp": "2020-01-01T00:00:00Z"}));
        assert!(plan(&deleted, 0).has_actions() && !plan(&deleted, 1).has_actions());
        assert!(!plan(&class(json!({"finalizers": [ATTRIBUTES_PROTECTION]})), 0).has_actions());
    }
}
