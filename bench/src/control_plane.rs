//! The apiserver, the controllers and the scheduler, with no kubelet to wait for.

use std::time::{Duration, Instant};

use anyhow::Result;
use coracle_api::NodeExt;
use coracle_component::client::{Filter, Resource};
use coracle_component::informer::Informer;
use http::Method;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Node, Pod};
use serde_json::json;

use crate::manifests::{self, PodOutline};
use crate::site::{self, Change, NODE_LABEL, Site};
use crate::{figure, load};

const LISTS: usize = 9;

#[derive(clap::Args)]
pub struct Options {
    /// How many nodes to make up. A taint keeps other pods off them
    #[arg(long, default_value_t = 100)]
    nodes: usize,
    #[arg(long, default_value_t = 2000)]
    pods: usize,
    /// How long to get pods, and then to create them
    #[arg(long, default_value_t = 5)]
    seconds: u64,
}

pub async fn run(site: &Site, &Options { nodes, pods, seconds }: &Options) -> Result<()> {
    make_up_nodes(site, nodes, pods.div_ceil(nodes.max(1)).max(110)).await?;
    let spec = manifests::pod_spec(json!({
        "nodeSelector": {NODE_LABEL: site.namespace},
        "tolerations": [{"key": NODE_LABEL, "operator": "Exists"}],
        "terminationGracePeriodSeconds": 0,
    }));
    let many = manifests::deployment("many", pods, spec);
    let bound = |it: Change<PodOutline>| it.object.spec.node_name.map(|_| it.object.metadata.name);
    let took = site.time_until::<Pod, _>(site.create::<Deployment>(&many), pods, bound).await?;
    figure::time(format!("place {pods} pods on {nodes} nodes"), took);

    let mut lists = Vec::new();
    for _ in 0..LISTS {
        let began = Instant::now();
        site.call(Method::GET, site.collection::<Pod>()).await?;
        lists.push(began.elapsed());
    }
    figure::time(format!("list {pods} pods"), figure::percentile(&mut lists, 50));

    let deleted = |it: Change<PodOutline>| (it.kind == "DELETED").then_some(it.object.metadata.name);
    let delete = site.call(Method::DELETE, site.path::<Deployment>("many"));
    figure::time(format!("cascade-delete {pods} pods"), site.time_until::<Pod, _>(delete, pods, deleted).await?);

    let (period, spec) = (Duration::from_secs(seconds), manifests::pod_spec(json!({"schedulerName": "none"})));
    site.create::<Pod>(&json!({"metadata": {"name": "one"}, "spec": spec})).await?;
    figure::time(
        "get a pod",
        load::sustain(period, async |_| site.call(Method::GET, site.path::<Pod>("one")).await).await?,
    );
    let another = json!({"metadata": {"generateName": "p-"}, "spec": spec});
    figure::time("create a pod", load::sustain(period, async |_| site.create::<Pod>(&another).await).await?);
    Ok(())
}

async fn make_up_nodes(site: &Site, count: usize, pods_each: usize) -> Result<()> {
    let room = json!({"cpu": "64", "memory": "256Gi", "pods": pods_each.to_string()});
    let create = async |number| {
        let name = format!("{}-{number}", site.namespace);
        let node = json!({
            "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, NODE_LABEL: site.namespace}},
            "spec": {"taints": [{"key": NODE_LABEL, "effect": "NoSchedule"}]},
            "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
        });
        let path = Resource::of::<Node>().collection_path("");
        site.client.request(Method::POST, path).json(&node).send_ignoring_reply().await
    };
    load::each(0..count, create).await?;
    let own = Filter { labels: format!("{NODE_LABEL}={}", site.namespace), ..Filter::default() };
    let nodes = Informer::<Node>::start(&site.client, own);
    // A new node is tainted as not ready until a controller has looked at it.
    site::until(&nodes, "the nodes", || nodes.list().iter().all(|node| node.taints().len() == 1)).await
}
