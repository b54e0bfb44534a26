//! What the kernel says is on this machine.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal};

pub fn signal(pid: u32, signal: Signal) {
    rustix::process::kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), signal).unwrap();
}

/// The command lines that contain `fragment`. Every process of a cluster names its folder.
pub fn processes_naming(fragment: impl AsRef<Path>) -> Vec<String> {
    find_processes(fragment.as_ref().to_str().unwrap()).map(|(_, line)| line).collect()
}

pub fn pids_naming(fragment: &str) -> Vec<u32> {
    find_processes(fragment).map(|(pid, _)| pid).collect()
}

fn find_processes(fragment: &str) -> impl Iterator<Item = (u32, String)> {
    let pids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let lines = pids.filter_map(|pid| Some((pid, fs::read(format!("/proc/{pid}/cmdline")).ok()?)));
    let lines = lines.map(|(pid, line)| (pid, String::from_utf8_lossy(&line).replace('\0', " ")));
    lines.filter(move |(_, line)| line.contains(fragment))
}

pub fn mounts_under(folder: &Path) -> Vec<String> {
    let escaped = folder.to_str().unwrap().replace(' ', r"\040");
    let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap();
    mounts.lines().filter(|mount| mount.contains(&escaped)).map(str::to_owned).collect()
}

/// The top of the cluster's subtree in each hierarchy.
pub fn cgroups_of(folder: &Path) -> Vec<PathBuf> {
    let name = cluster_id(folder);
    let root = Path::new("/sys/fs/cgroup");
    let hierarchies = fs::read_dir(root).unwrap().map(|entry| entry.unwrap().path()).chain([root.to_owned()]);
    hierarchies.map(|hierarchy| hierarchy.join(&name)).filter(|cgroup| cgroup.exists()).collect()
}

/// The host's links to the cluster, which carry its cgroups' name as their alias.
pub fn links_of(folder: &Path) -> usize {
    let alias = cluster_id(folder);
    // The machine's own /sys shows the links of the namespace that mounted it.
    let script = "mount -t sysfs sysfs /sys/class && cat /sys/class/class/net/*/ifalias 2>/dev/null; true";
    let aliases = super::succeeds(std::process::Command::new("unshare").args(["--mount", "sh", "-c", script]));
    aliases.lines().filter(|line| *line == alias).count()
}

fn cluster_id(folder: &Path) -> String {
    let metadata = folder.metadata().unwrap();
    format!("coracle-{:x}-{:x}", metadata.dev(), metadata.ino())
}
