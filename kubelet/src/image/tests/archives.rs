use std::fs;

use serde_json::{Value, json};
use tar::EntryType;

use super::{Blobs, Tar, config, greetings, gzip, layer, new_store};
use crate::image::{Digest, Error, Image, Store};

fn oci_archive(blobs: &Blobs, image: &Value, names: &[&str]) -> Vec<u8> {
    let entry = |name: &&str| json!({ "digest": image["digest"], "size": image["size"], "annotations": { "org.opencontainers.image.ref.name": name } });
    let tar = blobs
        .0
        .iter()
        .fold(Tar::new(), |tar, (digest, blob)| tar.file(&format!("blobs/sha256/{}", digest.hex()), blob));
    tar.file("./index.json", json!({ "manifests": Vec::from_iter(names.iter().map(entry)) }).to_string()).bytes()
}

fn simple_archive(name: &str, greeting: &str) -> Vec<u8> {
    let mut blobs = Blobs::default();
    let image = blobs.image(&[layer(greeting)]);
    oci_archive(&blobs, &image, &[name])
}

fn import(store: &Store, archive: &[u8]) -> Result<Vec<Image>, Error> {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("shop.tar.gz"), archive).unwrap();
    store.import(&dir.path().join("shop.tar.gz"))
}

fn names(store: &Store) -> Vec<String> {
    store.list().unwrap().into_iter().map(|image| image.name).collect()
}

#[test]
fn an_oci_archive_gives_its_image_every_name() {
    let (_dir, store) = new_store();
    let mut blobs = Blobs::default();
    let image = blobs.image(&[layer("low"), layer("high")]);
    let index = blobs.index(image);
    let imported = import(&store, &gzip(&oci_archive(&blobs, &index, &["web:1", "v2"]))).unwrap();

    assert_eq!(names(&store), ["docker.io/library/shop:v2", "docker.io/library/web:1"]);
    assert_eq!(greetings(&store, "web:1"), ["high", "low"]);
    assert_eq!(greetings(&store, &imported[0].pinned_name()), ["high", "low"]);
    assert_eq!(store.defaults(&imported[0]).unwrap().cmd, ["serve"]);
    assert_eq!(store.get("web:2").unwrap(), None);
}

#[test]
fn docker_save_may_repeat_a_layer_as_a_link() {
    let (_dir, store) = new_store();
    let layers = [layer("twice"), layer("once"), layer("twice")];
    let manifest =
        json!([{ "Config": "c.json", "RepoTags": ["a:1", "b:1"], "Layers": ["1/l.tar", "2/l.tar", "3/l.tar"] }]);
    let tar = Tar::new().link(EntryType::Symlink, "3/l.tar", "../1/l.tar").file("1/l.tar", &layers[0]);
    let tar =
        tar.file("2/l.tar", &layers[1]).file("c.json", config(&layers)).file("manifest.json", manifest.to_string());
    assert_eq!(import(&store, &tar.bytes()).unwrap().len(), 2);
    assert_eq!(greetings(&store, "b:1"), ["twice", "once"]);
}

#[test]
fn a_bad_archive_is_explained_and_leaves_nothing() {
    let (_dir, store) = new_store();
    let mut blobs = Blobs::default();
    let image = blobs.image(&[layer("hello")]);
    let digest = Digest::of(&gzip(&layer("hello")));
    let (mut corrupt, mut partial) = (blobs.clone(), blobs);
    corrupt.0.insert(digest.clone(), gzip(&layer("evil")));
    partial.0.remove(&digest);
    for (archive, complaint) in [
        (b"text".repeat(300), "not a tar file"),
        (layer("hello"), "no index.json"),
        (oci_archive(&corrupt, &image, &["web:1"]), "does not match its digest"),
        (oci_archive(&partial, &image, &["web:1"]), "it lacks sha256:"),
    ] {
        let error = import(&store, &archive).unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
    assert!(names(&store).is_empty());
    assert_eq!(fs::read_dir(store.dir.join("tmp")).unwrap().count(), 0);
}

#[test]
fn a_layer_cannot_pose_as_another() {
    let (_dir, store) = new_store();
    let mut blobs = Blobs::default();
    let manifest = json!({ "config": blobs.add(config(&[layer("trusted")])), "layers": [blobs.add(layer("evil"))] });
    let image = blobs.add(manifest.to_string());
    let unpacked =
        import(&store, &oci_archive(&blobs, &image, &["evil:1"])).and_then(|found| store.lower_dirs(&found[0]));
    assert!(matches!(unpacked, Err(Error::Corrupt { .. })), "{unpacked:?}");
}

#[test]
fn importers_do_not_disturb_each_other() {
    let (_dir, store) = new_store();
    std::thread::scope(|scope| {
        for tag in 0..4 {
            let dir = &store.dir;
            scope.spawn(move || {
                import(&Store::open(dir).unwrap(), &simple_archive(&format!("web:{tag}"), "same")).unwrap()
            });
        }
    });
    assert_eq!(names(&store).len(), 4);
    assert_eq!(greetings(&store, "web:3"), ["same"]);
    assert_eq!(fs::read_dir(store.dir.join("layers")).unwrap().count(), 1);
}

#[test]
fn a_layer_that_a_power_cut_may_have_torn_is_unpacked_again() {
    let (_dir, store) = new_store();
    let image = import(&store, &simple_archive("web:1", "whole")).unwrap().remove(0);
    let files = store.lower_dirs(&image).unwrap().remove(0);
    fs::write(files.join("greeting"), "").unwrap();
    assert_eq!(greetings(&store, "web:1"), [""], "within one boot a layer is unpacked once");
    fs::write(files.with_file_name("boot"), "an earlier boot").unwrap();
    assert_eq!(greetings(&store, "web:1"), ["whole"]);
}

#[test]
fn a_newer_format_is_refused() {
    let (_dir, store) = new_store();
    fs::write(store.dir.join("format"), "2\n").unwrap();
    assert!(matches!(Store::open(&store.dir), Err(Error::Format { found, .. }) if found == "2"));
}
