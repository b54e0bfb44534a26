//! Looks at the whole cluster: at what its nodes hold during a run, and at everything once the faults have stopped.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result};
use coracle_kubelet::oci::Holdings;
use futures::future::try_join_all;
use tokio::time::{Instant, sleep};

use super::check;
use super::history::{Ending, Holding, Inventory};
use super::object::Kind;
use super::recorder::Recorder;
use super::watchers::Watchers;
use crate::cluster::Node;
use crate::target::Target;

const SAMPLE_PERIOD: Duration = Duration::from_secs(2);
const LOOK_PERIOD: Duration = Duration::from_millis(500);
const TIME_TO_CATCH_UP: Duration = Duration::from_secs(30);

pub struct Surveyor<'a> {
    pub target: &'a dyn Target,
    pub recorder: &'a Recorder,
    /// None if they are simulated.
    pub real_nodes: &'a [Node],
}

impl Surveyor<'_> {
    /// Records which pods' containers run where.
    pub async fn sample(&self) -> Infallible {
        loop {
            sleep(SAMPLE_PERIOD).await;
            for node in self.real_nodes {
                // A node may lose its power half way through. At the end, every node has to answer.
                if let Ok(mut inventory) = self.inventory(*node).await {
                    inventory.holdings.retain(|holding| holding.running.is_some());
                    self.recorder.history_mut().inventories.push(inventory);
                }
            }
        }
    }

    /// Looks until the cluster has settled and stayed so, or else for as long as `patience`, and records the ending.
    pub async fn settle(&self, watchers: &Watchers<'_>, patience: Duration) -> Result<()> {
        let deadline = Instant::now() + patience;
        let mut previous = self.look().await;
        let ending = loop {
            sleep(LOOK_PERIOD).await;
            let look = self.look().await;
            let is_at_rest = matches!((&previous, &look), (Ok(previous), Ok(look))
                if previous.objects().eq(look.objects()) && check::is_settled(&self.recorder.history(), look));
            if is_at_rest || Instant::now() > deadline {
                break look.context("the cluster did not recover")?;
            }
            previous = look;
        };
        let deadline = Instant::now() + TIME_TO_CATCH_UP;
        while !watchers.have_reached(&ending) && Instant::now() < deadline {
            sleep(LOOK_PERIOD).await;
        }
        self.recorder.history_mut().ending = Some(ending);
        Ok(())
    }

    async fn look(&self) -> Result<Ending> {
        let recorder = self.recorder;
        let listings = try_join_all(Kind::ALL.map(|kind| recorder.list(kind, &recorder.namespace))).await?;
        let inventories = try_join_all(self.real_nodes.iter().map(|node| self.inventory(*node))).await?;
        // Last, so that a pod that somebody else has just started does not look like a leak.
        let all_pods = recorder.list(Kind::Pod, "").await?.objects;
        Ok(Ending { listings, all_pods, inventories })
    }

    async fn inventory(&self, node: Node) -> Result<Inventory> {
        let held = self.target.holdings(node).await.with_context(|| format!("cannot see what {node} holds"))?;
        let Holdings { pods, containers, mounts, cgroups, addresses } = held;
        let idle = |description, pod| Holding { description, pod, running: None };
        let mut holdings = Vec::from_iter(containers.into_iter().map(|container| Holding {
            description: format!("the container {}", container.id),
            pod: Some(container.pod_uid),
            running: Some(container.name),
        }));
        holdings.extend(pods.into_iter().map(|uid| idle("a pod's folder".to_owned(), Some(uid))));
        holdings.extend(mounts.into_iter().map(|it| idle(format!("the mount {}", it.item.display()), it.pod_uid)));
        holdings.extend(cgroups.into_iter().map(|it| idle(format!("the cgroup {}", it.item), it.pod_uid)));
        holdings.extend(addresses.into_iter().map(|it| idle(format!("the address {}", it.item), it.pod_uid)));
        Ok(Inventory { node: node.to_string(), holdings })
    }
}
