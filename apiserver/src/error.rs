//! Refusals, in the form of upstream's Status object, with its codes, reasons and messages.

use std::borrow::Cow;
use std::fmt::Display;

use axum::response::{IntoResponse, Response};
use coracle_model::ownership::Conflicts;
use http::{StatusCode, header};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ListMeta, Status, StatusCause, StatusDetails};

use crate::patch::PatchError;
use crate::store::StoreError;
use crate::validation::{self, FieldError};

pub type Result<T, E = ApiError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub code: StatusCode,
    reason: Cow<'static, str>,
    message: String,
    details: Option<Box<StatusDetails>>,
    /// With an expired continue token: one that resumes the list from the present state.
    continue_token: Option<String>,
    is_unlogged: bool,
    /// Nothing was written, and the request should be decided again on what the store holds now.
    pub is_outdated: bool,
}

/// The object that an error is about. Upstream puts a kind in `kind` for some errors, and a plural for others.
#[derive(Clone, Copy, Default)]
pub struct Subject<'a> {
    pub group: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
}

impl<'a> Subject<'a> {
    pub fn core(kind: &'a str, name: &'a str) -> Self {
        Self { group: "", kind, name }
    }

    /// A request's options, such as `ListOptions`.
    pub fn options(kind: &'a str) -> Self {
        Self { group: "meta.k8s.io", kind, name: "" }
    }

    pub fn details(self) -> StatusDetails {
        let present = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let (group, kind, name) = (present(self.group), present(self.kind), present(self.name));
        StatusDetails { group, kind, name, ..Default::default() }
    }
}

impl Display for Subject<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let dot = if self.group.is_empty() { "" } else { "." };
        write!(formatter, "{}{dot}{} {:?}", self.kind, self.group, self.name)
    }
}

impl ApiError {
    fn new(code: StatusCode, reason: &'static str, message: impl Display) -> Self {
        Self {
            code,
            reason: reason.into(),
            message: message.to_string(),
            details: None,
            continue_token: None,
            is_unlogged: false,
            is_outdated: false,
        }
    }

    fn about(self, subject: Subject) -> Self {
        Self { details: Some(subject.details().into()), ..self }
    }

    pub fn caused_by(mut self, reason: &str, message: impl Display, field: Option<&str>) -> Self {
        let (reason, message) = (Some(reason.to_owned()), Some(message.to_string()));
        let cause = StatusCause { reason, message, field: field.map(str::to_owned) };
        self.details.get_or_insert_default().causes.get_or_insert_default().push(cause);
        self
    }

    pub fn retry_after(mut self, seconds: i32) -> Self {
        self.details.get_or_insert_default().retry_after_seconds = Some(seconds);
        self
    }

    pub fn continue_with(self, token: String) -> Self {
        Self { continue_token: Some(token), ..self }
    }

    /// Has only the client see the message.
    pub fn unlogged_if(self, is_unlogged: bool) -> Self {
        Self { is_unlogged, ..self }
    }

    /// Any refusal, with the reason that upstream gives its code.
    pub fn with_code(code: StatusCode, message: impl Display) -> Self {
        let reason = match code.as_u16() {
            400 => "BadRequest",
            401 => "Unauthorized",
            403 => "Forbidden",
            404 => "NotFound",
            405 => "MethodNotAllowed",
            409 => "Conflict",
            410 => "Expired",
            413 => "RequestEntityTooLarge",
            422 => "Invalid",
            429 => return Self::too_many_requests(message).retry_after(1),
            503 => "ServiceUnavailable",
            504 => "Timeout",
            507 => "InsufficientStorage",
            500.. => "InternalError",
            _ => "",
        };
        Self::new(code, reason, message)
    }

    /// Another server's refusal.
    pub fn relayed(code: StatusCode, status: Status) -> Self {
        let own = Self::new(code, "", status.message.unwrap_or_default());
        Self { reason: status.reason.unwrap_or_default().into(), details: status.details.map(Box::new), ..own }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "BadRequest", message)
    }

    pub fn unauthorized() -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "Unauthorized", "Unauthorized")
    }

    pub fn forbidden(subject: Subject, why: impl Display) -> Self {
        let message = match subject {
            Subject { kind: "", .. } => format!("forbidden: {why}"),
            Subject { group: "", kind, name: "" } => format!("{kind} is forbidden: {why}"),
            Subject { group, kind, name: "" } => format!("{kind}.{group} is forbidden: {why}"),
            _ => format!("{subject} is forbidden: {why}"),
        };
        Self::new(StatusCode::FORBIDDEN, "Forbidden", message).about(subject)
    }

    pub fn not_found(subject: Subject) -> Self {
        Self::new(StatusCode::NOT_FOUND, "NotFound", format!("{subject} not found")).about(subject)
    }

    pub fn no_such_path() -> Self {
        Self::new(StatusCode::NOT_FOUND, "NotFound", "the server could not find the requested resource")
            .about(Subject::default())
    }

    pub fn method_not_allowed() -> Self {
        let message = "the server does not allow this method on the requested resource";
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "MethodNotAllowed", message).about(Subject::default())
    }

    pub fn not_acceptable(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_ACCEPTABLE, "NotAcceptable", message)
    }

    pub fn already_exists(subject: Subject, terminating: bool) -> Self {
        let state = if terminating { "object is being deleted: " } else { "" };
        Self::new(StatusCode::CONFLICT, "AlreadyExists", format!("{state}{subject} already exists")).about(subject)
    }

    pub fn conflict(subject: Subject, why: impl Display) -> Self {
        let message = format!("Operation cannot be fulfilled on {subject}: {why}");
        Self::new(StatusCode::CONFLICT, "Conflict", message).about(subject)
    }

    pub fn expired(message: impl Display) -> Self {
        Self::new(StatusCode::GONE, "Expired", message)
    }

    pub fn too_large(why: impl Display) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "RequestEntityTooLarge", format!("Request entity too large: {why}"))
    }

    pub fn too_many_requests(message: impl Display) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests", message)
    }

    pub fn unsupported_media_type(message: impl Display) -> Self {
        Self::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "UnsupportedMediaType", message)
    }

    pub fn invalid(subject: Subject, errors: &[FieldError]) -> Self {
        let message = format!("{subject} is invalid: {}", validation::summary(errors));
        let invalid = Self::new(StatusCode::UNPROCESSABLE_ENTITY, "Invalid", message).about(subject);
        errors
            .iter()
            .fold(invalid, |all, error| all.caused_by(error.reason.as_str(), error.message(), Some(&error.field)))
    }

    pub fn internal(cause: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "InternalError", format!("Internal error occurred: {cause}"))
    }

    /// A failure that upstream gives no reason and leaves as a 500, though it is the client's.
    pub fn unclassified(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "", message)
    }

    pub fn unavailable(message: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable", message)
    }

    pub fn timeout(why: impl Display) -> Self {
        Self::new(StatusCode::GATEWAY_TIMEOUT, "Timeout", format!("Timeout: {why}"))
    }

    pub fn into_status(self) -> Status {
        Status {
            metadata: ListMeta { continue_: self.continue_token, ..Default::default() },
            status: Some("Failure".to_owned()),
            message: Some(self.message),
            reason: Some(self.reason.into_owned()).filter(|reason| !reason.is_empty()),
            details: self.details.map(|details| *details),
            code: Some(self.code.as_u16().into()),
        }
    }
}

/// Succeeds if there are no `errors`.
pub fn ensure_valid(subject: Subject, errors: &[FieldError]) -> Result<()> {
    if errors.is_empty() { Ok(()) } else { Err(ApiError::invalid(subject, errors)) }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        if self.code.is_server_error() {
            let message = if self.is_unlogged { "withheld, since it may quote a credential" } else { &self.message };
            tracing::warn!(code = self.code.as_u16(), "{message:?}");
        }
        let retry_after = self.details.as_ref().and_then(|details| details.retry_after_seconds);
        let headers = retry_after.map(|seconds| [(header::RETRY_AFTER, seconds)]);
        (self.code, headers, axum::Json(self.into_status())).into_response()
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Conflict => Self::new(StatusCode::CONFLICT, "Conflict", error),
            StoreError::Outdated => Self { is_outdated: true, ..Self::new(StatusCode::CONFLICT, "Conflict", error) },
            StoreError::TooLarge => Self::too_large(error),
            StoreError::Expired { .. } => Self::expired(error),
            StoreError::Future { .. } => Self::timeout(error)
                .caused_by("ResourceVersionTooLarge", "Too large resource version", None)
                .retry_after(1),
            StoreError::NoSpace { .. } | StoreError::SpaceAlarm => {
                Self::new(StatusCode::INSUFFICIENT_STORAGE, "InsufficientStorage", error)
            }
            StoreError::Malformed(_) | StoreError::Foreign(_) => Self::internal(error),
            StoreError::Unavailable(_) => Self::unavailable(error),
        }
    }
}

impl From<PatchError> for ApiError {
    fn from(error: PatchError) -> Self {
        match error {
            PatchError::Malformed(_) => Self::bad_request(error),
            PatchError::TooManyOperations(_) => Self::too_large(error),
            PatchError::Rejected(_) => Self::new(StatusCode::UNPROCESSABLE_ENTITY, "Invalid", error),
        }
    }
}

impl From<Conflicts> for ApiError {
    fn from(conflicts: Conflicts) -> Self {
        conflicts.0.iter().fold(Self::new(StatusCode::CONFLICT, "Conflict", &conflicts), |all, conflict| {
            all.caused_by("FieldManagerConflict", format!("conflict with {}", conflict.manager), Some(&conflict.path))
        })
    }
}

/// For JSON that the server wrote itself. What a client sent is refused with its own, more telling, error.
impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::internal(error)
    }
}
