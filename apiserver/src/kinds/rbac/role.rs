//! Roles and ClusterRoles.

use coracle_api::ObjectExt;
use coracle_api::selector::Selector;
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule, Role};

use crate::kinds::table::Printer;
use crate::kinds::typed::Rules;
use crate::kinds::zero::Items;
use crate::validation::syntax::{self, Rule};
use crate::validation::{Field, selector};

const fn created_at<K: ObjectExt>() -> Printer<K> {
    Printer::<K>::date("Created At", "When the object was created.", |role, _| role.created().to_string().into())
}

impl Rules for Role {
    const NAME: Rule = syntax::path_segment;
    const FINALIZERS_NEED_DOMAIN: bool = false;
    const COLUMNS: &'static [Printer<Self>] = &[Printer::NAME, created_at()];

    fn validate(&self, at: Field) {
        at.each("rules", self.rules.items()).for_each(|(at, rule)| validate_rule(rule, true, at));
    }
}

impl Rules for ClusterRole {
    const NAMESPACED: bool = false;
    const NAME: Rule = syntax::path_segment;
    const FINALIZERS_NEED_DOMAIN: bool = false;
    const COLUMNS: &'static [Printer<Self>] = &[Printer::NAME, created_at()];

    fn validate(&self, at: Field) {
        at.each("rules", self.rules.items()).for_each(|(at, rule)| validate_rule(rule, false, at));
        let Some(aggregation) = &self.aggregation_rule else { return };
        let (path, selectors) = ("aggregationRule.clusterRoleSelectors", aggregation.cluster_role_selectors.items());
        if selectors.is_empty() {
            at.child(path).required("at least one clusterRoleSelector required if aggregationRule is non-nil");
        }
        for (at, labels) in at.each(path, selectors) {
            selector::validate(labels, at);
            if Selector::try_from(labels).is_err() {
                at.invalid(labels, "invalid label selector.");
            }
        }
    }
}

fn validate_rule(rule: &PolicyRule, namespaced: bool, at: Field) {
    if rule.verbs.is_empty() {
        at.child("verbs").required("verbs must contain at least one value");
    }
    let urls = rule.non_resource_urls.items();
    if !urls.is_empty() {
        let at = at.child("nonResourceURLs");
        if namespaced {
            at.invalid(urls, "namespaced rules cannot apply to non-resource URLs");
        }
        if [&rule.api_groups, &rule.resources, &rule.resource_names].iter().any(|list| !list.items().is_empty()) {
            at.invalid(urls, "rules cannot apply to both regular resources and non-resource URLs");
        }
        return;
    }
    if rule.api_groups.items().is_empty() {
        at.child("apiGroups").required("resource rules must supply at least one api group");
    }
    if rule.resources.items().is_empty() {
        at.child("resources").required("resource rules must supply at least one resource");
    }
}
