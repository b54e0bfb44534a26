//! Runs the pods of one node, or of many simulated ones.
//!
//! This library is internal to Coracle and changes without notice.

mod dns;
pub mod image;
mod node;
pub mod oci;
mod options;
mod pod;
mod pressure;
mod probe;
pub mod runtime;
mod server;
pub mod shutdown;
mod simulated;
mod start;
mod static_pod;
mod usage;
mod volume;

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use coracle_api::{ObjectExt, PodExt, storage};
use coracle_component::client::Filter;
use coracle_component::events::Recorder;
use coracle_component::health::Check;
use coracle_component::informer::Informer;
use coracle_component::process::{self, Process, Threads};
use coracle_component::{private_file, tls};
use futures::future::{join_all, try_join_all};
use k8s_openapi::api::core::v1::Pod;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::node::{Checks, Machine, Node};
pub use crate::oci::run_shim_if_invoked;
pub use crate::options::Options;
use crate::options::RuntimeChoice;
use crate::pod::Pods;
pub use crate::pressure::Policy;
use crate::pressure::{Disks, Monitor};
use crate::runtime::Runtime;
use crate::start::ServiceLinks;
use crate::static_pod::{StaticPods, is_static_uid};
use crate::volume::Watches;

/// Each node's pods, by the node's name.
type PodsByNode = Arc<HashMap<String, Arc<Pods>>>;

/// Stopping the kubelet leaves its containers running, for the next one to find.
pub fn main(options: Options) -> ExitCode {
    process::run(&options.process, Threads::One, async |process| {
        process.shutdown.run_until_cancelled(run(&options, &process)).await.unwrap_or(Ok(()))
    })
}

async fn run(options: &Options, process: &Process) -> anyhow::Result<()> {
    let names = options.node_names();
    let (checks, following) = (Arc::new(Checks::new(&process.health, &names)), process.health.check("pods"));
    let is_real = options.runtime == RuntimeChoice::Oci;
    ensure!(!is_real || names.len() == 1, "only --runtime simulated can host several nodes");
    let is_for_one = options.pod_manifest_path.is_some() || options.shutdown_socket.is_some();
    ensure!(!is_for_one || names.len() == 1, "--pod-manifest-path and --shutdown-socket are for a single node");
    options.policy.check()?;
    let _lock = is_real.then(|| lock(&options.root_dir)).transpose()?;

    let tls =
        tls::Server::from_files(&options.tls_cert_file, &options.tls_private_key_file, Some(&options.client_ca_file))?;
    let listener = TcpListener::bind((options.address, options.port)).await;
    let listener = listener.with_context(|| format!("cannot listen on {}:{}", options.address, options.port))?;
    let address = listener.local_addr()?;
    process::announce("kubelet", address);

    let client = options.api.client("coracle-kubelet").await?;
    let lease_client = options.api.client("coracle-kubelet").await?;
    // However many nodes there are, they share one watch of each kind.
    let (own_pods, own_nodes) = match names.as_slice() {
        [name] => (Filter::fields(format!("spec.nodeName={name}")), Filter::fields(format!("metadata.name={name}"))),
        _ => (Filter::fields("spec.nodeName!="), Filter::default()),
    };
    let (pod_informer, node_informer) = (Informer::start(&client, own_pods), Informer::start(&client, own_nodes));
    let recorder = Recorder::start(&client, "kubelet");
    let machine = Arc::new(options.policy.shape(Machine::inspect(&options.root_dir)));
    let (watches, mut nodes) = (Watches::new(client.clone()), Vec::new());
    for name in names {
        let runtime = open_runtime(options).await?;
        nodes.push(Arc::new(Node {
            ip: options.node_ip()?,
            port: address.port(),
            labels: options.node_labels.clone(),
            timing: options.timing,
            dns: options.dns.clone().on_hosts_network(options.pull_network_namespace.is_none()),
            checks: checks.clone(),
            machine: machine.clone(),
            network: watch::Sender::new(!runtime.needs_pod_range()),
            latest: watch::Sender::new(None),
            shutting_down: watch::Sender::new(false),
            pressure: watch::Sender::default(),
            runtime,
            pods_folder: is_real.then(|| options.root_dir.join(volume::PODS)),
            volumes_folder: std::path::absolute(&options.root_dir)?.join(storage::FOLDERS),
            client: client.clone(),
            lease_client: lease_client.clone(),
            watches: watches.clone(),
            service_links: if is_real { ServiceLinks::follow(&client) } else { ServiceLinks::default() },
            recorder: recorder.on_host(&name),
            name,
        }));
    }
    nodes.iter().filter(|_| is_real).for_each(|node| dns::check_limits(node));
    let pods: PodsByNode =
        Arc::new(nodes.iter().map(|node| (node.name.clone(), Arc::new(Pods::new(node.clone())))).collect());
    let disks = is_real.then(|| Disks { root_dir: options.root_dir.clone(), image_dir: options.image_dir() });
    let monitors = nodes.iter().map(|node| Monitor::new(node, &pods[&node.name], &options.policy, disks.as_ref()));
    let monitors = monitors.collect::<anyhow::Result<Vec<_>>>()?;

    tokio::select! {
        _ = join_all(monitors.into_iter().map(Monitor::run)) => Ok(()),
        () = tls.serve(listener, server::router(pod_informer.clone(), pods.clone())) => Ok(()),
        () = volume::provisioned::reclaim(&client, &nodes) => Ok(()),
        outcome = node::keep_registered(&nodes, node_informer) => outcome,
        outcome = follow_pods(options, pod_informer.clone(), &pods, following) => outcome,
        outcome = await_shutdown(options, &pod_informer, &pods) => outcome,
    }
}

async fn open_runtime(options: &Options) -> anyhow::Result<Arc<dyn Runtime>> {
    if options.runtime == RuntimeChoice::Simulated {
        return Ok(Arc::new(simulated::Simulated::default()));
    }
    let config = oci::Config {
        root_dir: options.root_dir.clone(),
        image_dir: options.image_dir(),
        cgroup_root: options.cgroup_root.clone(),
        pull_network_namespace: options.pull_network_namespace.clone(),
    };
    Ok(Arc::new(oci::Oci::open(config).await?))
}

/// Two kubelets on one folder would each take the other's containers for their own.
fn lock(root_dir: &Path) -> anyhow::Result<File> {
    private_file::create_dir(root_dir)?;
    let path = root_dir.join("kubelet.lock");
    let file = File::create(&path).with_context(|| format!("cannot open {}", path.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => bail!("another kubelet is using {}", root_dir.display()),
        Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {}", path.display())),
    }
}

async fn await_shutdown(options: &Options, informer: &Informer<Pod>, pods: &PodsByNode) -> anyhow::Result<()> {
    match options.shutdown_socket.as_ref().zip(pods.values().next()) {
        Some((socket, pods)) => shutdown::serve(shutdown::listen(socket)?, pods.clone(), informer.clone()).await,
        None => std::future::pending().await,
    }
}

/// Follows both sources of pods. The files do not wait for the API.
async fn follow_pods(
    options: &Options,
    informer: Informer<Pod>,
    pods: &PodsByNode,
    health: Check,
) -> anyhow::Result<()> {
    let mut statics = HashMap::new();
    for (name, pods) in pods.iter() {
        pods.recover().await.context("cannot find the node's containers")?;
        statics.insert(name.clone(), StaticPods::new(pods.clone()));
    }
    tokio::select! {
        outcome = try_join_all(statics.values().map(|it| it.follow(options.pod_manifest_path.clone()))) => outcome.map(drop),
        outcome = follow_api(informer, pods, statics.clone(), health) => outcome,
    }
}

/// Hands each pod to its node, once the full list is in: only then can an orphan be told from a pod not yet heard of.
async fn follow_api(
    informer: Informer<Pod>,
    pods: &PodsByNode,
    statics: HashMap<String, Arc<StaticPods>>,
    health: Check,
) -> anyhow::Result<()> {
    informer.synced().await;
    let mut reported = HashMap::<String, Vec<_>>::new();
    for pod in informer.list().into_iter().filter(|pod| pod.mirror_of().is_none()) {
        reported.entry(pod.node_name().unwrap_or_default().to_owned()).or_default().push(pod);
    }
    for (name, pods) in pods.iter() {
        pods.resume(&reported.remove(name).unwrap_or_default()).await?;
    }
    drop(reported);
    let by_node = pods.clone();
    informer.on_change(move |change| {
        match change.object().node_name().and_then(|name| by_node.get(name).zip(statics.get(name))) {
            Some((_, statics)) if change.object().mirror_of().is_some() => statics.observe_mirror(change),
            Some((pods, _)) => pods.observe(change),
            None => tracing::trace!("pod {} is another kubelet's", change.object().key()),
        }
    });
    for pods in pods.values() {
        pods.end_orphans(|uid| !is_static_uid(uid));
        pods.all_observed.cancel();
    }
    health.follow(vec![informer.link()]).await;
    Ok(())
}
