//! What should become of a new connection, in terms that owe nothing to nftables.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::{Ipv4Addr, SocketAddrV4};

use ipnet::Ipv4Net;

/// All that one Service or pod asks for.
pub type Rules = BTreeMap<Frontend, Rule>;

/// What a client connects to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Frontend {
    pub address: Ipv4Addr,
    pub protocol: Protocol,
    pub port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protocol {
    Tcp,
    Udp,
    Sctp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub precedence: Precedence,
    pub balance: Balance,
    /// For clients other than pods and the node itself, if they are to be treated differently.
    pub from_outside: Option<Balance>,
}

/// Of several that ask for one frontend, the least gets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
    /// A cluster IP or a node port, which the apiserver gives out only once.
    Allocated,
    HostPort,
    /// An external IP or a load balancer's. The older Service keeps it.
    Named {
        created: i64,
    },
}

/// Each connection goes to one of the endpoints, at random.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Balance {
    pub endpoints: BTreeSet<SocketAddrV4>,
    pub manner: Manner,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Manner {
    /// With no endpoint, stay silent instead of refusing: another node has one.
    pub silent: bool,
    /// Give the connection the node's address, so that replies come back this way.
    pub masquerade: bool,
    /// For how many seconds after its last connection a client keeps its endpoint.
    pub affinity: Option<u32>,
    /// The only clients that are heard.
    pub sources: Option<Vec<Ipv4Net>>,
}

impl Rule {
    pub fn new(precedence: Precedence, balance: Balance) -> Self {
        Self { precedence, balance, from_outside: None }
    }
}

impl Protocol {
    pub fn parse(name: Option<&str>) -> Option<Self> {
        match name.unwrap_or("TCP") {
            "TCP" => Some(Self::Tcp),
            "UDP" => Some(Self::Udp),
            "SCTP" => Some(Self::Sctp),
            _ => None,
        }
    }
}

impl fmt::Display for Frontend {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}/{}", self.address, self.port, self.protocol)
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
            Self::Sctp => "sctp",
        })
    }
}

pub fn port_number(number: i32) -> Option<u16> {
    u16::try_from(number).ok().filter(|number| *number != 0)
}
