//! The server's side of SPDY/3.1, as far as Kubernetes uses it: the client opens every stream, and
//! nobody heeds priorities, settings or windows.

mod frame;
mod headers;
#[cfg(test)]
pub mod tests;

use std::collections::HashMap;
use std::io;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::frame::{Frame, Reader};
pub use self::headers::Headers;
use super::handshake::Socket;
use super::stream::{self, Inlet, Outgoing, PING_PERIOD, QUEUE_LENGTH, Stream, violation};

/// Open at once on one connection. A forwarded TCP connection takes two.
const MAX_STREAMS: usize = 2048;
/// The server's pings have even numbers, and the client's odd.
const OWN_PING: u32 = 2;

/// The streams that a client opens. The connection ends once this and all of them are dropped.
pub struct Acceptor {
    opened: mpsc::Receiver<(Headers, Stream)>,
    _outgoing: mpsc::Sender<Outgoing>,
}

impl Acceptor {
    pub fn start(socket: impl Socket) -> Self {
        let (reader, writer) = tokio::io::split(socket);
        let ((outgoing, queue), (answers, answer_queue)) = (mpsc::channel(QUEUE_LENGTH), mpsc::channel(QUEUE_LENGTH));
        let ((accepted, opened), connection) = (mpsc::channel(1), CancellationToken::new());
        let dispatcher = Dispatcher {
            inlets: HashMap::new(),
            newest: 0,
            accepted,
            answers,
            outgoing: outgoing.downgrade(),
            connection: connection.clone(),
        };
        stream::drive(dispatcher.run(reader), write(writer, answer_queue, queue), connection);
        Self { opened, _outgoing: outgoing }
    }

    /// None when the connection is over.
    pub async fn next(&mut self) -> Option<(Headers, Stream)> {
        self.opened.recv().await
    }
}

/// What the connection itself owes the client.
enum Answer {
    Accept(u32),
    Refuse(u32),
    Pong(u32),
}

/// Hands each arriving frame to its stream.
struct Dispatcher {
    inlets: HashMap<u32, Inlet>,
    newest: u32,
    accepted: mpsc::Sender<(Headers, Stream)>,
    answers: mpsc::Sender<Answer>,
    outgoing: mpsc::WeakSender<Outgoing>,
    connection: CancellationToken,
}

impl Dispatcher {
    async fn run(mut self, reader: impl AsyncRead + Unpin) -> io::Result<()> {
        let mut frames = Reader::new(BufReader::new(reader));
        while let Some(frame) = frames.next().await? {
            match frame {
                Frame::Open { stream, headers, is_last } => self.open(stream, headers, is_last).await?,
                Frame::Data { stream, data, is_last } => {
                    let Some(inlet) = self.inlets.get_mut(&stream) else { continue };
                    inlet.deliver(data).await;
                    if is_last {
                        inlet.end();
                    }
                }
                Frame::Reset { stream } => self.inlets.remove(&stream).into_iter().for_each(Inlet::reset),
                Frame::Ping { id } if id % 2 == 1 => self.answer(Answer::Pong(id)).await,
                Frame::GoAway => break,
                Frame::Ping { .. } | Frame::Other => {}
            }
        }
        Ok(())
    }

    async fn open(&mut self, id: u32, headers: Headers, is_last: bool) -> io::Result<()> {
        if id.is_multiple_of(2) || id <= self.newest {
            return Err(violation(format!("SPDY stream {id} is even, or does not follow {}", self.newest)));
        }
        self.newest = id;
        if self.inlets.len() >= MAX_STREAMS {
            self.inlets.retain(|_, inlet| !inlet.is_closed());
        }
        let has_room = self.inlets.len() < MAX_STREAMS;
        let (Ok(place), Some(outgoing), true) = (self.accepted.reserve().await, self.outgoing.upgrade(), has_room)
        else {
            self.answer(Answer::Refuse(id)).await;
            return Ok(());
        };
        let (mut inlet, stream) = stream::open(id, outgoing, &self.connection);
        if is_last {
            inlet.end();
        }
        self.inlets.insert(id, inlet);
        self.answer(Answer::Accept(id)).await;
        place.send((headers, stream));
        Ok(())
    }

    async fn answer(&self, answer: Answer) {
        // This fails only after our last byte, while we wait for the client to hang up.
        self.answers.send(answer).await.ok();
    }
}

async fn write(
    mut writer: impl AsyncWrite + Unpin,
    mut answers: mpsc::Receiver<Answer>,
    mut queue: mpsc::Receiver<Outgoing>,
) -> io::Result<()> {
    let mut deflater = headers::Deflater::default();
    loop {
        let frame = tokio::select! {
            // A client ignores data that overtakes the acceptance of its stream.
            biased;
            Some(answer) = answers.recv() => match answer {
                Answer::Accept(stream) => frame::reply(stream, &deflater.empty_block()),
                Answer::Refuse(stream) => frame::refusal(stream),
                Answer::Pong(id) => frame::ping(id),
            },
            outgoing = queue.recv() => match outgoing {
                Some(Outgoing::Data(stream, data)) => frame::data(stream, &data),
                Some(Outgoing::End(stream)) => frame::end(stream),
                None => return writer.shutdown().await,
            },
            () = tokio::time::sleep(PING_PERIOD) => frame::ping(OWN_PING),
        };
        writer.write_all(&frame).await?;
        writer.flush().await?;
    }
}
