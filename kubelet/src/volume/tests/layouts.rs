use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use proptest::prelude::*;

use crate::volume::layout::{self, File, Payload};

fn file(text: &str) -> File {
    File { contents: text.to_owned().into(), mode: 0o400, user: None }
}

fn payload<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Payload {
    let mut payload = Payload::default();
    files.into_iter().for_each(|(path, text)| payload.insert(path, file(text)).unwrap());
    payload
}

fn names(folder: &Path) -> BTreeSet<String> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

fn version(volume: &Path) -> String {
    fs::read_link(volume.join("..data")).unwrap().to_str().unwrap().to_owned()
}

/// Folders are never empty and never end in a digit, so no path is both a file and a folder.
fn versions() -> impl Strategy<Value = Vec<BTreeMap<String, String>>> {
    prop::collection::vec(prop::collection::btree_map("([ab]/){0,2}[12]", "x?", 0..4), 1..6)
}

proptest! {
    #![proptest_config(super::repeatable())]

    #[test]
    fn a_volume_holds_just_the_last_payload_and_has_a_new_version_only_for_a_change(versions in versions()) {
        let folder = tempfile::tempdir().unwrap();
        let (volume, mut last) = (folder.path(), None);
        for files in &versions {
            layout::write(volume, &payload(files.iter().map(|(path, text)| (&**path, &**text))), None).unwrap();
            for (path, text) in files {
                prop_assert_eq!(&fs::read_to_string(volume.join(path)).unwrap(), text);
            }
            let tops = files.keys().map(|path| path.split('/').next().unwrap().to_owned());
            prop_assert_eq!(names(volume), tops.chain(["..data".to_owned(), version(volume)]).collect::<BTreeSet<_>>());
            if let Some((earlier_files, earlier_version)) = last.replace((files, version(volume))) {
                prop_assert_eq!(earlier_files == files, earlier_version == version(volume));
            }
        }
    }
}

#[test]
fn a_failed_write_leaves_the_last_version_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    layout::write(folder.path(), &payload([("a", "old")]), None).unwrap();
    let before = names(folder.path());
    let error = layout::write(folder.path(), &payload([("a", "new"), ("a/b", "")]), None).unwrap_err();
    assert!(error.to_string().starts_with("cannot write a: "), "{error}");
    assert_eq!(names(folder.path()), before);
    assert_eq!(fs::read_to_string(folder.path().join("a")).unwrap(), "old");
}

#[test]
fn an_interrupted_write_is_finished_and_a_mount_point_is_spared() {
    let folder = tempfile::tempdir().unwrap();
    let (volume, files) = (folder.path(), payload([("a", "1")]));
    layout::write(volume, &files, None).unwrap();
    fs::create_dir(volume.join("mount-point")).unwrap();
    let before = names(volume);

    fs::remove_file(volume.join("a")).unwrap();
    fs::create_dir(volume.join("..2001_01_01_00_00_00.1")).unwrap();
    symlink("..2001_01_01_00_00_00.1", volume.join("..data_tmp")).unwrap();
    symlink("..data/gone", volume.join("gone")).unwrap();
    layout::write(volume, &files, None).unwrap();
    assert_eq!(names(volume), before);
}

#[test]
fn the_fs_group_can_read_every_file() {
    for (fs_group, modes) in [(None, [0o755, 0o400]), (Some(rustix::process::getgid().as_raw()), [0o2755, 0o440])] {
        let folder = tempfile::tempdir().unwrap();
        layout::write(folder.path(), &payload([("a/b", "")]), fs_group).unwrap();
        assert_eq!(["a", "a/b"].map(|path| folder.path().join(path).metadata().unwrap().mode() & 0o7777), modes);
    }
}

#[test]
fn a_payload_refuses_paths_that_are_not_its_own_and_too_many_bytes() {
    for path in ["", ".", "/a", "../a", "a/../../b", "..data", "./..data/a"] {
        assert!(Payload::default().insert(path, file("")).unwrap_err().starts_with("invalid path"), "{path}");
    }
    let (mut payload, large) = (Payload::default(), file(&"x".repeat(1 << 20)));
    let refused = (0..100).position(|number| payload.insert(&number.to_string(), large.clone()).is_err());
    assert_eq!(refused, Some(64));
}
