//! The ReplicaSet controller against a server that misbehaves, on a paused clock.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use coracle_component::client::Client;
use coracle_component::health::Health;
use http::{Method, StatusCode, Uri};
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::perform::Performer;
use super::{Context, start};
use crate::kind::Target;
use crate::model::{self, Model, object, web};
use crate::plan::{Action, Fact, Plan};
use crate::replica_set::ReplicaSets;

#[derive(Default)]
struct Server {
    model: Model,
    watches: Vec<(&'static str, UnboundedSender<Value>)>,
    /// While this is `Some`, changes to pods wait here instead of reaching the watch.
    withheld: Option<Vec<Value>>,
    /// The answer to each request to create a pod, in place of the pod. With a 504 it is created all the same.
    create_fails_with: Option<StatusCode>,
    creates: usize,
}

impl Server {
    fn publish(&mut self, object: Value) {
        match &mut self.withheld {
            Some(withheld) if object["kind"] == "Pod" => withheld.push(object),
            _ => {
                let watches = self.watches.iter().filter(|(kind, _)| object["kind"] == *kind);
                watches.for_each(|(_, watch)| watch.send(json!({"type": "MODIFIED", "object": object})).unwrap());
            }
        }
    }

    fn write(&mut self, object: Value) -> Value {
        let object = self.model.put(object);
        self.publish(object.clone());
        object
    }

    fn recover(&mut self) {
        self.create_fails_with = None;
        self.withheld.take().into_iter().flatten().for_each(|pod| self.publish(pod));
    }

    fn status(&self) -> &Value {
        &self.model.get("web").unwrap()["status"]
    }
}

async fn serve(State(server): State<Arc<Mutex<Server>>>, method: Method, uri: Uri, body: Bytes) -> Response {
    let mut server = server.lock();
    let kind = if uri.path().ends_with("/pods") { "Pod" } else { "ReplicaSet" };
    if uri.query().is_some_and(|query| query.contains("watch=true")) {
        let (watch, mut events) = unbounded_channel();
        server.watches.push((kind, watch));
        let line = |event: Value| Ok::<_, Infallible>(format!("{event}\n"));
        let lines = futures::stream::poll_fn(move |context| events.poll_recv(context).map(|event| event.map(line)));
        return Body::from_stream(lines).into_response();
    }
    if method == Method::GET {
        let items: Vec<_> = server.model.objects.iter().filter(|object| object["kind"] == kind).collect();
        return Json(json!({"metadata": {"resourceVersion": "1"}, "items": items})).into_response();
    }
    let object: Value = serde_json::from_slice(&body).unwrap();
    server.creates += usize::from(kind == "Pod");
    match server.create_fails_with.filter(|_| kind == "Pod") {
        _ if uri.path().contains("/events") => Json(object).into_response(),
        None => Json(server.write(object)).into_response(),
        Some(StatusCode::GATEWAY_TIMEOUT) => {
            server.write(object);
            StatusCode::GATEWAY_TIMEOUT.into_response()
        }
        Some(code) => code.into_response(),
    }
}

fn run_set_of_three(server: Server) -> Arc<Mutex<Server>> {
    let server = Arc::new(Mutex::new(Server { model: Model::of([object::<ReplicaSet>("web", web(3))]), ..server }));
    let client = Client::new(kube::Client::new(Router::new().fallback(serve).with_state(server.clone()), "ns"));
    start::<ReplicaSets>(&model::context(client), "test", Health::default().check("test"));
    server
}

/// Far past every expiry. The paused clock moves only when no task has anything to do.
async fn ten_minutes_pass() {
    tokio::time::sleep(Duration::from_secs(600)).await;
}

async fn recovers(server: &Mutex<Server>) {
    server.lock().recover();
    ten_minutes_pass().await;
    let server = server.lock();
    assert_eq!((server.model.all::<Pod>().len(), &server.status()["replicas"]), (3, &json!(3)));
    assert_eq!(server.status().get("conditions"), None);
}

#[tokio::test(start_paused = true)]
async fn a_cache_that_lags_however_long_causes_no_surplus_pod() {
    let server = run_set_of_three(Server { withheld: Some(Vec::new()), ..Server::default() });
    ten_minutes_pass().await;
    assert_eq!(server.lock().creates, 3);
    recovers(&server).await;
}

#[tokio::test(start_paused = true)]
async fn a_create_whose_reply_is_lost_is_not_repeated() {
    let create_fails_with = Some(StatusCode::GATEWAY_TIMEOUT);
    let server = run_set_of_three(Server { withheld: Some(Vec::new()), create_fails_with, ..Server::default() });
    ten_minutes_pass().await;
    assert_eq!(server.lock().creates, 1);
    recovers(&server).await;
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_reported_and_retried_ever_more_slowly() {
    let server = run_set_of_three(Server { create_fails_with: Some(StatusCode::FORBIDDEN), ..Server::default() });
    ten_minutes_pass().await;
    assert!((10..70).contains(&server.lock().creates));
    assert_eq!(server.lock().status()["conditions"][0]["reason"], "FailedCreate");
    recovers(&server).await;
}

#[tokio::test]
async fn that_an_owner_is_gone_is_asked_once_but_that_it_is_there_every_time() {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let serve = async |State(asked): State<Arc<Mutex<Vec<String>>>>, uri: Uri| {
        let name = uri.path().rsplit('/').next().unwrap().to_owned();
        asked.lock().push(name.clone());
        if name == "gone" {
            StatusCode::NOT_FOUND.into_response()
        } else {
            Json(object::<Pod>(&name, json!({}))).into_response()
        }
    };
    let client = Client::new(kube::Client::new(Router::new().fallback(serve).with_state(asked.clone()), "ns"));
    let Context { client, manager, caches, recorder, .. } = model::context(client);
    let performer = Performer { client, manager, caches, recorder, gone: Mutex::default() };
    for name in ["gone", "there", "gone", "there"] {
        let owner: Pod = serde_json::from_value(object::<Pod>(name, json!({}))).unwrap();
        let plan = Plan::default().then([Action::confirm(Fact::Gone(Target::of(&owner)))]);
        assert_eq!(performer.carry_out(plan).await.is_ok(), name == "gone");
    }
    assert_eq!(*asked.lock(), ["gone", "there", "there"]);
}
