//! Waits until the caches show a key's own writes. A plan made any sooner would repeat them: a ReplicaSet that
//! has not yet seen the pod it created would create another.

use std::time::Duration;

use coracle_api::selector::Selector;
use coracle_api::{Key, ObjectExt};
use coracle_component::backoff::Backoff;
use coracle_component::client::{Client, Error, Filter, List, PartialObject};
use http::Method;
use tokio::time::{sleep, timeout};

use crate::caches::{AnyCache, Caches};
use crate::kind::{Kind, Target};
use crate::plan::Request;

/// After this long the server is asked again what the cache should show. Time alone never ends the wait.
const EXPIRY: Duration = Duration::from_secs(10);
/// A write whose connection broke may still be on its way to the disk.
const TIME_TO_LAND: Duration = Duration::from_millis(100);

#[derive(Debug, PartialEq)]
pub struct Write {
    place: Place,
    /// Unknown if the write was not answered.
    sign: Option<Sign>,
}

/// Where on the server a write's effect can be read.
#[derive(Debug, PartialEq)]
enum Place {
    Object(Target),
    /// A new object's name may not be known, but its labels are.
    Among {
        kind: Kind,
        namespace: String,
        labels: String,
    },
}

/// How a cache shows that it has seen a write.
#[derive(Debug, PartialEq)]
enum Sign {
    Revision(u64),
    /// The object is gone, or terminating at this revision or a later one.
    Deleted(Target, u64),
}

impl Write {
    pub fn unanswered(request: &Request) -> Option<Self> {
        let place = match request {
            Request::Replace { target, .. } | Request::Patch { target, .. } | Request::Delete { target, .. } => {
                Place::Object(target.clone())
            }
            Request::Create { kind, namespace, object } => {
                let labels = serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default();
                let labels = Selector::from_labels(&labels).to_string();
                Place::Among { kind: kind.clone(), namespace: namespace.clone(), labels }
            }
            Request::DeleteAll { .. } | Request::Confirm(_) => return None,
        };
        Some(Self { place, sign: None })
    }

    /// `reply` is the object as written or, for one that is gone, a Status, which has no UID.
    pub fn answered(request: &Request, reply: &PartialObject) -> Option<Self> {
        let sign = match request {
            Request::Delete { target, .. } if reply.uid() == target.uid => {
                Sign::Deleted(target.clone(), reply.revision())
            }
            Request::Delete { target, .. } => Sign::gone(target),
            _ => Sign::Revision(reply.revision()),
        };
        Some(Self { sign: Some(sign), ..Self::unanswered(request)? })
    }
}

pub async fn wait_for(client: &Client, caches: &Caches, mut writes: Vec<Write>) {
    // One read settles a whole batch of unanswered creates.
    writes.sort_by_key(|write| write.sign.is_some());
    writes.dedup();
    if writes.iter().any(|write| write.sign.is_none()) {
        sleep(TIME_TO_LAND).await;
    }
    for Write { place, mut sign } in writes {
        let Some(cache) = caches.of(place.kind()) else { continue };
        loop {
            if let Some(sign) = &sign
                && timeout(EXPIRY, sign.shown_by(&*cache)).await.is_ok()
            {
                break;
            }
            sign = Some(place.ask(client).await);
        }
    }
}

/// What a cache should hold under `key`. It asks for a list, since whoever fills caches may list but need not `get`.
pub async fn look_up(client: &Client, kind: &Kind, key: &Key) -> Result<Option<PartialObject>, Error> {
    let request = client.request(Method::GET, kind.resource().collection_path(&key.namespace));
    let list =
        request.selecting(&Filter::named(key)).list_metadata_only().send_optional::<List<PartialObject>>().await?;
    Ok(list.into_iter().flat_map(|list| list.items).find(|object| object.name() == key.name))
}

impl Sign {
    fn gone(target: &Target) -> Self {
        Self::Deleted(target.clone(), u64::MAX)
    }

    async fn shown_by(&self, cache: &dyn AnyCache) {
        match self {
            Self::Revision(revision) => cache.reached(*revision).await,
            Self::Deleted(target, revision) => loop {
                let next_change = cache.revision().saturating_add(1);
                let cached = cache.get(&target.key).filter(|cached| cached.uid() == target.uid);
                if cached.is_none_or(|cached| cached.is_terminating() && cached.revision() >= *revision) {
                    break;
                }
                cache.reached(next_change).await;
            },
        }
    }
}

impl Place {
    fn kind(&self) -> &Kind {
        match self {
            Self::Object(Target { kind, .. }) | Self::Among { kind, .. } => kind,
        }
    }

    /// Keeps asking until the server answers, since nothing can be planned safely before.
    async fn ask(&self, client: &Client) -> Sign {
        let mut backoff = Backoff::reconnecting();
        loop {
            match self.read(client).await {
                Ok(sign) => return sign,
                Err(error) if backoff.failures() == 0 => {
                    tracing::warn!("cannot learn what became of a write to {}: {error}", self.kind().plural);
                }
                Err(_) => {}
            }
            backoff.wait().await;
        }
    }

    async fn read(&self, client: &Client) -> Result<Sign, Error> {
        Ok(match self {
            Self::Object(target) => match look_up(client, &target.kind, &target.key).await? {
                Some(object) if object.uid() == target.uid => Sign::Revision(object.revision()),
                _ => Sign::gone(target),
            },
            Self::Among { kind, namespace, labels } => {
                let request = client.request(Method::GET, kind.resource().collection_path(namespace));
                let list: List<PartialObject> =
                    request.query("labelSelector", labels).list_metadata_only().send().await?;
                // The list's own revision counts writes to other kinds, which this cache may never hear of.
                Sign::Revision(list.items.iter().map(ObjectExt::revision).max().unwrap_or(0))
            }
        })
    }
}
