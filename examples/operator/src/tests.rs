//! Each test has a cluster of its own, with the controllers and the garbage collector of a real one.

use coracle_testkit::{ApiFault, Builder, Cluster};
use k8s_openapi::api::core::v1::Pod;

use super::*;
use crate::site::SiteSpec;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Starts the cluster and the operator, which both end with the test.
async fn start(builder: Builder) -> Outcome<(Cluster, Api<Site>)> {
    let cluster = builder.nodes(1).crds("crd.yaml").start().await?;
    tokio::spawn(run(cluster.client_named("site-operator")?));
    let sites = Api::default_namespaced(cluster.client());
    Ok((cluster, sites))
}

async fn eventually(holds: impl AsyncFn() -> kube::Result<bool>) -> Outcome {
    let look = async {
        while !holds().await.unwrap_or(false) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    Ok(tokio::time::timeout(Duration::from_secs(120), look).await?)
}

async fn create(sites: &Api<Site>) -> kube::Result<Site> {
    sites.create(&Default::default(), &Site::new("hello", SiteSpec { text: "Hello".into(), replicas: 2 })).await
}

async fn until_available(sites: &Api<Site>, count: i32) -> Outcome {
    eventually(async || Ok(sites.get("hello").await?.status.is_some_and(|status| status.available == count))).await
}

async fn directory(cluster: &Cluster) -> Outcome<Vec<String>> {
    let map = Api::<ConfigMap>::default_namespaced(cluster.client()).get("directory").await?;
    Ok(map.data.unwrap_or_default().into_keys().collect())
}

#[tokio::test]
async fn a_site_becomes_available_and_takes_everything_with_it() -> Outcome {
    let (cluster, sites) = start(Cluster::builder()).await?;
    create(&sites).await?;
    until_available(&sites, 2).await?;
    assert_eq!(directory(&cluster).await?, ["hello"]);

    sites.delete("hello", &Default::default()).await?;
    let pods = Api::<Pod>::default_namespaced(cluster.client());
    eventually(async || Ok(pods.list(&Default::default()).await?.items.is_empty())).await?;
    assert!(sites.get_opt("hello").await?.is_none() && directory(&cluster).await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_site_stays_until_it_is_out_of_the_directory() -> Outcome {
    let (cluster, sites) = start(Cluster::builder().without_controller("garbagecollector")).await?;
    create(&sites).await?;
    until_available(&sites, 2).await?;
    let fault =
        cluster.inject(ApiFault::error(500).client("agent:site-operator").verb("patch").kind("configmaps")).await?;
    sites.delete("hello", &Default::default()).await?;
    eventually(async || Ok(fault.hits().await.is_ok_and(|hits| hits >= 2))).await?;
    assert_eq!(sites.get("hello").await?.finalizers(), [FINALIZER]);

    fault.clear().await?;
    eventually(async || Ok(sites.get_opt("hello").await?.is_none())).await?;
    assert!(directory(&cluster).await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn the_status_counts_only_servers_that_run() -> Outcome {
    let (cluster, sites) = start(Cluster::builder()).await?;
    cluster.kill("scheduler", Duration::from_secs(3600)).await?;
    create(&sites).await?;
    until_available(&sites, 0).await?;
    cluster.lift().await?;
    until_available(&sites, 2).await
}
