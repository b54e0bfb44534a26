//! Writes objects, lists and bookmarks of one resource in one form.

use std::io::Write;
use std::sync::Arc;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use coracle_api::ObjectExt;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::accept::{Accepted, Form};
use crate::codec;
use crate::error::{ApiError, Result};
use crate::kinds::Printer;
use crate::registry::Resource;
use crate::store::Revision;

/// A long list is sent in pieces of about this size, so that it is never in memory whole.
const PIECE_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub struct Renderer {
    resource: Arc<Resource>,
    accepted: Accepted,
    /// How much of its object a Table's row carries, if anything.
    row_object: Option<Form>,
}

#[derive(Deserialize)]
struct Outline<'a> {
    #[serde(borrow)]
    metadata: &'a RawValue,
}

impl Renderer {
    pub fn new(resource: Arc<Resource>, accepted: Accepted, include_object: Option<&str>) -> Result<Self> {
        let row_object = match include_object {
            None | Some("Metadata") => Some(Form::Metadata),
            Some("Object") => Some(Form::Whole),
            Some("None") => None,
            Some(other) => return Err(ApiError::bad_request(format!("unrecognized includeObject value: {other:?}"))),
        };
        Ok(Self { resource, accepted, row_object })
    }

    /// Answers with one stored object.
    pub fn object(&self, stored: &Bytes) -> Result<Response> {
        self.refuse_list_form()?;
        self.encoded(self.object_json(stored, true)?)
    }

    fn refuse_list_form(&self) -> Result<()> {
        let why = "you requested PartialObjectMetadataList, but the requested object is not a list";
        if self.accepted.form == Form::MetadataList { Err(ApiError::not_acceptable(why)) } else { Ok(()) }
    }

    /// Answers with something that has only one form, such as a Status.
    pub fn plain(&self, value: &impl Serialize) -> Result<Response> {
        self.encoded(serde_json::to_vec(value)?.into())
    }

    /// Answers with a subresource that is of another kind, such as a Scale, and so has a Table of its own.
    pub fn subresource<K: ObjectExt + DeserializeOwned>(
        &self,
        object: &Value,
        printers: &[Printer<K>],
    ) -> Result<Response> {
        self.refuse_list_form()?;
        let (version, metadata) = (self.accepted.meta_version, &object["metadata"]);
        let in_form = |form| match form {
            Form::Whole => object.clone(),
            _ => json!({"kind": "PartialObjectMetadata", "apiVersion": version, "metadata": metadata}),
        };
        if self.accepted.form != Form::Table {
            return self.plain(&in_form(self.accepted.form));
        }
        let (typed, now) = (K::deserialize(object)?, Timestamp::now());
        let columns: Vec<_> = printers.iter().map(Printer::definition).collect();
        let cells: Vec<_> = printers.iter().map(|printer| (printer.cell)(&typed, now)).collect();
        self.plain(&json!({
            "kind": "Table", "apiVersion": version, "metadata": {"resourceVersion": metadata["resourceVersion"]},
            "columnDefinitions": columns, "rows": [{"cells": cells, "object": self.row_object.map(in_form)}],
        }))
    }

    /// One stored object in JSON. In a watch, only the first Table needs to come `with_columns`.
    pub fn object_json(&self, stored: &Bytes, with_columns: bool) -> Result<Bytes> {
        let mut out = Vec::new();
        match self.accepted.form {
            Form::Whole => return self.resource.present(stored),
            Form::Metadata | Form::MetadataList => self.write_metadata(&mut out, stored)?,
            Form::Table => {
                let metadata: ListMeta =
                    serde_json::from_str(serde_json::from_slice::<Outline>(stored)?.metadata.get())?;
                self.open_list(&mut out, &metadata, with_columns)?;
                self.write_row(&mut out, stored)?;
                out.extend_from_slice(b"]}");
            }
        }
        Ok(out.into())
    }

    /// The object of a BOOKMARK event: nothing but a resourceVersion.
    pub fn bookmark(&self, revision: Revision, ends_initial_events: bool) -> Result<Vec<u8>> {
        let mut metadata = json!({"resourceVersion": revision.to_string()});
        if ends_initial_events {
            metadata["annotations"] = json!({"k8s.io/initial-events-end": "true"});
        }
        let (kind, api_version) = match self.accepted.form {
            Form::Whole => (self.resource.kind.kind.as_str(), self.resource.api_version.as_str()),
            Form::Metadata | Form::MetadataList => ("PartialObjectMetadata", self.accepted.meta_version),
            Form::Table => ("Table", self.accepted.meta_version),
        };
        Ok(serde_json::to_vec(&json!({"kind": kind, "apiVersion": api_version, "metadata": metadata}))?)
    }

    pub fn list(&self, metadata: &ListMeta, items: Vec<Bytes>) -> Result<Response> {
        if self.accepted.form == Form::Metadata {
            return Err(ApiError::not_acceptable(
                "you requested PartialObjectMetadata, but the requested object is a list",
            ));
        }
        let mut first = Vec::new();
        self.open_list(&mut first, metadata, true)?;
        let mut items = items.into_iter();
        self.fill(&mut first, &mut items, if self.accepted.yaml { usize::MAX } else { PIECE_BYTES })?;
        if items.len() == 0 {
            return self.encoded(first.into());
        }
        let renderer = self.clone();
        let rest = std::iter::from_fn(move || {
            let mut piece = Vec::new();
            (items.len() > 0).then(|| renderer.fill(&mut piece, &mut items, PIECE_BYTES).map(|()| piece))
        });
        Ok(super::json(Body::from_stream(tokio_stream::iter(std::iter::once(Ok(first)).chain(rest)))))
    }

    fn encoded(&self, json: Bytes) -> Result<Response> {
        if !self.accepted.yaml {
            return Ok(super::json(json));
        }
        Ok(super::with_type("application/yaml", codec::json_to_yaml(&json).map_err(ApiError::internal)?))
    }

    /// Writes a list up to its first item.
    fn open_list(&self, out: &mut Vec<u8>, metadata: &ListMeta, with_columns: bool) -> Result<()> {
        let (kind, api_version) = match self.accepted.form {
            Form::Whole => (self.resource.list_kind(), self.resource.api_version.as_str()),
            Form::Metadata | Form::MetadataList => ("PartialObjectMetadataList".to_owned(), self.accepted.meta_version),
            Form::Table => ("Table".to_owned(), self.accepted.meta_version),
        };
        open_object(out, &kind, api_version);
        serde_json::to_writer(&mut *out, metadata)?;
        if self.accepted.form == Form::Table {
            out.extend_from_slice(br#","columnDefinitions":"#);
            serde_json::to_writer(&mut *out, &with_columns.then_some(&self.resource.kind.columns))?;
            out.extend_from_slice(br#","rows":["#);
        } else {
            out.extend_from_slice(br#","items":["#);
        }
        Ok(())
    }

    /// Writes items until `out` is `size` bytes long, and closes the list after the last.
    fn fill(&self, out: &mut Vec<u8>, items: &mut impl ExactSizeIterator<Item = Bytes>, size: usize) -> Result<()> {
        // As upstream, the items of a list do not repeat the kind that the list already gives, unless they are custom.
        let repeated = match self.resource.custom {
            Some(_) => "{".to_owned(),
            None => format!(r#"{{"kind":"{}","apiVersion":"{}","#, self.resource.kind.kind, self.resource.api_version),
        };
        while let Some(stored) = items.next() {
            match self.accepted.form {
                Form::Whole => {
                    let json = self.resource.present(&stored)?;
                    out.push(b'{');
                    out.extend_from_slice(json.strip_prefix(repeated.as_bytes()).unwrap_or(&json[1..]));
                }
                Form::Metadata | Form::MetadataList => self.write_metadata(out, &stored)?,
                Form::Table => self.write_row(out, &stored)?,
            }
            if items.len() > 0 {
                out.push(b',');
                if out.len() >= size {
                    return Ok(());
                }
            }
        }
        out.extend_from_slice(b"]}");
        Ok(())
    }

    fn write_metadata(&self, out: &mut Vec<u8>, stored: &[u8]) -> Result<()> {
        open_object(out, "PartialObjectMetadata", self.accepted.meta_version);
        out.extend_from_slice(serde_json::from_slice::<Outline>(stored)?.metadata.get().as_bytes());
        out.push(b'}');
        Ok(())
    }

    fn write_row(&self, out: &mut Vec<u8>, stored: &Bytes) -> Result<()> {
        let strategy = &self.resource.kind.strategy;
        out.extend_from_slice(br#"{"cells":"#);
        serde_json::to_writer(&mut *out, &strategy.cells(&*self.resource.storage.load(stored)?, Timestamp::now()))?;
        out.extend_from_slice(br#","object":"#);
        match self.row_object {
            None => out.extend_from_slice(b"null"),
            Some(Form::Whole) => out.extend_from_slice(&self.resource.present(stored)?),
            Some(_) => self.write_metadata(out, stored)?,
        }
        out.push(b'}');
        Ok(())
    }
}

/// Writes an object up to the value of its `metadata`. Kinds and versions are names that need no escaping.
fn open_object(out: &mut Vec<u8>, kind: &str, api_version: &str) {
    write!(out, r#"{{"kind":"{kind}","apiVersion":"{api_version}","metadata":"#).expect("a Vec takes any write");
}
