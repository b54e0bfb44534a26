//! The kinds of `flowcontrol.apiserver.k8s.io`: how upstream sorts requests into queues.

mod level;
mod schema;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use super::Kind;
use crate::validation::Field;

/// The two names that every cluster has, both as a schema and as a level.
const EXEMPT: &str = "exempt";
const CATCH_ALL: &str = "catch-all";
const STORED_ONLY: Option<&str> = Some("Requests are not sorted or queued by it");

pub fn kinds() -> [Kind; 2] {
    [schema::kind(), level::kind()]
}

fn validate_conditions(types: &[&String], at: Field) {
    let mut seen = HashSet::new();
    for (at, type_) in at.each("status.conditions", types) {
        at.child("type").unique(*type_, &mut seen);
        if type_.is_empty() {
            at.child("type").required("must not be empty");
        }
    }
}
