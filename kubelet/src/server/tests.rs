use std::io::Write;

use tempfile::NamedTempFile;
use tokio::sync::{mpsc, oneshot};

use super::log_file::{LogFile, Selection};

const LOG: &str = "2000-01-01T00:00:01Z stdout F one\n2000-01-01T00:00:02.5Z stderr P tw\n\
    2000-01-01T00:00:03Z stderr F o\n2000-01-01T00:00:04Z stdout F three 3\n";

fn file(contents: &str) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(contents.as_bytes()).unwrap();
    file
}

async fn read(contents: &str, selection: Selection) -> String {
    let (file, (chunks, mut received), mut text) = (file(contents), mpsc::channel(1), Vec::new());
    tokio::spawn(LogFile::open(file.path(), selection, false).await.unwrap().send(chunks, std::future::pending()));
    while let Some(chunk) = received.recv().await {
        text.extend(chunk.unwrap());
    }
    String::from_utf8(text).unwrap()
}

#[tokio::test]
async fn a_log_is_cut_as_asked() {
    let all = Selection::default();
    let stamped = "2000-01-01T00:00:02.500000000Z two\n2000-01-01T00:00:04.000000000Z three 3\n";
    for (selection, expected) in [
        (all, "one\ntwo\nthree 3\n"),
        (Selection { tail_lines: Some(0), ..all }, ""),
        (Selection { tail_lines: Some(1), ..all }, "three 3\n"),
        (Selection { limit_bytes: Some(5), ..all }, "one\nt"),
        (Selection { since: "2000-01-01T00:00:02Z".parse().ok(), timestamps: true, ..all }, stamped),
    ] {
        assert_eq!(read(LOG, selection).await, expected);
    }
}

#[tokio::test]
async fn a_long_tail_spans_blocks_and_skips_damage() {
    let log = LOG.repeat(2000) + "damaged\n2000-01-01T00:00:05Z stdout F unfini";
    let tail = Selection { tail_lines: Some(4001), ..Selection::default() };
    assert_eq!(read(&log, tail).await, "one\ntwo\nthree 3\n".repeat(1000));
}

#[tokio::test]
async fn a_followed_log_grows_until_the_container_exits() {
    let (mut file, (chunks, mut received), (exit, exited)) = (file(""), mpsc::channel(1), oneshot::channel::<()>());
    let log = LogFile::open(file.path(), Selection::default(), true).await.unwrap();
    tokio::spawn(log.send(chunks, async { drop(exited.await) }));
    for word in ["first", "second"] {
        writeln!(file, "2000-01-01T00:00:01Z stdout F {word}").unwrap();
        assert_eq!(received.recv().await.unwrap().unwrap(), format!("{word}\n").as_bytes());
    }
    writeln!(file, "2000-01-01T00:00:01Z stdout F last").unwrap();
    drop(exit);
    assert_eq!(received.recv().await.unwrap().unwrap(), b"last\n");
    assert!(received.recv().await.is_none());
}

#[tokio::test]
async fn a_log_is_read_and_followed_across_rotations() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("log");
    let rotate = |number: u32, word: &str| {
        let draft = path.with_extension("draft");
        std::fs::write(&draft, format!("2000-01-01T00:00:01Z stdout F {word}\n")).unwrap();
        std::fs::hard_link(&path, path.with_extension(number.to_string())).unwrap();
        std::fs::rename(draft, &path).unwrap();
    };
    std::fs::write(&path, LOG).unwrap();
    rotate(9, "four");
    rotate(10, "five");
    let tail = Selection { tail_lines: Some(3), ..Selection::default() };
    let (whole, followed) = (LogFile::open(&path, tail, false).await, LogFile::open(&path, tail, true).await);
    rotate(11, "six");
    rotate(12, "seven");
    for (log, expected) in [(whole, "three 3\nfour\nfive\n"), (followed, "three 3\nfour\nfive\nsix\nseven\n")] {
        let ((chunks, mut received), mut text) = (mpsc::channel(1), Vec::new());
        tokio::spawn(log.unwrap().send(chunks, async {}));
        while let Some(chunk) = received.recv().await {
            text.extend(chunk.unwrap());
        }
        assert_eq!(String::from_utf8(text).unwrap(), expected);
    }
}
