//! Sentences and notes, from entries as the journal sends them.

use coracle_api::Key;
use coracle_component::client::Error;
use coracle_component::kind::Kind;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use serde_json::{Value, json};

use super::*;

fn subject() -> Subject {
    Subject { kind: Kind::of::<Pod>(), key: Key::new("shop", "a") }
}

/// A change to pod/a. `who` is a component if it is `kubelet` or `scheduler`, and else a program that you run.
fn write(millis: i64, who: &str, changes: &[(&str, Value, Value)]) -> Value {
    let component = matches!(who, "kubelet" | "scheduler").then_some(who);
    json!({
        "sequence": 1,
        "time": Timestamp::from_millisecond(millis).unwrap(),
        "writer": {"user": component.unwrap_or("admin"), "program": who, "component": component},
        "verb": "update",
        "object": {"group": "", "resource": "pods", "kind": "Pod", "namespace": "shop", "name": "a", "uid": "1"},
        "effect": if changes.is_empty() { "unchanged" } else { "changed" },
        "changes": Vec::from_iter(changes.iter().map(|(path, from, to)| json!({"path": path, "from": from, "to": to}))),
    })
}

fn sets(millis: i64, who: &str, value: i64) -> Value {
    write(millis, who, &[("spec.size", json!(0), json!(value))])
}

fn with(mut entry: Value, field: &str, value: Value) -> Value {
    entry[field] = value;
    entry
}

fn narrate(entries: impl IntoIterator<Item = Value>) -> Timeline {
    let head = json!({"head": {"user": "admin", "began": Timestamp::UNIX_EPOCH, "exists": true}});
    let lines = [head].into_iter().chain(entries.into_iter().map(|entry| json!({"entry": entry})));
    let mut narrator = Narrator::new(&subject());
    let steps = lines.filter_map(|line| narrator.hear(serde_json::from_str(&line.to_string()).unwrap())).collect();
    Timeline { object: "pod/a".into(), namespace: "shop".into(), steps, notes: narrator.notes() }
}

fn codes(entries: impl IntoIterator<Item = Value>) -> Vec<Code> {
    narrate(entries).notes.iter().map(|note| note.code).collect()
}

#[test]
fn twenty_writes_in_ten_seconds_are_a_hot_loop() {
    let every = |millis, count| codes((0..count).map(|turn| sets(turn * millis, "operator", turn)));
    assert_eq!([every(500, 20), every(1, 19), every(600, 200)], [vec![Code::HotLoop], vec![], vec![]]);
}

#[test]
fn so_are_writes_of_nothing_unless_they_are_a_slow_resync() {
    let folded = |peak| {
        let repeats = json!({"count": 500, "since": Timestamp::UNIX_EPOCH, "peak": peak});
        narrate([with(write(0, "operator", &[]), "repeats", repeats)]).notes
    };
    assert!(folded(400)[0].message.starts_with("operator (as you) wrote pod/a at least 400 times in 10s"));
    assert!(folded(400)[0].message.contains("changed nothing") && folded(2).is_empty());
}

#[test]
fn a_status_that_follows_the_clusters_own_progress_is_no_loop() {
    let status = |turn| with(sets(turn, "operator", turn), "subresource", json!("status"));
    let progress = |turn| write(turn, "kubelet", &[("status.count", json!(0), json!(turn))]);
    assert_eq!(codes((0..100).flat_map(|turn| [progress(turn), status(turn)])), []);
    assert_eq!(codes((0..100).map(status)), [Code::HotLoop]);
}

#[test]
fn a_follower_is_told_of_a_run_of_nothing_only_as_it_grows_tenfold() {
    let grown = |count| {
        with(
            write(count, "operator", &[]),
            "repeats",
            json!({"count": count, "since": Timestamp::UNIX_EPOCH, "peak": 1}),
        )
    };
    let steps = narrate([write(0, "operator", &[])].into_iter().chain((2..500).map(grown))).steps;
    assert_eq!(Vec::from_iter(steps.iter().map(|step| step.count)), [1, 10, 100]);
}

#[test]
fn two_writers_that_put_their_values_back_are_fighting() {
    let turns = |gap: i64, turns: &[(&str, i64)]| {
        narrate(turns.iter().zip(0..).map(|((who, value), turn)| sets(turn * gap, who, *value))).notes
    };
    let fight = [("kubectl-edit", 3), ("scaler", 5), ("kubectl", 3), ("scaler", 5)];
    let notes = turns(1000, &fight);
    let expected = "scaler (as you) and you keep undoing each other's spec.size of pod/a: 5 against 3";
    assert!(notes.len() == 1 && notes[0].message.starts_with(expected), "{notes:?}");

    for (case, notes) in [
        ("one correction", turns(1000, &fight[..3])),
        ("hours apart", turns(3_600_000, &fight)),
        ("one person", turns(1000, &[("kubectl-edit", 3), ("kubectl", 5), ("kubectl-edit", 3), ("kubectl", 5)])),
        ("a hand-over", turns(1000, &[("a", 1), ("b", 2), ("a", 3), ("b", 4), ("a", 5)])),
        ("components", turns(1000, &[("kubelet", 1), ("scheduler", 2), ("kubelet", 1), ("scheduler", 2)])),
    ] {
        assert!(notes.is_empty(), "{case}: {notes:?}");
    }
}

#[test]
fn a_pods_status_reads_as_what_happened_to_it() {
    let action = |fields: &[(&str, Value)], ready: [&str; 2]| {
        let paths: Vec<_> = fields.iter().map(|(field, _)| format!("status.containerStatuses[c].{field}")).collect();
        let mut changes: Vec<_> =
            paths.iter().zip(fields).map(|(path, it)| (&**path, json!(null), it.1.clone())).collect();
        changes.push(("status.conditions[Ready].status", json!(ready[0]), json!(ready[1])));
        narrate([write(0, "kubelet", &changes)]).steps.remove(0).action
    };
    let running = ("state.running.startedAt", json!("now"));
    assert_eq!(
        action(&[running.clone(), ("restartCount", json!(0))], ["False", "True"]),
        "started container c of pod/a; the pod is Ready"
    );
    assert_eq!(
        action(
            &[("state.terminated.exitCode", json!(137)), ("state.terminated.reason", json!("OOMKilled"))],
            ["True", "False"]
        ),
        "saw container c of pod/a exit with 137 (OOMKilled); the pod is no longer Ready"
    );
    assert_eq!(
        action(&[running, ("restartCount", json!(2)), ("lastState.terminated.exitCode", json!(1))], ["", "False"]),
        "restarted container c of pod/a (restart 2) after an exit with 1"
    );
    assert_eq!(action(&[], ["False", "True"]), "reported that pod/a is Ready");
}

#[test]
fn a_restart_at_once_tells_of_an_exit_that_is_like_the_last() {
    let action = |was_running: Value, reason: Option<&str>| {
        let mut changes = vec![
            ("status.containerStatuses[c].restartCount", json!(1), json!(2)),
            ("status.containerStatuses[c].state.running.startedAt", was_running, json!("now")),
        ];
        let path = "status.containerStatuses[c].lastState.terminated.reason";
        changes.extend(reason.map(|reason| (path, json!("Error"), json!(reason))));
        narrate([write(0, "kubelet", &changes)]).steps.remove(0).action
    };
    assert!(action(json!("then"), None).ends_with("(restart 2) after the same exit as last time"));
    assert!(action(json!("then"), Some("OOMKilled")).ends_with("the same code as last time (OOMKilled)"));
    assert!(action(json!(null), None).ends_with("(restart 2)"));
}

#[test]
fn a_count_of_replicas_that_is_left_out_is_zero() {
    let actions = |who, changes: &[(&str, Value, Value)]| {
        let steps = narrate([with(write(0, who, changes), "subresource", json!("status"))]).steps;
        Vec::from_iter(steps.into_iter().map(|step| step.action))
    };
    let changes =
        [("status.terminatingReplicas", json!(null), json!(0)), ("status.readyReplicas", json!(1), json!(null))];
    assert_eq!(actions("scheduler", &changes), ["reported on pod/a: readyReplicas 1 → 0"]);
    assert!(actions("scheduler", &changes[..1]).is_empty());
    assert_eq!(actions("operator", &changes[..1]), ["reported on pod/a: terminatingReplicas none → 0"]);
}

#[test]
fn a_loop_that_is_a_fight_is_not_blamed_on_a_timestamp() {
    let notes = narrate((0..60).map(|turn| sets(turn, ["a", "b"][turn as usize % 2], turn % 2 + 1))).notes;
    assert_eq!(Vec::from_iter(notes.iter().map(|note| note.code)), [Code::HotLoop, Code::HotLoop, Code::Fight]);
    assert!(notes[0].message.contains("in turn with b (as you)"), "{notes:?}");
    let alone = narrate((0..30).map(|turn| sets(turn, "a", turn))).notes;
    assert!(alone[0].message.contains("a new time or count"), "{alone:?}");
}

#[test]
fn taints_and_a_late_event_are_put_in_words() {
    let taints = [
        ("spec.taints[a:NoExecute].effect", json!(null), json!("NoExecute")),
        ("spec.taints[b:NoSchedule].effect", json!("NoSchedule"), json!(null)),
    ];
    let event =
        json!({"event": {"warning": true, "reason": "Unhealthy", "message": "Probe failed", "namespace": "shop"}});
    let late = with(with(write(0, "kubelet", &[]), "effect", event), "late", json!(20));
    let actions =
        Vec::from_iter(narrate([write(0, "kubectl", &taints), late]).steps.into_iter().map(|step| step.action));
    assert_eq!(actions[0], "changed the taints of pod/a: added a:NoExecute, removed b:NoSchedule");
    assert_eq!(actions[1], "warned about pod/a: Probe failed (Unhealthy), as of 20s earlier");
}

#[test]
fn nothing_that_a_writer_sends_can_steer_the_terminal() {
    let nasty = "\x1b]0;x\x07\nforged";
    let entry = |turn| with(write(turn, nasty, &[(nasty, json!(0), json!(nasty))]), "reason", json!(nasty));
    let text = text::render(&narrate((0..20).map(entry)));
    assert!(text.contains("Hot loop") && !text.contains("\x1b]") && !text.contains("\nforged"), "{text}");
}

#[test]
fn a_cluster_without_a_journal_is_told_from_an_object_that_you_may_not_read() {
    let said = |code, message: &str| {
        let status = Status { code: Some(code), message: Some(message.into()), ..Status::default() };
        reader::explained(Error::Status(status.into()), Some(&subject())).to_string()
    };
    assert!(
        said(404, "not found").ends_with("has none. For the object's Events, try: kubectl events --for pod/a -n shop")
    );
    assert!(said(403, r#"cannot get path "/coracle/v1/journal""#).contains("only Coracle's apiserver"));
    assert_eq!(said(403, "cannot get resource pods"), "cannot get resource pods");
}
