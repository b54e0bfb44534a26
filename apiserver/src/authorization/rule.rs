//! What a rule allows, and whether some rules allow all that others do.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::rbac::v1::PolicyRule;

use super::Access;
use crate::kinds::zero::Items;

/// A rule grants the product of its lists, so a short one can grant billions of things. These bound the comparing.
const MAX_PERMISSIONS: usize = 50_000;
const MAX_COMPARISONS: usize = 100_000_000;

/// One verb on one URL, or on one resource and at most one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Object<'a> {
    Url(&'a str),
    Resource { group: &'a str, resource: &'a str, name: Option<&'a str> },
}

/// The verbs that are lacking on each object.
pub type Lacking<'a> = BTreeMap<Object<'a>, Vec<&'a str>>;

#[derive(Debug, PartialEq, Eq)]
pub struct TooMany;

pub fn everything() -> [PolicyRule; 2] {
    let all = || Some(vec!["*".to_owned()]);
    let any_verb = PolicyRule { verbs: vec!["*".to_owned()], ..PolicyRule::default() };
    [
        PolicyRule { api_groups: all(), resources: all(), ..any_verb.clone() },
        PolicyRule { non_resource_urls: all(), ..any_verb },
    ]
}

pub fn allows(rule: &PolicyRule, access: &Access) -> bool {
    has(&rule.verbs, access.verb)
        && match access.path {
            Some(path) => has_url(rule, path),
            None => has_resource(rule, access.group, (access.resource, access.subresource), Some(access.name)),
        }
}

/// What `wanted` allows and `held` does not. A wildcard is held only through a wildcard, since more may come to match it.
pub fn lacking<'a>(held: &[PolicyRule], wanted: &'a [PolicyRule]) -> Result<Lacking<'a>, TooMany> {
    let permissions = wanted.iter().map(permissions).fold(0, usize::saturating_add);
    if permissions > MAX_PERMISSIONS || permissions.saturating_mul(held.iter().map(words).sum()) > MAX_COMPARISONS {
        return Err(TooMany);
    }
    let (mut lacking, mut seen) = (Lacking::new(), BTreeSet::new());
    for rule in wanted.iter().filter(|rule| !rule.verbs.is_empty()) {
        for object in objects(rule) {
            for verb in rule.verbs.iter().map(String::as_str) {
                if seen.insert((object, verb)) && !held.iter().any(|rule| covers(rule, verb, object)) {
                    lacking.entry(object).or_default().push(verb);
                }
            }
        }
    }
    Ok(lacking)
}

impl Object<'_> {
    pub fn rule(self, verbs: &[&str]) -> PolicyRule {
        let only = |text: &str| Some(vec![text.to_owned()]);
        let rule = PolicyRule { verbs: verbs.iter().map(|&verb| verb.to_owned()).collect(), ..PolicyRule::default() };
        match self {
            Self::Url(url) => PolicyRule { non_resource_urls: only(url), ..rule },
            Self::Resource { group, resource, name } => PolicyRule {
                api_groups: only(group),
                resources: only(resource),
                resource_names: name.and_then(only),
                ..rule
            },
        }
    }
}

fn objects(rule: &PolicyRule) -> impl Iterator<Item = Object<'_>> {
    let names = || {
        let names = rule.resource_names.items();
        names.iter().map(|name| Some(name.as_str())).chain(names.is_empty().then_some(None))
    };
    let resources = rule.api_groups.items().iter().flat_map(move |group| {
        let named = move |resource| names().map(move |name| Object::Resource { group, resource, name });
        rule.resources.items().iter().map(String::as_str).flat_map(named)
    });
    resources.chain(rule.non_resource_urls.items().iter().map(|url| Object::Url(url)))
}

fn permissions(rule: &PolicyRule) -> usize {
    let lists = [rule.api_groups.items().len(), rule.resources.items().len(), rule.resource_names.items().len().max(1)];
    let resources = lists.into_iter().fold(1, usize::saturating_mul);
    resources.saturating_add(rule.non_resource_urls.items().len()).saturating_mul(rule.verbs.len())
}

fn words(rule: &PolicyRule) -> usize {
    let lists = [&rule.api_groups, &rule.resources, &rule.resource_names, &rule.non_resource_urls];
    rule.verbs.len() + lists.iter().map(|list| list.items().len()).sum::<usize>()
}

fn covers(rule: &PolicyRule, verb: &str, object: Object) -> bool {
    has(&rule.verbs, verb)
        && match object {
            Object::Url(url) => has_url(rule, url),
            Object::Resource { group, resource, name } => {
                let parts = resource.split_once('/').filter(|(_, part)| !part.is_empty());
                has_resource(rule, group, parts.unwrap_or((resource, "")), name)
            }
        }
}

fn has(list: &[String], wanted: &str) -> bool {
    list.iter().any(|item| item == "*" || item == wanted)
}

fn has_url(rule: &PolicyRule, path: &str) -> bool {
    let matches = |url: &String| url == path || (url.ends_with('*') && path.starts_with(url.trim_end_matches('*')));
    rule.non_resource_urls.items().iter().any(matches)
}

/// No `name` stands for every name.
fn has_resource(rule: &PolicyRule, group: &str, (resource, part): (&str, &str), name: Option<&str>) -> bool {
    let matches = |listed: &String| match (listed.split_once('/'), part) {
        _ if listed == "*" => true,
        (_, "") => listed == resource,
        (Some((whole, listed_part)), _) => listed_part == part && (whole == "*" || whole == resource),
        (None, _) => false,
    };
    let names = rule.resource_names.items();
    has(rule.api_groups.items(), group)
        && rule.resources.items().iter().any(matches)
        && (names.is_empty() || names.iter().any(|listed| Some(listed.as_str()) == name))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::subsequence;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn some_of(words: &'static [&str], least: usize) -> impl Strategy<Value = Vec<String>> {
        subsequence(words, least..=2).prop_map(|words| words.into_iter().map(str::to_owned).collect())
    }

    fn rules() -> impl Strategy<Value = Vec<PolicyRule>> {
        let resources = some_of(&["pods", "jobs", "pods/log", "*/log", "pods/*", "*"], 1);
        let resource = (some_of(&["", "apps", "*"], 1), resources, some_of(&["a", "b", "*"], 0)).prop_map(|lists| {
            let (api_groups, resources, resource_names) = (Some(lists.0), Some(lists.1), Some(lists.2));
            PolicyRule { api_groups, resources, resource_names, ..PolicyRule::default() }
        });
        let url = some_of(&["/a", "/a*", "/a/*", "/a/b", "*"], 1)
            .prop_map(|urls| PolicyRule { non_resource_urls: Some(urls), ..PolicyRule::default() });
        let rule = (some_of(&["get", "list", "*"], 1), prop_oneof![3 => resource, 1 => url]);
        proptest::collection::vec(rule.prop_map(|(verbs, rule)| PolicyRule { verbs, ..rule }), 0..5)
    }

    /// Every request that the rules above can tell apart. `new` is what only a wildcard matches.
    fn requests() -> Vec<Access<'static>> {
        let mut all = Vec::new();
        for verb in ["get", "list", "new"] {
            let paths = ["/a", "/anew", "/a/new", "/a/b", "/new"];
            all.extend(paths.map(|path| Access { verb, path: Some(path), ..Access::default() }));
            for group in ["", "apps", "new"] {
                for resource in ["pods", "jobs", "new"] {
                    for subresource in ["", "log", "*", "new"] {
                        let access = Access { subresource, ..Access::to(verb, group, resource) };
                        all.extend(["", "a", "b", "*"].map(|name| access.named("", name)));
                    }
                }
            }
        }
        all
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 256, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn nothing_is_lacking_just_when_no_request_would_be_gained(held in rules(), wanted in rules()) {
            let any = |rules: &[PolicyRule], access: &Access| rules.iter().any(|rule| allows(rule, access));
            let gains = requests().iter().any(|access| any(&wanted, access) && !any(&held, access));
            prop_assert_eq!(lacking(&held, &wanted).unwrap().is_empty(), !gains);
        }

        #[test]
        fn adding_what_is_lacking_is_enough(mut held in rules(), wanted in rules()) {
            let lacks = lacking(&held, &wanted).unwrap();
            held.extend(lacks.iter().map(|(object, verbs)| object.rule(verbs)));
            prop_assert!(lacking(&held, &wanted).unwrap().is_empty());
            prop_assert!(lacking(&everything(), &wanted).unwrap().is_empty());
        }
    }

    #[test]
    fn a_rule_that_multiplies_out_too_far_is_not_compared() {
        let many: Vec<_> = (0..1000).map(|number| number.to_string()).collect();
        let lists = || Some(many.clone());
        let rule = PolicyRule { verbs: many.clone(), api_groups: lists(), resources: lists(), ..PolicyRule::default() };
        assert_eq!(lacking(&everything(), &[rule]), Err(TooMany));
    }
}
