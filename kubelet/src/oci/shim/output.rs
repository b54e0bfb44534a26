//! Copies one of a container's outputs to its log and to the attached clients.

use std::os::fd::OwnedFd;

use jiff::Timestamp;
use rustix::io::Errno;

use super::attach::Attached;
use super::log::{Lines, Log};

const CHUNK_BYTES: usize = 32 << 10;
/// More than a pipe holds. A process outside the container may have been handed its other end.
const MAX_DRAINED_CHUNKS: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
    Terminal,
}

pub struct Output {
    pub source: OwnedFd,
    stream: Stream,
    lines: Lines,
}

#[derive(PartialEq)]
pub enum Flow {
    Copied,
    Idle,
    Ended,
}

impl Output {
    pub fn new(stream: Stream, source: OwnedFd) -> Self {
        Self { source, stream, lines: Lines::new(stream) }
    }

    pub fn copy_some(&mut self, log: &mut Log, attached: &mut Attached) -> Flow {
        let mut chunk = [0; CHUNK_BYTES];
        match rustix::io::read(&self.source, &mut chunk) {
            Err(Errno::AGAIN | Errno::INTR) => Flow::Idle,
            // A terminal ends with an error.
            Ok(0) | Err(_) => {
                log.append(&self.lines.finish(Timestamp::now()));
                Flow::Ended
            }
            Ok(length) => {
                log.append(&self.lines.feed(&chunk[..length], Timestamp::now()));
                attached.broadcast(self.stream, &chunk[..length]);
                Flow::Copied
            }
        }
    }

    pub fn drain(&mut self, log: &mut Log, attached: &mut Attached) {
        for _ in 0..MAX_DRAINED_CHUNKS {
            if self.copy_some(log, attached) != Flow::Copied {
                break;
            }
        }
        log.append(&self.lines.finish(Timestamp::now()));
    }
}
