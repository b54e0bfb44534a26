//! Listing objects. Every page of a list comes from the snapshot that its first page came from.

use std::sync::Arc;

use axum::response::Response;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde::{Deserialize, Serialize};

use super::Call;
use super::selection::check_list_options;
use crate::error::{ApiError, Result};
use crate::store::{Key, Revision, Snapshot, StoreError, Stored};

pub(super) struct Page {
    metadata: ListMeta,
    pub items: Vec<Arc<Stored>>,
}

/// What a continue token holds.
#[derive(Serialize, Deserialize)]
struct Position {
    /// Without one, the list goes on in the newest state.
    revision: Option<Revision>,
    /// The key of the last object that was sent.
    after: String,
    /// How many objects follow it, if known, so that no later page has to count them again.
    remaining: Option<usize>,
}

impl Position {
    fn parse(token: &str) -> Result<Self> {
        let position = BASE64_URL_SAFE_NO_PAD.decode(token).ok().and_then(|json| serde_json::from_slice(&json).ok());
        position.ok_or_else(|| ApiError::bad_request("invalid continue token: continue key is not valid"))
    }

    fn token(&self) -> Result<String> {
        Ok(BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(self)?))
    }
}

impl Call {
    pub(super) async fn list(&self) -> Result<Response> {
        self.page_response(&self.page().await?)
    }

    pub(super) fn page_response(&self, page: &Page) -> Result<Response> {
        self.renderer.list(&page.metadata, page.items.iter().map(|stored| stored.json().clone()).collect())
    }

    pub(super) async fn page(&self) -> Result<Page> {
        check_list_options(&self.query)?;
        let (filter, lens) = self.filter_and_lens()?;
        let limit =
            self.query.integer("limit")?.and_then(|limit| usize::try_from(limit).ok()).filter(|&limit| limit > 0);
        let position = self.query.text("continue").map(Position::parse).transpose()?;
        let snapshot = match &position {
            Some(position) => self.resume(position).await?,
            None => self.first_snapshot(limit.is_some()).await?,
        };

        let mut after = position.as_ref().map(|position| Key::from(position.after.as_str()));
        let mut items = Vec::new();
        // A second round finds something only if the lens has left some out.
        while let room @ 1.. = limit.unwrap_or(usize::MAX) - items.len() {
            let found: Vec<_> = snapshot.select(&filter, after.clone()).take(room).cloned().collect();
            let Some(last) = found.last() else { break };
            after = Some(last.key.clone());
            items.extend(lens.objects(found).await?);
        }
        let mut matching = snapshot.select(&filter, after).peekable();
        let mut metadata = ListMeta { resource_version: Some(snapshot.revision.to_string()), ..Default::default() };
        if let (Some(last), Some(_)) = (items.last(), matching.peek()) {
            self.server.store.pin(&snapshot);
            let counted = position.and_then(|position| position.remaining?.checked_sub(items.len()));
            let remaining =
                (!filter.has_selectors() && !lens.has_selectors()).then(|| counted.unwrap_or_else(|| matching.count()));
            let next = Position { revision: Some(snapshot.revision), after: last.key.to_string(), remaining };
            metadata.continue_ = Some(next.token()?);
            metadata.remaining_item_count = remaining.and_then(|remaining| remaining.try_into().ok());
        }
        Ok(Page { metadata, items })
    }

    async fn first_snapshot(&self, paged: bool) -> Result<Snapshot> {
        let (store, resource) = (&self.server.store, &self.target.resource.storage.name);
        let Some(revision) = self.query.revision()? else { return Ok(store.snapshot(resource)) };
        store.reach(revision).await?;
        // From before `resourceVersionMatch` existed, a version together with a limit means exactly that version.
        let exact = self.query.text("resourceVersionMatch").map_or(paged, |rule| rule == "Exact");
        Ok(if exact { store.snapshot_at(resource, revision)? } else { store.snapshot(resource) })
    }

    async fn resume(&self, position: &Position) -> Result<Snapshot> {
        let (store, resource) = (&self.server.store, &self.target.resource.storage.name);
        if self.query.revision()?.is_some() {
            return Err(ApiError::bad_request("specifying resource version is not allowed when using continue"));
        }
        let Some(revision) = position.revision else { return Ok(store.snapshot(resource)) };
        store.reach(revision).await?;
        match store.snapshot_at(resource, revision) {
            Err(StoreError::Expired { .. }) => {
                let inconsistent = Position { revision: None, after: position.after.clone(), remaining: None };
                let why = "The provided continue parameter is too old to display a consistent list result. List again \
                           without it, or use the token in this answer to get the remaining objects as they are now.";
                Err(ApiError::expired(why).continue_with(inconsistent.token()?))
            }
            snapshot => Ok(snapshot?),
        }
    }
}
