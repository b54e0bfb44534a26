//! Watching objects: a stream of JSON events, one a line.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use tokio::time::{Instant, sleep_until};

use super::Call;
use super::lens::Lens;
use super::selection::check_watch_options;
use crate::error::{ApiError, Result};
use crate::response::{self, Renderer};
use crate::store::{EventType, Revision, Stored, Watch};

const BOOKMARK_PERIOD: Duration = Duration::from_secs(60);
/// A watch with no timeout of its own gets a random one in this range, so that clients do not all return at once.
const DEFAULT_TIMEOUT_SECONDS: std::ops::Range<u64> = 1800..3600;
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);
/// Events that are already waiting are sent together, up to about this size.
const PIECE_BYTES: usize = 64 << 10;

impl Call {
    pub(super) async fn watch(&self) -> Result<Response> {
        check_watch_options(&self.query)?;
        let (store, resource) = (&self.server.store, &self.target.resource.storage.name);
        let ((filter, lens), revision) = (self.filter_and_lens()?, self.query.revision()?);
        let seconds = self.query.integer("timeoutSeconds")?.and_then(|seconds| u64::try_from(seconds).ok());
        let seconds =
            seconds.filter(|&seconds| seconds > 0).unwrap_or_else(|| rand::random_range(DEFAULT_TIMEOUT_SECONDS));
        let streaming_list = self.query.flag("sendInitialEvents");
        let bookmarks = self.query.flag("allowWatchBookmarks") == Some(true);

        let (mut initial, mut initial_end) = (Vec::new(), None);
        let started = match revision {
            // With no revision to start from, a client is first told of everything that exists.
            _ if streaming_list.unwrap_or(revision.is_none()) => store.reach(revision.unwrap_or(0)).await.map(|()| {
                let (snapshot, watch) = store.watch_from_now(resource, filter.clone());
                initial.extend(snapshot.select(&filter, None).cloned());
                initial_end = (bookmarks && streaming_list.is_some()).then_some(snapshot.revision);
                watch
            }),
            Some(revision) => store.watch_after(resource, filter, revision),
            None => Ok(store.watch_from_now(resource, filter).1),
        };
        let watch = match started {
            Ok(watch) => watch,
            // Clients expect to read "too old" in the stream, not in the status line.
            Err(error) => return Ok(response::json(error_line(error.into()))),
        };
        let initial = lens.objects(initial).await?;
        let stream = EventStream {
            lens,
            renderer: self.renderer.clone(),
            initial: initial.into_iter(),
            initial_end,
            watch,
            next_bookmark: bookmarks.then(|| Instant::now() + BOOKMARK_PERIOD),
            deadline: Instant::now() + Duration::from_secs(seconds).min(MAX_TIMEOUT),
            first: true,
            ended: false,
        };
        let pieces = futures::stream::unfold(stream, async |mut stream| {
            Some((Ok::<_, Infallible>(stream.next().await?), stream))
        });
        Ok(response::json(Body::from_stream(pieces)))
    }
}

struct EventStream {
    lens: Lens,
    renderer: Renderer,
    /// The objects that existed when the watch began, and the revision for the bookmark that follows them.
    initial: std::vec::IntoIter<Arc<Stored>>,
    initial_end: Option<Revision>,
    watch: Watch,
    /// `None` if the client wants no bookmarks.
    next_bookmark: Option<Instant>,
    deadline: Instant,
    first: bool,
    ended: bool,
}

impl EventStream {
    async fn next(&mut self) -> Option<Vec<u8>> {
        let mut piece = Vec::new();
        while piece.is_empty() && !self.ended {
            if let Err(error) = self.fill(&mut piece).await {
                piece.extend(error_line(error));
                self.ended = true;
            }
        }
        (!piece.is_empty()).then_some(piece)
    }

    async fn fill(&mut self, piece: &mut Vec<u8>) -> Result<()> {
        while let Some(stored) = self.initial.next() {
            self.write_event(piece, EventType::Added, stored.json())?;
            if piece.len() >= PIECE_BYTES {
                return Ok(());
            }
        }
        self.initial = Default::default();
        if let Some(revision) = self.initial_end.take() {
            write_line(piece, "BOOKMARK", &self.renderer.bookmark(revision, true)?);
        }
        if !piece.is_empty() {
            return Ok(());
        }

        let alarm = self.next_bookmark.map_or(self.deadline, |bookmark| bookmark.min(self.deadline));
        tokio::select! {
            // The alarm first, or a busy resource would keep a watch open for ever.
            biased;
            () = sleep_until(alarm) => self.ring(piece),
            event = self.watch.next() => {
                // A watcher that was cut off resumes from its last event, like one that timed out.
                self.ended = event.is_none();
                let mut waiting = event;
                while let Some(event) = waiting {
                    if let Some(event) = self.lens.event(event).await? {
                        self.write_event(piece, event.event_type, &event.json)?;
                    }
                    waiting = if piece.len() < PIECE_BYTES { self.watch.try_next() } else { None };
                }
                Ok(())
            }
            // Last, so that the removal of a definition's objects is seen before its own.
            () = self.lens.outdated() => {
                self.ended = true;
                Ok(())
            }
        }
    }

    /// Sends a bookmark, now and then and once more at the end, so that the client can resume from a recent
    /// revision even if nothing that it watches has changed.
    fn ring(&mut self, piece: &mut Vec<u8>) -> Result<()> {
        self.ended = Instant::now() >= self.deadline;
        if let Some(next_bookmark) = &mut self.next_bookmark {
            *next_bookmark = Instant::now() + BOOKMARK_PERIOD;
            if let Some(revision) = self.watch.progress() {
                write_line(piece, "BOOKMARK", &self.renderer.bookmark(revision, false)?);
            }
        }
        Ok(())
    }

    fn write_event(&mut self, piece: &mut Vec<u8>, event_type: EventType, json: &Bytes) -> Result<()> {
        let event_type = match event_type {
            EventType::Added => "ADDED",
            EventType::Modified => "MODIFIED",
            EventType::Deleted => "DELETED",
        };
        write_line(piece, event_type, &self.renderer.object_json(json, std::mem::take(&mut self.first))?);
        Ok(())
    }
}

fn write_line(out: &mut Vec<u8>, event_type: &str, object: &[u8]) {
    for part in [br#"{"type":""#, event_type.as_bytes(), br#"","object":"#, object, b"}\n"] {
        out.extend_from_slice(part);
    }
}

/// The event that ends a watch with `error`.
pub fn error_line(error: ApiError) -> Vec<u8> {
    let mut line = Vec::new();
    write_line(&mut line, "ERROR", serde_json::json!(error.into_status()).to_string().as_bytes());
    line
}
