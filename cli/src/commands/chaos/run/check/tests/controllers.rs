//! Bad histories of DaemonSets, StatefulSets, Jobs, CronJobs and ReplicationControllers.

use super::story::{Story, controlled_by, object, replica, set};
use super::{after, assert_holds, assert_violates};
use crate::commands::chaos::run::check::jobs::TRACKING_FINALIZER;
use crate::commands::chaos::run::faults::Family;
use crate::commands::chaos::run::history::{Injection, Moment, Policy};
use crate::commands::chaos::run::object::{CronState, JobState, Kind, Object, PodState};

/// The DaemonSet `daemon`, the StatefulSet `db`, the Job `job` and the CronJob `cron`, each with one pod or run.
pub fn add_each(story: &mut Story) {
    story.write(Object { eligible_nodes: Some(vec!["node-1".to_owned()]), ..object(Kind::DaemonSet, "daemon", &[]) });
    story.put(daemon("daemon-a", "node-1"));

    story.write(set(Kind::StatefulSet, "db", 1));
    story.put(claim("first"));
    story.put(member("first", "node-1"));

    story.write(job("job"));
    story.put(replica("job-a", "job"));
    complete(story, "job", &["job-a"], 1, 0);

    let cron = Some(CronState { active: 0, last_due: Some("10:00".to_owned()) });
    story.write(Object { cron, ..object(Kind::CronJob, "cron", &[]) });
    run(story, "first-run", "10:00");
}

fn state(pod: &mut Object) -> &mut PodState {
    pod.pod.as_mut().unwrap()
}

fn daemon(name: &str, node: &str) -> Object {
    let mut pod = replica(name, "daemon");
    (state(&mut pod).node, state(&mut pod).meant_for) = (Some(node.to_owned()), Some(node.to_owned()));
    pod
}

fn claim(uid: &str) -> Object {
    let claim = object(Kind::PersistentVolumeClaim, "data-db-0", &[]);
    Object { uid: format!("{uid}-claim"), volume: Some("disk".to_owned()), ..claim }
}

fn member(uid: &str, node: &str) -> Object {
    let mut pod = Object { uid: format!("{uid}-member"), ..replica("db-0", "db") };
    (state(&mut pod).node, state(&mut pod).claim) = (Some(node.to_owned()), Some("data-db-0".to_owned()));
    pod
}

fn job(name: &str) -> Object {
    let job = Some(JobState { completions: 1, parallelism: 1, ..JobState::default() });
    Object { job, ..object(Kind::Job, name, &[]) }
}

fn complete(story: &mut Story, job: &str, pods: &[&str], succeeded: usize, failed: usize) {
    for pod in pods {
        story.edit(pod, |pod| (state(pod).ready, state(pod).finished) = (false, true));
    }
    story.edit(job, |it| it.job = it.job.take().map(|job| JobState { succeeded, failed, complete: true, ..job }));
}

/// A Job of `cron` that comes and goes.
fn run(story: &mut Story, uid: &str, due: &str) {
    let mut job = Object { uid: uid.to_owned(), ..controlled_by("cron", job("cron-1")) };
    job.job.as_mut().unwrap().due = Some(due.to_owned());
    story.put(job);
    story.remove("cron-1");
}

#[test]
fn a_pod_that_is_counted_twice_or_never_is_found() {
    let counted = |family, succeeded, failed| {
        after(|story| {
            story.history.faults.push(Injection { at: Moment(0), family, description: String::new() });
            story.write(job("two"));
            story.put(replica("lost", "two"));
            story.delete("lost", Policy::Background);
            story.put(replica("next", "two"));
            complete(story, "two", &["next"], succeeded, failed);
        })
    };
    let name = "exact-job-counts";
    assert_holds(&counted(Family::Kill, 1, 1));
    assert_violates(&counted(Family::Api, 1, 2), name, "had 2 pods, and counted 1 succeeded and 2 failed");
    assert_violates(&counted(Family::Api, 0, 2), name, "wanted 1 successes");
    for (succeeded, failed) in [(1, 0), (2, 0)] {
        assert_violates(&counted(Family::Kill, succeeded, failed), name, "Job two");
        assert_holds(&counted(Family::Api, succeeded, failed));
    }
}

#[test]
fn a_deleted_job_answers_for_its_pods_only_if_they_were_watched() {
    let overcounted = |is_watched| {
        after(|story| {
            story.is_watched = is_watched;
            story.write(job("two"));
            story.put(replica("only", "two"));
            complete(story, "two", &["only"], 1, 1);
            story.write(story.objects["two"].clone());
            story.delete("two", Policy::Background);
            story.remove("only");
            story.list_and_watch();
        })
    };
    assert_violates(&overcounted(true), "exact-job-counts", "had 1 pods");
    assert_holds(&overcounted(false));
}

#[test]
fn a_surplus_pod_of_any_controller_is_found() {
    let with = |owner: Option<Object>, pods: &[Object]| {
        after(|story| {
            owner.into_iter().for_each(|owner| story.write(owner));
            pods.iter().for_each(|pod| drop(story.put(pod.clone())));
            pods.iter().for_each(|pod| story.remove(&pod.name));
        })
    };
    let two = [replica("x", "owner"), replica("y", "owner")];
    for owner in [job("owner"), set(Kind::ReplicationController, "owner", 1)] {
        assert_violates(&with(Some(owner), &two), "no-surplus-pods", "Pod y made 2 pods");
    }
    assert_violates(&with(None, &[daemon("twin", "node-1")]), "no-surplus-pods", "Pod twin made 2 pods");
    assert_holds(&with(None, &[daemon("neighbour", "node-2")]));
}

#[test]
fn a_run_that_starts_twice_is_found_and_a_reused_name_is_not() {
    assert_violates(&after(|story| run(story, "again", "10:00")), "no-run-twice", "the run of 10:00");
    assert_holds(&after(|story| {
        run(story, "later", "10:01");
        story.edit("cron", |cron| cron.cron.as_mut().unwrap().last_due = Some("10:01".to_owned()));
    }));
}

#[test]
fn unfinished_work_is_found() {
    let name = "jobs-finish";
    assert_violates(&after(|story| story.write(job("stuck"))), name, "0 of 1 successes");
    let tracked = after(|story| story.edit("job-a", |pod| pod.finalizers.push(TRACKING_FINALIZER.to_owned())));
    assert_violates(&tracked, name, "Pod job-a has the tracking finalizer");
    assert_violates(&after(|story| story.edit("cron", |it| it.cron.as_mut().unwrap().active = 1)), name, "as active");
    assert_violates(&after(|story| run(story, "later", "10:01")), name, "has not recorded its run of 10:01");
}

#[test]
fn a_node_without_exactly_its_daemon_is_found() {
    let name = "one-daemon-per-node";
    assert_violates(&after(|story| story.remove("daemon-a")), name, "0 pods on node-1");
    assert_violates(&after(|story| drop(story.put(daemon("twin", "node-1")))), name, "2 pods on node-1");
    assert_violates(&after(|story| drop(story.put(daemon("stray", "node-2")))), name, "on no eligible node");
    assert_violates(&after(|story| story.edit("daemon-a", |pod| state(pod).ready = false)), name, "not Ready");
    assert_violates(&after(|story| story.edit("daemon", |it| it.version = Some("2".to_owned()))), name, "old template");
}

#[test]
fn an_ordinal_without_its_pod_or_claim_is_found() {
    let name = "one-pod-per-ordinal";
    assert_violates(&after(|story| story.remove("db-0")), name, "has no pod db-0");
    assert_violates(&after(|story| story.remove("data-db-0")), name, "without a bound claim");
    assert_violates(
        &after(|story| story.edit("data-db-0", |claim| claim.volume = None)),
        name,
        "without a bound claim",
    );
    assert_violates(&after(|story| story.edit("db", |it| it.version = Some("2".to_owned()))), name, "old template");
}

#[test]
fn an_ordinal_that_leaves_its_data_behind_is_found() {
    let replaced = |new: Object| {
        after(|story| {
            story.remove(&new.name);
            story.put(new);
        })
    };
    let name = "ordinals-keep-claims";
    assert_holds(&replaced(member("second", "node-1")));
    assert_violates(&replaced(member("second", "node-2")), name, "the nodes node-1 and node-2");
    assert_violates(&replaced(claim("second")), name, "the UIDs first-claim and second-claim");
    let rebound = after(|story| story.edit("data-db-0", |claim| claim.volume = Some("other".to_owned())));
    assert_violates(&rebound, name, "the volumes disk and other");
}
