//! Compresses long answers for the clients that ask, a piece at a time.

use std::io::{self, Write};

use axum::body::{Body, HttpBody};
use axum::response::Response;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures::{StreamExt, stream};
use http::{HeaderMap, HeaderValue, header};

/// Upstream's threshold. Below it, compression costs more time than it saves.
const LEAST_BYTES: u64 = 128 << 10;

pub fn is_accepted(request: &HeaderMap) -> bool {
    let lists = request.get_all(header::ACCEPT_ENCODING).into_iter().filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).any(|coding| coding.trim() == "gzip")
}

/// An answer of unknown length is compressed only if it `is_list`. The others are streams, which must not be held back.
pub fn compress(mut response: Response, is_list: bool) -> Response {
    let is_long = response.body().size_hint().exact().map_or(is_list, |length| length >= LEAST_BYTES);
    if !is_long || response.headers().contains_key(header::CONTENT_ENCODING) {
        return response;
    }
    let headers = response.headers_mut();
    headers.remove(header::CONTENT_LENGTH);
    headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    headers.append(header::VARY, HeaderValue::from_static("Accept-Encoding"));
    response.map(|body| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        let pieces = body.into_data_stream().map(Some).chain(stream::iter([None]));
        Body::from_stream(pieces.map(move |piece| {
            match piece {
                Some(piece) => encoder.write_all(&piece.map_err(io::Error::other)?)?,
                None => encoder.try_finish()?,
            }
            io::Result::Ok(Bytes::from(std::mem::take(encoder.get_mut())))
        }))
    })
}
