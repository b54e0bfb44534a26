//! Fails any test in which a controller lacked a right, which might otherwise only stall it unnoticed.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Reads the controller-manager's log when dropped. The file is held open, since the cluster may be deleted first.
pub struct RightsCheck(File);

impl RightsCheck {
    pub fn of(cluster: &Path) -> Self {
        Self(File::open(cluster.join("logs/controller-manager.log")).unwrap())
    }
}

impl Drop for RightsCheck {
    fn drop(&mut self) {
        let mut log = Vec::new();
        // Some tests break the disk that it is on.
        self.0.read_to_end(&mut log).ok();
        let log = String::from_utf8_lossy(&log);
        let refusals: Vec<_> = log.lines().filter(|line| line.contains("is forbidden: User ")).take(5).collect();
        if !refusals.is_empty() {
            eprintln!("{}", refusals.join("\n"));
            assert!(std::thread::panicking(), "a controller lacks a right");
        }
    }
}
