//! An account's tokens against a stand-in server, on a paused clock.

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use futures::future::join_all;
use http::{HeaderMap, Uri};
use tokio::time::sleep;

use super::*;

#[derive(Default)]
struct Server {
    has_account: bool,
    /// The answer to each request for a token, in place of the token.
    failure: Option<StatusCode>,
    asked: usize,
    /// Tokens are numbered from 1, and those up to this one are refused.
    revoked: usize,
    issued: usize,
}

type Shared = Arc<parking_lot::Mutex<Server>>;

async fn serve(State(server): State<Shared>, uri: Uri, headers: HeaderMap) -> Response {
    let mut server = server.lock();
    match uri.path() {
        "/api/v1/namespaces/ns/serviceaccounts" => {
            server.has_account = true;
            Json(json!({"metadata": {}})).into_response()
        }
        "/api/v1/namespaces/ns/serviceaccounts/robot/token" => {
            server.asked += 1;
            if let Some(code) = server.failure.or((!server.has_account).then_some(StatusCode::NOT_FOUND)) {
                return code.into_response();
            }
            server.issued += 1;
            let status = json!({"token": server.issued.to_string(), "expirationTimestamp": "2000-01-01T00:00:00Z"});
            Json(json!({"metadata": {}, "spec": {}, "status": status})).into_response()
        }
        _ => match headers["authorization"].to_str().unwrap().trim_start_matches("Bearer ").parse::<usize>().unwrap() {
            token if token <= server.revoked => StatusCode::UNAUTHORIZED.into_response(),
            token => Json(token).into_response(),
        },
    }
}

fn start() -> (Shared, Client) {
    let server = Shared::default();
    let client = Client::new(kube::Client::new(Router::new().fallback(serve).with_state(server.clone()), "ns"));
    (server, client.as_account(Key::new("ns", "robot")))
}

/// The number of the token with which a write got through.
async fn write(client: &Client) -> Result<usize, Error> {
    client.request(Method::POST, "/write".to_owned()).send().await
}

/// More than may be in flight, which must leave room for the request for a token.
async fn burst(client: &Client) -> Vec<Option<usize>> {
    join_all((0..100).map(async |_| write(client).await.ok())).await
}

#[tokio::test(start_paused = true)]
async fn the_first_writes_share_one_token_and_so_do_those_after_the_account_is_deleted() {
    let (server, client) = start();
    sleep(LIFETIME).await;
    assert_eq!(server.lock().asked, 0);
    assert_eq!(burst(&client).await, [Some(1); 100]);
    *server.lock() = Server { revoked: 1, issued: 1, ..Server::default() };
    assert_eq!(burst(&client).await, [Some(2); 100]);
}

#[tokio::test(start_paused = true)]
async fn a_token_is_renewed_before_it_expires_and_serves_until_then_if_it_cannot_be() {
    let (server, client) = start();
    assert_eq!(write(&client).await.unwrap(), 1);
    sleep(RENEWAL_AGE).await;
    assert_eq!(write(&client).await.unwrap(), 2);
    server.lock().failure = Some(StatusCode::INTERNAL_SERVER_ERROR);
    sleep(RENEWAL_AGE).await;
    assert_eq!(write(&client).await.unwrap(), 2);
    sleep(LIFETIME - RENEWAL_AGE).await;
    let error = write(&client).await.unwrap_err();
    assert!(error.is_transient() && !error.outcome_is_unknown(), "{error:?}");
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_shared_by_those_who_waited_and_is_not_taken_for_their_own() {
    let (server, client) = start();
    server.lock().failure = Some(StatusCode::CONFLICT);
    assert_eq!((burst(&client).await, server.lock().asked), (vec![None; 100], 1));
    let error = write(&client).await.unwrap_err();
    assert!(!error.is_conflict() && error.to_string().contains("token for the ServiceAccount ns/robot"), "{error}");
    server.lock().failure = None;
    sleep(PAUSE).await;
    assert_eq!(write(&client).await.unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_request_is_sent_again_only_once() {
    let (server, client) = start();
    server.lock().revoked = usize::MAX;
    assert_eq!(write(&client).await.unwrap_err().code(), Some(401));
    assert_eq!(server.lock().issued, 2);
}
