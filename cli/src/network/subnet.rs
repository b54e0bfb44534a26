//! The /24 that a cluster's nodes share with the host, and the choice of one that is free.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use crate::cluster::Node;

/// Apart from the usual pod and Service ranges. The later ones serve where a VPN claims all of 10.0.0.0/8.
const POOLS: [[u8; 2]; 3] = [[10, 213], [172, 29], [198, 19]];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subnet(Ipv4Addr);

/// The destination of one of the host's routes.
pub struct Routed {
    pub address: Ipv4Addr,
    pub prefix: u8,
}

impl Routed {
    pub fn leads_into(&self, (network, prefix): (Ipv4Addr, u8)) -> bool {
        // A wider route is a default route, or the half of one that VPNs install.
        self.prefix >= 8
            && (network.to_bits() ^ self.address.to_bits()).leading_zeros() >= self.prefix.min(prefix).into()
    }
}

impl Subnet {
    pub const PREFIX: u8 = 24;

    /// Those that no route leads into, with `preferred` first.
    pub fn free(routes: &[Routed], preferred: Option<Self>) -> impl Iterator<Item = Self> {
        let pools = POOLS.into_iter().flat_map(|[a, b]| (0..=255).map(move |c| Self(Ipv4Addr::new(a, b, c, 0))));
        preferred
            .into_iter()
            .chain(pools)
            .filter(|subnet| !routes.iter().any(|route| route.leads_into((subnet.0, Self::PREFIX))))
    }

    /// The host's end of the link is named after the subnet. The kernel gives a name out only once,
    /// which settles the race between clusters that start together.
    pub fn link_name(self) -> String {
        let [a, b, c, _] = self.0.octets();
        format!("coracle{a:02x}{b:02x}{c:02x}")
    }

    pub fn network(self) -> Ipv4Addr {
        self.0
    }

    pub fn host(self) -> Ipv4Addr {
        self.address(1)
    }

    pub fn node(self, node: Node) -> Ipv4Addr {
        self.address(node.number().saturating_add(1))
    }

    fn address(self, last: u8) -> Ipv4Addr {
        let [a, b, c, _] = self.0.octets();
        Ipv4Addr::new(a, b, c, last)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_free(routes: &[(&str, u8)], preferred: Option<&str>) -> String {
        let routes: Vec<_> =
            routes.iter().map(|&(address, prefix)| Routed { address: address.parse().unwrap(), prefix }).collect();
        let preferred = preferred.map(|address| Subnet(address.parse().unwrap()));
        Subnet::free(&routes, preferred).next().unwrap().host().to_string()
    }

    #[test]
    fn default_routes_take_nothing() {
        assert_eq!(first_free(&[("0.0.0.0", 0), ("0.0.0.0", 1)], None), "10.213.0.1");
    }

    #[test]
    fn narrower_and_wider_routes_are_both_avoided() {
        assert_eq!(first_free(&[("10.213.0.77", 32), ("10.213.1.0", 24)], None), "10.213.2.1");
        assert_eq!(first_free(&[("10.0.0.0", 8)], None), "172.29.0.1");
    }

    #[test]
    fn the_last_subnet_is_kept_only_while_it_is_free() {
        assert_eq!(first_free(&[], Some("10.213.9.0")), "10.213.9.1");
        assert_eq!(first_free(&[("10.213.9.0", 24)], Some("10.213.9.0")), "10.213.0.1");
    }
}
