//! Data directories that an apiserver must refuse, and leave exactly as they are.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use super::apiserver::Launcher;
use super::load::Ledger;
use crate::harness::{Background, succeeds};

/// A store that has been restarted once, so that sled's snapshot covers about the first tenth of its log.
async fn used_store(launcher: &Launcher) -> (TempDir, Ledger) {
    let (data, mut ledger) = (TempDir::new().unwrap(), Ledger::default());
    for writes in [20, 200] {
        let (server, client) = launcher.start(data.path()).await;
        ledger.check(&client).await;
        ledger.write_and_kill(&client, writes, server).await;
    }
    (data, ledger)
}

fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let contents = |path: PathBuf| if path.is_dir() { files(&path) } else { [(path.clone(), read(&path))].into() };
    paths.flat_map(contents).collect()
}

fn read(file: &Path) -> Vec<u8> {
    fs::read(file).unwrap()
}

#[track_caller]
fn assert_refused(launcher: &Launcher, data: &Path, cause: &str) {
    let (before, log) = (files(data), tempfile::NamedTempFile::new().unwrap());
    let mut server = Background::start(launcher.command(data).stderr(log.reopen().unwrap()));
    assert_eq!(server.wait().code(), Some(1));
    let said = fs::read_to_string(log.path()).unwrap();
    assert!(said.contains(cause) && said.contains(data.to_str().unwrap()), "{said}");
    assert!(files(data) == before, "the directory was changed, after saying {said}");
}

#[tokio::test]
async fn a_second_apiserver_is_refused_and_the_first_goes_on() {
    let launcher = Launcher::new();
    let (data, mut ledger) = used_store(&launcher).await;
    let (first, client) = launcher.start(data.path()).await;
    // It may still be writing objects of its own.
    first.suspend();
    assert_refused(&launcher, data.path(), "another apiserver is using");
    first.signal(Signal::CONT);
    ledger.check(&client).await;
    ledger.write_and_kill(&client, 10, first).await;
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let launcher = Launcher::new();
    let (data, _) = used_store(&launcher).await;
    fs::write(data.path().join("format"), "2\n").unwrap();
    assert_refused(&launcher, data.path(), r#"has storage format "2", and this version reads format 1"#);
}

#[tokio::test]
async fn a_damaged_store_is_refused() {
    let launcher = Launcher::new();
    let (original, _) = used_store(&launcher).await;
    let log = read(&original.path().join("sled/db"));
    // sled pads its last segment with one byte over and over.
    let end = log.chunks(4096).position(|page| page.iter().all(|byte| *byte == page[0]));
    let middle = end.map_or(log.len(), |page| page * 4096) as u64 / 2;
    let open = |file: PathBuf| File::options().write(true).open(file).unwrap();
    let scribble = |file, offset, bytes| open(file).write_all_at(&vec![0xa5; bytes], offset).unwrap();
    let snapshot =
        |data: &Path| files(data).into_keys().find(|file| file.to_str().unwrap().contains("/snap.")).unwrap();

    type Damage<'a> = &'a dyn Fn(&Path);
    let damages: [(&str, Damage); _] = [
        ("a few bytes in the middle of the log", &|data| scribble(data.join("sled/db"), middle, 8)),
        ("the log's header", &|data| scribble(data.join("sled/db"), 0, 8)),
        ("the whole log", &|data| scribble(data.join("sled/db"), 0, log.len())),
        ("the log cut short", &|data| open(data.join("sled/db")).set_len(middle).unwrap()),
        ("the log emptied", &|data| open(data.join("sled/db")).set_len(0).unwrap()),
        ("the log removed", &|data| fs::remove_file(data.join("sled/db")).unwrap()),
        ("sled's folder removed", &|data| fs::remove_dir_all(data.join("sled")).unwrap()),
        ("sled's snapshot", &|data| scribble(snapshot(data), 0, 8)),
        ("sled's settings", &|data| scribble(data.join("sled/conf"), 0, 16)),
        ("the acknowledged revision", &|data| scribble(data.join("acknowledged"), 0, 8)),
    ];
    for (what, damage) in damages {
        println!("damage: {what}");
        let data = TempDir::new().unwrap();
        succeeds(Command::new("cp").arg("-a").arg(original.path().join(".")).arg(data.path()));
        damage(data.path());
        assert_refused(&launcher, data.path(), "is damaged");
    }
}
