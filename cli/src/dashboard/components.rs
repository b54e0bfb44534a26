//! Keeps a card for each component, from what its supervisor says of it and what it says of its own health.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use coracle_component::backoff::Backoff;
use futures::future::join_all;
use serde::Serialize;
use serde_json::json;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::Machinery;
use super::board::Board;
use crate::cluster::Folder;
use crate::container::Service;
use crate::health;
use crate::supervisor::Remote;
use crate::target::{self, Component, Compose, NodeState, Target};

/// Docker is asked again this often, and only while something is wrong.
const ASK_DOCKER_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Health {
    Serving,
    /// Running, but not serving yet or any more.
    Unhealthy,
    Restarting,
    Killed,
    Paused,
    Partitioned,
    /// Its node or its container is off, or the whole cluster is.
    Stopped,
}

/// A component as its supervisor sees it.
#[derive(Clone, PartialEq)]
struct Sighting {
    /// Where to ask for its health, or else why there is no need.
    address: Result<String, Health>,
    restarts: u32,
    last_exit: Option<String>,
}

impl Sighting {
    fn of(component: Component, nodes: &[NodeState]) -> (String, Self) {
        let own = Service::of_component(&component.name).and_then(Service::node);
        let node = nodes.iter().find(|state| Some(state.node) == own);
        let address = match node {
            Some(node) if node.stopped => Err(Health::Stopped),
            _ if component.held_down => Err(Health::Killed),
            _ if component.paused => Err(Health::Paused),
            _ if component.partitioned => Err(Health::Partitioned),
            Some(node) if node.partitioned => Err(Health::Partitioned),
            _ => component.health_address.ok_or(Health::Restarting),
        };
        (component.name, Self { address, restarts: component.restarts, last_exit: component.last_exit })
    }

    fn stopped(name: String) -> (String, Self) {
        (name, Self { address: Err(Health::Stopped), restarts: 0, last_exit: None })
    }
}

pub async fn follow(machinery: &Machinery, board: &Board) -> Infallible {
    match machinery {
        Machinery::Supervised(cluster) => follow_supervisor(&cluster.folder, None, board).await,
        Machinery::Compose(cluster) => follow_docker(cluster, board).await,
        Machinery::Containers(all) => {
            join_all(all.iter().map(|(service, folder)| follow_supervisor(folder, Some(*service), board))).await;
            std::future::pending().await
        }
        Machinery::Foreign => std::future::pending().await,
    }
}

async fn follow_supervisor(folder: &Folder, container: Option<Service>, board: &Board) -> Infallible {
    let (mut roster, mut backoff) = (Roster::new(board), Backoff::reconnecting());
    roster.show(container.into_iter().flat_map(Service::components).map(Sighting::stopped));
    loop {
        if let Ok(Some(Remote { state, mut changes, .. })) = Remote::connect(folder).await {
            let mut next = Some(state);
            while let Some(state) = next {
                let nodes: Vec<_> = state.nodes.iter().filter_map(|node| target::node_state(node).ok()).collect();
                roster.show(state.components.into_iter().map(target::component).map(|mut component| {
                    // A container's component listens on all addresses, and Docker resolves the service's name.
                    if let (Some(service), Some(address)) = (container, &mut component.health_address) {
                        *address = format!("{service}:{}", address.rsplit(':').next().unwrap_or_default());
                    }
                    Sighting::of(component, &nodes)
                }));
                next = changes.message().await.ok().flatten();
            }
        }
        roster.show_all_stopped();
        backoff.wait().await;
    }
}

async fn follow_docker(cluster: &Compose, board: &Board) -> Infallible {
    let mut roster = Roster::new(board);
    loop {
        match cluster.overview().await {
            Ok(overview) => roster.show(overview.components.into_iter().map(|it| Sighting::of(it, &overview.nodes))),
            Err(_) => roster.show_all_stopped(),
        }
        if !roster.shown.is_empty() && roster.shown.values().all(|(sighting, _)| sighting.address.is_ok()) {
            roster.lost_touch.notified().await;
        }
        tokio::time::sleep(ASK_DOCKER_AFTER).await;
    }
}

/// One supervisor's components, each with the task that keeps its card.
struct Roster {
    board: Board,
    shown: HashMap<String, (Sighting, AbortOnDropHandle<Infallible>)>,
    lost_touch: Arc<Notify>,
}

impl Roster {
    fn new(board: &Board) -> Self {
        Self { board: board.clone(), shown: HashMap::new(), lost_touch: Arc::default() }
    }

    fn show(&mut self, sightings: impl Iterator<Item = (String, Sighting)>) {
        let mut before = std::mem::take(&mut self.shown);
        for (name, sighting) in sightings {
            let task = before.remove(&name).filter(|(old, _)| *old == sighting).map(|(_, task)| task);
            let task = task.unwrap_or_else(|| {
                let keep = keep_card(self.board.clone(), name.clone(), sighting.clone(), self.lost_touch.clone());
                AbortOnDropHandle::new(tokio::spawn(keep))
            });
            self.shown.insert(name, (sighting, task));
        }
        before.into_keys().for_each(|name| self.board.remove(&id(&name)));
    }

    fn show_all_stopped(&mut self) {
        let names: Vec<_> = self.shown.keys().cloned().collect();
        self.show(names.into_iter().map(Sighting::stopped));
    }
}

async fn keep_card(board: Board, name: String, sighting: Sighting, lost_touch: Arc<Notify>) -> Infallible {
    let Sighting { address, restarts, last_exit } = &sighting;
    let put = |health: Health| {
        board.put(&id(&name), json!({"name": name, "health": health, "restarts": restarts, "lastExit": last_exit}));
    };
    let address = match address {
        Ok(address) => address,
        Err(health) => {
            put(*health);
            return std::future::pending().await;
        }
    };
    let mut backoff = Backoff::reconnecting();
    loop {
        // Why the watch ended adds nothing: the supervisor is about to say what became of the process.
        health::follow(address, |serves| put(if serves { Health::Serving } else { Health::Unhealthy })).await.ok();
        put(Health::Unhealthy);
        lost_touch.notify_one();
        backoff.wait().await;
    }
}

fn id(name: &str) -> String {
    format!("component:{name}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_explains_a_component_that_cannot_be_asked() {
        let node = |name: &str, stopped, partitioned| NodeState { node: name.parse().unwrap(), stopped, partitioned };
        let nodes = [node("node-1", false, false), node("node-2", true, false), node("node-3", false, true)];
        let listening =
            |name: &str| Component { name: name.into(), health_address: Some("a".into()), ..Component::default() };
        for (component, expected) in [
            (listening("kubelet/node-1"), Ok("a".into())),
            (listening("kubelet/node-2"), Err(Health::Stopped)),
            (listening("proxy/node-3"), Err(Health::Partitioned)),
            (Component { paused: true, ..listening("scheduler") }, Err(Health::Paused)),
            (Component { held_down: true, ..Component::default() }, Err(Health::Killed)),
            (Component::default(), Err(Health::Restarting)),
        ] {
            assert_eq!(Sighting::of(component, &nodes).1.address, expected);
        }
    }
}
