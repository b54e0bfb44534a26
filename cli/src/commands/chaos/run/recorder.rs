//! The run's client, which writes each request and its outcome into the history.

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::time::{Duration, Instant};

use coracle_api::Key;
use coracle_component::client::{self, Client, Error, List, Patch, only_uid};
use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::DeleteOptions;
use serde_json::{Value, json};

use super::history::{History, Listing, Moment, Operation, Outcome, Policy, Request};
use super::object::{Counter, Kind, Object};
use super::wire::Wire;

/// A request that takes longer is given up, and its outcome stays unknown.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Recorder {
    /// At the kubeconfig's address.
    pub client: Client,
    /// Each by name, and at an address of its own.
    pub apiservers: Vec<(String, Client)>,
    pub namespace: String,
    began: Instant,
    serial: Cell<u64>,
    history: RefCell<History>,
}

impl Recorder {
    pub fn new(client: Client, apiservers: Vec<(String, Client)>, history: History) -> Self {
        let namespace = history.namespace.clone();
        Self {
            client,
            apiservers,
            namespace,
            began: Instant::now(),
            serial: Cell::new(0),
            history: RefCell::new(history),
        }
    }

    pub fn now(&self) -> Moment {
        self.began.elapsed().into()
    }

    /// A number that is never given again.
    pub fn serial(&self) -> u64 {
        self.serial.update(|last| last + 1);
        self.serial.get()
    }

    pub fn history(&self) -> Ref<'_, History> {
        self.history.borrow()
    }

    pub fn history_mut(&self) -> RefMut<'_, History> {
        self.history.borrow_mut()
    }

    /// Reads a counter from one `apiserver`.
    pub async fn read(&self, (apiserver, client): &(String, Client), name: &str) -> Option<Object> {
        let call = client.request(Method::GET, self.path(Kind::ConfigMap, name));
        self.record_at(Some(apiserver), Kind::ConfigMap, name, Request::Get, call.send_optional()).await
    }

    /// `manifest` needs no type and no name.
    pub async fn create(&self, kind: Kind, name: &str, mut manifest: Value) -> Option<Object> {
        manifest["apiVersion"] = json!(kind.resource().api_version);
        manifest["kind"] = json!(kind);
        manifest["metadata"]["name"] = json!(name);
        let call = self.client.request(Method::POST, kind.resource().collection_path(&self.namespace));
        self.write(kind, name, call.json(&manifest)).await
    }

    pub async fn patch(&self, object: &Object, mut patch: Value) -> Option<Object> {
        // A patch that changed nothing would get no revision of its own.
        patch["metadata"]["labels"]["write"] = json!(self.serial().to_string());
        let call = self.client.request(Method::PATCH, self.path(object.kind, &object.name));
        self.write(object.kind, &object.name, call.patch(&Patch::Merge(patch))).await
    }

    /// Sets a counter, provided that it is still as it was `read`.
    pub async fn swap(&self, (apiserver, client): &(String, Client), read: &Object, counter: Counter) {
        let manifest = json!({
            "apiVersion": "v1",
            "kind": read.kind,
            "metadata": {"name": read.name, "resourceVersion": read.revision.to_string()},
            "data": {"count": counter.count.to_string(), "write": counter.write.to_string()},
        });
        let call = client.request(Method::PUT, self.path(read.kind, &read.name)).json(&manifest);
        let reply = async { call.send().await.map(Some) };
        self.record_at(Some(apiserver), read.kind, &read.name, Request::Write(Some(counter)), reply).await;
    }

    pub async fn delete(&self, object: &Object, policy: Policy) {
        let options = DeleteOptions { propagation_policy: Some(format!("{policy:?}")), ..only_uid(&object.uid) };
        let call = self.client.request(Method::DELETE, self.path(object.kind, &object.name)).json(&options);
        let reply = async { call.send_ignoring_reply().await.map(|()| None) };
        self.record(object.kind, &object.name, Request::Delete { uid: object.uid.clone(), policy }, reply).await;
    }

    /// It is for the caller to put this in the history. An empty `namespace` gives every one.
    pub async fn list(&self, kind: Kind, namespace: &str) -> Result<Listing, Error> {
        let started = self.now();
        let call = self.client.request(Method::GET, kind.resource().collection_path(namespace));
        let list: List<Wire> = in_time(call.send()).await?;
        let revision = list.metadata.resource_version.and_then(|text| text.parse().ok()).unwrap_or_default();
        let objects = list.items.into_iter().map(|item| item.into_object(kind)).collect();
        Ok(Listing { started, ended: self.now(), kind, revision, objects })
    }

    fn path(&self, kind: Kind, name: &str) -> String {
        kind.resource().object_path(&Key::new(&self.namespace, name))
    }

    async fn write(&self, kind: Kind, name: &str, call: client::Request<'_>) -> Option<Object> {
        self.record(kind, name, Request::Write(None), async { call.send().await.map(Some) }).await
    }

    async fn record(
        &self,
        kind: Kind,
        name: &str,
        request: Request,
        reply: impl Future<Output = Result<Option<Wire>, Error>>,
    ) -> Option<Object> {
        self.record_at(None, kind, name, request, reply).await
    }

    async fn record_at(
        &self,
        apiserver: Option<&String>,
        kind: Kind,
        name: &str,
        request: Request,
        reply: impl Future<Output = Result<Option<Wire>, Error>>,
    ) -> Option<Object> {
        // It is entered first, so that a request is not forgotten if the run ends while it is on its way.
        let (started, outcome) = (self.now(), Outcome::Unknown("the run ended first".to_owned()));
        let index = self.history().operations.len();
        let (apiserver, name) = (apiserver.cloned(), name.to_owned());
        let operation = Operation { started, ended: started, apiserver, kind, name, request, outcome };
        self.history_mut().operations.push(operation);

        let outcome = match in_time(reply).await {
            Ok(object) => Outcome::Done(object.map(|object| Box::new(object.into_object(kind)))),
            Err(error) if error.outcome_is_unknown() => Outcome::Unknown(error.to_string()),
            Err(error) => Outcome::Refused(error.to_string()),
        };
        let operation = &mut self.history_mut().operations[index];
        (operation.ended, operation.outcome) = (self.now(), outcome);
        operation.object().cloned()
    }
}

pub async fn in_time<T>(reply: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let late = |_| Error::Unanswered(format!("timed out after {PATIENCE:?}"));
    tokio::time::timeout(PATIENCE, reply).await.map_err(late)?
}
