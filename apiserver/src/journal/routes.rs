//! The route that reads the journal, once or for as long as the client follows.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use http::Method;
use http::request::Parts;
use jiff::Timestamp;
use tokio::time::{Instant, timeout_at};

use super::book::Name;
use super::outline::Outline;
use super::view::{self, View};
use super::{Gap, Head, Line, Object, Sequence};
use crate::error::{ApiError, Result};
use crate::response;
use crate::rest::Query;
use crate::server::Server;
use crate::store::Key;
use crate::user::User;

/// A follower then has to ask again, and so to show its credentials again.
const LONGEST_FOLLOW: Duration = Duration::from_secs(30 * 60);
const MEDIA_TYPE: &str = "application/x-ndjson";
const PIECE_BYTES: usize = 64 << 10;

pub fn serve(server: Arc<Server>, user: Arc<User>, request: &Parts) -> Result<Response> {
    if request.method != Method::GET {
        return Err(ApiError::method_not_allowed());
    }
    let query = Query::parse(request.uri.query().unwrap_or_default());
    if query.flag("all") == Some(true) {
        return all(&server, &user);
    }
    let (subject, resumed) = (subject(&query)?, resumed(&query)?);
    server.authorize(&user, &view::access(&subject))?;

    let resource = format!("{}.{}", subject.resource, subject.group);
    let key = Key::new(resource.trim_end_matches('.'), &subject.namespace, &subject.name);
    let live = server.store.get(&key).and_then(|stored| Outline::of(&stored));
    let (name, began) = (Name::of(&subject), server.journal.began);
    let mut lines = vec![Line::Head(Head { user: user.name.clone(), began, exists: live.is_some() })];

    let book = server.journal.open(&server);
    let cursor = match resumed {
        Some((journal, sequence)) if journal == began => sequence.min(book.newest()),
        _ => {
            // A follower that has been through a restart has missed something, however new the object is.
            lines.extend(resumed.map(|_| Line::Gap(Gap::Restart(began))));
            lines.extend(View::new(&server, &book, &user).past(&name, live.as_ref()));
            book.newest()
        }
    };
    drop(book);
    lines.push(Line::Reached(cursor));

    let follows_until = (query.flag("follow") == Some(true)).then(|| Instant::now() + LONGEST_FOLLOW);
    let answer = Answer { server, user, name, lines: lines.into_iter(), cursor, follows_until };
    let pieces = futures::stream::unfold(answer, async |mut answer| Some((answer.next().await.transpose()?, answer)));
    Ok(response::with_type(MEDIA_TYPE, Body::from_stream(pieces)))
}

fn all(server: &Arc<Server>, user: &User) -> Result<Response> {
    let head = Line::Head(Head { user: user.name.clone(), began: server.journal.began, exists: true });
    let book = server.journal.open(server);
    let (past, end) = (View::new(server, &book, user).all(), Line::Reached(book.newest()));
    drop(book);
    let lines =
        [head].into_iter().chain(past).chain([end]).map(|line| serde_json::to_string(&line).map(|it| it + "\n"));
    Ok(response::with_type(MEDIA_TYPE, Body::from_stream(futures::stream::iter(lines))))
}

/// Nothing is queued for a follower. It has only its place in the book, however long it stalls.
struct Answer {
    server: Arc<Server>,
    user: Arc<User>,
    name: Name,
    lines: std::vec::IntoIter<Line>,
    cursor: Sequence,
    follows_until: Option<Instant>,
}

impl Answer {
    async fn next(&mut self) -> serde_json::Result<Option<Vec<u8>>> {
        while self.lines.as_slice().is_empty() {
            self.lines = Default::default();
            let Some(deadline) = self.follows_until.filter(|deadline| Instant::now() < *deadline) else {
                return Ok(None);
            };
            let (mut filed, cursor) = (self.server.journal.filed.subscribe(), self.cursor);
            if timeout_at(deadline, filed.wait_for(|newest| *newest > cursor)).await.is_ok() {
                self.look();
            }
        }
        let mut piece = Vec::new();
        while piece.len() < PIECE_BYTES
            && let Some(line) = self.lines.next()
        {
            serde_json::to_writer(&mut piece, &line)?;
            piece.push(b'\n');
        }
        Ok(Some(piece))
    }

    fn look(&mut self) {
        let book = self.server.journal.book.lock();
        let mut lines = View::new(&self.server, &book, &self.user).news(&self.name, &mut self.cursor);
        if !lines.is_empty() {
            lines.push(Line::Reached(self.cursor));
        }
        self.lines = lines.into_iter();
    }
}

/// The object by its name alone.
fn subject(query: &Query) -> Result<Object> {
    let [group, resource, namespace, name] =
        ["group", "resource", "namespace", "name"].map(|part| query.text(part).unwrap_or_default().to_owned());
    if resource.is_empty() || name.is_empty() {
        return Err(ApiError::bad_request("the journal needs the parameters resource and name"));
    }
    if resource.contains('.')
        || group.ends_with('.')
        || [&group, &resource, &namespace, &name].iter().any(|it| it.contains('/'))
    {
        return Err(ApiError::bad_request(
            "resource must be a bare plural, such as pods, and no parameter may have a '/'",
        ));
    }
    Ok(Object { group, resource, namespace, name, kind: String::new(), uid: Arc::default() })
}

/// The journal that a follower was reading, and how far it had got.
fn resumed(query: &Query) -> Result<Option<(Timestamp, Sequence)>> {
    let (began, after) = (query.text("began"), query.text("after"));
    let read = began.and_then(|it| it.parse().ok()).zip(after.and_then(|it| it.parse().ok()));
    if read.is_none() && began.or(after).is_some() {
        return Err(ApiError::bad_request("to resume, give began as the head had it, and a sequence as after"));
    }
    Ok(read)
}
