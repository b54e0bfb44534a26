//! What the parts of a supervisor share, above all the state that it publishes.

use coracle_proto::supervisor::{self as proto, Component, WatchResponse};
use rustix::process::Signal;
use tokio::sync::{Notify, watch};

use super::reaper::Reaper;
use super::site::Site;
use crate::cluster::lock::RunLock;
use crate::cluster::{Folder, Node};

pub struct Shared {
    pub folder: Folder,
    pub lock: RunLock,
    pub reaper: Reaper,
    pub site: Site,
    pub state: watch::Sender<WatchResponse>,
    /// Wakes the gateway.
    pub invited: Notify,
}

impl Shared {
    pub fn component(&self, name: &str) -> Option<Component> {
        self.state.borrow().component(name).cloned()
    }

    pub fn components_of(&self, node: Node) -> Vec<Component> {
        let node = Some(node.to_string());
        self.state.borrow().components.iter().filter(|component| component.node == node).cloned().collect()
    }

    pub fn update_component(&self, name: &str, change: impl FnOnce(&mut Component)) {
        self.state.send_modify(|state| {
            if let Some(component) = state.components.iter_mut().find(|component| component.name == name) {
                change(component);
            }
        });
    }

    pub fn update_node(&self, node: Node, change: impl FnOnce(&mut proto::Node)) {
        let name = node.to_string();
        self.state.send_modify(|state| {
            if let Some(node) = state.nodes.iter_mut().find(|node| node.name == name) {
                change(node);
            }
        });
    }

    /// Resolves once the component is as `wanted`, or is no longer listed.
    pub async fn until(&self, name: &str, wanted: impl Fn(&WatchResponse, &Component) -> bool) {
        let holds = |state: &WatchResponse| state.component(name).is_none_or(|component| wanted(state, component));
        // It fails only without a sender, and we hold one.
        self.state.subscribe().wait_for(holds).await.ok();
    }

    /// Does nothing to a component that has no process.
    pub fn signal(&self, component: &Component, signal: Signal) {
        if let Some(pid) = component.pid {
            self.reaper.signal(pid, signal);
        }
    }

    /// A simulated node is a process whose pods run nothing, so freezing it is what cuts it off.
    pub fn is_frozen(&self, state: &WatchResponse, component: &Component) -> bool {
        let is_simulated = matches!(self.site, Site::Loopback);
        component.paused || is_simulated && state.node_of(component).is_some_and(|node| node.partitioned)
    }
}
