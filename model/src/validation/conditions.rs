//! The status conditions of the kinds that share one type for them.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::{Field, syntax};

/// `at` is the status that holds them.
pub fn validate(conditions: &[Condition], at: Field) {
    let mut seen = HashSet::new();
    for (at, condition) in at.each("conditions", conditions) {
        at.child("type").unique(condition.type_.as_str(), &mut seen);
        at.child("type").follows(&condition.type_, syntax::qualified_name);
        at.child("status").one_of(&condition.status, &["False", "True", "Unknown"]);
        at.child("observedGeneration").non_negative(condition.observed_generation);
        at.child("reason").present_and_follows(&condition.reason, syntax::condition_reason);
        at.child("reason").max_bytes(condition.reason.len(), 1024);
        at.child("message").max_bytes(condition.message.len(), 32 << 10);
    }
}
