//! A write as webhooks and policies see it, and the rules by which they choose the writes that concern them.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::selector::Selector;
use k8s_openapi::api::admissionregistration::v1::NamedRuleWithOperations;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Serialize;
use serde_json::{Value, json};

use crate::codec;
use crate::error::{ApiError, Result, Subject};
use crate::kinds::zero::{Items, Text};
use crate::registry::Resource;
use crate::server::Server;
use crate::store::Key;
use crate::user::User;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Action {
    Create,
    Update,
    Delete,
    Connect,
}

pub struct Review {
    pub action: Action,
    pub resource: Arc<Resource>,
    /// Empty for the object itself.
    pub subresource: &'static str,
    pub namespace: String,
    pub name: String,
    pub user: Arc<User>,
    pub dry_run: bool,
    /// `CreateOptions` or the like.
    pub options: Value,
    /// In the version that the client used, or null.
    pub object: Value,
    pub old: Value,
}

impl Review {
    /// Whether its objects are the resource's own, rather than a Scale, say, which is the same in every version.
    pub fn is_of_resource(&self) -> bool {
        let object = if self.object.is_null() { &self.old } else { &self.object };
        object["kind"] == *self.resource.kind.kind
    }

    /// The `request` of an AdmissionReview, for somebody who knows the resource as `known`.
    pub async fn request(&self, server: &Server, known: &Arc<Resource>, uid: &str) -> Result<Value> {
        let (mut object, mut old) = (self.object.clone(), self.old.clone());
        let kind_in = |object: &Value, old: &Value| {
            let object = if object.is_null() { old } else { object };
            let api_version = object["apiVersion"].as_str().unwrap_or_default();
            let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
            json!({"group": group, "version": version, "kind": object["kind"]})
        };
        if self.is_of_resource() && !Arc::ptr_eq(known, &self.resource) {
            for object in [&mut object, &mut old].into_iter().filter(|object| !object.is_null()) {
                *object = self.resource.convert(server, object.take(), known).await?;
            }
        }
        let named =
            |it: &Resource| json!({"group": it.kind.group, "version": it.kind.version, "resource": it.kind.plural});
        let mut request = json!({
            "uid": uid, "kind": kind_in(&object, &old), "resource": named(known),
            "requestKind": kind_in(&self.object, &self.old), "requestResource": named(&self.resource),
            "operation": self.action, "userInfo": self.user.info(), "dryRun": self.dry_run, "options": self.options,
        });
        (request["object"], request["oldObject"]) = (object, old);
        let optional = [
            ("subResource", self.subresource),
            ("requestSubResource", self.subresource),
            ("name", &self.name),
            ("namespace", if self.is_of_namespace() { &self.name } else { &self.namespace }),
        ];
        optional
            .into_iter()
            .filter(|(_, text)| !text.is_empty())
            .for_each(|(field, text)| request[field] = text.into());
        Ok(request)
    }

    /// Has `edit` change the object in the form that `known` gives it, and tells whether it did.
    pub async fn change(
        &mut self,
        server: &Server,
        known: &Arc<Resource>,
        edit: impl FnOnce(Value) -> Result<Value>,
    ) -> Result<bool> {
        let changed = if self.is_of_resource() {
            let mut edited = edit(self.resource.convert(server, self.object.clone(), known).await?)?;
            if let Some(custom) = &known.custom {
                edited = codec::normalize(edited, known.schema).map_err(ApiError::internal)?.value;
                custom.version.fill_defaults(&mut edited).map_err(ApiError::too_large)?;
            }
            // Even to the same version, since that fills in the defaults of whatever was added.
            known.convert(server, edited, &self.resource).await?
        } else {
            edit(self.object.clone())?
        };
        Ok(std::mem::replace(&mut self.object, changed) != self.object)
    }

    pub fn subject(&self) -> Subject<'_> {
        let prefix = || self.object["metadata"]["generateName"].as_str().unwrap_or_default();
        self.resource.subject(if self.name.is_empty() { prefix() } else { &self.name })
    }

    pub fn audit(&self, key: &str, value: &str) {
        audit(&self.user, self.subject(), &self.namespace, key, value);
    }

    fn is_of_namespace(&self) -> bool {
        self.resource.storage.name == "namespaces"
    }
}

/// There is no audit log, so an audit annotation goes to the server's own.
pub fn audit(user: &User, subject: Subject, namespace: &str, key: &str, value: &str) {
    tracing::info!(user = user.name, namespace, key, value, "audit of {subject}");
}

/// Which writes a webhook, a policy or a binding is about.
#[derive(Default)]
pub struct Matcher {
    pub rules: Vec<NamedRuleWithOperations>,
    pub exclusions: Vec<NamedRuleWithOperations>,
    /// Whether a rule also covers the same objects under another group or version.
    pub takes_equivalents: bool,
    pub namespaces: Selector,
    pub objects: Selector,
}

/// Validation has refused any selector that cannot be read.
pub fn selector(labels: &Option<LabelSelector>) -> Selector {
    labels.as_ref().and_then(|labels| labels.try_into().ok()).unwrap_or_default()
}

impl Matcher {
    /// The resource as the rules know it, if the write concerns them.
    pub fn find(&self, server: &Server, review: &Review) -> Option<Arc<Resource>> {
        let mut names = vec![review.resource.clone()];
        if self.takes_equivalents {
            names.extend(server.registry.equivalents(&review.resource));
        }
        let first_of = |rules: &[_]| names.iter().find(|name| rules.iter().any(|rule| covers(rule, name, review)));
        let known = first_of(&self.rules).filter(|_| first_of(&self.exclusions).is_none())?;
        (self.selects_object(review) && self.selects_namespace(server, review)).then(|| known.clone())
    }

    fn selects_object(&self, review: &Review) -> bool {
        self.objects.is_empty() || [&review.object, &review.old].into_iter().any(|it| has_labels(it, &self.objects))
    }

    fn selects_namespace(&self, server: &Server, review: &Review) -> bool {
        if review.is_of_namespace() {
            return has_labels(if review.object.is_null() { &review.old } else { &review.object }, &self.namespaces);
        }
        if self.namespaces.is_empty() || review.namespace.is_empty() {
            return true;
        }
        match server.store.get(&Key::new("namespaces", "", &review.namespace)) {
            Some(namespace) => self.namespaces.matches_with(|name| namespace.attributes.labels.get(name)),
            None => self.namespaces.matches(&BTreeMap::new()),
        }
    }
}

/// What has no metadata, such as the options of an exec, matches no selector.
fn has_labels(object: &Value, selector: &Selector) -> bool {
    object.get("metadata").is_some_and(|metadata| selector.matches_with(|name| metadata["labels"][name].as_str()))
}

fn covers(rule: &NamedRuleWithOperations, resource: &Resource, review: &Review) -> bool {
    let kind = &resource.kind;
    let fits = |pattern: &str, name: &str| pattern == "*" || pattern == name;
    let lists = |patterns: &Option<Vec<String>>, name| patterns.items().iter().any(|pattern| fits(pattern, name));
    let names_resource = |pattern: &String| {
        let (plural, subresource) = pattern.split_once('/').unwrap_or((pattern, ""));
        fits(plural, &kind.plural) && fits(subresource, review.subresource)
    };
    let names = rule.resource_names.items();
    lists(&rule.api_groups, &kind.group)
        && lists(&rule.api_versions, &kind.version)
        && rule.resources.items().iter().any(names_resource)
        && rule.operations.items().iter().any(|action| action == "*" || json!(review.action) == **action)
        && rule.scope.text() != if kind.namespaced { "Cluster" } else { "Namespaced" }
        && (names.is_empty() || names.contains(&review.name))
}
