//! The Kubernetes API over a durable store. One generic path serves every kind:
//!
//! ```text
//! authenticate → authorize → decode → default → admit → mutate → prepare → allocate → validate → vet → charge → commit → publish
//! ```
//!
//! `server` takes a request in, `rest` has a file for each verb, `kinds` holds what differs between kinds,
//! and `store` keeps the result.
//!
//! This library is internal to Coracle and changes without notice.

mod admission;
mod aggregation;
mod allocation;
mod authentication;
mod authorization;
mod cel;
mod custom;
mod discovery;
mod error;
pub mod faults;
mod health;
pub mod journal;
mod kinds;
mod kubelets;
mod metrics;
mod occupancy;
pub mod offline;
mod openapi;
mod operation;
mod options;
mod overload;
mod patch;
mod pod_security;
mod policies;
mod quota;
mod registry;
mod remote;
mod response;
mod rest;
mod server;
pub mod snapshot;
mod store;
#[cfg(test)]
mod tests;
mod tokens;
mod upgrade;
mod user;
mod webhooks;

use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};
use std::process::ExitCode;

use anyhow::Context;
use coracle_component::process::{self, Process, Threads};
use coracle_component::tls;
use coracle_model::{codec, schema, validation};
use futures::future::join_all;
use tokio::net::TcpListener;

pub use crate::occupancy::Occupancy;
pub use crate::options::Options;
use crate::rest::{OwnService, Peer};
use crate::server::Server;
pub use crate::store::{EtcdOptions, StoreOptions};

/// How often to pick another free port when one is taken at some of the addresses.
const PORT_ATTEMPTS: usize = 10;

pub fn main(options: Options) -> ExitCode {
    process::run(&options.process, Threads::PerCore, async |process| serve(&options, process).await)
}

async fn serve(options: &Options, process: Process) -> anyhow::Result<()> {
    process::allow_many_sockets();
    let ready = process.health.check("store");
    let client_authority = options.client_ca_file.as_deref();
    let tls = tls::Server::from_files(&options.tls_cert_file, &options.tls_private_key_file, client_authority)?;
    let published_authority = client_authority.map(std::fs::read_to_string).transpose()?;
    // It waits for etcd.
    let Some(server) = process.shutdown.run_until_cancelled(Server::start(options)).await.transpose()? else {
        return Ok(());
    };

    let listeners = listen(&options.bind_address, options.secure_port).await?;
    let port = listeners.first().context("there is no --bind-address")?.local_addr()?.port();
    let itself = Peer { address: options.advertised(), port };
    let own_service = OwnService::new(server.clone(), options.service_ranges.ips.first(), itself);
    own_service.enlist().await;
    for listener in &listeners {
        process::announce("api", listener.local_addr()?);
    }
    coracle_component::metrics::register_collector(metrics::ObjectCounts(server.clone()));

    tokio::spawn(journal::keep(server.clone()));

    let router = server.router();
    // Whatever has been acknowledged is durable already, so stopping needs no ceremony.
    tokio::select! {
        _ = join_all(listeners.into_iter().map(|listener| tls.clone().serve(listener, router.clone()))) => {}
        () = server.store.maintain() => {}
        () = own_service.keep() => {}
        () = aggregation::keep(&server, published_authority) => {}
        () = rest::keep_policy_status(&server) => {}
        () = rest::tend_others_definitions(&server) => {}
        () = health::report(&server.store, &ready) => {}
        () = process.shutdown.cancelled() => {}
    }
    Ok(())
}

/// Listens on one port at every address.
async fn listen(addresses: &[IpAddr], wanted: u16) -> anyhow::Result<Vec<TcpListener>> {
    'attempt: for _ in 0..PORT_ATTEMPTS {
        let (mut listeners, mut port) = (Vec::new(), wanted);
        for &ip in addresses {
            let address = SocketAddr::new(ip, port);
            let listener = match TcpListener::bind(address).await {
                Err(error) if wanted == 0 && error.kind() == ErrorKind::AddrInUse => continue 'attempt,
                bound => bound.with_context(|| format!("cannot listen on {address}"))?,
            };
            port = listener.local_addr()?.port();
            listeners.push(listener);
        }
        return Ok(listeners);
    }
    anyhow::bail!("found no port that is free at all of {addresses:?}; do the addresses overlap?")
}
