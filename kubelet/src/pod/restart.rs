//! Whether a container runs again, and how long it waits first.

use coracle_api::time;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerRestartRule, Pod, ResourceRequirements};

use super::member::{Member, Role, mains, members};
use super::run::{Run, StopCause};
use super::state::{Failures, PodState, Slot};
use crate::options::Timing;
use crate::runtime::Container;

/// A run this long is forgiven the crashes before it.
const FORGIVEN_AFTER: i64 = 600;
/// What fails for want of something on the node or in the API is tried again after 2, 4, 8, then every 10 seconds.
const FIRST_RETRY: i64 = 2;
const LONGEST_RETRY: i64 = 10;

/// The seconds that crashes and failed pulls wait, doubling from the first to the longest.
#[derive(Clone, Copy, Debug, Default)]
pub struct BackOffs {
    pub first: i64,
    pub longest: i64,
}

impl From<Timing> for BackOffs {
    fn from(timing: Timing) -> Self {
        let [first, longest] = [timing.initial_container_restart_period, timing.max_container_restart_period];
        Self { first: first.as_secs().cast_signed(), longest: longest.as_secs().cast_signed() }
    }
}

/// Whether `member`, whose `run` has exited, is to be started again.
pub fn restarts(pod: &Pod, member: Member, run: &Run) -> bool {
    let code = run.exit().map_or(0, |exit| exit.code);
    let cause = run.stop.map(|stop| stop.cause);
    if member.role == Role::Ephemeral || (member.role == Role::Init && code == 0) {
        return false;
    }
    if matches!(cause, Some(StopCause::ImageChanged | StopCause::Resized)) {
        return true;
    }
    if member.spec.restart_policy_rules.iter().flatten().any(|rule| asks_for_restart(rule, code)) {
        return true;
    }
    match policy(pod, member) {
        Some("Never") => false,
        // A container stopped by its probe has failed, however politely it left. As upstream, a back-off forgets that.
        Some("OnFailure") => code != 0 || run.superseded,
        _ => true,
    }
}

pub fn policy<'a>(pod: &'a Pod, member: Member<'a>) -> Option<&'a str> {
    member.spec.restart_policy.as_deref().or(pod.spec.as_ref()?.restart_policy.as_deref())
}

fn asks_for_restart(rule: &ContainerRestartRule, code: i32) -> bool {
    rule.action == "Restart"
        && rule.exit_codes.as_ref().is_some_and(|codes| {
            codes.values.iter().flatten().any(|listed| *listed == code) == (codes.operator == "In")
        })
}

/// Whether the pod has run its course: an init container has failed for good, or every main one has ended for good.
pub fn is_finished(pod: &Pod, state: &PodState) -> bool {
    let last_run =
        |member: Member| state.run(member.name()).filter(|run| !run.is_running() && !restarts(pod, member, run));
    let mut inits = members(pod).filter(|member| member.role == Role::Init);
    inits.any(|init| last_run(init).is_some_and(|run| !run.succeeded()))
        || mains(pod).all(|main| last_run(main).is_some())
}

/// The seconds that the slot's exited run waits before the next follows it. A first crash waits for nothing,
/// and with another image or other resources the count begins again.
pub fn wait(slot: &Slot, image: &str, resources: &Option<ResourceRequirements>) -> i64 {
    let seconds = back_off(slot, image, resources);
    // Upstream stops an unhealthy run and starts the next in one step, so the latest exit that it has to count from
    // is the one before. A run that outlasted its back-off has thus served it already.
    let killed = slot.current.as_ref().filter(|run| run.was_unhealthy()).and_then(Run::exit);
    let exits = killed.zip(slot.previous.as_ref().and_then(|previous| previous.exit.as_ref()));
    let is_served = exits.is_some_and(|(last, before)| time::after(before.finished_at, seconds) <= last.finished_at);
    if is_served { 0 } else { seconds }
}

fn back_off(slot: &Slot, image: &str, resources: &Option<ResourceRequirements>) -> i64 {
    let is_held_against_it = |run: &Run| {
        let forgiven_at = time::after(run.container.started_at, FORGIVEN_AFTER);
        is_alike(run, image, resources) && run.exit().is_some_and(|exit| exit.finished_at < forgiven_at)
    };
    if slot.current.as_ref().is_some_and(is_held_against_it) { slot.back_off } else { 0 }
}

/// What [`Slot::back_off`] becomes when `next` starts.
pub fn next_back_off(slot: &Slot, next: &Container, limits: BackOffs) -> i64 {
    match &slot.current {
        Some(run) if run.was_unhealthy() && slot.previous.is_none() => 0,
        Some(run) if is_alike(run, &next.image, &next.resources) => {
            (back_off(slot, &next.image, &next.resources) * 2).max(limits.first).min(limits.longest)
        }
        _ => 0,
    }
}

fn is_alike(run: &Run, image: &str, resources: &Option<ResourceRequirements>) -> bool {
    run.container.image == image && run.container.resources == *resources
}

pub fn next_pull(failures: Failures, limits: BackOffs) -> Timestamp {
    doubling(failures, limits.first, limits.longest)
}

pub fn next_retry(failures: Failures) -> Timestamp {
    doubling(failures, FIRST_RETRY, LONGEST_RETRY)
}

fn doubling(failures: Failures, first: i64, longest: i64) -> Timestamp {
    let factor = 2_i64.saturating_pow(failures.count.saturating_sub(1));
    time::after(failures.at, first.saturating_mul(factor).min(longest))
}
