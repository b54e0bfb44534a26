//! The form that an object's entries have while a request works on it: each `fieldsV1` is a string that holds its JSON.
//! As trees they would double the cost of every decode, copy and encode. [`crate::codec::encode`] writes either form.

use std::borrow::Cow;

use coracle_api::managed_fields;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry, Time};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored<'a> {
    manager: Option<String>,
    operation: Option<String>,
    api_version: Option<String>,
    time: Option<Time>,
    fields_type: Option<String>,
    #[serde(borrow)]
    fields_v1: Option<&'a RawValue>,
    subresource: Option<String>,
}

/// A stored object without its entries, and those entries.
pub fn split(json: &[u8]) -> (Cow<'_, [u8]>, Option<Vec<ManagedFieldsEntry>>) {
    let (rest, entries) = managed_fields::split(json);
    (rest, entries.and_then(read))
}

/// Gives an object's entries their usual form, for somebody outside the server.
pub fn unpack(object: &mut Value) {
    let entries = object.pointer_mut("/metadata/managedFields").and_then(Value::as_array_mut);
    for fields in entries.into_iter().flatten().filter_map(|entry| entry.get_mut("fieldsV1")) {
        if let Some(tree) = fields.as_str().and_then(|text| serde_json::from_str(text).ok()) {
            *fields = tree;
        }
    }
}

/// Whether a write from one stored object to the other would do nothing but move the times of entries.
pub fn differ_only_in_times(old: &[u8], new: &[u8]) -> bool {
    let timeless = |json: &[u8]| {
        let mut entries = read(json).unwrap_or_default();
        entries.iter_mut().for_each(|entry| entry.time = None);
        entries
            .sort_by_cached_key(|it| [&it.manager, &it.operation, &it.api_version, &it.subresource].map(Clone::clone));
        entries
    };
    old.len() == new.len()
        && managed_fields::locate(old).is_some_and(|at| {
            let is_rest_equal = old[..at.start] == new[..at.start] && old[at.end..] == new[at.end..];
            is_rest_equal && timeless(&old[at.clone()]) == timeless(&new[at])
        })
}

fn read(json: &[u8]) -> Option<Vec<ManagedFieldsEntry>> {
    let pack = |Stored { manager, operation, api_version, time, fields_type, fields_v1, subresource }: Stored| {
        let fields_v1 = fields_v1.map(|fields| FieldsV1(fields.get().into()));
        ManagedFieldsEntry { api_version, fields_type, fields_v1, manager, operation, subresource, time }
    };
    Some(serde_json::from_slice::<Vec<Stored>>(json).ok()?.into_iter().map(pack).collect())
}
