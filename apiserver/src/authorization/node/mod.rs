//! What a kubelet may ask for: its own node, lease and pods, and what those pods use. Where the URL does not tell whose
//! an object is, the request passes here and [`restriction`] looks at the object.

pub mod restriction;
mod uses;

use std::sync::LazyLock;

use coracle_api::selector::{Operator, Selector};
use coracle_api::storage::{HOSTNAME, VolumeExt};
use k8s_openapi::api::core::v1::PersistentVolume;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::uses::Used;
use super::{Access, defaults, rule};
use crate::store::{Key, Store};
use crate::user::User;

const LEASE_NAMESPACE: &str = "kube-node-lease";

/// For the resources that are the same for every node.
static COMMON_RULES: LazyLock<Vec<PolicyRule>> = LazyLock::new(|| defaults::rules_of("system:node"));

/// A refusal has a reason, which may be empty.
type Outcome = Result<(), String>;

/// The node whose kubelet the user is.
pub fn name(user: &User) -> Option<&str> {
    user.name.strip_prefix("system:node:").filter(|_| user.is_in("system:nodes"))
}

pub(super) fn authorize(store: &Store, user: &User, access: &Access) -> Outcome {
    match name(user) {
        None => Err(String::new()),
        Some("") => Err(format!("unknown node for user {:?}", user.name)),
        Some(node) => Request { store, node, access }.judge(),
    }
}

struct Request<'a> {
    store: &'a Store,
    node: &'a str,
    access: &'a Access<'a>,
}

fn ensure(holds: bool, otherwise: &str) -> Outcome {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

impl Request<'_> {
    fn judge(&self) -> Outcome {
        let Access { verb, group, resource, subresource, namespace, .. } = *self.access;
        match (group, resource) {
            ("", "nodes") => self.node(),
            ("", "pods") => self.pod(),
            ("", "secrets") => self.read(Used::Secret),
            ("", "configmaps") => self.read(Used::ConfigMap),
            ("", "serviceaccounts") if verb == "get" => self.read(Used::Account),
            ("", "serviceaccounts") => {
                let is_for_one = verb == "create" && !self.access.name.is_empty();
                ensure(is_for_one, "can only create tokens for individual service accounts")?;
                ensure(subresource == "token", "can only create token subresource of serviceaccount")?;
                self.used(Used::Account)
            }
            ("", "persistentvolumeclaims") if subresource == "status" => {
                ensure(matches!(verb, "update" | "patch"), "can only get/update/patch this type")?;
                self.used(Used::Claim)
            }
            // Upstream's kubelet polls for a claim to be bound, and may only get it. Ours watches it.
            ("", "persistentvolumeclaims") if matches!(verb, "list" | "watch") => self.read(Used::Claim),
            ("", "persistentvolumeclaims") => self.get().and_then(|()| self.used(Used::Claim)),
            ("", "persistentvolumes") => self.volume(),
            ("coordination.k8s.io", "leases") => {
                ensure(
                    namespace == LEASE_NAMESPACE,
                    r#"can only access leases in the "kube-node-lease" system namespace"#,
                )?;
                self.namesake("a node lease", "node lease")
            }
            ("storage.k8s.io", "csinodes") => self.namesake("a CSINode", "CSINode"),
            ("storage.k8s.io", "volumeattachments") => self.get().and_then(|()| self.assigned()),
            ("resource.k8s.io", "resourceclaims") => self.get().and_then(|()| self.used(Used::ResourceClaim)),
            ("resource.k8s.io", "resourceslices") => match (verb, subresource) {
                ("create", "") => Ok(()),
                ("get" | "update" | "patch" | "delete", "") => self.assigned(),
                ("list" | "watch" | "deletecollection", "") => ensure(
                    self.selects_own(),
                    "can only list/watch/deletecollection resourceslices with nodeName field selector",
                ),
                _ => Err(String::new()),
            },
            _ => ensure(COMMON_RULES.iter().any(|rule| rule::allows(rule, self.access)), ""),
        }
    }

    fn node(&self) -> Outcome {
        let node = self.node;
        match (self.access.verb, self.access.subresource, self.access.name) {
            ("create", "", _) | ("update" | "patch", "" | "status", _) => Ok(()),
            ("get" | "list" | "watch", "", name) if name == node => Ok(()),
            ("get" | "list" | "watch", "", "") => {
                Err(format!("node '{node}' cannot read all nodes, only its own Node object"))
            }
            ("get" | "list" | "watch", "", name) => {
                Err(format!("node '{node}' cannot read '{name}', only its own Node object"))
            }
            _ => Err(String::new()),
        }
    }

    fn pod(&self) -> Outcome {
        match (self.access.verb, self.access.subresource) {
            ("create", "" | "eviction") | ("delete", "") | ("update" | "patch", "status") => Ok(()),
            ("list" | "watch", "") if self.selects_own() => Ok(()),
            ("list" | "watch", "") if self.access.name.is_empty() => {
                Err("can only list/watch pods with spec.nodeName field selector".to_owned())
            }
            ("get" | "list" | "watch", "") => {
                self.related(self.store.get(&self.key()).is_some_and(|pod| pod.field("spec.nodeName") == self.node))
            }
            _ => Err(String::new()),
        }
    }

    /// Beyond upstream, a kubelet follows the volumes whose folders it keeps, and releases them once they are removed.
    fn volume(&self) -> Outcome {
        let volume = || self.stored::<PersistentVolume>();
        let own = Operator::Equals(self.node.to_owned());
        let is_own = |labels: Selector| labels.requirements().iter().any(|it| it.key == HOSTNAME && it.operator == own);
        let is_about_folders = match (self.access.verb, self.access.subresource) {
            ("list" | "watch", "") => self.access.label_selector.parse().is_ok_and(is_own),
            // One that has just gone gets its 404.
            ("patch", "") if !self.access.name.is_empty() => {
                volume().is_none_or(|it| it.folder_node() == Some(self.node))
            }
            _ => false,
        };
        if is_about_folders {
            return Ok(());
        }
        self.get()?;
        let is_used =
            |claim: coracle_api::Key| uses::any(self.store, self.node, Used::Claim, &claim.namespace, &claim.name);
        self.related(volume().and_then(|volume| volume.claim_key()).is_some_and(is_used))
    }

    /// For an object that is named after its node.
    fn namesake(&self, one: &str, kind: &str) -> Outcome {
        let Access { verb, subresource, name, .. } = *self.access;
        if !matches!((verb, subresource), ("get" | "create" | "update" | "patch" | "delete", "")) {
            return Err(format!("can only get, create, update, patch, or delete {one}"));
        }
        if verb != "create" && name != self.node {
            return Err(format!("can only access {kind} with the same name as the requesting node"));
        }
        Ok(())
    }

    /// For an object that names its node.
    fn assigned(&self) -> Outcome {
        self.related(self.stored::<Value>().is_some_and(|object| object["spec"]["nodeName"] == self.node))
    }

    fn selects_own(&self) -> bool {
        self.access.required_field("spec.nodeName").is_some_and(|node| node == self.node)
    }

    fn get(&self) -> Outcome {
        ensure(self.access.verb == "get", "can only get individual resources of this type")?;
        ensure(self.access.subresource.is_empty(), "cannot get subresource")
    }

    fn read(&self, kind: Used) -> Outcome {
        ensure(matches!(self.access.verb, "get" | "list" | "watch"), "can only read resources of this type")?;
        ensure(self.access.subresource.is_empty(), "cannot read subresource")?;
        ensure(!self.access.namespace.is_empty(), "can only read namespaced object of this type")?;
        self.used(kind)
    }

    fn used(&self, kind: Used) -> Outcome {
        self.related(uses::any(self.store, self.node, kind, self.access.namespace, self.access.name))
    }

    fn related(&self, is_related: bool) -> Outcome {
        ensure(!self.access.name.is_empty(), "No Object name found")?;
        is_related
            .then_some(())
            .ok_or_else(|| format!("no relationship found between node '{}' and this object", self.node))
    }

    fn key(&self) -> Key {
        let Access { group, resource, namespace, name, .. } = *self.access;
        Key::new(format!("{resource}.{group}").trim_end_matches('.'), namespace, name)
    }

    fn stored<K: DeserializeOwned>(&self) -> Option<K> {
        serde_json::from_slice(self.store.get(&self.key())?.json()).ok()
    }
}
