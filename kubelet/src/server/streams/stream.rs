//! One of the streams that share a connection, whichever protocol carries it.
//!
//! Neither protocol, as Kubernetes speaks it, has flow control. Every queue here is short, so a stream
//! that is not read holds up its connection instead of filling memory.

use std::io;
use std::pin::pin;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

pub const CHUNK_BYTES: usize = 32 << 10;
pub const QUEUE_LENGTH: usize = 4;
/// A quiet connection is pinged this often. While its input is held up, only writing shows that a client has gone.
pub const PING_PERIOD: Duration = Duration::from_secs(30);
/// How long a client may take to hang up after our last byte. Closing first could reset the connection, and
/// lose output that a slow client has yet to read.
const LINGER: Duration = Duration::from_secs(600);

/// What streams ask their connection to send. The connection ends when no stream is left to ask.
pub enum Outgoing {
    Data(u32, Bytes),
    End(u32),
}

pub struct Stream {
    pub input: Input,
    pub output: Output,
}

/// Makes a stream, and the inlet through which its connection feeds it.
pub fn open(id: u32, outgoing: mpsc::Sender<Outgoing>, connection: &CancellationToken) -> (Inlet, Stream) {
    let ((sender, chunks), closed) = (mpsc::channel(QUEUE_LENGTH), connection.child_token());
    let inlet = Inlet { chunks: Some(sender), closed: closed.clone() };
    (inlet, Stream { input: Input(chunks), output: Output { id, outgoing, closed: closed.drop_guard() } })
}

pub struct Inlet {
    chunks: Option<mpsc::Sender<Bytes>>,
    closed: CancellationToken,
}

impl Inlet {
    /// Waits for room. Data for a stream whose input has ended, or is no longer wanted, is discarded.
    pub async fn deliver(&mut self, mut data: Bytes) {
        while let Some(chunks) = self.chunks.as_ref().filter(|_| !data.is_empty()) {
            if chunks.send(data.split_to(data.len().min(CHUNK_BYTES))).await.is_err() {
                self.end();
            }
        }
    }

    pub fn end(&mut self) {
        self.chunks = None;
    }

    /// Ends the stream in both directions.
    pub fn reset(self) {
        self.closed.cancel();
    }

    pub fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }
}

pub struct Input(mpsc::Receiver<Bytes>);

impl Input {
    pub async fn next(&mut self) -> Option<Bytes> {
        self.0.recv().await
    }

    pub async fn copy_to(mut self, mut writer: impl AsyncWrite + Unpin) -> io::Result<()> {
        while let Some(chunk) = self.next().await {
            writer.write_all(&chunk).await?;
        }
        writer.shutdown().await
    }
}

pub struct Output {
    id: u32,
    outgoing: mpsc::Sender<Outgoing>,
    closed: DropGuard,
}

impl Output {
    /// Waits for room. What is sent to a client that has gone is discarded: `closed` tells of that.
    pub async fn send(&self, data: impl Into<Bytes>) {
        self.closed.token().run_until_cancelled(self.outgoing.send(Outgoing::Data(self.id, data.into()))).await;
    }

    pub async fn end(self) {
        // This fails only when the connection is over, which ends the stream just as well.
        self.outgoing.send(Outgoing::End(self.id)).await.ok();
    }

    /// Resolves when the client has reset the stream or left.
    pub async fn closed(&self) {
        self.closed.token().cancelled().await;
    }

    pub fn is_closed(&self) -> bool {
        self.closed.token().is_cancelled()
    }

    /// Copies until `reader` ends, or has something more for a client that has gone.
    pub async fn copy_from(&self, mut reader: impl AsyncRead + Unpin) -> io::Result<()> {
        let mut buffer = BytesMut::new();
        loop {
            buffer.reserve(CHUNK_BYTES);
            if reader.read_buf(&mut buffer).await? == 0 || self.is_closed() {
                return Ok(());
            }
            self.send(buffer.split()).await;
        }
    }
}

/// Runs the two halves of a connection in the background, and cancels `connection` when it is over.
pub fn drive(
    read: impl Future<Output = io::Result<()>> + Send + 'static,
    write: impl Future<Output = io::Result<()>> + Send + 'static,
    connection: CancellationToken,
) {
    tokio::spawn(async move {
        let (_over, mut read) = (connection.drop_guard(), pin!(read));
        let outcome = tokio::select! {
            outcome = &mut read => outcome,
            outcome = write => match outcome {
                Ok(()) => tokio::time::timeout(LINGER, read).await.unwrap_or(Ok(())),
                failure => failure,
            },
        };
        match outcome {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => tracing::warn!("ending a stream: {error}"),
            Err(error) => tracing::debug!("a stream's client has gone: {error}"),
            Ok(()) => {}
        }
    });
}

/// The error for a client that breaks the protocol.
pub fn violation(what: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.to_string())
}
