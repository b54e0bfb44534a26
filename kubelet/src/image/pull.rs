//! Runs pulls, each on a thread that lasts as long as it does, and shares them among the pods that wait.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow};
use futures::future::{BoxFuture, FutureExt, WeakShared};
use parking_lot::Mutex;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tokio::sync::oneshot;

use super::name::Name;
use super::{Image, Store, registry};
use crate::runtime::Login;

/// The error is text because every waiter gets a copy.
type Outcome = Result<Image, String>;
/// Pods share a pull only if they log in alike, so that none fails, or succeeds, by another's password.
type Request = (Name, Option<Login>);

pub(crate) struct Puller {
    store: Store,
    network_namespace: Option<PathBuf>,
    /// Weak, so that a pull is abandoned when the last pod that wanted it is gone.
    running: Arc<Mutex<HashMap<Request, WeakShared<BoxFuture<'static, Outcome>>>>>,
}

impl Puller {
    /// Registries are reached from `network_namespace`, if given, and not from the node's own.
    pub fn new(store: Store, network_namespace: Option<PathBuf>) -> Self {
        Self { store, network_namespace, running: Arc::default() }
    }

    pub async fn pull(&self, name: &str, login: Option<&Login>) -> anyhow::Result<Image> {
        let request: Request = (name.parse()?, login.cloned());
        let pull = {
            let mut running = self.running.lock();
            running.get(&request).and_then(WeakShared::upgrade).unwrap_or_else(|| {
                let pull = self.start(request.clone()).shared();
                running.retain(|_, other| other.upgrade().is_some());
                running.extend(pull.downgrade().map(|pull| (request, pull)));
                pull
            })
        };
        pull.await.map_err(|reason| anyhow!(reason))
    }

    fn start(&self, request: Request) -> BoxFuture<'static, Outcome> {
        let (store, namespace, running) = (self.store.clone(), self.network_namespace.clone(), self.running.clone());
        let (mut sender, receiver) = oneshot::channel();
        let key = request.clone();
        let work = move || {
            let pulled = pull_on_this_thread(&store, request, namespace.as_deref(), sender.closed());
            // Nobody listens to an abandoned pull.
            let _ = sender.send(pulled);
        };
        let pull = async move {
            std::thread::Builder::new().name("pull".to_owned()).spawn(work).context("cannot start a thread")?;
            receiver.await.context("the pull stopped unexpectedly")?
        };
        let finish = move |pulled: anyhow::Result<Image>| {
            running.lock().remove(&key);
            pulled.map_err(|error| format!("{error:#}"))
        };
        pull.map(finish).boxed()
    }
}

fn pull_on_this_thread(
    store: &Store,
    (name, login): Request,
    namespace: Option<&Path>,
    abandoned: impl Future<Output = ()>,
) -> anyhow::Result<Image> {
    // The threads that resolve host names are started by this one, and inherit its namespace.
    if let Some(path) = namespace {
        File::open(path)
            .and_then(|namespace| Ok(move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?))
            .with_context(|| format!("cannot enter the network namespace {}", path.display()))?;
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        tokio::select! {
            image = registry::download(store, &name, login, &|_, _| ()) => Ok(image?),
            () = abandoned => Err(anyhow!("no pod wants the image any more")),
        }
    })
}
