//! The process that keeps a cluster running. `up` starts it, with or without `--detach`, and it is the
//! parent of every component. Under Compose each container has one, for its own service.

mod faults;
mod gateway;
mod keeper;
mod launch;
mod lifetime;
mod machines;
mod reaper;
mod remote;
mod restart;
mod service;
mod shared;
mod site;

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::pin::pin;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use coracle_proto::supervisor::WatchResponse;
use futures::FutureExt;
use tokio::sync::{Mutex, Notify, watch};
use tracing::info;

pub use launch::{CONTAINER_HEALTH, HEALTH_PAGE};
pub use lifetime::Lifetime;
pub use remote::Remote;
pub use site::Container;

use crate::cluster::credentials::Identity;
use crate::cluster::lock::RunLock;
use crate::cluster::{Folder, Runtime, Settings, renewal};
use crate::interrupts::Interrupts;
use crate::joining;
use crate::network::Network;
use machines::Machines;
use reaper::Reaper;
use shared::Shared;
use site::Site;

#[derive(clap::Args)]
pub struct Options {
    dir: PathBuf,
    #[command(flatten)]
    lifetime: Lifetime,
}

pub async fn run(options: Options) -> Result<()> {
    // Out of the terminal's reach: Ctrl-C goes to `up` alone, which then stops the cluster in order.
    rustix::process::setsid().context("cannot start a session")?;
    rustix::thread::set_name(c"coracle").context("cannot name the process")?;
    coracle_component::process::start_logging(tracing::Level::INFO.into());
    let mut interrupts = Interrupts::catch()?;
    let starter_ended = lifetime::end_of(options.lifetime.stop_with)?;
    let mut owner_ended = pin!(lifetime::end_of(options.lifetime.purge_with)?);

    let folder = Folder::open(&options.dir)?.context("the cluster's folder is missing")?;
    let mut settings = Settings::load(&folder)?.context("the cluster's settings are missing")?;
    let lock = RunLock::inherit()?;
    let site = create_network(&folder, &mut settings).await?.map_or(Site::Loopback, Site::Bridged);
    let shared = share(folder, lock, site)?;
    let Shared { folder, state, .. } = &*shared;

    let (joined, certificate_lifetime) = (settings.joined, settings.tuning.certificate_lifetime());
    let machines = Arc::new(Mutex::new(Machines::start(shared.clone(), settings).await?));
    service::serve(folder, state.clone(), machines.clone())?;
    // `up` waits for this line, unless it has been killed.
    writeln!(std::io::stdout()).ok();

    let certificate = joined.map_or(Identity::Apiserver, |joined| Identity::Kubelet(joined.node)).certificate(folder);
    let renew = async || match joined {
        Some(joined) => joining::renew(folder, joined).await,
        None => machines.lock().await.renew_certificates().await,
    };
    let mut changes = state.subscribe();
    let (reason, purge) = tokio::select! {
        biased;
        () = &mut owner_ended => ("its owner has ended", true),
        () = starter_ended => ("`coracle up` has ended", false),
        () = interrupts.next() => ("a signal said so", false),
        _ = changes.wait_for(|state| state.stopping) => ("a command said so", false),
        never = renewal::keep(&certificate, certificate_lifetime, renew) => match never {},
        never = gateway::keep(&shared, &machines) => match never {},
    };
    info!("stopping the cluster: {reason}");
    stop(&shared, &machines).await?;
    // An owner that was killed while it waited for this cannot delete the folder itself.
    if purge || owner_ended.now_or_never().is_some() {
        folder.purge()?;
    }
    Ok(())
}

/// Keeps one service running until the container is stopped.
pub async fn run_in_container(folder: Folder, settings: Settings, container: Container) -> Result<()> {
    let mut interrupts = Interrupts::catch()?;
    let (lock, service) = (RunLock::wait(&folder).await?, container.service);
    let shared = share(folder, lock, Site::Container(container))?;
    let machines = Arc::new(Mutex::new(Machines::start_service(shared.clone(), settings, service)));
    service::serve(&shared.folder, shared.state.clone(), machines.clone())?;
    let mut changes = shared.state.subscribe();
    tokio::select! {
        () = interrupts.next() => {}
        _ = changes.wait_for(|state| state.stopping) => {}
    }
    stop(&shared, &machines).await
}

fn share(folder: Folder, lock: RunLock, site: Site) -> Result<Arc<Shared>> {
    let state = watch::Sender::new(WatchResponse { pid: std::process::id(), ..WatchResponse::default() });
    Ok(Arc::new(Shared { folder, lock, reaper: Reaper::start()?, site, state, invited: Notify::new() }))
}

async fn stop(shared: &Shared, machines: &Mutex<Machines>) -> Result<()> {
    shared.state.send_modify(|state| state.stopping = true);
    let swept = machines.lock().await.stop().await;
    shared.reaper.reap();
    swept
}

async fn create_network(folder: &Folder, settings: &mut Settings) -> Result<Option<Network>> {
    if settings.runtime == Runtime::Simulated {
        return Ok(None);
    }
    let network = Network::create(folder.id(), settings.subnet, settings.joined.map(|joined| joined.subnet)).await;
    let network = network.context("cannot set up the nodes' network")?;
    if settings.subnet.replace(network.subnet) != Some(network.subnet) {
        settings.save(folder)?;
    }
    Ok(Some(network))
}

/// Through /proc, so that restarts still work after the file has been rebuilt or deleted.
fn this_program() -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("coracle");
    command
}
