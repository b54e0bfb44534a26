//! A small ext4 disk on a loop device, which can be filled, frozen and robbed of its power.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::harness::{succeeds, until};

const BYTES: u64 = 160 << 20;

pub struct Disk {
    root: TempDir,
}

impl Disk {
    pub fn new() -> Self {
        let disk = Self { root: TempDir::new().unwrap() };
        File::create(disk.image()).unwrap().set_len(BYTES).unwrap();
        succeeds(Command::new("mkfs.ext4").args(["-q", "-b", "4096"]).arg(disk.image()));
        disk.mounted()
    }

    pub fn path(&self) -> PathBuf {
        self.root.path().join("mount")
    }

    /// The disk as a power cut would leave it: what has reached the device, and nothing that is only in the cache.
    pub fn after_power_cut(&self) -> Self {
        let survivor = Self { root: TempDir::new().unwrap() };
        let copy = || {
            succeeds(Command::new("cp").arg(self.image()).arg(survivor.image()));
            Command::new("cmp").arg(self.image()).arg(survivor.image()).output().unwrap().status
        };
        // A copy made while the kernel wrote to the device would show no single moment.
        until(copy, |same| same.success());
        survivor.mounted()
    }

    /// Takes every free block, as another program might. May be repeated.
    pub fn fill(&self) {
        let mut filler = File::options().create(true).append(true).open(self.path().join("filler")).unwrap();
        // ext4 sets aside more than it turns out to need, and gives the rest back on syncing.
        for _ in 0..2 {
            let error = io::copy(&mut io::repeat(0).take(BYTES), &mut filler).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::StorageFull);
            filler.sync_all().unwrap();
        }
    }

    pub fn empty(&self) {
        fs::remove_file(self.path().join("filler")).unwrap();
    }

    /// Every write to the disk hangs while `work` runs.
    pub fn while_frozen(&self, work: impl FnOnce()) {
        struct Thaw(PathBuf);
        impl Drop for Thaw {
            fn drop(&mut self) {
                Command::new("fsfreeze").arg("--unfreeze").arg(&self.0).status().ok();
            }
        }
        let _thaw = Thaw(self.path());
        succeeds(Command::new("fsfreeze").arg("--freeze").arg(self.path()));
        work();
    }

    fn image(&self) -> PathBuf {
        self.root.path().join("image")
    }

    /// With a long commit interval, so that the journal makes nothing durable that was not synced.
    fn mounted(self) -> Self {
        fs::create_dir(self.path()).unwrap();
        succeeds(Command::new("mount").args(["-o", "loop,commit=600"]).arg(self.image()).arg(self.path()));
        self
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        Command::new("umount").arg("--lazy").arg(self.path()).status().ok();
    }
}
