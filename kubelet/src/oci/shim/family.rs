//! Kills a command together with what it started: its session, and all descendants of that.
//!
//! A cgroup for each command would be surer, but programs that size themselves by their cgroup
//! would then miss the container's limits.

use std::collections::HashSet;
use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use crate::oci::cgroup::Cgroup;

/// `leader` must be an unreaped child, so that its ID cannot come to name another session.
pub fn kill(leader: Pid, container: &Cgroup) {
    let (mut family, mut found) = (HashSet::new(), vec![leader]);
    // A stopped process starts no more, and unlike a dead one is still its children's parent.
    while !found.is_empty() {
        signal(&found, Signal::STOP);
        family.extend(found.iter().map(|pid| pid.as_raw_pid()));
        found = container.members();
        found.retain(|pid| !family.contains(&pid.as_raw_pid()));
        found.retain(|pid| relatives(*pid).iter().any(|relative| family.contains(relative)));
    }
    signal(&Vec::from_iter(family.into_iter().filter_map(Pid::from_raw)), Signal::KILL);
}

fn signal(processes: &[Pid], signal: Signal) {
    for process in processes {
        // It may have ended by itself.
        let _ = kill_process(*process, signal);
    }
}

/// A process's parent and the leaders of its group and its session.
fn relatives(process: Pid) -> Vec<i32> {
    let stat = fs::read(format!("/proc/{}/stat", process.as_raw_pid())).unwrap_or_default();
    // They follow the name, which may contain anything, and the state.
    let fields = String::from_utf8_lossy(stat.rsplit(|byte| *byte == b')').next().unwrap_or_default());
    fields.split_whitespace().skip(1).take(3).filter_map(|id| id.parse().ok()).collect()
}
