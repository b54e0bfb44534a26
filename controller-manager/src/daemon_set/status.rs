//! A DaemonSet's status: its nodes, counted. A node with several pods is judged by the first.

use coracle_api::PodExt;
use k8s_openapi::api::apps::v1::{DaemonSet, DaemonSetStatus};
use k8s_openapi::api::core::v1::Pod;

use super::placement::Fit;
use super::post::{Post, Standard};
use crate::plan::{Action, Request};

/// The write that brings the status up to date, if it is not.
pub fn update(set: &DaemonSet, posts: &[Post], standard: &Standard) -> Option<Action> {
    let number = |count: usize| i32::try_from(count).unwrap_or(i32::MAX);
    let wanted = || posts.iter().filter(|post| post.fit == Fit::Wanted);
    let count = |counts: &dyn Fn(&Pod) -> bool| {
        number(wanted().filter(|post| post.pods.first().is_some_and(|pod| counts(pod))).count())
    };
    let (desired, available) = (number(wanted().count()), count(&|pod| standard.is_available(pod)));

    // The server leaves these zeros out, and the two must compare equal when nothing has changed.
    let nonzero = |count: i32| (count != 0).then_some(count);
    let status = Some(DaemonSetStatus {
        desired_number_scheduled: desired,
        current_number_scheduled: count(&|_| true),
        number_misscheduled: number(posts.len()) - desired,
        number_ready: count(&Pod::is_ready),
        updated_number_scheduled: nonzero(count(&|pod| standard.is_updated(pod))),
        number_available: nonzero(available),
        number_unavailable: nonzero(desired - available),
        observed_generation: set.metadata.generation,
        ..set.status.clone().unwrap_or_default()
    });
    (status != set.status).then(|| {
        let set = DaemonSet { metadata: set.metadata.clone(), spec: set.spec.clone(), status };
        Request::replace_part(&set, "status").because("its pods, its nodes or its spec changed")
    })
}
