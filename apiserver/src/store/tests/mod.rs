//! `contract` is what every backend must do. The others have what only one of them can go through.

mod contract;
mod on_etcd;
mod on_sled;

use rand::distr::{Alphanumeric, SampleString};
use serde_json::Value;

use super::*;

const PODS: &str = "pods";

fn describe() -> Describe {
    Box::new(|_, json| {
        let object: Value = serde_json::from_slice(json).unwrap();
        let fields = [("spec.nodeName", object["node"].as_str().unwrap())].into_iter().collect();
        Attributes { fields, ..Attributes::default() }
    })
}

fn key(name: &str) -> Key {
    Key::new(PODS, "default", name)
}

fn draft(node: &str, data: &str) -> Draft {
    let json = format!(r#"{{"data":"{data}","metadata":{{"resourceVersion":""}},"node":"{node}"}}"#);
    let attributes = describe()(&key(""), json.as_bytes());
    Draft { encoded: Encoded::new(json.into()).unwrap(), attributes, expires: None }
}

/// Text that does not compress.
fn noise(length: usize) -> String {
    Alphanumeric.sample_string(&mut rand::rng(), length)
}

async fn put(store: &Store, key: Key, draft: Draft) -> Revision {
    match store.get(&key) {
        Some(current) => store.replace(&current, draft, false, Terms::default()).await.unwrap(),
        None => store.create(key, draft, Terms::default()).await.unwrap(),
    }
}

fn contents(snapshot: &Snapshot, filter: &Filter) -> Vec<Value> {
    snapshot.select(filter, None).map(|object| serde_json::from_slice(object.json()).unwrap()).collect()
}
