//! Changes the limits of a running container's cgroup.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::cgroup::{self, Cgroup, MOUNT_POINT};
use super::spec::CPU_PERIOD_MICROSECONDS;
use crate::runtime::Resources;

/// A limit that is absent is left alone, since a resize cannot remove one.
pub fn apply(group: &Cgroup, container: &str, resources: &Resources) -> Result<()> {
    // Memory comes first, so that a refusal changes nothing.
    if let Some(limit) = resources.memory_limit_bytes {
        set_memory(&folder(group, "memory"), container, limit)?;
    }
    let (dir, is_v2) = (folder(group, "cpu"), cgroup::is_v2());
    match resources.cpu_quota {
        Some(quota) if is_v2 => write(&dir, "cpu.max", format!("{quota} {CPU_PERIOD_MICROSECONDS}"))?,
        Some(quota) => write(&dir, "cpu.cfs_quota_us", quota)?,
        None => {}
    }
    if is_v2 {
        write(&dir, "cpu.weight", weight(resources.cpu_shares))
    } else {
        write(&dir, "cpu.shares", resources.cpu_shares)
    }
}

fn set_memory(dir: &Path, container: &str, limit: i64) -> Result<()> {
    let (limit_file, usage_file) = if cgroup::is_v2() {
        ("memory.max", "memory.current")
    } else {
        ("memory.limit_in_bytes", "memory.usage_in_bytes")
    };
    let is_lower = limit < read(dir, limit_file)?;
    // On v2 the kernel would make the container fit by killing it.
    if is_lower {
        let usage = read(dir, usage_file)?;
        ensure!(
            usage < limit,
            "cannot decrease memory limits: \
             attempting to set container {container:?} memory limit ({limit}) below current usage ({usage})"
        );
    }
    let mut settings = vec![(limit_file, limit)];
    if cgroup::can_limit_swap() {
        // This one counts memory too, and may at no moment be the smaller.
        settings.insert(usize::from(is_lower), ("memory.memsw.limit_in_bytes", limit));
    }
    settings.into_iter().try_for_each(|(file, value)| write(dir, file, value))
}

/// The v2 weight that a container started with these shares has. The curve joins both scales' ends and defaults.
fn weight(shares: u64) -> u64 {
    let log = (shares as f64).log2();
    let exponent = (log * log + 125.0 * log) / 612.0 - 7.0 / 34.0;
    if shares <= 2 { 1 } else { (10_f64.powf(exponent).ceil() as u64).min(10_000) }
}

fn folder(group: &Cgroup, controller: &str) -> PathBuf {
    group.dir_in(&Path::new(MOUNT_POINT).join(if cgroup::is_v2() { "" } else { controller }))
}

fn read(dir: &Path, file: &str) -> Result<i64> {
    match fs::read_to_string(dir.join(file)).with_context(|| format!("cannot read {file}"))?.trim() {
        "max" => Ok(i64::MAX),
        number => number.parse().with_context(|| format!("{file} holds {number:?}")),
    }
}

fn write(dir: &Path, file: &str, value: impl ToString) -> Result<()> {
    let value = value.to_string();
    fs::write(dir.join(file), &value).with_context(|| format!("cannot set {file} to {value}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_least_the_default_and_the_most_shares_are_those_weights() {
        assert_eq!([2, 1024, 262_144].map(super::weight), [1, 100, 10_000]);
    }
}
