//! What the journal holds and sends. An answer is one [`Line`] of JSON after another.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

pub const PATH: &str = "/coracle/v1/journal";

/// An entry's place in the journal. It starts again with the apiserver.
pub type Sequence = u64;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Line {
    /// The first line.
    Head(Head),
    Gap(Gap),
    Entry(Arc<Entry>),
    /// Everything up to this sequence has been sent. An answer that is whole has at least one.
    Reached(Sequence),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Head {
    /// Who is asking.
    pub user: String,
    pub began: Timestamp,
    /// Whether the object exists now.
    pub exists: bool,
}

/// History that the answer lacks.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Gap {
    /// The apiserver started at this time, and the object may be older.
    Restart(Timestamp),
    /// The journal is full, and has dropped what happened until this time.
    Full(Timestamp),
    /// One object has had more than its share, and has lost its older entries.
    Busy { object: Arc<Object>, dropped: u64 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub sequence: Sequence,
    pub time: Timestamp,
    pub writer: Arc<Writer>,
    /// `create`, `update`, `patch`, `apply` or `delete`.
    pub verb: Cow<'static, str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subresource: Option<Cow<'static, str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Arc<str>>,
    pub object: Arc<Object>,
    pub effect: Effect,
    /// A list of [`Change`], kept encoded because that takes a third of the memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<Box<RawValue>>,
    /// How many changes were left out.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub more: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeats: Option<Box<Repeats>>,
    /// For an Event that was held up, by how many seconds.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub late: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Writer {
    pub user: String,
    /// The field manager, which by default is the start of the user agent.
    pub program: String,
    /// Set for the cluster's own users: `apiserver`, `controller-manager`, `scheduler`, `proxy` or `kubelet/NODE`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub component: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    pub group: String,
    pub resource: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    Created,
    Changed,
    Unchanged,
    /// Marked for deletion, and held by a grace period or a finalizer.
    Marked,
    /// Gone at once.
    Deleted,
    /// Gone, after having been marked.
    Removed,
    /// The write was of an Event about the object.
    Event(Box<Happening>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Happening {
    pub warning: bool,
    pub reason: String,
    pub message: String,
    /// Where the Event is, which for an object outside namespaces is not where the object is.
    pub namespace: String,
}

/// Null stands for a field that is absent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub path: String,
    pub from: Value,
    pub to: Value,
}

/// The same Event, or the same write of nothing, again and again. The entry has the time of the last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repeats {
    pub count: u64,
    pub since: Timestamp,
    /// The most that came within one [`Self::WINDOW_SECONDS`].
    pub peak: u64,
    /// When the latest window began, and how many it has had.
    #[serde(skip)]
    pub window: (Timestamp, u64),
}

impl Repeats {
    pub const WINDOW_SECONDS: i64 = 10;

    pub(super) fn after(earlier: &Entry, now: Timestamp) -> Self {
        let once = Self { count: 1, since: earlier.time, peak: 1, window: (earlier.time, 1) };
        let Self { count, since, peak, window: (began, within) } = earlier.repeats.as_deref().cloned().unwrap_or(once);
        let is_open = now.duration_since(began).as_secs() < Self::WINDOW_SECONDS;
        let window = if is_open { (began, within + 1) } else { (now, 1) };
        Self { count: count + 1, since, peak: peak.max(window.1), window }
    }
}

impl Entry {
    pub fn changes(&self) -> Vec<Change> {
        self.changes.as_ref().and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
    }

    /// Whether it is one of those that fold into [`Repeats`].
    pub fn left_no_mark(&self) -> bool {
        matches!(self.effect, Effect::Unchanged | Effect::Event(_))
    }
}

/// As kubectl takes it: `deployment/web`.
impl fmt::Display for Object {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.kind.to_lowercase(), self.name)
    }
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

/// At most `bytes` of `text`, and a mark if there was more.
pub(super) fn clipped(text: &str, bytes: usize) -> String {
    if text.len() <= bytes { text.to_owned() } else { format!("{}…", &text[..text.floor_char_boundary(bytes)]) }
}
