//! Combines a container's spec, its image's defaults and its sandbox into an OCI runtime specification.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use oci_spec::runtime::Spec;
use serde_json::{Value, json};

use super::capabilities;
use super::cgroup::{self, Cgroup};
use super::sandbox::{SandboxDir, SandboxRecord};
use crate::image::Defaults;
use crate::runtime::{ContainerSpec, Mount, Resources};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Narrows a bind mount to a path in its source. It comes last, and the shim takes it out.
pub const SUB_PATH_OPTION: &str = "x-sub-path=";
/// libcontainer ignores it, so the shim acts on it.
pub const PRIVATE_OPTION: &str = "rprivate";
pub const CPU_PERIOD_MICROSECONDS: u64 = 100_000;
const MASKED_PATHS: [&str; 12] = [
    "/proc/acpi",
    "/proc/asound",
    "/proc/interrupts",
    "/proc/kcore",
    "/proc/keys",
    "/proc/latency_stats",
    "/proc/sched_debug",
    "/proc/scsi",
    "/proc/timer_list",
    "/proc/timer_stats",
    "/sys/devices/virtual/powercap",
    "/sys/firmware",
];
const READ_ONLY_PATHS: [&str; 5] = ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"];

/// All that a specification is made from.
pub struct Inputs<'a> {
    pub container: &'a ContainerSpec,
    pub image: &'a Defaults,
    pub sandbox: &'a SandboxRecord,
    pub sandbox_dir: &'a SandboxDir,
    pub cgroup: &'a Cgroup,
    /// A PID namespace to join.
    pub pid_namespace: Option<&'a File>,
}

impl Inputs<'_> {
    /// The user and `HOME` are left to the shim, which can read the image's `/etc/passwd`.
    pub fn build(&self) -> Result<Spec> {
        let ContainerSpec { security, resources, working_dir, .. } = self.container;
        let held = rustix::thread::capabilities(None).context("cannot read our capabilities")?.permitted;
        let granted = capabilities::grant(security, held)?;
        let working_dir = working_dir.as_ref().filter(|dir| !dir.is_empty()).unwrap_or(&self.image.working_dir);
        let unless_privileged = |paths: &[&str]| if security.privileged { json!([]) } else { json!(paths) };
        let spec = json!({
            "ociVersion": "1.1.0",
            "root": { "path": "rootfs", "readonly": security.read_only_root },
            "process": {
                "user": { "uid": 0, "gid": 0, "umask": 0o022 },
                "args": self.arguments()?,
                "env": self.environment(),
                "cwd": Path::new("/").join(working_dir),
                "capabilities": {
                    "bounding": granted, "effective": granted, "permitted": granted, "inheritable": [], "ambient": [],
                },
                "noNewPrivileges": security.no_new_privileges,
                "oomScoreAdj": resources.oom_score_adj,
            },
            "mounts": self.mounts(),
            "linux": {
                "namespaces": self.namespaces(),
                "cgroupsPath": self.cgroup.absolute(),
                "resources": limits(resources, security.privileged),
                "devices": if security.privileged { devices_in(Path::new("/dev")) } else { Vec::new() },
                "maskedPaths": unless_privileged(&MASKED_PATHS),
                "readonlyPaths": unless_privileged(&READ_ONLY_PATHS),
            },
        });
        serde_json::from_value(spec).context("cannot build the OCI specification")
    }

    fn arguments(&self) -> Result<Vec<String>> {
        let arguments = match (self.container.command.as_slice(), self.container.args.as_slice()) {
            ([], []) => [self.image.entrypoint.as_slice(), &self.image.cmd].concat(),
            ([], args) => [&self.image.entrypoint, args].concat(),
            (command, args) => [command, args].concat(),
        };
        ensure!(!arguments.is_empty(), "no command specified");
        Ok(arguments)
    }

    /// Of two variables with one name, the later counts.
    fn environment(&self) -> Vec<String> {
        let supplied = [format!("PATH={DEFAULT_PATH}"), format!("HOSTNAME={}", self.sandbox.hostname)];
        let own = self.container.env.iter().map(|(name, value)| format!("{name}={value}"));
        supplied.into_iter().chain(self.image.env.iter().cloned()).chain(own).collect()
    }

    fn namespaces(&self) -> Vec<Value> {
        let own = |kind| json!({ "type": kind });
        let pods = |kind, file| json!({ "type": kind, "path": self.sandbox_dir.shared(file) });
        let own_network = self.sandbox.address.is_some();
        let ours = |open: &File| format!("/proc/{}/fd/{}", std::process::id(), open.as_raw_fd());
        let pid = self.pid_namespace.map_or_else(|| own("pid"), |open| json!({ "type": "pid", "path": ours(open) }));
        let wanted = [
            (true, own("mount")),
            (!self.sandbox.host_pid, pid),
            (cgroup::is_v2() && !self.container.security.privileged, own("cgroup")),
            (!self.sandbox.host_ipc, pods("ipc", "ipc")),
            (own_network, pods("uts", "uts")),
            (own_network, pods("network", "net")),
        ];
        wanted.into_iter().filter_map(|(wanted, namespace)| wanted.then_some(namespace)).collect()
    }

    fn mounts(&self) -> Vec<Value> {
        let security = &self.container.security;
        let kernel = format!("nosuid,noexec,nodev,{}", access(!security.privileged));
        let shm = if self.sandbox.host_ipc { "/dev/shm".into() } else { self.sandbox_dir.shared("shm") };
        let mut mounts = vec![
            mount("proc", "/proc", "nosuid,noexec,nodev"),
            mount("tmpfs", "/dev", "nosuid,strictatime,mode=755,size=65536k"),
            mount("devpts", "/dev/pts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620,gid=5"),
            mount("mqueue", "/dev/mqueue", "nosuid,noexec,nodev"),
            mount("sysfs", "/sys", &kernel),
            bind(&shm, "/dev/shm", false),
            bind(&self.sandbox_dir.shared("hostname"), "/etc/hostname", security.read_only_root),
            bind(&self.sandbox_dir.shared("resolv.conf"), "/etc/resolv.conf", security.read_only_root),
        ];
        // libcontainer's own `cgroup` mount is writable on v1 whatever it is told, and would let a
        // container lift its limits and its device rules.
        if cgroup::is_v2() && security.privileged {
            // It shares the node's cgroup namespace, where a new mount would reset the options of the machine's.
            mounts.push(bind(Path::new(cgroup::MOUNT_POINT), cgroup::MOUNT_POINT, false));
        } else if cgroup::is_v2() {
            mounts.push(mount("cgroup2", cgroup::MOUNT_POINT, &kernel));
        } else {
            mounts.push(mount("tmpfs", cgroup::MOUNT_POINT, "nosuid,noexec,nodev,mode=755,size=64k"));
            let own_group = |root: &Path| bind(&self.cgroup.dir_in(root), root, !security.privileged);
            mounts.extend(cgroup::hierarchies().iter().map(|root| own_group(root)));
        }
        // An outer folder goes first, or it would cover what is mounted inside it.
        let mut volumes: Vec<_> =
            self.container.mounts.iter().map(|v| (Path::new("/").join(&v.destination), v)).collect();
        volumes.sort_by_key(|(destination, _)| destination.components().count());
        mounts.extend(volumes.iter().map(|(destination, volume)| bind_volume(volume, destination)));
        mounts
    }
}

fn mount(kind: &str, destination: &str, options: &str) -> Value {
    json!({ "type": kind, "source": kind, "destination": destination, "options": Vec::from_iter(options.split(',')) })
}

fn bind(source: &Path, destination: impl AsRef<Path>, read_only: bool) -> Value {
    let (source, destination) = (source.to_string_lossy(), destination.as_ref().to_string_lossy());
    json!({ "type": "bind", "source": source, "destination": destination, "options": ["rbind", access(read_only)] })
}

fn bind_volume(volume: &Mount, destination: &Path) -> Value {
    let mut mount = bind(&volume.source, destination, volume.read_only);
    if let Some(options) = mount["options"].as_array_mut() {
        options.extend(volume.recursive_read_only.then(|| "rro".into()));
        options.extend(volume.private.then(|| PRIVATE_OPTION.into()));
        options.extend(volume.sub_path.iter().map(|path| format!("{SUB_PATH_OPTION}{}", path.display()).into()));
    }
    mount
}

fn access(read_only: bool) -> &'static str {
    if read_only { "ro" } else { "rw" }
}

fn limits(resources: &Resources, privileged: bool) -> Value {
    let limit = resources.memory_limit_bytes;
    json!({
        // libcontainer adds the harmless devices that every container has.
        "devices": [{ "allow": privileged, "access": "rwm" }],
        "cpu": { "shares": resources.cpu_shares, "quota": resources.cpu_quota, "period": CPU_PERIOD_MICROSECONDS },
        // `swap` counts memory too, so the same figure means none.
        "memory": limit.map(|limit| json!({ "limit": limit, "swap": cgroup::can_limit_swap().then_some(limit) })),
    })
}

/// The node's devices, for a privileged container. One that vanishes meanwhile is left out.
fn devices_in(dir: &Path) -> Vec<Value> {
    let mut devices = Vec::new();
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        let is_the_containers_own =
            ["console", "mqueue", "ptmx", "pts", "shm"].iter().any(|own| entry.file_name() == *own);
        let Some(file) = entry.metadata().ok().filter(|_| !is_the_containers_own) else { continue };
        if file.is_dir() {
            devices.extend(devices_in(&entry.path()));
        } else if file.file_type().is_char_device() || file.file_type().is_block_device() {
            devices.push(json!({
                "path": entry.path().to_string_lossy(),
                "type": if file.file_type().is_char_device() { "c" } else { "b" },
                "major": rustix::fs::major(file.rdev()),
                "minor": rustix::fs::minor(file.rdev()),
                "fileMode": file.mode() & 0o777,
                "uid": file.uid(),
                "gid": file.gid(),
            }));
        }
    }
    devices
}
