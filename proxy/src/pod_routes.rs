//! Routes each other node's pod range to that node.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result};
use coracle_api::{NodeExt, ObjectExt};
use coracle_component::health::Check;
use coracle_component::informer::Informer;
use futures::TryStreamExt;
use ipnet::Ipv4Net;
use k8s_openapi::api::core::v1::Node;
use rtnetlink::packet_route::route::{RouteAddress, RouteAttribute, RouteMessage, RouteProtocol, RouteType};
use rtnetlink::{Handle, RouteMessageBuilder};
use tokio::sync::Notify;
use tracing::warn;

use crate::Site;

/// Tells these routes from all others, after a restart too. No routing daemon has this number.
const OURS: RouteProtocol = RouteProtocol::Other(67);

pub async fn run(site: &Site, nodes: Informer<Node>, check: Check) -> Result<()> {
    let (connection, netlink, _) = rtnetlink::new_connection().context("cannot open a netlink socket")?;
    tokio::spawn(connection);
    // Otherwise packets for a pod that has gone would leave by the default route. A node whose own route covers the
    // whole range keeps that, thanks to the priority.
    let nowhere = to(site.pods.trunc()).kind(RouteType::Unreachable).priority(u32::MAX).build();
    let added = netlink.route().add(nowhere).replace().execute().await;
    added.context("cannot change the node's routes, which takes CAP_NET_ADMIN")?;

    let changed = Arc::new(Notify::new());
    let notifier = changed.clone();
    nodes.on_change(move |change| {
        if change.before().and_then(|node| route(node)) != change.after().and_then(|node| route(node)) {
            notifier.notify_one();
        }
    });
    nodes.synced().await;
    loop {
        install(&netlink, wanted(&nodes.list(), site)).await?;
        check.set(true);
        changed.notified().await;
    }
}

/// From each pod range to its gateway.
pub fn wanted(nodes: &[Arc<Node>], site: &Site) -> BTreeMap<Ipv4Net, Ipv4Addr> {
    let others = nodes.iter().filter(|node| node.name() != site.node).filter_map(|node| route(node));
    // A range outside the cluster's could take over the node's way to anywhere.
    others.filter(|(range, gateway)| site.pods.contains(range) && *gateway != site.address).collect()
}

fn route(node: &Node) -> Option<(Ipv4Net, Ipv4Addr)> {
    Some((node.pod_cidr()?.parse::<Ipv4Net>().ok()?.trunc(), node.internal_ip()?.parse().ok()?))
}

async fn install(netlink: &Handle, mut missing: BTreeMap<Ipv4Net, Ipv4Addr>) -> Result<()> {
    let all = netlink.route().get(RouteMessageBuilder::<Ipv4Addr>::new().build()).execute();
    let all: Vec<_> = all.try_collect().await.context("cannot list the node's routes")?;
    for present in all.into_iter().filter(|route| route.header.protocol == OURS) {
        let Some((range, gateway)) = read(&present) else { continue };
        if missing.get(&range) == Some(&gateway) {
            missing.remove(&range);
        } else if let Err(error) = netlink.route().del(present).execute().await {
            warn!("cannot delete the route to {range}: {error}");
        }
    }
    for (range, gateway) in missing {
        if let Err(error) = netlink.route().add(to(range).gateway(gateway).build()).replace().execute().await {
            warn!("cannot route the pods of {range} to {gateway}, which must be on this node's own network: {error}");
        }
    }
    Ok(())
}

fn to(range: Ipv4Net) -> RouteMessageBuilder<Ipv4Addr> {
    RouteMessageBuilder::<Ipv4Addr>::new().destination_prefix(range.addr(), range.prefix_len()).protocol(OURS)
}

fn read(route: &RouteMessage) -> Option<(Ipv4Net, Ipv4Addr)> {
    let (mut destination, mut gateway) = (None, None);
    for attribute in &route.attributes {
        match attribute {
            RouteAttribute::Destination(RouteAddress::Inet(address)) => destination = Some(*address),
            RouteAttribute::Gateway(RouteAddress::Inet(address)) => gateway = Some(*address),
            _ => {}
        }
    }
    Some((Ipv4Net::new(destination?, route.header.destination_prefix_length).ok()?, gateway?))
}
