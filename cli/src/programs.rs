//! The other programs that a cluster needs.

use std::path::Path;

use rustix::fs::Access;

pub fn is_installed(name: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| is_in(&folder, name))
}

/// For a user who will start the cluster with sudo, whose PATH has more.
pub fn is_installed_for_root(name: &str) -> bool {
    ["/usr/local/sbin", "/usr/sbin", "/sbin"].iter().any(|folder| is_in(Path::new(folder), name))
}

fn is_in(folder: &Path, name: &str) -> bool {
    rustix::fs::access(folder.join(name), Access::EXEC_OK).is_ok()
}
