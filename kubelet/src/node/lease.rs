//! The node's heartbeat: a Lease that it renews well before it runs out.

use coracle_api::ObjectExt;
use coracle_component::backoff::Backoff;
use coracle_component::client::{Client, Error, Patch};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta, OwnerReference};
use serde_json::json;

use super::Node;

pub async fn keep(node: &Node, node_uid: &str) {
    let (client, mut backoff) = (node.lease_client.because("the node is alive"), Backoff::reconnecting());
    loop {
        // A request into a dead connection must leave time to try again on a fresh one.
        let renewal = tokio::time::timeout(node.timing.node_lease_duration / 2, renew(&client, node, node_uid));
        let outcome = renewal.await.unwrap_or_else(|_| Err(Error::Unanswered("timed out".to_owned())));
        node.checks.lease.set(&node.name, outcome.is_ok());
        match outcome {
            Ok(()) => {
                backoff.reset();
                tokio::time::sleep(node.timing.heartbeat_period()).await;
            }
            Err(error) => {
                if backoff.failures() == 0 {
                    tracing::warn!("cannot renew the lease of the node {}: {error}", node.name);
                }
                backoff.wait().await;
            }
        }
    }
}

async fn renew(client: &Client, node: &Node, uid: &str) -> Result<(), Error> {
    let name = &node.name;
    let owner = OwnerReference {
        api_version: "v1".into(),
        kind: "Node".into(),
        name: name.to_owned(),
        uid: uid.to_owned(),
        ..OwnerReference::default()
    };
    let lease = Lease {
        metadata: ObjectMeta {
            namespace: Some("kube-node-lease".into()),
            name: Some(name.to_owned()),
            owner_references: Some(vec![owner]),
            ..ObjectMeta::default()
        },
        spec: Some(LeaseSpec {
            holder_identity: Some(name.to_owned()),
            lease_duration_seconds: node.timing.node_lease_duration.as_secs().try_into().ok(),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        }),
    };
    match client.patch::<Lease>(&lease.key(), &Patch::Merge(json!(lease))).await {
        Err(error) if error.is_not_found() => client.create(&lease).await.map(drop),
        outcome => outcome.map(drop),
    }
}
