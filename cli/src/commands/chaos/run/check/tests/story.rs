//! Writes the history of a cluster that does as it is told, one change at a time.

use std::collections::BTreeMap;

use crate::commands::chaos::run::history::{
    Change, Ending, Event, History, Holding, Inventory, Listing, Moment, Operation, Outcome, Policy, Request, Stream,
};
use crate::commands::chaos::run::object::{Counter, Kind, Object, Owner, PodState, Revision, Scale};

/// An object's UID is its name.
pub fn object(kind: Kind, name: &str, owners: &[&str]) -> Object {
    let owner = |uid: &&str| Owner { uid: uid.to_string(), blocking: true, controller: false };
    let owners = owners.iter().map(owner).collect();
    Object { kind, name: name.to_owned(), uid: name.to_owned(), owners, ..Object::default() }
}

pub fn set(kind: Kind, name: &str, replicas: usize) -> Object {
    Object { scale: Some(Scale { replicas, generation: 1, observed_generation: 1 }), ..object(kind, name, &[]) }
}

pub fn controlled_by(owner: &str, object: Object) -> Object {
    Object { owners: vec![Owner { uid: owner.to_owned(), blocking: true, controller: true }], ..object }
}

/// A Ready pod on `node-1`.
pub fn replica(name: &str, set: &str) -> Object {
    let (node, address) = (Some("node-1".to_owned()), Some(format!("address of {name}")));
    let pod = Some(PodState { node, address, ready: true, ..PodState::default() });
    controlled_by(set, Object { pod, ..object(Kind::Pod, name, &[]) })
}

pub fn container(pod: &str) -> Holding {
    Holding { description: "a container".to_owned(), pod: Some(pod.to_owned()), running: Some("main".to_owned()) }
}

#[derive(Default)]
pub struct Story {
    pub history: History,
    pub objects: BTreeMap<String, Object>,
    pub revision: Revision,
    pub is_watched: bool,
    clock: u128,
}

impl Story {
    pub fn new() -> Self {
        let mut story = Self::default();
        story.history.real_nodes = true;
        story.list_and_watch();
        story
    }

    pub fn list_and_watch(&mut self) {
        for listing in Kind::ALL.map(|kind| self.list(kind)) {
            self.history.streams.push(Stream { watcher: "steady", listing, events: Vec::new() });
        }
        self.is_watched = true;
    }

    /// A component's write.
    pub fn put(&mut self, object: Object) -> Object {
        let change = if self.objects.contains_key(&object.name) { Change::Modified } else { Change::Added };
        let object = self.commit(change, object);
        self.objects.insert(object.name.clone(), object.clone());
        object
    }

    pub fn edit(&mut self, name: &str, edit: impl FnOnce(&mut Object)) {
        let mut object = self.objects[name].clone();
        edit(&mut object);
        self.put(object);
    }

    /// A component's delete.
    pub fn remove(&mut self, name: &str) {
        let object = self.objects.remove(name).unwrap();
        self.commit(Change::Deleted, object);
    }

    /// The workload's write.
    pub fn write(&mut self, object: Object) {
        let written = self.put(object.clone());
        self.request(&object, Request::Write(object.counter), Outcome::Done(Some(written.into())));
    }

    pub fn count_to(&mut self, count: u64, write: u64) {
        self.write(Object { counter: Some(Counter { count, write }), ..object(Kind::ConfigMap, "counter", &[]) });
    }

    /// The workload's delete.
    pub fn delete(&mut self, name: &str, policy: Policy) {
        let object = self.objects[name].clone();
        match policy {
            Policy::Background => self.remove(name),
            Policy::Foreground | Policy::Orphan => self.edit(name, |object| object.terminating = true),
        }
        self.request(&object, Request::Delete { uid: name.to_owned(), policy }, Outcome::Done(None));
    }

    /// The request began before the latest change, and ends now.
    pub fn request(&mut self, object: &Object, request: Request, outcome: Outcome) {
        let (started, ended) = (Moment(self.clock), self.tick());
        let (kind, name) = (object.kind, object.name.clone());
        self.history.operations.push(Operation { started, ended, apiserver: None, kind, name, request, outcome });
        self.tick();
    }

    pub fn events(&mut self, kind: Kind) -> &mut Vec<Event> {
        &mut self.history.streams.iter_mut().rfind(|stream| stream.listing.kind == kind).unwrap().events
    }

    pub fn end(mut self) -> History {
        let listings = Kind::ALL.map(|kind| self.list(kind)).into();
        let all_pods = self.list(Kind::Pod).objects;
        let holdings = all_pods.iter().map(|pod| container(&pod.uid)).collect();
        let inventories = vec![Inventory { node: "node-1".to_owned(), holdings }];
        History { ending: Some(Ending { listings, all_pods, inventories }), ..self.history }
    }

    fn commit(&mut self, change: Change, object: Object) -> Object {
        self.revision += 1;
        let (at, object) = (self.tick(), Object { revision: self.revision, ..object });
        if self.is_watched {
            self.events(object.kind).push(Event { at, change, object: object.clone() });
        }
        object
    }

    fn list(&mut self, kind: Kind) -> Listing {
        let objects = self.objects.values().filter(|object| object.kind == kind).cloned().collect();
        Listing { started: self.tick(), ended: self.tick(), kind, revision: self.revision, objects }
    }

    fn tick(&mut self) -> Moment {
        self.clock += 1;
        Moment(self.clock)
    }
}
