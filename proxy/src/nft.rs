//! Runs the `nft` program.

use std::fs::File;
use std::io::{ErrorKind, Seek, Write};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{MemfdFlags, memfd_create};
use tokio::process::Command;

use crate::layout::TABLE;

/// `nft` quotes the whole of a line that it objects to.
const LONGEST_COMPLAINT: usize = 1000;

pub async fn check_installed() -> Result<()> {
    match Command::new("nft").arg("--version").output().await {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!(
            "Services need the program `nft`, which is not on PATH; install the package nftables, as with \
             `apt-get install nftables` or `dnf install nftables`"
        ),
        other => other.map(drop).context("cannot run nft"),
    }
}

/// All of the script takes effect at one instant, or none of it does.
pub async fn apply(script: &str) -> Result<()> {
    // Through a pipe, the proxy's death would look like the end of the script, and half of it would take effect.
    let mut file = File::from(memfd_create("rules", MemfdFlags::CLOEXEC).context("cannot make a file for nft")?);
    file.write_all(script.as_bytes()).and_then(|()| file.rewind()).context("cannot write a file for nft")?;
    let output = Command::new("nft").args(["-f", "-"]).stdin(file).kill_on_drop(true).output().await;
    let output = output.context("cannot run nft")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "nft failed ({}): {:.LONGEST_COMPLAINT$}", output.status, complaint.trim());
    Ok(())
}

/// For a script that lays down the whole table, which may be there already with maps of other types.
pub async fn replace(script: &str) -> Result<()> {
    match apply(script).await {
        Ok(()) => Ok(()),
        Err(_) => apply(&format!("add table {TABLE}\ndelete table {TABLE}\n{script}")).await,
    }
}
