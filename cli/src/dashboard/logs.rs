//! Follows a container's log for the page.

use anyhow::{Context, Result};
use coracle_api::Key;
use coracle_component::client::{Client, Resource};
use http::Method;
use k8s_openapi::api::core::v1::Pod;
use tokio::io::AsyncReadExt;

use super::board::BATCH;
use super::session::Reply;

const TAIL_LINES: &str = "500";
/// With one batch at a time, this also bounds what a noisy container costs the page each second.
const BATCH_BYTES: usize = 64 << 10;

/// The first piece is empty, so that the page can tell a silent container from a slow answer.
pub async fn follow(client: &Client, pod: &Key, container: &str, previous: bool, reply: &Reply) -> Result<()> {
    let request = client.request(Method::GET, Resource::of::<Pod>().subresource_path(pod, "log"));
    let request = request.query("container", container).query("tailLines", TAIL_LINES);
    let mut log = request.query(if previous { "previous" } else { "follow" }, "true").stream().await?;
    reply.send("").await?;
    let mut unsent = Vec::with_capacity(BATCH_BYTES);
    let mut pace = tokio::time::interval(BATCH);
    pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let mut is_open = log.read_buf(&mut unsent).await.context("the log broke off")? > 0;
        while is_open && unsent.len() < BATCH_BYTES {
            tokio::select! {
                read = log.read_buf(&mut unsent) => is_open = read.is_ok_and(|bytes| bytes > 0),
                _ = pace.tick() => break,
            }
        }
        let is_full = unsent.len() >= BATCH_BYTES;
        reply.send(take_text(&mut unsent)).await?;
        if !is_open {
            return Ok(());
        }
        if is_full {
            pace.tick().await;
        }
    }
}

/// Leaves the start of a character whose end has not come yet.
fn take_text(bytes: &mut Vec<u8>) -> String {
    let tail = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let is_unfinished = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
    let whole = bytes.len() - if is_unfinished { tail.len() } else { 0 };
    String::from_utf8_lossy(bytes.drain(..whole).as_slice()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_survives_any_split() {
        let log = ["a€".as_bytes(), b"\xff", "😀\n".as_bytes()].concat();
        for at in 0..=log.len() {
            let mut unsent = log[..at].to_vec();
            let first = take_text(&mut unsent);
            unsent.extend(&log[at..]);
            assert_eq!(first + &take_text(&mut unsent), "a€\u{fffd}😀\n", "{at}");
        }
    }
}
