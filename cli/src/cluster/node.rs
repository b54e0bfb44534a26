//! A node's name, from which its address and its zone follow.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};
use coracle_api::Key;
use serde::{Deserialize, Serialize, Serializer};

/// `node-1`, `node-2` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Node(u8);

impl Node {
    /// Each node takes an address of one /24.
    pub const LIMIT: u8 = 250;

    pub fn all() -> impl Iterator<Item = Self> {
        (1..=Self::LIMIT).map(Self)
    }

    pub fn number(self) -> u8 {
        self.0
    }

    /// Of its Node object.
    pub fn key(self) -> Key {
        Key::cluster(self.to_string())
    }

    /// Whom its kubelet acts as.
    pub fn user(self) -> String {
        format!("system:node:{self}")
    }

    pub fn zone(self) -> char {
        match self.0 % 3 {
            1 => 'a',
            2 => 'b',
            _ => 'c',
        }
    }

    /// For output. The settings keep the bare number.
    pub fn serialize_name<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for Node {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "node-{}", self.0)
    }
}

impl FromStr for Node {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let node = name.strip_prefix("node-").and_then(|number| number.parse().ok()).map(Self);
        node.filter(|node| (1..=Self::LIMIT).contains(&node.0) && node.to_string() == name)
            .with_context(|| format!("nodes are named node-1 to node-{}", Self::LIMIT))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_node_has_exactly_one_name() {
        assert!(Node::all().all(|node| node.to_string().parse::<Node>().unwrap() == node));
        for name in ["", "1", "node-", "node-0", "node-01", "node-+1", "node-251", "node-256", "../node-1"] {
            assert!(name.parse::<Node>().is_err(), "{name}");
        }
    }
}
