//! Creating an object.

use axum::response::Response;
use bytes::Bytes;
use coracle_api::time;
use http::StatusCode;
use jiff::Timestamp;
use rand::seq::IndexedRandom;

use super::target::{PATH_SEGMENT_RULE, is_path_segment};
use super::{Call, with_status};
use crate::admission::admin_access;
use crate::error::{ApiError, Result, ensure_valid};
use crate::kinds::{Object, signing_request};
use crate::validation::FieldError;

/// No vowels, and no digits that pass for them, so that a generated name never spells a word.
const SUFFIX_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_LENGTH: usize = 5;
const MAX_GENERATED_LENGTH: usize = 63;
const NAME_ATTEMPTS: usize = 8;
/// Most kinds allow far less, but some set no bound of their own, and the store's keys need one.
const MAX_NAME_BYTES: usize = 1024;

impl Call {
    pub(super) async fn create(&self, mut object: Box<dyn Object>) -> Result<Response> {
        self.place(object.meta_mut())?;
        let metadata = object.meta_mut();
        if metadata.resource_version.take().is_some_and(|version| version != "0") {
            return Err(ApiError::internal("resourceVersion should not be set on objects to be created"));
        }
        self.drop_repeated_owners(metadata);
        let json = self.insert(object).await?;
        Ok(with_status(StatusCode::CREATED, self.renderer.object(&json)?))
    }

    /// Takes an object that has its namespace through admission and validation into the store.
    pub(super) async fn insert(&self, mut object: Box<dyn Object>) -> Result<Bytes> {
        let resource = &self.target.resource;
        let sent = object.meta().name.clone().or(object.meta().generate_name.clone()).unwrap_or_default();
        self.enter_namespace(&sent).await.map(drop)?;
        self.guard(Some(&*object), None)?;
        self.record_manager(&mut *object, None).await;
        let admit = |object: &mut dyn Object| {
            let admitted = self.server.admission.create(object, &*self.server);
            admitted.map_err(|why| ApiError::forbidden(resource.subject(&sent), why))
        };
        admit(&mut *object)?;
        self.mutate(&mut object, None, admit).await?;
        self.guard_grants(&*object, None)?;
        if let Some(request) = object.downcast_mut() {
            signing_request::name_requester(request, &self.user);
        }

        let metadata = object.meta_mut();
        metadata.uid = Some(uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string());
        metadata.creation_timestamp = Some(time::stamp(Timestamp::now()));
        (metadata.deletion_timestamp, metadata.deletion_grace_period_seconds, metadata.self_link) = (None, None, None);
        let prefix = metadata.generate_name.clone().filter(|_| metadata.name.is_none());
        if resource.kind.name_is_optional && prefix.is_none() && metadata.name.is_none() {
            metadata.name = metadata.uid.clone();
        }
        let mut name = metadata.name.clone().unwrap_or_default();
        let Some(prefix) = prefix else {
            return self.try_insert(&name, object).await?.ok_or_else(|| self.name_taken(&name));
        };
        for _ in 0..NAME_ATTEMPTS {
            name = generate_name(&prefix);
            // A copy, since preparing may derive other fields from the name.
            let mut candidate = object.boxed_clone();
            candidate.meta_mut().name = Some(name.clone());
            if let Some(json) = self.try_insert(&name, candidate).await? {
                return Ok(json);
            }
        }
        Err(self.name_taken(&name).retry_after(1))
    }

    /// `None` if the name is taken.
    async fn try_insert(&self, name: &str, mut object: Box<dyn Object>) -> Result<Option<Bytes>> {
        let resource = &self.target.resource;
        self.strategy().prepare_create(&mut *object);
        let _reserved = self.allocate(&mut *object, None)?;
        let mut errors = self.strategy().validate_create(&*object);
        errors.extend(admin_access::check(&*object, &self.server));
        if errors.is_empty() {
            errors.extend(check_addressable(name));
        }
        ensure_valid(resource.kind_subject(name), &errors)?;
        self.warn(self.strategy().warnings(&*object, None));
        (self.server.admission.check(&*object, None, &*self.server))
            .map_err(|why| ApiError::forbidden(resource.subject(name), why))?;
        self.vet(&*object, None).await?;
        // Only now for good, so that a slow webhook holds up no namespace's deletion.
        let entered = self.enter_namespace(name).await?;
        entered.iter().for_each(|(namespace, _)| self.presume_unchanged(namespace));
        let charge = self.charge(&*object, None).await?;
        let json = self.commit_new(resource.key(&self.target.namespace, name), &mut *object).await?;
        if json.is_some() {
            self.settle(charge).await;
        }
        Ok(json)
    }

    fn name_taken(&self, name: &str) -> ApiError {
        let resource = &self.target.resource;
        let holder = self.server.store.get(&resource.key(&self.target.namespace, name));
        let holder = holder.and_then(|stored| resource.storage.load(stored.json()).ok());
        let terminating = holder.is_some_and(|holder| holder.meta().deletion_timestamp.is_some());
        ApiError::already_exists(resource.subject(name), terminating)
    }
}

pub fn check_addressable(name: &str) -> Option<FieldError> {
    if name.len() > MAX_NAME_BYTES {
        return Some(FieldError::too_long("metadata.name", MAX_NAME_BYTES));
    }
    (!is_path_segment(name)).then(|| FieldError::invalid("metadata.name", name, PATH_SEGMENT_RULE))
}

pub fn generate_name(prefix: &str) -> String {
    let kept = &prefix[..prefix.floor_char_boundary(MAX_GENERATED_LENGTH - SUFFIX_LENGTH)];
    let suffix = (0..SUFFIX_LENGTH).filter_map(|_| SUFFIX_ALPHABET.choose(&mut rand::rng()).copied().map(char::from));
    kept.chars().chain(suffix).collect()
}
