//! PodDisruptionBudgets, as far as they steer the choice of victims. They never prevent a preemption.

use std::collections::{BTreeSet, HashMap};

use coracle_api::selector::Selector;
use coracle_api::{Key, ObjectExt};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;

use crate::multimap::MultiMap;
use crate::selection::selector;
use crate::tenant::Tenant;

#[derive(Debug, Default)]
pub struct Budgets {
    by_key: HashMap<Key, Budget>,
    by_namespace: MultiMap<String, Key>,
}

#[derive(Debug)]
struct Budget {
    selector: Selector,
    allowed: i64,
    /// The names of the pods whose eviction `allowed` already accounts for.
    disrupted: BTreeSet<String>,
}

impl Budget {
    /// Upstream's scheduler takes an empty selector to cover no pod, though for evictions it covers all.
    fn new(budget: &PodDisruptionBudget) -> Option<Self> {
        let status = budget.status.as_ref();
        Some(Self {
            selector: selector(budget.spec.as_ref()?.selector.as_ref()).filter(|selector| !selector.is_empty())?,
            allowed: status.and_then(|status| status.disruptions_allowed).unwrap_or(0).into(),
            disrupted: status.iter().flat_map(|it| &it.disrupted_pods).flat_map(|it| it.keys()).cloned().collect(),
        })
    }
}

impl Budgets {
    pub fn set(&mut self, key: Key, budget: Option<&PodDisruptionBudget>) {
        match budget.and_then(Budget::new) {
            Some(budget) => {
                self.by_namespace.insert(key.namespace.clone(), key.clone());
                self.by_key.insert(key, budget);
            }
            None => {
                self.by_namespace.remove(&key.namespace, &key);
                self.by_key.remove(&key);
            }
        }
    }

    pub fn spending(&self) -> Spending<'_> {
        Spending { budgets: self, spent: HashMap::new() }
    }
}

/// Charges one pod after another to the budgets that cover it.
pub struct Spending<'a> {
    budgets: &'a Budgets,
    spent: HashMap<&'a Key, i64>,
}

impl Spending<'_> {
    /// Whether they can all afford to lose `pod` too. As upstream, one with no labels is in no budget.
    pub fn allows(&mut self, pod: &Tenant) -> bool {
        let (budgets, mut is_affordable) = (self.budgets, true);
        for (key, budget) in budgets.by_namespace.get(pod.namespace()).filter_map(|it| budgets.by_key.get_key_value(it))
        {
            let is_covered = !pod.profile.labels.is_empty() && budget.selector.matches(&pod.profile.labels);
            if is_covered && !budget.disrupted.contains(pod.name()) {
                let spent = self.spent.entry(key).or_default();
                *spent += 1;
                is_affordable &= *spent <= budget.allowed;
            }
        }
        is_affordable
    }
}
