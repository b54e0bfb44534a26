//! Each check is fed histories that break its guarantee, and ones that only look as if they might.

mod controllers;
mod story;

use self::story::{Story, container, controlled_by, object, replica, set};
use super::{Verdict, all, is_settled};
use crate::commands::chaos::run::faults::Family;
use crate::commands::chaos::run::history::{History, Holding, Injection, Inventory, Moment, Outcome, Policy, Request};
use crate::commands::chaos::run::object::Kind::{ConfigMap, Deployment, Pod, ReplicaSet, Secret};
use crate::commands::chaos::run::object::{Counter, Object, Scale};

/// A faultless run with data for every check. It leaves the tree root ← child ← leaf, a Deployment with two pods,
/// and one of each other workload.
fn sound() -> Story {
    let mut story = Story::new();
    story.count_to(1, 1);
    story.count_to(2, 2);
    story.write(set(Deployment, "web", 2));
    story.put(controlled_by("web", set(ReplicaSet, "web-1", 2)));
    story.put(replica("a", "web-1"));
    story.put(replica("b", "web-1"));
    let grow = |story: &mut Story, [root, child, leaf]: [&str; 3]| {
        story.write(object(ConfigMap, root, &[]));
        story.write(object(Secret, child, &[root]));
        story.write(object(ConfigMap, leaf, &[child]));
    };
    grow(&mut story, ["old-root", "old-child", "old-leaf"]);
    story.delete("old-root", Policy::Foreground);
    story.edit("old-child", |child| child.terminating = true);
    ["old-leaf", "old-child", "old-root"].into_iter().for_each(|name| story.remove(name));
    controllers::add_each(&mut story);
    grow(&mut story, ["root", "child", "leaf"]);
    story
}

fn after(events: impl FnOnce(&mut Story)) -> History {
    let mut story = sound();
    events(&mut story);
    story.end()
}

#[track_caller]
fn assert_holds(history: &History) {
    let failed: Vec<_> = all(history).into_iter().filter(|(_, it)| it.verdict() != Verdict::Held).collect();
    assert!(failed.is_empty(), "{:#?}", Vec::from_iter(failed.iter().map(|(check, it)| (check.name, it))));
}

#[track_caller]
fn assert_violates(history: &History, name: &str, evidence: &str) {
    let (_, finding) = all(history).into_iter().find(|(check, _)| check.name == name).unwrap();
    assert_eq!(finding.verdict(), Verdict::Violated);
    assert!(finding.violations.iter().any(|line| line.contains(evidence)), "{:#?}", finding.violations);
}

#[test]
fn a_sound_history_passes_and_an_empty_one_does_not() {
    assert_holds(&sound().end());
    for history in [History::default(), Story::new().end()] {
        assert!(all(&history).iter().all(|(_, finding)| finding.verdict() == Verdict::NoData));
    }
    let unfinished = all(&sound().history).into_iter().filter(|(_, finding)| finding.verdict() == Verdict::NoData);
    let names: Vec<_> = unfinished.map(|(check, _)| check.name).collect();
    let at_last = "exact-replicas one-daemon-per-node one-pod-per-ordinal jobs-finish no-missing-owner no-leaks";
    assert_eq!(names.join(" "), format!("no-lost-write {at_last}"));
}

#[test]
fn a_lost_write_is_found() {
    let rolled_back = after(|story| {
        let earlier = story.objects["counter"].clone();
        story.count_to(3, 3);
        story.request(&earlier, Request::Get, Outcome::Done(Some(earlier.clone().into())));
    });
    assert_violates(&rolled_back, "no-lost-write", "lacks the write");
    assert_violates(&after(|story| story.count_to(2, 3)), "no-lost-write", "both brought ConfigMap counter to 2");
    assert_violates(&after(|story| story.remove("counter")), "no-lost-write", "nobody deleted it");
    let back_again = after(|story| {
        let root = story.objects["root"].clone();
        story.delete("root", Policy::Background);
        story.put(root);
    });
    assert_violates(&back_again, "no-lost-write", "its deletion was acknowledged");
}

#[test]
fn a_failed_write_may_have_committed_unless_it_was_refused() {
    let failed = |outcome, commits: bool| {
        after(|story| {
            let next = Object { counter: Some(Counter { count: 3, write: 3 }), ..story.objects["counter"].clone() };
            story.request(&next, Request::Write(next.counter), outcome);
            if commits {
                story.put(next);
            } else {
                story.count_to(3, 4);
            }
        })
    };
    assert_holds(&failed(Outcome::Unknown("reset".to_owned()), true));
    assert_holds(&failed(Outcome::Unknown("reset".to_owned()), false));
    assert_holds(&failed(Outcome::Refused("conflict".to_owned()), false));
    assert_violates(&failed(Outcome::Refused("conflict".to_owned()), true), "no-lost-write", "though refused");
}

#[test]
fn a_revision_that_goes_back_or_repeats_is_found() {
    let reused = after(|story| {
        story.revision -= 1;
        story.count_to(3, 3);
    });
    assert_violates(&reused, "revisions-advance", "a write to ConfigMap counter");
    assert_violates(&reused, "revisions-advance", "names two changes");
    assert_violates(&after(|story| story.revision -= 1), "revisions-advance", "a list at");
}

#[test]
fn a_watch_that_skips_repeats_or_swaps_is_found() {
    let name = "watches-in-order";
    assert_violates(&after(|story| drop(story.events(ConfigMap).remove(1))), name, "skipped revision 2");
    assert_violates(&after(|story| drop(story.events(ConfigMap).remove(0))), name, "which was not there");
    assert_violates(&after(|story| story.events(Pod).swap(0, 1)), name, "gave revision 5 after 6");
    assert_violates(&after(|story| story.events(Pod).extend_from_within(1..)), name, "gave revision 6 after");
    assert_violates(&after(|story| story.events(Pod).truncate(1)), name, "skipped revision 6");
    assert_violates(&after(|story| drop(story.events(Secret).remove(2))), name, "deletion of Secret old-child");
}

#[test]
fn what_happens_between_two_streams_raises_no_alarm() {
    assert_holds(&after(|story| {
        story.is_watched = false;
        story.count_to(3, 3);
        story.delete("root", Policy::Foreground);
        ["leaf", "child", "root", "a"].into_iter().for_each(|name| story.remove(name));
        story.put(replica("c", "web-1"));
        story.list_and_watch();
    }));
}

#[test]
fn a_pod_on_two_nodes_is_found() {
    let rebound = after(|story| story.edit("a", |it| it.pod.as_mut().unwrap().node = Some("node-2".to_owned())));
    assert_violates(&rebound, "one-node-per-pod", "Pod a was on node-1 and node-2");
    let inventory = Inventory { node: "node-3".to_owned(), holdings: vec![container("b")] };
    let run_twice = after(|story| story.history.inventories.push(inventory));
    assert_violates(&run_twice, "one-node-per-pod", "Pod b was on node-1 and node-3");
}

#[test]
fn a_dependent_that_is_collected_too_soon_is_found() {
    let name = "owners-keep-dependents";
    assert_violates(&after(|story| story.remove("leaf")), name, "its owner Secret child still lived");
    let one_of_two = after(|story| {
        story.write(object(Secret, "shared", &["counter", "root"]));
        story.delete("root", Policy::Background);
        ["child", "leaf", "shared"].into_iter().for_each(|name| story.remove(name));
    });
    assert_violates(&one_of_two, name, "its owner ConfigMap counter still lived");
    let not_orphaned = after(|story| {
        story.delete("root", Policy::Orphan);
        ["root", "child", "leaf"].into_iter().for_each(|name| story.remove(name));
    });
    assert_violates(&not_orphaned, name, "was to orphan it");
}

#[test]
fn a_foreground_owner_that_goes_too_soon_is_found() {
    let in_order = |order: [&str; 3]| {
        after(|story| {
            story.delete("root", Policy::Foreground);
            order.into_iter().for_each(|name| story.remove(name));
        })
    };
    assert_violates(&in_order(["root", "child", "leaf"]), "foreground-owners-wait", "Secret child still blocked");
    assert_violates(&in_order(["child", "root", "leaf"]), "foreground-owners-wait", "ConfigMap leaf still blocked");
}

#[test]
fn no_promise_covers_a_dependent_that_comes_after_the_deletion() {
    for policy in [Policy::Foreground, Policy::Orphan] {
        assert_holds(&after(|story| {
            story.write(object(ConfigMap, "owner", &[]));
            story.delete("owner", policy);
            story.write(object(Secret, "late", &["owner"]));
            ["owner", "late"].into_iter().for_each(|name| story.remove(name));
        }));
    }
}

#[test]
fn a_surplus_pod_is_counted_and_is_a_violation_under_kills_alone() {
    let under = |family| {
        after(|story| {
            story.history.faults.push(Injection { at: Moment(0), family, description: String::new() });
            story.put(replica("c", "web-1"));
            story.remove("c");
        })
    };
    assert_violates(&under(Family::Kill), "no-surplus-pods", "Pod c made 3 pods");
    assert_holds(&under(Family::Api));
    assert!(all(&under(Family::Api)).iter().any(|(_, finding)| finding.remark.as_deref() == Some("1 surplus")));
}

#[test]
fn a_pod_is_surplus_only_once_the_controller_knows_of_the_smaller_size() {
    let shrunk = |observed_generation| {
        after(|story| {
            let scale = |replicas, generation, observed_generation| {
                move |set: &mut Object| set.scale = Some(Scale { replicas, generation, observed_generation })
            };
            story.edit("web-1", scale(3, 2, 2));
            story.edit("web-1", scale(2, 3, observed_generation));
            story.put(replica("c", "web-1"));
            story.remove("c");
            story.edit("web-1", scale(2, 3, 3));
        })
    };
    assert_holds(&shrunk(2));
    assert_violates(&shrunk(3), "no-surplus-pods", "wanted at most 2");
}

#[test]
fn a_set_without_exactly_its_pods_is_found() {
    let name = "exact-replicas";
    assert_violates(&after(|story| story.remove("a")), name, "has 1 pods and wants 2");
    assert_violates(&after(|story| drop(story.put(replica("c", "web-1")))), name, "has 3 pods and wants 2");
    assert_violates(&after(|story| story.edit("a", |it| it.pod.as_mut().unwrap().ready = false)), name, "not Ready");
    assert_violates(
        &after(|story| story.edit("web", |it| it.scale.as_mut().unwrap().generation = 2)),
        name,
        "reports 1",
    );
    let second = controlled_by("web", set(ReplicaSet, "web-2", 1));
    assert_violates(&after(|story| drop(story.put(second))), name, "has sets of [2, 1]");
}

#[test]
fn a_missing_owner_and_a_stuck_deletion_are_found() {
    let dangling = after(|story| story.delete("root", Policy::Background));
    assert_violates(&dangling, "no-missing-owner", "Secret child refers to root");
    assert!(!is_settled(&dangling, dangling.ending.as_ref().unwrap()));
    assert_violates(&after(|story| story.delete("root", Policy::Orphan)), "no-missing-owner", "still terminating");
}

#[test]
fn a_leak_is_found() {
    let holding = |change: &dyn Fn(&mut Vec<Holding>)| {
        let mut history = sound().end();
        change(&mut history.ending.as_mut().unwrap().inventories[0].holdings);
        history
    };
    let mount = Holding { description: "the mount /x".to_owned(), pod: None, running: None };
    assert_violates(&holding(&|held| held.push(mount.clone())), "no-leaks", "the mount /x, which belongs to no pod");
    assert_violates(&holding(&|held| held.push(container("z"))), "no-leaks", "whose pod z is gone");
    assert_violates(&holding(&|held| held.push(container("a"))), "no-leaks", "beside another run");
    assert_violates(&holding(&Vec::clear), "no-leaks", "no container of it was found");
    let shared = after(|story| story.edit("b", |pod| pod.pod = replica("a", "web-1").pod));
    assert_violates(&shared, "no-leaks", "both have the address");
}
