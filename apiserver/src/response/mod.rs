//! Turns stored JSON into the answer that a client asked for: whole objects, a Table or bare metadata, in JSON or
//! YAML. Whole objects in JSON are the stored bytes, never parsed.

mod accept;
pub mod gzip;
mod renderer;

use std::collections::HashSet;

use axum::body::Body;
use axum::response::Response;
use http::header::{CONTENT_TYPE, WARNING};
use http::request::Parts;
use http::{HeaderName, HeaderValue};

pub use self::accept::Accepted;
pub use self::renderer::Renderer;

/// Proxies and clients refuse very large headers, so warnings beyond this many bytes are only counted.
const MAX_WARNING_BYTES: usize = 4096;
const MAX_WARNING_CHARACTERS: usize = 1024;
const MAX_WARNINGS: usize = 50;

/// A request header's text, or nothing.
pub fn header(request: &Parts, name: HeaderName) -> &str {
    request.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub fn json(body: impl Into<Body>) -> Response {
    with_type("application/json", body)
}

pub fn with_type(media_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}

/// Adds a `Warning` header for each distinct warning, which kubectl prints.
pub fn add_warnings(response: &mut Response, warnings: &[String]) {
    let mut seen = HashSet::new();
    let mut distinct = warnings.iter().filter(|warning| seen.insert(*warning));
    let mut bytes = 0;
    for warning in distinct.by_ref().take(MAX_WARNINGS) {
        bytes += add_warning(response, warning);
        if bytes > MAX_WARNING_BYTES {
            break;
        }
    }
    if let omitted @ 1.. = distinct.count() {
        add_warning(response, &format!("{omitted} more warnings were left out"));
    }
}

fn add_warning(response: &mut Response, warning: &str) -> usize {
    let text: String = warning.chars().take(MAX_WARNING_CHARACTERS).collect();
    let quoted = text.replace(char::is_control, " ").replace('\\', r"\\").replace('"', "\\\"");
    let value = HeaderValue::from_bytes(format!("299 - \"{quoted}\"").as_bytes()).expect("it has no control character");
    response.headers_mut().append(WARNING, value);
    quoted.len()
}
