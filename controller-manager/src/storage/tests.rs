use std::collections::HashSet;

use coracle_api::ObjectExt;
use coracle_api::storage::{
    self, ClaimExt, FOLDER_FINALIZER, FOLDER_PROVISIONER, FOLDERS_ANNOTATION, SELECTED_NODE, Terms, VolumeExt,
};
use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::api::storage::v1::StorageClass;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{claim, ephemeral, folders, protection, volume};
use crate::model::{Model, config, object, with};
use crate::plan::{Cascade, Plan};

fn pvc(name: &str, gigabytes: u32, spec: Value) -> Value {
    let base =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": format!("{gigabytes}Gi")}}});
    object::<PersistentVolumeClaim>(name, json!({"spec": with(base, spec)}))
}

fn pv(name: &str, gigabytes: u32, spec: Value) -> Value {
    let base = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": format!("{gigabytes}Gi")}});
    object::<PersistentVolume>(name, json!({"spec": with(base, spec), "status": {"phase": "Available"}}))
}

fn standard(rest: Value) -> Value {
    let base = json!({
        "metadata": {"annotations": {storage::DEFAULT_CLASS: "true"}},
        "provisioner": FOLDER_PROVISIONER, "reclaimPolicy": "Delete", "volumeBindingMode": "WaitForFirstConsumer",
    });
    object::<StorageClass>("standard", with(base, rest))
}

fn node(name: &str) -> Value {
    let metadata = json!({"annotations": {FOLDERS_ANNOTATION: "/node/volumes"}, "labels": {"id": name}});
    object::<Node>(name, json!({"metadata": metadata, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}))
}

/// What every controller plans for every object.
fn plans(model: &Model) -> Vec<Plan> {
    let (claims, volumes) = (model.all::<PersistentVolumeClaim>(), model.all::<PersistentVolume>());
    let (classes, nodes, pods) = (model.all::<StorageClass>(), model.all::<Node>(), model.all::<Pod>());
    let find = |key: &_| claims.iter().find(|claim| claim.key() == *key).cloned();
    let mut plans = Vec::from_iter(pods.iter().map(|pod| ephemeral::plan(pod, find)));
    for it in &claims {
        plans.extend([protection::plan_claim(it, &pods), claim::plan(it, &volumes, &classes, &pods)]);
        let is_made = model.get(&folders::volume_name(it)).is_some();
        let class = classes.iter().find(|class| class.name() == it.class());
        plans.extend(class.map(|class| folders::provision(it, class, &nodes, is_made)));
    }
    for it in &volumes {
        let has_node = it.folder_node().is_some_and(|name| model.get(name).is_some());
        let claim = it.claim_key().and_then(|key| find(&key));
        plans.extend([protection::plan_volume(it), volume::plan(it, claim.as_deref()), folders::collect(it, has_node)]);
    }
    plans
}

/// Carries out one plan at a time, as picked by `dice`. No plan remembers another, so each step is also a restart.
fn settle_by(model: &mut Model, dice: &[usize]) {
    for roll in dice.iter().cycle().take(500) {
        let (mut due, idle): (Vec<_>, Vec<_>) = plans(model).into_iter().partition(Plan::has_actions);
        if due.is_empty() {
            return idle.into_iter().for_each(|plan| assert!(!model.apply(plan)));
        }
        model.apply(due.swap_remove(roll % due.len()));
    }
    panic!("still planning {:#?}", plans(model));
}

fn settle(model: &mut Model) {
    settle_by(model, &[0]);
}

fn settled(objects: impl IntoIterator<Item = Value>) -> Model {
    let mut model = Model::of(objects);
    settle(&mut model);
    model
}

fn field(model: &Model, name: &str, pointer: &str) -> Value {
    model.get(name).and_then(|object| object.pointer(pointer)).cloned().unwrap_or_default()
}

#[track_caller]
fn assert_told(model: &Model, fragment: &str) {
    assert!(model.events.iter().any(|event| event.contains(fragment)), "{:#?}", model.events);
}

#[test]
fn a_claim_gets_the_smallest_volume_that_suits_it_unless_one_is_set_aside() {
    let volumes = [
        pv("small", 1, json!({})),
        pv("large", 9, json!({})),
        pv("best", 5, json!({})),
        pv("classed", 2, json!({"storageClassName": "fast"})),
        pv("device", 2, json!({"volumeMode": "Block"})),
        pv("shared", 2, json!({"accessModes": ["ReadWriteOnce", "ReadWriteMany"]})),
        pv("taken", 8, json!({"claimRef": {"namespace": "ns", "name": "other"}})),
        with(pv("labelled", 7, json!({})), json!({"metadata": {"labels": {"a": "b"}}})),
    ];
    for (name, spec, expected) in [
        ("c", json!({}), "best"),
        ("c", json!({"storageClassName": "fast"}), "classed"),
        ("c", json!({"volumeMode": "Block"}), "device"),
        ("c", json!({"accessModes": ["ReadWriteMany"]}), "shared"),
        ("c", json!({"selector": {"matchLabels": {"a": "b"}}}), "labelled"),
        ("c", json!({"volumeName": "large"}), "large"),
        ("other", json!({}), "taken"),
    ] {
        let model = settled(volumes.iter().cloned().chain([pvc(name, 2, spec)]));
        assert_eq!(field(&model, name, "/spec/volumeName"), expected);
        assert_eq!(field(&model, name, "/status/capacity"), field(&model, expected, "/spec/capacity"));
        assert_eq!([name, expected].map(|it| field(&model, it, "/status/phase")), ["Bound", "Bound"]);
    }
}

#[test]
fn a_claim_that_waits_says_why() {
    let taken = json!({"claimRef": {"namespace": "ns", "name": "other"}});
    for (spec, expected) in [
        (json!({"storageClassName": ""}), "FailedBinding: no persistent volumes available"),
        (json!({"storageClassName": "x"}), "ProvisioningFailed: storageclass.storage.k8s.io \"x\" not found"),
        (
            json!({"volumeName": "small"}),
            "VolumeMismatch: Cannot bind to requested volume \"small\": requested PV is too",
        ),
        (json!({"volumeName": "taken"}), "FailedBinding: volume \"taken\" already bound to a different claim."),
        (json!({}), "WaitForFirstConsumer: waiting for first consumer"),
    ] {
        let model =
            settled([pv("small", 1, json!({})), pv("taken", 2, taken.clone()), standard(json!({})), pvc("c", 2, spec)]);
        assert_told(&model, expected);
        assert!(!model.all::<PersistentVolumeClaim>()[0].is_bound());
    }
}

#[test]
fn a_released_static_volume_follows_its_policy_and_is_not_bound_again() {
    for (policy, path, expected) in [
        ("Retain", "/tmp/a", json!("Released")),
        ("Delete", "/tmp/a", Value::Null),
        ("Delete", "/home", json!("Failed")),
        ("Recycle", "/tmp/a", json!("Failed")),
    ] {
        let spec = json!({"persistentVolumeReclaimPolicy": policy, "hostPath": {"path": path}});
        let mut model = settled([pv("v", 1, spec), pvc("c", 1, json!({}))]);
        model.delete("c", Cascade::Background);
        settle(&mut model);
        model.put(with(pvc("c", 1, json!({})), json!({"metadata": {"uid": "namesake"}})));
        settle(&mut model);
        assert_eq!(field(&model, "v", "/status/phase"), expected);
        assert_eq!(field(&model, "namesake", "/spec/volumeName"), Value::Null);
    }
}

#[test]
fn a_claim_whose_volume_vanishes_is_lost() {
    let mut model = settled([pv("v", 1, json!({})), pvc("c", 1, json!({}))]);
    model.objects.retain(|object| object["kind"] != "PersistentVolume");
    settle(&mut model);
    assert_eq!(field(&model, "c", "/status"), json!({"phase": "Lost"}));
    assert_told(&model, "ClaimLost");
}

#[test]
fn a_scheduled_pod_holds_its_claim_which_holds_its_volume() {
    let volumes = json!([{"name": "d", "persistentVolumeClaim": {"claimName": "c"}}]);
    let pod = |name, node: Value| object::<Pod>(name, json!({"spec": {"nodeName": node, "volumes": volumes}}));
    let mut model =
        settled([pv("v", 1, json!({})), pvc("c", 1, json!({})), pod("user", json!("a")), pod("waiting", Value::Null)]);
    for (deleted, left) in [("v", 4), ("c", 4), ("user", 1)] {
        model.delete(deleted, Cascade::Background);
        settle(&mut model);
        assert_eq!(model.objects.len(), left, "after {deleted}");
    }
}

#[test]
fn a_folder_is_provisioned_on_the_chosen_node_and_held_for_its_kubelet() {
    let mut model = settled([node("a"), node("b"), pvc("c", 1, json!({}))]);
    model.put(standard(json!({})));
    for (chosen, volumes) in [("gone", 0), ("b", 1)] {
        model.patch("c", json!({"metadata": {"annotations": {SELECTED_NODE: chosen}}}));
        settle(&mut model);
        assert_eq!(model.names::<PersistentVolume>().len(), volumes);
        assert_eq!(model.all::<PersistentVolumeClaim>()[0].annotation(SELECTED_NODE).is_some(), volumes == 1);
    }
    let made = model.all::<PersistentVolume>().remove(0);
    assert_eq!((made.folder_node(), made.phase()), (Some("b"), "Bound"));

    let mut retained = model.clone();
    retained.patch("pvc-c", json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
    for model in [&mut model, &mut retained] {
        model.delete("c", Cascade::Background);
        settle(model);
    }
    assert!(
        model.all::<PersistentVolume>()[0].is_terminating() && !retained.all::<PersistentVolume>()[0].is_terminating()
    );
    assert_eq!(field(&model, "pvc-c", "/metadata/finalizers"), json!([FOLDER_FINALIZER]));
    for (model, deleted) in [(&mut model, "b"), (&mut retained, "pvc-c")] {
        model.delete(deleted, Cascade::Background);
        settle(model);
        assert_eq!(model.get("pvc-c"), None);
    }
}

#[test]
fn an_immediate_class_picks_a_node_that_it_allows() {
    let topologies = json!([{"matchLabelExpressions": [{"key": "id", "values": ["b"]}]}]);
    let class = standard(json!({"volumeBindingMode": "Immediate", "allowedTopologies": topologies}));
    let mut model = settled([class, node("a"), pvc("c", 1, json!({})), pvc("raw", 1, json!({"volumeMode": "Block"}))]);
    assert_told(&model, "no node that the class allows is ready");
    assert_told(&model, "a folder cannot be a block device");
    model.put(node("b"));
    settle(&mut model);
    assert_eq!(Vec::from_iter(model.all::<PersistentVolume>().iter().map(|it| it.folder_node())), [Some("b")]);
}

#[test]
fn a_pod_gets_its_ephemeral_claims_and_adopts_none() {
    let volume =
        |name| json!({"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": pvc("", 1, json!({}))["spec"]}}});
    let pod = object::<Pod>("p", json!({"spec": {"volumes": [volume("new"), volume("old")]}}));
    let model = settled([pod, pvc("p-old", 1, json!({}))]);
    assert_eq!(field(&model, "p-new", "/metadata/ownerReferences/0/uid"), "p");
    assert_told(&model, "ephemeral volume old: PVC ns/p-old was not created for pod ns/p (pod is not owner)");
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn in_any_order_each_claim_ends_with_one_volume_of_its_own(
        asked in prop::collection::vec(1..4_u32, 1..5),
        offered in prop::collection::vec(1..4_u32, 0..4),
        dice in prop::collection::vec(0..100_usize, 1..20),
    ) {
        let classed = || json!({"storageClassName": "standard"});
        let claims = asked.iter().enumerate().map(|(index, size)| pvc(&format!("c{index}"), *size, classed()));
        let volumes = offered.iter().enumerate().map(|(index, size)| pv(&format!("v{index}"), *size, classed()));
        let mut model = Model::of(claims.chain(volumes).chain([node("a"), standard(json!({"volumeBindingMode": "Immediate"}))]));
        settle_by(&mut model, &dice);
        let (volumes, mut taken) = (model.all::<PersistentVolume>(), HashSet::new());
        for claim in model.all::<PersistentVolumeClaim>() {
            let volume = volumes.iter().find(|volume| Some(volume.name()) == claim.volume_name()).unwrap();
            prop_assert!(claim.phase() == "Bound" && storage::is_reserved(volume, &claim) && taken.insert(volume.name()));
        }
        prop_assert!(volumes.iter().all(|it| taken.contains(it.name()) || it.is_available() || it.is_terminating()));
        let made = model.events.iter().filter(|event| event.starts_with("ProvisioningSucceeded")).count();
        prop_assert_eq!(made, volumes.len() - offered.len());
    }
}
