//! Taints keep pods off a node unless they tolerate them.

use k8s_openapi::api::core::v1::{Taint, Toleration};

pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";

pub const NO_SCHEDULE: &str = "NoSchedule";
pub const PREFER_NO_SCHEDULE: &str = "PreferNoSchedule";
pub const NO_EXECUTE: &str = "NoExecute";

pub fn new(key: &str, effect: &str) -> Taint {
    Taint { key: key.to_owned(), effect: effect.to_owned(), ..Taint::default() }
}

/// An empty key or effect in a toleration stands for any.
pub fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    fn text(field: &Option<String>) -> &str {
        field.as_deref().unwrap_or_default()
    }
    let covers = |field: &Option<String>, actual: &str| text(field).is_empty() || text(field) == actual;
    covers(&toleration.key, &taint.key)
        && covers(&toleration.effect, &taint.effect)
        && match text(&toleration.operator) {
            "" | "Equal" => text(&toleration.value) == text(&taint.value),
            operator => operator == "Exists",
        }
}

pub fn is_tolerated(taint: &Taint, tolerations: &[Toleration]) -> bool {
    tolerations.iter().any(|toleration| tolerates(toleration, taint))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_toleration_matches_by_key_effect_and_value() {
        let taint = Taint { value: Some("gpu".into()), ..new("pool", NO_SCHEDULE) };
        for (toleration, expected) in [
            (json!({"operator": "Exists"}), true),
            (json!({"key": "pool", "operator": "Exists"}), true),
            (json!({"key": "pool", "value": "gpu", "effect": "NoSchedule"}), true),
            (json!({"key": "pool"}), false),
            (json!({"key": "other", "operator": "Exists"}), false),
            (json!({"key": "pool", "value": "gpu", "effect": "NoExecute"}), false),
        ] {
            assert_eq!(
                tolerates(&serde_json::from_value(toleration.clone()).unwrap(), &taint),
                expected,
                "{toleration}"
            );
        }
    }
}
