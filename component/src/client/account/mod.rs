//! Acting as a ServiceAccount, with tokens that are fetched when a request needs one.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use coracle_api::Key;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{HeaderValue, Method, StatusCode};
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::ServiceAccount;
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{Client, Error, Resource};

/// No apiserver can be set to shorten a token to less.
const LIFETIME: Duration = Duration::from_hours(1);
const RENEWAL_AGE: Duration = Duration::from_mins(48);
/// How long a failure stands, so that the requests that waited for a token do not each ask again.
const PAUSE: Duration = Duration::from_millis(100);
/// The same, while the old token still serves.
const PAUSE_IN_RENEWAL: Duration = Duration::from_secs(10);

pub(super) struct Account {
    /// Has the rights to create the account and its tokens.
    sponsor: Client,
    key: Key,
    held: Mutex<Option<Held>>,
}

struct Held {
    outcome: Result<Token, Error>,
    ask_again_at: Instant,
}

#[derive(Clone)]
struct Token {
    header: HeaderValue,
    expires_at: Instant,
}

impl Client {
    /// A client that acts as the ServiceAccount `key`, which is created if it is missing. No request is made yet.
    /// All accounts share one pool of connections, and this client's limit on requests in flight.
    #[must_use]
    pub fn as_account(&self, key: Key) -> Self {
        let account = Account { sponsor: self.because("a client needs its token"), key, held: Mutex::default() };
        Self { transport: self.anonymous.clone(), account: Some(Arc::new(account)), ..self.clone() }
    }
}

impl Account {
    /// The value for `Authorization`. It is boxed because a request waits for it, and it makes requests.
    pub fn authorization(&self) -> BoxFuture<'_, Result<HeaderValue, Error>> {
        async {
            let mut slot = self.held.lock().await;
            let held = match &mut *slot {
                Some(held) if Instant::now() < held.ask_again_at => held,
                due => {
                    let old = due.as_ref().and_then(|held| held.outcome.clone().ok());
                    due.insert(self.renew(old).await)
                }
            };
            held.outcome.clone().map(|token| token.header)
        }
        .boxed()
    }

    /// Drops a token that the server has refused, unless another request has replaced it already.
    pub async fn forget(&self, refused: &HeaderValue) {
        self.held.lock().await.take_if(|held| held.outcome.as_ref().is_ok_and(|token| token.header == refused));
    }

    async fn renew(&self, old: Option<Token>) -> Held {
        let asked_at = Instant::now();
        let (fetched, now) = (self.fetch().await, Instant::now());
        match (fetched, old.filter(|old| now + PAUSE_IN_RENEWAL < old.expires_at)) {
            (Ok(header), _) => Held {
                outcome: Ok(Token { header, expires_at: asked_at + LIFETIME }),
                ask_again_at: asked_at + RENEWAL_AGE,
            },
            (Err(error), Some(old)) => {
                tracing::warn!("cannot renew the token of the ServiceAccount {}: {error}", self.key);
                Held { outcome: Ok(old), ask_again_at: now + PAUSE_IN_RENEWAL }
            }
            (Err(error), None) => Held { outcome: Err(self.explain(&error)), ask_again_at: now + PAUSE },
        }
    }

    async fn fetch(&self) -> Result<HeaderValue, Error> {
        let answer = match self.request_token().await {
            Err(error) if error.is_not_found() => {
                self.create().await?;
                self.request_token().await?
            }
            answer => answer?,
        };
        let token = json!(answer.status)["token"].as_str().map(|token| format!("Bearer {token}"));
        let header = token.and_then(|token| HeaderValue::try_from(token).ok());
        let mut header = header.ok_or_else(|| Error::Unanswered("the reply holds no token".to_owned()))?;
        header.set_sensitive(true);
        Ok(header)
    }

    async fn request_token(&self) -> Result<TokenRequest, Error> {
        let path = Resource::of::<ServiceAccount>().subresource_path(&self.key, "token");
        let spec = json!({"expirationSeconds": LIFETIME.as_secs()});
        let body = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec});
        self.sponsor.request(Method::POST, path).json(&body).send().await
    }

    async fn create(&self) -> Result<(), Error> {
        let mut account = ServiceAccount::default();
        account.metadata.namespace = Some(self.key.namespace.clone());
        account.metadata.name = Some(self.key.name.clone());
        match self.sponsor.create(&account).await {
            Err(error) if !error.is_already_exists() => Err(error),
            _ => Ok(()),
        }
    }

    /// The error for a request that was never sent for want of a token. The cause's own code would be taken for that
    /// request's: a 404 for its object being gone, or a 500 for a write that may have been made.
    fn explain(&self, cause: &Error) -> Error {
        let why = format!("cannot get a token for the ServiceAccount {}: {cause}", self.key);
        if cause.is_transient() {
            Error::Unreachable(why)
        } else {
            Error::from_reply(StatusCode::UNAUTHORIZED, why.as_bytes())
        }
    }
}
