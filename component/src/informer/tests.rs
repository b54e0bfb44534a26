use std::collections::VecDeque;

use axum::Router;
use http::Uri;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::*;

fn map(name: &str, uid: &str, revision: u64, team: &str) -> Value {
    let version = revision.to_string();
    json!({"metadata": {"namespace": "n", "name": name, "uid": uid, "resourceVersion": version, "labels": {"team": team}}})
}

fn list(revision: u64, items: &[Value]) -> String {
    json!({"metadata": {"resourceVersion": revision.to_string()}, "items": items}).to_string()
}

fn events(events: &[(&str, Value)]) -> String {
    events.iter().map(|(type_, object)| format!("{}\n", json!({"type": type_, "object": object}))).collect()
}

/// An informer on a server that gives `replies` in turn and then hangs, with the queries that the server gets.
fn following(replies: Vec<String>) -> (Informer<ConfigMap>, mpsc::UnboundedReceiver<String>) {
    let replies = Arc::new(Mutex::new(VecDeque::from(replies)));
    let (asked, queries) = mpsc::unbounded_channel();
    let server = Router::new().fallback(async move |uri: Uri| {
        asked.send(uri.query().unwrap_or_default().to_owned()).unwrap();
        let reply = replies.lock().pop_front();
        match reply {
            Some(reply) => reply,
            None => std::future::pending().await,
        }
    });
    (Informer::start(&Client::new(kube::Client::new(server, "")), Filter::default()), queries)
}

fn record(informer: &Informer<ConfigMap>) -> Arc<Mutex<Vec<String>>> {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = heard.clone();
    informer.on_change(move |change| {
        let sign = match change {
            Change::Added(_) => '+',
            Change::Updated { .. } => '~',
            Change::Deleted(_) => '-',
        };
        log.lock().push(format!("{sign}{}", change.object().uid()));
    });
    heard
}

fn names(objects: &[Arc<ConfigMap>]) -> Vec<&str> {
    objects.iter().map(|object| object.name()).collect()
}

#[tokio::test]
async fn a_watch_resumes_from_the_last_bookmark_and_keeps_indexes_current() {
    let (informer, mut queries) = following(vec![
        list(5, &[map("a", "a1", 1, "red"), map("b", "b1", 2, "red")]),
        events(&[
            ("MODIFIED", map("a", "a1", 6, "blue")),
            ("ADDED", map("c", "c1", 7, "blue")),
            ("DELETED", map("b", "b1", 8, "red")),
            ("BOOKMARK", json!({"metadata": {"resourceVersion": "20"}})),
        ]),
    ]);
    let heard = record(&informer);
    let by_team = informer.index("team", |map| map.label("team").map(String::from).into_iter().collect());
    informer.reached(20).await;
    assert_eq!(*heard.lock(), ["+a1", "+b1", "~a1", "+c1", "-b1"]);
    assert_eq!((names(&by_team.get("blue")), names(&by_team.get("red"))), (vec!["a", "c"], vec![]));
    assert_eq!((informer.in_namespace("n").len(), informer.in_namespace("m").len()), (2, 0));
    assert_eq!(*record(&informer).lock(), ["+a1", "+c1"]);
    for expected in ["", "resourceVersion=5", "resourceVersion=20"] {
        assert!(queries.recv().await.unwrap().ends_with(expected));
    }
}

#[tokio::test]
async fn a_second_list_reports_only_what_was_missed() {
    let (informer, _queries) = following(vec![
        list(
            5,
            &[map("same", "s", 1, ""), map("gone", "g", 2, ""), map("again", "old", 3, ""), map("edit", "e", 4, "")],
        ),
        events(&[("ERROR", json!({"code": 410, "message": "too old"}))]),
        list(9, &[map("same", "s", 1, ""), map("again", "new", 7, ""), map("edit", "e", 8, "")]),
    ]);
    let heard = record(&informer);
    informer.reached(9).await;
    assert_eq!(heard.lock()[4..], ["-g", "-old", "+new", "~e"]);
}

#[tokio::test]
async fn one_unreadable_object_does_not_hold_up_the_others() {
    let (informer, _queries) = following(vec![list(5, &[json!({"data": 7}), map("good", "g", 1, "")])]);
    informer.synced().await;
    assert_eq!(names(&informer.list()), ["good"]);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_is_back_is_listed_without_the_outages_back_off() {
    let mut replies = vec![list(5, &[])];
    replies.extend(vec!["not an event\n".to_owned(); 10]);
    replies.extend([events(&[("ERROR", json!({"code": 410}))]), list(9, &[])]);
    let before_the_second_list = replies.len() - 1;
    let (informer, mut queries) = following(replies);
    for _ in 0..before_the_second_list {
        queries.recv().await.unwrap();
    }
    let back = tokio::time::Instant::now();
    informer.reached(9).await;
    assert!(back.elapsed().as_millis() < 50);
}
