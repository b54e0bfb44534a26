//! The link by which a container reaches the others, and the world.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use futures::TryStreamExt;
use rtnetlink::packet_route::route::{RouteAttribute, RouteMessage};
use rtnetlink::packet_route::rule::{RuleAction, RuleAttribute};
use rtnetlink::{Handle, LinkUnspec, RouteMessageBuilder};
use rustix::io::Errno;
use tokio::sync::Mutex;

use super::PODS;
use super::namespace::is_errno;

pub struct Uplink {
    pub address: Ipv4Addr,
    netlink: Handle,
    index: u32,
    /// Those that the kernel forgot when the link went down.
    gateway_routes: Mutex<Vec<RouteMessage>>,
}

impl Uplink {
    /// Finds the link that has `address`, and keeps packets for pods off its default route.
    pub async fn open(address: Ipv4Addr) -> Result<Self> {
        let (connection, netlink, _) = rtnetlink::new_connection().context("cannot open a netlink socket")?;
        tokio::spawn(connection);
        let own: Vec<_> = netlink.address().get().set_address_filter(address.into()).execute().try_collect().await?;
        let index =
            own.first().with_context(|| format!("the container does not have the address {address}"))?.header.index;
        confine_pods(&netlink).await.context("cannot keep pods' addresses off the default route")?;
        Ok(Self { address, netlink, index, gateway_routes: Mutex::default() })
    }

    pub async fn set_partitioned(&self, partitioned: bool) -> Result<()> {
        let mut forgotten = self.gateway_routes.lock().await;
        if partitioned {
            let routes = self.netlink.route().get(RouteMessageBuilder::<Ipv4Addr>::new().build()).execute();
            forgotten.extend(routes.try_collect::<Vec<_>>().await?.into_iter().filter(|route| {
                route.attributes.contains(&RouteAttribute::Oif(self.index))
                    && route.attributes.iter().any(|attribute| matches!(attribute, RouteAttribute::Gateway(_)))
            }));
        }
        let link = LinkUnspec::new_with_index(self.index);
        self.netlink.link().set(if partitioned { link.down() } else { link.up() }.build()).execute().await?;
        let restored = if partitioned { Vec::new() } else { std::mem::take(&mut *forgotten) };
        for route in restored {
            match self.netlink.route().add(route).execute().await {
                Err(error) if is_errno(&error, Errno::EXIST) => {}
                other => other.context("cannot restore a route")?,
            }
        }
        Ok(())
    }
}

/// Docker gives the node a default route, and would pass such packets on to the host's own network.
async fn confine_pods(netlink: &Handle) -> Result<(), rtnetlink::Error> {
    let (network, prefix) = PODS;
    let rule = |priority, action| netlink.rule().add().v4().priority(priority).action(action);
    let mut by_any_route_but_the_default = rule(100, RuleAction::ToTable).destination_prefix(network, prefix);
    by_any_route_but_the_default.message_mut().attributes.push(RuleAttribute::SuppressPrefixLen(0));
    by_any_route_but_the_default.execute().await?;
    rule(101, RuleAction::Unreachable).destination_prefix(network, prefix).execute().await
}
