//! The other programs that a cluster needs.

use rustix::fs::Access;

pub fn is_installed(name: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| rustix::fs::access(folder.join(name), Access::EXEC_OK).is_ok())
}
