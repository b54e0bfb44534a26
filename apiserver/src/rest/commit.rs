//! The last step of every write: into the store, unless it is a dry run or changes nothing.

use bytes::Bytes;
use coracle_model::ownership::packed;
use jiff::Timestamp;

use super::Call;
use super::body::MAX_BODY_BYTES;
use crate::error::{ApiError, Result};
use crate::journal::{Origin, Source};
use crate::kinds::Object;
use crate::store::{Draft, Key, Revision, StoreError, Stored, Terms};

/// What a commit gives: the object's JSON, or `None` if another write got there first and it must be tried again.
type Outcome = Result<Option<Bytes>>;

/// Room above the size limit for what a deletion adds, so that an object at the limit can still be deleted.
const DELETION_ALLOWANCE: usize = 4096;

impl Call {
    pub(super) async fn commit_new(&self, key: Key, object: &mut dyn Object) -> Outcome {
        let (mut custom, passage) = self.for_store(object, true).await?;
        let json = self.store_new(key, if let Some(custom) = &mut custom { custom } else { object }).await?;
        drop(passage);
        self.written(json).await
    }

    /// `current` is in the request's version, like `object`.
    pub(super) async fn commit_change(&self, current: &Stored, object: &dyn Object) -> Outcome {
        let (custom, passage) = self.for_store(object, false).await?;
        let json = match custom.map(|custom| (custom, self.server.store.get(&current.key))) {
            None => self.store_change(current, object).await?,
            // Against what is really stored, so that a write with no change still moves it to the storage version.
            Some((custom, Some(stored))) if stored.revision == current.revision => {
                self.store_change(&stored, &custom).await?
            }
            Some(_) => None,
        };
        drop(passage);
        self.written(json).await
    }

    async fn store_new(&self, key: Key, object: &mut dyn Object) -> Outcome {
        if self.options.dry_run {
            let taken = self.server.store.get(&key).is_some();
            return (!taken).then(|| self.target.resource.storage.encode(object)).transpose();
        }
        object.meta_mut().resource_version = Some("0".to_owned());
        let draft = self.draft(object);
        object.meta_mut().resource_version = None;
        let draft = draft?;
        let encoded = draft.encoded.clone();
        Ok(unless_raced(self.server.store.create(key, draft, self.terms()).await)?
            .map(|revision| encoded.at(revision).json().clone()))
    }

    async fn store_change(&self, current: &Stored, object: &dyn Object) -> Outcome {
        let draft = self.draft(object)?;
        let encoded = draft.encoded.clone();
        // What was applied can differ from what is stored only in spelling, as `0.5` does from `500m`.
        if packed::differ_only_in_times(current.json(), encoded.json()) {
            self.note_unchanged(current);
            return Ok(Some(current.json().clone()));
        }
        let revision = if self.options.dry_run || encoded.same_content(&current.encoded) {
            self.note_unchanged(current);
            Some(current.revision)
        } else {
            let terminating = object.meta().deletion_timestamp.is_some();
            unless_raced(self.server.store.replace(current, draft, terminating, self.terms()).await)?
        };
        Ok(revision.map(|revision| encoded.at(revision).json().clone()))
    }

    pub(super) async fn commit_removal(&self, current: &Stored) -> Outcome {
        if self.options.dry_run {
            return Ok(Some(current.json().clone()));
        }
        let revision = unless_raced(self.server.store.delete(current, self.terms()).await)?;
        Ok(revision.map(|revision| current.encoded.at(revision).json().clone()))
    }

    fn terms(&self) -> Terms {
        let receipt = Some(self.server.journal.receipt(&self.server, self.source()));
        Terms { premises: std::mem::take(&mut self.premises.lock()), receipt }
    }

    fn note_unchanged(&self, current: &Stored) {
        if let Some(stored) = self.server.store.get(&current.key).filter(|_| !self.options.dry_run) {
            self.server.journal.note_unchanged(&self.server, self.source(), stored);
        }
    }

    fn source(&self) -> Source {
        let origin = self.origin.clone().unwrap_or_else(Origin::server);
        Source { origin, resource: self.target.resource.clone(), subresource: self.target.subresource }
    }

    fn draft(&self, object: &dyn Object) -> Result<Draft> {
        let (resource, ttl) = (&self.target.resource, self.server.event_ttl);
        let expires = (resource.kind.expires && !ttl.is_zero()).then(|| Timestamp::now().checked_add(ttl).ok());
        let draft = resource.storage.draft(object, expires.flatten())?;
        // Patches could otherwise grow an object without bound, until no client could send it back.
        let allowance = if object.meta().deletion_timestamp.is_some() { DELETION_ALLOWANCE } else { 0 };
        if draft.encoded.json().len() > MAX_BODY_BYTES + allowance {
            if object.meta().managed_fields.is_some() && !self.options.applies {
                // A client that does not apply has no use for the entries, and must not be refused for their size.
                let mut bare = object.boxed_clone();
                bare.meta_mut().managed_fields = None;
                return self.draft(&*bare);
            }
            return Err(ApiError::too_large(format!("an object may take at most {MAX_BODY_BYTES} bytes as JSON")));
        }
        Ok(draft)
    }
}

fn unless_raced(outcome: Result<Revision, StoreError>) -> Result<Option<Revision>> {
    match outcome {
        Err(StoreError::Conflict) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}
