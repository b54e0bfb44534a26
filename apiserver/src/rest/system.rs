//! The objects that every cluster has from its first start.

use std::sync::Arc;

use coracle_component::backoff::Backoff;
use futures::future::try_join_all;
use http::StatusCode;
use serde_json::Value;

use super::default_roles::restore_default_roles;
use super::target::Target;
use super::{Call, tend_definitions};
use crate::error::Result;
use crate::kinds::{Kind, networking};
use crate::server::Server;

/// Gives a store that is new, or has been restored, whatever it lacks.
pub async fn furnish(server: &Arc<Server>) -> Result<()> {
    let mut retry = Backoff::reconnecting();
    loop {
        match async {
            create_system_objects(server).await?;
            restore_default_roles(server).await
        }
        .await
        {
            // Another apiserver is doing the same, or etcd is electing a leader.
            Err(error) if matches!(error.code, StatusCode::CONFLICT | StatusCode::SERVICE_UNAVAILABLE) => {
                retry.wait().await;
            }
            outcome => break outcome?,
        }
    }
    tend_definitions(server.clone()).await;
    Ok(())
}

/// Creates those that are missing all at once, so that they share a sync.
async fn create_system_objects(server: &Arc<Server>) -> Result<()> {
    let mut creations = Vec::new();
    for resource in server.registry.stored() {
        let (kind, is_empty) = (&resource.kind, server.store.snapshot(&resource.storage.name).count() == 0);
        let objects =
            (kind.system_objects)().into_iter().chain(is_empty.then(kind.first_objects).into_iter().flatten());
        let range = (kind.kind == "ServiceCIDR").then(|| networking::own_range(server.allocator.ranges.ips));
        creations.extend(objects.chain(range).map(|object| create_if_missing(server, kind, object)));
    }
    try_join_all(creations).await.map(drop)
}

async fn create_if_missing(server: &Arc<Server>, kind: &Kind, object: Value) -> Result<()> {
    let target = Target::parse(&server.registry, (&kind.group, &kind.version), &[&kind.plural])?;
    let object = kind.strategy.decode(object)?;
    if server.store.get(&target.resource.key("", object.meta().name.as_deref().unwrap_or_default())).is_some() {
        return Ok(());
    }
    Call::by_the_server(server, target)?.insert(object).await.map(drop)
}
