//! The roles and bindings that every cluster with RBAC has. `defaults.txt` and `controllers.txt` list them, and explain
//! their notation.

use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, Subject};
use serde_json::{Value, json};

use super::rule;
use crate::kinds::Object;
use crate::kinds::rbac::GROUP;
use crate::kinds::zero::Items;

const AUTOUPDATE: &str = "rbac.authorization.kubernetes.io/autoupdate";
const CONTROLLERS: &str = include_str!("controllers.txt");
const READ: [&str; 3] = ["get", "list", "watch"];
const WRITE: [&str; 5] = ["create", "delete", "deletecollection", "patch", "update"];

#[derive(Default)]
struct Entry<'a> {
    namespace: &'a str,
    name: &'a str,
    /// The role that takes in this one's rules.
    part_of: Option<&'a str>,
    rules: Vec<PolicyRule>,
    /// Its name, and then its subjects.
    binding: Option<Vec<&'a str>>,
}

/// Each object, after the plural of its kind. As text, which is far smaller than a `Value`.
pub fn all() -> Vec<(&'static str, String)> {
    let text = unfolded();
    let entries = parse(&text);
    let mut objects = Vec::new();
    for entry in &entries {
        let (roles, bindings, kind) = match entry.namespace {
            "" => ("clusterroles", "clusterrolebindings", "ClusterRole"),
            _ => ("roles", "rolebindings", "Role"),
        };
        let mut role = json!({"metadata": metadata(entry.namespace, entry.name), "rules": gathered(entry, &entries)});
        if let Some(whole) = entry.part_of {
            role["metadata"]["labels"][aggregation_label(whole)] = "true".into();
        }
        if entries.iter().any(|part| part.part_of == Some(entry.name)) {
            let selector = json!({"matchLabels": {aggregation_label(entry.name): "true"}});
            role["aggregationRule"] = json!({"clusterRoleSelectors": [selector]});
        }
        objects.push((roles, role.to_string()));
        if let Some([name, subjects @ ..]) = entry.binding.as_deref() {
            let binding = json!({
                "metadata": metadata(entry.namespace, name),
                "roleRef": {"kind": kind, "name": entry.name},
                "subjects": Vec::from_iter(subjects.iter().copied().map(subject)),
            });
            objects.push((bindings, binding.to_string()));
        }
    }
    objects
}

/// The names of the controllers' ServiceAccounts in kube-system.
pub fn controller_accounts() -> impl Iterator<Item = &'static str> {
    CONTROLLERS.lines().filter_map(account_in)
}

/// The account whose entry begins at this line of `controllers.txt`.
fn account_in(line: &str) -> Option<&str> {
    line.split(' ').next().filter(|word| !matches!(*word, "" | "#"))
}

pub fn rules_of(role: &str) -> Vec<PolicyRule> {
    parse(&unfolded()).into_iter().find(|entry| entry.name == role).map(|entry| entry.rules).unwrap_or_default()
}

/// Gives `stored` back what it lacks of `wanted`, and keeps what was added to it. False if it lacks nothing.
pub fn restore(stored: &mut dyn Object, wanted: &dyn Object) -> bool {
    if stored.meta().annotations.as_ref().and_then(|all| all.get(AUTOUPDATE)).is_some_and(|value| value == "false") {
        return false;
    }
    let labels = stored.meta_mut().labels.get_or_insert_default();
    let known = labels.len();
    for (key, value) in wanted.meta().labels.iter().flatten() {
        labels.entry(key.clone()).or_insert_with(|| value.clone());
    }
    (labels.len() > known)
        | mend(stored, wanted, restore_cluster_role)
        | mend(stored, wanted, |role: &mut Role, wanted| add_rules(&mut role.rules, wanted.rules.items()))
        | mend(stored, wanted, |binding: &mut RoleBinding, wanted| {
            let is_rebound = std::mem::replace(&mut binding.role_ref, wanted.role_ref.clone()) != wanted.role_ref;
            add_subjects(&mut binding.subjects, wanted.subjects.items(), is_rebound)
        })
        | mend(stored, wanted, |binding: &mut ClusterRoleBinding, wanted| {
            let is_rebound = std::mem::replace(&mut binding.role_ref, wanted.role_ref.clone()) != wanted.role_ref;
            add_subjects(&mut binding.subjects, wanted.subjects.items(), is_rebound)
        })
}

fn mend<K: Object>(stored: &mut dyn Object, wanted: &dyn Object, change: impl Fn(&mut K, &K) -> bool) -> bool {
    stored.downcast_mut().zip(wanted.downcast_ref()).is_some_and(|(stored, wanted)| change(stored, wanted))
}

/// The rules of an aggregate are left to its controller.
fn restore_cluster_role(role: &mut ClusterRole, wanted: &ClusterRole) -> bool {
    match &wanted.aggregation_rule {
        None => role.aggregation_rule.take().is_some() | add_rules(&mut role.rules, wanted.rules.items()),
        Some(wanted) => {
            let selectors = &mut role.aggregation_rule.get_or_insert_default().cluster_role_selectors;
            add(selectors, wanted.cluster_role_selectors.items())
        }
    }
}

fn add_rules(rules: &mut Option<Vec<PolicyRule>>, wanted: &[PolicyRule]) -> bool {
    if rules.items().starts_with(wanted) {
        return false;
    }
    match rule::lacking(rules.items(), wanted) {
        Ok(lacking) => add(rules, &Vec::from_iter(lacking.iter().map(|(object, verbs)| object.rule(verbs)))),
        Err(rule::TooMany) => add(rules, wanted),
    }
}

/// Those who were bound to another role must not be handed this one.
fn add_subjects(subjects: &mut Option<Vec<Subject>>, wanted: &[Subject], is_rebound: bool) -> bool {
    if is_rebound {
        *subjects = None;
    }
    add(subjects, wanted) || is_rebound
}

fn add<T: Clone + PartialEq>(list: &mut Option<Vec<T>>, wanted: &[T]) -> bool {
    let missing: Vec<_> = wanted.iter().filter(|item| !list.items().contains(item)).cloned().collect();
    list.get_or_insert_default().extend_from_slice(&missing);
    !missing.is_empty()
}

/// An aggregate starts out as its controller would make it, so that it works before that has started.
fn gathered<'a>(entry: &'a Entry, entries: &'a [Entry]) -> Vec<&'a PolicyRule> {
    let mut parts: Vec<_> = entries.iter().filter(|part| part.part_of == Some(entry.name)).collect();
    parts.sort_by_key(|part| part.name);
    entry.rules.iter().chain(parts.into_iter().flat_map(|part| gathered(part, entries))).collect()
}

fn aggregation_label(role: &str) -> String {
    format!("{GROUP}/aggregate-to-{role}")
}

fn metadata(namespace: &str, name: &str) -> Value {
    json!({
        "namespace": (!namespace.is_empty()).then_some(namespace), "name": name,
        "labels": {"kubernetes.io/bootstrapping": "rbac-defaults"}, "annotations": {AUTOUPDATE: "true"},
    })
}

fn subject(text: &str) -> Value {
    match (text.strip_prefix('@'), text.split_once('/')) {
        (Some(group), _) => json!({"kind": "Group", "name": group}),
        (_, Some((namespace, name))) => json!({"kind": "ServiceAccount", "namespace": namespace, "name": name}),
        _ => json!({"kind": "User", "name": text}),
    }
}

/// Both files, with the controllers' entries spelled out and each rule on one line.
fn unfolded() -> String {
    let mut text = include_str!("defaults.txt").to_owned();
    for line in CONTROLLERS.lines() {
        text += &match account_in(line) {
            Some(name) => {
                format!("system:controller:{name}\n  bound as system:controller:{name} to kube-system/{name}\n")
            }
            None => format!("{line}\n"),
        };
        if line.ends_with(" with events") {
            text += "  create patch update | core events.k8s.io | events\n";
        }
    }
    text.replace("\n    ", " ")
}

fn parse(text: &str) -> Vec<Entry<'_>> {
    let mut entries = Vec::<Entry>::new();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match (line.strip_prefix("  "), entries.last_mut()) {
            (Some(line), Some(entry)) => match line.strip_prefix("bound as ") {
                Some(binding) => {
                    entry.binding = Some(binding.split_whitespace().filter(|&word| word != "to").collect())
                }
                None => entry.rules.push(parse_rule(line)),
            },
            _ => {
                let (name, part_of) =
                    line.split_once(" into ").map_or((line, None), |(name, whole)| (name, Some(whole)));
                let (namespace, name) = name.split_once('/').unwrap_or(("", name));
                entries.push(Entry { namespace, name, part_of, ..Entry::default() });
            }
        }
    }
    entries
}

fn parse_rule(line: &str) -> PolicyRule {
    let mut lists = line.split('|').map(|list| {
        let words = list.split_whitespace().flat_map(|word| match word {
            "read" => READ.to_vec(),
            "write" => WRITE.to_vec(),
            "core" => vec![""],
            _ => vec![word],
        });
        let mut words: Vec<_> = words.map(str::to_owned).collect();
        words.sort();
        words
    });
    let verbs = lists.next().unwrap_or_default();
    match (lists.next(), lists.next(), lists.next()) {
        (non_resource_urls, None, _) => PolicyRule { verbs, non_resource_urls, ..PolicyRule::default() },
        (api_groups, resources, resource_names) => {
            PolicyRule { verbs, api_groups, resources, resource_names, non_resource_urls: None }
        }
    }
}
