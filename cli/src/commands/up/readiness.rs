//! Waits, by watching, until a cluster, or one of its nodes, can be used.

use std::cell::Cell;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use coracle_api::{Key, NodeExt, taint};
use coracle_component::client::{Client, Filter};
use coracle_component::informer::Informer;
use coracle_proto::supervisor::{Component, WatchResponse};
use futures::future::join_all;
use k8s_openapi::api::core::v1::{Node, ServiceAccount};
use tokio::sync::watch;

use crate::cluster::credentials::Identity;
use crate::cluster::log::Log;
use crate::cluster::{self, Folder, Joined, Settings};
use crate::health;
use crate::supervisor::Remote;

const PATIENCE: Duration = Duration::from_secs(120);

pub struct Readiness<'a> {
    folder: &'a Folder,
    settings: &'a Settings,
    /// The one node to wait for, if not the whole cluster.
    only: Option<cluster::Node>,
    /// Where each log ended before this start, so that an error quotes nothing older.
    log_sizes: Vec<(String, u64)>,
    /// For the message, should patience run out.
    awaited: Cell<String>,
}

impl<'a> Readiness<'a> {
    pub fn new(folder: &'a Folder, settings: &'a Settings) -> Result<Self> {
        let logs = Log::all(folder).context("cannot list the cluster's logs")?;
        let log_sizes = logs.iter().map(|log| (log.name.clone(), log.size())).collect();
        Ok(Self { folder, settings, only: None, log_sizes, awaited: Cell::default() })
    }

    pub fn of_node(self, node: cluster::Node) -> Self {
        Self { only: Some(node), ..self }
    }

    /// Fails as soon as a component ends for which `is_fatal` holds.
    pub async fn wait(&self, mut remote: Remote, is_fatal: impl Fn(&Component) -> bool) -> Result<()> {
        let state = watch::Sender::new(std::mem::take(&mut remote.state));
        let ready = async {
            // What the store says of a node is left over from last time until its kubelet is serving.
            self.components_serving(state.subscribe()).await?;
            self.objects_ready().await
        };
        tokio::select! {
            biased;
            Err(failure) = self.follow(remote, &state, is_fatal) => Err(failure),
            outcome = ready => outcome,
            () = tokio::time::sleep(PATIENCE) => {
                bail!("gave up waiting for {} after {PATIENCE:?}; see `coracle logs`", self.awaited.take())
            }
        }
    }

    async fn follow(
        &self,
        mut remote: Remote,
        state: &watch::Sender<WatchResponse>,
        is_fatal: impl Fn(&Component) -> bool,
    ) -> Result<Infallible> {
        loop {
            let (stopping, components) = (state.borrow().stopping, self.awaited_components(&state.borrow()));
            if stopping {
                bail!("the cluster was stopped before it was ready");
            }
            if let Some(Component { name, last_exit: Some(exit), .. }) = components.into_iter().find(&is_fatal) {
                let since = self.log_sizes.iter().find(|(log, _)| *log == name).map_or(0, |(_, size)| *size);
                bail!("{name} {exit} while starting{}", Log::of(self.folder, &name).last_words(since));
            }
            let next = remote.changes.message().await.ok().flatten();
            state.send_replace(next.context("the supervisor ended before the cluster was ready")?);
        }
    }

    async fn components_serving(&self, mut state: watch::Receiver<WatchResponse>) -> Result<()> {
        loop {
            let components = self.awaited_components(&state.borrow_and_update());
            tokio::select! {
                true = self.all_serving(&components) => return Ok(()),
                changed = state.changed() => changed?,
            }
        }
    }

    fn awaited_components(&self, state: &WatchResponse) -> Vec<Component> {
        let is_awaited = |component: &&Component| match self.only {
            Some(node) => component.node == Some(node.to_string()),
            None => state.node_of(component).is_none_or(|node| !node.stopped),
        };
        state.components.iter().filter(is_awaited).cloned().collect()
    }

    /// `false` if one of them is not listening, or stops doing so.
    async fn all_serving(&self, components: &[Component]) -> bool {
        let mut addresses = Vec::new();
        for component in components {
            self.awaited.set(component.name.clone());
            let Some(address) = &component.health_address else { return false };
            addresses.push(address);
        }
        self.awaited.set("every component to be healthy".to_owned());
        join_all(addresses.into_iter().map(|address| health::until_serving(address))).await.iter().all(Result::is_ok)
    }

    async fn objects_ready(&self) -> Result<()> {
        // A machine that has joined has only its kubelet's credentials, and those show it only its own node.
        let (kubeconfig, visible) = match self.settings.joined {
            Some(Joined { node, .. }) => (Identity::Kubelet(node).kubeconfig(self.folder), Filter::named(&node.key())),
            None => (self.folder.kubeconfig(), Filter::default()),
        };
        let client = Client::from_kubeconfig(&kubeconfig, "coracle").await?;
        // Nothing is waited for that a controller which was switched off would have to do.
        let runs = |controller| self.settings.tuning.runs_controller(controller);
        let needs_account = self.only.is_none() && self.settings.joined.is_none() && runs("serviceaccount");
        let accounts = needs_account.then(|| Informer::<ServiceAccount>::start(&client, Filter::namespace("default")));
        let awaited = self.only.map_or_else(|| self.settings.running_nodes().collect(), |node| vec![node]);
        if !awaited.is_empty() && runs("nodeipam") && runs("nodelifecycle") {
            self.awaited.set(self.only.map_or("every node".to_owned(), |node| node.to_string()) + " to be Ready");
            let nodes = Informer::<Node>::start(&client, visible);
            let is_ready = |node: &cluster::Node| nodes.get(&node.key()).is_some_and(|node| takes_pods(&node));
            nodes.until(|| awaited.iter().all(is_ready).then_some(())).await;
        }
        if let Some(accounts) = accounts {
            self.awaited.set("the default ServiceAccount".to_owned());
            accounts.until(|| accounts.get(&Key::new("default", "default"))).await;
        }
        Ok(())
    }
}

/// A cordon or a taint that the user has set is theirs to remove, and not waited for.
fn takes_pods(node: &Node) -> bool {
    node.is_ready() && !node.taints().iter().any(|held| [taint::NOT_READY, taint::UNREACHABLE].contains(&&*held.key))
}
