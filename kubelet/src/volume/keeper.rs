//! The task that makes one pod's volumes, and rewrites them whenever the pod or a source of theirs changes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use coracle_api::quantity::Quantity;
use coracle_api::resources::{MEMORY, Resources, is_sidecar};
use coracle_api::service_account::VOLUME_PREFIX;
use coracle_api::{ObjectExt, PodExt};
use coracle_component::informer::Informer;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use k8s_openapi::api::core::v1::{Container, EmptyDirVolumeSource, PersistentVolumeClaim, Pod, ProjectedVolumeSource};
use tokio::sync::{Notify, watch};

use super::claim::Claim;
use super::folder::{Access, VolumeFolder};
use super::kind::{self, Kind};
use super::projection::{Sources, Tokens};
use super::token::{Token, Wanted};
use super::watches::Seen;
use super::{Ready, host_path, layout, projection};
use crate::node::Node;
use crate::pod::events::Events;
use crate::start::{Downward, Source};

/// A failure is tried again, and told again, after a pause that doubles. No watch tells when a hostPath appears.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(122);
/// Until the pause has grown to this, a watch that has not answered is only slow, and no cause for an event.
const PATIENCE: Duration = Duration::from_secs(8);

pub struct Keeper {
    node: Arc<Node>,
    /// None on a simulated node, which makes nothing but waits for the same objects.
    folder: Option<VolumeFolder>,
    watched: BTreeMap<Source, watch::Receiver<Seen>>,
    renewed: BTreeMap<Wanted, watch::Receiver<Token>>,
    /// What the two above said at the last look.
    seen: Sources,
    tokens: Tokens,
    provided: watch::Sender<Ready>,
    /// By volume, a watch on each claim that could not be mounted.
    awaited: BTreeMap<String, Informer<PersistentVolumeClaim>>,
    claim_bound: Arc<Notify>,
    pause: Duration,
}

impl Keeper {
    pub fn new(node: Arc<Node>, pod_uid: &str, provided: watch::Sender<Ready>) -> Self {
        let folder = node.pod_folder(pod_uid).map(|folder| VolumeFolder::of_pod(&folder));
        let (watched, renewed, seen, tokens, awaited, claim_bound) = Default::default();
        Self { node, folder, watched, renewed, seen, tokens, provided, awaited, claim_bound, pause: FIRST_PAUSE }
    }

    pub async fn run(mut self, mut wanted: watch::Receiver<Option<Arc<Pod>>>) {
        loop {
            let Some(pod) = wanted.borrow_and_update().clone() else { break };
            // A namespace's ConfigMaps are deleted along with its pods, which must not lose files as they stop.
            let is_settled =
                if pod.is_terminating() { self.refresh_tokens(&pod).await } else { self.refresh(&pod).await };
            if is_settled {
                self.pause = FIRST_PAUSE;
            }
            let mut changes: FuturesUnordered<_> = self.watched.values_mut().map(|seen| seen.changed()).collect();
            let mut renewals: FuturesUnordered<_> = self.renewed.values_mut().map(|token| token.changed()).collect();
            tokio::select! {
                // The worker is gone only when the kubelet is stopping, and then the volumes stay.
                changed = wanted.changed() => if changed.is_err() { return },
                Some(Ok(())) = changes.next() => {}
                Some(Ok(())) = renewals.next() => {}
                () = self.claim_bound.notified() => {}
                () = tokio::time::sleep(self.pause), if !is_settled => self.pause = LONGEST_PAUSE.min(self.pause * 2),
            }
        }
        if let Err(error) = self.on_node(|folder| folder.remove()).await {
            tracing::warn!("an ended pod's volumes stay until it is deleted: {error:#}");
        }
    }

    /// Says whether every volume is now as it should be. One that is not holds up no other.
    async fn refresh(&mut self, pod: &Pod) -> bool {
        let mut volumes: Vec<_> = kind::mounted(pod).collect();
        // Nearly every pod has this volume, and on a simulated node nothing would read it. That is not worth a watch.
        for (name, _) in volumes.extract_if(.., |(name, _)| self.folder.is_none() && name.starts_with(VOLUME_PREFIX)) {
            self.provided.send_if_modified(|ready| ready.insert(name.to_owned(), None).is_none());
        }
        // Looked at once for all volumes, so that a change while one is being written is not taken as dealt with.
        self.look(pod.namespace(), volumes.iter().map(|(_, kind)| kind));
        self.look_at_tokens(pod);
        let mut is_settled = true;
        for (name, kind) in volumes {
            let is_provided = self.provided.borrow().contains_key(name);
            let outcome = match kind {
                Kind::Projected(volume) => self.project(pod, name, &volume).await,
                _ if is_provided => continue,
                Kind::Claim(claim) => {
                    is_settled &= self.provide_claim(pod, name, &claim).await;
                    continue;
                }
                Kind::EmptyDir(volume) => self.create_empty(pod, name, &volume).await.map(|()| true),
                Kind::HostPath(volume) => self.on_node(move |_| host_path::provide(&volume)).await.map(|()| true),
            };
            let is_current = outcome.unwrap_or_else(|error| {
                let message = format!("MountVolume.SetUp failed for volume {name:?} : {error:#}");
                Events::of_pod(&self.node.recorder, pod).warning("FailedMount", message);
                false
            });
            // An earlier kubelet's files do for a restart, until there are newer ones.
            if !is_provided && (is_current || self.folder.iter().any(|folder| layout::is_written(&folder.path(name)))) {
                self.provided.send_modify(|ready| ready.extend([(name.to_owned(), None)]));
            }
            is_settled &= is_current;
        }
        is_settled
    }

    /// A pod that is slow to stop may outlive its tokens. Its other files stay as they were last seen.
    async fn refresh_tokens(&mut self, pod: &Pod) -> bool {
        self.tokens = latest(&mut self.renewed);
        let mut is_settled = true;
        for (name, kind) in kind::mounted(pod) {
            if let Kind::Projected(volume) = kind
                && projection::tokens(&volume).any(|it| matches!(self.tokens.get(&it), Some(Token::Issued(_))))
            {
                is_settled &= self.project(pod, name, &volume).await.is_ok();
            }
        }
        is_settled
    }

    /// Asks for each token that is not asked for yet, unless the node is simulated, and notes the latest of all.
    fn look_at_tokens(&mut self, pod: &Pod) {
        for (_, kind) in kind::mounted(pod).filter(|_| self.folder.is_some()) {
            let Kind::Projected(volume) = kind else { continue };
            for wanted in projection::tokens(&volume) {
                self.renewed.entry(wanted).or_insert_with_key(|wanted| wanted.follow(&self.node.client, pod));
            }
        }
        self.tokens = latest(&mut self.renewed);
    }

    /// Watches each source that is not watched yet, and notes the latest of all.
    fn look<'a>(&mut self, namespace: &str, kinds: impl Iterator<Item = &'a Kind>) {
        for kind in kinds {
            let Kind::Projected(volume) = kind else { continue };
            for source in projection::sources(volume) {
                self.watched.entry(source).or_insert_with_key(|source| self.node.watches.follow(namespace, source));
            }
        }
        self.seen = latest(&mut self.watched);
    }

    /// False while a source has yet to be heard of.
    async fn project(&self, pod: &Pod, name: &str, volume: &ProjectedVolumeSource) -> Result<bool> {
        let Self { node, seen, tokens, .. } = self;
        let is_awaited = |source| matches!(seen.get(&source), Some(Seen::NotYet));
        let is_unanswered = |wanted| matches!(tokens.get(&wanted), Some(Token::NotYet));
        let is_waiting = projection::sources(volume).any(is_awaited) || projection::tokens(volume).any(is_unanswered);
        if self.pause < PATIENCE && is_waiting {
            return Ok(false);
        }
        // A volume cannot ask for the pod's address.
        let downward = Downward { pod, pod_ip: node.ip, node_ip: node.ip, machine: &node.machine };
        let payload = projection::project(volume, seen, tokens, &downward).map_err(|reason| anyhow!(reason))?;
        let (name, fs_group, size) = (name.to_owned(), fs_group(pod)?, node.machine.memory_bytes);
        let write = move |folder: &VolumeFolder| {
            folder.create_in_memory(&name, Access { mode: 0o1777, fs_group }, size)?;
            Ok(layout::write(&folder.path(&name), &payload, fs_group)?)
        };
        self.on_node(write).await.map(|()| true)
    }

    /// Says whether it could.
    async fn provide_claim(&mut self, pod: &Pod, name: &str, claim: &Claim) -> bool {
        match async { claim.provide(&self.node, pod, name, fs_group(pod)?).await }.await {
            Ok(path) => {
                self.awaited.remove(name);
                self.provided.send_modify(|ready| ready.extend([(name.to_owned(), path)]));
                true
            }
            Err(error) => {
                Events::of_pod(&self.node.recorder, pod).warning("FailedMount", format!("{error:#}"));
                let bound = self.claim_bound.clone();
                self.awaited
                    .entry(name.to_owned())
                    .or_insert_with(|| claim.watch(&self.node, move || bound.notify_one()));
                false
            }
        }
    }

    async fn create_empty(&self, pod: &Pod, name: &str, volume: &EmptyDirVolumeSource) -> Result<()> {
        let (name, fs_group) = (name.to_owned(), fs_group(pod)?);
        let access = |usual| Access { mode: volume.mode.map_or(usual, |mode| mode.cast_unsigned() & 0o1777), fs_group };
        match volume.medium.as_deref().unwrap_or_default() {
            "" => {
                let access = access(0o777);
                self.on_node(move |folder| folder.create_on_disk(&name, access)).await
            }
            medium if medium == "Memory" || medium.starts_with("HugePages") => {
                let (access, size) = (access(0o1777), memory_size(pod, volume, self.node.machine.memory_bytes));
                self.on_node(move |folder| folder.create_in_memory(&name, access, size)).await
            }
            other => bail!("unknown storage medium {other:?}"),
        }
    }

    async fn on_node(&self, work: impl FnOnce(&VolumeFolder) -> Result<()> + Send + 'static) -> Result<()> {
        let Some(folder) = self.folder.clone() else { return Ok(()) };
        tokio::task::spawn_blocking(move || work(&folder)).await?
    }
}

fn latest<K: Clone + Ord, V: Clone>(followed: &mut BTreeMap<K, watch::Receiver<V>>) -> BTreeMap<K, V> {
    followed.iter_mut().map(|(key, value)| (key.clone(), value.borrow_and_update().clone())).collect()
}

fn fs_group(pod: &Pod) -> Result<Option<u32>> {
    let group = pod.spec.as_ref().and_then(|spec| spec.security_context.as_ref()?.fs_group);
    group.map(u32::try_from).transpose().context("fsGroup is not a group ID")
}

/// The least of the volume's limit, the pod's and the node's memory.
pub fn memory_size(pod: &Pod, volume: &EmptyDirVolumeSource, node_bytes: i64) -> i64 {
    let own = volume.size_limit.as_ref().and_then(|text| text.0.parse::<Quantity>().ok()).map(|limit| limit.value());
    own.filter(|bytes| *bytes > 0).into_iter().chain(memory_limit(pod)).fold(node_bytes, i64::min)
}

/// The most that the containers which run together may use. None unless each has a limit.
fn memory_limit(pod: &Pod) -> Option<i64> {
    let limit = |container: &Container| {
        let bytes = Resources::from_list(container.resources.as_ref()?.limits.as_ref()).get(MEMORY).value();
        (bytes > 0).then_some(bytes)
    };
    let (mut running, mut peak) = (0_i64, 0);
    let inits = pod.init_containers().iter().map(|init| (init, is_sidecar(init)));
    for (container, stays) in inits.chain(pod.containers().iter().map(|main| (main, true))) {
        let with_it = running.saturating_add(limit(container)?);
        peak = peak.max(with_it);
        if stays {
            running = with_it;
        }
    }
    Some(peak)
}
