//! The boundary between deciding what should run and running it.
//!
//! A runtime knows nothing of restart policies or the API: it gets specs that are already
//! resolved, and reports facts. Calls for different pods, and for different containers of one pod,
//! overlap. Whatever stops or removes succeeds when there is nothing to stop or remove.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{LinuxContainerUser, Pod, ResourceRequirements};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::watch;

/// A runtime's failures reach users as text, in events and statuses, with their chain of causes.
pub type Result<T> = anyhow::Result<T>;

/// Runs the containers of one node.
#[async_trait]
pub trait Runtime: Send + Sync + 'static {
    /// The scheme of container IDs and of the node's runtime version.
    fn name(&self) -> &'static str;

    /// Whether sandboxes must wait for [`Runtime::set_pod_range`].
    fn needs_pod_range(&self) -> bool;

    /// Gives the node's `spec.podCIDR`. Called at most once, possibly after `recover`.
    async fn set_pod_range(&self, cidr: &str) -> Result<()>;

    /// Fails while no container could be started, whatever its spec. Called at every heartbeat, so it must be cheap.
    async fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Everything an earlier kubelet left. Called once, before any call about a pod.
    ///
    /// `reported` is the node's pods as the API has them, for a runtime with no state of its own.
    /// A container that vanished with no record, as in a power cut, has [`Exit::unknown`].
    async fn recover(&self, reported: &[Arc<Pod>]) -> Result<Vec<PodRecord>>;

    /// The image of this name (as the pod spells it), if the node has it.
    async fn image(&self, name: &str) -> Result<Option<Image>>;

    /// Fetches an image. The future is dropped if the pod is deleted meanwhile.
    async fn pull_image(&self, name: &str, login: Option<&Login>) -> Result<Image>;

    /// Makes the pod's shared namespaces, address and cgroup. Replaces a sandbox of the same pod
    /// that is not ready, keeping the records and logs of its containers.
    async fn start_sandbox(&self, spec: &SandboxSpec) -> Result<Sandbox>;

    /// Releases what `start_sandbox` made, once no container runs. Records and logs stay.
    async fn stop_sandbox(&self, pod_uid: &str) -> Result<()>;

    /// Kills whatever of the pod still runs and leaves no trace of it.
    async fn remove_pod(&self, pod_uid: &str) -> Result<()>;

    /// Creates and starts a container in its pod's sandbox. An error leaves nothing behind. A
    /// process that could not be executed is not an error: its container is recorded and
    /// returned, with an exit whose reason is [`ExitReason::StartError`].
    async fn start_container(&self, spec: &ContainerSpec) -> Result<Container>;

    /// Resolves when the container has exited and its log is complete; at once if it already has.
    /// This is how exits arrive, so it must not poll. The future may be dropped.
    async fn wait_container(&self, container: &Container) -> Exit;

    /// Gives a running container new CPU and memory settings, and records its [`Container::resources`].
    /// A memory limit is not lowered below what is in use.
    async fn resize_container(&self, container: &Container, resources: &Resources) -> Result<()>;

    /// Sends a signal and returns without waiting for the exit.
    async fn signal_container(&self, container: &Container, signal: Signal) -> Result<()>;

    /// Removes an exited container's record, files and log.
    async fn remove_container(&self, container: &Container) -> Result<()>;

    /// Runs a command in a running container, confined as the container is. A program that cannot
    /// be executed is an error.
    async fn exec(&self, container: &Container, spec: &ExecSpec) -> Result<Session>;

    /// Joins the streams of a running container's first process, from now on. The session has input
    /// if `stdin` asks for it and the container has [`ContainerSpec::stdin`]. Its exit is 0, and comes
    /// when the container exits or, unless that closes the container's own, when the input is dropped.
    async fn attach(&self, container: &Container, stdin: bool) -> Result<Session>;

    /// Connects to a port on the loopback of a pod's network namespace.
    async fn connect(&self, pod_uid: &str, port: u16) -> Result<TcpStream>;

    /// What a running container uses. None if it has just exited. `pod` is as the API has it now, for a runtime
    /// that follows a script.
    async fn measure_container(&self, pod: &Pod, container: &Container) -> Option<Reading>;

    /// What all containers use together, and have used. It must be cheap. None from a runtime that keeps no such count.
    fn measure_node(&self) -> Result<Option<Reading>> {
        Ok(None)
    }

    /// What a container, running or not, has on the node's disk: its writable layer and its log. It reads every folder.
    async fn measure_files(&self, pod: &Pod, container: &Container) -> Footprint;

    /// Frees all the disk that an exited container holds, its log included. Its record stays.
    async fn strip_container(&self, _container: &Container) -> Result<()> {
        Ok(())
    }

    /// Removes about `bytes` of the images that can be pulled again and have not been used for `unused_for`,
    /// and returns their names.
    async fn collect_images(&self, _bytes: u64, _unused_for: Duration) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// How long a container is to seem to take to start, from a runtime that starts nothing.
    fn scripted_start_delay(&self, _spec: &ContainerSpec) -> Duration {
        Duration::ZERO
    }

    /// The verdict of a probe, from a runtime whose containers cannot really be probed.
    fn scripted_probe(&self, _container: &Container, _kind: ProbeKind) -> Option<bool> {
        None
    }

    /// Whether a hook succeeds, from a runtime whose containers cannot really run one.
    fn scripted_hook(&self, _container: &Container, _kind: HookKind) -> Option<bool> {
        None
    }
}

/// What a runtime holds of one pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodRecord {
    pub pod_uid: String,
    /// The latest sandbox, ready or not.
    pub sandbox: Option<Sandbox>,
    /// Every container not yet removed, in any order.
    pub containers: Vec<Container>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    /// The full name, as in `docker.io/library/nginx:1.14.2`.
    pub name: String,
    /// What `imageID` reports: `repository@sha256:…`, or the configuration's digest.
    pub id: String,
    pub size_bytes: u64,
    /// The image's `User`, as written; empty for root.
    pub user: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub cpu: Cpu,
    /// The working set: all memory but the file cache that has not been used of late.
    pub memory_bytes: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cpu {
    /// The time since the start, as the kernel counts it.
    Spent(Duration),
    /// The present rate, as a script gives it.
    Nanocores(i64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Footprint {
    pub bytes: i64,
    pub inodes: i64,
}

/// Credentials for a registry. There is no `Debug`, so that they cannot reach a log.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Login {
    pub username: String,
    pub password: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SandboxSpec {
    pub pod_uid: String,
    /// Counts the pod's sandboxes from 0.
    pub attempt: u32,
    pub hostname: String,
    /// The contents of `/etc/resolv.conf`.
    pub resolv_conf: String,
    pub host_network: bool,
    pub host_pid: bool,
    pub host_ipc: bool,
    /// Its containers have one PID namespace.
    pub shares_processes: bool,
    /// Paths under `/proc/sys`, all in namespaces of the pod's own, with their values.
    pub sysctls: Vec<(String, String)>,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sandbox {
    pub attempt: u32,
    /// False once stopped, or lost in a power cut.
    pub ready: bool,
    /// None on the host's network.
    pub ip: Option<IpAddr>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerSpec {
    pub pod_uid: String,
    pub name: String,
    /// The restart count. With the pod and the name, it identifies the container.
    pub attempt: u32,
    /// An init container that is not a sidecar, and so is expected to exit.
    pub is_init: bool,
    /// As the pod spells it; the node has it.
    pub image: String,
    /// Replaces the image's entrypoint, and drops the image's arguments, unless empty.
    pub command: Vec<String>,
    /// Replaces the image's arguments unless empty.
    pub args: Vec<String>,
    /// Each name once, laid over the image's. The runtime supplies `PATH`, `HOME` and `HOSTNAME`.
    pub env: Vec<(String, String)>,
    pub working_dir: Option<String>,
    /// Includes `/etc/hosts`. The runtime supplies `/etc/hostname`, `/etc/resolv.conf` and `/dev/shm`.
    pub mounts: Vec<Mount>,
    /// A running container whose PID namespace it joins, instead of having its own.
    pub target: Option<Container>,
    pub resources: Resources,
    /// What `resources` were worked out from, to be recorded as [`Container::resources`].
    pub requirements: Option<ResourceRequirements>,
    pub security: Security,
    /// Keeps the standard input open for clients that attach.
    pub stdin: bool,
    /// Closes it when the first such client's input ends.
    pub stdin_once: bool,
    pub tty: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ExecSpec {
    pub command: Vec<String>,
    /// Without it the command reads nothing.
    pub stdin: bool,
    pub tty: bool,
}

/// The streams of a command, or of an attached container.
///
/// Read both outputs while awaiting `exit`: a command blocks when nobody reads. They end when it has exited.
pub struct Session {
    /// Dropping it ends the input.
    pub stdin: Option<Box<dyn AsyncWrite + Send + Unpin>>,
    pub stdout: Box<dyn AsyncRead + Send + Unpin>,
    /// Empty with a terminal, where everything is on `stdout`.
    pub stderr: Box<dyn AsyncRead + Send + Unpin>,
    /// Sets the terminal's size, if there is a terminal. May be dropped.
    pub resize: watch::Sender<TerminalSize>,
    /// The exit code, as in [`Exit::code`]. Dropping it unfinished kills a command and everything
    /// it started, and detaches from a container.
    pub exit: BoxFuture<'static, Result<i32>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TerminalSize {
    pub width: u16,
    pub height: u16,
}

/// A file or folder of the node, bound into a container.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mount {
    pub source: PathBuf,
    /// Binds only this part of `source`. Containers may be planting links there, and none may lead out.
    pub sub_path: Option<PathBuf>,
    pub destination: String,
    pub read_only: bool,
    /// Mounts beneath it are read-only too.
    pub recursive_read_only: bool,
    /// What the node later mounts beneath `source` stays out of the container.
    pub private: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resources {
    /// The CPU weight in cgroup v1's units, from 2 to 262144.
    pub cpu_shares: u64,
    /// Microseconds of CPU in each period of 100 ms.
    pub cpu_quota: Option<i64>,
    pub memory_limit_bytes: Option<i64>,
    pub oom_score_adj: i32,
}

/// The pod's and the container's security contexts, merged.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Security {
    /// Overrides the image's user.
    pub user: Option<u32>,
    pub group: Option<u32>,
    /// Includes `fsGroup`.
    pub supplemental_groups: Vec<u32>,
    /// Leaves out the groups that the image's `/etc/group` gives the user.
    pub strict_groups: bool,
    pub privileged: bool,
    pub no_new_privileges: bool,
    pub read_only_root: bool,
    /// As the pod spells them: `NET_ADMIN`, `ALL`.
    pub add_capabilities: Vec<String>,
    pub drop_capabilities: Vec<String>,
    /// Whether the `RuntimeDefault` seccomp profile applies.
    pub default_seccomp: bool,
}

/// One run of one of a pod's containers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Container {
    /// Unique, and without the scheme.
    pub id: String,
    pub pod_uid: String,
    pub name: String,
    pub attempt: u32,
    /// The attempt of the sandbox it was started in.
    pub sandbox_attempt: u32,
    /// As the pod spelled it, which tells when the pod's image has been changed.
    pub image: String,
    /// [`Image::name`] and [`Image::id`].
    pub image_name: String,
    pub image_id: String,
    /// Those it runs with, as the pod spelled them, which tells when the pod has been resized.
    #[serde(default)]
    pub resources: Option<ResourceRequirements>,
    pub started_at: Timestamp,
    /// Whom its first process was started as, if it has had one.
    pub user: Option<LinuxContainerUser>,
    /// As the image spells it, and empty for TERM.
    #[serde(default)]
    pub stop_signal: String,
    pub exit: Option<Exit>,
    /// The output, appended in CRI's format: `<RFC 3339 nanoseconds> <stdout|stderr> <F|P> <text>\n`,
    /// where `P` marks a piece of a longer line. None when there is no process to have any.
    /// A full file is replaced, and kept for a while under its name with `.1`, `.2` and so on, counting up.
    pub log_path: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    /// 128 plus the signal's number for a process that a signal ended; 128 for a start error.
    pub code: i32,
    pub reason: ExitReason,
    pub message: Option<String>,
    pub finished_at: Timestamp,
}

impl Exit {
    /// The end of a container that vanished without a record.
    pub fn unknown(noticed_at: Timestamp) -> Self {
        Self { code: 255, reason: ExitReason::Unknown, message: None, finished_at: noticed_at }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExitReason {
    /// `Completed` or `Error`, by the code.
    Exited,
    OomKilled,
    StartError,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// The image's stop signal, TERM by default, to the container's first process.
    Stop,
    /// KILL to all its processes.
    Kill,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ProbeKind {
    Startup,
    Liveness,
    Readiness,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookKind {
    PostStart,
    PreStop,
}
