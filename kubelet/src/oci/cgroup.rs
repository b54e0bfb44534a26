//! Control groups, v1 and v2. libcontainer fills them and sets their limits; this finds and empties them.

use std::fs;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::io::Errno;
use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};

use super::files::{self, if_present};
use super::unified;

pub const MOUNT_POINT: &str = "/sys/fs/cgroup";

/// The v1 controllers in which libcontainer makes a group for each container.
const V1_CONTROLLERS: &str = "blkio cpu cpuacct cpuset devices freezer hugetlb memory net_cls net_prio perf_event pids";
const EMPTYING_TIMEOUT: Duration = Duration::from_secs(10);

/// Whether the machine has cgroup v2 alone. A hybrid one keeps its controllers in v1.
pub fn is_v2() -> bool {
    static IS_V2: LazyLock<bool> = LazyLock::new(|| Path::new(MOUNT_POINT).join("cgroup.controllers").exists());
    *IS_V2
}

/// The root of each hierarchy. Controllers that are mounted together appear under each of their names.
pub fn hierarchies() -> &'static [PathBuf] {
    static ROOTS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        if is_v2() {
            return vec![MOUNT_POINT.into()];
        }
        let roots = V1_CONTROLLERS.split(' ').map(|controller| Path::new(MOUNT_POINT).join(controller));
        roots.filter(|root| root.join("cgroup.procs").exists()).collect()
    });
    &ROOTS
}

/// Whether there is swap, and a v1 limit to keep a container out of it.
pub fn can_limit_swap() -> bool {
    fs::read_to_string("/proc/swaps").is_ok_and(|swaps| swaps.lines().count() > 1)
        && Path::new(MOUNT_POINT).join("memory/memory.memsw.limit_in_bytes").exists()
}

/// One group, at the same path in every hierarchy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cgroup(PathBuf);

impl Cgroup {
    pub fn new(path: &Path) -> Result<Self> {
        let relative = path.strip_prefix("/").unwrap_or(path);
        // Removing a group kills all that is in it, so it must never be the whole machine.
        let is_below_root =
            relative.file_name().is_some() && relative.components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(is_below_root, "the cgroup root {path:?} must name a group of its own, such as /coracle");
        Ok(Self(relative.to_owned()))
    }

    pub fn child(&self, name: &str) -> Self {
        Self(self.0.join(name))
    }

    /// As the OCI specification wants it.
    pub fn absolute(&self) -> PathBuf {
        Path::new("/").join(&self.0)
    }

    pub fn dir_in(&self, hierarchy: &Path) -> PathBuf {
        hierarchy.join(&self.0)
    }

    pub fn create(&self) -> Result<()> {
        if is_v2() {
            return unified::create(&self.dir_in(Path::new(MOUNT_POINT)));
        }
        self.dirs()
            .try_for_each(|dir| fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display())))
    }

    /// Moves the calling process, which must have one thread, into the group.
    pub fn join(&self) -> Result<()> {
        // Moving a thread rather than a process spares v1 a lock that takes milliseconds.
        let file = if is_v2() { "cgroup.procs" } else { "tasks" };
        self.dirs().try_for_each(|dir| fs::write(dir.join(file), "0")).context("cannot join the container's cgroup")
    }

    /// Makes the group in just the hierarchy that [`Self::members`] reads. Whoever writes `0` to the file joins it.
    pub fn roll(&self) -> Result<fs::File> {
        let dir = self.dirs().next().context("no cgroup hierarchy is mounted")?;
        let opened = fs::create_dir_all(&dir).and_then(|()| fs::File::create(dir.join("cgroup.procs")));
        opened.with_context(|| format!("cannot create {}", dir.display()))
    }

    pub fn members(&self) -> Vec<Pid> {
        self.dirs().next().map(|dir| members(&dir)).unwrap_or_default()
    }

    /// Whether the kernel has killed any process here for want of memory.
    pub fn saw_oom_kill(&self) -> bool {
        let (hierarchy, file) = if is_v2() { ("", "memory.events") } else { ("memory", "memory.oom_control") };
        let counters = fs::read_to_string(self.dir_in(&Path::new(MOUNT_POINT).join(hierarchy)).join(file));
        counters.is_ok_and(|text| text.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|n| n != "0")))
    }

    /// Kills every process in the group and beneath it, and removes it.
    pub fn remove(&self) -> Result<()> {
        let deadline = Instant::now() + EMPTYING_TIMEOUT;
        self.dirs().try_for_each(|dir| remove_dir(&dir, deadline))
    }

    /// Removes the groups above this one, as far as nothing else uses them.
    pub fn remove_unused_parents(&self) {
        for hierarchy in hierarchies() {
            for parent in self.0.ancestors().skip(1).filter(|parent| parent.file_name().is_some()) {
                if if_present(fs::remove_dir(hierarchy.join(parent))).is_err() {
                    break;
                }
            }
        }
    }

    fn dirs(&self) -> impl Iterator<Item = PathBuf> {
        hierarchies().iter().map(|hierarchy| self.dir_in(hierarchy))
    }
}

/// Cgroup v1 gives no notice when a group becomes empty, hence the retries.
fn remove_dir(dir: &Path, deadline: Instant) -> Result<()> {
    let mut pause = Duration::from_micros(250);
    loop {
        match if_present(fs::remove_dir(dir)) {
            Err(error) if error.kind() == ErrorKind::ResourceBusy && Instant::now() < deadline => {}
            // Somebody else is removing it at this very moment.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::NODEV) => return Ok(()),
            removed => return removed.map(drop).with_context(|| format!("cannot remove the cgroup {}", dir.display())),
        }
        kill_members(dir);
        files::folders(dir)?.iter().try_for_each(|child| remove_dir(child, deadline))?;
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(100));
    }
}

/// A failure here shows as a group that cannot be removed.
fn kill_members(dir: &Path) {
    if is_v2() && fs::write(dir.join("cgroup.kill"), "1").is_ok() {
        return;
    }
    for pid in members(dir) {
        let _ = rustix::process::kill_process(pid, Signal::KILL);
    }
}

/// A group that cannot be read is being removed, and so is empty.
fn members(dir: &Path) -> Vec<Pid> {
    let members = fs::read_to_string(dir.join("cgroup.procs")).unwrap_or_default();
    members.lines().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
}
