//! What the containers of a pod share: namespaces, `/dev/shm`, a host name and resolvers.
//!
//! No pause process holds the namespaces. They are bound to files on a tmpfs of the pod's own, so
//! a single unmount releases everything, and a power cut leaves nothing that looks alive.

use std::fs::{self, File};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use rustix::io::Errno;
use rustix::mount::{MountFlags, UnmountFlags};
use rustix::thread::UnshareFlags;
use serde::{Deserialize, Serialize};
use tokio::net::TcpSocket;

use super::addresses::Assignment;
use super::{files, network, sys};
use crate::runtime::{Sandbox, SandboxSpec};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SandboxRecord {
    pub attempt: u32,
    pub hostname: String,
    /// None on the node's network.
    pub address: Option<Ipv4Addr>,
    pub host_pid: bool,
    pub host_ipc: bool,
    #[serde(default)]
    pub shares_processes: bool,
}

/// The sandbox's files within a pod's folder.
pub struct SandboxDir {
    record: PathBuf,
    tmpfs: PathBuf,
}

impl SandboxDir {
    pub fn new(pod_dir: &Path) -> Self {
        Self { record: pod_dir.join("sandbox.json"), tmpfs: pod_dir.join("shared") }
    }

    /// One of `net`, `ipc`, `uts`, `shm`, `hostname` and `resolv.conf`.
    pub fn shared(&self, name: &str) -> PathBuf {
        self.tmpfs.join(name)
    }

    pub fn record(&self) -> Result<Option<SandboxRecord>> {
        files::read(&self.record)
    }

    pub fn is_ready(&self) -> bool {
        self.shared("ready").exists()
    }

    pub fn describe(&self, record: &SandboxRecord) -> Sandbox {
        Sandbox { attempt: record.attempt, ready: self.is_ready(), ip: record.address.map(IpAddr::V4) }
    }

    pub fn start(&self, spec: &SandboxSpec, assignment: Option<Assignment>) -> Result<Sandbox> {
        let record = SandboxRecord {
            attempt: spec.attempt,
            hostname: match assignment {
                Some(_) => spec.hostname.clone(),
                None => rustix::system::uname().nodename().to_string_lossy().into_owned(),
            },
            address: assignment.map(|assignment| assignment.address),
            host_pid: spec.host_pid,
            host_ipc: spec.host_ipc,
            shares_processes: spec.shares_processes,
        };
        files::write(&self.record, &record)?;
        self.mount(&record, &spec.resolv_conf).with_context(|| format!("cannot set up {}", self.tmpfs.display()))?;
        on_own_thread(|| self.create_namespaces(spec, assignment))?;
        File::create(self.shared("ready")).context("cannot mark the sandbox ready")?;
        Ok(self.describe(&record))
    }

    /// Sockets in the pod's network namespace, each with the loopback address of its family.
    pub fn loopback_sockets(&self) -> Result<Vec<(TcpSocket, IpAddr)>> {
        let record = self.record()?.filter(|_| self.is_ready()).context("the pod has no ready sandbox")?;
        let open = || {
            if record.address.is_some() {
                rustix::thread::move_into_link_name_space(File::open(self.shared("net"))?.as_fd(), None)?;
            }
            let mut sockets = vec![(TcpSocket::new_v4()?, Ipv4Addr::LOCALHOST.into())];
            // The kernel may have no IPv6.
            sockets.extend(TcpSocket::new_v6().ok().map(|socket| (socket, Ipv6Addr::LOCALHOST.into())));
            std::io::Result::Ok(sockets)
        };
        on_own_thread(|| open().context("cannot open a socket in the pod"))
    }

    pub fn unmount(&self) -> Result<()> {
        match rustix::mount::unmount(&self.tmpfs, UnmountFlags::DETACH) {
            Ok(()) | Err(Errno::INVAL | Errno::NOENT) => {}
            Err(error) => return Err(error).with_context(|| format!("cannot unmount {}", self.tmpfs.display())),
        }
        // Other pods' shims have copies of the mount. Removing its folder releases those too.
        files::remove_tree(&self.tmpfs)
    }

    fn mount(&self, record: &SandboxRecord, resolv_conf: &str) -> std::io::Result<()> {
        fs::create_dir_all(&self.tmpfs)?;
        let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        rustix::mount::mount("shm", &self.tmpfs, "tmpfs", flags, c"size=64m,mode=700")?;
        fs::create_dir(self.shared("shm"))?;
        fs::write(self.shared("hostname"), format!("{}\n", record.hostname))?;
        fs::write(self.shared("resolv.conf"), resolv_conf)?;
        [("shm", 0o1777), ("hostname", 0o644), ("resolv.conf", 0o644)]
            .into_iter()
            .try_for_each(|(name, mode)| fs::set_permissions(self.shared(name), PermissionsExt::from_mode(mode)))
    }

    fn create_namespaces(&self, spec: &SandboxSpec, assignment: Option<Assignment>) -> Result<()> {
        if !spec.host_ipc {
            sys::unshare(UnshareFlags::NEWIPC).context("cannot create an IPC namespace")?;
            self.keep_namespace("ipc")?;
        }
        if let Some(assignment) = assignment {
            sys::unshare(UnshareFlags::NEWUTS).context("cannot create a UTS namespace")?;
            rustix::system::sethostname(spec.hostname.as_bytes())
                .with_context(|| format!("cannot set the host name {:?}", spec.hostname))?;
            self.keep_namespace("uts")?;
            network::enter_new_namespace(&network::link_name(&spec.pod_uid), assignment)?;
            self.keep_namespace("net")?;
        }
        for (path, value) in &spec.sysctls {
            fs::write(format!("/proc/sys/{path}"), value).with_context(|| format!("cannot set {path} to {value:?}"))?;
        }
        Ok(())
    }

    fn keep_namespace(&self, kind: &str) -> Result<()> {
        let file = self.shared(kind);
        File::create(&file)
            .and_then(|_| Ok(rustix::mount::mount_bind(format!("/proc/thread-self/ns/{kind}"), &file)?))
            .with_context(|| format!("cannot bind a namespace to {}", file.display()))
    }
}

/// For work that ends up inside the pod, and so needs a thread that does nothing else.
pub fn on_own_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, work)?;
        thread.join().map_err(|_| anyhow!("a thread inside the pod's namespaces panicked"))?
    })
}
