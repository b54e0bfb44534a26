//! Which pods are due to be created or deleted, under each `podManagementPolicy`.

use coracle_api::{ObjectExt, PodExt};
use k8s_openapi::api::core::v1::Pod;

use super::identity::Ordinal;
use super::roll::Roll;

/// The most pods created, and the most deleted, before looking again.
const BURST: usize = 500;

const ENDED: &str = "replaces a pod that has ended";
const CONDEMNED: &str = "no longer has this ordinal";
const OUTDATED: &str = "has a newer template";

#[derive(Default)]
pub struct Due<'a> {
    pub create: Vec<Ordinal>,
    /// Each with its reason.
    pub delete: Vec<(&'a Pod, &'static str)>,
}

pub fn due<'a>(roll: &Roll<'a>) -> Due<'a> {
    let mut due = match roll.set.spec.pod_management_policy.as_deref() {
        Some("Parallel") => all_at_once(roll),
        _ => one_at_a_time(roll),
    };
    due.delete.retain(|(pod, _)| !pod.is_terminating());
    due.delete.truncate(BURST);
    due
}

/// Up from the lowest ordinal, each pod once those before it are available. Then down from the highest, each once
/// those after it are gone. Only a set that is whole is updated.
fn one_at_a_time<'a>(roll: &Roll<'a>) -> Due<'a> {
    let deleting = |delete| Due { create: Vec::new(), delete };
    for ordinal in roll.wanted.clone() {
        match roll.pods.get(&ordinal) {
            None => return Due { create: vec![ordinal], delete: Vec::new() },
            Some(&pod) if pod.is_finished() => return deleting(vec![(pod, ENDED)]),
            Some(pod) if !roll.is_sound(pod) => return Due::default(),
            Some(_) => {}
        }
    }
    let mut condemned = roll.condemned();
    match condemned.next_back() {
        Some(last) if roll.is_sound(last) || condemned.all(|pod| roll.is_sound(pod)) => {
            deleting(vec![(last, CONDEMNED)])
        }
        // Several are unwell, and removing members from a group in that state could cost it its quorum.
        Some(_) => Due::default(),
        None => deleting(roll.outdated().take(roll.leeway()).map(|pod| (pod, OUTDATED)).collect()),
    }
}

/// Only an update waits for anything.
fn all_at_once<'a>(roll: &Roll<'a>) -> Due<'a> {
    let ended = roll.replicas().filter(|(_, pod)| pod.is_finished()).map(|(_, pod)| (pod, ENDED));
    let condemned = roll.condemned().rev().map(|pod| (pod, CONDEMNED));
    // Nothing is lost with an outdated pod that is not available, so those go whatever the leeway.
    let (sound, unsound): (Vec<_>, Vec<_>) = roll.outdated().partition(|pod| roll.is_sound(pod));
    let outdated = unsound.into_iter().chain(sound.into_iter().take(roll.leeway())).map(|pod| (pod, OUTDATED));
    Due {
        create: roll.wanted.clone().filter(|ordinal| !roll.pods.contains_key(ordinal)).take(BURST).collect(),
        delete: ended.chain(condemned).chain(outdated).collect(),
    }
}
