use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::PathBuf;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use tar::EntryType::{self, Link, Symlink};
use tempfile::TempDir;

use super::{Tar, new_store};
use crate::image::compression::decompress;
use crate::image::unpack::{is_opaque, unpack};

fn unpack_in(dir: &TempDir, tar: Tar) -> io::Result<PathBuf> {
    let root = dir.path().join("layer");
    fs::create_dir(&root)?;
    unpack(tar.bytes().as_slice(), &root).map(|()| root)
}

fn privileged() -> bool {
    let privileged = new_store().1.can_unpack();
    if !privileged {
        eprintln!("skipped: this test needs root");
    }
    privileged
}

#[test]
fn links_resolve_within_the_layer() {
    let dir = TempDir::new().unwrap();
    let tar =
        Tar::new().folder("usr/lib").link(Symlink, "lib", "/usr/lib").file("/lib/a", "x").link(Link, "b", "lib/a");
    let root = unpack_in(&dir, tar).unwrap();
    assert_eq!(fs::metadata(root.join("usr/lib/a")).unwrap().ino(), fs::metadata(root.join("b")).unwrap().ino());
}

#[test]
fn a_path_that_climbs_out_is_named_in_the_error() {
    let error = unpack_in(&TempDir::new().unwrap(), Tar::new().file("a/../../b", "x")).unwrap_err();
    assert_eq!(error.to_string(), r#""a/../../b": the path leaves the layer"#);
}

#[test]
fn content_may_be_large_but_headers_may_not() {
    let large = "x".repeat(2 << 20);
    unpack_in(&TempDir::new().unwrap(), Tar::new().file("a", &large).file("b", "")).unwrap();
    let error = unpack_in(&TempDir::new().unwrap(), Tar::new().xattr("user.a", &large).file("a", "")).unwrap_err();
    assert!(error.to_string().contains("headers exceed"), "{error}");
}

#[test]
fn whiteouts_take_the_form_that_overlayfs_reads() {
    if !privileged() {
        return;
    }
    let dir = TempDir::new().unwrap();
    let tar = Tar::new().file("etc/.wh.gone", "").file("var/.wh..wh..opq", "").file(".wh.opt", "").file("opt/new", "");
    let root = unpack_in(&dir, tar).unwrap();
    let gone = fs::metadata(root.join("etc/gone")).unwrap();
    assert!(gone.file_type().is_char_device() && gone.rdev() == 0);
    assert_eq!(["etc", "var", "opt"].map(|folder| is_opaque(&root.join(folder))), [false, true, true]);
}

#[test]
fn owners_modes_times_and_attributes_are_kept_but_not_devices_or_overlay_attributes() {
    if !privileged() {
        return;
    }
    let dir = TempDir::new().unwrap();
    let tar = Tar::new().xattr("user.note", "hi").entry(EntryType::Regular, "su", b"", |header| {
        header.set_uid(12);
        header.set_gid(34);
        header.set_mode(0o4711);
        header.set_mtime(1000);
    });
    let tar = tar.xattr("trusted.overlay.opaque", "y").folder("etc").entry(EntryType::Block, "disk", b"", |_| {});
    let root = unpack_in(&dir, tar).unwrap();
    let file = fs::metadata(root.join("su")).unwrap();
    assert_eq!((file.uid(), file.gid(), file.mode() & 0o7777, file.mtime()), (12, 34, 0o4711, 1000));
    assert_eq!(rustix::fs::getxattr(root.join("su"), "user.note", &mut [0; 8]), Ok(2));
    assert!(!is_opaque(&root.join("etc")) && !root.join("disk").exists());
}

#[test]
fn every_frame_of_a_zstd_stream_is_read() {
    let frame = |text: &str| compress_to_vec(text.as_bytes(), CompressionLevel::Fastest);
    let skippable = vec![0x50, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, 9, 9];
    let dir = TempDir::new().unwrap();
    let (path, long) = (dir.path().join("blob"), "long ".repeat(60_000));
    fs::write(&path, [frame(&long), skippable.clone(), frame("end"), skippable].concat()).unwrap();
    let mut text = String::new();
    decompress(File::open(path).unwrap()).unwrap().read_to_string(&mut text).unwrap();
    assert!(text == long + "end");
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// Every target is inside the test's own folder, so a fault here harms nothing else.
    #[test]
    fn nothing_outside_the_layer_is_touched(
        entries in prop::collection::vec((0..5_usize, 0..7_usize, 0..6_usize), 1..5),
    ) {
        let dir = TempDir::new().unwrap();
        let outside = dir.path().join("outside");
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("secret"), "kept").unwrap();
        let absolute = outside.to_str().unwrap();
        let paths = ["a", "a", "a/secret", "a/new", "a/.wh.secret", "b", "../outside/secret"];
        let targets = [absolute, &format!("{absolute}/secret"), "../outside", "../outside/secret", "a", "a/secret"];
        let tar = entries.into_iter().fold(Tar::new(), |tar, (kind, path, target)| match kind {
            0 => tar.file(paths[path], "changed"),
            1 => tar.folder(paths[path]),
            2 => tar.link(Link, paths[path], targets[target]),
            _ => tar.link(Symlink, paths[path], targets[target]),
        });
        let state = || [outside.clone(), outside.join("secret")].map(|path| {
            fs::metadata(path).map(|file| (file.nlink(), file.mode(), file.len(), file.mtime())).ok()
        });
        let before = state();

        let _either_way = unpack_in(&dir, tar);

        prop_assert_eq!(state(), before);
        prop_assert_eq!(fs::read_dir(&outside).unwrap().count(), 1);
    }
}
