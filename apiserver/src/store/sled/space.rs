//! Keeps room on the disk for deletes and for reopening, since sled needs some for both.
//!
//! Refusing to grow is not enough when another program fills the disk. So blocks are allocated ahead of the end of
//! sled's log, where nobody else can take them, and a ballast file holds the space that opening needs.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use rustix::fs::{FallocateFlags, fallocate, fstatvfs};
use rustix::io::{Errno, retry_on_intr};

/// The ballast takes one unit: a sixteenth of the disk, or this if it is less.
const LARGEST_UNIT: u64 = 8 << 20;
/// How far ahead the log is allocated. A batch needs one unit of that.
const AHEAD_UNITS: u64 = 4;
/// What must be free besides for data to grow.
const GROWTH_UNITS: u64 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Room {
    Ample,
    /// Enough only for writes that add no data.
    Short,
    Exhausted,
}

pub(super) struct Space {
    ballast: File,
    unit: u64,
    /// While the log's end stays within this range, enough lies allocated ahead of it.
    covered: Range<u64>,
}

impl Space {
    /// Gives up the ballast if sled would otherwise have no room for the snapshot that it writes on opening.
    pub fn open(ballast: &Path) -> io::Result<Self> {
        let ballast = File::options().write(true).create(true).truncate(false).open(ballast)?;
        let disk = fstatvfs(&ballast)?;
        // Zero for a file system that reports no size, and so has no limit to keep away from.
        let unit = (disk.f_blocks.saturating_mul(disk.f_frsize) / 16).min(LARGEST_UNIT);
        let space = Self { ballast, unit, covered: 0..0 };
        if space.available()? < unit {
            space.ballast.set_len(0)?;
        }
        Ok(space)
    }

    pub fn available(&self) -> io::Result<u64> {
        let disk = fstatvfs(&self.ballast)?;
        Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    /// Sets aside what it can, and says which writes to `log` there is room for.
    pub fn prepare_to_write(&mut self, log: &File) -> io::Result<Room> {
        let end = log.metadata()?.len();
        // sled shortens its log at times, which also releases what lay beyond.
        if !self.covered.contains(&end) {
            self.covered = 0..0;
            if !self.allocate(log, end, 1)? {
                return Ok(Room::Exhausted);
            }
            if self.allocate(&self.ballast, 0, 1)? && self.allocate(log, end, AHEAD_UNITS)? {
                self.covered = end..end + self.unit;
            }
        }
        self.covered.start = end;
        Ok(if self.available()? >= GROWTH_UNITS * self.unit { Room::Ample } else { Room::Short })
    }

    /// Whether `file` has room for `units` from `offset` on. Blocks that it holds already cost nothing.
    fn allocate(&self, file: &File, offset: u64, units: u64) -> io::Result<bool> {
        let bytes = units * self.unit;
        match retry_on_intr(|| fallocate(file, FallocateFlags::KEEP_SIZE, offset, bytes.max(1))) {
            Ok(()) => Ok(true),
            Err(Errno::NOSPC | Errno::DQUOT) => Ok(false),
            Err(Errno::OPNOTSUPP) => Ok(self.available()? >= bytes),
            Err(error) => Err(error.into()),
        }
    }
}
