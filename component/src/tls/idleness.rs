//! Tells when a connection has had no request under way for too long.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use hyper::body::{Frame, SizeHint};
use tokio::sync::watch;

/// The number of a connection's requests whose answers have not ended. Cheap to clone.
#[derive(Clone, Default)]
pub struct Activity(watch::Sender<usize>);

/// Counts as one of them until it is dropped.
pub struct Busy(Activity);

impl Activity {
    pub fn begin(&self) -> Busy {
        self.0.send_modify(|open| *open += 1);
        Busy(self.clone())
    }

    /// Resolves once nothing has happened for between one and two times `patience`. Requests wake nobody.
    pub async fn idle_for(&self, patience: Duration) {
        let mut open = self.0.subscribe();
        loop {
            open.mark_unchanged();
            tokio::time::sleep(patience).await;
            if *open.borrow() == 0 && open.has_changed().is_ok_and(|has| !has) {
                return;
            }
        }
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.0.send_modify(|open| *open -= 1);
    }
}

/// An answer that keeps its request counted until its last byte.
pub struct Lasting {
    pub body: Body,
    pub _busy: Busy,
}

impl HttpBody for Lasting {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::timeout;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(60);

    #[tokio::test(start_paused = true)]
    async fn a_watch_keeps_a_connection_for_as_long_as_it_lasts() {
        let activity = Activity::default();
        let watch = activity.begin();
        assert!(timeout(PATIENCE * 100, activity.idle_for(PATIENCE)).await.is_err());
        drop(watch);
        assert!(timeout(PATIENCE * 3, activity.idle_for(PATIENCE)).await.is_ok());
    }
}
