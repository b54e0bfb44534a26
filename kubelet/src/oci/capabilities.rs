//! Which capabilities a container gets.

use anyhow::{Context, Result};
use oci_spec::runtime::Process;
use rustix::thread::CapabilitySet;

use crate::runtime::Security;

/// What Docker and containerd grant.
const DEFAULT: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW \
                       SETFCAP SETGID SETPCAP SETUID SYS_CHROOT";

/// The capabilities by their OCI names. `held` is the kubelet's own, which it cannot exceed.
pub fn grant(security: &Security, held: CapabilitySet) -> Result<Vec<String>> {
    let granted = if security.privileged { held } else { requested(security)? & held };
    Ok(granted.iter_names().map(|(name, _)| format!("CAP_{name}")).collect())
}

/// What [`grant`] gave a process.
pub fn of(process: &Process) -> Result<CapabilitySet> {
    let bounding = process.capabilities().iter().flat_map(|sets| sets.bounding().iter().flatten());
    named(Vec::from_iter(bounding.map(ToString::to_string)).iter().map(String::as_str))
}

/// `ALL` applies first, so that dropping it and adding one leaves that one.
fn requested(security: &Security) -> Result<CapabilitySet> {
    let has_all = |names: &[String]| names.iter().any(|name| name.eq_ignore_ascii_case("ALL"));
    let (add, drop) = (&security.add_capabilities, &security.drop_capabilities);
    let base = match (has_all(add), has_all(drop)) {
        (_, true) => CapabilitySet::empty(),
        (true, false) => CapabilitySet::all(),
        (false, false) => named(DEFAULT.split(' '))?,
    };
    Ok((base | named(add.iter().map(String::as_str))?) - named(drop.iter().map(String::as_str))?)
}

fn named<'a>(names: impl Iterator<Item = &'a str>) -> Result<CapabilitySet> {
    let parse = |name: &str| {
        let upper = name.to_ascii_uppercase();
        CapabilitySet::from_name(upper.trim_start_matches("CAP_"))
            .with_context(|| format!("unknown capability {name:?}"))
    };
    names.filter(|name| !name.eq_ignore_ascii_case("ALL")).map(parse).collect()
}
