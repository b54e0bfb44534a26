//! The route that saves and restores a running cluster.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{Method, StatusCode, header};

use super::file::Writer;
use super::{Contents, MAX_BYTES};
use crate::error::{ApiError, Result};
use crate::rest;
use crate::server::Server;
use crate::user::{MASTERS, User};

const PIECE_OBJECTS: usize = 64;

pub async fn serve(server: Arc<Server>, user: &User, request: &Parts, body: Body) -> Result<Response> {
    // A role that grants every path is common, and is not meant to grant every Secret.
    if !user.is_in(MASTERS) {
        let why = format!("snapshot is forbidden: User {:?} is not in the group {MASTERS:?}", user.name);
        return Err(ApiError::with_code(StatusCode::FORBIDDEN, why));
    }
    // A parameter such as `dryRun` must not be ignored.
    if request.uri.query().is_some_and(|query| query.split('&').any(|pair| !pair.starts_with("timeout="))) {
        return Err(ApiError::bad_request("the route for snapshots takes no query parameters"));
    }
    match request.method {
        Method::GET => Ok(save(&server)),
        Method::PUT => {
            let file = axum::body::to_bytes(body, MAX_BYTES).await.map_err(|error| {
                ApiError::bad_request(format!("cannot read the snapshot, which may take {MAX_BYTES} bytes: {error}"))
            })?;
            let contents = tokio::task::spawn_blocking(move || Contents::read(&file)).await;
            let contents = contents.map_err(ApiError::internal)?.map_err(ApiError::bad_request)?;
            tracing::info!(user = user.name, "restoring a snapshot of {} objects", contents.count());
            // A client that hangs up must not leave it half done.
            tokio::spawn(restore(server, contents)).await.map_err(ApiError::internal)??;
            Ok(StatusCode::NO_CONTENT.into_response())
        }
        _ => Err(ApiError::method_not_allowed()),
    }
}

fn save(server: &Server) -> Response {
    let (revision, mut objects) = server.store.everything();
    objects.retain(|object| !super::tells_who_runs(&object.key));
    let ((writer, header), mut objects) = (Writer::begin(revision), objects.into_iter());
    let mut writer = Some(writer);
    let pieces = std::iter::from_fn(move || {
        let open = writer.as_mut()?;
        match Vec::from_iter(objects.by_ref().take(PIECE_OBJECTS).map(|object| open.object(&object))).concat() {
            piece if piece.is_empty() => writer.take().map(Writer::end),
            piece => Some(piece),
        }
    });
    let body = futures::stream::iter([header].into_iter().chain(pieces).map(Ok::<_, Infallible>));
    ([(header::CONTENT_TYPE, "application/jsonl")], Body::from_stream(body)).into_response()
}

async fn restore(server: Arc<Server>, contents: Contents) -> Result<()> {
    super::restore(&server.store, contents).await?;
    rest::furnish(&server).await
}
