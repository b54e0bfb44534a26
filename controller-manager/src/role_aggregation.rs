//! A ClusterRole with an `aggregationRule` has the rules of all the ClusterRoles that its selectors match.

use std::collections::HashSet;
use std::sync::Arc;

use coracle_api::selector::Selector;
use coracle_api::{Key, ObjectExt};
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};
use parking_lot::Mutex;

use crate::executor::{Context, Controller};
use crate::plan::{Plan, Refusal, Request};

pub struct RoleAggregation {
    roles: Informer<ClusterRole>,
}

impl Controller for RoleAggregation {
    type Key = Key;
    const EVENT_SOURCE: &str = "clusterrole-aggregation-controller";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let roles = context.caches.informer::<ClusterRole>();
        let (queue, aggregates) = (queue.clone(), Mutex::new(HashSet::new()));
        // Aggregates are few, and any role may have joined or left any of them.
        roles.on_change(move |change| {
            let (mut aggregates, key) = (aggregates.lock(), change.object().key());
            if change.after().is_some_and(|role| role.aggregation_rule.is_some()) {
                aggregates.insert(key);
            } else {
                aggregates.remove(&key);
            }
            aggregates.iter().for_each(|key| queue.add(key.clone()));
        });
        Self { roles }
    }

    fn plan(&self, key: &Key, _: Option<Refusal>, _: Timestamp) -> Option<Plan> {
        Some(plan(&*self.roles.get(key)?, self.roles.list()))
    }
}

fn plan(aggregate: &ClusterRole, mut roles: Vec<Arc<ClusterRole>>) -> Plan {
    let Some(aggregation) = &aggregate.aggregation_rule else { return Plan::default() };
    roles.retain(|role| role.name() != aggregate.name());
    roles.sort_by(|left, right| left.name().cmp(right.name()));
    let (mut rules, mut seen) = (Vec::new(), HashSet::new());
    for selector in aggregation.cluster_role_selectors.iter().flatten().filter_map(|it| Selector::try_from(it).ok()) {
        let parts = roles.iter().filter(|role| selector.matches(role.labels()));
        rules.extend(
            parts.flat_map(|role| role.rules.iter().flatten()).filter(|rule| seen.insert(lists(rule))).cloned(),
        );
    }
    // Not by order: two aggregates that select each other could go on reordering their rules for ever.
    if aggregate.rules.iter().flatten().map(lists).collect::<HashSet<_>>() == seen {
        return Plan::default();
    }
    let gathered = ClusterRole { rules: Some(rules), ..aggregate.clone() };
    Plan::default().then([Request::replace(&gathered).because("the roles that it selects have changed")])
}

fn lists(rule: &PolicyRule) -> (&[String], [&[String]; 4]) {
    let optional = [&rule.api_groups, &rule.resources, &rule.resource_names, &rule.non_resource_urls];
    (&rule.verbs, optional.map(|list| list.as_deref().unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::{Model, object};

    fn role(name: &str, label: &str, verbs: &[&str], selects: &[&str]) -> Value {
        let rules = Vec::from_iter(verbs.iter().map(|verb| json!({"verbs": [verb], "nonResourceURLs": ["/"]})));
        let selectors = Vec::from_iter(selects.iter().map(|label| json!({"matchLabels": {"into": label}})));
        let aggregation = (!selects.is_empty()).then(|| json!({"clusterRoleSelectors": selectors}));
        let rest = json!({"metadata": {"labels": {"into": label}}, "rules": rules, "aggregationRule": aggregation});
        object::<ClusterRole>(name, rest)
    }

    #[test]
    fn an_aggregate_has_each_selected_rule_once_and_no_other() {
        let mut model = Model::of([
            role("whole", "x", &["stale"], &["x", "y"]),
            role("c", "x", &["put", "get"], &[]),
            role("b", "x", &["get"], &[]),
            role("a", "y", &["post"], &[]),
            role("d", "z", &["delete"], &[]),
        ]);
        let whole = |model: &Model| model.all::<ClusterRole>().into_iter().find(|it| it.name() == "whole").unwrap();
        model.settle(|model| plan(&whole(model), model.all()));
        let verbs: Vec<_> = whole(&model).rules.iter().flatten().map(|rule| rule.verbs[0].clone()).collect();
        assert_eq!(verbs, ["get", "put", "post"]);
    }
}
