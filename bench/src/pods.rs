//! From a request to pods that are Ready.

use std::time::Duration;

use anyhow::Result;
use coracle_api::ObjectExt;
use coracle_component::client::Filter;
use http::Method;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;
use tokio::time::sleep;

use crate::figure;
use crate::manifests::{self, PodOutline};
use crate::site::{Change, Site};

const REPLACEMENTS: usize = 9;
/// Lets the last pod finish stopping, so that each replacement has the cluster to itself.
const REST: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 30)]
    pods: usize,
    /// Have it on the nodes already, or its pull is measured too
    #[arg(long, default_value = "nginx:1.14.2")]
    image: String,
}

pub async fn run(site: &Site, Options { pods, image }: &Options) -> Result<()> {
    let serving = |it: Change<PodOutline>| it.object.is_serving().then_some(it.object.metadata.name);
    let web = manifests::deployment("web", *pods, json!({"containers": [{"name": "web", "image": image}]}));
    let took = site.time_until::<Pod, _>(site.create::<Deployment>(&web), *pods, serving).await?;
    figure::time(format!("start {pods} pods"), took);

    let mut gaps = Vec::new();
    for victim in site.client.list::<Pod>(&Filter::namespace(&site.namespace)).await?.items.iter().take(REPLACEMENTS) {
        sleep(REST).await;
        let delete = site.call(Method::DELETE, site.path::<Pod>(victim.name()));
        gaps.push(site.time_until::<Pod, _>(delete, 1, serving).await?);
    }
    figure::time("replace a deleted pod", figure::percentile(&mut gaps, 50));
    Ok(())
}
