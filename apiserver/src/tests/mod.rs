//! The REST contract, tested through the router on a real store.

mod access;
mod aggregation;
mod apply;
mod authorization;
mod autoscalers;
mod bootstrap_tokens;
mod conversion;
mod custom;
mod definitions;
mod deletion;
mod endpoints;
pub mod etcd;
mod eviction;
mod faults;
mod journal;
mod monitoring;
mod nodes;
mod overload;
mod pod_security;
mod policies;
mod priority;
mod proxy;
mod quotas;
mod reads;
mod remote;
mod replicas;
mod resize;
mod services;
mod signing_requests;
mod snapshots;
mod stored_kinds;
mod subresources;
mod tokens;
mod watches;
mod webhooks;
mod writes;

use std::sync::Arc;

use axum::body::Body;
use axum::response::Response;
use clap::Parser;
use http::{HeaderMap, Request, request};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tempfile::TempDir;
use tower::ServiceExt;

use crate::Options;
use crate::server::Server;

const NAMESPACES: &str = "/api/v1/namespaces";
const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const MAP: &str = "/api/v1/namespaces/default/configmaps/a";
const PODS: &str = "/api/v1/namespaces/default/pods";
const POD: &str = "/api/v1/namespaces/default/pods/a";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/default/deployments/a";

struct Api {
    server: Arc<Server>,
    _directory: TempDir,
}

#[derive(Debug)]
struct Reply {
    code: u16,
    headers: HeaderMap,
    text: String,
    json: Value,
}

impl Api {
    async fn start() -> Self {
        Self::start_with(&[]).await
    }

    async fn start_with(flags: &[String]) -> Self {
        Self::start_in(tempfile::tempdir().unwrap(), flags).await
    }

    async fn start_on(member: &etcd::Member, flags: &[&str]) -> Self {
        let flags = flags.iter().map(|flag| flag.to_string()).chain([format!("--etcd-servers={}", member.url)]);
        Self::start_with(&Vec::from_iter(flags)).await
    }

    async fn restart(self) -> Self {
        drop(self.server);
        Self::start_in(self._directory, &[]).await
    }

    async fn start_in(directory: TempDir, flags: &[String]) -> Self {
        let path = directory.path().display();
        std::fs::write(format!("{path}/tokens"), "secret,admin,1,system:masters\nplain,alice,2").unwrap();
        let mut own = vec![format!("--token-auth-file={path}/tokens")];
        if !flags.iter().any(|flag| flag.starts_with("--etcd-servers")) {
            own.push(format!("--data-dir={path}/data"));
        }
        let fixed = ["apiserver", "--tls-cert-file=unused", "--tls-private-key-file=unused"].map(String::from);
        let options = Options::parse_from(fixed.iter().chain(&own).chain(flags));
        Self { server: Server::start(&options).await.unwrap(), _directory: directory }
    }

    async fn respond(&self, request: request::Builder, body: impl Into<Body>) -> Response {
        self.server.router().oneshot(request.body(body.into()).unwrap()).await.unwrap()
    }

    async fn send(&self, request: request::Builder, body: impl Into<Body>) -> Reply {
        let (head, body) = self.respond(request, body).await.into_parts();
        let text = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
        let json = serde_json::from_str(&text).unwrap_or_default();
        Reply { code: head.status.as_u16(), headers: head.headers, text, json }
    }

    async fn get(&self, url: &str) -> Reply {
        self.send(admin("GET", url), "").await
    }

    async fn post(&self, url: &str, body: Value) -> Reply {
        self.send(admin("POST", url), body.to_string()).await
    }

    async fn put(&self, url: &str, body: Value) -> Reply {
        self.send(admin("PUT", url), body.to_string()).await
    }

    async fn merge(&self, url: &str, patch: Value) -> Reply {
        self.send(admin("PATCH", url).header("content-type", "application/merge-patch+json"), patch.to_string()).await
    }

    async fn delete(&self, url: &str, options: Value) -> Reply {
        self.send(admin("DELETE", url), options.to_string()).await
    }

    async fn watch(&self, url: &str) -> Events {
        Events { body: self.respond(admin("GET", url), "").await.into_body(), unread: Vec::new() }
    }

    /// Creates [`POD`], with the ServiceAccount that it needs.
    async fn create_pod(&self, node: Option<&str>) -> Value {
        self.post("/api/v1/namespaces/default/serviceaccounts", named("default")).await.ok();
        let spec = json!({"nodeName": node, "containers": [{"name": "main", "image": "x"}]});
        self.post(PODS, json!({"metadata": {"name": "a"}, "spec": spec})).await.ok()
    }

    /// Creates [`DEPLOYMENT`].
    async fn create_deployment(&self) -> Value {
        let labels = json!({"app": "a"});
        let template =
            json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "x"}]}});
        let spec = json!({"selector": {"matchLabels": labels}, "template": template});
        self.post(DEPLOYMENT.trim_end_matches("/a"), json!({"metadata": {"name": "a"}, "spec": spec})).await.ok()
    }
}

impl Reply {
    #[track_caller]
    fn ok(self) -> Value {
        assert!(self.code < 300, "{self:?}");
        self.json
    }

    /// Checks that this is a Status with `code`, whose message contains `text`.
    #[track_caller]
    fn refused(self, code: u16, text: &str) -> Value {
        assert_eq!(
            (self.code, &self.json["kind"], &self.json["code"]),
            (code, &json!("Status"), &json!(code)),
            "{self:?}"
        );
        assert!(self.json["message"].as_str().unwrap().contains(text), "{self:?}");
        self.json
    }
}

struct Events {
    body: Body,
    unread: Vec<u8>,
}

impl Events {
    /// The type and object of the next event, or `None` at the end of the watch.
    async fn next(&mut self) -> Option<(String, Value)> {
        while !self.unread.contains(&b'\n') {
            self.unread.extend(self.body.frame().await?.unwrap().into_data().unwrap());
        }
        let end = self.unread.iter().position(|&byte| byte == b'\n').unwrap();
        let event: Value = serde_json::from_slice(self.unread.drain(..=end).as_slice()).unwrap();
        Some((event["type"].as_str().unwrap().to_owned(), event["object"].clone()))
    }

    async fn expect(&mut self, wanted: &str) -> Value {
        let (event_type, object) = self.next().await.unwrap();
        assert_eq!(event_type, wanted, "{object}");
        object
    }
}

fn admin(method: &str, url: &str) -> request::Builder {
    Request::builder().method(method).uri(url).header("authorization", "Bearer secret")
}

fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

fn names(list: &Value) -> Vec<&str> {
    list["items"].as_array().unwrap().iter().map(|item| item["metadata"]["name"].as_str().unwrap()).collect()
}
