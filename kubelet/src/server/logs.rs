//! `/containerLogs`: finds the run whose log is asked for, and streams it.

use std::io;

use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use coracle_api::{ObjectExt, time};
use jiff::Timestamp;
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::log_file::{LogFile, Selection};
use super::target::{Found, Target};
use super::{Refusal, Served};
use crate::pod::View;
use crate::runtime::Container;

const NOTHING_RUNS: &str = "This container is simulated: nothing is running, so there are no logs.\n";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LogQuery {
    follow: bool,
    previous: bool,
    timestamps: bool,
    tail_lines: Option<u64>,
    limit_bytes: Option<usize>,
    since_seconds: Option<i64>,
    since_time: Option<Timestamp>,
}

pub async fn serve(
    State(served): State<Served>,
    Path(target): Path<Target>,
    Query(query): Query<LogQuery>,
) -> Result<Response, Refusal> {
    let (Found { pods, view, mut views }, name) = (served.find(&target).await?, &target.container);
    let container = choose(&view, name, query.previous)?.clone();
    let path = match &container.log_path {
        Some(path) => path,
        None if pods.are_simulated() => return Ok(NOTHING_RUNS.into_response()),
        None => return Err((StatusCode::NOT_FOUND, format!("the node no longer has the log of container {name:?}"))),
    };

    let seconds_ago = query.since_seconds.map(|seconds| time::after(Timestamp::now(), seconds.saturating_neg()));
    let selection = Selection {
        tail_lines: query.tail_lines,
        since: query.since_time.or(seconds_ago),
        timestamps: query.timestamps,
        limit_bytes: query.limit_bytes,
    };
    let log = LogFile::open(path, selection, query.follow && container.exit.is_none()).await.map_err(|error| {
        (StatusCode::INTERNAL_SERVER_ERROR, format!("cannot read the log of container {name:?}: {error}"))
    })?;
    let exited = async move {
        let runs = |view: &View| view.containers.iter().any(|it| it.id == container.id && it.exit.is_none());
        // A worker that is gone has no containers either.
        views.wait_for(|view| !view.as_deref().is_some_and(runs)).await.ok();
    };
    let (chunks, body) = mpsc::channel::<io::Result<Vec<u8>>>(1);
    tokio::spawn(log.send(chunks, exited));
    Ok(([(header::CONTENT_TYPE, "text/plain")], Body::from_stream(ReceiverStream::new(body))).into_response())
}

/// Goes by the status, so that "previous" is the run that the user sees as `lastState`.
fn choose<'a>(view: &'a View, name: &str, previous: bool) -> Result<&'a Container, Refusal> {
    let (pod, status) = (view.report.pod.name(), &view.report.status);
    let lists = [&status.init_container_statuses, &status.container_statuses, &status.ephemeral_container_statuses];
    let mut statuses = lists.into_iter().flatten().flatten();
    let Some(status) = statuses.find(|status| status.name == name) else {
        return Err((StatusCode::NOT_FOUND, format!("container {name:?} not found in pod {pod:?}")));
    };
    let last = status.last_state.as_ref().and_then(|state| state.terminated.as_ref()?.container_id.as_ref());
    let id = if previous { last } else { status.container_id.as_ref() };
    let chosen = id.and_then(|id| view.containers.iter().find(|container| id.ends_with(&container.id)));
    chosen.ok_or_else(|| {
        let waiting = status.state.as_ref().and_then(|state| state.waiting.as_ref()?.reason.as_deref());
        let subject = format!("container {name:?} in pod {pod:?}");
        let message = match waiting {
            _ if previous => format!("previous terminated {subject} not found"),
            Some("ErrImagePull") => format!("{subject} is waiting to start: image can't be pulled"),
            Some("ImagePullBackOff") => format!("{subject} is waiting to start: trying and failing to pull image"),
            Some(reason) => format!("{subject} is waiting to start: {reason}"),
            None => format!("{subject} is terminated"),
        };
        (StatusCode::BAD_REQUEST, message)
    })
}
