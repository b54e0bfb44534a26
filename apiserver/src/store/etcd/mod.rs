//! The backend that any number of apiservers can share. docs/etcd.md says how they keep out of each other's way.

mod follower;
mod layout;
mod members;
mod session;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::task::AbortOnDropHandle;
use tonic::Code;

use self::follower::Follower;
use self::layout::Layout;
use self::session::{Head, Session};
use super::backend::{Backend, Outage, Record, SharedFeed, Write};
use super::{EtcdOptions, Key, Revision, StoreError};

type Question = oneshot::Sender<Result<Revision, StoreError>>;

pub(super) struct Etcd {
    session: Arc<Session>,
    questions: mpsc::UnboundedSender<Question>,
    _tasks: AbortOnDropHandle<()>,
}

impl Etcd {
    /// Loads every object into `feed`, which then gets each change.
    pub async fn connect(options: &EtcdOptions, compaction: Duration, feed: SharedFeed) -> anyhow::Result<Self> {
        let session = Arc::new(Session::new(options)?);
        let mut follower = Follower { session: session.clone(), feed, reached: None };
        follower.start().await?;
        let ((questions, asked), shared) = (mpsc::unbounded_channel(), session.clone());
        let tasks = async move {
            tokio::join!(follower.run(), answer(&shared, asked), compact(&shared, compaction));
        };
        Ok(Self { session, questions, _tasks: AbortOnDropHandle::new(tokio::spawn(tasks)) })
    }

    /// Once every member has been tried in vain, nobody is kept waiting until one has answered again.
    fn check_quorum(&self) -> Result<(), StoreError> {
        self.session.outage.borrow().map_or(Ok(()), |outage| Err(StoreError::Unavailable(outage.to_string())))
    }
}

impl Backend for Etcd {
    fn commit(&self, write: Write) -> BoxFuture<'_, Result<Revision, StoreError>> {
        let session = self.session.clone();
        async move {
            self.check_quorum()?;
            // A client that hangs up must not leave its write on the list of those that were sent.
            tokio::spawn(async move { session.commit(write).await }).await.map_err(stopped)?
        }
        .boxed()
    }

    fn restore(&self, objects: Vec<(Key, Record)>, floor: Revision) -> BoxFuture<'_, Result<Revision, StoreError>> {
        self.session.restore(objects, floor).boxed()
    }

    fn revision(&self) -> BoxFuture<'_, Result<Revision, StoreError>> {
        async move {
            self.check_quorum()?;
            let (question, answer) = oneshot::channel();
            self.questions.send(question).map_err(stopped)?;
            answer.await.map_err(stopped)?
        }
        .boxed()
    }

    fn outage(&self) -> watch::Receiver<Option<Outage>> {
        self.session.outage.subscribe()
    }

    fn is_shared(&self) -> bool {
        true
    }
}

pub(super) async fn check(options: &EtcdOptions) -> anyhow::Result<()> {
    Ok(Session::new(options)?.head().await.map(drop)?)
}

fn stopped(_: impl Sized) -> StoreError {
    StoreError::Unavailable("its link to etcd has stopped".to_owned())
}

/// All who ask for the revision while one read is under way share the next.
async fn answer(session: &Session, mut asked: mpsc::UnboundedReceiver<Question>) {
    let mut questions = Vec::new();
    while asked.recv_many(&mut questions, usize::MAX).await > 0 {
        let ours = |Head { layout, revision }| layout.map_or(0, |layout: Layout| layout.ours(revision));
        let revision = session.head().await.map(ours);
        for question in questions.drain(..) {
            // A client that has hung up needs no answer.
            let _ = question.send(revision.clone());
        }
    }
}

/// Drops only what is at least a `period` old, so apiservers need not agree on whose turn it is.
async fn compact(session: &Session, period: Duration) {
    while !period.is_zero() {
        let earlier = session.head().await;
        tokio::time::sleep(period).await;
        if let Ok(earlier) = earlier
            && let Err(status) = session.members.compact(earlier.revision).await
            && status.code() != Code::OutOfRange
        {
            tracing::warn!("cannot compact etcd: {}", status.message());
        }
    }
}
