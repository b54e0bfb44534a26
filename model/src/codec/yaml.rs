//! YAML text, read as version 1.1 like upstream: `yes` is a boolean, `0644` is octal and `3.0` is an integer.

use std::{io, thread};

use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, alias_limits, budget, options, ser_options};

use super::path::Path;
use super::reader::Reader;
use super::{DecodeError, Decoded, MAX_DEPTH, json};
use crate::schema::Shape;

/// How many nodes all the aliases of a document may expand to.
const MAX_ALIASED_NODES: usize = 100_000;
/// How much text a document may hold once its aliases are expanded: twice the largest request.
const MAX_TEXT_BYTES: usize = 6 << 20;
const MAX_NODES: usize = 1_000_000;
const STACK_BYTES: usize = 32 << 20;

pub(super) fn read(body: &[u8], shape: Shape) -> Result<Decoded, DecodeError> {
    // Clients often send JSON under YAML's name, and JSON's parser is much the faster.
    if body.starts_with(b"{") {
        match json::read_leniently(body, shape) {
            Err(DecodeError::Json(_)) => {}
            outcome => return outcome,
        }
    }
    on_deep_stack(|| parse(body, shape)).map_err(|error| DecodeError::Yaml(error.to_string()))?
}

/// The YAML library recurses with frames so large that a worker's stack does not hold [`MAX_DEPTH`] of them.
fn on_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> io::Result<T> {
    thread::scope(|scope| {
        let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work)?;
        worker.join().map_err(|_| io::Error::other("the YAML library panicked"))
    })
}

fn parse(body: &[u8], shape: Shape) -> Result<Decoded, DecodeError> {
    let options = options! {
        budget: budget! {
            max_depth: MAX_DEPTH + 1,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_total_scalar_bytes: MAX_TEXT_BYTES,
            max_recorded_anchor_bytes: MAX_TEXT_BYTES,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: alias_limits! { max_total_replayed_events: MAX_ALIASED_NODES },
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        legacy_octal_numbers: true,
        with_snippet: false,
    };
    let mut reader = Reader::lenient();
    let outcome = serde_saphyr::with_deserializer_from_slice_with_options(body, options, |source| {
        reader.read(source, shape, &Path::ROOT)
    });
    reader.finish(outcome.map_err(|error| DecodeError::Yaml(error.to_string())))
}

pub(super) fn write(value: &Value) -> io::Result<Vec<u8>> {
    let yaml =
        on_deep_stack(|| serde_saphyr::to_string_with_options(value, ser_options! { prefer_block_scalars: false }))?;
    yaml.map(String::into_bytes).map_err(io::Error::other)
}
