//! The memory and CPU time of processes on this machine.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

/// Upstream's and Coracle's, cut to the 15 bytes that the kernel keeps of a name.
const CONTROL_PLANE: [&str; 7] = [
    "coracle-apiserv",
    "coracle-control",
    "coracle-schedul",
    "etcd",
    "kube-apiserver",
    "kube-controller",
    "kube-scheduler",
];

pub struct Processes(BTreeSet<u32>);

impl Processes {
    pub fn all() -> Result<Self> {
        let entries = fs::read_dir("/proc").context("cannot list processes")?.flatten();
        Ok(Self(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()))
    }

    /// Those of every control plane that runs on this machine.
    pub fn control_plane() -> Result<Self> {
        let mut all = Self::all()?;
        all.0.retain(|&pid| CONTROL_PLANE.contains(&read(pid, "comm").trim_end()));
        Ok(all)
    }

    pub fn without(self, others: &Self) -> Self {
        Self(&self.0 - &others.0)
    }

    /// Their proportional set size, which counts a page that they share once. `None` if none can be read.
    pub fn memory(&self) -> Option<u64> {
        let of = |&pid| {
            let totals = read(pid, "smaps_rollup");
            let mut after_name = totals.split_whitespace().skip_while(|word| *word != "Pss:").skip(1);
            after_name.next()?.parse::<u64>().ok().map(|kibibytes| kibibytes << 10)
        };
        self.0.iter().filter_map(of).reduce(u64::saturating_add)
    }

    /// What the threads that they have now have used so far.
    pub fn cpu_time(&self) -> Duration {
        let threads = self.0.iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/task"))).flatten().flatten();
        let statistics = threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
        statistics.filter_map(|text| text.split(' ').next()?.parse().ok()).map(Duration::from_nanos).sum()
    }
}

/// Empty if the process has ended, or is another user's.
fn read(pid: u32, file: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default()
}

/// Prints the control plane's memory, if it runs on this machine.
pub fn report_memory(name: impl std::fmt::Display) -> Result<()> {
    match Processes::control_plane()?.memory() {
        Some(bytes) => crate::figure::size(name, bytes),
        None => eprintln!("{name}: left out, since no control plane can be seen on this machine"),
    }
    Ok(())
}
