//! The server's end of a WebSocket: as messages, or as a tunnel for another protocol's bytes.

use std::future::ready;
use std::io;

use bytes::Bytes;
use futures::{Sink, SinkExt, Stream, StreamExt, TryStreamExt};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::error::ProtocolError;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};

use super::handshake::Socket;
use super::stream::{CHUNK_BYTES, violation};

/// Client libraries send a whole file as one message.
const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// The payloads that arrive, and a sink for messages. Reading the one also answers pings.
pub async fn open<S: Socket>(
    socket: S,
) -> (
    impl Stream<Item = io::Result<Bytes>> + Send + Unpin + 'static,
    impl Sink<Message, Error = io::Error> + Send + Unpin + 'static,
) {
    let config = WebSocketConfig::default()
        .read_buffer_size(CHUNK_BYTES)
        .max_message_size(Some(MAX_MESSAGE_BYTES))
        .max_frame_size(Some(MAX_MESSAGE_BYTES));
    let (sink, messages) = WebSocketStream::from_raw_socket(socket, Role::Server, Some(config)).await.split();
    let payload = |message: Message| ready(Ok((message.is_binary() || message.is_text()).then(|| message.into_data())));
    (messages.map_err(io_error).try_filter_map(payload), sink.sink_map_err(io_error))
}

/// Binary messages as one run of bytes in each direction.
pub async fn tunnel(socket: impl Socket) -> impl Socket {
    let (payloads, sink) = open(socket).await;
    let sink = sink.with(|data: Bytes| ready(io::Result::Ok(Message::Binary(data))));
    tokio::io::join(StreamReader::new(payloads), SinkWriter::new(CopyToBytes::new(sink)))
}

fn io_error(error: Error) -> io::Error {
    match error {
        Error::Io(error) => error,
        Error::ConnectionClosed
        | Error::AlreadyClosed
        | Error::Protocol(ProtocolError::ResetWithoutClosingHandshake | ProtocolError::SendAfterClosing) => {
            io::ErrorKind::ConnectionAborted.into()
        }
        other => violation(other),
    }
}
