//! What each effect does to a request.

use std::io;
use std::sync::Arc;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::StatusCode;
use tokio::sync::watch;
use tokio::time::timeout;

use super::table::Armed;
use super::{Effect, Faults, Verb};
use crate::error::{ApiError, Result};
use crate::operation::Operation;
use crate::{response, rest};

#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub user: &'a str,
    pub agent: &'a str,
}

impl Faults {
    /// Answers with `serve`, unless a fault interferes. Delays add up; of the other faults, the oldest to strike wins.
    pub async fn around(
        &self,
        caller: Caller<'_>,
        operation: &Operation,
        serve: impl Future<Output = Result<Response>>,
    ) -> Result<Response> {
        let news = (operation.verb == Verb::Watch).then(|| self.0.subscribe());
        let known = self.0.borrow().clone();
        let matching = || known.iter().filter(|fault| fault.matches(caller, operation));

        for fault in matching() {
            if let Effect::Latency { delay } = fault.rule.effect
                && fault.strikes()
            {
                // The request goes on either way: after the delay, or as soon as the fault is over.
                let _ = timeout(delay, fault.over()).await;
            }
        }
        if let Some(refusal) = matching().find_map(|fault| fault.refusal(operation)) {
            return Ok(refusal);
        }
        let response = serve.await?;
        if !response.status().is_success() {
            return Ok(response);
        }
        if matching().any(|fault| fault.rule.effect == Effect::LostReply {} && fault.strikes()) {
            // Should the status line get out before the connection breaks, it too leaves the outcome open.
            return Ok((StatusCode::GATEWAY_TIMEOUT, broken_body()).into_response());
        }
        let Some(news) = news else { return Ok(response) };
        let (user, agent) = (caller.user.to_owned(), caller.agent.to_owned());
        let watch = OpenWatch { user, agent, operation: operation.clone(), known, news };
        Ok(response.map(|events| watch.expose(events)))
    }
}

impl Armed {
    /// The answer that replaces serving the request, if this fault has one and strikes.
    fn refusal(&self, operation: &Operation) -> Option<Response> {
        let error = match self.rule.effect {
            Effect::Error { code } => ApiError::with_code(StatusCode::from_u16(code).ok()?, self.notice()),
            Effect::Conflict {} => ApiError::conflict(operation.resource.subject(&operation.name), self.notice()),
            Effect::Gone {} if operation.verb == Verb::List => self.gone(),
            _ => return self.end_of_watch().map(response::json),
        };
        self.strikes().then(|| error.into_response())
    }

    /// What is left of a watch, if this fault ends watches and strikes.
    fn end_of_watch(&self) -> Option<Body> {
        match self.rule.effect {
            Effect::CutWatch {} if self.strikes() => Some(broken_body()),
            Effect::Gone {} if self.strikes() => Some(rest::error_line(self.gone()).into()),
            _ => None,
        }
    }

    fn gone(&self) -> ApiError {
        ApiError::expired(format!("too old resource version: {}", self.notice()))
    }

    fn notice(&self) -> String {
        format!("injected by fault {}", self.id)
    }
}

/// A body that fails makes the server drop the connection, or over HTTP/2 reset the stream.
fn broken_body() -> Body {
    Body::from_stream(stream::iter([Err::<Bytes, _>(io::Error::other("broken by a fault"))]))
}

struct OpenWatch {
    user: String,
    agent: String,
    operation: Operation,
    /// The faults that have had their chance at this watch.
    known: Vec<Arc<Armed>>,
    news: watch::Receiver<Vec<Arc<Armed>>>,
}

impl OpenWatch {
    /// Passes `events` on until a fault ends them. Each piece is whole lines, so an error can follow any of them.
    fn expose(self, events: Body) -> Body {
        let open = Some((events.into_data_stream(), Box::pin(self.struck())));
        Body::from_stream(stream::unfold(open, async |open| {
            let (mut events, mut struck) = open?;
            tokio::select! {
                biased;
                end = &mut struck => Some((end.into_data_stream().next().await?, None)),
                piece = events.next() => Some((piece?, Some((events, struck)))),
            }
        }))
    }

    async fn struck(mut self) -> Body {
        let caller = Caller { user: &self.user, agent: &self.agent };
        while self.news.changed().await.is_ok() {
            let current = self.news.borrow_and_update().clone();
            let new = current.iter().filter(|fault| !self.known.iter().any(|known| Arc::ptr_eq(known, fault)));
            let mut matching = new.filter(|fault| fault.matches(caller, &self.operation));
            if let Some(end) = matching.find_map(|fault| fault.end_of_watch()) {
                return end;
            }
            self.known = current;
        }
        std::future::pending().await
    }
}
