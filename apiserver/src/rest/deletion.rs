//! What a delete does to an object. It goes at once unless something holds it: a grace period in which to stop, or
//! finalizers, which name the clean-up that others still have to do. Until then it is only marked.

use coracle_api::time;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, ObjectMeta};

use crate::kinds::{Kind, Object, Strategy};

/// The finalizers that ask the garbage collector to deal with an object's dependents first.
const ORPHAN: &str = "orphan";
const FOREGROUND: &str = "foregroundDeletion";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Remove,
    /// Store the marked object, which then waits for whatever holds it.
    Mark,
    /// Nothing holds it, but watchers are shown that its grace period is over before it goes.
    MarkAndRemove,
}

/// Marks `object` as the delete requires, and says what to do with it.
pub fn plan(kind: &Kind, object: &mut dyn Object, options: &DeleteOptions, now: Timestamp) -> Step {
    let strategy = &*kind.strategy;
    let first_delete = object.meta().deletion_timestamp.is_none();
    let requested = options.grace_period_seconds.map(|seconds| if seconds < 0 { 1 } else { seconds });

    let grace = match (object.meta().deletion_grace_period_seconds, requested) {
        _ if first_delete => {
            strategy.grace_period(object, requested).map(|seconds| (time::after(now, seconds), seconds))
        }
        (Some(running @ 1..), Some(shorter)) if shorter < running => {
            Some(shorten(object.meta(), running, shorter, now))
        }
        // A grace period that is running can be shortened, and nothing else.
        (Some(1..), _) => return Step::Mark,
        _ => None,
    };
    // The garbage collector ignores events, so nobody would ever take its finalizers off one.
    if !kind.expires {
        set_propagation(object.meta_mut(), options, kind.orphans_by_default);
    }

    let held_by_kind = strategy.holds_deletion(object);
    let metadata = object.meta_mut();
    let step = match grace {
        _ if held_by_kind || has_finalizers(metadata) => Step::Mark,
        Some((_, 0)) => Step::MarkAndRemove,
        Some(_) => Step::Mark,
        None => return Step::Remove,
    };
    if let Some((deadline, seconds)) = grace {
        metadata.deletion_timestamp = Some(time::stamp(deadline));
        metadata.deletion_grace_period_seconds = Some(seconds);
    } else if first_delete {
        metadata.deletion_timestamp = Some(time::stamp(now));
        metadata.deletion_grace_period_seconds = (!held_by_kind).then_some(0);
    }
    if first_delete {
        // Its controller must now behave differently, just as if the spec had changed.
        metadata.generation = metadata.generation.map(|generation| generation.saturating_add(1));
        strategy.begin_deletion(object);
    }
    step
}

/// Whether `object` has been deleted and nothing holds it any longer.
pub fn is_released(strategy: &dyn Strategy, object: &dyn Object) -> bool {
    let metadata = object.meta();
    metadata.deletion_timestamp.is_some()
        && metadata.deletion_grace_period_seconds.unwrap_or(0) == 0
        && !has_finalizers(metadata)
        && !strategy.holds_deletion(object)
}

fn has_finalizers(metadata: &ObjectMeta) -> bool {
    metadata.finalizers.as_ref().is_some_and(|finalizers| !finalizers.is_empty())
}

/// The new deadline and period. The shorter period counts from the first delete; if it is already over, one second
/// remains, because zero would remove the object without waiting for its kubelet.
fn shorten(metadata: &ObjectMeta, running: i64, shorter: i64, now: Timestamp) -> (Timestamp, i64) {
    let deadline = metadata.deletion_timestamp.as_ref().map_or(now, |deadline| deadline.0);
    match time::after(deadline, shorter - running) {
        deadline if deadline < now => (now, shorter.min(1)),
        deadline => (deadline, shorter),
    }
}

/// With no policy in the request, the finalizers that the object already has decide, and failing that its kind.
fn set_propagation(metadata: &mut ObjectMeta, options: &DeleteOptions, orphans_by_default: bool) {
    let is_foreground = metadata.finalizers.iter().flatten().any(|name| name == FOREGROUND);
    let wanted = match (options.orphan_dependents, options.propagation_policy.as_deref()) {
        (None, None) if orphans_by_default && !is_foreground => Some(ORPHAN),
        (None, None) => return,
        (Some(true), _) | (_, Some("Orphan")) => Some(ORPHAN),
        (_, Some("Foreground")) => Some(FOREGROUND),
        _ => None,
    };
    let mut finalizers = metadata.finalizers.take().unwrap_or_default();
    finalizers.retain(|name| ![ORPHAN, FOREGROUND].contains(&name.as_str()) || Some(name.as_str()) == wanted);
    if let Some(wanted) = wanted.filter(|wanted| !finalizers.iter().any(|name| name == wanted)) {
        finalizers.push(wanted.to_owned());
    }
    metadata.finalizers = (!finalizers.is_empty()).then_some(finalizers);
}
