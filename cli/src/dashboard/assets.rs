//! The page's files, which are part of the program.

use axum::response::{IntoResponse, Response};
use http::{StatusCode, Uri, header};

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "index.html",
    "icon.svg",
    "base.css",
    "frame.css",
    "board.css",
    "graph.css",
    "inspector.css",
    "timeline.css",
    "actions.js",
    "cluster.js",
    "details.js",
    "dom.js",
    "focus.js",
    "graph.js",
    "header.js",
    "inspector.js",
    "main.js",
    "nodes.js",
    "socket.js",
    "state.js",
    "tiles.js",
    "timeline.js",
    "why.js",
];

pub async fn serve(uri: Uri) -> Response {
    let wanted = uri.path().strip_prefix('/').filter(|name| !name.is_empty()).unwrap_or("index.html");
    let Some((name, text)) = FILES.iter().find(|(name, _)| *name == wanted) else {
        return (StatusCode::NOT_FOUND, "there is no such file").into_response();
    };
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    ([(header::CONTENT_TYPE, media_type)], *text).into_response()
}
