//! A pod's link to its node: a veth pair with a /32 at each end.
//!
//! The pod sees no subnet, so even traffic to its neighbours is routed by the node, where Service
//! rules apply to it. The kernel does a netlink request's work in the sender's thread, so each
//! operation here has a small runtime of its own and stays off the shared one.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd};

use anyhow::{Context, Result};
use futures::StreamExt;
use rtnetlink::packet_route::link::{InfoData, InfoVeth};
use rtnetlink::packet_route::route::RouteScope;
use rtnetlink::{Handle, LinkUnspec, LinkVeth, RouteMessageBuilder};
use rustix::thread::UnshareFlags;

use super::addresses::Assignment;
use super::files::if_present;
use super::sys;
use crate::image::Digest;

const POD_LINK: &str = "eth0";
const LOOPBACK_INDEX: u32 = 1;

/// The name of the node's end, which has room for 15 characters.
pub fn link_name(pod_uid: &str) -> String {
    format!("veth{:.11}", Digest::of(pod_uid.as_bytes()).hex())
}

pub fn enable_forwarding() -> Result<()> {
    let setting = "ipv4/ip_forward";
    // A container's /proc/sys may be read-only, with forwarding on already.
    if fs::read_to_string(format!("/proc/sys/net/{setting}")).is_ok_and(|value| value.trim() == "1") {
        return Ok(());
    }
    set(setting, "1")
}

/// Moves the calling thread into a new network namespace, linked to the one it leaves.
pub fn enter_new_namespace(link: &str, Assignment { address, gateway }: Assignment) -> Result<()> {
    block_on(async {
        // A socket stays in the namespace where it was opened.
        let node = connect()?;
        let node_ipv6 = format!("/proc/sys/net/ipv6/conf/{link}/disable_ipv6");
        let node_namespace = File::open("/proc/thread-self/ns/net")?;
        sys::unshare(UnshareFlags::NEWNET).context("cannot create a network namespace")?;
        let pod = connect()?;
        let pod_namespace = File::open("/proc/thread-self/ns/net")?;

        let peer = LinkUnspec::new_with_name(POD_LINK).setns_by_fd(pod_namespace.as_raw_fd()).build();
        let pair = LinkVeth::new(link, POD_LINK).set_info_data(InfoData::Veth(InfoVeth::Peer(peer))).up().build();
        node.link().add(pair).execute().await.context("cannot create a veth pair")?;
        // Otherwise a pod could advertise itself to the node as an IPv6 router.
        enter(&node_namespace)?;
        if_present(fs::write(node_ipv6, "1")).context("cannot turn off IPv6 on the pod's link")?;
        enter(&pod_namespace)?;

        let inner = index_of(&pod, POD_LINK).await?.context("the pod's link has vanished")?;
        for index in [LOOPBACK_INDEX, inner] {
            pod.link().set(LinkUnspec::new_with_index(index).up().build()).execute().await?;
        }
        let outer = index_of(&node, link).await?.context("the pod's link has vanished")?;
        point_to_point(&node, outer, gateway, address).await.context("cannot route to the pod")?;
        point_to_point(&pod, inner, address, gateway).await.context("cannot route to the node")?;
        let default = RouteMessageBuilder::<Ipv4Addr>::new().output_interface(inner).gateway(gateway).build();
        pod.route().add(default).execute().await.context("cannot add the pod's default route")?;

        // As with containerd, a container that is not root may listen on port 80, and may ping.
        set("ipv4/ip_unprivileged_port_start", "0")?;
        set("ipv4/ping_group_range", "0 2147483647")
    })
}

/// Deletes the pair, with its addresses and routes, if it exists.
pub fn delete_link(link: &str) -> Result<()> {
    let deleted = block_on(async {
        let node = connect()?;
        let Some(index) = index_of(&node, link).await? else { return Ok(()) };
        match node.link().del(index).execute().await {
            Err(error) if is_absent(&error) => Ok(()),
            deleted => Ok(deleted?),
        }
    });
    deleted.with_context(|| format!("cannot delete the link {link}"))
}

async fn point_to_point(netlink: &Handle, link: u32, own: Ipv4Addr, other: Ipv4Addr) -> Result<()> {
    netlink.address().add(link, own.into(), 32).execute().await?;
    let route = RouteMessageBuilder::<Ipv4Addr>::new().destination_prefix(other, 32).output_interface(link);
    Ok(netlink.route().add(route.scope(RouteScope::Link).build()).replace().execute().await?)
}

async fn index_of(netlink: &Handle, link: &str) -> Result<Option<u32>> {
    match netlink.link().get().match_name(link).execute().next().await.transpose() {
        Err(error) if is_absent(&error) => Ok(None),
        found => Ok(found?.map(|link| link.header.index)),
    }
}

fn is_absent(error: &rtnetlink::Error) -> bool {
    matches!(error, rtnetlink::Error::NetlinkError(message) if message.raw_code() == -libc::ENODEV)
}

fn connect() -> Result<Handle> {
    let (connection, handle, _) = rtnetlink::new_connection().context("cannot open a netlink socket")?;
    tokio::spawn(connection);
    Ok(handle)
}

fn enter(namespace: &File) -> Result<()> {
    rustix::thread::move_into_link_name_space(namespace.as_fd(), None).context("cannot enter a network namespace")
}

/// Changes a setting of the calling thread's network namespace.
fn set(setting: &str, value: &str) -> Result<()> {
    fs::write(format!("/proc/sys/net/{setting}"), value).with_context(|| format!("cannot set net/{setting}"))
}

fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(work)
}
