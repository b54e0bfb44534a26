//! One probe over the network, and the HTTP request that probes and hooks share.

use std::error::Error;
use std::io;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::LazyLock;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Container, HTTPGetAction, Probe, TCPSocketAction};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use reqwest::header::{ACCEPT, CONNECTION, HeaderMap, HeaderName, HeaderValue, USER_AGENT};
use reqwest::{Url, redirect};
use tokio::net::TcpStream;

use super::grpc;

pub const PROBE_AGENT: &str = "kube-probe/1.37";
/// Of a response's body, or of a command's output.
pub const MOST_OUTPUT_BYTES: usize = 10 << 10;
const MOST_REDIRECTS: usize = 10;

#[derive(Debug, PartialEq)]
pub enum Answer {
    Passed,
    /// Passed, with something to point out.
    Warned(String),
    Failed(String),
    /// Failed, because nothing is listening.
    Refused(String),
    /// The probe could not be made.
    Errored(String),
}

static HTTP: LazyLock<reqwest::Result<reqwest::Client>> = LazyLock::new(|| {
    coracle_component::tls::install_crypto();
    let same_host_only = redirect::Policy::custom(|attempt| {
        if attempt.previous().first().map(Url::host) != Some(attempt.url().host()) {
            attempt.stop()
        } else if attempt.previous().len() >= MOST_REDIRECTS {
            attempt.error(format!("stopped after {MOST_REDIRECTS} redirects"))
        } else {
            attempt.follow()
        }
    });
    // A probe asks whether the pod answers, not who it is.
    let builder = reqwest::Client::builder().tls_danger_accept_invalid_certs(true);
    builder
        .no_proxy()
        .http1_only()
        .http1_title_case_headers()
        .pool_max_idle_per_host(0)
        .redirect(same_host_only)
        .build()
});

pub fn timeout(probe: &Probe) -> Duration {
    Duration::from_secs(probe.timeout_seconds.unwrap_or(1).max(1).unsigned_abs().into())
}

pub async fn ask(probe: &Probe, container: &Container, pod_ip: IpAddr) -> Answer {
    let asked = match probe {
        Probe { http_get: Some(action), .. } => Ok(http(action, container, pod_ip, timeout(probe)).await),
        Probe { tcp_socket: Some(socket), .. } => tcp(socket, container, pod_ip, timeout(probe)).await,
        Probe { grpc: Some(action), .. } => grpc::probe(action, pod_ip, timeout(probe)).await,
        _ => Err(format!("missing probe handler for {}", container.name)),
    };
    asked.unwrap_or_else(Answer::Errored)
}

async fn tcp(
    socket: &TCPSocketAction,
    container: &Container,
    pod_ip: IpAddr,
    timeout: Duration,
) -> Result<Answer, String> {
    let target = authority(socket.host.as_deref(), &socket.port, container, pod_ip)?;
    Ok(match tokio::time::timeout(timeout, TcpStream::connect(&target)).await {
        Ok(Ok(_)) => Answer::Passed,
        Ok(Err(error)) if is_refusal(&error) => Answer::Refused(refusal(&target)),
        Ok(Err(error)) => Answer::Failed(format!("dial tcp {target}: {error}")),
        Err(_) => Answer::Failed(format!("dial tcp {target}: i/o timeout")),
    })
}

async fn http(action: &HTTPGetAction, container: &Container, pod_ip: IpAddr, timeout: Duration) -> Answer {
    match get(action, container, pod_ip, PROBE_AGENT, Some(timeout)).await {
        Ok((200..300, _)) => Answer::Passed,
        Ok((300..400, body)) => Answer::Warned(format!("Probe terminated redirects, Response body: {body}")),
        Ok((code, _)) => Answer::Failed(format!("HTTP probe failed with statuscode: {code}")),
        Err(unanswered) => unanswered,
    }
}

/// The status and the start of the body, or why there was no response.
pub async fn get(
    action: &HTTPGetAction,
    container: &Container,
    pod_ip: IpAddr,
    agent: &'static str,
    timeout: Option<Duration>,
) -> Result<(u16, String), Answer> {
    let target = authority(action.host.as_deref(), &action.port, container, pod_ip).map_err(Answer::Errored)?;
    let scheme = if action.scheme.as_deref() == Some("HTTPS") { "https" } else { "http" };
    let path = action.path.as_deref().unwrap_or_default();
    // The slash keeps the path from being read as more of the host.
    let url = format!("{scheme}://{target}/{}", path.strip_prefix('/').unwrap_or(path));
    let parsed = Url::parse(&url).map_err(|error| Answer::Errored(format!("parse {url:?}: {error}")))?;
    let client = HTTP.as_ref().map_err(|error| Answer::Errored(format!("no HTTP client: {error}")))?;
    let mut request = client.get(parsed).headers(headers(action, agent).map_err(Answer::Errored)?);
    if let Some(timeout) = timeout {
        request = request.timeout(timeout);
    }

    fetch(request).await.map_err(|error| {
        let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
        match causes.last().unwrap_or(&error) {
            _ if error.is_timeout() => Answer::Failed(format!(
                "Get {url:?}: context deadline exceeded (Client.Timeout exceeded while awaiting headers)"
            )),
            cause if cause.downcast_ref().is_some_and(is_refusal) => {
                Answer::Refused(format!("Get {url:?}: {}", refusal(&target)))
            }
            cause => Answer::Failed(format!("Get {url:?}: {}", in_upstreams_words(&cause.to_string()))),
        }
    })
}

/// People search for these messages, and the libraries give no types to tell their causes by.
fn in_upstreams_words(cause: &str) -> &str {
    const PHRASES: [(&str, &str); 3] = [
        ("InvalidContentType", "http: server gave HTTP response to HTTPS client"),
        ("connection closed before message completed", "EOF"),
        ("Connection reset by peer", "read: connection reset by peer"),
    ];
    PHRASES.iter().find(|(ours, _)| cause.contains(ours)).map_or(cause, |(_, theirs)| theirs)
}

async fn fetch(request: reqwest::RequestBuilder) -> reqwest::Result<(u16, String)> {
    let (mut response, mut body) = (request.send().await?, Vec::new());
    while body.len() < MOST_OUTPUT_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    body.truncate(MOST_OUTPUT_BYTES);
    Ok((response.status().as_u16(), String::from_utf8_lossy(&body).into_owned()))
}

fn headers(get: &HTTPGetAction, agent: &'static str) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for header in get.http_headers.iter().flatten() {
        let parsed = HeaderName::try_from(&header.name).ok().zip(HeaderValue::try_from(&header.value).ok());
        let (name, value) = parsed.ok_or_else(|| format!("invalid header {:?}", header.name))?;
        headers.append(name, value);
    }
    for (name, value) in [(USER_AGENT, agent), (ACCEPT, "*/*"), (CONNECTION, "close")] {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
    Ok(headers)
}

/// `host:port`, where the host is the pod unless one is given and the port may be named.
fn authority(host: Option<&str>, port: &IntOrString, container: &Container, pod_ip: IpAddr) -> Result<String, String> {
    let number = match port {
        IntOrString::Int(number) => *number,
        IntOrString::String(name) => {
            let declared = container.ports.iter().flatten().find(|port| port.name.as_ref() == Some(name));
            declared.ok_or_else(|| format!("port {name:?} not found in container {:?}", container.name))?.container_port
        }
    };
    let host = host.filter(|host| !host.is_empty()).map_or_else(|| pod_ip.to_string(), str::to_owned);
    if host.parse::<Ipv6Addr>().is_ok() {
        Ok(format!("[{host}]:{number}"))
    } else if host.chars().all(|character| character.is_ascii_alphanumeric() || "-._".contains(character)) {
        Ok(format!("{host}:{number}"))
    } else {
        Err(format!("invalid host {host:?}"))
    }
}

fn is_refusal(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::ConnectionRefused
}

fn refusal(target: &str) -> String {
    format!("dial tcp {target}: connect: connection refused")
}
