//! The cluster's DNS. Every node answers its own pods, and all do so at the same address.

mod catalog;
mod forward;
mod server;
#[cfg(test)]
mod tests;
mod zone;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use coracle_component::health::Health;
use coracle_component::informer::Informers;
use hickory_server::proto::rr::Name;
use k8s_openapi::api::core::v1::{Namespace, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use parking_lot::RwLock;
use rtnetlink::packet_route::address::AddressScope;
use tokio::net::{TcpListener, UdpSocket};
use tokio::sync::watch;

use self::catalog::Catalog;
use self::forward::{Forwarder, Resolvers};
use self::server::Responder;

const PORT: u16 = 53;
const LOOPBACK_INDEX: u32 = 1;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "dns")]
pub struct Settings {
    /// Answer DNS at this address, which is added to the node's loopback. Without it there is no DNS server
    #[arg(long, value_name = "IP")]
    cluster_dns: Option<Ipv4Addr>,
    /// The domain of Services' and pods' names
    #[arg(long, value_name = "DOMAIN", default_value = "cluster.local", value_parser = domain)]
    cluster_domain: Name,
    /// The file that lists the resolvers for all other names
    #[arg(long, value_name = "FILE", default_value = "/etc/resolv.conf")]
    resolv_conf: PathBuf,
    /// Ask those resolvers from within this network namespace, such as /proc/1/ns/net
    #[arg(long, value_name = "PATH")]
    resolver_network_namespace: Option<PathBuf>,
}

/// Runs until dropped. Its health check, `dns`, is added by the call itself, before any other can pass.
pub fn serve(settings: &Settings, informers: &Informers, health: &Health) -> impl Future<Output = Result<()>> {
    let enabled = settings.cluster_dns.map(|address| (address, health.check("dns")));
    async move {
        let Some((address, check)) = enabled else { return std::future::pending().await };
        coracle_component::process::allow_many_sockets();
        claim(address).await.with_context(|| format!("cannot add the DNS address {address} to the loopback"))?;
        let listening = SocketAddr::from((address, PORT));
        let cannot_listen = || format!("cannot serve DNS on {listening}");
        let udp = UdpSocket::bind(listening).await.with_context(cannot_listen)?;
        let tcp = TcpListener::bind(listening).await.with_context(cannot_listen)?;
        tracing::info!("serving DNS on {listening}");

        let namespace = settings.resolver_network_namespace.as_deref();
        // In another namespace the same address is another server, such as that of a cluster around this one.
        let own = namespace.is_none().then_some(address.into());
        let resolvers = Resolvers { file: settings.resolv_conf.clone(), port: PORT, own };
        let (catalog, (complete, is_complete)) = (Arc::default(), watch::channel(false));
        let forwarder = Forwarder::start(resolvers, namespace)?;
        let responder = Responder {
            domain: settings.cluster_domain.clone(),
            address: address.into(),
            catalog: Arc::clone(&catalog),
            is_complete,
            forwarder,
        };
        let filling = async {
            fill(&catalog, informers).await;
            complete.send_replace(true);
            check.set(true);
            std::future::pending().await
        };
        tokio::select! {
            outcome = responder.serve(udp, tcp) => outcome,
            never = filling => never,
        }
    }
}

/// Returns once the catalog has the whole cluster. The informers keep it current from then on.
async fn fill(catalog: &Arc<RwLock<Catalog>>, informers: &Informers) {
    let (namespaces, services) = (informers.get::<Namespace>(), informers.get::<Service>());
    let slices = informers.get::<EndpointSlice>();
    let [for_namespaces, for_services, for_slices] = [(); 3].map(|()| catalog.clone());
    namespaces.on_change(move |change| for_namespaces.write().observe_namespace(change));
    services.on_change(move |change| for_services.write().observe_service(change));
    slices.on_change(move |change| for_slices.write().observe_slice(change));
    tokio::join!(namespaces.synced(), services.synced(), slices.synced());
}

/// Pods route everything through their node, so an address of the node's own needs no rule to be reached.
async fn claim(address: Ipv4Addr) -> Result<()> {
    let (connection, netlink, _) = rtnetlink::new_connection()?;
    tokio::spawn(connection);
    let mut request = netlink.address().add(LOOPBACK_INDEX, address.into(), 32).replace();
    // With any wider scope, the node might send its own traffic from this address.
    request.message_mut().header.scope = AddressScope::Host;
    Ok(request.execute().await?)
}

fn domain(text: &str) -> Result<Name, &'static str> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
    zone::parse_name(&text.to_ascii_lowercase()).filter(|_| is_plain).ok_or("expected a domain such as cluster.local")
}
