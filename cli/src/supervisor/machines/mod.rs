//! A running cluster's control plane and nodes, and the changes that can be made to them.

mod remote_nodes;

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use coracle_component::private_file;
use coracle_proto::supervisor::{self as proto, WatchResponse};
use futures::future::join_all;
use rustix::process::Signal;
use tokio::sync::watch;
use tracing::info;

use super::faults::Faults;
use super::keeper::{Keeper, Kept};
use super::launch::{self, Launch, Layout};
use super::shared::Shared;
use crate::cluster::credentials::Credentials;
use crate::cluster::{KubeletFlags, Node, Settings, leftovers};
use crate::container::Service;
use crate::network::Namespace;

pub struct Machines {
    pub faults: Faults,
    shared: Arc<Shared>,
    settings: Settings,
    /// None in a container or on a machine that has joined, which get theirs from elsewhere.
    credentials: Option<Credentials>,
    apiserver: Option<Kept>,
    /// The controller-manager and the scheduler, or whatever a container runs.
    others: Vec<Kept>,
    /// The components of each node that has power.
    nodes: HashMap<Node, Vec<Kept>>,
}

impl Machines {
    pub async fn start(shared: Arc<Shared>, settings: Settings) -> Result<Self> {
        let mut machines = Self::new(shared, settings);
        if machines.settings.joined.is_none() {
            machines.start_control_plane().await?;
        }
        for node in machines.settings.nodes.clone() {
            machines.list(node);
            if !machines.settings.stopped_nodes.contains(&node) {
                machines.power_on(node).await?;
            }
        }
        for (node, remote) in machines.settings.remote_nodes.clone() {
            machines.shared.invited.notify_one();
            if let Some(machine) = remote.address {
                machines.open_tunnel(node, machine).await?;
            }
        }
        Ok(machines)
    }

    fn new(shared: Arc<Shared>, settings: Settings) -> Self {
        let faults = Faults::new(shared.clone());
        Self { faults, shared, settings, credentials: None, apiserver: None, others: Vec::new(), nodes: HashMap::new() }
    }

    async fn start_control_plane(&mut self) -> Result<()> {
        let (shared, layout) = (&self.shared, Layout::new(&self.shared, &self.settings));
        let lifetime = self.settings.tuning.certificate_lifetime();
        let credentials = Credentials::open(&shared.folder, self.settings.api_port, layout.host_address(), lifetime)?;
        credentials.issue_for_administrator(&shared.folder.kubeconfig())?;
        self.credentials = Some(credentials);
        self.renew_certificates().await?;
        self.apiserver = Some(Keeper::new(layout.apiserver(), shared.clone()).start_after(async {}));
        self.others = [layout.controller_manager(), layout.scheduler()].map(|it| start_client(shared, it)).into();
        Ok(())
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Starts one service at once, since its apiserver is out of sight.
    pub fn start_service(shared: Arc<Shared>, settings: Settings, service: Service) -> Self {
        let listed = service.node().map(|node| proto::Node {
            name: node.to_string(),
            network_namespace: Some(format!("/proc/{}/ns/net", std::process::id())),
            ..proto::Node::default()
        });
        shared.state.send_modify(|state| state.nodes.extend(listed));
        let start = |launch| Keeper::new(launch, shared.clone()).start_after(async {});
        let others = Layout::new(&shared, &settings).service(service).into_iter().map(start).collect();
        Self { others, ..Self::new(shared, settings) }
    }

    /// Stops every component in order, and leaves nothing of the nodes but their folders.
    pub async fn stop(&mut self) -> Result<()> {
        let clients = self.others.drain(..).chain(self.nodes.drain().flat_map(|(_, components)| components));
        join_all(clients.map(Kept::stop)).await;
        let apiserver = join_all(self.apiserver.take().map(Kept::stop));
        tokio::join!(apiserver, leftovers::sweep(&self.shared.folder, &self.settings, &self.shared.lock)).1
    }

    /// A node without power gets its own when it starts.
    pub async fn renew_certificates(&self) -> Result<()> {
        let (Some(credentials), layout) = (&self.credentials, Layout::new(&self.shared, &self.settings)) else {
            return Ok(());
        };
        let aliases = match self.settings.listen {
            None => Vec::new(),
            listen => Namespace::current()?.addresses_behind(listen).await?,
        };
        credentials.issue_for_control_plane(Ipv4Addr::LOCALHOST, &aliases)?;
        self.nodes.keys().try_for_each(|&node| credentials.issue_for_node(node, layout.node_address(node)))
    }

    /// Adds and starts the `wanted` node, or the first that is free.
    pub async fn add_node(&mut self, wanted: Option<Node>, flags: KubeletFlags) -> Result<Node> {
        let node = self.choose_name(wanted)?;
        ensure!(!self.settings.remote_nodes.contains_key(&node), "{node} is another machine's");
        flags.or(&self.settings.tuning.kubelet_flags).check()?;
        self.change_settings(|settings| {
            settings.nodes.push(node);
            settings.node_flags.extend((!flags.is_empty()).then_some((node, flags)));
            settings.stopped_nodes.insert(node);
        })?;
        self.list(node);
        self.start_node(node).await.map(|()| node)
    }

    fn choose_name(&self, wanted: Option<Node>) -> Result<Node> {
        self.check_outside_container()?;
        self.settings.check_not_joined()?;
        let node = wanted.or_else(|| self.settings.free_nodes().next());
        let node = node.with_context(|| format!("a cluster has at most {} nodes", Node::LIMIT))?;
        ensure!(!self.settings.nodes.contains(&node), "the cluster already has {node}");
        Ok(node)
    }

    pub async fn start_node(&mut self, node: Node) -> Result<()> {
        self.check_known(node)?;
        if !self.nodes.contains_key(&node) {
            info!("starting {node}");
            self.power_on(node).await?;
        }
        self.change_settings(|settings| settings.stopped_nodes.retain(|stopped| *stopped != node))
    }

    pub async fn stop_node(&mut self, node: Node) -> Result<()> {
        self.check_known(node)?;
        info!("cutting the power of {node}");
        self.change_settings(|settings| settings.stopped_nodes.extend([node]))?;
        self.faults.lift_from(node).await?;
        // The link goes first, since a machine without power does not close its connections.
        if let Some(network) = self.shared.site.network() {
            network.disconnect(node).await.with_context(|| format!("cannot disconnect {node}"))?;
        }
        self.shared.components_of(node).iter().for_each(|component| self.shared.signal(component, Signal::KILL));
        join_all(self.nodes.remove(&node).into_iter().flatten().map(Kept::stop)).await;
        self.shared.update_node(node, |node| (node.stopped, node.network_namespace) = (true, None));
        match self.shared.site.network() {
            Some(_) => leftovers::power_off(&self.shared.folder, node).await,
            None => Ok(()),
        }
    }

    pub async fn remove_node(&mut self, node: Node) -> Result<()> {
        if let Some(network) = self.shared.site.network().filter(|_| self.settings.remote_nodes.contains_key(&node)) {
            network.disconnect(node).await.with_context(|| format!("cannot disconnect {node}"))?;
            return self.change_settings(|settings| _ = settings.remote_nodes.remove(&node));
        }
        self.stop_node(node).await?;
        let (folder, components) = (self.shared.folder.clone(), self.shared.components_of(node));
        let names = components.into_iter().map(|component| component.name);
        tokio::task::spawn_blocking(move || leftovers::delete_files(&folder, node, names)).await??;
        self.change_settings(|settings| {
            settings.nodes.retain(|kept| *kept != node);
            settings.stopped_nodes.remove(&node);
            settings.node_flags.remove(&node);
        })?;
        let name = node.to_string();
        self.shared.state.send_modify(|state| {
            state.nodes.retain(|node| node.name != name);
            state.components.retain(|component| component.node.as_ref() != Some(&name));
        });
        Ok(())
    }

    /// Publishes the node and its components, as stopped.
    fn list(&self, node: Node) {
        let listed = proto::Node { name: node.to_string(), stopped: true, ..proto::Node::default() };
        self.shared.state.send_modify(|state| state.nodes.push(listed));
        for launch in Layout::new(&self.shared, &self.settings).node(node, None) {
            Keeper::list(&launch, &self.shared);
        }
    }

    async fn power_on(&mut self, node: Node) -> Result<()> {
        let layout = Layout::new(&self.shared, &self.settings);
        self.credentials
            .iter()
            .try_for_each(|credentials| credentials.issue_for_node(node, layout.node_address(node)))?;
        private_file::create_dir(&self.shared.folder.manifests(node))?;
        let namespace = match self.shared.site.network() {
            Some(network) => {
                let namespace = network.connect(node).await.with_context(|| format!("cannot connect {node}"))?;
                if let Some(joined) = self.settings.joined {
                    network.open_tunnel_from(&namespace, joined).await?;
                }
                Some(namespace)
            }
            None => None,
        };
        let path = namespace.as_ref().map(|namespace| namespace.path().display().to_string());
        self.shared.update_node(node, |node| (node.stopped, node.network_namespace) = (false, path));
        let launches = layout.node(node, namespace.map(Arc::new));
        self.nodes.insert(node, launches.into_iter().map(|launch| start_client(&self.shared, launch)).collect());
        Ok(())
    }

    fn check_outside_container(&self) -> Result<()> {
        ensure!(
            !self.shared.site.is_container(),
            "nodes cannot be changed from inside a container; use `docker compose`"
        );
        Ok(())
    }

    fn check_known(&self, node: Node) -> Result<()> {
        self.check_outside_container()?;
        if self.settings.remote_nodes.contains_key(&node) {
            bail!("{node} is another machine's; do that there");
        }
        ensure!(self.settings.nodes.contains(&node), "the cluster has no {node}");
        Ok(())
    }

    /// Nothing changes unless it could be saved.
    fn change_settings(&mut self, change: impl FnOnce(&mut Settings)) -> Result<()> {
        let mut settings = self.settings.clone();
        change(&mut settings);
        if settings != self.settings {
            settings.save(&self.shared.folder)?;
            self.settings = settings;
        }
        Ok(())
    }
}

fn start_client(shared: &Arc<Shared>, launch: Launch) -> Kept {
    Keeper::new(launch, shared.clone()).start_after(apiserver_serves(shared.state.subscribe()))
}

/// A client that started sooner would be refused, and lose time backing off. Another machine's is not waited for.
pub async fn apiserver_serves(mut changes: watch::Receiver<WatchResponse>) {
    loop {
        let Some(apiserver) = changes.borrow_and_update().component(launch::APISERVER).cloned() else { return };
        if let Some(address) = apiserver.health_address
            && crate::health::until_serving(&address).await.is_ok()
        {
            return;
        }
        if changes.changed().await.is_err() {
            return;
        }
    }
}
