//! The routes that set, list and clear faults.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{Method, StatusCode};

use super::validation::validate;
use super::{Fault, FaultList};
use crate::authorization::Mode;
use crate::error::{ApiError, Result, Subject};
use crate::rest::Body;
use crate::server::Server;
use crate::user::{MASTERS, User};

/// Bounds every list and text in a rule, and so the time that a request spends on matching.
const MAX_RULE_BYTES: usize = 16 << 10;

/// Serves `path`, which is what follows [`PATH`](super::PATH).
pub fn serve(server: &Server, identity: &User, path: &[&str], request: &Parts, body: &Body) -> Result<Response> {
    let user = &identity.name;
    // Under RBAC the request has been authorized by its path. A server that allows all still keeps these routes.
    if server.authorizer.uses(Mode::AlwaysAllow) && !identity.is_in(MASTERS) {
        let why = format!("faults is forbidden: User {user:?} is not in the group {MASTERS:?}");
        return Err(ApiError::with_code(StatusCode::FORBIDDEN, why));
    }
    // A parameter such as `dryRun` must not be ignored.
    if request.uri.query().is_some_and(|query| query.split('&').any(|pair| !pair.starts_with("timeout="))) {
        return Err(ApiError::bad_request("the routes for faults take no query parameters"));
    }
    let all = |items| Ok(Json(FaultList { items }).into_response());
    let one = |id, faults: Vec<Fault>| {
        let fault = faults.into_iter().find(|fault| fault.id == id);
        Ok(Json(fault.ok_or_else(|| ApiError::not_found(Subject::core("faults", id)))?).into_response())
    };
    let clear = |id| {
        let cleared = server.faults.clear(id);
        cleared.iter().for_each(|fault| tracing::info!(user, hits = fault.hits, "cleared fault {}", fault.id));
        cleared
    };
    match (&request.method, path) {
        (&Method::POST, []) => Ok((StatusCode::CREATED, Json(set(server, user, body)?)).into_response()),
        (&Method::GET, []) => all(server.faults.list()),
        (&Method::GET, [id]) => one(*id, server.faults.list()),
        (&Method::DELETE, []) => all(clear(None)),
        (&Method::DELETE, [id]) => one(*id, clear(Some(*id))),
        (_, [] | [_]) => Err(ApiError::method_not_allowed()),
        _ => Err(ApiError::no_such_path()),
    }
}

fn set(server: &Server, user: &str, body: &Body) -> Result<Fault> {
    if body.bytes.len() > MAX_RULE_BYTES {
        return Err(ApiError::too_large(format!("a rule may take at most {MAX_RULE_BYTES} bytes")));
    }
    let rule = serde_json::from_slice(&body.bytes)
        .map_err(|error| ApiError::bad_request(format!("the body is not a fault's rule in JSON: {error}")))?;
    let fault = server.faults.set(validate(rule, &server.registry)?)?;
    tracing::info!(user, "set fault {}: {}", fault.id, serde_json::to_string(&fault.rule)?);
    Ok(fault)
}
