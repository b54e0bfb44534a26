use serde_json::{Value, json};

use super::{ZONE, decisions, edited, labelled, merged, outcome, zones};

fn term(app: &str, key: &str) -> Value {
    json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}})
}

fn required(kind: &str, terms: &[Value]) -> Value {
    json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": terms}}})
}

fn preferred(kind: &str, term: Value) -> Value {
    let wishes = json!([{"weight": 10, "podAffinityTerm": term}]);
    json!({"affinity": {kind: {"preferredDuringSchedulingIgnoredDuringExecution": wishes}}})
}

fn on(node: &str, spec: Value) -> Value {
    merged(spec, json!({"nodeName": node}))
}

#[test]
fn a_pod_waits_for_the_pod_it_wants_and_no_other_wakes_it() {
    let mut scheduler = zones(&["a1", "b1"]);
    assert_eq!(
        outcome(&mut scheduler, labelled("p", "web", required("podAffinity", &[term("db", ZONE)]))),
        "0/2 nodes are available: 2 node(s) didn't match pod affinity rules. preemption: 0/2 nodes are available: \
         2 Preemption is not helpful for scheduling."
    );
    scheduler.set_pod(labelled("other", "cache", on("a1", json!({}))));
    assert_eq!(decisions(&mut scheduler), []);
    assert_eq!(outcome(&mut scheduler, labelled("db", "db", on("b1", json!({})))), "b1");
}

#[test]
fn the_first_of_a_group_goes_anywhere_and_the_rest_follow() {
    let mut scheduler = zones(&["a1", "b1", "c1"]);
    let together = required("podAffinity", &[term("web", ZONE)]);
    assert_eq!(["p", "q", "r"].map(|name| outcome(&mut scheduler, labelled(name, "web", together.clone()))), ["a1"; 3]);
}

#[test]
fn one_pod_must_meet_all_the_required_terms() {
    let mut scheduler = zones(&["a1"]);
    ["db", "cache"].into_iter().for_each(|app| scheduler.set_pod(labelled(app, app, on("a1", json!({})))));
    let both = required("podAffinity", &[term("db", ZONE), term("cache", ZONE)]);
    assert!(outcome(&mut scheduler, labelled("p", "web", both)).contains("didn't match pod affinity rules"));
}

#[test]
fn anti_affinity_holds_in_both_directions_until_the_other_pod_is_gone() {
    let apart = |app| required("podAntiAffinity", &[term(app, ZONE)]);
    for (theirs, ours, reason) in [
        (json!({}), apart("db"), "2 node(s) didn't match pod anti-affinity rules."),
        (apart("web"), json!({}), "2 node(s) didn't satisfy existing pods anti-affinity rules."),
    ] {
        let (mut scheduler, db) = (zones(&["a1", "a2"]), labelled("db", "db", on("a1", theirs)));
        scheduler.set_pod(db.clone());
        let only_a2 = merged(ours.clone(), json!({"nodeSelector": {"id": "a2"}}));
        assert!(outcome(&mut scheduler, labelled("p", "web", ours)).contains(reason));
        assert!(outcome(&mut scheduler, labelled("q", "web", only_a2)).starts_with("0/2"));
        scheduler.set_pod(edited(&db, json!({"metadata": {"deletionTimestamp": "2020-01-01T00:00:00Z"}})));
        assert_eq!(decisions(&mut scheduler), []);
        scheduler.remove_pod(&db);
        assert_eq!(decisions(&mut scheduler), [("p".into(), "a1".into()), ("q".into(), "a2".into())]);
    }
}

#[test]
fn a_term_looks_in_its_own_namespace_unless_it_names_or_selects_others() {
    let wanting = |scope| required("podAffinity", &[merged(term("db", ZONE), scope)]);
    let mut scheduler = zones(&["a1", "b1"]);
    scheduler.set_pod(edited(&labelled("db", "db", on("b1", json!({}))), json!({"metadata": {"namespace": "data"}})));
    assert!(outcome(&mut scheduler, labelled("own", "web", wanting(json!({})))).starts_with("0/2"));
    assert_eq!(outcome(&mut scheduler, labelled("named", "web", wanting(json!({"namespaces": ["data"]})))), "b1");
    assert_eq!(outcome(&mut scheduler, labelled("all", "web", wanting(json!({"namespaceSelector": {}})))), "b1");

    let by_team = wanting(json!({"namespaceSelector": {"matchLabels": {"team": "red"}}}));
    assert!(outcome(&mut scheduler, labelled("selected", "web", by_team)).starts_with("0/2"));
    let namespace = serde_json::from_value(json!({"metadata": {"labels": {"team": "red"}}})).unwrap();
    scheduler.set_namespace("data", Some(&namespace));
    assert_eq!(decisions(&mut scheduler), [("selected".into(), "b1".into())]);
}

#[test]
fn preferences_of_either_pod_steer_the_choice() {
    // Left alone, the pod would take a2: the first node with nothing on it.
    for (theirs, ours, expected) in [
        (json!({}), json!({}), "a2"),
        (json!({}), preferred("podAffinity", term("db", "id")), "a1"),
        (preferred("podAffinity", term("web", "id")), json!({}), "a1"),
        (required("podAffinity", &[term("web", "id")]), json!({}), "a1"),
        (json!({}), preferred("podAntiAffinity", term("db", ZONE)), "b1"),
        (preferred("podAntiAffinity", term("web", ZONE)), json!({}), "b1"),
    ] {
        let mut scheduler = zones(&["a1", "a2", "b1"]);
        scheduler.set_pod(labelled("db", "db", on("a1", theirs.clone())));
        assert_eq!(outcome(&mut scheduler, labelled("p", "web", ours.clone())), expected, "{theirs} {ours}");
    }
}
