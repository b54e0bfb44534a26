//! Addresses for simulated pods. Nothing answers at them.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Context, Result};

pub struct Addresses {
    network: u32,
    size: u32,
    /// The offset to try next. It goes round, so that a freed address is not reused at once.
    next: u32,
    by_pod: HashMap<String, IpAddr>,
    taken: HashSet<IpAddr>,
}

/// The network's own address, and its gateway's.
const RESERVED: u32 = 2;

impl Default for Addresses {
    /// Until a node has a range it draws on the one set aside for benchmarks, starting at a place of its own.
    fn default() -> Self {
        let (network, size) = (Ipv4Addr::new(198, 18, 0, 0).to_bits(), 1 << 17);
        Self { network, size, next: rand::random_range(0..size), by_pod: HashMap::new(), taken: HashSet::new() }
    }
}

impl Addresses {
    pub fn set_range(&mut self, cidr: &str) -> Result<()> {
        let parse = || {
            let (address, length) = cidr.split_once('/')?;
            let size = 1_u32.checked_shl(32_u32.checked_sub(length.parse().ok()?)?)?;
            Some((address.parse::<Ipv4Addr>().ok()?.to_bits() & !(size - 1), size))
        };
        (self.network, self.size) = parse().context("it is not an IPv4 range")?;
        self.next = 0;
        Ok(())
    }

    pub fn assign(&mut self, pod_uid: &str) -> Result<IpAddr> {
        self.release(pod_uid);
        let usable = RESERVED..self.size - 1;
        let offsets = (self.next..self.size).chain(0..self.next).filter(|offset| usable.contains(offset));
        let mut candidates = offsets.map(|offset| (offset, IpAddr::from(Ipv4Addr::from_bits(self.network + offset))));
        let (offset, ip) =
            candidates.find(|(_, ip)| !self.taken.contains(ip)).context("the node's pod range is full")?;
        self.next = offset + 1;
        self.reserve(pod_uid, ip);
        Ok(ip)
    }

    pub fn reserve(&mut self, pod_uid: &str, ip: IpAddr) {
        self.by_pod.insert(pod_uid.to_owned(), ip);
        self.taken.insert(ip);
    }

    pub fn release(&mut self, pod_uid: &str) {
        if let Some(ip) = self.by_pod.remove(pod_uid) {
            self.taken.remove(&ip);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_handed_out_in_turn_until_it_is_full() {
        let mut addresses = Addresses::default();
        addresses.set_range("10.0.0.0/29").unwrap();
        addresses.reserve("resumed", "10.0.0.3".parse().unwrap());
        let given = ["a", "b", "c", "d"].map(|pod| addresses.assign(pod).unwrap().to_string());
        assert_eq!(given, ["10.0.0.2", "10.0.0.4", "10.0.0.5", "10.0.0.6"]);
        assert!(addresses.assign("e").is_err());
        addresses.release("b");
        assert_eq!(addresses.assign("e").unwrap().to_string(), "10.0.0.4");
    }
}
