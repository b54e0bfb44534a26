//! Events, which are stored in their core/v1 form and also served as `events.k8s.io/v1`.

mod events_group;

use coracle_api::{ObjectExt, age};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;

pub use events_group::kind as events_group_kind;

use super::Kind;
use super::table::Printer;
use super::typed::{Rules, Selectable};
use super::zero::Text;
use crate::validation::Field;
use crate::validation::syntax::{self, Rule};

pub fn kind() -> Kind {
    Kind { short_names: vec!["ev".into()], create_on_update: true, expires: true, ..Kind::of::<Event>() }
}

impl Rules for Event {
    const NAME: Rule = syntax::path_segment;
    const FINALIZERS_NEED_DOMAIN: bool = false;
    const FIELDS: &'static [Selectable<Self>] = &[
        ("involvedObject.kind", |event| event.involved_object.kind.text().into()),
        ("involvedObject.namespace", |event| event.involved_object.namespace.text().into()),
        ("involvedObject.name", |event| event.involved_object.name.text().into()),
        ("involvedObject.uid", |event| event.involved_object.uid.text().into()),
        ("involvedObject.apiVersion", |event| event.involved_object.api_version.text().into()),
        ("involvedObject.resourceVersion", |event| event.involved_object.resource_version.text().into()),
        ("involvedObject.fieldPath", |event| event.involved_object.field_path.text().into()),
        ("reason", |event| event.reason.text().into()),
        ("reportingComponent", |event| event.reporting_component.text().into()),
        ("source", |event| component(event).into()),
        ("type", |event| event.type_.text().into()),
    ];
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::text("Last Seen", "The time since it last happened.", |event, now| ago(last_seen(event), now).into()),
        Printer::<Self>::text("Type", "Normal or Warning.", |event, _| event.type_.text().into()),
        Printer::<Self>::text("Reason", "What happened, in a word.", |event, _| event.reason.text().into()),
        Printer::text("Object", "What it happened to.", |event, _| subject(event).into()),
        Printer::<Self>::text("Subobject", "The part of the object.", |event, _| {
            event.involved_object.field_path.text().into()
        })
        .wide(),
        Printer::text("Source", "Who reported it.", |event, _| source(event).into()).wide(),
        Printer::<Self>::text("Message", "What happened, in full.", |event, _| event.message.text().trim().into()),
        Printer::text("First Seen", "The time since it first happened.", |event, now| {
            ago(first_seen(event), now).into()
        })
        .wide(),
        Printer::text("Count", "How often it has happened.", |event, _| count(event).into()).wide(),
        Printer::NAME.wide(),
    ];

    fn set_defaults(&mut self) {
        self.source.get_or_insert_default();
    }

    fn validate(&self, at: Field) {
        let subject_namespace = self.involved_object.namespace.text();
        let is_in_place = match (subject_namespace, self.event_time.is_some()) {
            ("", false) => self.namespace() == "default",
            ("", true) => matches!(self.namespace(), "default" | "kube-system"),
            (namespace, false) => self.namespace() == namespace,
            (_, true) => true,
        };
        if !is_in_place {
            at.child("involvedObject.namespace").invalid(subject_namespace, "does not match event.namespace");
        }
        // Only reporters of the newer style set eventTime, and more is asked of them.
        if self.event_time.is_none() {
            return;
        }
        at.child("reportingComponent").present(self.reporting_component.text());
        at.child("reportingComponent").follows(self.reporting_component.text(), syntax::qualified_name);
        let limit = |name, text: &str, limit: usize| {
            if text.len() > limit {
                at.child(name).invalid("", format!("can have at most {limit} characters"));
            }
        };
        for (name, value) in
            [("reportingInstance", &self.reporting_instance), ("action", &self.action), ("reason", &self.reason)]
        {
            at.child(name).present(value.text());
            limit(name, value.text(), 128);
        }
        limit("message", self.message.text(), 1024);
    }
}

fn ago(then: Option<Timestamp>, now: Timestamp) -> String {
    then.map_or_else(|| "<unknown>".into(), |then| age::since(then, now))
}

fn first_seen(event: &Event) -> Option<Timestamp> {
    event.first_timestamp.as_ref().map(|time| time.0).or(event.event_time.as_ref().map(|time| time.0))
}

fn last_seen(event: &Event) -> Option<Timestamp> {
    match &event.series {
        Some(series) => series.last_observed_time.as_ref().map(|time| time.0),
        None => event.last_timestamp.as_ref().map(|time| time.0).or(first_seen(event)),
    }
}

fn count(event: &Event) -> i32 {
    event.series.as_ref().map_or(event.count, |series| series.count).unwrap_or(1)
}

fn subject(event: &Event) -> String {
    let kind = event.involved_object.kind.text().to_lowercase();
    match event.involved_object.name.text() {
        "" => kind,
        name => format!("{kind}/{name}"),
    }
}

fn component(event: &Event) -> &str {
    event.source.as_ref().and_then(|source| source.component.as_deref()).unwrap_or(event.reporting_component.text())
}

fn source(event: &Event) -> String {
    match event.source.as_ref().and_then(|source| source.host.as_deref()).unwrap_or(event.reporting_instance.text()) {
        "" => component(event).into(),
        host => format!("{}, {host}", component(event)),
    }
}
