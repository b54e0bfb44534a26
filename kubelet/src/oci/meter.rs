//! Reads what a control group has used, on v1 and v2.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use super::cgroup::{self, Cgroup, MOUNT_POINT};
use super::files::if_present;
use crate::runtime::{Cpu, Reading};

/// The group with all beneath it. None if there is no such group.
pub fn read(group: &Cgroup) -> Result<Option<Reading>> {
    let file = |controller: &str, name: &str| {
        let hierarchy = Path::new(MOUNT_POINT).join(if cgroup::is_v2() { "" } else { controller });
        let path = group.dir_in(&hierarchy).join(name);
        if_present(fs::read_to_string(&path)).with_context(|| format!("cannot read {}", path.display()))
    };
    let (cpu_time, charged, inactive) = if cgroup::is_v2() {
        let cpu_time = file("cpu", "cpu.stat")?.map(|table| Duration::from_micros(entry(&table, "usage_usec")));
        (cpu_time, "memory.current", "inactive_file")
    } else {
        let cpu_time = file("cpuacct", "cpuacct.usage")?.map(|text| Duration::from_nanos(number(&text)));
        (cpu_time, "memory.usage_in_bytes", "total_inactive_file")
    };
    let Some(cpu_time) = cpu_time else { return Ok(None) };
    // On v2 a node's group has no memory controller until its first container starts.
    let (charged, table) = (file("memory", charged)?, file("memory", "memory.stat")?);
    let working_set = number(&charged.unwrap_or_default()).saturating_sub(entry(&table.unwrap_or_default(), inactive));
    Ok(Some(Reading { cpu: Cpu::Spent(cpu_time), memory_bytes: working_set.try_into().unwrap_or(i64::MAX) }))
}

fn entry(table: &str, name: &str) -> u64 {
    table.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')).map_or(0, number)
}

fn number(text: &str) -> u64 {
    text.trim().parse().unwrap_or(0)
}
