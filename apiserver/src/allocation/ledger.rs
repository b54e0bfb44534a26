//! What is taken: whatever the stored Services hold, and whatever writes on their way to the store will.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::net::Ipv4Addr;

use coracle_api::{Key, ObjectExt};
use k8s_openapi::api::core::v1::{Service, ServiceSpec};

use super::SERVICES;
use crate::kinds::service::ServiceSpecExt;
use crate::kinds::zero::Text;
use crate::store::{EventType, Filter, Store, Watch};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    Ip(Ipv4Addr),
    /// A node port, for every protocol.
    Port(i32),
}

impl fmt::Display for Slot {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ip(ip) => ip.fmt(formatter),
            Self::Port(port) => port.fmt(formatter),
        }
    }
}

#[derive(Default)]
pub struct Ledger {
    /// How often each slot is held. A write and the Service that it stored overlap for a moment.
    holds: HashMap<Slot, usize>,
    stored: HashMap<Key, Vec<Slot>>,
    /// Opened by the first allocation, and read by each.
    changes: Option<Watch>,
}

impl Ledger {
    pub fn is_taken(&self, slot: Slot) -> bool {
        self.holds.contains_key(&slot)
    }

    pub fn hold(&mut self, slots: &[Slot]) {
        slots.iter().for_each(|slot| *self.holds.entry(*slot).or_default() += 1);
    }

    pub fn release(&mut self, slots: &[Slot]) {
        for slot in slots {
            if let Entry::Occupied(mut holds) = self.holds.entry(*slot) {
                *holds.get_mut() -= 1;
                if *holds.get() == 0 {
                    holds.remove();
                }
            }
        }
    }

    /// Takes in every change to a Service that the store has answered for.
    pub fn catch_up(&mut self, store: &Store) {
        while let Some(watch) = &mut self.changes {
            match watch.try_next() {
                Some(event) => self.note(&event.json, event.event_type != EventType::Deleted),
                None if watch.is_cut_off() => break,
                None => return,
            }
        }
        std::mem::take(&mut self.stored).values().for_each(|slots| self.release(slots));
        let (services, changes) = store.watch_from_now(SERVICES, Filter::default());
        services.select(&Filter::default(), None).for_each(|service| self.note(service.json(), true));
        self.changes = Some(changes);
    }

    fn note(&mut self, json: &[u8], exists: bool) {
        let service = match serde_json::from_slice::<Service>(json) {
            Ok(service) => service,
            Err(error) => return tracing::error!(%error, "cannot read a stored Service"),
        };
        let before = self.stored.remove(&service.key());
        self.release(&before.unwrap_or_default());
        if let Some(slots) = service.spec.as_ref().filter(|_| exists).map(slots_of) {
            self.hold(&slots);
            self.stored.insert(service.key(), slots);
        }
    }
}

fn slots_of(spec: &ServiceSpec) -> Vec<Slot> {
    let ports = spec.node_ports().chain(spec.health_check_node_port).filter(|_| spec.needs_node_ports());
    ports.map(Slot::Port).chain(spec.cluster_ip.text().parse().map(Slot::Ip)).collect()
}
