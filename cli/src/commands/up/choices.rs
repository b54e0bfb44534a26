//! From the flags of `up`, and the settings of last time, to the settings for this start.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::ops::Range;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use anyhow::{Context, Result, bail, ensure};
use coracle_apiserver::EtcdOptions;

use crate::cluster::{Node, Runtime, Settings, Tuning};
use crate::output::notice;
use crate::programs;

const DEFAULT_NODES: u8 = 3;
/// Below node ports and below the range that the kernel hands out, so that a port stays free while the cluster is down.
const API_PORTS: Range<u16> = 20_000..30_000;

#[derive(clap::Args)]
pub struct Choices {
    /// How many nodes [default: 3, or as many as last time]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(..=i64::from(Node::LIMIT)))]
    nodes: Option<u8>,
    /// What runs pods
    #[arg(long, default_value = "auto")]
    runtime: RuntimeChoice,
    /// Also open the API to other machines, at one of this machine's addresses or at 0.0.0.0
    #[arg(long, value_name = "IP[:PORT]", value_parser = listen_address)]
    listen: Option<(Ipv4Addr, Option<u16>)>,
    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten, next_help_heading = "etcd")]
    etcd: EtcdOptions,
}

fn listen_address(text: &str) -> Result<(Ipv4Addr, Option<u16>), &'static str> {
    let with_port = text.parse::<SocketAddrV4>().ok().filter(|address| address.port() != 0);
    let parsed = with_port.map(|address| (*address.ip(), Some(address.port()))).or(text.parse().ok().zip(Some(None)));
    parsed.ok_or("expected an IPv4 address with or without a port, such as 192.168.1.5:6443")
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum RuntimeChoice {
    /// As last time; at first oci, or simulated without the privileges for that
    Auto,
    /// Real containers, which need root
    Oci,
    /// Pods become Ready, but nothing runs in them
    Simulated,
}

impl Choices {
    pub fn settle(&self, earlier: Option<&Settings>) -> Result<Settings> {
        let runtime = self.runtime(earlier.map(|earlier| earlier.runtime))?;
        let mut settings = match earlier {
            Some(earlier) => earlier.clone(),
            None => Settings::new(runtime, free_port()?),
        };
        if self.nodes.is_some() || self.listen.is_some() || !self.etcd.is_unset() {
            settings.check_not_joined()?;
        }
        if let Some((address, port)) = self.listen {
            (settings.listen, settings.api_port) = (Some(address), port.unwrap_or(settings.api_port));
        }
        if !self.etcd.is_unset() {
            let is_same_store = |it: &Settings| !it.etcd.is_unset() && it.etcd.prefix() == self.etcd.prefix();
            ensure!(
                earlier.is_none_or(is_same_store),
                "this cluster keeps its objects elsewhere; to move them, use `coracle snapshot save`, and then \
                 `coracle up --from-snapshot` with another --dir"
            );
            settings.etcd = self.etcd.clone();
        }
        let present = settings.nodes.len();
        if let Some(count) = self.nodes.or(earlier.is_none().then_some(DEFAULT_NODES)) {
            ensure!(
                usize::from(count) >= present,
                "this cluster has {present} nodes and --nodes can only add more; leave the flag out, and then use \
                 `coracle node remove`"
            );
            settings.grow_to(count);
        }
        settings.without_proxies =
            runtime == Runtime::Oci && self.named_runtime().is_none() && !programs::is_installed("nft");
        if settings.without_proxies && !settings.nodes.is_empty() {
            notice(
                "Pods will run, but without Services, DNS or traffic between nodes.\n  Why: nft is not on PATH\n  \
                 For those, install the package nftables, and conntrack too, and start the cluster again.",
            );
        }
        settings.tuning = self.tuning.or(&settings.tuning);
        settings.check_kubelet_flags()?;
        Ok(settings)
    }

    /// Whether a cluster with these settings is what was asked for.
    pub fn are_met_by(&self, settings: &Settings) -> bool {
        self.nodes.is_none_or(|count| usize::from(count) == settings.nodes.len())
            && self.named_runtime().is_none_or(|runtime| runtime == settings.runtime)
            && self.listen.is_none_or(|(address, port)| {
                settings.listen == Some(address) && port.is_none_or(|port| port == settings.api_port)
            })
            && (self.etcd.is_unset() || self.etcd == settings.etcd)
            && self.tuning.or(&settings.tuning) == settings.tuning
    }

    fn named_runtime(&self) -> Option<Runtime> {
        match self.runtime {
            RuntimeChoice::Auto => None,
            RuntimeChoice::Oci => Some(Runtime::Oci),
            RuntimeChoice::Simulated => Some(Runtime::Simulated),
        }
    }

    fn runtime(&self, earlier: Option<Runtime>) -> Result<Runtime> {
        let named = self.named_runtime();
        if let (Some(named), Some(earlier)) = (named, earlier) {
            ensure!(named == earlier, "this cluster's runtime is {earlier}; for {named}, {START_AFRESH}");
        }
        let wanted = named.or(earlier);
        if wanted == Some(Runtime::Simulated) {
            return Ok(Runtime::Simulated);
        }
        match coracle_kubelet::oci::check_machine() {
            Ok(()) => Ok(Runtime::Oci),
            Err(reason) if wanted.is_some() => bail!("cannot run real containers: {reason}"),
            Err(reason) => {
                notice(format_args!(
                    "Using simulated nodes: pods become Ready, but nothing runs in them.\n  \
                     Why: {reason}\n  For real containers, start a new cluster as root (sudo coracle up)."
                ));
                Ok(Runtime::Simulated)
            }
        }
    }
}

const START_AFRESH: &str = "use another --dir, or delete this cluster with `coracle down --purge`";

/// Keeps the API's port unless another program has taken it. One that other machines know of does not move.
pub fn secure_port(settings: &mut Settings) -> Result<()> {
    if let Some(address) = settings.listen {
        let address = SocketAddrV4::new(address, settings.api_port);
        TcpListener::bind(address).with_context(|| format!("cannot listen on {address}; change that with --listen"))?;
    } else if settings.joined.is_none() && !is_free(settings.api_port) {
        let taken = std::mem::replace(&mut settings.api_port, free_port()?);
        notice(format_args!("Port {taken} is in use, so the API moves to port {}.", settings.api_port));
    }
    Ok(())
}

fn free_port() -> Result<u16> {
    let mut candidates = std::iter::repeat_with(|| rand::random_range(API_PORTS)).take(100);
    candidates
        .find(|&port| is_free(port) && claim(port))
        .context("cannot listen on 127.0.0.1; is the loopback interface up?")
}

/// The apiserver listens only later, so another `up` is warned off by a name that is held until this one ends.
fn claim(port: u16) -> bool {
    let held =
        SocketAddr::from_abstract_name(format!("coracle-port-{port}")).and_then(|it| UnixDatagram::bind_addr(&it));
    !held.map(std::mem::forget).is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
}

fn is_free(port: u16) -> bool {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
}
