//! What a planner hands to the executor: requests to make, as plain data.

use std::sync::Arc;

use coracle_api::{Key, ObjectExt};
use coracle_component::events::Severity;
use jiff::Timestamp;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::{Value, json};

use crate::kind::{Kind, Object, Target};

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// The actions of a stage run concurrently, and a stage starts only if all before it succeeded.
    pub stages: Vec<Vec<Action>>,
    /// Runs last, even after a failure, so that an object that cannot progress still reports.
    pub status: Option<Action>,
    pub events: Vec<Event>,
    /// When the passing of time alone could change the plan.
    pub wake_at: Option<Timestamp>,
}

impl Plan {
    /// Adds a stage.
    pub fn then(mut self, actions: impl IntoIterator<Item = Action>) -> Self {
        let stage = Vec::from_iter(actions);
        if !stage.is_empty() {
            self.stages.push(stage);
        }
        self
    }

    /// Adds `count` copies of `action`, [in batches](Self::then_in_batches).
    pub fn then_slowly(self, action: &Action, count: usize) -> Self {
        self.then_in_batches(std::iter::repeat_n(action.clone(), count))
    }

    /// Adds stages of 1, 2, 4 and so on, so that requests which will all be refused, over a quota say, end with
    /// the first.
    pub fn then_in_batches(mut self, actions: impl IntoIterator<Item = Action>) -> Self {
        let (mut actions, mut batch) = (actions.into_iter().peekable(), 1);
        while actions.peek().is_some() {
            self.stages.push(actions.by_ref().take(batch).collect());
            batch *= 2;
        }
        self
    }

    pub fn has_actions(&self) -> bool {
        !self.stages.is_empty() || self.status.is_some()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    pub request: Request,
    /// Why, for whoever later traces the write.
    pub reason: String,
    /// Recorded on success, with [`WRITTEN_NAME`] in its message filled in.
    pub on_success: Option<Event>,
    /// Recorded on refusal, with the server's explanation after its message.
    pub on_failure: Option<Event>,
}

/// Stands in an event's message for a name that the server has yet to generate.
pub const WRITTEN_NAME: &str = "{name}";

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Create {
        kind: Kind,
        namespace: String,
        object: Arc<Value>,
    },
    Replace {
        target: Target,
        subresource: Option<&'static str>,
        object: Value,
    },
    /// A JSON merge patch.
    Patch {
        target: Target,
        subresource: Option<&'static str>,
        patch: Value,
    },
    /// With a `revision`, it fails if the object has changed since.
    Delete {
        target: Target,
        cascade: Cascade,
        revision: Option<u64>,
        grace_seconds: Option<i64>,
    },
    DeleteAll {
        kind: Kind,
        namespace: String,
    },
    /// Fails unless the server agrees. Guards later stages that would do harm if a cache were behind.
    Confirm(Fact),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    /// It exists and is not being deleted.
    Alive(Target),
    Gone(Target),
    /// No pod holds the claim.
    Unused(Arc<PersistentVolumeClaim>),
    /// The object of this name is at this revision or, with none, there is no such object.
    AsCached {
        kind: Kind,
        key: Key,
        revision: Option<u64>,
    },
    Empty {
        kind: Kind,
        namespace: String,
    },
    /// The authorizer allows at least one of these.
    AnyAllowed(Vec<SubjectAccessReview>),
}

impl Fact {
    pub fn as_cached<K: Object>(key: Key, cached: Option<&K>) -> Self {
        Self::AsCached { kind: Kind::of::<K>(), key, revision: cached.map(ObjectExt::revision) }
    }
}

/// What a deletion does to the object's dependents: the API's `propagationPolicy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Cascade {
    Background,
    Foreground,
    Orphan,
}

impl Request {
    pub fn create<K: Object>(object: &K) -> Self {
        Self::Create { kind: Kind::of::<K>(), namespace: object.namespace().to_owned(), object: json!(object).into() }
    }

    pub fn replace<K: Object>(object: &K) -> Self {
        Self::Replace { target: Target::of(object), subresource: None, object: json!(object) }
    }

    pub fn replace_part<K: Object>(object: &K, subresource: &'static str) -> Self {
        Self::Replace { target: Target::of(object), subresource: Some(subresource), object: json!(object) }
    }

    /// Sets one field of the metadata, provided that the object is still at `revision`.
    pub fn set_metadata(target: Target, revision: u64, field: &str, value: Value) -> Self {
        let patch = json!({"metadata": {"uid": target.uid, "resourceVersion": revision.to_string(), field: value}});
        Self::Patch { target, subresource: None, patch }
    }

    /// Sets fields of the status, provided that the object is unchanged.
    pub fn patch_status<K: Object>(object: &K, fields: Value) -> Self {
        let metadata = json!({"uid": object.uid(), "resourceVersion": object.revision().to_string()});
        let patch = json!({"metadata": metadata, "status": fields});
        Self::Patch { target: Target::of(object), subresource: Some("status"), patch }
    }

    pub fn delete(target: Target) -> Self {
        Self::Delete { target, cascade: Cascade::Background, revision: None, grace_seconds: None }
    }

    /// Deletes a pod without waiting for its kubelet.
    pub fn force_delete(target: Target) -> Self {
        Self::Delete { target, cascade: Cascade::Background, revision: None, grace_seconds: Some(0) }
    }

    pub fn because(self, reason: impl Into<String>) -> Action {
        Action { request: self, reason: reason.into(), on_success: None, on_failure: None }
    }

    pub fn verb(&self) -> Verb {
        match self {
            Self::Create { .. } => Verb::Create,
            Self::Replace { .. } | Self::Patch { .. } => Verb::Update,
            Self::Delete { .. } | Self::DeleteAll { .. } => Verb::Delete,
            Self::Confirm(_) => Verb::Read,
        }
    }
}

impl Action {
    pub fn confirm(fact: Fact) -> Self {
        Request::Confirm(fact).because("the cache may be behind")
    }

    pub fn on_success(self, event: Event) -> Self {
        Self { on_success: Some(event), ..self }
    }

    pub fn on_failure(self, event: Event) -> Self {
        Self { on_failure: Some(event), ..self }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub about: Target,
    pub is_warning: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Event {
    pub fn normal(about: Target, reason: &'static str, message: impl Into<String>) -> Self {
        Self { about, is_warning: false, reason, message: message.into() }
    }

    pub fn warning(about: Target, reason: &'static str, message: impl Into<String>) -> Self {
        Self { is_warning: true, ..Self::normal(about, reason, message) }
    }

    pub fn severity(&self) -> Severity {
        if self.is_warning { Severity::Warning } else { Severity::Normal }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Create,
    Update,
    Delete,
    Read,
}

/// What the server refused in a key's last plan. The next plan can report it in a condition.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub verb: Verb,
    pub message: String,
}
