//! Owner references that a client repeats are stored once.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use super::Call;

impl Call {
    /// Only exact copies go. References that share a UID but disagree are left for validation to judge.
    pub(super) fn drop_repeated_owners(&self, metadata: &mut ObjectMeta) {
        let Some(owners) = metadata.owner_references.as_mut().filter(|owners| owners.len() > 1) else { return };
        let (mut seen, mut repeated) = (HashSet::new(), Vec::new());
        owners.retain(|owner| {
            let OwnerReference { api_version, kind, name, uid, controller, block_owner_deletion } = owner.clone();
            let is_first = seen.insert((api_version, kind, name, uid, controller, block_owner_deletion));
            repeated.extend((!is_first).then(|| owner.uid.clone()));
            is_first
        });
        if !repeated.is_empty() {
            let uids = repeated.join(", ");
            self.warn(vec![format!(
                ".metadata.ownerReferences contains duplicate entries, which were dropped; \
                 duplicate UID(s) observed: {uids}"
            )]);
        }
    }
}
