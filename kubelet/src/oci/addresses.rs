//! Hands out the addresses of a node's pod range.
//!
//! They go in turn, so that a dead pod's address rests while others may still be sending to it.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use anyhow::{Context, Result};

#[derive(Debug, Default)]
pub struct Addresses {
    range: Option<Range>,
    /// From the address to its pod's UID.
    held: HashMap<Ipv4Addr, String>,
    last_given: Option<Ipv4Addr>,
}

/// A pod's address, and the node's on the pod's link.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Assignment {
    pub address: Ipv4Addr,
    pub gateway: Ipv4Addr,
}

#[derive(Clone, Copy, Debug)]
struct Range {
    network: u32,
    prefix: u8,
}

impl Addresses {
    pub fn resuming_after(last_given: Option<Ipv4Addr>) -> Self {
        Self { last_given, ..Self::default() }
    }

    pub fn set_range(&mut self, cidr: &str) -> Result<()> {
        let parse = || {
            let (address, prefix) = cidr.split_once('/')?;
            let prefix = prefix.parse::<u8>().ok().filter(|prefix| (1..=30).contains(prefix))?;
            Some(Range { network: address.parse::<Ipv4Addr>().ok()?.to_bits() & !(u32::MAX >> prefix), prefix })
        };
        self.range = Some(parse().with_context(|| format!("the pod range {cidr:?} is not IPv4 of size /30 or more"))?);
        Ok(())
    }

    /// Notes an address that an earlier kubelet gave out.
    pub fn reserve(&mut self, address: Ipv4Addr, pod_uid: &str) {
        self.held.insert(address, pod_uid.to_owned());
    }

    pub fn assign(&mut self, pod_uid: &str) -> Result<Assignment> {
        let Range { network, prefix } = self.range.context("the node has no pod range yet")?;
        let (gateway, broadcast) = (network + 1, network | (u32::MAX >> prefix));
        let usable = gateway + 1..broadcast;
        let last = self.last_given.map(Ipv4Addr::to_bits).filter(|last| usable.contains(last)).unwrap_or(gateway);
        let mut in_turn = (last + 1..usable.end).chain(usable.start..=last).map(Ipv4Addr::from_bits);
        let address = in_turn
            .find(|address| !self.held.contains_key(address))
            .with_context(|| format!("no IP addresses available in range {}/{prefix}", Ipv4Addr::from_bits(network)))?;
        self.reserve(address, pod_uid);
        self.last_given = Some(address);
        Ok(Assignment { address, gateway: Ipv4Addr::from_bits(gateway) })
    }

    pub fn release(&mut self, pod_uid: &str) {
        self.held.retain(|_, holder| holder != pod_uid);
    }
}
