//! The kubelet's side of an exec or an attach: makes a [`Session`] of what a shim hands over.

use std::io;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::task::{self, Poll};

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use rustix::io::Errno;
use rustix::termios::{Winsize, tcsetwinsize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::sync::watch;
use tokio_util::io::StreamReader;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;

use super::handover::{Ends, Outcome};
use crate::runtime::{ExecSpec, Session, TerminalSize};

const CHUNK_BYTES: usize = 32 << 10;
/// More than a pipe holds. A daemon that the command left behind may go on writing for ever.
const MAX_DRAINED_BYTES: usize = 2 << 20;

pub async fn exec(socket: std::os::unix::net::UnixStream, spec: &ExecSpec) -> Result<Session> {
    let mut socket = register(socket)?;
    socket.write_all(&[serde_json::to_vec(spec)?.as_slice(), b"\n"].concat()).await.context("cannot order an exec")?;
    let ends = receive(&mut socket).await?;
    session(socket, ends)
}

pub async fn attach(socket: std::os::unix::net::UnixStream, stdin: bool) -> Result<Session> {
    let mut socket = register(socket)?;
    let mut ends = receive(&mut socket).await?;
    ends.stdin = ends.stdin.filter(|_| stdin);
    if ends.stdin.is_some() {
        // Any byte claims the input. It fails if the container has just exited, whose output is still wanted.
        socket.write_all(&[1]).await.ok();
    }
    session(socket, ends)
}

fn register(socket: std::os::unix::net::UnixStream) -> io::Result<UnixStream> {
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}

async fn receive(socket: &mut UnixStream) -> Result<Ends> {
    let ends = socket.async_io(Interest::READABLE, || Ends::receive(&*socket)).await;
    let ends = ends.context("the container's shim did not answer")?;
    if ends.stdout.is_none() {
        outcome(socket).await?;
        bail!("the container's shim gave no streams");
    }
    Ok(ends)
}

async fn outcome(socket: &mut UnixStream) -> Result<i32> {
    let mut report = Vec::new();
    // A shim that leaves our claim unread resets the connection, but only after all it has said.
    let read = socket.read_to_end(&mut report).await;
    match serde_json::from_slice::<Outcome>(&report) {
        Ok(outcome) => outcome.map_err(|reason| anyhow!(reason)),
        Err(error) => Err(read.err().unwrap_or(error.into())).context("the container's shim ended early"),
    }
}

fn session(mut socket: UnixStream, ends: Ends) -> Result<Session> {
    let (ended, (resize, sizes)) = (CancellationToken::new(), watch::channel(TerminalSize::default()));
    let input = |end| {
        let _detach = (!ends.outlives_input).then(|| ended.clone().drop_guard());
        io::Result::Ok(Box::new(Input { pipe: pipe::Sender::from_owned_fd_unchecked(end)?, _detach }) as Box<_>)
    };
    let stdin = ends.stdin.map(input).transpose()?;
    let (stdout, stderr) = (output(ends.stdout, ended.clone())?, output(ends.stderr, ended.clone())?);
    let end_outputs = ended.clone().drop_guard();
    // A task, so that the outputs end even for a caller who reads them before it asks for the exit.
    let exit = AbortOnDropHandle::new(tokio::spawn(async move {
        let _end_outputs = end_outputs;
        tokio::select! {
            outcome = outcome(&mut socket) => outcome,
            () = ended.cancelled() => Ok(0),
            Err(error) = follow_size(ends.terminal, sizes) => Err(error).context("cannot resize the terminal"),
        }
    }));
    Ok(Session { stdin, stdout, stderr, resize, exit: Box::pin(async { exit.await? }) })
}

async fn follow_size(terminal: Option<OwnedFd>, mut sizes: watch::Receiver<TerminalSize>) -> io::Result<()> {
    while let (Some(terminal), Ok(())) = (&terminal, sizes.changed().await) {
        let TerminalSize { width, height } = *sizes.borrow_and_update();
        tcsetwinsize(terminal, Winsize { ws_row: height, ws_col: width, ws_xpixel: 0, ws_ypixel: 0 })?;
    }
    Ok(())
}

fn output(end: Option<OwnedFd>, ended: CancellationToken) -> io::Result<Box<dyn AsyncRead + Send + Unpin>> {
    let Some(end) = end else { return Ok(Box::new(tokio::io::empty())) };
    let output = Output { pipe: pipe::Receiver::from_owned_fd_unchecked(end)?, ended, drained: 0 };
    let chunks = futures::stream::try_unfold(output, |mut output| async move {
        let chunk = output.read().await?;
        io::Result::Ok((!chunk.is_empty()).then(|| (Bytes::from(chunk), output)))
    });
    Ok(Box::new(StreamReader::new(Box::pin(futures::StreamExt::fuse(chunks)))))
}

/// A pipe or a terminal, read until the session has ended and it holds no more.
struct Output {
    pipe: pipe::Receiver,
    ended: CancellationToken,
    drained: usize,
}

impl Output {
    /// Empty at the end.
    async fn read(&mut self) -> io::Result<Vec<u8>> {
        let mut chunk = vec![0; CHUNK_BYTES];
        let read = loop {
            if self.ended.is_cancelled() {
                let room = CHUNK_BYTES.min(MAX_DRAINED_BYTES - self.drained);
                let read = rustix::io::read(&self.pipe, &mut chunk[..room]);
                break read.inspect(|length| self.drained += length).map_err(io::Error::from);
            }
            if let Some(ready) = self.ended.run_until_cancelled(self.pipe.readable()).await {
                match ready.and_then(|()| self.pipe.try_read(&mut chunk)) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    read => break read,
                }
            }
        };
        chunk.truncate(match read {
            // A terminal ends with an I/O error.
            Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::AGAIN | Errno::IO)) => 0,
            read => read?,
        });
        Ok(chunk)
    }
}

struct Input {
    pipe: pipe::Sender,
    _detach: Option<DropGuard>,
}

impl AsyncWrite for Input {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut task::Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.pipe).poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut task::Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut task::Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
