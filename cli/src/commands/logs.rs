//! `coracle logs`

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use jiff::Timestamp;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::cluster::FolderOption;
use crate::cluster::log::Log;
use crate::target::Compose;

#[derive(clap::Args)]
pub struct Options {
    /// Such as scheduler, kubelet/node-1, or kubelet for every node's [default: all of them]
    component: Option<String>,
    /// Keep printing new lines
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    folder: FolderOption,
}

pub async fn run(options: Options) -> Result<()> {
    match options.folder.checkout() {
        Some(checkout) => print_from_docker(&Compose { checkout }, &options).await,
        None => print_from_files(&options),
    }
}

async fn print_from_docker(cluster: &Compose, options: &Options) -> Result<()> {
    let logs = choose(cluster.logs(options.follow).await?, |(name, _)| name, options.component.as_deref())?;
    let labels = labels(logs.iter().map(|(name, _)| &**name).collect());
    let logs = labels.into_iter().zip(logs.into_iter().map(|(_, command)| command));
    if options.follow {
        return try_join_all(logs.map(|(label, command)| relay(label, command))).await.map(drop);
    }
    let read = async |(label, mut command): (String, Command)| {
        let output = command.output().await.context("cannot run docker")?;
        let text = String::from_utf8_lossy(&output.stderr).into_owned();
        ensure!(output.status.success(), "cannot read a container's log: {}", text.trim());
        Ok((label, text))
    };
    print_merged(try_join_all(logs.map(read)).await?)
}

async fn relay(label: String, mut command: Command) -> Result<()> {
    let mut docker = command.stderr(Stdio::piped()).spawn().context("cannot run docker")?;
    let mut lines = BufReader::new(docker.stderr.take().context("docker has no output")?).split(b'\n');
    while let Some(line) = lines.next_segment().await? {
        writeln!(io::stdout(), "{label}{}", String::from_utf8_lossy(&line))?;
    }
    ensure!(docker.wait().await?.success(), "cannot follow a container's log");
    Ok(())
}

fn print_from_files(options: &Options) -> Result<()> {
    let (folder, _) = options.folder.existing()?;
    let logs = Log::all(&folder).context("cannot list the cluster's logs")?;
    let mut tails = choose(logs, |log| &log.name, options.component.as_deref())?
        .into_iter()
        .map(Tail::new)
        .collect::<Result<Vec<_>>>()?;
    let changes = options.follow.then(|| watch(&folder.logs())).transpose().context("cannot watch the logs")?;
    loop {
        print_new_lines(&mut tails)?;
        let Some(mut changes) = changes.as_ref() else { return Ok(()) };
        if changes.read(&mut [0; 4096]).context("cannot watch the logs")? == 0 || !folder.logs().exists() {
            return Ok(());
        }
    }
}

fn choose<T>(logs: Vec<T>, name: fn(&T) -> &str, wanted: Option<&str>) -> Result<Vec<T>> {
    let Some(wanted) = wanted else { return Ok(logs) };
    let is_wanted = |component: &str| component == wanted || component.split('/').next() == Some(wanted);
    // The components of one container share a log.
    let (chosen, others): (Vec<_>, Vec<_>) = logs.into_iter().partition(|log| name(log).split(',').any(is_wanted));
    if chosen.is_empty() {
        let names: Vec<_> = others.iter().map(name).collect();
        bail!("there is no log for {wanted:?}; choose from {}", names.join(", "));
    }
    Ok(chosen)
}

/// A file that has something to read whenever a log has changed.
fn watch(logs: &Path) -> io::Result<File> {
    let changes = inotify::init(CreateFlags::CLOEXEC)?;
    inotify::add_watch(&changes, logs, WatchFlags::MODIFY | WatchFlags::DELETE_SELF)?;
    Ok(changes.into())
}

fn print_new_lines(tails: &mut [Tail]) -> Result<()> {
    let labels = labels(tails.iter().map(|tail| &*tail.log.name).collect());
    let read = |tail: &mut Tail| tail.new_lines().with_context(|| format!("cannot read {}", tail.log.path.display()));
    let texts = tails.iter_mut().map(read).collect::<Result<Vec<_>>>()?;
    print_merged(labels.into_iter().zip(texts))
}

/// What to put before each log's lines. A single log needs nothing.
fn labels(names: Vec<&str>) -> Vec<String> {
    let width = names.iter().map(|name| name.len()).max().filter(|_| names.len() > 1);
    names.iter().map(|name| width.map(|width| format!("{name:width$} | ")).unwrap_or_default()).collect()
}

/// Merges labelled texts by time.
fn print_merged(texts: impl IntoIterator<Item = (String, String)>) -> Result<()> {
    let mut lines = Vec::new();
    for (label, text) in texts {
        let mut time = Timestamp::MIN;
        for line in text.lines() {
            // A line with no time of its own, as in a backtrace, stays with the one before it.
            time = line.split(' ').next().and_then(|word| word.parse().ok()).unwrap_or(time).max(time);
            lines.push((time, format!("{label}{line}\n")));
        }
    }
    lines.sort_by_key(|(time, _)| *time);
    let text: String = lines.into_iter().map(|(_, line)| line).collect();
    Ok(io::stdout().write_all(text.as_bytes())?)
}

/// Reads a log from its older file onwards, and on across rotations.
struct Tail {
    log: Log,
    file: Option<File>,
    unfinished_line: Vec<u8>,
}

impl Tail {
    fn new(log: Log) -> Result<Self> {
        let path = log.previous_path();
        let file = open_if_present(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { log, file, unfinished_line: Vec::new() })
    }

    fn new_lines(&mut self) -> io::Result<String> {
        let mut text = std::mem::take(&mut self.unfinished_line);
        // Opened first: once it has a successor, nothing more is written to the file in hand.
        let present = open_if_present(&self.log.path)?;
        let mut inode = None;
        if let Some(file) = &mut self.file {
            file.read_to_end(&mut text)?;
            inode = Some(file.metadata()?.ino());
        }
        if let Some(present) = present
            && Some(present.metadata()?.ino()) != inode
        {
            self.file.insert(present).read_to_end(&mut text)?;
        }
        let whole = text.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        self.unfinished_line = text.split_off(whole);
        Ok(String::from_utf8_lossy(&text).into_owned())
    }
}

fn open_if_present(path: &Path) -> io::Result<Option<File>> {
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_line_is_lost_or_split_by_a_rotation() {
        let root = tempfile::tempdir().unwrap();
        let log = Log { name: "scheduler".into(), path: root.path().join("scheduler.log") };
        std::fs::write(log.previous_path(), "one\n").unwrap();
        log.append(b"two\nthr").unwrap();
        let mut tail = Tail::new(log.clone()).unwrap();
        assert_eq!(tail.new_lines().unwrap(), "one\ntwo\n");
        log.append(b"e").unwrap();
        std::fs::rename(&log.path, log.previous_path()).unwrap();
        log.append(b"e\nfour\n").unwrap();
        assert_eq!(tail.new_lines().unwrap(), "three\nfour\n");
        assert_eq!(tail.new_lines().unwrap(), "");
    }
}
