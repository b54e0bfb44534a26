//! The kubelet's health, as far as it rests on its nodes.

use std::collections::HashSet;

use coracle_component::health::{Check, Health};
use parking_lot::Mutex;

pub struct Checks {
    /// The API has the node, and has it Ready.
    pub node: ForEveryNode,
    /// The last renewal was answered, which is what shows up an apiserver that hangs.
    pub lease: ForEveryNode,
    pub runtime: ForEveryNode,
}

/// A check that passes while it passes for each of the kubelet's nodes.
pub struct ForEveryNode {
    check: Check,
    failing: Mutex<HashSet<String>>,
}

impl Checks {
    pub fn new(health: &Health, nodes: &[String]) -> Self {
        let check =
            |name| ForEveryNode { check: health.check(name), failing: HashSet::from_iter(nodes.to_vec()).into() };
        Self { node: check("node"), lease: check("lease"), runtime: check("runtime") }
    }

    /// A node that has been deleted is no longer the kubelet's concern.
    pub fn excuse(&self, node: &str) {
        [&self.node, &self.lease, &self.runtime].into_iter().for_each(|check| check.set(node, true));
    }
}

impl ForEveryNode {
    pub fn set(&self, node: &str, passes: bool) {
        let mut failing = self.failing.lock();
        if passes {
            failing.remove(node);
        } else {
            failing.insert(node.to_owned());
        }
        self.check.set(failing.is_empty());
    }
}
