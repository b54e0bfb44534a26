//! A server on loopback that stands in for a webhook or an aggregated API.

use std::sync::Arc;

use axum::Router;
use base64::prelude::*;
use coracle_component::pki::Authority;
use coracle_component::tls;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::Api;

pub struct Mock {
    pub port: u16,
    /// In base64.
    pub authority: String,
    _serving: AbortOnDropHandle<()>,
}

impl Mock {
    /// Its certificate is good for 127.0.0.1 and for the Service `default/mock`.
    pub async fn serve(router: Router, client_authority: Option<&str>) -> Self {
        let authority = Authority::generate().unwrap();
        let own = authority.issue_server("mock", vec!["127.0.0.1".into(), "mock.default.svc".into()]).unwrap();
        let clients = client_authority.map(str::as_bytes);
        let server = tls::Server::from_pem(own.certificate.as_bytes(), own.key.as_bytes(), clients).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, authority) =
            (listener.local_addr().unwrap().port(), BASE64_STANDARD.encode(&authority.pem().certificate));
        Self { port, authority, _serving: AbortOnDropHandle::new(tokio::spawn(server.serve(listener, router))) }
    }

    /// Answers each review with the `response` that `answer` makes of its path and its `request`, and lists the requests.
    pub async fn reviewing(answer: fn(&str, &Value) -> Value) -> (Self, Arc<Mutex<Vec<Value>>>) {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = requests.clone();
        let handle = async move |uri: http::Uri, axum::Json(mut review): axum::Json<Value>| {
            let request = review["request"].take();
            if uri.path() == "/silent" {
                std::future::pending::<()>().await;
            }
            review["response"] = json!({"uid": request["uid"]});
            json_patch::merge(&mut review["response"], &answer(uri.path(), &request));
            seen.lock().push(request);
            axum::Json(review)
        };
        (Self::serve(Router::new().fallback(handle), None).await, requests)
    }

    /// Over HTTP/1.1 and a connection of its own.
    pub fn request(&self, method: &str, path: &str) -> reqwest::RequestBuilder {
        tls::install_crypto();
        let authority = reqwest::Certificate::from_pem(&BASE64_STANDARD.decode(&self.authority).unwrap()).unwrap();
        let client = reqwest::Client::builder().tls_certs_only([authority]).http1_only().no_proxy().build().unwrap();
        client.request(method.parse().unwrap(), format!("https://127.0.0.1:{}{path}", self.port))
    }

    /// A `clientConfig`.
    pub fn at(&self, path: &str) -> Value {
        json!({"url": format!("https://127.0.0.1:{}{path}", self.port), "caBundle": self.authority})
    }

    /// Creates the Service `default/mock`, which leads here on this mock's own port.
    pub async fn expose(&self, api: &Api) {
        let spec = json!({"type": "ExternalName", "externalName": "localhost"});
        api.post("/api/v1/namespaces/default/services", json!({"metadata": {"name": "mock"}, "spec": spec})).await.ok();
    }
}
