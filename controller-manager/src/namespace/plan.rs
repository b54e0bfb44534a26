//! The next step in emptying a namespace that is being deleted.

use std::sync::Arc;

use coracle_api::ObjectExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Pod};

use super::status;
use crate::caches::AnyObject;
use crate::kind::{Kind, Target};
use crate::plan::{Action, Fact, Plan, Refusal, Request};

/// The entry in `spec.finalizers` that stands for the namespace's content.
const FINALIZER: &str = "kubernetes";

pub struct Observed {
    pub namespace: Arc<Namespace>,
    /// One entry for each kind that a namespace can hold.
    pub content: Vec<Content>,
    pub discovery_failures: Vec<String>,
    pub refusal: Option<Refusal>,
}

pub struct Content {
    pub kind: Kind,
    /// Unknown for a kind that has no cache.
    pub objects: Option<Vec<AnyObject>>,
}

impl Content {
    pub fn objects(&self) -> &[AnyObject] {
        self.objects.as_deref().unwrap_or_default()
    }
}

pub fn plan(observed: &Observed, now: Timestamp) -> Plan {
    let mut finalized = Namespace::clone(&observed.namespace);
    let finalizers = finalized.spec.get_or_insert_default().finalizers.get_or_insert_default();
    if finalizers.extract_if(.., |finalizer| finalizer == FINALIZER).count() == 0 {
        return Plan::default();
    }
    let status = status::update(observed, now);
    let reason = format!("{} is being deleted", Target::of(&*observed.namespace));

    let mut remaining: Vec<_> = observed.content.iter().filter(|content| !content.objects().is_empty()).collect();
    if !remaining.is_empty() {
        // Pods go first, so that none runs on without its configuration or the policies that confine it.
        if let Some(pods) = remaining.iter().find(|content| content.kind == Kind::of::<Pod>()) {
            remaining = vec![pods];
        }
        let deletions = remaining.into_iter().flat_map(|content| {
            let untouched = content.objects().iter().filter(|object| !object.is_terminating());
            untouched.map(|object| Request::delete(Target::new(content.kind.clone(), &**object)).because(&reason))
        });
        return Plan { status, ..Plan::default().then(deletions) };
    }

    let namespace = || observed.namespace.name().to_owned();
    let uncached = observed.content.iter().filter(|content| content.objects.is_none());
    let sweep = uncached.map(|content| Request::DeleteAll { kind: content.kind.clone(), namespace: namespace() });
    let sweep = Plan::default().then(sweep.map(|request| request.because(&reason)));
    match status {
        // The two writes would conflict, and the conditions must be right if other finalizers keep the namespace.
        Some(_) if observed.refusal.is_none() => Plan { status, ..Plan::default() },
        Some(_) => Plan { status, ..sweep },
        // A group that does not answer may still have objects here.
        None if !observed.discovery_failures.is_empty() => Plan::default(),
        None => {
            // Only the server can say that nothing is left: a cache may be behind.
            let empty = |content: &Content| Fact::Empty { kind: content.kind.clone(), namespace: namespace() };
            sweep
                .then(observed.content.iter().map(empty).map(Action::confirm))
                .then([Request::replace_part(&finalized, "finalize").because("it is empty")])
        }
    }
}
