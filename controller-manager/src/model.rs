//! For tests: a cluster as a list of JSON objects, to which plans are applied as the apiserver would.

use std::sync::Arc;

use coracle_api::ObjectExt;
use coracle_component::client::{Client, PartialObject};
use coracle_component::events::Recorder;
use jiff::Timestamp;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::caches::Caches;
use crate::executor::Context;
use crate::kind::{Object, Target};
use crate::plan::{Action, Cascade, Fact, Plan, Request, WRITTEN_NAME};

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

pub fn config() -> Config {
    Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// What controllers start with when no flag is given.
pub fn context(client: Client) -> Context {
    Context {
        caches: Caches::new(&client),
        recorder: Recorder::start(&client, "test"),
        cluster_range: "10.0.0.0/16".parse().unwrap(),
        terminated_pod_gc_threshold: 0,
        autoscaler_settings: clap::Parser::parse_from(["test"]),
        job_settings: clap::Parser::parse_from(["test"]),
        node_settings: clap::Parser::parse_from(["test"]),
        credentials: Default::default(),
        manager: client.clone(),
        client,
    }
}

/// `base` with a merge patch applied.
pub fn with(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

/// An object in the namespace `ns`, whose UID is its name.
pub fn object<K: Object>(name: &str, rest: Value) -> Value {
    let namespace = crate::kind::Kind::of::<K>().namespaced.then_some("ns");
    let metadata = json!({"namespace": namespace, "name": name, "uid": name, "generation": 1});
    with(json!({"apiVersion": K::API_VERSION, "kind": K::KIND, "metadata": metadata}), rest)
}

/// The parts of a workload's spec that say which pods are its own: those labelled `app=web`.
pub fn web(replicas: i64) -> Value {
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "v1"}]}});
    json!({"spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}})
}

#[derive(Clone, Default)]
pub struct Model {
    pub objects: Vec<Value>,
    /// Each as `Reason: message`.
    pub events: Vec<String>,
    revision: u64,
}

impl Model {
    pub fn of(objects: impl IntoIterator<Item = Value>) -> Self {
        let mut model = Self::default();
        objects.into_iter().for_each(|object| drop(model.put(object)));
        model
    }

    pub fn all<K: Object>(&self) -> Vec<Arc<K>> {
        let of_kind = self.objects.iter().filter(|object| object["kind"] == K::KIND);
        of_kind.map(|object| serde_json::from_value(object.clone()).unwrap()).collect()
    }

    pub fn names<K: Object>(&self) -> Vec<String> {
        self.all::<K>().iter().map(|object| object.name().to_owned()).collect()
    }

    pub fn get(&self, uid: &str) -> Option<&Value> {
        self.objects.iter().find(|object| object["metadata"]["uid"] == uid)
    }

    pub fn patch(&mut self, uid: &str, patch: Value) -> Value {
        self.put(with(self.get(uid).unwrap().clone(), patch))
    }

    pub fn put(&mut self, mut object: Value) -> Value {
        self.revision += 1;
        let metadata = &mut object["metadata"];
        metadata["resourceVersion"] = json!(self.revision.to_string());
        if let (Some(prefix), None) = (metadata["generateName"].as_str(), metadata.get("name")) {
            metadata["name"] = json!(format!("{prefix}{}", self.revision));
        }
        if metadata.get("uid").is_none() {
            metadata["uid"] = metadata["name"].clone();
        }
        match self.objects.iter_mut().find(|old| old["metadata"]["uid"] == object["metadata"]["uid"]) {
            Some(old) => *old = object.clone(),
            None => self.objects.push(object.clone()),
        }
        self.objects.retain(|object| {
            let object = metadata_of(object);
            !object.is_terminating() || !object.finalizers().is_empty()
        });
        object
    }

    pub fn delete(&mut self, uid: &str, cascade: Cascade) {
        let mut finalizers = metadata_of(self.get(uid).unwrap()).finalizers().to_vec();
        finalizers.retain(|finalizer| finalizer != "foregroundDeletion" && finalizer != "orphan");
        match cascade {
            Cascade::Background => {}
            Cascade::Foreground => finalizers.push("foregroundDeletion".to_owned()),
            Cascade::Orphan => finalizers.push("orphan".to_owned()),
        }
        self.patch(uid, json!({"metadata": {"deletionTimestamp": at(0), "finalizers": finalizers}}));
    }

    /// Says whether the plan had anything to do.
    pub fn apply(&mut self, plan: Plan) -> bool {
        let has_actions = plan.has_actions();
        self.events.extend(plan.events.iter().map(|event| format!("{}: {}", event.reason, event.message)));
        plan.stages.into_iter().flatten().chain(plan.status).for_each(|action| self.perform(action));
        has_actions
    }

    /// Plans and applies until a plan is empty, which must happen soon.
    pub fn settle(&mut self, plan: impl Fn(&Self) -> Plan) {
        assert!((0..20).any(|_| !self.apply(plan(self))), "still planning {:#?}", plan(self));
    }

    /// The model is never behind, so a conflict or a false belief is a planner's mistake.
    fn perform(&mut self, Action { request, on_success, .. }: Action) {
        let mut written = Value::Null;
        match request {
            Request::Create { object, .. } => {
                written = self.put(with(Value::clone(&object), json!({"metadata": {"generation": 1}})));
            }
            Request::Replace { target, mut object, .. } => {
                let old = self.unchanged(&target, &object);
                if old["spec"] != object["spec"] {
                    object["metadata"]["generation"] = json!(metadata_of(old).generation() + 1);
                }
                self.put(object);
            }
            Request::Patch { target, patch, .. } => {
                self.unchanged(&target, &patch);
                self.patch(&target.uid, patch);
            }
            Request::Delete { target, cascade, grace_seconds, .. } => {
                if let Some(seconds) = grace_seconds {
                    self.patch(&target.uid, json!({"metadata": {"deletionGracePeriodSeconds": seconds}}));
                }
                self.delete(&target.uid, cascade);
            }
            Request::DeleteAll { kind, .. } => self.objects.retain(|object| object["kind"] != *kind.name),
            Request::Confirm(Fact::Alive(target)) => assert!(self.get(&target.uid).is_some()),
            Request::Confirm(Fact::Gone(target)) => {
                assert!(self.get(&target.uid).is_none_or(|object| metadata_of(object).key() != target.key));
            }
            Request::Confirm(Fact::Unused(claim)) => {
                assert!(!self.all().iter().any(|pod| coracle_api::storage::holds(pod, &claim)));
            }
            Request::Confirm(Fact::AsCached { kind, key, revision }) => {
                let mut of_kind = self.objects.iter().filter(|object| object["kind"] == *kind.name).map(metadata_of);
                assert_eq!(of_kind.find(|object| object.key() == key).map(|object| object.revision()), revision);
            }
            Request::Confirm(Fact::AnyAllowed(_)) => {}
            Request::Confirm(Fact::Empty { kind, .. }) => {
                assert!(self.objects.iter().all(|object| object["kind"] != *kind.name));
            }
        }
        let name = written["metadata"]["name"].as_str().unwrap_or_default();
        self.events
            .extend(on_success.map(|event| format!("{}: {}", event.reason, event.message.replace(WRITTEN_NAME, name))));
    }

    fn unchanged(&self, target: &Target, body: &Value) -> &Value {
        let stored = self.get(&target.uid).unwrap();
        let expected = &body["metadata"]["resourceVersion"];
        assert!(expected.is_null() || *expected == stored["metadata"]["resourceVersion"], "conflict on {target}");
        stored
    }
}

pub fn metadata_of(object: &Value) -> PartialObject {
    serde::Deserialize::deserialize(object).unwrap()
}
