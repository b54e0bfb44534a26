use k8s_openapi::api::apps::v1::{DaemonSet, StatefulSet};
use serde_json::Value;

use super::*;
use crate::model::{Model, object, web, with};

fn set<O: Versioned>(change: Value) -> Value {
    with(object::<O>("web", web(1)), change)
}

/// The revision numbered 1 is in use.
fn next<O: Versioned>(model: &Model) -> Plan {
    let owner = &*model.all::<O>().remove(0);
    let observed = Observed::in_model(model, owner);
    match History::of(owner, &ownership::selector(owner.selector()).unwrap(), &observed) {
        Ok(history) => Plan::default().then(history.trim(owner, |revision| number(revision) == 1)),
        Err(plan) => *plan,
    }
}

/// Gives the owner each image in turn, and returns the numbers and images of its revisions.
fn after<O: Versioned>(model: &mut Model, images: &[&str]) -> Vec<String> {
    for image in images {
        model.patch("web", json!({"spec": {"template": {"spec": {"containers": [{"name": "web", "image": image}]}}}}));
        model.settle(next::<O>);
    }
    let describe = |revision: Arc<ControllerRevision>| {
        let image = &revision.data.0["spec"]["template"]["spec"]["containers"][0]["image"];
        format!("{} {}", number(&revision), image.as_str().unwrap_or("none"))
    };
    model.all().into_iter().map(describe).collect()
}

#[test]
fn each_template_is_recorded_once_and_a_return_renumbers_it() {
    let mut model = Model::of([set::<DaemonSet>(json!({"metadata": {"annotations": {"cause": "why"}}}))]);
    assert_eq!(after::<DaemonSet>(&mut model, &["a", "b", "b", "a"]), ["3 a", "2 b"]);
    let revision = model.all::<ControllerRevision>().remove(0);
    assert_eq!(revision.name(), format!("web-{}", revision.label(REVISION_LABEL).unwrap()));
    assert_eq!(revision.annotation("cause"), Some("why"));
    assert_eq!(revision.data.0["spec"]["template"]["$patch"], "replace");
}

#[test]
fn the_oldest_unused_revisions_go_beyond_the_limit() {
    fn kept<O: Versioned>(limit: i32) -> Vec<String> {
        after::<O>(&mut Model::of([set::<O>(json!({"spec": {"revisionHistoryLimit": limit}}))]), &["a", "b", "c", "d"])
    }
    assert_eq!(kept::<DaemonSet>(0), ["1 a", "4 d"]);
    assert_eq!(kept::<DaemonSet>(2), ["1 a", "3 c", "4 d"]);
    assert_eq!(kept::<StatefulSet>(1), ["1 a", "3 c", "4 d"]);
    assert_eq!(kept::<StatefulSet>(-1).len(), 4);
}

#[test]
fn an_orphan_is_adopted_and_a_strangers_namesake_is_a_collision() {
    let stranger = json!([{"apiVersion": "v1", "kind": "Other", "name": "x", "uid": "x", "controller": true}]);
    for (owners, revisions, collisions) in [(Value::Null, 1, 0), (stranger, 2, 1)] {
        let mut model = Model::of([set::<DaemonSet>(json!({}))]);
        model.settle(next::<DaemonSet>);
        let name = model.names::<ControllerRevision>().remove(0);
        model.patch(&name, json!({"metadata": {"ownerReferences": owners}}));
        model.settle(next::<DaemonSet>);
        assert_eq!(model.all::<ControllerRevision>().len(), revisions);
        assert_eq!(model.all::<DaemonSet>()[0].collisions(), collisions);
    }
}

#[test]
fn a_revision_that_holds_nonsense_is_only_an_old_one() {
    let rest = json!({"metadata": {"labels": {"app": "web"}}, "data": {"spec": {"template": 7}}, "revision": i64::MAX});
    let mut model = Model::of([set::<DaemonSet>(json!({})), object::<ControllerRevision>("junk", rest)]);
    assert_eq!(after::<DaemonSet>(&mut model, &["a"]), [format!("{} none", i64::MAX), format!("{} a", i64::MAX)]);
}

#[test]
fn a_selector_that_no_revision_could_match_is_reported() {
    let labels = json!({REVISION_LABEL: "mine"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    let plan = next::<DaemonSet>(&Model::of([set::<DaemonSet>(json!({"spec": spec}))]));
    assert!(!plan.has_actions() && plan.events[0].message.contains(REVISION_LABEL));
}
