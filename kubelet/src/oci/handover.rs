//! How a shim gives the kubelet a process's streams: as descriptors over a Unix socket, so that
//! nothing has to be framed or relayed. An [`Outcome`] follows them when the session is over.

use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};

/// In the first byte, after one bit for each descriptor.
const OUTLIVES_INPUT: u8 = 1 << 4;

/// An exit code, or why there is none.
pub type Outcome = Result<i32, String>;

/// The outer ends of a process's streams. None of them blocks.
#[derive(Default)]
pub struct Ends {
    pub stdin: Option<OwnedFd>,
    /// Absent only when the process could not be started.
    pub stdout: Option<OwnedFd>,
    pub stderr: Option<OwnedFd>,
    pub terminal: Option<OwnedFd>,
    /// Whether the session goes on after the client's input has ended.
    pub outlives_input: bool,
}

impl Ends {
    pub fn send(&self, socket: &UnixStream) -> io::Result<()> {
        let (mut header, mut descriptors) = (if self.outlives_input { OUTLIVES_INPUT } else { 0 }, Vec::new());
        for (bit, end) in [&self.stdin, &self.stdout, &self.stderr, &self.terminal].into_iter().enumerate() {
            header |= u8::from(end.is_some()) << bit;
            descriptors.extend(end.as_ref().map(AsFd::as_fd));
        }
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        rustix::net::sendmsg(socket, &[IoSlice::new(&[header])], &mut control, SendFlags::NOSIGNAL)?;
        Ok(())
    }

    pub fn receive(socket: impl AsFd) -> io::Result<Self> {
        let (mut header, mut space) = ([0], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::CMSG_CLOEXEC;
        if rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut header)], &mut control, flags)?.bytes == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut descriptors = match control.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(descriptors)) => Vec::from_iter(descriptors).into_iter(),
            _ => Vec::new().into_iter(),
        };
        let [header] = header;
        let [stdin, stdout, stderr, terminal] =
            [0, 1, 2, 3].map(|bit| if header & (1 << bit) == 0 { None } else { descriptors.next() });
        Ok(Self { stdin, stdout, stderr, terminal, outlives_input: header & OUTLIVES_INPUT != 0 })
    }
}

/// A kubelet that has hung up no longer wants to know, so this cannot fail.
pub fn conclude(mut socket: &UnixStream, outcome: &Outcome) {
    let _ = socket.write_all(&serde_json::to_vec(outcome).unwrap_or_default());
}
