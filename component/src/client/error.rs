//! How a request can fail, and what each failure says about whether it took effect.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The server answered, with a failure.
    #[error("{}", .0.message.as_deref().unwrap_or("the apiserver gave no reason"))]
    Status(Box<Status>),
    /// The request was never sent.
    #[error("cannot reach the apiserver: {0}")]
    Unreachable(String),
    /// The request may have been sent, and no usable answer came.
    #[error("no answer from the apiserver: {0}")]
    Unanswered(String),
    /// The request could not be put together.
    #[error("cannot make the request: {0}")]
    Malformed(String),
}

impl Error {
    pub(super) fn from_reply(code: http::StatusCode, body: &[u8]) -> Self {
        let status = serde_json::from_slice::<Status>(body).ok().filter(|status| status.message.is_some());
        let status = status.unwrap_or_else(|| Status {
            message: Some(format!("{code}: {}", String::from_utf8_lossy(body).trim())),
            ..Status::default()
        });
        Self::Status(Box::new(Status { code: Some(code.as_u16().into()), ..status }))
    }

    pub(super) fn from_transport(error: kube::Error) -> Self {
        let error = anyhow::Error::from(error);
        let never_sent = error.chain().any(|cause| {
            cause.downcast_ref::<hyper_util::client::legacy::Error>().is_some_and(|cause| cause.is_connect())
        });
        let cause = error.root_cause().to_string();
        if never_sent { Self::Unreachable(cause) } else { Self::Unanswered(cause) }
    }

    pub fn status(&self) -> Option<&Status> {
        match self {
            Self::Status(status) => Some(status),
            _ => None,
        }
    }

    /// The HTTP status code, if the server answered.
    pub fn code(&self) -> Option<i32> {
        self.status()?.code
    }

    fn reason(&self) -> Option<&str> {
        self.status()?.reason.as_deref()
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub fn is_already_exists(&self) -> bool {
        self.reason() == Some("AlreadyExists")
    }

    /// A stale resourceVersion, or a precondition that no longer holds.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409) && !self.is_already_exists()
    }

    /// A create refused because its namespace is being deleted.
    pub fn is_namespace_terminating(&self) -> bool {
        let causes = self.status().and_then(|status| status.details.as_ref()?.causes.as_ref());
        causes.into_iter().flatten().any(|cause| cause.reason.as_deref() == Some("NamespaceTerminating"))
    }

    /// Whether the write may have been committed all the same.
    pub fn outcome_is_unknown(&self) -> bool {
        matches!(self, Self::Unanswered(_)) || self.code().is_some_and(|code| code >= 500)
    }

    /// Whether the fault is the server's or the network's, so that the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable(_)) || self.outcome_is_unknown() || self.code() == Some(429)
    }
}

#[cfg(test)]
mod tests {
    use http::{Method, StatusCode};

    use super::*;
    use crate::client::Client;
    use crate::pki::{self, Authority, Credential};

    #[test]
    fn a_reply_that_is_no_status_still_names_its_cause() {
        let error = Error::from_reply(StatusCode::BAD_GATEWAY, b"upstream is down\n");
        assert_eq!(error.to_string(), "502 Bad Gateway: upstream is down");
        assert!(error.outcome_is_unknown());
    }

    #[tokio::test]
    async fn a_refused_connection_leaves_no_doubt_about_the_outcome() {
        // Bound and not listening, so the port refuses connections and nobody else can take it.
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let url = format!("https://{}", socket.local_addr().unwrap());
        let config =
            pki::kubeconfig(&url, &Authority::generate().unwrap().pem().certificate, "u", Credential::Token("t"));
        let client = Client::from_kubeconfig_text(&config, "test").await.unwrap();
        let error = client.request(Method::POST, "/".into()).send_ignoring_reply().await.unwrap_err();
        assert!(error.is_transient() && !error.outcome_is_unknown(), "{error:?}");
    }
}
