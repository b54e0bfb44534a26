//! How rules are spelt in nftables.
//!
//! `nft` reads back every chain and map before it changes anything, but not their elements. So a Service has neither
//! chains nor maps of its own, only elements, and shares a chain with all that have as many endpoints:
//!
//! ```text
//! any-frontends  10.96.0.7 . tcp . 80     : goto any-pick-2
//! any-pick-2     draws 0 or 1 into the connection's mark, and looks that up in
//! any-endpoints  10.96.0.7 . tcp . 80 . 0 : 10.244.1.2 . 8080
//!                10.96.0.7 . tcp . 80 . 1 : 10.244.2.2 . 8080
//! ```
//!
//! With session affinity the number drawn is first exchanged, in `any-tickets`, for one that stands for the endpoint's
//! address. `clients` remembers that ticket, which is void once `any-endpoints` no longer has it.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::SocketAddrV4;

use crate::Site;
use crate::rule::{Frontend, Manner};

pub const TABLE: &str = "ip coracle";
const FRONTEND: &str = "ip daddr . meta l4proto . th dport";
const FRONTEND_TYPE: &str = "ipv4_addr . inet_proto . inet_service";
/// The bit of a packet's mark that upstream uses for the same purpose.
const MASQUERADE: &str = "0x4000";
const MOST_CLIENTS: u32 = 65_535;

/// Whose connections a set of maps is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Any,
    Outside,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Chain {
    scope: Scope,
    count: usize,
    manner: Manner,
}

/// From a map's name and a key in it, to the value.
pub type Elements = BTreeMap<(String, String), String>;

/// Empties the table of all but what it remembers of clients, and lays down the part that never changes.
pub fn foundation(site: &Site) -> String {
    let (pods, services) = (site.pods.trunc(), site.services.trunc());
    let mut maps = String::new();
    for scope in [Scope::Any, Scope::Outside] {
        for (map, rest) in [
            ("frontends", ": verdict"),
            ("tickets", ". mark : mark"),
            ("endpoints", ". mark : ipv4_addr . inet_service"),
        ] {
            maps += &format!("add map {TABLE} {scope}-{map} {{ type {FRONTEND_TYPE} {rest}; }}\n");
            maps += &format!("flush map {TABLE} {scope}-{map}\n");
        }
    }
    // `hairpin` finds connections that now leave by the link they came in by, as when a pod is its own endpoint.
    format!(
        "add table {TABLE}
flush table {TABLE}
{maps}table {TABLE} {{
  map clients {{ type ipv4_addr . {FRONTEND_TYPE} : mark; flags dynamic, timeout; size {MOST_CLIENTS}; }}
  chain refuse {{
    meta l4proto tcp reject with tcp reset
    reject
  }}
  chain services {{
    {FRONTEND} vmap @any-frontends
    ip daddr {services} fib daddr type != local goto refuse
  }}
  chain prerouting {{
    type nat hook prerouting priority -100
    ip saddr != {pods} {FRONTEND} vmap @outside-frontends
    goto services
  }}
  chain output {{
    type nat hook output priority -100
    goto services
  }}
  chain hairpin {{
    type filter hook prerouting priority -90
    ct state new ct status dnat fib daddr . iif oif exists meta mark set meta mark | {MASQUERADE}
  }}
  chain forward {{
    type filter hook forward priority 0
    ip saddr {pods} ip daddr != {pods} ct state invalid drop
  }}
  chain postrouting {{
    type nat hook postrouting priority 100
    meta mark & {MASQUERADE} != 0 meta mark set meta mark ^ {MASQUERADE} masquerade fully-random
    ip saddr {pods} ip daddr != {pods} masquerade fully-random
  }}
}}
"
    )
}

impl Chain {
    pub fn new(scope: Scope, count: usize, manner: &Manner) -> Self {
        // What makes no difference is left out, so that chains which would do the same are one.
        let manner = match count {
            0 => Manner { masquerade: false, affinity: None, ..manner.clone() },
            _ => Manner { silent: false, ..manner.clone() },
        };
        Self { scope, count, manner }
    }

    pub fn definition(&self) -> String {
        let rules = self.rules().into_iter().map(|rule| format!("add rule {TABLE} {self} {rule}\n"));
        format!("add chain {TABLE} {self}\n{}", rules.collect::<String>())
    }

    fn rules(&self) -> Vec<String> {
        let Self { scope, count, manner } = self;
        let mut rules = Vec::new();
        if let Some(sources) = &manner.sources {
            let ranges = sources.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            rules.push(if sources.is_empty() { "drop".into() } else { format!("ip saddr != {{ {ranges} }} drop") });
        }
        if manner.masquerade {
            rules.push(format!("meta mark set meta mark | {MASQUERADE}"));
        }
        let draw = format!("ct mark set numgen random mod {count}");
        let send = format!("dnat ip to {FRONTEND} . ct mark map @{scope}-endpoints");
        match (count, manner.affinity) {
            (0, _) if manner.silent => {}
            (0, _) => rules.push("goto refuse".into()),
            (_, None) => rules.push(format!("{draw} {send}")),
            (_, Some(seconds)) => {
                let client = format!("ip saddr . {FRONTEND}");
                let remember = format!("update @clients {{ {client} timeout {seconds}s : ct mark }}");
                rules.extend([
                    format!("ct mark set {client} map @clients {remember} {send}"),
                    format!("delete @clients {{ {client} : ct mark }}"),
                    format!("{draw} ct mark set {FRONTEND} . ct mark map @{scope}-tickets {remember}"),
                    // By itself, so that a client is served even when there is no room to remember it.
                    send,
                ]);
            }
        }
        rules.push("drop".into());
        rules
    }

    /// What leads `frontend` through this chain to `slots`, of which there are as many as it draws from.
    pub fn elements(&self, frontend: Frontend, slots: &[SocketAddrV4]) -> Elements {
        let key = format!("{} . {} . {}", frontend.address, frontend.protocol, frontend.port);
        let mut elements = Elements::new();
        let mut put = |map: &str, key: String, value: String| {
            elements.insert((format!("{}-{map}", self.scope), key), value);
        };
        for (slot, endpoint) in slots.iter().enumerate() {
            let mut number = slot.to_string();
            if self.manner.affinity.is_some() {
                number = endpoint.ip().to_bits().to_string();
                put("tickets", format!("{key} . {slot}"), number.clone());
            }
            put("endpoints", format!("{key} . {number}"), format!("{} . {}", endpoint.ip(), endpoint.port()));
        }
        put("frontends", key, format!("goto {self}"));
        elements
    }
}

impl fmt::Display for Chain {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Manner { silent, masquerade, affinity, sources } = &self.manner;
        write!(formatter, "{}-pick-{}", self.scope, self.count)?;
        if *silent {
            formatter.write_str("-silent")?;
        }
        if *masquerade {
            formatter.write_str("-masquerade")?;
        }
        if let Some(seconds) = affinity {
            write!(formatter, "-affinity-{seconds}")?;
        }
        if let Some(sources) = sources {
            let mut hasher = DefaultHasher::new();
            sources.hash(&mut hasher);
            write!(formatter, "-from-{:x}", hasher.finish())?;
        }
        Ok(())
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Any => "any",
            Self::Outside => "outside",
        })
    }
}
