//! A CronJob's defaults, refusals and columns.

use serde_json::json;

use crate::kinds::Part;
use crate::kinds::tests::{Draft, NONE};

const CRON_JOB: &str = "{metadata: {creationTimestamp: '1970-01-01T00:00:00Z'}, spec: {schedule: '@daily', \
    jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: busybox}]}}}}}}";

fn cron_job(spec: &str) -> Draft {
    Draft::create("CronJob", CRON_JOB, &format!("spec: {{{spec}}}"))
}

#[test]
fn the_template_gets_a_pods_defaults_and_not_a_jobs() {
    let cron = cron_job("");
    assert_eq!(cron.errors(), NONE);
    let fields = [
        "concurrencyPolicy",
        "successfulJobsHistoryLimit",
        "failedJobsHistoryLimit",
        "jobTemplate/spec/backoffLimit",
        "jobTemplate/spec/template/spec/dnsPolicy",
    ];
    assert_eq!(json!(fields.map(|it| cron.at(&format!("/spec/{it}")))), json!(["Allow", 3, 1, null, "ClusterFirst"]));
}

#[test]
fn a_bad_spec_is_refused_at_its_field_on_create_and_update() {
    for (spec, expected) in [
        ("schedule: ''", "schedule Required"),
        ("schedule: '61 * * * *'", "schedule Invalid"),
        ("schedule: 'TZ=UTC @daily'", "schedule Invalid"),
        ("timeZone: ''", "timeZone Invalid"),
        ("timeZone: Local", "timeZone Invalid"),
        ("timeZone: europe/paris", "timeZone Invalid"),
        ("startingDeadlineSeconds: -1", "startingDeadlineSeconds Invalid"),
        ("concurrencyPolicy: Queue", "concurrencyPolicy NotSupported"),
        ("failedJobsHistoryLimit: -1", "failedJobsHistoryLimit Invalid"),
        ("jobTemplate: {spec: {parallelism: -1}}", "jobTemplate.spec.parallelism Invalid"),
        ("jobTemplate: {spec: {selector: {}}}", "jobTemplate.spec.selector Invalid"),
        ("jobTemplate: {spec: {manualSelector: true}}", "jobTemplate.spec.manualSelector NotSupported"),
    ] {
        let expected = [format!("spec.{expected}")];
        assert_eq!(cron_job(spec).errors(), expected, "{spec}");
        let (_, errors) =
            cron_job("").update(Part::Main, &format!("{{metadata: {{resourceVersion: '1'}}, spec: {{{spec}}}}}"));
        assert_eq!(errors, expected, "{spec}");
    }
}

#[test]
fn a_name_leaves_room_for_the_time() {
    let named = |length| Draft::create("CronJob", CRON_JOB, &format!("metadata: {{name: {}}}", "a".repeat(length)));
    assert_eq!(named(52).errors(), NONE);
    assert_eq!(named(53).errors(), ["metadata.name Invalid"]);
}

#[test]
fn columns_show_the_schedule_and_the_latest_run() {
    let status = "status: {active: [{name: web-1}], lastScheduleTime: '1970-01-01T00:01:00Z'}";
    let (cron, _) = cron_job("timeZone: Asia/Tokyo").update(Part::Status, status);
    let expected = json!(["web", "@daily", "Asia/Tokyo", "False", 1, "30s", "90s", "main", "busybox", "<none>"]);
    assert_eq!(json!(cron.cells()), expected);
}
