//! What is known of the cluster. Looking for a fact that is not known yet is also how a case asks for it.
//!
//! Each look-up gives `None` for what has not been read, whether it is still to come or was refused.

use std::any::{Any, TypeId};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use coracle_api::ObjectExt;
use coracle_component::client::{Error, List, PartialObject};
use coracle_component::kind::{Kind, Object};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use k8s_openapi::api::core::v1::{Event, Pod};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::answer::Unread;
use crate::explain::Subject;
use crate::explain::kinds::Kinds;
use crate::explain::origin::Origin;
use crate::target::Overview;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Query {
    Object {
        subject: Subject,
        metadata_only: bool,
    },
    /// An empty part admits everything.
    List {
        kind: Kind,
        namespace: String,
        labels: String,
        fields: String,
        metadata_only: bool,
    },
    Log {
        pod: Subject,
        container: String,
        previous: bool,
    },
}

impl Query {
    fn what(&self) -> String {
        match self {
            Self::Object { subject, .. } => subject.to_string(),
            Self::List { kind, namespace, .. } if !namespace.is_empty() => format!("{} in {namespace}", kind.plural),
            Self::List { kind, .. } if kind.namespaced => format!("{} in all namespaces", kind.plural),
            Self::List { kind, .. } => kind.plural.to_string(),
            Self::Log { pod, .. } => format!("the log of {pod}"),
        }
    }
}

type Fact = Box<dyn Any + Send + Sync>;
/// From a reply's body, or from none if there is no such object.
type Decoder = fn(Option<&[u8]>) -> serde_json::Result<Fact>;

pub struct Wish {
    pub query: Query,
    type_: TypeId,
    decode: Decoder,
}

pub struct Facts<'a> {
    pub kinds: &'a Kinds,
    pub origin: &'a Origin,
    pub now: Timestamp,
    /// This machine's.
    pub zone: TimeZone,
    /// What the supervisor says, if the cluster is running on this machine.
    pub overview: Option<Overview>,
    known: BTreeMap<(Query, TypeId), Result<Fact, String>>,
    wanted: Mutex<BTreeMap<(Query, TypeId), Decoder>>,
    unread: Mutex<BTreeSet<Unread>>,
    pub trail: Mutex<Trail>,
}

/// How far one run of the cases has gone.
#[derive(Default)]
pub struct Trail {
    /// From the subject to the object in hand.
    pub path: Vec<Subject>,
    pub examined: usize,
}

impl<'a> Facts<'a> {
    pub fn new(kinds: &'a Kinds, origin: &'a Origin, now: Timestamp) -> Self {
        let (known, wanted, unread, trail) = Default::default();
        Self { kinds, origin, now, zone: TimeZone::UTC, overview: None, known, wanted, unread, trail }
    }

    /// Ends a run of the cases. Returns what it asked for, and what it had to do without.
    pub fn end_run(&mut self) -> (Vec<Wish>, Vec<Unread>) {
        *self.trail.get_mut() = Trail::default();
        let wanted = std::mem::take(self.wanted.get_mut()).into_iter();
        let wishes = wanted.map(|((query, type_), decode)| Wish { query, type_, decode }).collect();
        (wishes, std::mem::take(self.unread.get_mut()).into_iter().collect())
    }

    pub fn learn(&mut self, Wish { query, type_, decode }: Wish, reply: Result<impl AsRef<[u8]>, Error>) {
        let fact = match reply {
            Ok(body) => decode(Some(body.as_ref())).map_err(|error| format!("unreadable: {error}")),
            Err(error) if error.is_not_found() => decode(None).map_err(|error| error.to_string()),
            // The server's own words would repeat the user's name for each thing refused.
            Err(error) if error.code() == Some(403) => Err("forbidden".to_owned()),
            Err(error) => Err(error.to_string()),
        };
        self.known.insert((query, type_), fact);
    }

    fn look<T: Any>(&self, query: Query, decode: Decoder) -> Option<&T> {
        let key = (query, TypeId::of::<T>());
        match self.known.get(&key) {
            Some(Ok(fact)) => return fact.downcast_ref(),
            Some(Err(reason)) => _ = self.unread.lock().insert(Unread { what: key.0.what(), reason: reason.clone() }),
            None => _ = self.wanted.lock().insert(key, decode),
        }
        None
    }

    fn one<T: DeserializeOwned + Send + Sync + 'static>(
        &self,
        of: &Subject,
        metadata_only: bool,
    ) -> Option<Option<&T>> {
        let decode: Decoder = |body| Ok(Box::new(body.map(serde_json::from_slice::<T>).transpose()?));
        self.look::<Option<T>>(Query::Object { subject: of.clone(), metadata_only }, decode).map(Option::as_ref)
    }

    fn many<T: DeserializeOwned + Send + Sync + 'static>(&self, query: Query) -> Option<&[Arc<T>]> {
        let decode: Decoder = |body| {
            let list = body.map(serde_json::from_slice::<List<T>>).transpose()?;
            Ok(Box::new(Vec::from_iter(list.into_iter().flat_map(|list| list.items).map(Arc::new))))
        };
        self.look::<Vec<Arc<T>>>(query, decode).map(Vec::as_slice)
    }

    /// `Some(None)` if it is known not to exist.
    pub fn get<K: Object>(&self, namespace: &str, name: &str) -> Option<Option<&K>> {
        self.one(&named::<K>(namespace, name), false)
    }

    pub fn json(&self, subject: &Subject) -> Option<Option<&Value>> {
        self.one(subject, false)
    }

    pub fn metadata(&self, subject: &Subject) -> Option<Option<&PartialObject>> {
        self.one(subject, true)
    }

    pub fn all<K: Object>(&self, namespace: &str) -> Option<&[Arc<K>]> {
        self.select(namespace, "", "")
    }

    pub fn select<K: Object>(&self, namespace: &str, labels: &str, fields: &str) -> Option<&[Arc<K>]> {
        let [namespace, labels, fields] = [namespace, labels, fields].map(str::to_owned);
        self.many(Query::List { kind: Kind::of::<K>(), namespace, labels, fields, metadata_only: false })
    }

    pub fn list_metadata(&self, kind: &Kind, namespace: &str, fields: &str) -> Option<&[Arc<PartialObject>]> {
        let namespace = if kind.namespaced { namespace } else { "" };
        let [namespace, labels, fields] = [namespace, "", fields].map(str::to_owned);
        self.many(Query::List { kind: kind.clone(), namespace, labels, fields, metadata_only: true })
    }

    /// Newest first.
    pub fn events(&self, about: &dyn ObjectExt) -> Vec<Report<'_>> {
        let events = self.select::<Event>(about.namespace(), "", &format!("involvedObject.uid={}", about.uid()));
        let mut reports: Vec<_> = events.unwrap_or_default().iter().rev().map(|event| Report::of(event)).collect();
        reports.sort_by_key(|report| Reverse(report.time));
        reports
    }

    /// The end of a container's log.
    pub fn log(&self, pod: &Pod, container: &str, previous: bool) -> Option<&str> {
        let decode: Decoder = |body| Ok(Box::new(String::from_utf8_lossy(body.unwrap_or_default()).into_owned()));
        let query = Query::Log { pod: subject_of(pod), container: container.to_owned(), previous };
        self.look::<String>(query, decode).map(String::as_str)
    }

    pub fn seconds_since(&self, then: Timestamp) -> i64 {
        self.now.duration_since(then).as_secs()
    }

    /// How long ago, as `3m20s`.
    pub fn age(&self, then: Timestamp) -> String {
        coracle_api::age::human(self.seconds_since(then).max(0))
    }
}

/// An event, whichever of the two APIs wrote it.
#[derive(Clone, Copy)]
pub struct Report<'a> {
    pub reason: &'a str,
    pub message: &'a str,
    pub is_warning: bool,
    /// When it last happened.
    pub time: Timestamp,
    container: Option<&'a str>,
}

impl<'a> Report<'a> {
    pub fn of(event: &'a Event) -> Self {
        let precise = event.series.as_ref().and_then(|it| it.last_observed_time.as_ref()).or(event.event_time.as_ref());
        let time = event.last_timestamp.as_ref().map(|time| time.0).max(precise.map(|time| time.0));
        let (message, path) = (event.message.as_deref().unwrap_or_default(), &event.involved_object.field_path);
        Self {
            reason: event.reason.as_deref().unwrap_or_default(),
            message: message.trim_start_matches("(combined from similar events): ").trim_end(),
            is_warning: event.type_.as_deref() == Some("Warning"),
            time: time.unwrap_or(event.created()),
            container: path.as_deref().and_then(|path| super::words::between(path, "{", "}")),
        }
    }

    pub fn is_about(&self, container: &str) -> bool {
        self.container.is_none_or(|name| name == container)
    }
}

pub fn named<K: Object>(namespace: &str, name: &str) -> Subject {
    Subject::new(&Kind::of::<K>(), namespace, name)
}

pub fn subject_of<K: Object>(object: &K) -> Subject {
    named::<K>(object.namespace(), object.name())
}

/// A field selector for one name.
pub fn called(name: &str) -> String {
    coracle_component::client::Filter::named(&coracle_api::Key::cluster(name)).fields
}
