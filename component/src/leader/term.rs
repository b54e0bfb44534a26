//! One spell as the leader. It has a thread and a runtime of its own, so that ending it ends every task
//! that it spawned, and the next term starts from empty caches.

use anyhow::Context;
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::client::{Client, ConnectOptions};
use crate::health::Health;

pub(super) struct Term {
    stop: DropGuard,
    over: CancellationToken,
}

impl Term {
    /// Returns once `work` has reached its first wait.
    pub async fn begin(
        api: &ConnectOptions,
        agent: &str,
        writes_until: watch::Receiver<Instant>,
        health: Health,
        work: impl AsyncFn(Client, Health) + Send + 'static,
    ) -> anyhow::Result<Self> {
        let (api, agent) = (api.clone(), agent.to_owned());
        let (stop, over) = (CancellationToken::new(), CancellationToken::new());
        let (stopped, on_exit) = (stop.clone(), over.clone().drop_guard());
        let (begun, outcome) = oneshot::channel();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let serve = move || {
            runtime.block_on(async {
                // A client's connections belong to the runtime that opens them, so the term has its own.
                match api.client(&agent).await {
                    Ok(client) => {
                        let working = stopped.run_until_cancelled(work(client.writing_until(writes_until), health));
                        futures::join!(working, async { begun.send(Ok(())).ok() }).1
                    }
                    Err(error) => begun.send(Err(error)).ok(),
                }
            });
            drop(runtime);
            drop(on_exit);
        };
        std::thread::Builder::new().name("term".into()).spawn(serve).context("cannot start a thread")?;
        outcome.await.context("the work ended as it began")??;
        Ok(Self { stop: stop.drop_guard(), over })
    }

    /// Resolves if the work returns or panics, which it should never do.
    pub async fn failed(&self) {
        self.over.cancelled().await;
    }

    pub async fn end(self) {
        drop(self.stop);
        self.over.cancelled().await;
    }
}
