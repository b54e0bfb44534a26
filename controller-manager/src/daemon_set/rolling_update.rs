//! Replaces the pods of earlier revisions, a few nodes at a time.

use coracle_api::PodExt;
use k8s_openapi::api::apps::v1::DaemonSet;

use super::placement::Fit;
use super::post::{Changes, Post, Standard};
use crate::pod_control::hundredths;

const OUTDATED: &str = "has a newer template";

#[derive(Clone, Copy)]
pub enum Strategy {
    OnDelete,
    /// An old pod stops before its replacement starts, and this many nodes may be without an available pod.
    Replace(usize),
    /// An old pod stops once its replacement is available, and this many nodes may have both.
    Surge(usize),
}

impl Strategy {
    /// Percentages are of the `desired` number of pods, and round up.
    pub fn of(set: &DaemonSet, desired: usize) -> Self {
        let strategy = set.spec.update_strategy.as_ref();
        if strategy.is_some_and(|strategy| strategy.type_.as_deref() == Some("OnDelete")) {
            return Self::OnDelete;
        }
        let limits = strategy.and_then(|strategy| strategy.rolling_update.clone()).unwrap_or_default();
        match hundredths(limits.max_surge.as_ref(), desired).div_ceil(100) {
            0 => Self::Replace(hundredths(limits.max_unavailable.as_ref(), desired).div_ceil(100).max(1)),
            surge => Self::Surge(surge),
        }
    }
}

pub fn advance<'a>(strategy: Strategy, posts: &[Post<'a>], standard: &Standard, changes: &mut Changes<'a>) {
    match strategy {
        Strategy::OnDelete => {}
        Strategy::Replace(limit) => replace(limit, posts, standard, changes),
        Strategy::Surge(limit) => surge(limit, posts, standard, changes),
    }
}

fn replace<'a>(limit: usize, posts: &[Post<'a>], standard: &Standard, changes: &mut Changes<'a>) {
    let (mut unavailable, mut candidates) = (0, Vec::new());
    for post in posts {
        let mut active = post.active();
        let (Some(pod), None, Fit::Wanted | Fit::Closed) = (active.next(), active.next(), post.fit) else {
            unavailable += 1;
            continue;
        };
        match (standard.is_updated(pod), standard.is_available(pod)) {
            (true, true) => {}
            (true, false) => unavailable += 1,
            (false, true) => candidates.push((pod, OUTDATED)),
            // Nothing is lost with it, and a template that never works could not otherwise be left behind.
            (false, false) => {
                unavailable += 1;
                changes.delete.push((pod, OUTDATED));
            }
        }
    }
    changes.delete.extend(candidates.into_iter().take(limit.saturating_sub(unavailable)));
}

fn surge<'a>(limit: usize, posts: &[Post<'a>], standard: &Standard, changes: &mut Changes<'a>) {
    let (mut surging, mut candidates) = (0, Vec::new());
    for post in posts.iter().filter(|post| post.fit != Fit::Barred) {
        match (post.old_and_new(standard), post.fit) {
            ((None, _), _) => {}
            ((Some(old), Some(new)), _) => {
                if standard.is_available(new) || !old.is_ready() {
                    changes.delete.push((old, OUTDATED));
                }
                surging += usize::from(!standard.is_available(new));
            }
            // A replacement has failed, and the next must wait out the back-off.
            _ if post.has_failed_pod() => surging += 1,
            ((Some(old), None), Fit::Wanted) if standard.is_available(old) => candidates.push((post.node, OUTDATED)),
            ((Some(_), None), Fit::Wanted) => changes.create.push((post.node, OUTDATED)),
            // No replacement could be scheduled here.
            ((Some(old), None), _) if standard.is_available(old) => changes.delete.push((old, OUTDATED)),
            ((Some(_), None), _) => {}
        }
    }
    changes.create.extend(candidates.into_iter().take(limit.saturating_sub(surging)));
}
