//! The faults in force, and when each ends.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use coracle_proto::supervisor::Component;
use rustix::process::Signal;
use tokio::time::Instant;
use tracing::{info, warn};

use super::shared::Shared;
use crate::cluster::Node;
use crate::container::Service;
use crate::target::Fault;

pub struct Faults {
    shared: Arc<Shared>,
    ends: HashMap<Condition, Instant>,
}

/// What lasts of a fault.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Condition {
    HeldDown(String),
    Paused(String),
    Partitioned(Service),
}

impl Faults {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, ends: HashMap::new() }
    }

    /// Returns when [`Self::expire`] is next due.
    pub async fn inflict(&mut self, fault: &Fault) -> Result<Instant> {
        let condition = match fault {
            Fault::Kill { component, .. } => Condition::HeldDown(self.victim(component)?.name),
            Fault::Pause { component, .. } => Condition::Paused(self.victim(component)?.name),
            Fault::Partition { machine, .. } => Condition::Partitioned(self.linked(*machine)?),
        };
        info!("{fault}");
        self.set(&condition, true).await?;
        if let Fault::Kill { component, .. } = fault {
            self.kill(component).await?;
        }
        let end = Instant::now() + fault.duration();
        self.ends.insert(condition, end);
        self.expire().await;
        Ok(end)
    }

    pub async fn expire(&mut self) {
        let now = Instant::now();
        if let Err(error) = self.lift(|_, end| end <= now).await {
            warn!("{error:#}");
        }
    }

    pub async fn lift_all(&mut self) -> Result<()> {
        self.lift(|_, _| true).await
    }

    /// Ends the faults of a node and of its components.
    pub async fn lift_from(&mut self, node: Node) -> Result<()> {
        let components = self.shared.components_of(node);
        self.lift(|condition, _| match condition {
            Condition::HeldDown(name) | Condition::Paused(name) => components.iter().any(|own| own.name == *name),
            Condition::Partitioned(victim) => *victim == Service::Node(node),
        })
        .await
    }

    /// One that cannot be lifted does not keep the others in force.
    async fn lift(&mut self, chosen: impl Fn(&Condition, Instant) -> bool) -> Result<()> {
        let lifted: Vec<_> = self.ends.extract_if(|condition, end| chosen(condition, *end)).collect();
        let mut outcome = Ok(());
        for (condition, _) in lifted {
            outcome = outcome.and(self.set(&condition, false).await);
        }
        outcome
    }

    /// The component must be held down, or its next process could be taken for this one.
    async fn kill(&mut self, name: &str) -> Result<()> {
        self.shared.signal(&self.victim(name)?, Signal::KILL);
        self.shared.until(name, |_, component| component.pid.is_none()).await;
        let pause = Condition::Paused(name.to_owned());
        self.lift(|condition, _| *condition == pause).await
    }

    async fn set(&self, condition: &Condition, holds: bool) -> Result<()> {
        let shared = &self.shared;
        match condition {
            Condition::HeldDown(name) => shared.update_component(name, |component| component.held_down = holds),
            Condition::Paused(name) => {
                shared.update_component(name, |component| component.paused = holds);
                shared.component(name).iter().for_each(|component| self.freeze_or_thaw(component));
            }
            Condition::Partitioned(machine) => {
                let changed = shared.site.set_partitioned(*machine, holds).await;
                changed.with_context(|| format!("cannot change the link of {machine}"))?;
                if let Some(node) = machine.node() {
                    shared.update_node(node, |node| node.partitioned = holds);
                    shared.components_of(node).iter().for_each(|component| self.freeze_or_thaw(component));
                } else {
                    shared.update_component(&machine.to_string(), |component| component.partitioned = holds);
                }
            }
        }
        Ok(())
    }

    fn freeze_or_thaw(&self, component: &Component) {
        let is_frozen = self.shared.is_frozen(&self.shared.state.borrow(), component);
        self.shared.signal(component, if is_frozen { Signal::STOP } else { Signal::CONT });
    }

    fn victim(&self, name: &str) -> Result<Component> {
        let state = self.shared.state.borrow();
        let Some(component) = state.component(name) else {
            let names: Vec<_> = state.components.iter().map(|component| &*component.name).collect();
            bail!("there is no component {name:?}; the cluster has {}", names.join(", "));
        };
        match state.node_of(component) {
            Some(node) if node.stopped => bail!("{} is stopped", node.name),
            _ => Ok(component.clone()),
        }
    }

    fn linked(&self, machine: Service) -> Result<Service> {
        let Some(node) = machine.node() else {
            self.victim(&machine.to_string())?;
            ensure!(self.shared.site.uplink().is_some(), "{machine} has no link of its own to cut; pause it instead");
            return Ok(machine);
        };
        let stopped = self.shared.state.borrow().node(&node.to_string()).map(|node| node.stopped);
        ensure!(!stopped.with_context(|| format!("the cluster has no {node}"))?, "{node} is stopped");
        Ok(machine)
    }
}
