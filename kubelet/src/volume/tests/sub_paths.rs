use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use proptest::prelude::*;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use tempfile::TempDir;

use crate::volume::sub_path::{self, Leaf};

/// A volume and, beside it, a folder that must be neither opened nor written in.
fn scene() -> (TempDir, PathBuf, PathBuf) {
    let top = tempfile::tempdir().unwrap();
    let [volume, outside] = ["volume", "outside"].map(|name| top.path().canonicalize().unwrap().join(name));
    [&volume, &outside].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
    (top, volume, outside)
}

fn opened(volume: &Path, path: &str) -> Option<PathBuf> {
    let descriptor = sub_path::open(volume, Path::new(path)).ok()?;
    fs::read_link(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&descriptor))).ok()
}

#[test]
fn links_are_followed_while_they_end_inside() {
    let (_top, volume, outside) = scene();
    File::create(volume.join("file")).unwrap();
    for (name, target, is_inside) in [
        ("relative", PathBuf::from("file"), true),
        ("absolute", volume.join("file"), true),
        ("climbing", PathBuf::from("../outside"), false),
        ("leaping", outside, false),
    ] {
        symlink(target, volume.join(name)).unwrap();
        assert_eq!(opened(&volume, name), is_inside.then(|| volume.join("file")), "{name}");
    }
}

#[test]
fn what_is_missing_is_made_with_the_volumes_mode() {
    let (_top, volume, _) = scene();
    fs::set_permissions(&volume, Permissions::from_mode(0o2777)).unwrap();
    sub_path::create(&volume, Path::new("a/b/c"), Leaf::File).unwrap();
    assert_eq!(volume.join("a/b").metadata().unwrap().mode() & 0o7777, 0o2777);
    assert!(volume.join("a/b/c").is_file());
}

#[test]
fn a_link_swapped_in_at_any_moment_leads_nowhere() {
    let (_top, volume, outside) = scene();
    fs::create_dir(volume.join("a")).unwrap();
    symlink(&outside, volume.join("b")).unwrap();
    let is_over = AtomicBool::new(false);
    let found: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                renameat_with(CWD, volume.join("a"), CWD, volume.join("b"), RenameFlags::EXCHANGE).unwrap();
            }
        });
        let attempt = |number: u32| {
            sub_path::create(&volume, &Path::new("a").join(number.to_string()), Leaf::Folder).ok();
            opened(&volume, "a")
        };
        let found = (0..2000).filter_map(attempt).collect();
        is_over.store(true, Ordering::Relaxed);
        found
    });
    assert!(found.iter().all(|path| path.starts_with(&volume)));
    assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
}

proptest! {
    #![proptest_config(super::repeatable())]

    #[test]
    fn no_arrangement_of_links_leads_out(
        links in prop::collection::vec(("[ab](/[ab])?", r"(\.\.|a|b|outside|volume)(/(\.\.|a|outside|volume)){0,2}"), 1..4),
        path in "[ab](/(a|b|outside)){0,3}",
    ) {
        let (top, volume, outside) = scene();
        fs::create_dir(volume.join("a")).unwrap();
        for (name, target) in links {
            // The test itself must not write through a link. A name may also be taken already.
            if !name.starts_with("b/") {
                symlink(target, volume.join(name)).ok();
            }
        }
        sub_path::create(&volume, Path::new(&path), Leaf::Folder).ok();
        let inside = volume.join(&path).canonicalize().ok().filter(|real| real.starts_with(&volume));
        prop_assert_eq!(opened(&volume, &path), inside);
        prop_assert_eq!([top.path(), &outside].map(|folder| fs::read_dir(folder).unwrap().count()), [2, 0]);
    }
}
