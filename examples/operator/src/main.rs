//! An operator that serves the text of each Site.
//!
//! A Site owns a ConfigMap and a Deployment, which the garbage collector deletes with it. It is also listed in the
//! ConfigMap `directory`, which it does not own, so a finalizer sees to that.

mod site;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use kube::runtime::controller::{Action, Controller};
use kube::runtime::finalizer::{self, Event, finalizer};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use site::Site;

const FINALIZER: &str = "example.com/directory";
const RETRY: Duration = Duration::from_millis(200);

#[tokio::main]
async fn main() -> kube::Result<()> {
    run(Client::try_default().await?).await;
    Ok(())
}

/// Looks after the Sites in the client's namespace.
async fn run(client: Client) {
    Controller::new(Api::<Site>::default_namespaced(client.clone()), Default::default())
        .owns(Api::<Deployment>::default_namespaced(client.clone()), Default::default())
        .owns(Api::<ConfigMap>::default_namespaced(client.clone()), Default::default())
        .run(reconcile, |_, _, _| Action::requeue(RETRY), Arc::new(client))
        .for_each(async |outcome| outcome.err().into_iter().for_each(|error| eprintln!("{error}")))
        .await;
}

async fn reconcile(site: Arc<Site>, client: Arc<Client>) -> Result<Action, finalizer::Error<kube::Error>> {
    let sites = Api::default_namespaced(Client::clone(&client));
    finalizer(&sites, FINALIZER, site, async |event| {
        match event {
            Event::Apply(site) => serve(&site, &sites, &client).await?,
            Event::Cleanup(site) => list(&site, false, &client).await?,
        }
        Ok(Action::await_change())
    })
    .await
}

async fn serve(site: &Site, sites: &Api<Site>, client: &Client) -> kube::Result<()> {
    let (name, applying) = (site.name_any(), PatchParams::apply("site-operator").force());
    Api::<ConfigMap>::default_namespaced(client.clone()).patch(&name, &applying, &Patch::Apply(site.page())).await?;
    let deployments = Api::<Deployment>::default_namespaced(client.clone());
    let deployment = deployments.patch(&name, &applying, &Patch::Apply(site.servers())).await?;
    list(site, true, client).await?;
    let available = deployment.status.and_then(|status| status.available_replicas).unwrap_or(0);
    let status = Patch::Merge(json!({"status": {"available": available}}));
    sites.patch_status(&name, &PatchParams::default(), &status).await.map(drop)
}

/// Each Site applies as a manager of its own, so it adds and removes its entry alone.
async fn list(site: &Site, is_listed: bool, client: &Client) -> kube::Result<()> {
    let name = site.name_any();
    let data = if is_listed { json!({&name: "served"}) } else { json!({}) };
    let entry =
        Patch::Apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "directory"}, "data": data}));
    let maps = Api::<ConfigMap>::default_namespaced(client.clone());
    maps.patch("directory", &PatchParams::apply(&format!("site-{name}")), &entry).await.map(drop)
}
