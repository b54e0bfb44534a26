//! What only cgroup v2 needs: a group has a controller only if each group above passes it on.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::cgroup::MOUNT_POINT;

const NEEDED: [&str; 2] = ["cpu", "memory"];
/// Where the processes go that would keep a cgroup namespace's root from passing controllers on.
const LEAF: &str = "init";
/// Processes may fork while they are being moved.
const MOVING_ROUNDS: usize = 100;

/// A controller that the kernel, or the container that we are in, does not give us.
pub fn missing_controller() -> Option<&'static str> {
    let available = fs::read_to_string(Path::new(MOUNT_POINT).join("cgroup.controllers")).unwrap_or_default();
    NEEDED.into_iter().find(|needed| !available.split_whitespace().any(|name| name == *needed))
}

/// Creates the group at `dir`, and those above it, with every controller that there is.
pub fn create(dir: &Path) -> Result<()> {
    let Some(parent) = dir.parent().filter(|parent| parent.starts_with(MOUNT_POINT)) else { return Ok(()) };
    create(parent)?;
    delegate(parent)?;
    // Last, since it waits for whoever is still enabling the controllers, whose files are then all there.
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))
}

fn delegate(parent: &Path) -> Result<()> {
    let failed = || format!("cannot enable the controllers of the cgroup {}", parent.display());
    for _ in 0..MOVING_ROUNDS {
        match pass_on_controllers(parent) {
            // Only the machine's own root may both hold processes and pass controllers on. A container's may not.
            Err(error) if error.kind() == ErrorKind::ResourceBusy && parent == Path::new(MOUNT_POINT) => {
                move_to_leaf(parent).with_context(failed)?;
            }
            Err(error) if error.kind() == ErrorKind::ResourceBusy => break,
            passed => return passed.with_context(failed),
        }
    }
    bail!("{}: it has processes of its own", failed())
}

/// All in one write: `cpu` alone is accepted in spite of processes, and then makes the children unusable.
fn pass_on_controllers(dir: &Path) -> io::Result<()> {
    let (available, passed) = (fs::read_to_string(dir.join("cgroup.controllers"))?, dir.join("cgroup.subtree_control"));
    if fs::read_to_string(&passed)? == available {
        return Ok(());
    }
    fs::write(passed, String::from_iter(available.split_whitespace().map(|name| format!("+{name} "))))
}

fn move_to_leaf(dir: &Path) -> io::Result<()> {
    fs::create_dir_all(dir.join(LEAF))?;
    for pid in fs::read_to_string(dir.join("cgroup.procs"))?.lines() {
        match fs::write(dir.join(LEAF).join("cgroup.procs"), pid) {
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
            moved => moved?,
        }
    }
    Ok(())
}

/// As upstream, a container gets no swap, and when memory runs out all of its processes are killed.
pub fn set_memory_policy(dir: &Path) -> Result<()> {
    // libcontainer takes a swap limit of zero for none at all. A kernel that does not count swap has no such file.
    let settings = [("memory.swap.max", "0"), ("memory.oom.group", "1")].map(|(file, value)| (dir.join(file), value));
    let mut known = settings.iter().filter(|(file, _)| file.exists());
    known.try_for_each(|(file, value)| fs::write(file, value).with_context(|| format!("cannot set {}", file.display())))
}
