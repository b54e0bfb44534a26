//! `events.k8s.io/v1`: the stored events under other field names, with stricter rules for writing them.

use std::sync::Arc;

use coracle_api::ObjectExt;
use k8s_openapi::api::core::v1::Event;
use serde_json::Value;

use crate::kinds::typed::Typed;
use crate::kinds::zero::Text;
use crate::kinds::{Kind, View};
use crate::openapi;
use crate::validation::{Field, syntax};

/// Each field whose name differs: here, then in core/v1.
const RENAMED: [(&str, &str); 7] = [
    ("regarding", "involvedObject"),
    ("note", "message"),
    ("reportingController", "reportingComponent"),
    ("deprecatedSource", "source"),
    ("deprecatedFirstTimestamp", "firstTimestamp"),
    ("deprecatedLastTimestamp", "lastTimestamp"),
    ("deprecatedCount", "count"),
];

const STORED_FIELDS: &[(&str, &str)] = &[
    ("regarding.kind", "involvedObject.kind"),
    ("regarding.namespace", "involvedObject.namespace"),
    ("regarding.name", "involvedObject.name"),
    ("regarding.uid", "involvedObject.uid"),
    ("regarding.apiVersion", "involvedObject.apiVersion"),
    ("regarding.resourceVersion", "involvedObject.resourceVersion"),
    ("regarding.fieldPath", "involvedObject.fieldPath"),
    ("reason", "reason"),
    ("reportingController", "reportingComponent"),
    ("type", "type"),
];

pub fn kind() -> Kind {
    Kind {
        group: "events.k8s.io".into(),
        view: Some(View { stored_group: "", stored_plural: "events", from_stored, stored_fields: STORED_FIELDS }),
        describe: openapi::describe::<k8s_openapi::api::events::v1::Event>,
        strategy: Arc::new(Typed { translate: to_stored, validate_more: validate }),
        ..super::kind()
    }
}

fn to_stored(event: &mut Value) {
    convert(event, "v1", RENAMED);
}

fn from_stored(mut event: Value) -> Value {
    convert(&mut event, "events.k8s.io/v1", RENAMED.map(|(here, stored)| (stored, here)));
    event
}

fn convert(event: &mut Value, api_version: &str, renames: [(&str, &str); 7]) {
    let Some(fields) = event.as_object_mut() else { return };
    fields.insert("apiVersion".into(), api_version.into());
    for (from, to) in renames {
        if let Some(value) = fields.remove(from) {
            fields.insert(to.into(), value);
        }
    }
}

fn validate(event: &Event, old: Option<&Event>, at: Field) {
    if let Some(series) = event.series.as_ref().filter(|_| old.is_none_or(|old| old.series != event.series)) {
        if series.count.unwrap_or(0) < 2 {
            at.child("series.count").invalid("", "should be at least 2");
        }
        // Decoding fills a missing time in as the year 1.
        if series.last_observed_time.as_ref().is_none_or(|time| time.0.as_second() < 0) {
            at.child("series.lastObservedTime").required("");
        }
    }
    match old {
        None => validate_new(event, at),
        Some(old) => validate_only_series_changed(event, old, at),
    }
}

fn validate_new(event: &Event, at: Field) {
    at.child("metadata.name").follows(event.name(), syntax::dns_subdomain);
    if event.event_time.is_none() {
        at.child("eventTime").required("");
    }
    if !matches!(event.type_.text(), "Normal" | "Warning") {
        at.child("type").invalid("", format!("has invalid value: {}", event.type_.text()));
    }
    let deprecated = [
        ("firstTimestamp", event.first_timestamp.is_some()),
        ("lastTimestamp", event.last_timestamp.is_some()),
        ("count", event.count.is_some()),
        ("source", event.source.as_ref().is_some_and(|source| *source != Default::default())),
    ];
    for (name, _) in deprecated.iter().filter(|(_, is_set)| *is_set) {
        at.child(name).invalid("", "needs to be unset");
    }
}

fn validate_only_series_changed(event: &Event, old: &Event, at: Field) {
    at.child("involvedObject").immutable(&event.involved_object, &old.involved_object);
    at.child("reason").immutable(event.reason.text(), old.reason.text());
    at.child("message").immutable(event.message.text(), old.message.text());
    at.child("source").immutable(&event.source, &old.source);
    at.child("firstTimestamp").immutable(&event.first_timestamp, &old.first_timestamp);
    at.child("lastTimestamp").immutable(&event.last_timestamp, &old.last_timestamp);
    at.child("count").immutable(event.count, old.count);
    at.child("type").immutable(event.type_.text(), old.type_.text());
    at.child("eventTime").immutable(&event.event_time, &old.event_time);
    at.child("action").immutable(event.action.text(), old.action.text());
    at.child("related").immutable(&event.related, &old.related);
    at.child("reportingController").immutable(event.reporting_component.text(), old.reporting_component.text());
    at.child("reportingInstance").immutable(event.reporting_instance.text(), old.reporting_instance.text());
}
