//! A network namespace that is held by a descriptor alone, so that it leaves no mount behind.

use std::fs::File;
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::{AsRawFd, RawFd};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use futures::TryStreamExt;
use rtnetlink::packet_route::address::AddressAttribute;
use rtnetlink::packet_route::link::{LinkAttribute, LinkMessage};
use rtnetlink::packet_route::route::{RouteAddress, RouteAttribute, RouteType};
use rtnetlink::{Handle, LinkUnspec, RouteMessageBuilder};
use rustix::io::Errno;
use rustix::thread::UnshareFlags;

use super::subnet::{Routed, Subnet};

pub struct Namespace {
    file: File,
    netlink: Handle,
}

impl Namespace {
    /// The one that the calling thread is in.
    pub fn current() -> Result<Self> {
        let file = File::open("/proc/thread-self/ns/net").context("cannot open the network namespace")?;
        let (connection, netlink, _) = rtnetlink::new_connection().context("cannot open a netlink socket")?;
        tokio::spawn(connection);
        Ok(Self { file, netlink })
    }

    /// Only a short-lived thread enters it: a netlink socket stays with the namespace that it was opened in.
    pub fn create() -> Result<Self> {
        let runtime = tokio::runtime::Handle::current();
        let visitor = std::thread::spawn(move || {
            let _runtime = runtime.enter();
            #[expect(unsafe_code)]
            // SAFETY: `unshare` is unsound only when it splits the descriptor table, which NEWNET does not.
            unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNET) }
                .context("cannot create a network namespace")?;
            Self::current()
        });
        visitor.join().map_err(|_| anyhow!("the thread creating a network namespace panicked"))?
    }

    pub fn descriptor(&self) -> RawFd {
        self.file.as_raw_fd()
    }

    /// Where other processes can open it.
    pub fn path(&self) -> PathBuf {
        format!("/proc/{}/fd/{}", std::process::id(), self.descriptor()).into()
    }

    pub async fn add_link(&self, link: LinkMessage) -> Result<(), rtnetlink::Error> {
        self.netlink.link().add(link).execute().await
    }

    pub async fn set_link(&self, link: LinkMessage) -> Result<()> {
        Ok(self.netlink.link().set(link).execute().await?)
    }

    /// Returns the link's index.
    pub async fn bring_up(&self, name: &str) -> Result<u32> {
        self.set_link(LinkUnspec::new_with_name(name).up().build()).await?;
        let link = self.netlink.link().get().match_name(name).execute().try_next().await?;
        Ok(link.with_context(|| format!("the link {name} has disappeared"))?.header.index)
    }

    pub async fn add_address(&self, index: u32, address: Ipv4Addr) -> Result<()> {
        Ok(self.netlink.address().add(index, address.into(), Subnet::PREFIX).execute().await?)
    }

    /// Those at which something that listens on `address` is reached.
    pub async fn addresses_behind(&self, address: Option<Ipv4Addr>) -> Result<Vec<Ipv4Addr>> {
        if address != Some(Ipv4Addr::UNSPECIFIED) {
            return Ok(Vec::from_iter(address));
        }
        let all: Vec<_> = self.netlink.address().get().execute().try_collect().await?;
        let own = all.iter().flat_map(|message| &message.attributes).filter_map(|attribute| match attribute {
            AddressAttribute::Local(IpAddr::V4(address)) => Some(*address),
            _ => None,
        });
        Ok(own.collect())
    }

    pub async fn add_route(&self, (network, prefix): (Ipv4Addr, u8), gateway: Ipv4Addr) -> Result<()> {
        let route = RouteMessageBuilder::<Ipv4Addr>::new().destination_prefix(network, prefix).gateway(gateway);
        Ok(self.netlink.route().add(route.build()).execute().await?)
    }

    pub async fn has_default_route(&self) -> Result<bool> {
        let all = RouteMessageBuilder::<Ipv4Addr>::new().build();
        let routes: Vec<_> = self.netlink.route().get(all).execute().try_collect().await?;
        Ok(routes.iter().any(|it| it.header.destination_prefix_length == 0 && it.header.kind == RouteType::Unicast))
    }

    pub async fn set_alias(&self, index: u32, alias: &str) -> Result<()> {
        self.set_link(LinkUnspec::new_with_index(index).alias(alias).build()).await
    }

    pub async fn delete_links(&self, alias: &str) -> Result<()> {
        let links: Vec<_> = self.netlink.link().get().execute().try_collect().await?;
        let alias = LinkAttribute::IfAlias(alias.to_owned());
        for link in links.iter().filter(|link| link.attributes.contains(&alias)) {
            self.delete_link(link.header.index).await?;
        }
        Ok(())
    }

    pub async fn delete_link(&self, index: u32) -> Result<()> {
        match self.netlink.link().del(index).execute().await {
            // It went earlier, perhaps with the namespace of its other end.
            Err(error) if is_errno(&error, Errno::NODEV) => Ok(()),
            other => Ok(other?),
        }
    }

    /// The routes of every table, and so the namespace's own addresses too.
    pub async fn routes(&self) -> Result<Vec<Routed>> {
        let all = RouteMessageBuilder::<Ipv4Addr>::new().build();
        let routes: Vec<_> = self.netlink.route().get(all).execute().try_collect().await?;
        let destinations = routes.iter().filter_map(|route| {
            route.attributes.iter().find_map(|attribute| match attribute {
                RouteAttribute::Destination(RouteAddress::Inet(address)) => {
                    Some(Routed { address: *address, prefix: route.header.destination_prefix_length })
                }
                _ => None,
            })
        });
        Ok(destinations.collect())
    }
}

impl From<Namespace> for File {
    fn from(namespace: Namespace) -> Self {
        namespace.file
    }
}

pub fn is_errno(error: &rtnetlink::Error, errno: Errno) -> bool {
    matches!(error, rtnetlink::Error::NetlinkError(message) if Errno::from_io_error(&message.to_io()) == Some(errno))
}
