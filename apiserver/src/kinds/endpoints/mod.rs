//! The two kinds that say where a Service's traffic goes: EndpointSlice, and the Endpoints that it replaced.

pub mod legacy;
pub mod slice;
#[cfg(test)]
mod tests;

use serde_json::Value;

use super::table::or;

const PROTOCOLS: [&str; 3] = ["SCTP", "TCP", "UDP"];
/// How many items of a list a cell shows.
const SHOWN: usize = 3;

/// A cell with the first few of `items`, of which there are `count`.
fn abridged(items: impl Iterator<Item = String>, count: usize, placeholder: &str) -> Value {
    let shown = Vec::from_iter(items.take(SHOWN)).join(",");
    match count.saturating_sub(SHOWN) {
        0 => or(&shown, placeholder),
        more => format!("{shown} + {more} more...").into(),
    }
}
