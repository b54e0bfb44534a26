use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use super::{config, greetings, gzip, layer, new_store};
use crate::image::{Digest, Image, Store};

const HOUR: Duration = Duration::from_secs(3600);
const PULLED: bool = true;
const IMPORTED: bool = false;

/// Adds an image with a layer for each word, last used so many hours ago.
fn add(store: &Store, name: &str, words: &str, pulled: bool, hours: u32) -> Image {
    let keep = |content: &[u8]| {
        fs::write(store.blob_path(&Digest::of(content)), content).unwrap();
        Digest::of(content)
    };
    let (layers, name) = (Vec::from_iter(words.split(' ').map(layer)), name.parse().unwrap());
    let (id, blobs) = (keep(config(&layers).as_bytes()), layers.iter().map(|layer| keep(&gzip(layer))).collect());
    let image = store.add(&name, id.clone(), id, blobs, pulled).unwrap();
    store.lower_dirs(&image).unwrap();
    File::open(store.record_path(&name)).unwrap().set_modified(SystemTime::now() - HOUR * hours).unwrap();
    image
}

/// Other tests' children may have the store's lock for the moment between their fork and their exec.
fn collect(store: &Store, bytes: u64, unused_for: Duration) -> Vec<String> {
    File::open(store.dir.join("tmp")).and_then(|tmp| tmp.lock().and_then(|()| tmp.unlock())).unwrap();
    store.collect(bytes, unused_for).unwrap().iter().map(|name| name.replace("docker.io/library/", "")).collect()
}

fn counts(store: &Store) -> [usize; 3] {
    ["blobs", "layers", "tmp"].map(|folder| fs::read_dir(store.dir.join(folder)).unwrap().count())
}

#[test]
fn the_longest_unused_pulled_images_go_and_shared_layers_stay() {
    let (_dir, store) = new_store();
    add(&store, "imported:1", "base own", IMPORTED, 9);
    add(&store, "newer:1", "base newer", PULLED, 2);
    add(&store, "older:1", "base older", PULLED, 3);
    add(&store, "fresh:1", "base fresh", PULLED, 0);
    assert_eq!(collect(&store, 1, HOUR), ["older:1"]);
    assert_eq!(collect(&store, u64::MAX, HOUR), ["newer:1"]);
    assert_eq!(collect(&store, u64::MAX, Duration::ZERO), ["fresh:1"]);
    assert_eq!(greetings(&store, "imported:1"), ["own", "base"]);
    assert_eq!(counts(&store), [3, 2, 0]);
}

#[test]
fn a_container_keeps_its_layers_even_when_the_tag_has_moved() {
    let (_dir, store) = new_store();
    let first = add(&store, "web:1", "first", PULLED, 1);
    store.pin(&first, "container").unwrap();
    assert_eq!(collect(&store, u64::MAX, Duration::ZERO), [""; 0]);
    add(&store, "web:1", "second", PULLED, 1);
    assert_eq!(collect(&store, u64::MAX, Duration::ZERO), ["web:1"]);
    assert!(store.blob_path(&first.id).exists());
    assert_eq!(counts(&store), [2, 1, 0]);
    store.unpin("container").unwrap();
    collect(&store, u64::MAX, Duration::ZERO);
    assert_eq!(counts(&store), [0, 0, 0]);
}

#[test]
fn no_pull_makes_an_imported_image_collectable() {
    let (_dir, store) = new_store();
    add(&store, "same:1", "same", IMPORTED, 1);
    add(&store, "same:1", "same", PULLED, 1);
    add(&store, "later:1", "later", PULLED, 1);
    add(&store, "later:1", "later", IMPORTED, 1);
    let mine = add(&store, "moved:1", "mine", IMPORTED, 1);
    add(&store, "moved:1", "theirs", PULLED, 1);
    assert_eq!(collect(&store, u64::MAX, Duration::ZERO), ["moved:1"]);
    for (name, word) in [("same:1", "same"), ("later:1", "later"), (&format!("moved@{}", mine.digest), "mine")] {
        assert_eq!(greetings(&store, name), [word]);
    }
}

#[test]
fn nothing_goes_during_a_pull_an_import_or_a_start() {
    let (_dir, store) = new_store();
    add(&store, "web:1", "web", PULLED, 1);
    let hold = store.hold().unwrap();
    assert_eq!(store.collect(u64::MAX, Duration::ZERO).unwrap(), [""; 0]);
    drop(hold);
    assert_eq!(collect(&store, u64::MAX, Duration::ZERO), ["web:1"]);
}
