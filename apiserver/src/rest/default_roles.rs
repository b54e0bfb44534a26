//! Puts the default roles and bindings and the controllers' accounts in place at start-up, and mends those that have
//! lost something.

use std::sync::Arc;
use std::time::Duration;

use coracle_component::backoff::Backoff;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use http::StatusCode;
use serde_json::json;

use super::Call;
use super::target::Target;
use crate::authorization::{Mode, defaults};
use crate::error::Result;
use crate::kinds::rbac::GROUP;
use crate::server::Server;

const RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(10));
/// Enough to share syncs. The heap would keep what a larger burst took.
const AT_ONCE: usize = 64;

/// A start that finds them whole writes nothing.
pub async fn restore_default_roles(server: &Arc<Server>) -> Result<()> {
    if !server.authorizer.uses(Mode::Rbac) {
        return Ok(());
    }
    match restore_all(server).await {
        // The server must start on a full disk, since deleting objects is a way to mend that.
        Err(error) if error.code == StatusCode::INSUFFICIENT_STORAGE => {
            tracing::warn!("cannot restore the default roles, and will try again: {error}");
            tokio::spawn(keep_trying(server.clone()));
            Ok(())
        }
        outcome => outcome,
    }
}

async fn keep_trying(server: Arc<Server>) {
    let mut backoff = RETRY;
    while restore_all(&server).await.is_err() {
        backoff.wait().await;
    }
    tracing::info!("restored the default roles");
}

async fn restore_all(server: &Arc<Server>) -> Result<()> {
    let roles = defaults::all().into_iter().map(|(plural, json)| (GROUP, plural, json));
    // A controller would create its own when it first writes, but could not on a full disk that it is to clear.
    let accounts = defaults::controller_accounts().map(|name| {
        ("", "serviceaccounts", json!({"metadata": {"namespace": "kube-system", "name": name}}).to_string())
    });
    let writes = roles.chain(accounts).map(|(group, plural, json)| restore(server, group, plural, json).boxed());
    let writes: Box<dyn Iterator<Item = _> + Send> = Box::new(writes);
    stream::iter(writes).buffer_unordered(AT_ONCE).try_collect().await
}

async fn restore(server: &Arc<Server>, group: &str, plural: &str, json: String) -> Result<()> {
    let mut target = Target::parse(&server.registry, (group, "v1"), &[plural])?;
    let wanted = target.resource.kind.strategy.decode(serde_json::from_str(&json).unwrap_or_default())?;
    target.namespace = wanted.meta().namespace.clone().unwrap_or_default();
    target.name = wanted.meta().name.clone().unwrap_or_default();
    let call = Call::by_the_server(server, target)?;
    match server.store.get(&call.key()) {
        None => call.insert(wanted).await.map(drop),
        Some(current) => {
            let mut stored = call.target.resource.storage.load(current.json())?;
            let is_mended = defaults::restore(&mut *stored, &*wanted);
            if is_mended { call.commit_change(&current, &*stored).await.map(drop) } else { Ok(()) }
        }
    }
}
