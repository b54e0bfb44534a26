//! Fetches what the cases ask for, until they ask for nothing more.

use std::time::Duration;

use coracle_component::client::{Client, Error};
use futures::future::join_all;
use http::Method;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::answer::{Finding, Unread};
use super::facts::{Facts, Query};
use crate::explain::Connection;
use crate::explain::origin::Origin;
use crate::target::Overview;

/// A log comes from a node and the overview from a supervisor, either of which may be the very thing that hangs.
const PATIENCE: Duration = Duration::from_secs(5);
const LOG_LINES: &str = "5";
const LOG_BYTES: &str = "8192";

/// It ends because nothing is fetched twice, and the cases examine a limited number of objects.
pub async fn until_answered(
    connection: &Connection,
    case: impl Fn(&Facts) -> Option<Finding>,
) -> (Option<Finding>, Vec<Unread>) {
    let mut facts = Facts::new(&connection.kinds, &connection.origin, Timestamp::now());
    (facts.zone, facts.overview) = (TimeZone::system(), overview(&connection.origin).await);
    loop {
        let finding = case(&facts);
        let (wishes, unread) = facts.end_run();
        if wishes.is_empty() {
            return (finding, unread);
        }
        // `now` stays as it was before the first request, so that slow requests make no lease look stale.
        let requests: Vec<_> = wishes.iter().map(|wish| fetch(&connection.client, wish.query.clone())).collect();
        for (reply, wish) in join_all(requests).await.into_iter().zip(wishes) {
            facts.learn(wish, reply);
        }
    }
}

pub async fn overview(origin: &Origin) -> Option<Overview> {
    tokio::time::timeout(PATIENCE, origin.local.as_ref()?.overview()).await.ok()?.ok()
}

async fn fetch(client: &Client, query: Query) -> Result<Vec<u8>, Error> {
    let get = |path| client.request(Method::GET, path);
    let body = match query {
        Query::Object { subject, metadata_only } => {
            let request = get(subject.kind.resource().object_path(&subject.key));
            if metadata_only { request.metadata_only() } else { request }.bytes().await
        }
        Query::List { kind, namespace, labels, fields, metadata_only } => {
            let request = get(kind.resource().collection_path(&namespace));
            let request = request.query("labelSelector", &labels).query("fieldSelector", &fields);
            if metadata_only { request.list_metadata_only() } else { request }.bytes().await
        }
        Query::Log { pod, container, previous } => {
            let request = get(pod.kind.resource().subresource_path(&pod.key, "log"))
                .query("container", &container)
                .query("previous", &previous.to_string())
                .query("tailLines", LOG_LINES)
                .query("limitBytes", LOG_BYTES);
            let late = |_| Error::Unanswered(format!("timed out after {PATIENCE:?}"));
            tokio::time::timeout(PATIENCE, request.bytes()).await.map_err(late)?
        }
    };
    body.map(Vec::from)
}
