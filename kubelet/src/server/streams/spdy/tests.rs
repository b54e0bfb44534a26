use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::io::{DuplexStream, duplex};

use super::headers::{Deflater, MAX_HEADER_BYTES, dictionary};
use super::*;
use crate::server::streams::stream::CHUNK_BYTES;

/// The client's end of a connection.
pub struct Client {
    frames: Reader<BufReader<tokio::io::ReadHalf<DuplexStream>>>,
    writer: tokio::io::WriteHalf<DuplexStream>,
    deflater: Deflater,
}

impl Client {
    /// With the server's end.
    pub fn connect() -> (Self, DuplexStream) {
        let (near, far) = duplex(CHUNK_BYTES);
        let (reader, writer) = tokio::io::split(near);
        (Self { frames: Reader::new(BufReader::new(reader)), writer, deflater: Deflater::default() }, far)
    }

    /// Whether the server accepts the stream.
    pub async fn open(&mut self, stream: u32, headers: &[(&str, &str)]) -> bool {
        let mut plain = (headers.len() as u32).to_be_bytes().to_vec();
        for text in headers.iter().flat_map(|&(name, value)| [name, value]) {
            plain.extend((text.len() as u32).to_be_bytes().into_iter().chain(text.bytes()));
        }
        let frame = syn_stream(stream, &self.deflater.block(&plain));
        self.writer.write_all(&frame).await.unwrap();
        self.frames.next().await.unwrap().unwrap() != Frame::Reset { stream }
    }

    pub async fn send_all(&mut self, stream: u32, data: &[u8]) {
        self.writer.write_all(&[frame::data(stream, data), frame::end(stream)].concat()).await.unwrap();
    }

    pub async fn reset(&mut self, stream: u32) {
        self.writer.write_all(&frame::refusal(stream)).await.unwrap();
    }

    /// What arrives on each stream, up to the end of the stream `last`.
    pub async fn read_until_end_of(&mut self, last: u32) -> HashMap<u32, String> {
        let mut texts = HashMap::<_, String>::new();
        loop {
            if let Frame::Data { stream, data, is_last } = self.frames.next().await.unwrap().unwrap() {
                texts.entry(stream).or_default().push_str(str::from_utf8(&data).unwrap());
                if is_last && stream == last {
                    return texts;
                }
            }
        }
    }
}

fn syn_stream(stream: u32, block: &[u8]) -> Vec<u8> {
    frame::control(frame::SYN_STREAM, stream, &[&[0; 6], block].concat())
}

fn read_all(bytes: &[u8]) -> io::Result<Vec<Frame>> {
    let (mut reader, mut frames) = (Reader::new(bytes), Vec::new());
    while let Some(frame) = futures::FutureExt::now_or_never(reader.next()).unwrap()? {
        frames.push(frame);
    }
    Ok(frames)
}

#[test]
fn the_dictionary_has_the_protocols_checksum() {
    let add = |(low, high), byte| ((low + u32::from(byte)) % 65521, (high + low + u32::from(byte)) % 65521);
    assert_eq!(dictionary().into_iter().fold((1, 0), add), (0xa7c2, 0xe3c6));
}

#[test]
fn headers_may_refer_to_the_dictionary_and_to_earlier_blocks() {
    // From zlib, given the dictionary and the same header twice.
    let blocks: [&[u8]; 2] = [
        b"\x78\xf9\xe3\xc6\xa7\xc2\x02\xa6\x23\x46\x2c\x85\x09\x17\xc2\x15\x00\x00\x00\x00\xff\xff",
        b"\x22\xac\x02\x00\x00\x00\xff\xff",
    ];
    let headers = Headers::from([("content-type".to_owned(), "text/plain".to_owned())]);
    let frames = read_all(&[syn_stream(1, blocks[0]), syn_stream(3, blocks[1])].concat()).unwrap();
    assert_eq!(frames, [1, 3].map(|stream| Frame::Open { stream, headers: headers.clone(), is_last: false }));
}

#[test]
fn oversized_headers_are_refused_whether_or_not_they_compress() {
    let mut deflater = flate2::Compress::new(flate2::Compression::best(), false);
    let (mut bomb, start) = (Vec::with_capacity(4096), Deflater::default().empty_block());
    deflater.compress_vec(&[0; 4 * MAX_HEADER_BYTES], &mut bomb, flate2::FlushCompress::Sync).unwrap();
    for block in [[start, bomb].concat(), Deflater::default().block(&[0; MAX_HEADER_BYTES])] {
        assert!(read_all(&syn_stream(1, &block)).unwrap_err().to_string().contains("longer than 16384 bytes"));
    }
}

#[tokio::test]
async fn streams_beyond_the_limit_are_refused_until_one_is_done() {
    let (mut client, socket) = Client::connect();
    let (mut acceptor, mut held) = (Acceptor::start(socket), Vec::new());
    let mut ids = (1..).step_by(2);
    for id in ids.by_ref().take(MAX_STREAMS) {
        assert!(client.open(id, &[]).await);
        held.push(acceptor.next().await.unwrap());
    }
    assert!(!client.open(ids.next().unwrap(), &[]).await);
    held.pop();
    assert!(client.open(ids.next().unwrap(), &[]).await);
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_not_read_holds_its_sender_back_and_loses_nothing() {
    let (mut client, socket) = Client::connect();
    let (mut acceptor, data) = (Acceptor::start(socket), vec![7; 100 * CHUNK_BYTES + 1]);
    client.open(1, &[]).await;
    let (_, stream) = acceptor.next().await.unwrap();
    let mut received = Vec::new();
    {
        let mut sending = std::pin::pin!(client.send_all(1, &data));
        assert!(tokio::time::timeout(PING_PERIOD / 2, &mut sending).await.is_err());
        tokio::join!(sending, stream.input.copy_to(&mut received)).1.unwrap();
    }
    assert!(received == data);
}

#[tokio::test]
async fn only_the_clients_pings_are_echoed() {
    let (mut client, socket) = Client::connect();
    let _acceptor = Acceptor::start(socket);
    client.writer.write_all(&[frame::ping(OWN_PING), frame::ping(5)].concat()).await.unwrap();
    assert_eq!(client.frames.next().await.unwrap(), Some(Frame::Ping { id: 5 }));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_bytes_panic_the_reader(kind in 0..10u16, id: u32, noise: Vec<u8>) {
        let start = Deflater::default().empty_block();
        for bytes in [
            frame::control(kind, id, &noise),
            syn_stream(id, &[&start[..6], &noise].concat()),
            syn_stream(id, &Deflater::default().block(&noise)),
            noise,
        ] {
            prop_assert!(read_all(&bytes).map_or(0, |frames| frames.len()) <= bytes.len() / 8);
        }
    }

    #[test]
    fn data_survives_framing(stream in 1..1u32 << 31, length in 0..3 * CHUNK_BYTES) {
        let (sent, mut received) = (vec![stream as u8; length], Vec::new());
        for frame in read_all(&frame::data(stream, &sent)).unwrap() {
            let Frame::Data { stream: id, data, is_last: false } = frame else { panic!("{frame:?}") };
            prop_assert!(id == stream && data.len() <= CHUNK_BYTES);
            received.extend_from_slice(&data);
        }
        prop_assert!(received == sent);
    }
}
