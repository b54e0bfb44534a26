//! Asks for the token that a volume holds, and for a new one before that expires.

use std::time::Duration;

use bytes::Bytes;
use coracle_api::{Key, ObjectExt};
use coracle_component::backoff::Backoff;
use coracle_component::client::{Client, Error, Resource};
use hyper::Method;
use k8s_openapi::api::authentication::v1::{BoundObjectReference, TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::{Pod, ServiceAccount, ServiceAccountTokenProjection};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

const DEFAULT_SECONDS: i64 = 3600;
const LONGEST_USE: Duration = Duration::from_secs(24 * 3600);
const RETRY: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(30));
/// So that a pod starts within a second of the apiserver's return.
const LONGEST_WAIT_IN_AN_OUTAGE: Duration = Duration::from_secs(1);

/// Projections that ask for the same share one token.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wanted {
    audience: Option<String>,
    seconds: i64,
}

#[derive(Clone)]
pub enum Token {
    NotYet,
    /// There is none that is still good, and this is why.
    Failed(String),
    Issued(Bytes),
}

impl Wanted {
    pub fn by(projection: &ServiceAccountTokenProjection) -> Self {
        let audience = projection.audience.clone().filter(|audience| !audience.is_empty());
        Self { audience, seconds: projection.expiration_seconds.unwrap_or(DEFAULT_SECONDS) }
    }

    /// Keeps the token fresh for as long as the receiver lasts.
    pub fn follow(&self, client: &Client, pod: &Pod) -> watch::Receiver<Token> {
        let account = pod.spec.as_ref().and_then(|spec| spec.service_account_name.as_deref()).unwrap_or("default");
        let path = Resource::of::<ServiceAccount>().subresource_path(&Key::new(pod.namespace(), account), "token");
        let bound_object_ref = Some(BoundObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Pod".into()),
            name: pod.metadata.name.clone(),
            uid: pod.metadata.uid.clone(),
        });
        let (audiences, expiration_seconds) = (self.audience.clone().map(|it| vec![it]), Some(self.seconds));
        let spec = TokenRequestSpec { audiences, expiration_seconds, bound_object_ref, ..Default::default() };
        let request = TokenRequest { spec: Some(spec), ..Default::default() };
        let (client, (sender, receiver)) = (client.clone(), watch::channel(Token::NotYet));
        tokio::spawn(async move {
            let ask = || client.request(Method::POST, path.clone()).json(&request).send();
            tokio::select! {
                () = keep_fresh(ask, &sender) => {}
                () = sender.closed() => {}
            }
        });
        receiver
    }
}

async fn keep_fresh<F>(ask: impl Fn() -> F, token: &watch::Sender<Token>)
where
    F: Future<Output = Result<TokenRequest, Error>>,
{
    let (mut retry, mut expiry) = (RETRY, Instant::now());
    loop {
        let pause = match ask().await.and_then(granted) {
            Ok((issued, lifetime)) => {
                token.send_replace(Token::Issued(issued));
                (retry, expiry) = (RETRY, Instant::now() + lifetime);
                LONGEST_USE.min(lifetime * 4 / 5)
            }
            Err(error) => {
                let is_useless = Instant::now() >= expiry;
                if is_useless {
                    let why = format!("failed to fetch token: {error}");
                    token.send_if_modified(|held| {
                        !matches!(std::mem::replace(held, Token::Failed(why)), Token::Failed(_))
                    });
                }
                let pause = retry.next_delay();
                if is_useless && error.is_transient() { pause.min(LONGEST_WAIT_IN_AN_OUTAGE) } else { pause }
            }
        };
        sleep(pause).await;
    }
}

/// The server may have shortened the lifetime. Its clock is not consulted, since ours may differ.
fn granted(reply: TokenRequest) -> Result<(Bytes, Duration), Error> {
    let seconds = reply.spec.and_then(|spec| spec.expiration_seconds).unwrap_or(DEFAULT_SECONDS);
    let token = reply.status.and_then(|status| status.token);
    let token = token.ok_or_else(|| Error::Unanswered("the reply holds no token".to_owned()))?;
    Ok((token.into(), Duration::from_secs(seconds.clamp(60, 1 << 32).unsigned_abs())))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use serde_json::json;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_token_is_renewed_at_four_fifths_of_its_life_and_kept_through_an_outage_until_it_expires() {
        let (began, is_up) = (Instant::now(), Cell::new(true));
        let ask = || {
            let token = began.elapsed().as_secs().to_string();
            let reply = json!({"spec": {"expirationSeconds": 1000}, "status": {"token": token}});
            let reply = is_up.get().then(|| serde_json::from_value(reply).unwrap());
            std::future::ready(reply.ok_or_else(|| Error::Unreachable("down".into())))
        };
        let (sender, mut receiver) = watch::channel(Token::NotYet);
        let mut next = async || {
            receiver.changed().await.unwrap();
            match &*receiver.borrow() {
                Token::Issued(token) => Ok(token.clone()),
                _ => Err(began.elapsed().as_secs()),
            }
        };
        let story = async {
            assert_eq!([next().await, next().await], [Ok("0".into()), Ok("800".into())]);
            is_up.set(false);
            assert!(matches!(next().await, Err(1800..=1830)));
            is_up.set(true);
            assert!(next().await.is_ok());
        };
        tokio::select! {
            () = keep_fresh(ask, &sender) => unreachable!(),
            () = story => {}
        }
    }
}
