use std::fs;

use tempfile::{TempDir, tempdir};

use super::*;

fn open(directory: &TempDir) -> Store {
    Store::on_sled(directory.path(), describe()).unwrap()
}

fn refusal(directory: &TempDir) -> OpenError {
    Store::on_sled(directory.path(), describe()).err().unwrap()
}

#[tokio::test]
async fn large_objects_survive_reopening_and_never_become_blobs() {
    let directory = tempdir().unwrap();
    let store = open(&directory);
    let large = noise(1 << 20);
    for name in ["a", "b", "c"] {
        put(&store, key(name), draft("", &large)).await;
    }
    put(&store, key("b"), draft("", "shrunk")).await;
    store.delete(&store.get(&key("c")).unwrap(), Terms::default()).await.unwrap();
    assert_eq!(fs::read_dir(directory.path().join("sled/blobs")).unwrap().count(), 0);
    drop(store);

    let found = contents(&open(&directory).snapshot(PODS), &Filter::default());
    assert!(found.iter().map(|object| object["data"].as_str().unwrap()).eq([large.as_str(), "shrunk"]));
}

#[tokio::test]
async fn a_directory_that_is_in_use_newer_or_damaged_is_refused() {
    let directory = tempdir().unwrap();
    let store = open(&directory);
    assert!(matches!(refusal(&directory), OpenError::InUse { .. }));
    drop(store);

    fs::write(directory.path().join("format"), "2\n").unwrap();
    assert!(matches!(refusal(&directory), OpenError::Format { found, .. } if found == "2"));
    assert_eq!(fs::read_to_string(directory.path().join("format")).unwrap(), "2\n");

    fs::write(directory.path().join("format"), "1\n").unwrap();
    fs::remove_file(directory.path().join("sled/db")).unwrap();
    assert!(matches!(refusal(&directory), OpenError::Damaged { .. }));
}

#[tokio::test]
async fn a_snapshot_that_sled_left_unfinished_is_harmless() {
    let directory = tempdir().unwrap();
    put(&open(&directory), key("a"), draft("", "")).await;
    fs::write(directory.path().join("sled/snap.00000000FFFFFFFF.generating"), "half").unwrap();
    assert!(open(&directory).get(&key("a")).is_some());
}

/// Damage at many places in a log of several segments, some of it covered by sled's snapshot and some not.
#[tokio::test]
async fn damage_anywhere_in_the_log_is_harmless_or_refused() {
    const SEGMENT: usize = 4 << 20;
    let directory = tempdir().unwrap();
    for (round, objects) in [("early", 40), ("late", 120)] {
        let store = open(&directory);
        for index in 0..objects {
            put(&store, key(&format!("{round}-{index}")), draft("", &noise(20_000))).await;
        }
    }
    let files = fs::read_dir(directory.path().join("sled")).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = files.filter_map(|path| Some((fs::read(&path).ok()?, path))).collect();
    let log = directory.path().join("sled/db");
    let whole = fs::read(&log).unwrap();

    let mut refusals = 0;
    for offset in (0..whole.len()).step_by(SEGMENT / 4) {
        fs::remove_dir_all(directory.path().join("sled")).unwrap();
        fs::create_dir(directory.path().join("sled")).unwrap();
        files.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
        let mut damaged = whole.clone();
        damaged[offset] ^= 0x40;
        fs::write(&log, &damaged).unwrap();
        match Store::on_sled(directory.path(), describe()) {
            Ok(store) => assert_eq!(store.snapshot(PODS).count(), 160, "damage at {offset}"),
            Err(error) => {
                assert!(matches!(error, OpenError::Damaged { .. }), "damage at {offset}: {error}");
                assert!(fs::read(&log).unwrap() == damaged, "damage at {offset} was written over");
                refusals += 1;
            }
        }
    }
    assert!(refusals > 0);
}
