//! Ownership through the `scale` subresource, whose one field stands for a field of the object.

use super::owners::{Entry, Manager, Operation, Owners};
use super::set::Set;

const SCALE_VERSION: &str = "autoscaling/v1";
const REPLICAS: [&str; 2] = ["spec", "replicas"];

impl Owners {
    /// The owners of the object's field at `replicas`, as owners of its Scale.
    pub fn of_scale(&self, replicas: &[String]) -> Self {
        let replicas = Set::only(replicas);
        let owners = self.0.iter().filter(|(_, entry)| !entry.fields.common(&replicas).is_empty());
        let entry = |time| Entry { api_version: SCALE_VERSION.into(), time, fields: Set::only(&REPLICAS) };
        Self(owners.map(|(manager, old)| (manager.using(SCALE_VERSION), entry(old.time.clone()))).collect())
    }

    /// Gives the field at `replicas` to those who own it in the Scale, after a write through `api_version`.
    pub fn follow_scale(&mut self, mut scale: Self, replicas: &[String], api_version: &str) {
        let replicas = Set::only(replicas);
        scale.0.retain(|_, entry| !entry.fields.common(&Set::only(&REPLICAS)).is_empty());
        let mut newcomers = scale.clone();
        self.0.retain(|manager, entry| {
            let manager = manager.using(SCALE_VERSION);
            if !scale.0.contains_key(&manager) {
                entry.fields.remove(&replicas);
            } else if !entry.fields.common(&replicas).is_empty() {
                newcomers.0.remove(&manager);
            }
            !entry.fields.is_empty()
        });
        for manager in newcomers.0.into_keys() {
            // As upstream, these entries have no time.
            let entry = Entry { api_version: api_version.into(), time: None, fields: replicas.clone() };
            self.0.insert(manager.using(api_version), entry);
        }
    }
}

impl Manager {
    fn using(&self, api_version: &str) -> Self {
        match self.operation {
            Operation::Apply => self.clone(),
            Operation::Update { .. } => {
                Self { operation: Operation::Update { api_version: api_version.into() }, ..self.clone() }
            }
        }
    }
}
