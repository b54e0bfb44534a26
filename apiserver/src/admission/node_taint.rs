//! Keeps pods off a new node until it has been seen to be ready.

use coracle_api::{NodeExt, taint};
use k8s_openapi::api::core::v1::Node;

pub fn admit(node: &mut Node) {
    if !node.taints().iter().any(|held| held.key == taint::NOT_READY && held.effect == taint::NO_SCHEDULE) {
        let taints = node.spec.get_or_insert_default().taints.get_or_insert_default();
        taints.push(taint::new(taint::NOT_READY, taint::NO_SCHEDULE));
    }
}
