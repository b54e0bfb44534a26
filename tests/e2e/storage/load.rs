//! Concurrent creates, updates and deletes, with a ledger of what the store owes in return.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use coracle_component::client::Client;
use futures::future::join_all;
use http::Method;
use rand::distr::{Alphanumeric, SampleString};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::Background;

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const WRITERS: usize = 8;
const NAMES_EACH: usize = 32;

#[derive(Default)]
pub struct Ledger {
    /// The last answer for each object that must exist.
    objects: BTreeMap<String, Value>,
    /// Writes without an answer, which may or may not have been committed: their data, or null for a delete.
    in_doubt: BTreeMap<String, Value>,
    revisions: BTreeSet<u64>,
    /// The store's revision when it was last checked.
    floor: u64,
    pub acknowledged: usize,
}

impl Ledger {
    /// Kills `server` once it has acknowledged `writes` more, while the other writers are in mid-request.
    pub async fn write_and_kill(&mut self, client: &Client, writes: usize, mut server: Background) {
        let enough = self.acknowledged + writes;
        let ledger = RefCell::new(self);
        let writer = async |writer| {
            while ledger.borrow().acknowledged < enough {
                let name = format!("{writer}-{}", rand::random_range(0..NAMES_EACH));
                let (method, path, body) = ledger.borrow_mut().begin(&name);
                match client.request(method, path).json(&body).bytes().await {
                    // As it came, since the client's own decoding leaves out the managedFields.
                    Ok(answer) => ledger.borrow_mut().acknowledge(name, serde_json::from_slice(&answer).unwrap()),
                    Err(error) => assert!(ledger.borrow().acknowledged >= enough && error.code().is_none(), "{error}"),
                }
            }
            server.signal(Signal::KILL);
        };
        join_all((0..WRITERS).map(writer)).await;
        server.wait();
    }

    /// Checks that the store holds exactly what it owes, and learns what became of the writes in doubt.
    pub async fn check(&mut self, client: &Client) {
        let list: Value = client.request(Method::GET, MAPS.into()).send().await.unwrap();
        let items = list["items"].as_array().unwrap().iter();
        let found: BTreeMap<_, _> =
            items.map(|item| (item["metadata"]["name"].as_str().unwrap().to_owned(), item.clone())).collect();
        for name in found.keys().chain(self.objects.keys()) {
            let [found, owed] = [&found, &self.objects].map(|objects| objects.get(name).unwrap_or(&Value::Null));
            assert!(
                (&found["metadata"], &found["data"]) == (&owed["metadata"], &owed["data"])
                    || self.in_doubt.get(name) == Some(&found["data"]),
                "an acknowledged write was lost: {name} should be {}, and is {}",
                owed["metadata"],
                found["metadata"],
            );
        }
        let highest = self.revisions.last().map_or(self.floor, |&last| last.max(self.floor));
        assert!(revision(&list) >= highest, "the revision went back from {highest} to {}", revision(&list));
        (self.objects, self.floor) = (found, revision(&list));
        self.in_doubt.clear();
    }

    /// Chooses the next write of `name`.
    fn begin(&mut self, name: &str) -> (Method, String, Value) {
        // Now and then one that takes several of the store's chunks.
        let size = if rand::random_bool(0.02) { 70_000 } else { rand::random_range(20..2000) };
        let data = json!({"noise": Alphanumeric.sample_string(&mut rand::rng(), size)});
        let path = format!("{MAPS}/{name}");
        let write = match self.objects.get(name) {
            None => (Method::POST, MAPS.to_owned(), json!({"metadata": {"name": name}, "data": data})),
            Some(_) if rand::random_bool(0.25) => (Method::DELETE, path, json!({})),
            Some(object) => (Method::PUT, path, json!({"metadata": object["metadata"], "data": data})),
        };
        self.in_doubt.insert(name.to_owned(), write.2["data"].clone());
        write
    }

    fn acknowledge(&mut self, name: String, answer: Value) {
        self.acknowledged += 1;
        if self.in_doubt.remove(&name).unwrap().is_null() {
            self.objects.remove(&name);
        } else {
            let revision = revision(&answer);
            assert!(revision > self.floor && self.revisions.insert(revision), "revision {revision} was used twice");
            self.objects.insert(name, answer);
        }
    }
}

fn revision(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}
