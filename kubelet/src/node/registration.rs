//! Creates the Node object, or resumes it, and then keeps its status true.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use coracle_api::{Key, NodeExt, ObjectExt, condition};
use coracle_component::backoff::Backoff;
use coracle_component::client::{Error, Patch};
use coracle_component::events::Severity;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node as NodeObject;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::Instant;

use super::{Node, lease, status};
use crate::pressure::Pressure;

/// The node as the watch last showed it. None before it is first shown, and once it is deleted.
type Watched = watch::Receiver<Option<Arc<NodeObject>>>;

pub async fn keep(node: &Node, watched: Watched) -> anyhow::Result<()> {
    node.record(Severity::Normal, "Starting", "Starting kubelet.".into());
    let registered = register(node).await.with_context(|| format!("cannot register the node {}", node.name))?;
    tracing::info!("registered the node {}", node.name);
    let uid = registered.uid().to_owned();
    tokio::select! {
        () = lease::keep(node, &uid) => {}
        outcome = keep_status(node, registered, watched) => outcome?,
    }
    // Deleting a node is how it is retired, so it must not come back by itself.
    tracing::warn!("the node {} has been deleted; restart its kubelet to register it again", node.name);
    node.checks.excuse(&node.name);
    std::future::pending().await
}

/// The node's name, labels and annotations.
pub fn fresh(node: &Node) -> NodeObject {
    let arch = node.machine.architecture;
    let well_known = [
        ("kubernetes.io/hostname", node.name.as_str()),
        ("kubernetes.io/os", "linux"),
        ("kubernetes.io/arch", arch),
        ("beta.kubernetes.io/os", "linux"),
        ("beta.kubernetes.io/arch", arch),
    ];
    let mut labels = BTreeMap::from(well_known.map(|(key, value)| (key.to_owned(), value.to_owned())));
    labels.extend(node.labels.iter().cloned());
    let mut fresh = NodeObject::default();
    (fresh.metadata.name, fresh.metadata.labels) = (Some(node.name.clone()), Some(labels));
    let folders = node.volumes_folder.to_string_lossy().into_owned();
    fresh.metadata.annotations = Some([(coracle_api::storage::FOLDERS_ANNOTATION.to_owned(), folders)].into());
    fresh
}

async fn register(node: &Node) -> Result<Arc<NodeObject>, Error> {
    let (client, mut fresh) = (node.client.because("the kubelet started"), fresh(node));
    let relabel = Patch::Merge(json!({"metadata": {"labels": fresh.labels(), "annotations": fresh.annotations()}}));
    let mut backoff = Backoff::reconnecting();
    loop {
        fresh.status = Some(status::current(node, None, &NodeObject::default(), Timestamp::now()));
        let outcome = match client.create(&fresh).await {
            Err(error) if error.is_already_exists() => client.patch(&Key::cluster(&node.name), &relabel).await,
            outcome => outcome,
        };
        match outcome {
            // An apiserver that is starting may not yet know what a node is allowed to do.
            Err(error) if error.is_transient() || matches!(error.code(), Some(403 | 404 | 409)) => {
                if backoff.failures().is_multiple_of(100) {
                    tracing::info!("waiting to register the node {}: {error}", node.name);
                }
                backoff.wait().await;
            }
            outcome => return outcome.map(Arc::new),
        }
    }
}

/// Returns when the node has been deleted.
async fn keep_status(node: &Node, mut latest: Arc<NodeObject>, mut watched: Watched) -> anyhow::Result<()> {
    let client = node.client.because("the kubelet reports on its node");
    let next_report = || Instant::now() + node.timing.node_status_report_frequency;
    let (mut has_range, mut report_at, mut backoff) = (false, next_report(), Backoff::reconnecting());
    let mut shutting_down = node.shutting_down.subscribe();
    let mut pressure = node.pressure.subscribe();
    loop {
        node.latest.send_replace(Some(Arc::new(node.with_own_capacity(NodeObject::clone(&latest)))));
        if let Some(range) = latest.pod_cidr().filter(|_| !has_range) {
            node.runtime.set_pod_range(range).await.with_context(|| format!("cannot use the pod range {range}"))?;
            node.network.send_replace(true);
            has_range = true;
        }

        let fault = node.runtime.check().await.err();
        node.checks.runtime.set(&node.name, fault.is_none());

        let status = status::current(node, fault.as_ref(), &latest, Timestamp::now());
        let mut wake_at = Instant::now() + node.timing.heartbeat_period();
        if report_at <= Instant::now() || !status::says_the_same(&status, &latest) {
            match client.update_status(&NodeObject { status: Some(status), ..NodeObject::clone(&latest) }).await {
                Ok(written) => {
                    announce_changes(node, &latest, &written);
                    (latest, report_at) = (Arc::new(written), next_report());
                    backoff.reset();
                }
                Err(error) => {
                    if !error.is_conflict() && backoff.failures() == 0 {
                        tracing::warn!("cannot post the status of the node {}: {error}", node.name);
                    }
                    wake_at = Instant::now() + backoff.next_delay();
                }
            }
        }
        node.checks.node.set(&node.name, latest.is_ready());

        tokio::select! {
            () = tokio::time::sleep_until(wake_at) => {}
            Ok(()) = shutting_down.changed() => {}
            Ok(()) = pressure.changed() => {}
            Ok(()) = watched.changed() => match watched.borrow_and_update().clone() {
                None => return Ok(()),
                Some(seen) if seen.revision() > latest.revision() => latest = seen,
                Some(_older) => {}
            },
        }
    }
}

fn announce_changes(node: &Node, before: &NodeObject, after: &NodeObject) {
    let announce =
        |reason| node.record(Severity::Normal, reason, format!("Node {} status is now: {reason}", node.name));
    for pressure in Pressure::ALL {
        let [held, holds] = [before, after].map(|it| condition::is_true(it.conditions(), pressure.condition()));
        if held != holds {
            let [.., reason] = pressure.words(holds);
            announce(reason);
        }
    }
    if before.is_ready() != after.is_ready() {
        announce(if after.is_ready() { "NodeReady" } else { "NodeNotReady" });
    }
}
