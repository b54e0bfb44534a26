//! `coracle doctor`

use std::process::{Command, ExitCode};

use anyhow::Result;
use coracle_kubelet::oci;

use crate::network::{self, Namespace};
use crate::output::say;
use crate::programs;

const INSTALL: &str = "Install the package";

enum Outcome {
    Passed,
    Failed {
        why: String,
        remedy: String,
    },
    /// Only root could tell.
    Unknown,
}

fn judge(checked: Result<(), String>, remedy: impl Into<String>) -> Outcome {
    checked.map_or_else(|why| Outcome::Failed { why, remedy: remedy.into() }, |()| Outcome::Passed)
}

fn installed(program: &str) -> Result<(), String> {
    programs::is_installed(program).then_some(()).ok_or_else(|| format!("{program} is not on PATH"))
}

pub async fn run() -> Result<ExitCode> {
    let privileges = oci::check_privileges();
    let is_root = privileges.is_ok();
    let as_root = |check: fn() -> Result<(), String>, remedy: &str| {
        if is_root { judge(check(), remedy) } else { Outcome::Unknown }
    };
    let roots =
        |program| if !is_root && programs::is_installed_for_root(program) { Ok(()) } else { installed(program) };
    let routes = Namespace::current()?.routes().await?;
    let outcomes = [
        (
            "privileges",
            judge(
                privileges,
                "Use sudo, or in a container the capabilities that docker-compose.yml gives a node. Simulated nodes need neither.",
            ),
        ),
        (
            "cgroups",
            as_root(
                oci::check_cgroups,
                "Mount /sys/fs/cgroup for writing, and boot without cgroup_disable. In a container, have the controllers delegated to it.",
            ),
        ),
        ("overlayfs", as_root(oci::check_overlayfs, "Run `modprobe overlay`.")),
        (
            "nft",
            match roots("nft") {
                Ok(()) => as_root(nft_works, "Run `modprobe nf_tables`."),
                missing => judge(missing, format!("{INSTALL} nftables. Services and DNS need it.")),
            },
        ),
        (
            "conntrack",
            judge(
                roots("conntrack"),
                format!("{INSTALL} conntrack. Without it, UDP flows stay with pods that have gone."),
            ),
        ),
        (
            "addresses",
            judge(
                network::clash(&routes).map_or(Ok(()), Err),
                "Leave that network, such as a VPN, or run the cluster in a network namespace or a virtual machine.",
            ),
        ),
        ("kubectl", judge(installed("kubectl"), "Install kubectl, version 1.34 or later.")),
    ];
    for (name, outcome) in &outcomes {
        match outcome {
            Outcome::Passed => say(format_args!("ok       {name}")),
            Outcome::Unknown => say(format_args!("unknown  {name}: only root can check this")),
            Outcome::Failed { why, remedy } => say(format_args!("PROBLEM  {name}: {why}\n         {remedy}")),
        }
    }
    Ok(u8::from(outcomes.iter().any(|(_, outcome)| matches!(outcome, Outcome::Failed { .. }))).into())
}

fn nft_works() -> Result<(), String> {
    let output =
        Command::new("nft").args(["list", "tables"]).output().map_err(|error| format!("cannot run nft: {error}"))?;
    output.status.success().then_some(()).ok_or_else(|| String::from_utf8_lossy(&output.stderr).trim().to_owned())
}
