//! Deleting an object, or every object that a selector matches.

use axum::response::Response;
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, ObjectMeta, Preconditions, Status, StatusDetails};

use super::body::{Body, schema_of};
use super::deletion::{self, Step};
use super::query::check_dry_run;
use super::{Call, with_status};
use crate::codec;
use crate::error::{ApiError, Result, Subject, ensure_valid};
use crate::kinds::Object;
use crate::store::Key;
use crate::validation::FieldError;

/// How many of a collection's deletes are in flight, and so can share a sync.
const CONCURRENT_DELETES: usize = 128;
const POLICIES: [&str; 3] = ["Foreground", "Background", "Orphan"];

pub(super) struct Deleted {
    json: Bytes,
    uid: Option<String>,
    gone: bool,
}

impl Call {
    pub(super) async fn delete(&mut self, body: &Body) -> Result<Response> {
        let options = self.delete_options(body)?;
        let Deleted { json, uid, gone } = self.delete_one(&self.key(), &options).await?;
        if gone && !self.target.resource.kind.delete_returns_object {
            let details = Some(StatusDetails { uid, ..self.subject().details() });
            return self.renderer.plain(&Status { status: Some("Success".into()), details, ..Default::default() });
        }
        // Upstream keeps 202 for this one case, since older clients took anything but 200 for a failure.
        let code =
            if !gone && options.orphan_dependents == Some(false) { StatusCode::ACCEPTED } else { StatusCode::OK };
        Ok(with_status(code, self.renderer.object(&json)?))
    }

    pub(super) async fn delete_collection(&mut self, body: &Body) -> Result<Response> {
        let options = self.delete_options(body)?;
        let page = self.page().await?;
        self.delete_each(page.items.iter().map(|stored| stored.key.clone()).collect(), &options).await?;
        self.page_response(&page)
    }

    pub(super) async fn delete_each(&self, keys: Vec<Key>, options: &DeleteOptions) -> Result<()> {
        let delete = |key| async move {
            match self.delete_one(&key, options).await {
                Err(error) if error.code != StatusCode::NOT_FOUND => Err(error),
                _ => Ok(()),
            }
        };
        // Every delete runs to its end, even after one has failed.
        let outcomes: Vec<_> = stream::iter(keys).map(delete).buffer_unordered(CONCURRENT_DELETES).collect().await;
        outcomes.into_iter().collect()
    }

    async fn delete_one(&self, key: &Key, options: &DeleteOptions) -> Result<Deleted> {
        let resource = &self.target.resource;
        if let Some(why) = (resource.kind.why_undeletable)(key.name()) {
            return Err(ApiError::forbidden(resource.subject(key.name()), why));
        }
        // Before any lock, so that a slow webhook holds up nobody else.
        let vetted = self.fetch(key).await?;
        self.vet_deletion(&vetted, options).await?;
        let _no_creates = self.close_namespace(key).await;
        let _turn = self.server.store.turn(key).await;
        if self.current(key)?.revision != vetted.revision {
            self.vet_deletion(&*self.fetch(key).await?, options).await?;
        }
        self.delete_in_turn(key, options, |_| {}).await
    }

    /// The caller holds the object's turn. What `explain` changes is stored with the mark of deletion.
    pub(super) async fn delete_in_turn(
        &self,
        key: &Key,
        options: &DeleteOptions,
        explain: impl Fn(&mut dyn Object),
    ) -> Result<Deleted> {
        let resource = &self.target.resource;
        let mut preconditions = options.preconditions.clone().unwrap_or_default();
        loop {
            let current = self.fetch(key).await?;
            let mut object = resource.storage.load(current.json())?;
            self.check_preconditions(&preconditions, object.meta())?;
            self.guard(None, Some(&*object))?;
            explain(&mut *object);
            let uid = object.meta().uid.clone();

            let step = deletion::plan(&resource.kind, &mut *object, options, Timestamp::now());
            let committed = match step {
                Step::Remove => self.commit_removal(&current).await?,
                Step::Mark | Step::MarkAndRemove => self.commit_change(&current, &*object).await?,
            };
            match committed {
                Some(json) if step == Step::MarkAndRemove && !self.options.dry_run => {
                    if let Some(marked) = self.server.store.get(key).filter(|stored| *stored.json() == json)
                        && let Some(json) = self.commit_removal(&marked).await?
                    {
                        return Ok(Deleted { json, uid, gone: true });
                    }
                    // Another write came between. The next round removes it, if it is still the same object.
                    preconditions = Preconditions { uid, resource_version: None };
                }
                Some(json) => return Ok(Deleted { json, uid, gone: step != Step::Mark }),
                None => {}
            }
        }
    }

    /// The options are in the body or, if there is none, in the query.
    fn delete_options(&mut self, body: &Body) -> Result<DeleteOptions> {
        let options = if body.bytes.is_empty() {
            let text = |name| self.query.text(name).map(str::to_owned);
            DeleteOptions {
                grace_period_seconds: self.query.integer("gracePeriodSeconds")?,
                orphan_dependents: self.query.flag("orphanDependents"),
                propagation_policy: text("propagationPolicy"),
                preconditions: Some(Preconditions { uid: text("uid"), resource_version: None }),
                ..Default::default()
            }
        } else {
            let schema = schema_of("meta.k8s.io/v1", "DeleteOptions")?;
            let decoded = codec::decode(&body.bytes, body.format()?, schema).map_err(ApiError::bad_request)?;
            // Any API group may carry the options, so only the kind is checked.
            if let Some(kind) = decoded.value["kind"].as_str().filter(|kind| *kind != "DeleteOptions") {
                return Err(ApiError::bad_request(format!("the body of a delete must be DeleteOptions, not {kind}")));
            }
            serde_json::from_value(decoded.value).map_err(ApiError::bad_request)?
        };
        self.accept_delete_options(options)
    }

    pub(super) fn accept_delete_options(&mut self, mut options: DeleteOptions) -> Result<DeleteOptions> {
        // Wherever a client asks for a dry run, it must not get a real one.
        let dry_run = options.dry_run.get_or_insert_default();
        dry_run.extend(self.query.all("dryRun").map(str::to_owned));
        self.options.dry_run = !dry_run.is_empty();
        ensure_valid(Subject::options("DeleteOptions"), &validate(&options))?;
        if options.propagation_policy.is_none() && options.orphan_dependents.is_none() {
            self.warn(Vec::from_iter(self.target.resource.kind.default_delete_warning.map(str::to_owned)));
        }
        Ok(options)
    }

    pub(super) fn check_preconditions(&self, preconditions: &Preconditions, metadata: &ObjectMeta) -> Result<()> {
        let subject = self.target.resource.kind_subject(metadata.name.as_deref().unwrap_or_default());
        check(preconditions, metadata).map_err(|why| ApiError::conflict(subject, why))
    }
}

fn validate(options: &DeleteOptions) -> Vec<FieldError> {
    let mut errors = Vec::new();
    if let Some(policy) = &options.propagation_policy {
        if options.orphan_dependents.is_some() {
            let why = "orphanDependents and deletionPropagation cannot be both set";
            errors.push(FieldError::invalid("propagationPolicy", policy, why));
        }
        if !POLICIES.contains(&policy.as_str()) {
            errors.push(FieldError::not_supported("propagationPolicy", policy, &[&POLICIES[..], &["nil"]].concat()));
        }
    }
    errors.extend(check_dry_run(options.dry_run.as_deref().unwrap_or_default()));
    errors
}

fn check(preconditions: &Preconditions, metadata: &ObjectMeta) -> Result<(), String> {
    let checks = [
        ("UID", &preconditions.uid, &metadata.uid, "deleted and then recreated"),
        ("ResourceVersion", &preconditions.resource_version, &metadata.resource_version, "modified"),
    ];
    for (field, wanted, actual, fate) in checks {
        let actual = actual.as_deref().unwrap_or_default();
        if let Some(wanted) = wanted.as_ref().filter(|wanted| *wanted != actual) {
            return Err(format!(
                "the {field} in the precondition ({wanted}) does not match the {field} in record ({actual}). \
                 The object might have been {fate}"
            ));
        }
    }
    Ok(())
}
