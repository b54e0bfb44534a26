//! The server's own work on CustomResourceDefinitions: it grants their names, and empties those that are deleted.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use coracle_component::backoff::Backoff;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::StatusCode;

use super::Call;
use super::target::Target;
use crate::custom::Family;
use crate::error::{ApiError, Result};
use crate::kinds::definition::{self, CLEANUP, Definition};
use crate::kinds::zero::{Items, Text};
use crate::kinds::{Object, Part, Subresource};
use crate::registry::Resource;
use crate::server::Server;
use crate::store::{Filter, Key, Premise, Revision, Stored};

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(30);
const FAILED: &str = "InstanceDeletionFailed";

/// Brings every status up to date. It follows each write to a definition, before the client has its answer, so that a
/// new resource can be used at once.
pub fn tend_definitions(server: Arc<Server>) -> BoxFuture<'static, ()> {
    async move {
        loop {
            let _alone = server.naming.lock().await;
            let Some(name) = server.registry.catalog(&server.store).next_pending() else { return };
            if let Err(error) = tend(&server, &name).await {
                tracing::warn!(%error, "cannot update the status of the definition of {name}; will try again");
                tokio::spawn(persist(server.clone(), name));
            }
        }
    }
    .boxed()
}

/// Stands in for an apiserver that stopped before it had tended a definition. Runs until dropped.
pub async fn tend_others_definitions(server: &Arc<Server>) {
    while server.store.is_shared() {
        let (_, mut changes) = server.store.watch_from_now(definition::RESOURCE, Filter::default());
        tend_definitions(server.clone()).await;
        changes.next().await;
    }
    std::future::pending().await
}

async fn persist(server: Arc<Server>, name: String) {
    let mut backoff = Backoff::new(FIRST_RETRY, LAST_RETRY);
    loop {
        backoff.wait().await;
        let _alone = server.naming.lock().await;
        if tend(&server, &name).await.is_ok() {
            return;
        }
    }
}

async fn tend(server: &Arc<Server>, name: &str) -> Result<()> {
    loop {
        match tend_once(server, name).await {
            Err(error) if error.is_outdated => {}
            outcome => return outcome,
        }
    }
}

async fn tend_once(server: &Arc<Server>, name: &str) -> Result<()> {
    let (group, since) = (name.split_once('.').unwrap_or_default().1, server.store.revision());
    let taken = server.registry.catalog(&server.store).taken(group);
    let update = |definition: &mut Definition| {
        definition.status = definition.next_status(&taken);
        if definition.metadata.deletion_timestamp.is_some()
            && definition.metadata.finalizers.items().iter().any(|it| it == CLEANUP)
            && !definition.status.conditions.items().iter().any(|it| it.reason.text() == FAILED)
        {
            definition.status.set(
                "Terminating",
                true,
                "InstanceDeletionInProgress",
                "CustomResource deletion is in progress",
            );
        }
    };
    change(server, name, Some((group, since)), update).await?;

    let catalog = server.registry.catalog(&server.store);
    if let Some(entry) =
        catalog.entry(name).filter(|it| it.is_terminating && !it.family.is_being_emptied.swap(true, Relaxed))
    {
        tokio::spawn(clean_up(server.clone(), entry.family.clone(), entry.stored.clone()));
    }
    Ok(())
}

/// Removes a definition's objects and then its finalizer. If the definition changes meanwhile, this begins anew.
async fn clean_up(server: Arc<Server>, family: Arc<Family>, resource: Arc<Resource>) {
    let mut backoff = Backoff::new(FIRST_RETRY, LAST_RETRY);
    loop {
        let Some(emptied) = family.retired.run_until_cancelled(empty(&server, &resource)).await else { return };
        let release = |definition: &mut Definition| {
            if definition.metadata.uid.text() == family.uid {
                definition.metadata.finalizers.get_or_insert_default().retain(|name| name != CLEANUP);
                definition.status.set("Terminating", false, "InstanceDeletionCompleted", "removed all instances");
            }
        };
        let outcome = match emptied {
            Ok(()) => change(&server, &family.name, None, release).await,
            failure => failure,
        };
        let Err(error) = outcome else { return tend_definitions(server).await };
        tracing::warn!(%error, "cannot remove the {} of a deleted definition; will try again", family.name);
        let explain = |definition: &mut Definition| {
            if definition.metadata.uid.text() == family.uid {
                definition.status.set("Terminating", true, FAILED, &format!("could not issue all deletes: {error}"));
            }
        };
        if let Err(error) = change(&server, &family.name, None, explain).await {
            tracing::warn!(%error, "cannot update the status of the definition of {}", family.name);
        }
        backoff.wait().await;
    }
}

/// Deletes every object, and waits for their finalizers.
async fn empty(server: &Arc<Server>, resource: &Arc<Resource>) -> Result<()> {
    let name = &resource.storage.name;
    // A definition may take the name of a built-in resource, but not its objects.
    if server.registry.is_built_in(name) {
        return Ok(());
    }
    let target =
        Target { resource: resource.clone(), namespace: String::new(), name: String::new(), subresource: None };
    let (objects, mut changes) = server.store.watch_from_now(name, Filter::default());
    let keys: Vec<Key> = objects.select(&Filter::default(), None).map(|object| object.key.clone()).collect();
    drop(objects);
    Call::by_the_server(server, target)?.delete_each(keys, &Default::default()).await?;
    while server.store.snapshot(name).count() > 0 {
        changes.next().await.ok_or_else(|| ApiError::internal("the watch fell behind"))?;
    }
    Ok(())
}

/// Changes a definition's status or finalizers, unless it is gone. An `edit` that grants names comes with their group,
/// and the revision at which they were free.
async fn change(
    server: &Arc<Server>,
    name: &str,
    naming: Option<(&str, Revision)>,
    edit: impl Fn(&mut Definition),
) -> Result<()> {
    let path = ["customresourcedefinitions", name, Subresource::Status.name()];
    let call = Call::by_the_server(server, Target::parse(&server.registry, ("apiextensions.k8s.io", "v1"), &path)?)?;
    let edited = |_: &Stored, old: &dyn Object| {
        if let Some((group, since)) = naming {
            call.presume(|| Premise::Unrivalled { family: "definitions", topic: group.to_owned(), since });
        }
        let mut object = old.boxed_clone();
        object.downcast_mut().into_iter().for_each(&edit);
        Ok(object)
    };
    let _turn = server.store.turn(&Key::new(definition::RESOURCE, "", name)).await;
    match call.rewrite(Part::Status, edited).await {
        Err(error) if error.code != StatusCode::NOT_FOUND => Err(error),
        _ => Ok(()),
    }
}
