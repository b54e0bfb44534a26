//! Roles and bindings, indexed so that a decision looks only at the bindings that name the user or their groups.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::{self, Display};
use std::sync::Arc;

use k8s_openapi::api::rbac::v1::{PolicyRule, RoleRef, Subject};
use serde::Deserialize;

use super::{Access, Rights, rule, summary};
use crate::kinds::rbac::GROUP;
use crate::kinds::zero::{Items, Text};
use crate::store::{Key, Mirror, Reflection, Store};
use crate::user::User;

#[derive(Default)]
pub struct Rbac {
    cluster_roles: Mirror<Roles<true>>,
    roles: Mirror<Roles<false>>,
    cluster_bindings: Mirror<Bindings<true>>,
    bindings: Mirror<Bindings<false>>,
}

/// A binding, and the place in it of the subject that a user is.
pub struct Grant(Arc<Binding>, usize);

impl Rbac {
    pub fn authorize(&self, store: &Store, user: &User, access: &Access) -> Result<Grant, String> {
        let mut missing = BTreeSet::new();
        for grant in self.grants(store, user, access.namespace) {
            match self.rules(store, &grant.0.role_ref, &grant.0.namespace) {
                Some(rules) if rules.iter().any(|rule| rule::allows(rule, access)) => return Ok(grant),
                Some(_) => {}
                None => drop(missing.insert(not_found(&grant.0.role_ref))),
            }
        }
        Err(if missing.is_empty() { String::new() } else { format!("RBAC: {}", summary(&Vec::from_iter(missing))) })
    }

    pub fn add_rights(&self, store: &Store, user: &User, namespace: &str, rights: &mut Rights) {
        let mut roles = BTreeSet::new();
        for Grant(binding, _) in self.grants(store, user, namespace) {
            // However many bindings give one role, it is listed once.
            if roles.insert((binding.role_ref.kind.clone(), binding.role_ref.name.clone())) {
                match self.rules(store, &binding.role_ref, &binding.namespace) {
                    Some(rules) => rights.rules.extend_from_slice(&rules),
                    None => rights.problems.push(not_found(&binding.role_ref)),
                }
            }
        }
    }

    /// The rules of the role that a binding in `namespace` refers to.
    pub fn rules(&self, store: &Store, role: &RoleRef, namespace: &str) -> Option<Arc<[PolicyRule]>> {
        match role.kind.as_str() {
            "Role" => self.roles.read(store).get(namespace, &role.name),
            _ => self.cluster_roles.read(store).get("", &role.name),
        }
    }

    fn grants(&self, store: &Store, user: &User, namespace: &str) -> Vec<Grant> {
        let mut grants = self.cluster_bindings.read(store).of(user, "");
        if !namespace.is_empty() {
            grants.extend(self.bindings.read(store).of(user, namespace));
        }
        grants
    }
}

fn not_found(role: &RoleRef) -> String {
    format!("{}.{GROUP} {:?} not found", role.kind.to_lowercase(), role.name)
}

/// An object that cannot be read grants nothing.
fn read<'a, T: Deserialize<'a>>(key: &Key, json: Option<&'a [u8]>) -> Option<T> {
    serde_json::from_slice(json?).inspect_err(|error| tracing::error!(%error, %key, "cannot read a stored object")).ok()
}

#[derive(Default)]
struct Roles<const CLUSTER: bool>(HashMap<Key, Arc<[PolicyRule]>>);

impl<const CLUSTER: bool> Roles<CLUSTER> {
    fn get(&self, namespace: &str, name: &str) -> Option<Arc<[PolicyRule]>> {
        self.0.get(&Key::new(Self::RESOURCE, namespace, name)).cloned()
    }
}

impl<const CLUSTER: bool> Reflection for Roles<CLUSTER> {
    const RESOURCE: &str =
        if CLUSTER { "clusterroles.rbac.authorization.k8s.io" } else { "roles.rbac.authorization.k8s.io" };

    fn reflect(&mut self, key: &Key, json: Option<&[u8]>) {
        #[derive(Deserialize)]
        struct Role {
            rules: Option<Vec<PolicyRule>>,
        }
        match read::<Role>(key, json) {
            Some(role) => self.0.insert(key.clone(), role.rules.unwrap_or_default().into()),
            None => self.0.remove(key),
        };
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Binding {
    #[serde(skip)]
    namespace: String,
    #[serde(skip)]
    name: String,
    role_ref: RoleRef,
    subjects: Option<Vec<Subject>>,
}

#[derive(Default)]
struct Bindings<const CLUSTER: bool> {
    all: HashMap<Key, Arc<Binding>>,
    /// By [`holder`], and then by the binding's name.
    by_holder: HashMap<String, BTreeMap<String, Grant>>,
}

/// Names a user or a group within the namespace of a binding.
fn holder(namespace: &str, kind: &str, name: &str) -> String {
    [namespace, kind, name].join("/")
}

impl Binding {
    fn holders(&self) -> impl DoubleEndedIterator<Item = (usize, String)> {
        let name = |subject: &Subject| match subject.kind.as_str() {
            "ServiceAccount" => {
                let user = format!("system:serviceaccount:{}:{}", self.namespace_of(subject), subject.name);
                holder(&self.namespace, "User", &user)
            }
            kind => holder(&self.namespace, kind, &subject.name),
        };
        self.subjects.items().iter().map(name).enumerate()
    }

    fn namespace_of<'a>(&'a self, account: &'a Subject) -> &'a str {
        Some(account.namespace.text()).filter(|namespace| !namespace.is_empty()).unwrap_or(&self.namespace)
    }
}

impl<const CLUSTER: bool> Bindings<CLUSTER> {
    fn of(&self, user: &User, namespace: &str) -> Vec<Grant> {
        let groups = user.groups.iter().map(|group| holder(namespace, "Group", group));
        let holders = BTreeSet::from_iter(groups.chain([holder(namespace, "User", &user.name)]));
        let grants = holders.iter().filter_map(|holder| self.by_holder.get(holder)).flat_map(BTreeMap::values);
        grants.map(|Grant(binding, place)| Grant(binding.clone(), *place)).collect()
    }
}

impl<const CLUSTER: bool> Reflection for Bindings<CLUSTER> {
    const RESOURCE: &str = if CLUSTER {
        "clusterrolebindings.rbac.authorization.k8s.io"
    } else {
        "rolebindings.rbac.authorization.k8s.io"
    };

    fn reflect(&mut self, key: &Key, json: Option<&[u8]>) {
        for (_, holder) in self.all.remove(key).iter().flat_map(|old| old.holders()) {
            if let Some(grants) = self.by_holder.get_mut(&holder) {
                grants.remove(key.name());
                if grants.is_empty() {
                    self.by_holder.remove(&holder);
                }
            }
        }
        let Some(binding) = read::<Binding>(key, json) else { return };
        let binding = Arc::new(Binding { namespace: key.namespace().into(), name: key.name().into(), ..binding });
        for (place, holder) in binding.holders().rev() {
            self.by_holder.entry(holder).or_default().insert(binding.name.clone(), Grant(binding.clone(), place));
        }
        self.all.insert(key.clone(), binding);
    }
}

impl Display for Grant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Binding { namespace, name, role_ref, subjects } = &*self.0;
        let Some(subject) = subjects.items().get(self.1) else { return Ok(()) };
        let binding = match namespace.as_str() {
            "" => format!("ClusterRoleBinding {name:?}"),
            _ => format!("RoleBinding {:?}", format!("{name}/{namespace}")),
        };
        let who = match subject.kind.as_str() {
            "ServiceAccount" => format!("{}/{}", subject.name, self.0.namespace_of(subject)),
            _ => subject.name.clone(),
        };
        let (role, kind) = (format!("{} {:?}", role_ref.kind, role_ref.name), &subject.kind);
        write!(formatter, "RBAC: allowed by {binding} of {role} to {kind} {who:?}")
    }
}
