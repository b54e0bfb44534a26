//! Keeps the board's objects equal to the cluster's, and says whether the apiserver can be reached.

use std::any::Any;
use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use coracle_component::backoff::Backoff;
use coracle_component::client::{self, Error, Filter};
use coracle_component::informer::{Informer, Link};
use coracle_component::kind::{Kind, Object, group_of};
use http::Method;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{Node, PersistentVolumeClaim, Pod, ReplicationController, Service};
use serde_json::json;
use tokio::sync::{mpsc, watch};

use super::Dashboard;
use super::card::{Card, Drawn};

/// The `apiVersion` and `kind` of an owner reference.
type OwnerKind = (String, String);

struct Watches {
    dashboard: Arc<Dashboard>,
    namespace: String,
    /// Each watches for as long as it is kept.
    informers: Vec<Box<dyn Any + Send + Sync>>,
    /// The groups and names of the kinds that are watched, or cannot be.
    tried: HashSet<(String, String)>,
    owners: mpsc::UnboundedSender<OwnerKind>,
    /// The kinds that the user may not list.
    hidden: Vec<String>,
}

pub async fn start(dashboard: &Arc<Dashboard>, namespace: &str) -> Result<()> {
    let (owners, met) = mpsc::unbounded_channel();
    let (informers, tried, hidden) = Default::default();
    let mut watches =
        Watches { dashboard: dashboard.clone(), namespace: namespace.to_owned(), informers, tried, owners, hidden };
    let link = watches.add::<Pod>().await?;
    let link = link.context("you may not list these pods; name a namespace in which you may, with -n")?;
    watches.add::<Node>().await?;
    watches.add::<Deployment>().await?;
    watches.add::<ReplicaSet>().await?;
    watches.add::<StatefulSet>().await?;
    watches.add::<DaemonSet>().await?;
    watches.add::<ReplicationController>().await?;
    watches.add::<CronJob>().await?;
    watches.add::<Job>().await?;
    watches.add::<Service>().await?;
    watches.add::<HorizontalPodAutoscaler>().await?;
    watches.add::<PersistentVolumeClaim>().await?;
    tokio::spawn(watches.run(link, met));
    Ok(())
}

impl Watches {
    async fn run(mut self, mut link: watch::Receiver<Link>, mut met: mpsc::UnboundedReceiver<OwnerKind>) {
        // It counts the apiserver's returns, after each of which the page asks its questions again.
        let mut epoch = 0_u64;
        link.wait_for(|link| link.synced).await.ok();
        let mut untried = HashSet::new();
        let mut backoff = Backoff::reconnecting();
        loop {
            let connected = link.borrow().connected;
            let card = json!({
                "connected": connected,
                "epoch": epoch,
                "control": self.dashboard.machinery.control(),
                "namespace": self.namespace,
                "folderFlag": self.dashboard.connection().origin.folder_flag,
                "hidden": self.hidden,
            });
            self.dashboard.board.put("cluster", card);
            tokio::select! {
                Ok(()) = link.changed() => epoch += u64::from(link.borrow().connected),
                Some(kind) = met.recv() => {
                    if !self.has_tried(&kind) {
                        untried.insert(kind);
                    }
                }
                () = backoff.wait(), if connected && !untried.is_empty() => {
                    for kind in std::mem::take(&mut untried) {
                        if self.add_owner(&kind).await.is_err() {
                            untried.insert(kind);
                        }
                    }
                    if untried.is_empty() {
                        backoff.reset();
                    }
                }
            }
        }
    }

    fn has_tried(&self, (api_version, name): &OwnerKind) -> bool {
        self.tried.contains(&(group_of(api_version).to_owned(), name.clone()))
    }

    async fn add<K: Object + Drawn>(&mut self) -> Result<Option<watch::Receiver<Link>>, Error> {
        let kind = Kind::of::<K>();
        let Some(filter) = self.admitted(&kind).await? else { return Ok(None) };
        let informer = Informer::<K>::start(&self.dashboard.connection().client, filter);
        Ok(Some(self.show(informer, &kind, kind.name.to_lowercase())))
    }

    /// An operator's kind is watched from when one of its objects first owns something.
    async fn add_owner(&mut self, owner: &OwnerKind) -> Result<()> {
        if self.has_tried(owner) {
            return Ok(());
        }
        let (connection, (api_version, name)) = (self.dashboard.discover_again().await?, owner);
        let Some(kind) = connection.kinds.find(api_version, name) else {
            self.tried.insert((group_of(api_version).to_owned(), name.clone()));
            return Ok(());
        };
        if let Some(filter) = self.admitted(kind).await? {
            let informer = Informer::start_metadata(&connection.client, kind.resource(), filter);
            let word = format!("{}.{}", kind.name.to_lowercase(), kind.group());
            self.show(informer, kind, word.trim_end_matches('.').to_owned());
        }
        Ok(())
    }

    /// An informer would take a refusal for an outage, and try for ever.
    async fn admitted(&mut self, kind: &Kind) -> Result<Option<Filter>, Error> {
        let filter = Filter::namespace(if kind.namespaced { &self.namespace } else { "" });
        let (connection, path) = (self.dashboard.connection(), kind.resource().collection_path(&filter.namespace));
        let request = connection.client.request(Method::GET, path).list_metadata_only().query("limit", "1");
        let is_admitted = match request.send_ignoring_reply().await {
            Ok(()) => true,
            Err(error) if matches!(error.code(), Some(403..=405)) => false,
            Err(error) => return Err(error),
        };
        self.tried.insert((kind.group().to_owned(), kind.name.to_string()));
        self.hidden.extend((!is_admitted).then(|| kind.qualified()));
        Ok(is_admitted.then_some(filter))
    }

    /// `word` starts the cards' ids.
    fn show<K>(&mut self, informer: Informer<K>, kind: &Kind, word: String) -> watch::Receiver<Link>
    where
        K: client::Object + Drawn,
    {
        let (board, owners, name) = (self.dashboard.board.clone(), self.owners.clone(), kind.name.clone());
        let mut reported = HashSet::new();
        informer.on_change(move |change| {
            let object = &**change.object();
            let id = format!("{word}/{}/{}", object.namespace(), object.name());
            if change.after().is_none() {
                return board.remove(&id);
            }
            board.put(&id, Card::of(&name, object));
            for owner in object.owners().iter().map(|owner| (owner.api_version.clone(), owner.kind.clone())) {
                if reported.insert(owner.clone()) {
                    owners.send(owner).ok();
                }
            }
        });
        let link = informer.link();
        self.informers.push(Box::new(informer));
        link
    }
}
