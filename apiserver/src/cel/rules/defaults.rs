//! A default must keep the rules of its field, both as a new value and as one that stays.

use serde_json::Value as Json;

use super::schema::Node;
use super::{Side, Walk};
use crate::cel::{Budget, blocking};
use crate::validation::{self, Field};

/// `root` has been compiled from `schema`, which is at `at`. All its defaults share one budget.
pub fn check(root: &Node, schema: &Json, at: Field) {
    let errors = validation::collect(|top| {
        let mut walk = Walk { budget: Budget::default(), root: top, warnings: None };
        blocking(|| visit(&mut walk, root, schema, top.child(&at.to_string())));
    });
    errors.into_iter().for_each(|error| at.report(|| error));
}

/// `None` once the cost allows no more rules.
fn visit(walk: &mut Walk, node: &Node, schema: &Json, at: Field) -> Option<()> {
    if !node.leads_to_rules {
        return Some(());
    }
    if let Some(default) = schema.get("default") {
        for old in [Some(default), None] {
            let (new, old, mut outcome) = (Side::new(default), old.map(Side::new), None);
            let is_valid = at.passes(|| outcome = walk.visit(node, new, old, &|| false, at.child("default")));
            outcome?;
            if !is_valid {
                break;
            }
        }
    }
    if let Some((node, schema)) = node.elements.as_deref().zip(schema.get("items")) {
        visit(walk, node, schema, at.child("items"))?;
    }
    let mut properties = node.properties.iter();
    properties.try_for_each(|(name, it)| visit(walk, it, &schema["properties"][name], at.child("properties").key(name)))
}
