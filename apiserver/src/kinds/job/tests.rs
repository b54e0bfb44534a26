//! A Job's defaults, refusals and columns.

use serde_json::json;

use crate::kinds::Part;
use crate::kinds::tests::{Draft, NONE};

const JOB: &str = "{metadata: {uid: u1, creationTimestamp: '1970-01-01T00:00:00Z'}, \
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: busybox}]}}}}";
const INDEXED: &str = "completionMode: Indexed, completions: 4";
const STARTED: &str = "startTime: '1970-01-01T00:00:10Z'";

fn job(spec: &str) -> Draft {
    Draft::create("Job", JOB, &format!("spec: {{{spec}}}"))
}

fn with_status(job: &Draft, status: &str) -> (Draft, Vec<String>) {
    job.update(Part::Status, &format!("status: {{{status}}}"))
}

fn conditions(types: &[&str]) -> String {
    format!("conditions: {}", json!(Vec::from_iter(types.iter().map(|it| json!({"type": it, "status": "True"})))))
}

#[test]
fn defaults_depend_on_what_is_set() {
    let read = |spec| {
        let job = job(spec);
        json!(["completions", "backoffLimit", "podReplacementPolicy"].map(|it| job.at(&format!("/spec/{it}"))))
    };
    assert_eq!(read(""), json!([1, 6, "TerminatingOrFailed"]));
    assert_eq!(read("parallelism: 2, podFailurePolicy: {rules: []}"), json!([null, 6, "Failed"]));
    assert_eq!(read("completions: 3, backoffLimitPerIndex: 0"), json!([3, i32::MAX, "TerminatingOrFailed"]));
}

#[test]
fn the_selector_and_labels_are_generated_unless_manual() {
    let generated = job("");
    assert_eq!(generated.errors(), NONE);
    assert_eq!(generated.at("/spec/selector"), json!({"matchLabels": {"batch.kubernetes.io/controller-uid": "u1"}}));
    assert_eq!(generated.at("/metadata/labels/job-name"), "web");
    assert_eq!(generated.at("/metadata/labels"), generated.at("/spec/template/metadata/labels"));

    let manual = job("manualSelector: true, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}}");
    assert_eq!((manual.errors(), manual.at("/spec/template/metadata/labels")), (vec![], json!({"a": "b"})));
}

#[test]
fn a_bad_spec_is_refused_at_its_field() {
    let failure = |rule: &str| format!("podFailurePolicy: {{rules: [{{{rule}}}]}}");
    let codes = |codes: &str| failure(&format!("action: Count, onExitCodes: {{operator: In, {codes}}}"));
    let success = |rule: &str| format!("{INDEXED}, successPolicy: {{rules: [{rule}]}}");
    let on_disruption = "onPodConditions: [{type: DisruptionTarget}]";
    let ignore = failure(&format!("action: Ignore, {on_disruption}"));
    assert_eq!(job(&ignore).errors(), NONE);
    for (spec, expected) in [
        ("template: {spec: {restartPolicy: Always}}".into(), "template.spec.restartPolicy Required"),
        ("backoffLimit: -1".into(), "backoffLimit Invalid"),
        ("managedBy: kueue".into(), "managedBy Invalid"),
        ("completionMode: Indexed, parallelism: 2".into(), "completions Required"),
        ("backoffLimitPerIndex: 1".into(), "backoffLimitPerIndex Invalid"),
        ("template: {metadata: {labels: {job-name: x}}}".into(), "template.metadata.labels[job-name] Invalid"),
        ("selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}}".into(), "selector Invalid"),
        (format!("{INDEXED}, maxFailedIndexes: 1"), "backoffLimitPerIndex Required"),
        (format!("{INDEXED}, backoffLimitPerIndex: 1, maxFailedIndexes: 5"), "maxFailedIndexes Invalid"),
        (format!("{ignore}, podReplacementPolicy: TerminatingOrFailed"), "podReplacementPolicy NotSupported"),
        (format!("{ignore}, template: {{spec: {{restartPolicy: OnFailure}}}}"), "template.spec.restartPolicy Invalid"),
        (failure("action: Count"), "podFailurePolicy.rules[0] Invalid"),
        (failure(&format!("action: FailIndex, {on_disruption}")), "podFailurePolicy.rules[0].action Invalid"),
        (codes("values: [0]"), "podFailurePolicy.rules[0].onExitCodes.values[0] Invalid"),
        (codes("values: [2, 1]"), "podFailurePolicy.rules[0].onExitCodes.values Invalid"),
        (codes("values: [1], containerName: x"), "podFailurePolicy.rules[0].onExitCodes.containerName Invalid"),
        (success(""), "successPolicy.rules Required"),
        (success("{succeededIndexes: '2-4'}"), "successPolicy.rules[0].succeededIndexes Invalid"),
        (success("{succeededIndexes: '1', succeededCount: 2}"), "successPolicy.rules[0].succeededCount Invalid"),
    ] {
        assert_eq!(job(&spec).errors(), [format!("spec.{expected}")], "{spec}");
    }
    let dotted = Draft::create("Job", JOB, &format!("{{metadata: {{name: a.b}}, spec: {{{INDEXED}}}}}"));
    assert_eq!(dotted.errors(), ["metadata.name Invalid"]);
}

#[test]
fn little_may_change_and_more_while_suspended() {
    let placement = "template: {metadata: {annotations: {a: b}}, spec: {nodeSelector: {a: b}, \
        containers: [{name: main, image: busybox, resources: {requests: {cpu: '1'}}}]}}";
    for (before, change, expected) in [
        ("", "parallelism: 3, backoffLimit: 1, suspend: true, ttlSecondsAfterFinished: 1", None),
        ("", "completions: 2, parallelism: 2", Some("completions")),
        (INDEXED, "completions: 2, parallelism: 2", None),
        (INDEXED, "completions: 2", Some("completions")),
        ("", "managedBy: example.com/queue", Some("managedBy")),
        ("", placement, Some("template")),
        ("suspend: true", placement, None),
        ("suspend: true", "template: {spec: {hostname: other}}", Some("template.spec")),
    ] {
        let (changed, errors) = job(before).update(Part::Main, &format!("spec: {{{change}}}"));
        assert_eq!(errors, Vec::from_iter(expected.map(|field| format!("spec.{field} Invalid"))), "{change}");
        assert_eq!(changed.at("/metadata/generation"), 2);
    }
    let (stopping, _) = with_status(&job("suspend: true"), "active: 1");
    assert_eq!(stopping.update(Part::Main, &format!("spec: {{{placement}}}")).1, ["spec.template Invalid"]);
}

#[test]
fn a_status_keeps_its_promises() {
    let (running, errors) =
        with_status(&job(&format!("{INDEXED}, backoffLimitPerIndex: 0")), &format!("{STARTED}, failed: 1"));
    assert_eq!(errors, NONE);
    let failed = conditions(&["FailureTarget", "Failed"]);
    for (status, expected) in [
        ("failed: 0".into(), "failed Invalid"),
        ("ready: 1".into(), "ready Invalid"),
        ("startTime: null".into(), "startTime Invalid"),
        ("completionTime: '1970-01-01T00:00:20Z'".into(), "completionTime Invalid"),
        ("completedIndexes: '4'".into(), "completedIndexes Invalid"),
        ("completedIndexes: 0-2, failedIndexes: '2'".into(), "failedIndexes Invalid"),
        (
            "uncountedTerminatedPods: {succeeded: [a], failed: [a]}".into(),
            "uncountedTerminatedPods.failed[0] Duplicate",
        ),
        (conditions(&["Failed"]), "conditions Invalid"),
        (conditions(&["FailureTarget", "SuccessCriteriaMet"]), "conditions Invalid"),
        (conditions(&["SuccessCriteriaMet", "Complete"]), "completionTime Required"),
        (format!("{failed}, terminating: 1"), "terminating Invalid"),
    ] {
        assert_eq!(with_status(&running, &status).1, [format!("status.{expected}")], "{status}");
    }
    let (finished, errors) = with_status(&running, &failed);
    assert_eq!(errors, NONE);
    assert_eq!(with_status(&finished, &conditions(&["FailureTarget"])).1, ["status.conditions Invalid"]);
}

#[test]
fn the_columns_follow_the_status() {
    let selector = "batch.kubernetes.io/controller-uid=u1";
    assert_eq!(job("parallelism: 3").cells(), ["web", "Running", "0/1 of 3", "", "90s", "main", "busybox", selector]);
    let complete = conditions(&["SuccessCriteriaMet", "Complete"]);
    let status = format!("{STARTED}, completionTime: '1970-01-01T00:00:15Z', succeeded: 1, {complete}");
    assert_eq!(with_status(&job(""), &status).0.cells()[1..4], ["Complete", "1/1", "5s"]);
}
