//! SPDY's frames. Each begins with two words: a stream's number, or a set top bit, the version and a
//! type; then a byte of flags and three of length.

use std::io;

use bytes::Bytes;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use super::headers::{Headers, Inflater, MAX_HEADER_BYTES};
use crate::server::streams::stream::{CHUNK_BYTES, violation};

const CONTROL: u32 = 1 << 31;
const VERSION: u32 = 3;
pub const SYN_STREAM: u16 = 1;
const SYN_REPLY: u16 = 2;
const RST_STREAM: u16 = 3;
const PING: u16 = 6;
const GOAWAY: u16 = 7;
const HEADERS: u16 = 8;
/// The flag on the last frame that one side sends on a stream.
const FIN: u8 = 1;
const REFUSED_STREAM: u32 = 3;

#[derive(Debug, PartialEq)]
pub enum Frame {
    Open {
        stream: u32,
        headers: Headers,
        is_last: bool,
    },
    /// A data frame, or a piece of a long one.
    Data {
        stream: u32,
        data: Bytes,
        is_last: bool,
    },
    Reset {
        stream: u32,
    },
    Ping {
        id: u32,
    },
    GoAway,
    Other,
}

pub struct Reader<R> {
    source: R,
    inflater: Inflater,
    /// The head of a data frame that is partly read, with the length that is left.
    unfinished: Option<Head>,
}

#[derive(Clone, Copy)]
struct Head {
    word: u32,
    is_last: bool,
    length: usize,
}

impl<R: AsyncBufRead + Unpin> Reader<R> {
    pub fn new(source: R) -> Self {
        Self { source, inflater: Inflater::default(), unfinished: None }
    }

    /// None when the connection ends between frames.
    pub async fn next(&mut self) -> io::Result<Option<Frame>> {
        if let Some(head) = self.unfinished.take() {
            return self.data(head).await.map(Some);
        }
        if self.source.fill_buf().await?.is_empty() {
            return Ok(None);
        }
        let (word, second) = (self.source.read_u32().await?, self.source.read_u32().await?);
        let head = Head { word, is_last: (second >> 24) as u8 & FIN != 0, length: second as usize & 0xff_ffff };
        if word & CONTROL == 0 { self.data(head).await.map(Some) } else { self.control(head).await.map(Some) }
    }

    async fn data(&mut self, head: Head) -> io::Result<Frame> {
        let data = self.take(head.length.min(CHUNK_BYTES)).await?;
        let left = head.length - data.len();
        self.unfinished = (left > 0).then_some(Head { length: left, ..head });
        Ok(Frame::Data { stream: head.word, data, is_last: head.is_last && left == 0 })
    }

    async fn control(&mut self, Head { word, is_last, length }: Head) -> io::Result<Frame> {
        let version = (word & !CONTROL) >> 16;
        if version != VERSION {
            return Err(violation(format!("a frame is of SPDY version {version}, not {VERSION}")));
        }
        if length > MAX_HEADER_BYTES {
            return Err(violation(format!("a SPDY control frame is longer than {MAX_HEADER_BYTES} bytes")));
        }
        let body = self.take(length).await?;
        let short = || violation("a SPDY control frame is too short");
        let id = || body.first_chunk().map(|word| u32::from_be_bytes(*word)).ok_or_else(short);
        let mut headers_at = |offset: usize| self.inflater.read(body.get(offset..).ok_or_else(short)?);
        Ok(match word as u16 {
            SYN_STREAM => Frame::Open { stream: id()? & !CONTROL, headers: headers_at(10)?, is_last },
            // These headers are of no use, but the blocks that follow may refer back to them.
            SYN_REPLY | HEADERS => {
                headers_at(4)?;
                Frame::Data { stream: id()? & !CONTROL, data: Bytes::new(), is_last }
            }
            RST_STREAM => Frame::Reset { stream: id()? & !CONTROL },
            PING => Frame::Ping { id: id()? },
            GOAWAY => Frame::GoAway,
            _ => Frame::Other,
        })
    }

    async fn take(&mut self, length: usize) -> io::Result<Bytes> {
        let mut bytes = vec![0; length];
        self.source.read_exact(&mut bytes).await?;
        Ok(bytes.into())
    }
}

pub fn data(stream: u32, data: &[u8]) -> Vec<u8> {
    encode(stream, 0, data)
}

pub fn end(stream: u32) -> Vec<u8> {
    encode(stream, FIN, &[])
}

pub fn reply(stream: u32, header_block: &[u8]) -> Vec<u8> {
    control(SYN_REPLY, stream, header_block)
}

pub fn refusal(stream: u32) -> Vec<u8> {
    control(RST_STREAM, stream, &REFUSED_STREAM.to_be_bytes())
}

pub fn ping(id: u32) -> Vec<u8> {
    control(PING, id, &[])
}

pub fn control(kind: u16, id: u32, rest: &[u8]) -> Vec<u8> {
    encode(CONTROL | VERSION << 16 | u32::from(kind), 0, &[&id.to_be_bytes(), rest].concat())
}

/// Streams send in chunks far shorter than the 16 MiB that a length can express.
fn encode(word: u32, flags: u8, body: &[u8]) -> Vec<u8> {
    [&word.to_be_bytes(), &(u32::from(flags) << 24 | body.len() as u32).to_be_bytes(), body].concat()
}
