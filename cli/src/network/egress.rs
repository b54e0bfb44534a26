//! Lets the nodes, and so their pods, reach what the host reaches: the host forwards their packets as its own.

use std::fs;
use std::io::{self, Read};
use std::process::Command;

use anyhow::{Context, Result};
use tracing::info;

use super::{PODS, SERVICES, Subnet};

const FORWARDING: &str = "/proc/sys/net/ipv4/ip_forward";
/// Docker drops whatever else the host forwards, and no other table can overrule that. This chain is for exceptions.
const DOCKER_CHAIN: &str = "DOCKER-USER";

/// The rules go under the name `cluster`, by which [`close`] finds them.
pub fn open(cluster: &str, subnet: Subnet) -> Result<()> {
    let (link, nodes) = (subnet.link_name(), format!("{}/{}", subnet.network(), Subnet::PREFIX));
    let inner = [PODS, SERVICES].map(|(network, prefix)| format!("{network}/{prefix}")).join(", ");
    let table = format!(
        r#"table ip {cluster} {{
          chain forward {{
            type filter hook forward priority 0
            iifname "{link}" ip saddr != {nodes} drop
            iifname "{link}" ip daddr {{ {inner} }} drop
            oifname "{link}" ct state new drop
          }}
          chain postrouting {{
            type nat hook postrouting priority 100
            ip saddr {nodes} oifname != {{ "{link}", "lo" }} masquerade
          }}
        }}
        "#
    );
    run("nft", [&*table])?;
    if fs::read_to_string(FORWARDING)?.trim() == "0" {
        info!("turning on net.ipv4.ip_forward");
        fs::write(FORWARDING, "1").context("cannot turn on forwarding")?;
    }
    if iptables(&format!("-S {DOCKER_CHAIN}")).is_ok() {
        for traffic in [format!("-i {link}"), format!("-o {link} -m conntrack --ctstate RELATED,ESTABLISHED")] {
            iptables(&format!("-I {DOCKER_CHAIN} {traffic} -m comment --comment {cluster} -j ACCEPT"))?;
        }
    }
    Ok(())
}

/// Forwarding stays on, since others may have come to rely on it.
pub fn close(cluster: &str) -> Result<()> {
    if run("nft", ["list", "table", "ip", cluster]).is_err() {
        return Ok(());
    }
    let rules = iptables(&format!("-S {DOCKER_CHAIN}")).unwrap_or_default().replace('"', "");
    for rule in rules.lines().filter(|rule| rule.split(' ').any(|word| word == cluster)) {
        iptables(&rule.replacen("-A", "-D", 1))?;
    }
    run("nft", ["delete", "table", "ip", cluster]).map(drop)
}

fn iptables(line: &str) -> Result<String> {
    run("iptables", ["-w", "5"].into_iter().chain(line.split(' ')))
}

/// Returns all that the program printed.
fn run<'a>(program: &str, arguments: impl IntoIterator<Item = &'a str>) -> Result<String> {
    let (mut reader, writer) = io::pipe()?;
    // The supervisor's reaper may take the exit status before we can, so a shell prints it instead.
    let script = r#"command -v "$0" >/dev/null || { echo "it is not installed"; exit; }; "$0" "$@" && printf ok"#;
    let mut command = Command::new("sh");
    command.args(["-c", script, program]).args(arguments).stdout(writer.try_clone()?).stderr(writer);
    let mut child = command.spawn().with_context(|| format!("cannot run {program}"))?;
    drop(command);
    let mut printed = String::new();
    reader.read_to_string(&mut printed)?;
    child.wait().ok();
    let output = printed.strip_suffix("ok").map(str::to_owned);
    output.with_context(|| format!("{program} failed: {}", printed.trim()))
}
