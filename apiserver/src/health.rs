//! The apiserver's health: over gRPC, and at `/livez`, `/readyz` and `/healthz` in upstream's forms.

use axum::response::{IntoResponse, Response};
use http::StatusCode;

use crate::error::{ApiError, Result};
use crate::store::Store;

#[derive(Clone, Copy)]
enum Check {
    Ping,
    Store,
}

impl Check {
    /// A restart cures neither a full disk nor a stalled one, so the store has no say in liveness.
    fn all_of(endpoint: &str) -> &'static [Self] {
        if endpoint == "livez" { &[Self::Ping] } else { &[Self::Ping, Self::Store] }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Ping => "ping",
            Self::Store => "store",
        }
    }

    /// Scripts that were written for upstream know the store as `etcd`.
    fn is_called(self, name: &str) -> bool {
        name == self.name() || matches!((self, name), (Self::Store, "etcd"))
    }

    fn failure(self, store: &Store) -> Option<String> {
        match self {
            Self::Ping => None,
            Self::Store => store.outage().borrow().map(|outage| outage.to_string()),
        }
    }
}

/// Keeps the gRPC `check` in step with the store. Runs until dropped.
pub async fn report(store: &Store, check: &coracle_component::health::Check) {
    let mut outage = store.outage();
    loop {
        let current = *outage.borrow_and_update();
        check.set(current.is_none());
        if let Some(outage) = current {
            tracing::error!("{outage}");
        }
        if outage.changed().await.is_err() {
            return;
        }
    }
}

/// Anybody may ask, so the reason for a failure is left to [`single`].
pub fn all(store: &Store, endpoint: &str, query: &str) -> Response {
    let parameters: Vec<_> = form_urlencoded::parse(query.as_bytes()).collect();
    let values = |name| parameters.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_ref());
    let excluded = || values("exclude").flat_map(|names| names.split(','));
    let checks = Check::all_of(endpoint);

    let (mut report, mut passed) = (String::new(), true);
    for check in checks {
        let name = check.name();
        report += &if excluded().any(|excluded| check.is_called(excluded)) {
            format!("[+]{name} excluded: ok\n")
        } else if check.failure(store).is_some() {
            passed = false;
            format!("[-]{name} failed: reason withheld\n")
        } else {
            format!("[+]{name} ok\n")
        };
    }
    let unknown = excluded().filter(|name| !checks.iter().any(|check| check.is_called(name)));
    let unknown: Vec<_> = unknown.map(|name| format!("{name:?}")).collect();
    if !unknown.is_empty() {
        report += &format!("warn: some health checks cannot be excluded: no matches for {}\n", unknown.join(","));
    }
    match (passed, values("verbose").next()) {
        (true, None) => "ok".into_response(),
        (true, Some(_)) => format!("{report}{endpoint} check passed\n").into_response(),
        (false, _) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{report}{endpoint} check failed\n")).into_response(),
    }
}

pub fn single(store: &Store, endpoint: &str, name: &str) -> Result<Response> {
    let check = Check::all_of(endpoint).iter().find(|check| check.is_called(name));
    Ok(match check.ok_or_else(ApiError::no_such_path)?.failure(store) {
        None => "ok".into_response(),
        Some(why) => (StatusCode::INTERNAL_SERVER_ERROR, format!("internal server error: {why}\n")).into_response(),
    })
}
