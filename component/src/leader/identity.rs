//! How a copy tells a lease left by its own dead predecessor from that of a live twin.
//!
//! Each copy on a machine takes the first free *seat*, an abstract socket that the kernel frees when the
//! process ends. A holder who had the seat that is now ours is therefore dead.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use anyhow::Context;

const SEATS: u32 = 1000;

pub(super) struct Identity {
    /// Shared with earlier holders of the seat.
    lineage: String,
    /// `holderIdentity`: the lineage, and a part that is this process's alone.
    pub holder: String,
    _seat: UnixDatagram,
}

impl Identity {
    pub fn claim(name: Option<&str>, component: &str, server: &str) -> anyhow::Result<Self> {
        let host = rustix::system::uname();
        let name = name.map_or_else(|| host.nodename().to_string_lossy(), Into::into);
        for number in 0..SEATS {
            let seat = BuildHasherDefault::<DefaultHasher>::new().hash_one((&name, component, server, number));
            let address = SocketAddr::from_abstract_name(format!("coracle-leader-{seat:x}"))?;
            match UnixDatagram::bind_addr(&address) {
                Err(error) if error.kind() == ErrorKind::AddrInUse => {}
                bound => {
                    let lineage = format!("{name}_{seat:016x}_");
                    let holder = format!("{lineage}{:08x}", rand::random::<u32>());
                    return Ok(Self { lineage, holder, _seat: bound.context("cannot name this copy")? });
                }
            }
        }
        anyhow::bail!("{SEATS} copies of the {component} are already running on this machine")
    }

    pub fn is_heir_of(&self, holder: &str) -> bool {
        holder.starts_with(&self.lineage)
    }
}
