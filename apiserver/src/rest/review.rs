//! The steps of a write at which the cluster's users have a say: mutating policies and webhooks first, and
//! validating ones last.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::DeleteOptions;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Call;
use super::body::schema_of;
use crate::admission::review::{Action, Review};
use crate::error::{ApiError, Result};
use crate::kinds::{Object, Subresource, scale};
use crate::server::Server;
use crate::store::Stored;
use crate::{codec, pod_security, policies, webhooks};

/// Those who may change one write, in the order of their turns.
struct Mutation(Option<policies::Mutation>, Option<webhooks::Mutation>);

impl Mutation {
    /// Tells whether any changed the object.
    async fn round(&mut self, server: &Server, review: &mut Review, warnings: &mut Vec<String>) -> Result<bool> {
        let mut is_changed = false;
        if let Some(policies) = &mut self.0
            && policies.round(server, review).await?
        {
            self.1.iter_mut().for_each(webhooks::Mutation::changed);
            is_changed = true;
        }
        if let Some(hooks) = &mut self.1
            && hooks.round(server, review, warnings).await?
        {
            self.0.iter_mut().for_each(policies::Mutation::changed);
            is_changed = true;
        }
        Ok(is_changed)
    }

    fn changed(&mut self) {
        self.0.iter_mut().for_each(policies::Mutation::changed);
        self.1.iter_mut().for_each(webhooks::Mutation::changed);
    }
}

impl Call {
    /// Lets policies and webhooks change `object`. If they do, `readmit` gives built-in admission another turn.
    pub(super) async fn mutate(
        &self,
        object: &mut Box<dyn Object>,
        old: Option<&dyn Object>,
        readmit: impl Fn(&mut dyn Object) -> Result<()>,
    ) -> Result<()> {
        let Some(mut mutation) = self.mutation() else {
            return Ok(());
        };
        let (mut review, mut warnings) = (self.review_of(Some(&**object), old)?, Vec::new());
        let rounds = async {
            if mutation.round(&self.server, &mut review, &mut warnings).await? {
                self.read_back(&review.object, object)?;
                readmit(&mut **object)?;
                if std::mem::replace(&mut review.object, self.shown(&**object)?) != review.object {
                    mutation.changed();
                }
                if mutation.round(&self.server, &mut review, &mut warnings).await? {
                    self.read_back(&review.object, object)?;
                }
            }
            Ok(())
        };
        let outcome = rounds.await;
        self.warn(warnings);
        outcome
    }

    /// Has the last word on a valid create (with no `old`) or update.
    pub(super) async fn vet(&self, object: &dyn Object, old: Option<&dyn Object>) -> Result<()> {
        let (resource, subresource) = (&self.target.resource, self.target.subresource);
        let write = pod_security::Write { resource, subresource, user: &self.user, object, old };
        self.warn(pod_security::admit(&self.server, &write)?);
        policies::access::check(&self.server, &self.user, resource, object, old)?;
        if !self.is_vetted() {
            return Ok(());
        }
        self.judge(&self.review_of(Some(object), old)?).await
    }

    pub(super) async fn vet_deletion(&self, current: &Stored, options: &DeleteOptions) -> Result<()> {
        let review = || {
            let mut review = self.review_of(None, Some(&*self.target.resource.storage.load(current.json())?))?;
            let (kind, api_version) = (Some("DeleteOptions".into()), Some("meta.k8s.io/v1".into()));
            let mut options = DeleteOptions { kind, api_version, ..options.clone() };
            options.dry_run.take_if(|stages| stages.is_empty());
            options.preconditions.take_if(|it| it.uid.is_none() && it.resource_version.is_none());
            review.options = json!(options);
            Ok(review)
        };
        self.mutate_and_vet(review).await.map(drop)
    }

    /// Both steps at once, for what is not stored: a Binding, an Eviction, or the options of an exec.
    pub(super) async fn vet_request<T: Serialize + DeserializeOwned>(
        &self,
        action: Action,
        name: &str,
        request: T,
    ) -> Result<T> {
        let changed =
            self.mutate_and_vet(|| Ok(self.review(action, name.to_owned(), json!(request), Value::Null))).await?;
        Ok(changed.map_or(Ok(request), serde_json::from_value)?)
    }

    /// Gives the object if a policy or a webhook changed it.
    async fn mutate_and_vet(&self, review: impl Fn() -> Result<Review>) -> Result<Option<Value>> {
        let mutation = self.mutation();
        if mutation.is_none() && !self.is_vetted() {
            return Ok(None);
        }
        let (mut review, mut is_changed) = (review()?, false);
        if let Some(mut mutation) = mutation {
            let mut warnings = Vec::new();
            let outcome = mutation.round(&self.server, &mut review, &mut warnings).await;
            self.warn(warnings);
            is_changed = outcome?;
        }
        self.judge(&review).await?;
        Ok(is_changed.then_some(review.object))
    }

    async fn judge(&self, review: &Review) -> Result<()> {
        let mut warnings = Vec::new();
        let mut outcome = self.server.policies.validate(&self.server, review, &mut warnings).await;
        if outcome.is_ok() && self.is_reviewed() {
            outcome = self.server.webhooks.validate(&self.server, review, &mut warnings).await;
        }
        self.warn(warnings);
        outcome
    }

    /// `None` if nobody is there to change the write.
    fn mutation(&self) -> Option<Mutation> {
        let policies =
            self.agent.as_ref().and_then(|_| self.server.policies.mutation(&self.server, &self.target.resource));
        let hooks = self.server.webhooks.mutation(&self.server).filter(|_| self.is_reviewed());
        (policies.is_some() || hooks.is_some()).then_some(Mutation(policies, hooks))
    }

    /// A broken webhook must keep neither the server from starting nor its own configuration from being mended.
    fn is_reviewed(&self) -> bool {
        self.agent.is_some() && self.target.resource.kind.group != "admissionregistration.k8s.io"
    }

    fn is_vetted(&self) -> bool {
        (self.is_reviewed() && self.server.webhooks.any_validates(&self.server))
            || (self.agent.is_some() && self.server.policies.any_validates(&self.server, &self.target.resource))
    }

    fn review_of(&self, object: Option<&dyn Object>, old: Option<&dyn Object>) -> Result<Review> {
        let action = match (object, old) {
            (Some(_), None) => Action::Create,
            (Some(_), Some(_)) => Action::Update,
            (None, _) => Action::Delete,
        };
        let name = old.or(object).and_then(|object| object.meta().name.clone()).unwrap_or_default();
        let show = |object: Option<&dyn Object>| object.map_or(Ok(Value::Null), |object| self.shown(object));
        Ok(self.review(action, name, show(object)?, show(old)?))
    }

    fn review(&self, action: Action, name: String, object: Value, old: Value) -> Review {
        let mut options = json!({"kind": format!("{action:?}Options"), "apiVersion": "meta.k8s.io/v1"});
        for field in ["fieldManager", "fieldValidation"] {
            self.query.text(field).inspect(|text| options[field] = json!(text));
        }
        if self.options.dry_run {
            options["dryRun"] = json!(["All"]);
        }
        Review {
            resource: self.target.resource.clone(),
            subresource: self.target.subresource.map_or("", Subresource::name),
            namespace: self.target.namespace.clone(),
            user: self.user.clone(),
            dry_run: self.options.dry_run,
            options: if action == Action::Connect { Value::Null } else { options },
            action,
            name,
            object,
            old,
        }
    }

    /// The object as the client would see it.
    fn shown(&self, object: &dyn Object) -> Result<Value> {
        if self.target.subresource == Some(Subresource::Scale) {
            return self.scale_of(object);
        }
        let resource = &self.target.resource;
        Ok(serde_json::from_slice(&resource.present(&resource.storage.encode(object)?)?)?)
    }

    fn read_back(&self, shown: &Value, object: &mut Box<dyn Object>) -> Result<()> {
        if self.target.subresource == Some(Subresource::Scale) {
            let normal = codec::normalize(shown.clone(), schema_of("autoscaling/v1", "Scale")?);
            let wanted = serde_json::from_value(normal.map_err(ApiError::internal)?.value)?;
            self.strategy().set_replicas(&mut **object, scale::replicas(&wanted));
            return Ok(());
        }
        let entries = object.meta_mut().managed_fields.take();
        *object = self.target.resource.read(shown.clone())?;
        self.accept_mutated_entries(object.meta_mut(), entries);
        self.place(object.meta_mut())
    }
}
