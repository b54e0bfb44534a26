//! Kubernetes' streams over WebSocket: the first byte of each message is the number of its channel.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::{Sink, SinkExt, TryStreamExt};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::CloseFrame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_util::sync::CancellationToken;

use super::handshake::Socket;
use super::stream::{self, Inlet, Outgoing, PING_PERIOD, QUEUE_LENGTH, Stream, violation};
use super::websocket;

pub const V5: &str = "v5.channel.k8s.io";
pub const V4: &str = "v4.channel.k8s.io";
pub const V4_BASE64: &str = "v4.base64.channel.k8s.io";
pub const V1: &str = "channel.k8s.io";
pub const V1_BASE64: &str = "base64.channel.k8s.io";

/// Version 5's one addition: a message on this channel names a channel whose input has ended.
const CLOSE: u8 = 255;

/// Channels 0 to `count - 1`.
pub async fn open(socket: impl Socket, protocol: &str, count: u32) -> Vec<Stream> {
    let is_base64 = matches!(protocol, V4_BASE64 | V1_BASE64);
    let ((outgoing, queue), connection) = (mpsc::channel(QUEUE_LENGTH), CancellationToken::new());
    let (inlets, streams) = (0..count).map(|id| stream::open(id, outgoing.clone(), &connection)).unzip();
    let (payloads, sink) = websocket::open(socket).await;
    stream::drive(read(payloads, inlets, is_base64), write(sink, queue, is_base64), connection);
    streams
}

async fn read(
    mut payloads: impl futures::Stream<Item = io::Result<Bytes>> + Unpin,
    mut inlets: Vec<Inlet>,
    is_base64: bool,
) -> io::Result<()> {
    while let Some(payload) = payloads.try_next().await? {
        let (channel, data) = match *payload {
            [] => continue,
            [CLOSE, channel] => (channel, None),
            [digit, ref text @ ..] if is_base64 => {
                (digit.wrapping_sub(b'0'), Some(BASE64_STANDARD.decode(text).map_err(violation)?.into()))
            }
            [channel, ..] => (channel, Some(payload.slice(1..))),
        };
        match (inlets.get_mut(usize::from(channel)), data) {
            (Some(inlet), Some(data)) => inlet.deliver(data).await,
            (Some(inlet), None) => inlet.end(),
            (None, _) => tracing::debug!("ignoring a message on the unknown channel {channel}"),
        }
    }
    Ok(())
}

async fn write(
    mut sink: impl Sink<Message, Error = io::Error> + Unpin,
    mut queue: mpsc::Receiver<Outgoing>,
    is_base64: bool,
) -> io::Result<()> {
    loop {
        let message = match timeout(PING_PERIOD, queue.recv()).await {
            Ok(Some(Outgoing::Data(channel, data))) if is_base64 => {
                Message::text(format!("{}{}", char::from(b'0' + channel as u8), BASE64_STANDARD.encode(data)))
            }
            Ok(Some(Outgoing::Data(channel, data))) => Message::binary([&[channel as u8], &data[..]].concat()),
            // Clients take only the end of the connection for the end of a channel.
            Ok(Some(Outgoing::End(_))) => continue,
            Ok(None) => break,
            Err(_quiet) => Message::Ping(Bytes::new()),
        };
        sink.send(message).await?;
    }
    sink.send(Message::Close(Some(CloseFrame { code: CloseCode::Normal, reason: "".into() }))).await
}
