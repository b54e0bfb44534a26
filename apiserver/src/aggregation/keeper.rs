//! Keeps what aggregation needs in the store: an APIService for each of the server's own group versions, the ConfigMap
//! that tells aggregated servers whom to trust, and the status of each other APIService.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use coracle_component::backoff::Backoff;
use futures::future::{join_all, select_all};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::{API_SERVICES, Api, FrontProxy, availability, discovery, front_proxy};
use crate::error::{ApiError, Result};
use crate::server::Server;
use crate::store::{Filter, Key};

const OWN: &str = "kube-aggregator.kubernetes.io/automanaged";
const TRUST: &str = "extension-apiserver-authentication";
const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));
/// Gathers a burst of changes, and keeps out of the way of a cluster's start.
const REST: Duration = Duration::from_millis(100);

/// `client_authority` is in PEM. Runs until dropped.
pub async fn keep(server: &Arc<Server>, client_authority: Option<String>) {
    let (mut followed, mut retry) = (HashMap::<String, (Arc<Api>, AbortOnDropHandle<()>)>::new(), RETRY);
    let trust = Filter {
        fields: format!("metadata.name={TRUST}").parse().unwrap_or_default(),
        ..Filter::namespace("kube-system")
    };
    loop {
        tokio::time::sleep(REST).await;
        let watched = [
            (API_SERVICES, Filter::default()),
            ("customresourcedefinitions.apiextensions.k8s.io", Filter::default()),
            ("configmaps", trust.clone()),
        ];
        let mut watches = watched.map(|(resource, filter)| server.store.watch_from_now(resource, filter).1);
        // Before any aggregated server is called, since this makes the certificate for that.
        let trusted = publish_trust(server, client_authority.as_deref()).await;
        let follow = |api: Arc<Api>| {
            let known = followed.remove(&api.name).filter(|(known, _)| Arc::ptr_eq(known, &api));
            let start = || AbortOnDropHandle::new(tokio::spawn(availability::follow(server.clone(), api.clone())));
            (api.name.clone(), known.unwrap_or_else(|| (api.clone(), start())))
        };
        followed = server.aggregation.all(&server.store).into_iter().map(follow).collect();

        match list_own(server).await.and(trusted) {
            Ok(()) => {
                retry.reset();
                select_all(watches.iter_mut().map(|watch| Box::pin(watch.next()))).await;
            }
            Err(error) => {
                tracing::warn!(%error, "cannot keep the objects of API aggregation");
                retry.wait().await;
            }
        }
    }
}

async fn list_own(server: &Arc<Server>) -> Result<()> {
    let groups = discovery::own_groups(server);
    let versions = groups.iter().flat_map(|group| group["versions"].as_array().into_iter().flatten());
    let versions = versions.filter_map(|version| version["groupVersion"].as_str()?.split_once('/'));
    let served: BTreeSet<_> = versions.chain([("", "v1")]).collect();
    let name = |(group, version): &(&str, &str)| format!("{version}.{group}");
    let wanted: BTreeSet<_> = served.iter().map(name).collect();

    let missing = served.iter().map(|it| (Key::new(API_SERVICES, "", &name(it)), it));
    let create = missing.filter(|(key, _)| server.store.get(key).is_none()).map(|(key, (group, version))| async move {
        let is_built_in = !group.contains('.') || group.ends_with(".k8s.io");
        let (mark, priority) = if is_built_in { ("onstart", 17_000) } else { ("true", 1000) };
        let spec =
            json!({"group": group, "version": version, "groupPriorityMinimum": priority, "versionPriority": 100});
        server.ensure(&key, &json!({"metadata": {"labels": {OWN: mark}}, "spec": spec}), &json!({})).await
    });
    join_all(create.collect::<Vec<_>>()).await.into_iter().collect::<Result<()>>()?;

    let own = Filter { labels: OWN.parse().map_err(ApiError::internal)?, ..Filter::default() };
    let taken: BTreeSet<_> = server.aggregation.all(&server.store).iter().map(|api| api.name.clone()).collect();
    let stale: Vec<_> = server.store.snapshot(API_SERVICES).select(&own, None).cloned().collect();
    for stored in stale.iter().filter(|it| !wanted.contains(it.key.name()) && !taken.contains(it.key.name())) {
        server.store.delete(stored, Default::default()).await?;
    }
    Ok(())
}

async fn publish_trust(server: &Arc<Server>, client_authority: Option<&str>) -> Result<()> {
    let list = |item: &str| Value::from([item]).to_string();
    let mut data = json!({
        "requestheader-client-ca-file": FrontProxy::find_or_make(&server.store).await?.authority,
        "requestheader-allowed-names": list(front_proxy::NAME),
        "requestheader-username-headers": list("X-Remote-User"),
        "requestheader-uid-headers": list("X-Remote-Uid"),
        "requestheader-group-headers": list("X-Remote-Group"),
        "requestheader-extra-headers-prefix": list("X-Remote-Extra-"),
    });
    client_authority.inspect(|pem| data["client-ca-file"] = json!(pem));
    let content = json!({"data": data});
    server.ensure(&Key::new("configmaps", "kube-system", TRUST), &content, &content).await
}
