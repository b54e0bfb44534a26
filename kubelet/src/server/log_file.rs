//! Reads a log in CRI's format back into what the container wrote, and follows it as it grows and is rotated.

use std::collections::VecDeque;
use std::io::{self, SeekFrom};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::pin::pin;

use jiff::Timestamp;
use rustix::fs::inotify;
use tokio::fs::File;
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use tokio::sync::mpsc;

const BLOCK: u64 = 64 << 10;

#[derive(Clone, Copy, Default)]
pub struct Selection {
    pub tail_lines: Option<u64>,
    pub since: Option<Timestamp>,
    pub timestamps: bool,
    pub limit_bytes: Option<usize>,
}

pub struct LogFile {
    path: PathBuf,
    /// Those still to be read, oldest first. Being open, they outlast their removal.
    files: VecDeque<File>,
    /// Readable when the log has grown. None when the log is not followed.
    growth: Option<AsyncFd<OwnedFd>>,
    decoder: Decoder,
}

type Chunks = mpsc::Sender<io::Result<Vec<u8>>>;

impl LogFile {
    pub async fn open(path: &Path, selection: Selection, follow: bool) -> io::Result<Self> {
        let growth = follow.then(|| watch_for_writes(path)).transpose()?;
        let mut files = open_all(path).await?;
        if let Some(lines) = selection.tail_lines {
            seek_to_tail(&mut files, lines).await?;
        }
        let decoder = Decoder { selection, unfinished: Vec::new(), mid_line: false };
        Ok(Self { path: path.to_owned(), files, growth, decoder })
    }

    /// Sends the log until it ends or the receiver hangs up. A followed log ends once `exited`.
    pub async fn send(mut self, chunks: Chunks, exited: impl Future<Output = ()>) {
        let failure = tokio::select! {
            outcome = self.copy(&chunks, exited) => outcome.err(),
            () = chunks.closed() => None,
        };
        if let Some(error) = failure {
            tracing::warn!("cannot read a container's log: {error}");
            // This breaks the response off, so that it is not taken for the whole log.
            chunks.send(Err(error)).await.ok();
        }
    }

    async fn copy(&mut self, chunks: &Chunks, exited: impl Future<Output = ()>) -> io::Result<()> {
        let mut exited = pin!(exited);
        // Without an end fixed now, a container that writes faster than the client reads would never be done.
        let is_followed = self.growth.is_some();
        let mut unread = if is_followed { u64::MAX } else { 0 };
        for file in &mut self.files {
            unread = unread.saturating_add(file.metadata().await?.len().saturating_sub(file.stream_position().await?));
        }
        while self.decoder.selection.limit_bytes != Some(0)
            && let Some(file) = self.files.front_mut()
        {
            let mut block = Vec::with_capacity(BLOCK as usize);
            unread -= file.take(BLOCK.min(unread)).read_to_end(&mut block).await? as u64;
            if !block.is_empty() {
                let text = self.decoder.decode(&block);
                if !text.is_empty() && chunks.send(Ok(text)).await.is_err() {
                    break;
                }
                continue;
            }
            if self.files.len() > 1 {
                self.files.pop_front();
                continue;
            }
            // The file at hand is read once more, since it may have grown just before it was replaced.
            if is_followed && self.open_successors().await? {
                continue;
            }
            let Some(growth) = &self.growth else { break };
            tokio::select! {
                written = wait_for_write(growth) => written?,
                // One more pass, for its last words.
                () = &mut exited => self.growth = None,
            }
        }
        Ok(())
    }

    /// Whether the last file has been replaced.
    async fn open_successors(&mut self) -> io::Result<bool> {
        let Some(last) = self.files.back() else { return Ok(false) };
        let last = inode(last).await?;
        if !tokio::fs::metadata(&self.path).await.is_ok_and(|current| current.ino() != last) {
            return Ok(false);
        }
        let known = self.files.len();
        for file in open_all(&self.path).await? {
            if inode(&file).await? == last {
                self.files.truncate(known);
            } else {
                self.files.push_back(file);
            }
        }
        Ok(true)
    }
}

/// The rotated files and the current one, oldest first.
async fn open_all(path: &Path) -> io::Result<VecDeque<File>> {
    let current = File::open(path).await?;
    let (mut entries, mut rotated) = (tokio::fs::read_dir(folder(path)).await?, Vec::new());
    while let Some(other) = entries.next_entry().await?.map(|entry| entry.path()) {
        let number = other.extension().and_then(|number| number.to_str()?.parse::<u64>().ok());
        rotated.extend(number.filter(|_| other.file_stem() == path.file_name()).map(|number| (number, other)));
    }
    rotated.sort();
    let mut files = VecDeque::new();
    for (_, path) in rotated {
        // Rotation goes on meanwhile: the oldest may be gone, and the current one may have got a number.
        match File::open(path).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
            Ok(file) if inode(&file).await? == inode(&current).await? => break,
            Ok(file) => files.push_back(file),
        }
    }
    files.push_back(current);
    Ok(files)
}

async fn inode(file: &File) -> io::Result<u64> {
    Ok(file.metadata().await?.ino())
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn watch_for_writes(path: &Path) -> io::Result<AsyncFd<OwnedFd>> {
    let events = inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK)?;
    inotify::add_watch(&events, folder(path), inotify::WatchFlags::MODIFY)?;
    crate::oci::sys::readiness(events)
}

async fn wait_for_write(events: &AsyncFd<OwnedFd>) -> io::Result<()> {
    let read = |events: &OwnedFd| Ok(rustix::io::read(events, &mut [MaybeUninit::uninit(); 1024]).map(drop)?);
    events.async_io(tokio::io::Interest::READABLE, read).await
}

/// Skips all but the last `lines` whole records. Reads backwards, so the cost is that of the tail.
async fn seek_to_tail(files: &mut VecDeque<File>, lines: u64) -> io::Result<()> {
    let mut newlines = 0;
    for (index, file) in files.iter_mut().enumerate().rev() {
        let mut end = file.metadata().await?.len();
        while end > 0 {
            let start = end.saturating_sub(BLOCK);
            let mut block = vec![0; (end - start) as usize];
            file.seek(SeekFrom::Start(start)).await?;
            file.read_exact(&mut block).await?;
            for (offset, _) in block.iter().enumerate().rev().filter(|(_, byte)| **byte == b'\n') {
                if newlines == lines {
                    file.seek(SeekFrom::Start(start + offset as u64 + 1)).await?;
                    files.drain(..index);
                    return Ok(());
                }
                newlines += 1;
            }
            end = start;
        }
        file.rewind().await?;
    }
    Ok(())
}

struct Decoder {
    /// Its `limit_bytes` counts down.
    selection: Selection,
    /// The start of a record whose end has not been read.
    unfinished: Vec<u8>,
    /// The last record was a piece of a longer line.
    mid_line: bool,
}

impl Decoder {
    fn decode(&mut self, block: &[u8]) -> Vec<u8> {
        let (mut records, mut text) = (std::mem::take(&mut self.unfinished), Vec::new());
        records.extend_from_slice(block);
        for record in records.split_inclusive(|byte| *byte == b'\n') {
            match record.strip_suffix(b"\n") {
                Some(record) => self.decode_record(record, &mut text).unwrap_or_else(|| {
                    tracing::warn!("skipping a damaged line of a container's log");
                }),
                None => self.unfinished = record.to_vec(),
            }
        }
        if let Some(left) = &mut self.selection.limit_bytes {
            text.truncate(*left);
            *left -= text.len();
        }
        text
    }

    fn decode_record(&mut self, record: &[u8], text: &mut Vec<u8>) -> Option<()> {
        let mut fields = record.splitn(4, |byte| *byte == b' ');
        let (stamp, _stream, tag, content) = (fields.next()?, fields.next()?, fields.next()?, fields.next()?);
        if self.selection.timestamps || self.selection.since.is_some() {
            let written_at: Timestamp = str::from_utf8(stamp).ok()?.parse().ok()?;
            if self.selection.since.is_some_and(|since| written_at < since) {
                return Some(());
            }
            if self.selection.timestamps && !self.mid_line {
                text.extend_from_slice(format!("{written_at:.9} ").as_bytes());
            }
        }
        self.mid_line = tag == b"P";
        text.extend_from_slice(content);
        text.extend((!self.mid_line).then_some(b'\n'));
        Some(())
    }
}
