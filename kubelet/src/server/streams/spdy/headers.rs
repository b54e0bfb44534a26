//! SPDY's header blocks. All those in one direction are a single zlib stream, with a preset dictionary.

use std::collections::HashMap;
use std::io;

use flate2::{Decompress, FlushDecompress};

use crate::server::streams::stream::violation;

/// For one block, both compressed and not.
pub const MAX_HEADER_BYTES: usize = 16 << 10;

/// The dictionary that the protocol fixes begins with these words, each after its length, and ends with the text.
const DICTIONARY_WORDS: &str = "\
    options,head,post,put,delete,trace,accept,accept-charset,accept-encoding,accept-language,accept-ranges,age,allow\
    ,authorization,cache-control,connection,content-base,content-encoding,content-language,content-length,content-lo\
    cation,content-md5,content-range,content-type,date,etag,expect,expires,from,host,if-match,if-modified-since,if-n\
    one-match,if-range,if-unmodified-since,last-modified,location,max-forwards,pragma,proxy-authenticate,proxy-autho\
    rization,range,referer,retry-after,server,te,trailer,transfer-encoding,upgrade,user-agent,vary,via,warning,www-a\
    uthenticate,method,get,status,200 OK,version,HTTP/1.1,url,public,set-cookie,keep-alive,origin";
const DICTIONARY_TEXT: &str = "\
    100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505203 Non-Authoritative \
    Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized403 Forbidden404 Not Found500 \
    Internal Server Error501 Not Implemented503 Service UnavailableJan Feb Mar Apr May Jun Jul Aug Sept Oct Nov Dec \
    00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMTchunked,text/html,image/png,image/jpg,image/gif,application/xml,a\
    pplication/xhtml+xml,text/plain,text/javascript,publicprivatemax-age=gzip,deflate,sdchcharset=utf-8charset=iso-8\
    859-1,utf-,*,enq=0.";
/// zlib's header for a stream with a dictionary, and the Adler-32 checksum that names this one.
const ZLIB_HEADER: [u8; 6] = [0x78, 0xbb, 0xe3, 0xc6, 0xa7, 0xc2];

/// By name, in lower case.
pub type Headers = HashMap<String, String>;

#[derive(Default)]
pub struct Inflater {
    /// None before the first block.
    stream: Option<Decompress>,
}

impl Inflater {
    pub fn read(&mut self, mut block: &[u8]) -> io::Result<Headers> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            unstarted => {
                block = match block {
                    [_, _, rest @ ..] => rest.strip_prefix(&ZLIB_HEADER[2..]),
                    _ => None,
                }
                .ok_or_else(|| violation("SPDY headers are not compressed with SPDY's dictionary"))?;
                // flate2's Rust backend takes no dictionary. Inflating it first leaves it in the window all the same.
                let stream = unstarted.insert(Decompress::new(false));
                inflate(stream, &stored(&dictionary()))?;
                stream
            }
        };
        parse(&inflate(stream, block)?).ok_or_else(|| violation("a SPDY header block is cut short"))
    }
}

/// The server has no headers to send, so it has nothing to compress either.
#[derive(Default)]
pub struct Deflater {
    has_begun: bool,
}

impl Deflater {
    pub fn empty_block(&mut self) -> Vec<u8> {
        self.block(&0u32.to_be_bytes())
    }

    pub fn block(&mut self, plain: &[u8]) -> Vec<u8> {
        let header: &[u8] = if std::mem::replace(&mut self.has_begun, true) { &[] } else { &ZLIB_HEADER };
        // The empty block is zlib's sync flush, without which a reader waits for more.
        [header, &stored(plain), &stored(&[])].concat()
    }
}

pub fn dictionary() -> Vec<u8> {
    let words = DICTIONARY_WORDS.split(',');
    let words = words.flat_map(|word| (word.len() as u32).to_be_bytes().into_iter().chain(word.bytes()));
    words.chain(DICTIONARY_TEXT.bytes()).collect()
}

/// Deflate's form for up to 64 KiB that are not compressed.
fn stored(plain: &[u8]) -> Vec<u8> {
    let length = plain.len() as u16;
    [&[0][..], &length.to_le_bytes(), &(!length).to_le_bytes(), plain].concat()
}

fn inflate(stream: &mut Decompress, compressed: &[u8]) -> io::Result<Vec<u8>> {
    let mut plain = Vec::with_capacity(MAX_HEADER_BYTES + 1);
    stream.decompress_vec(compressed, &mut plain, FlushDecompress::Sync).map_err(violation)?;
    if plain.len() > MAX_HEADER_BYTES {
        return Err(violation(format!("a SPDY header block is longer than {MAX_HEADER_BYTES} bytes")));
    }
    Ok(plain)
}

fn parse(mut block: &[u8]) -> Option<Headers> {
    let count = number(&mut block)?;
    let mut text = || {
        let length = number(&mut block)?;
        Some(String::from_utf8_lossy(block.split_off(..length)?).into_owned())
    };
    (0..count).map(|_| Some((text()?.to_ascii_lowercase(), text()?))).collect()
}

fn number(block: &mut &[u8]) -> Option<usize> {
    Some(u32::from_be_bytes(block.split_off(..4)?.try_into().ok()?) as usize)
}
