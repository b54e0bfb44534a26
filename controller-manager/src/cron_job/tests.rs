//! The CronJob planner on a model cluster. The CronJob `tick` was made at second 0, and runs every minute.

use std::collections::BTreeSet;

use coracle_api::job::{COMPLETE, FAILED, JobExt, SCHEDULED_ANNOTATION};
use coracle_api::{ObjectExt, cron};
use jiff::tz::TimeZone;
use k8s_openapi::api::batch::v1::{CronJob, Job};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::model::{Model, at, config, object, with};
use crate::ownership::controller_reference;
use crate::plan::{Cascade, Plan};

fn cluster(spec: Value) -> Model {
    let template = json!({"metadata": {"labels": {"app": "tick"}}, "spec": {"template": {}}});
    let base = json!({"schedule": "* * * * *", "jobTemplate": template});
    let rest = json!({"metadata": {"creationTimestamp": at(0)}, "spec": with(base, spec)});
    Model::of([object::<CronJob>("tick", rest)])
}

fn plan(model: &Model, second: i64) -> Plan {
    super::plan::plan(&model.all::<CronJob>()[0], &model.all(), &TimeZone::UTC, at(second))
}

/// The Jobs that there are once it has done all that it would at `second`.
fn jobs_at(model: &mut Model, second: i64) -> String {
    model.settle(|model| plan(model, second));
    model.names::<Job>().join(" ")
}

fn finish(model: &mut Model, job: &str, outcome: &str, second: i64) {
    let conditions = json!([{"type": outcome, "status": "True"}]);
    let completed = (outcome == COMPLETE).then(|| at(second));
    model.patch(
        job,
        json!({"status": {"conditions": conditions, "startTime": at(second), "completionTime": completed}}),
    );
}

fn status<'a>(model: &'a Model, field: &str) -> &'a Value {
    &model.get("tick").unwrap()["status"][field]
}

fn has_event(model: &Model, reason: &str) -> bool {
    model.events.iter().any(|event| event.starts_with(reason))
}

#[test]
fn it_sleeps_until_a_run_and_follows_the_job_to_its_end() {
    let mut model = cluster(json!({"timeZone": "Asia/Kolkata"}));
    assert_eq!(plan(&model, 59), Plan { wake_at: Some(at(60)), ..Plan::default() });
    assert_eq!(jobs_at(&mut model, 60), "tick-1");
    let job = &model.all::<Job>()[0];
    assert_eq!(job.annotation(SCHEDULED_ANNOTATION), Some("1970-01-01T05:31:00+05:30"));
    assert_eq!((job.label("app"), job.controller().unwrap().kind.as_str()), (Some("tick"), "CronJob"));
    assert_eq!(status(&model, "active")[0]["name"], "tick-1");
    assert_eq!(plan(&model, 61).wake_at, Some(at(120)));

    finish(&mut model, "tick-1", COMPLETE, 70);
    jobs_at(&mut model, 70);
    assert_eq!(model.get("tick").unwrap()["status"], json!({"lastScheduleTime": at(60), "lastSuccessfulTime": at(70)}));
    let events =
        ["SuccessfulCreate: Created job tick-1", "SawCompletedJob: Saw completed job: tick-1, condition: Complete"];
    assert_eq!(model.events, events);
}

#[test]
fn after_an_outage_only_the_latest_run_starts_and_only_within_its_deadline() {
    for (spec, second, jobs, warns) in [
        (json!({}), 6030, "tick-100", false),
        (json!({}), 6060, "tick-101", true),
        (json!({}), 60_000_000_030, "tick-1000000000", true),
        (json!({"startingDeadlineSeconds": 31}), 60_030, "tick-1000", false),
        (json!({"startingDeadlineSeconds": 30}), 60_030, "", false),
        (json!({"startingDeadlineSeconds": i64::MAX}), 90, "tick-1", false),
        (json!({"schedule": "@every 7m", "startingDeadlineSeconds": 20}), 850, "tick-14", false),
    ] {
        let mut model = cluster(spec.clone());
        assert_eq!(jobs_at(&mut model, second), jobs, "{spec}");
        assert_eq!(has_event(&model, "TooManyMissedTimes"), warns, "{spec}");
        assert!(plan(&model, second).wake_at > Some(at(second)), "{spec}");
    }
}

#[test]
fn the_concurrency_policy_decides_what_an_unfinished_run_does_to_the_next() {
    for (policy, jobs, active) in [("Allow", "tick-1 tick-2", 2), ("Forbid", "tick-1", 1), ("Replace", "tick-2", 1)] {
        let mut model = cluster(json!({"concurrencyPolicy": policy}));
        jobs_at(&mut model, 60);
        assert_eq!(jobs_at(&mut model, 120), jobs);
        assert_eq!(status(&model, "active").as_array().unwrap().len(), active);
        assert_eq!(has_event(&model, "JobAlreadyActive"), policy == "Forbid");
        assert!(!has_event(&model, "MissingJob"));
        if policy == "Forbid" {
            finish(&mut model, "tick-1", FAILED, 130);
            assert_eq!(jobs_at(&mut model, 130), "tick-1 tick-2");
        }
    }
}

#[test]
fn a_suspended_cron_job_does_not_wake_and_catches_up_when_resumed() {
    let mut model = cluster(json!({"suspend": true}));
    assert_eq!(plan(&model, 200), Plan::default());
    model.patch("tick", json!({"spec": {"suspend": false}}));
    assert_eq!(jobs_at(&mut model, 200), "tick-3");
    model.delete("tick", Cascade::Foreground);
    assert_eq!(jobs_at(&mut model, 300), "tick-3");
}

#[test]
fn each_outcome_has_its_own_history_limit() {
    let mut model = cluster(json!({"successfulJobsHistoryLimit": 2, "failedJobsHistoryLimit": 0}));
    for (minute, outcome) in (1..).zip([COMPLETE, COMPLETE, COMPLETE, FAILED]) {
        jobs_at(&mut model, minute * 60);
        finish(&mut model, &format!("tick-{minute}"), outcome, minute * 60);
    }
    assert_eq!(jobs_at(&mut model, 250), "tick-2 tick-3");
    assert_eq!(*status(&model, "lastSuccessfulTime"), json!(at(180)));
}

#[test]
fn a_deleted_run_is_not_repeated_and_a_manual_one_is_not_active() {
    let mut model = cluster(json!({"concurrencyPolicy": "Forbid"}));
    jobs_at(&mut model, 60);
    model.delete("tick-1", Cascade::Background);
    let owner = controller_reference(&*model.all::<CronJob>()[0]);
    model.put(object::<Job>("manual", json!({"metadata": {"ownerReferences": [owner]}})));
    assert_eq!(jobs_at(&mut model, 70), "manual");
    assert!(has_event(&model, "MissingJob") && has_event(&model, "UnexpectedJob"));
    assert_eq!(jobs_at(&mut model, 120), "manual tick-2");
}

#[test]
fn a_minute_has_one_job() {
    let mut model = cluster(json!({"schedule": "@every 25s"}));
    assert_eq!(
        [25, 50, 74, 75].map(|second| jobs_at(&mut model, second)),
        ["tick-0", "tick-0", "tick-0", "tick-0 tick-1"]
    );
}

#[test]
fn without_a_zone_the_controllers_own_applies() {
    let (model, tokyo) = (cluster(json!({"schedule": "@daily"})), cron::zone::named("Asia/Tokyo").unwrap());
    assert_eq!(super::plan::plan(&model.all()[0], &[], &tokyo, at(0)).wake_at, Some(at(15 * 3600)));
}

#[test]
fn a_schedule_that_cannot_run_is_reported() {
    for (spec, reason) in [
        (json!({"schedule": "0 0 31 2 *"}), "InvalidSchedule"),
        (json!({"schedule": "soon"}), "UnparseableSchedule"),
        (json!({"timeZone": "Mars/Olympus"}), "UnknownTimeZone"),
    ] {
        let plan = plan(&cluster(spec), 600);
        assert_eq!((plan.events[0].reason, plan.has_actions(), plan.wake_at), (reason, false, None));
    }
}

proptest! {
    #![proptest_config(config())]

    /// In each turn time passes, the Jobs may finish, and the controller is killed after some of its requests.
    #[test]
    fn no_kill_makes_a_run_start_twice(
        policy in prop::sample::select(&["Allow", "Forbid", "Replace"][..]),
        limit in 0..2,
        turns in prop::collection::vec((prop_oneof![Just(0), 0..100_i64], any::<bool>(), 0..4_usize), 1..30),
    ) {
        let mut model = cluster(json!({"concurrencyPolicy": policy, "successfulJobsHistoryLimit": limit}));
        let mut now = 60;
        let unfinished = |model: &Model| Vec::from_iter(model.all::<Job>().into_iter().filter(|job| !job.is_finished()));
        for (pause, jobs_finish, requests) in turns {
            now += pause;
            for job in unfinished(&model).iter().filter(|_| jobs_finish) {
                finish(&mut model, job.name(), COMPLETE, now);
            }
            let Plan { stages, status, .. } = plan(&model, now);
            model.apply(Plan::default().then(stages.into_iter().flatten().chain(status).take(requests)));
            prop_assert!(policy == "Allow" || unfinished(&model).len() <= 1);
        }
        unfinished(&model).iter().for_each(|job| finish(&mut model, job.name(), COMPLETE, now));
        jobs_at(&mut model, now);
        prop_assert_eq!(status(&model, "lastScheduleTime"), &json!(at(now / 60 * 60)));
        let created = Vec::from_iter(model.events.iter().filter(|event| event.starts_with("SuccessfulCreate")));
        prop_assert_eq!(BTreeSet::from_iter(&created).len(), created.len());
    }
}
