//! What a list or a watch sees of stored custom objects: each in the request's version, and only those that match.
//!
//! A definition's selectable fields are read here rather than kept in the store. They differ between versions, and a
//! change to the definition or to its defaults changes them with no write to the objects.

use std::sync::Arc;

use coracle_api::selector::FieldSelector;
use serde_json::Value;

use super::Call;
use crate::error::Result;
use crate::registry::Resource;
use crate::server::Server;
use crate::store::{Event, EventType, Filter, Stored};

/// For a built-in resource it changes nothing.
pub(super) struct Lens {
    custom: Option<(Arc<Server>, Arc<Resource>)>,
    fields: FieldSelector,
}

impl Call {
    /// The request's selectors, as the part that the store can answer and the part that it cannot.
    pub(super) fn filter_and_lens(&self) -> Result<(Filter, Lens)> {
        let (mut filter, resource) = (self.filter()?, &self.target.resource);
        if resource.custom.is_none() {
            return Ok((filter, Lens { custom: None, fields: FieldSelector::default() }));
        }
        let (known, own): (Vec<_>, Vec<_>) =
            filter.fields.requirements().iter().cloned().partition(|wanted| wanted.field.starts_with("metadata."));
        filter.fields = known.into_iter().collect();
        Ok((filter, Lens { custom: Some((self.server.clone(), resource.clone())), fields: own.into_iter().collect() }))
    }
}

impl Lens {
    pub fn has_selectors(&self) -> bool {
        !self.fields.is_empty()
    }

    pub async fn objects(&self, mut objects: Vec<Arc<Stored>>) -> Result<Vec<Arc<Stored>>> {
        if let Some((server, resource)) = &self.custom
            && let Some(custom) = &resource.custom
        {
            custom.present(server, &mut objects).await?;
            objects.retain(|object| self.matches(object));
        }
        Ok(objects)
    }

    /// An object that starts or stops matching is added or deleted, as far as the watcher knows.
    pub async fn event(&self, mut event: Event) -> Result<Option<Event>> {
        if self.custom.is_none() {
            return Ok(Some(event));
        }
        let after = self.objects(Vec::from_iter(event.after.take())).await?.pop();
        let before = match event.before.take() {
            Some(before) if after.is_none() || self.has_selectors() => self.objects(vec![before]).await?.pop(),
            before => before,
        };
        (event.event_type, event.json) = match (before, after) {
            (None, None) => return Ok(None),
            (None, Some(after)) => (EventType::Added, after.json().clone()),
            (Some(_), Some(after)) => (EventType::Modified, after.json().clone()),
            (Some(before), None) => (EventType::Deleted, before.encoded.at(event.revision).json().clone()),
        };
        Ok(Some(event))
    }

    /// Resolves when the resource's definition has changed or gone.
    pub async fn outdated(&self) {
        match self.custom.as_ref().and_then(|(_, resource)| resource.custom.as_ref()) {
            Some(custom) => custom.family.retired.cancelled().await,
            None => std::future::pending().await,
        }
    }

    fn matches(&self, object: &Stored) -> bool {
        if self.fields.is_empty() {
            return true;
        }
        let object: Value = serde_json::from_slice(object.json()).unwrap_or_default();
        self.fields.matches_with(|path| match path.split('.').fold(&object, |value, name| &value[name]) {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        })
    }
}
