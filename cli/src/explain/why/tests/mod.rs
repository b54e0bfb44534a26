//! Each test changes a healthy cluster a little. `fires` also checks that without the change the case is silent.

mod answers;
mod deletion;
mod nodes;
mod pending;
mod pods;
mod services;
mod workloads;
mod world;

use self::world::World;
use super::answer::{Cause, Explanation};
use super::text;

/// As `A(B C(D))`.
fn outline(causes: &[Cause]) -> String {
    let one = |cause: &Cause| match cause.causes.as_slice() {
        [] => format!("{:?}", cause.code),
        deeper => format!("{:?}({})", cause.code, outline(deeper)),
    };
    causes.iter().map(one).collect::<Vec<_>>().join(" ")
}

fn printed(explanation: &Explanation) -> String {
    anstream::adapter::strip_str(&text::render(explanation)).to_string()
}

#[track_caller]
fn expect(world: &World, subject: &str, codes: &str, fragments: &[&str]) {
    let explanation = world.why(subject).unwrap();
    let text = printed(&explanation);
    assert_eq!(outline(&explanation.causes), codes, "\n{text}");
    assert_eq!(explanation.healthy, codes.is_empty());
    for fragment in fragments {
        assert!(text.contains(fragment), "no {fragment:?} in\n{text}");
    }
}

#[track_caller]
fn fires(subject: &str, changes: &[&str], codes: &str, fragments: &[&str]) {
    silent(subject, &[], "");
    expect(&World::healthy().with(changes), subject, codes, fragments);
}

#[track_caller]
fn silent(subject: &str, changes: &[&str], summary: &str) {
    expect(&World::healthy().with(changes), subject, "", &[summary]);
}

const UNREADY: &str = "pod/web-a: {status: {conditions: [{status: 'False'}], containerStatuses: [{ready: false}]}}";
const NO_IMAGE: &str = "
pod/web-a:
  status:
    phase: Pending
    conditions: [{status: 'False'}]
    containerStatuses: [{ready: false, state: {running: ~, waiting: {reason: ImagePullBackOff, message: Back-off}}}]";
const NO_KUBELET: &str = "lease/n1: {spec: {renewTime: T-41}}";
const NO_SCHEDULER: &str = "lease/kube-scheduler: {spec: {renewTime: T-16}}";
const NO_CONTROLLERS: &str = "lease/kube-controller-manager: {spec: {renewTime: T-16}}";
