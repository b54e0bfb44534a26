use std::sync::Arc;

use coracle_api::{Key, ObjectExt};
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{affected, graph, plan};
use crate::caches::{AnyCache, AnyListener, AnyObject};
use crate::discovery::{Catalog, Entry};
use crate::kind::{Kind, Object, Target};
use crate::model::{self, Model, metadata_of, object, with};
use crate::plan::{Cascade, Fact, Request};

/// A cache that never changes.
struct Snapshot(Vec<AnyObject>);

impl Snapshot {
    fn those(&self, wanted: impl Fn(&AnyObject) -> bool) -> Vec<AnyObject> {
        self.0.iter().filter(|object| wanted(object)).cloned().collect()
    }
}

impl AnyCache for Snapshot {
    fn get(&self, key: &Key) -> Option<AnyObject> {
        self.those(|object| object.key() == *key).pop()
    }
    fn with_uid(&self, uid: &str) -> Option<AnyObject> {
        self.those(|object| object.uid() == uid).pop()
    }
    fn list(&self) -> Vec<AnyObject> {
        self.0.clone()
    }
    fn in_namespace(&self, namespace: &str) -> Vec<AnyObject> {
        self.those(|object| object.namespace() == namespace)
    }
    fn owned_by(&self, uid: &str) -> Vec<AnyObject> {
        self.those(|object| object.owners().iter().any(|owner| owner.uid == uid))
    }
    fn revision(&self) -> u64 {
        0
    }
    fn reached(&self, _: u64) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
    fn synced(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
    fn on_change(&self, _: Kind, _: AnyListener) {}
}

fn catalog(model: &Model) -> Catalog {
    fn entry<K: Object>(model: &Model) -> Entry {
        let objects = model.all::<K>().into_iter().map(|object| object as AnyObject).collect();
        Entry { kind: Kind::of::<K>(), verbs: Vec::new(), cache: Some(Arc::new(Snapshot(objects))) }
    }
    Catalog { entries: vec![entry::<ConfigMap>(model), entry::<Node>(model)], ..Catalog::default() }
}

/// Makes a change and lets the collector work, planning only for what its listener would queue.
fn collect_after(model: &mut Model, change: impl FnOnce(&mut Model)) {
    let mut before = model.clone();
    change(model);
    let mut queue = Vec::new();
    for _ in 0..1000 {
        let catalog = catalog(model);
        for object in before.objects.iter().chain(&model.objects) {
            let kind = &catalog.find("v1", object["kind"].as_str().unwrap()).unwrap().kind;
            let [old, new] = [&before, &*model].map(|model| model.get(metadata_of(object).uid()).map(metadata_of));
            queue.extend(affected(&catalog, kind, old.as_ref().map(|old| old as _), new.as_ref().map(|new| new as _)));
        }
        before = model.clone();
        let Some(target) = queue.pop() else { return };
        queue.retain(|other| *other != target);
        graph::observe(&catalog, &target, |_| true).map(|observed| model.apply(plan::plan(&observed)));
    }
    panic!("the collector never rests");
}

fn cluster(objects: impl IntoIterator<Item = Value>) -> Model {
    let mut model = Model::default();
    collect_after(&mut model, |model| *model = Model::of(objects));
    model
}

fn delete(model: &mut Model, name: &str, cascade: Cascade) {
    collect_after(model, |model| model.delete(name, cascade));
}

fn owner(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": name, "blockOwnerDeletion": true})
}

fn owned(name: &str, owners: &[Value]) -> Value {
    object::<ConfigMap>(name, json!({"metadata": {"ownerReferences": owners}}))
}

fn held(object: Value) -> Value {
    with(object, json!({"metadata": {"finalizers": ["example.com/hold"]}}))
}

fn left(model: &Model) -> Vec<String> {
    model.names::<ConfigMap>()
}

#[test]
fn a_dependent_lives_while_one_owner_does() {
    let mut model = cluster([owned("a", &[]), owned("b", &[]), owned("shared", &[owner("a"), owner("b")])]);
    delete(&mut model, "a", Cascade::Foreground);
    assert_eq!(model.get("shared").unwrap()["metadata"]["ownerReferences"], json!([owner("b")]));
    delete(&mut model, "b", Cascade::Background);
    assert!(left(&model).is_empty());
}

#[test]
fn foreground_waits_for_blocking_dependents_at_every_depth() {
    let loose = held(owned("loose", &[with(owner("top"), json!({"blockOwnerDeletion": false}))]));
    let mut model =
        cluster([owned("top", &[]), owned("middle", &[owner("top")]), held(owned("leaf", &[owner("middle")])), loose]);
    delete(&mut model, "top", Cascade::Foreground);
    assert_eq!(model.all::<ConfigMap>().iter().filter(|object| object.is_terminating()).count(), 4);
    collect_after(&mut model, |model| drop(model.patch("leaf", json!({"metadata": {"finalizers": null}}))));
    assert_eq!(left(&model), ["loose"]);
}

#[test]
fn orphaning_leaves_the_dependents() {
    let mut model = cluster([owned("parent", &[owner("parent")]), owned("child", &[owner("parent")])]);
    delete(&mut model, "parent", Cascade::Orphan);
    assert_eq!(left(&model), ["child"]);
    assert!(model.all::<ConfigMap>()[0].owners().is_empty());
}

#[test]
fn nothing_in_a_cascade_moves_before_the_census_of_its_owner() {
    for cascade in [Cascade::Foreground, Cascade::Orphan] {
        let mut model = cluster([owned("alone", &[]), owned("parent", &[]), owned("child", &[owner("parent")])]);
        model.delete("alone", cascade);
        model.delete("parent", cascade);
        let moving = |is_counted: bool| {
            let observe = |object| graph::observe(&catalog(&model), &Target::of::<ConfigMap>(object), |_| is_counted);
            model.all().iter().filter(|object| plan::plan(&observe(object).unwrap()).has_actions()).count()
        };
        assert_eq!((moving(false), moving(true)), (0, 2), "{cascade:?}");
    }
}

#[test]
fn a_cycle_lives_until_one_of_it_is_deleted() {
    for cascade in [Cascade::Background, Cascade::Foreground] {
        let mut model = cluster([owned("a", &[owner("c")]), owned("b", &[owner("a")]), owned("c", &[owner("b")])]);
        assert_eq!(left(&model).len(), 3);
        delete(&mut model, "a", cascade);
        assert!(left(&model).is_empty(), "{cascade:?}");
    }
}

#[test]
fn an_owner_is_its_uid_and_the_server_must_confirm_that_it_is_gone() {
    let model = Model::of([owned("parent", &[]), owned("child", &[with(owner("parent"), json!({"uid": "earlier"}))])]);
    let observed = graph::observe(&catalog(&model), &Target::of(&*model.all::<ConfigMap>()[1]), |_| true).unwrap();
    let requests: Vec<_> = plan::plan(&observed).stages.into_iter().map(|mut stage| stage.remove(0).request).collect();
    assert!(matches!(requests[..], [Request::Confirm(Fact::Gone(_)), Request::Delete { revision: Some(2), .. }]));
}

#[test]
fn an_owner_in_another_namespace_does_not_count() {
    let model = cluster([
        with(owned("far", &[]), json!({"metadata": {"namespace": "other"}})),
        owned("child", &[owner("far")]),
    ]);
    assert_eq!(left(&model), ["far"]);
    let warning = r#"ownerRef [v1/ConfigMap, namespace: ns, name: far, uid: far] does not exist in namespace "ns""#;
    assert_eq!(model.events, [format!("OwnerRefInvalidNamespace: {warning}")]);
}

#[test]
fn an_owner_that_cannot_be_looked_up_keeps_its_dependent() {
    let node = object::<Node>("node", json!({"metadata": {"ownerReferences": [owner("namespaced")]}}));
    let model = cluster([node, owned("child", &[with(owner("widget"), json!({"kind": "Widget"}))])]);
    assert_eq!((model.objects.len(), model.events.len()), (2, 1));
}

proptest! {
    #![proptest_config(model::config())]

    #[test]
    fn exactly_the_objects_with_no_owner_left_are_collected(
        graph in prop::collection::vec(prop::collection::btree_set(0..6_usize, 0..3), 6),
        cascade in prop::sample::select(vec![Cascade::Background, Cascade::Foreground]),
    ) {
        let mut model = cluster(graph.iter().enumerate().map(|(index, owners)| {
            owned(&index.to_string(), &owners.iter().map(|index| owner(&index.to_string())).collect::<Vec<_>>())
        }));
        delete(&mut model, "0", cascade);

        let mut alive: Vec<usize> = (1..6).collect();
        for _ in 0..6 {
            let owners = alive.clone();
            alive.retain(|&index| graph[index].is_empty() || graph[index].iter().any(|owner| owners.contains(owner)));
        }
        prop_assert_eq!(left(&model), alive.iter().map(usize::to_string).collect::<Vec<_>>());
        for object in model.all::<ConfigMap>() {
            prop_assert!(!plan::plan(&graph::observe(&catalog(&model), &Target::of(&*object), |_| true).unwrap()).has_actions());
        }
    }
}
