//! The clients that are attached to a container.
//!
//! Each gets the container's own input and terminal, and pipes into which the output is copied.
//! One whose pipe is full is cut off, so that no client can hold the container up.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};

use rustix::pipe::PipeFlags;

use super::output::Stream;
use crate::oci::handover::{self, Ends};

const BACKLOG_BYTES: usize = 1 << 20;
const MAX_CLIENTS: usize = 64;

pub struct Attached {
    listener: UnixListener,
    clients: Vec<Client>,
    stdin: Option<OwnedFd>,
    terminal: Option<OwnedFd>,
    /// As upstream, a terminal's input is never closed.
    stdin_once: bool,
}

struct Client {
    socket: UnixStream,
    stdout: OwnedFd,
    stderr: OwnedFd,
}

impl Attached {
    pub fn new(listener: UnixListener, ends: Ends, stdin_once: bool) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let Ends { stdin, terminal, .. } = ends;
        Ok(Self { listener, clients: Vec::new(), stdin_once: stdin_once && terminal.is_none(), stdin, terminal })
    }

    /// When one of these is readable, there is something to [`serve`](Self::serve).
    pub fn sockets(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.clients.iter().map(|client| client.socket.as_fd()).chain([self.listener.as_fd()])
    }

    pub fn serve(&mut self) {
        self.clients.retain(|client| match (&client.socket).read(&mut [0]) {
            Ok(0) => false,
            // It claims the input. Without our copy, that ends when the client's does.
            Ok(_) => {
                self.stdin.take_if(|_| self.stdin_once);
                true
            }
            Err(error) => error.kind() == io::ErrorKind::WouldBlock,
        });
        if let Ok((socket, _)) = self.listener.accept() {
            match self.admit(&socket) {
                Ok((stdout, stderr)) => self.clients.push(Client { socket, stdout, stderr }),
                Err(error) => {
                    Ends::default().send(&socket).ok();
                    handover::conclude(&socket, &Err(format!("cannot attach: {error}")));
                }
            }
        }
    }

    pub fn broadcast(&mut self, stream: Stream, output: &[u8]) {
        self.clients.retain(|client| {
            let pipe = if stream == Stream::Stderr { &client.stderr } else { &client.stdout };
            match rustix::io::write(pipe, output) {
                Ok(length) if length == output.len() => true,
                // It has no use for this stream.
                Err(rustix::io::Errno::PIPE) => true,
                _ => {
                    let reason = "detached, because the container writes faster than this client reads";
                    handover::conclude(&client.socket, &Err(reason.to_owned()));
                    false
                }
            }
        });
    }

    pub fn finish(self) {
        self.clients.iter().for_each(|client| handover::conclude(&client.socket, &Ok(0)));
    }

    fn admit(&self, socket: &UnixStream) -> io::Result<(OwnedFd, OwnedFd)> {
        if self.clients.len() >= MAX_CLIENTS {
            return Err(io::Error::other(format!("the container already has {MAX_CLIENTS} clients")));
        }
        socket.set_nonblocking(true)?;
        let ((stdout_end, stdout), (stderr_end, stderr)) = (backlog()?, backlog()?);
        let copy = |end: &Option<OwnedFd>| end.as_ref().map(OwnedFd::try_clone).transpose();
        let ends = Ends {
            stdin: copy(&self.stdin)?,
            stdout: Some(stdout_end),
            stderr: Some(stderr_end),
            terminal: copy(&self.terminal)?,
            outlives_input: self.stdin_once,
        };
        ends.send(socket).map(|()| (stdout, stderr))
    }
}

fn backlog() -> io::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
    // Where the machine allows less, the default size serves a client that keeps up.
    rustix::pipe::fcntl_setpipe_size(&writer, BACKLOG_BYTES).ok();
    Ok((reader, writer))
}
