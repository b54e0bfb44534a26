use std::io;

use axum::Router;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Redirect;
use axum::routing::get;
use coracle_component::pki::Authority;
use coracle_component::tls;
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Probe;
use tokio::net::{TcpListener, TcpSocket};
use tonic::transport::server::{Server, TcpIncoming};
use tonic_health::ServingStatus;

use super::Tally;
use super::action::{Answer, ask};

/// Probes a container on loopback whose port `web`, or `PORT`, is `port`.
async fn probe(action: &str, port: u16) -> Answer {
    let action = action.replace("PORT", &port.to_string());
    let probe = serde_saphyr::from_str(&format!("{{timeoutSeconds: 60, {action}}}")).unwrap();
    let container =
        serde_saphyr::from_str(&format!("{{name: c, ports: [{{name: web, containerPort: {port}}}]}}")).unwrap();
    ask(&probe, &container, [127, 0, 0, 1].into()).await
}

#[test]
fn a_verdict_changes_only_after_enough_like_results_in_a_row() {
    let probe = Probe { success_threshold: Some(2), failure_threshold: Some(3), ..Probe::default() };
    let mut tally = Tally::new(&probe, Some(false));
    let changes: String =
        "+-++--+----".chars().map(|result| tally.count(result == '+').map_or('.', |_| result)).collect();
    assert_eq!(changes, "...+.....-.");
}

#[tokio::test]
async fn an_http_probe_goes_by_the_status_and_stays_on_its_host() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let keyed =
        async |headers: HeaderMap| if headers.contains_key("key") { StatusCode::OK } else { StatusCode::FORBIDDEN };
    let router = Router::new()
        .route("/", get(keyed))
        .route("/near", get(Redirect::to("/missing")))
        .route("/far", get(Redirect::to(&format!("http://localhost:{port}/missing"))));
    tokio::spawn(axum::serve(listener, router).into_future());

    let failed = |code| Answer::Failed(format!("HTTP probe failed with statuscode: {code}"));
    assert_eq!(probe("httpGet: {port: web, httpHeaders: [{name: key, value: v}]}", port).await, Answer::Passed);
    assert_eq!(probe("httpGet: {port: web}", port).await, failed(403));
    assert_eq!(probe("httpGet: {port: web, path: near}", port).await, failed(404));
    assert!(matches!(probe("httpGet: {port: web, path: /far}", port).await, Answer::Warned(_)));
    assert!(matches!(probe("httpGet: {port: unnamed}", port).await, Answer::Errored(_)));
    let mistaken = probe("httpGet: {port: web, scheme: HTTPS}", port).await;
    assert!(matches!(&mistaken, Answer::Failed(why) if why.ends_with("response to HTTPS client")), "{mistaken:?}");
    assert_eq!(probe("tcpSocket: {port: web}", port).await, Answer::Passed);
}

#[tokio::test]
async fn a_port_with_no_listener_is_a_refusal() {
    let bound = TcpSocket::new_v4().unwrap();
    bound.bind(([127, 0, 0, 1], 0).into()).unwrap();
    for action in ["httpGet: {port: web}", "tcpSocket: {port: web}", "grpc: {port: PORT}"] {
        assert!(matches!(probe(action, bound.local_addr().unwrap().port()).await, Answer::Refused(_)));
    }
}

#[tokio::test]
async fn a_grpc_probe_asks_after_its_service() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_service_status("ill", ServingStatus::NotServing).await;
    tokio::spawn(Server::builder().serve_with_incoming(health, TcpIncoming::from(listener)));

    assert_eq!(probe("grpc: {port: PORT}", port).await, Answer::Passed);
    let unhealthy = Answer::Failed(r#"service unhealthy (responded with "NOT_SERVING")"#.into());
    assert_eq!(probe("grpc: {port: PORT, service: ill}", port).await, unhealthy);
    let unknown = probe("grpc: {port: PORT, service: unknown}", port).await;
    assert!(matches!(&unknown, Answer::Failed(why) if why.contains("code = NotFound")), "{unknown:?}");
}

#[tokio::test]
async fn an_https_probe_trusts_any_certificate_and_reads_only_the_start_of_the_body() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let own = Authority::generate().unwrap().issue_server("other", vec!["other.example".into()]).unwrap();
    let server = tls::Server::from_pem(own.certificate.as_bytes(), own.key.as_bytes(), None).unwrap();
    let unfinished = async || {
        let start = stream::iter([io::Result::Ok("x".repeat(20 << 10))]);
        (StatusCode::MULTIPLE_CHOICES, Body::from_stream(start.chain(stream::pending())))
    };
    tokio::spawn(server.serve(listener, Router::new().route("/", get(unfinished))));

    let warning = format!("Probe terminated redirects, Response body: {}", "x".repeat(10 << 10));
    assert_eq!(probe("httpGet: {port: web, scheme: HTTPS}", port).await, Answer::Warned(warning));
}

#[tokio::test]
async fn an_http_probe_fails_when_no_answer_comes_in_time() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let probe = serde_saphyr::from_str(&format!("httpGet: {{port: {}}}", silent.local_addr().unwrap().port())).unwrap();
    let answer = ask(&probe, &Default::default(), [127, 0, 0, 1].into()).await;
    assert!(matches!(&answer, Answer::Failed(why) if why.contains("context deadline exceeded")), "{answer:?}");
}
