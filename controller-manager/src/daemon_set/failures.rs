//! Back-off for nodes whose pods fail. A kubelet that rejects every pod would otherwise be sent them without pause.

use std::collections::HashMap;

use coracle_api::{ObjectExt, time};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::DaemonSet;

const LONGEST_WAIT_SECONDS: i64 = 15 * 60;

/// The failed pods that one version of a DaemonSet has replaced.
#[derive(Default)]
pub struct Failures {
    /// The set's UID and generation.
    version: (String, i64),
    /// By node: when its last failed pod was deleted, and how many seconds the next must wait after that.
    nodes: HashMap<String, (Timestamp, i64)>,
}

impl Failures {
    /// A changed spec starts afresh, and so does a node that has long had no failure.
    pub fn forget_past(&mut self, set: &DaemonSet, now: Timestamp) {
        let version = (set.uid().to_owned(), set.generation());
        let is_same = self.version == version;
        self.nodes.retain(|_, (last, _)| is_same && now < time::after(*last, 2 * LONGEST_WAIT_SECONDS));
        self.version = version;
    }

    /// Counts a failed pod's deletion from `node`, unless it is too soon for one. Then it says when to ask again.
    pub fn take_turn(&mut self, node: &str, now: Timestamp) -> Result<(), Timestamp> {
        let wait = match self.nodes.get(node) {
            None => 1,
            Some(&(last, wait)) if now < time::after(last, wait) => return Err(time::after(last, wait)),
            Some(&(_, wait)) => LONGEST_WAIT_SECONDS.min(2 * wait),
        };
        self.nodes.insert(node.to_owned(), (now, wait));
        Ok(())
    }
}
