//! SPDY: whatever a client sends, the server neither panics nor outlives the connection.

use std::time::Duration;

use tokio::io::AsyncWriteExt;

use crate::dice::Dice;
use crate::server::streams::spdy::Acceptor;

/// A zlib header that names SPDY's dictionary.
const ZLIB_HEADER: [u8; 6] = [0x78, 0xbb, 0xe3, 0xc6, 0xa7, 0xc2];

/// Frames with a right length, so that many are reached, between stretches of anything.
fn frames(mut dice: Dice) -> Vec<u8> {
    let (mut sent, mut zlib) = (Vec::new(), &ZLIB_HEADER[..]);
    while !dice.0.is_empty() {
        let [kind, flags, stream, length] = [16, 4, 16, 64].map(|bound| dice.below(bound) as u8);
        let content = dice.0.split_off(..usize::from(length).min(dice.0.len())).unwrap_or_default();
        let (id, length) = ([0, 0, 0, stream], content.len() as u8);
        let (head, body) = match kind {
            0 => (id, content.to_vec()),
            1 => ([0x80, 3, 0, 1], [&id[..], &[0; 6], std::mem::take(&mut zlib), content].concat()),
            2..10 => ([0x80, 3, 0, kind], [&id, content].concat()),
            // The same as 1, with the content as a stored block rather than as compressed data.
            10..15 => {
                let block = [0, length, 0, !length, 0xff];
                ([0x80, 3, 0, 1], [&id[..], &[0; 6], std::mem::take(&mut zlib), &block, content].concat())
            }
            _ => {
                sent.extend(content);
                continue;
            }
        };
        sent.extend([&head, &[flags, 0, 0, body.len() as u8], &body[..]].concat());
    }
    sent
}

pub fn spdy(input: &[u8]) {
    let (sent, (near, far)) = (frames(Dice(input)), tokio::io::duplex(256));
    let (mut answers, mut requests) = tokio::io::split(near);
    let client = async move {
        let send = async { requests.write_all(&sent).await.and(requests.shutdown().await) };
        drop(tokio::join!(send, async { tokio::io::copy(&mut answers, &mut tokio::io::sink()).await }));
    };
    let server = async {
        let mut acceptor = Acceptor::start(far);
        while let Some((_, mut stream)) = acceptor.next().await {
            tokio::spawn(async move {
                while let Some(data) = stream.input.next().await {
                    stream.output.send(data).await;
                }
                stream.output.end().await;
            });
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let both = async { tokio::time::timeout(Duration::from_secs(3600), async { tokio::join!(client, server) }).await };
    runtime.expect("a runtime").block_on(both).expect("the connection ends");
}
