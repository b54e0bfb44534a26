//! A container's folder, through which the kubelet and the container's shim know of each other.
//!
//! A process ID alone proves nothing: it may have been reused, or belong to a zombie that nobody
//! reaps. So the shim holds a lock for as long as it lives. A pidfd opened *before* the lock is
//! seen to be held is the right process for certain.

use std::fs::{self, File, TryLockError};
use std::io::{Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use oci_spec::runtime::{Process, Spec};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags};
use serde::{Deserialize, Serialize};

use super::cgroup::Cgroup;
use super::executable::Executable;
use super::files::{self, if_present};
use super::shim::{self, Account};
use super::{meter, resize, sys};
use crate::runtime::{Container, Exit, Reading, Resources, Signal};

const LAUNCH: &str = "launch.json";
pub const CONFIG: &str = "config.json";
const ATTACH: &str = "attach.sock";
const STARTED: &str = "started.json";
const EXIT: &str = "exit.json";
const SHIM_LOG: &str = "shim.log";
const SHIM_TIMEOUT: Duration = Duration::from_secs(10);

/// The kubelet's order to a shim. Its file is the shim's standard input, and its lock.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub container: Container,
    pub cgroup: Cgroup,
    pub stop_signal: i32,
    pub lower_dirs: Vec<PathBuf>,
    /// The file that keeps those from being collected.
    #[serde(default)]
    pub pin: Option<PathBuf>,
    pub account: Account,
    pub spec: Spec,
    #[serde(default)]
    pub seccomp: bool,
    #[serde(default)]
    pub stdin: bool,
    #[serde(default)]
    pub stdin_once: bool,
    #[serde(default)]
    pub tty: bool,
}

/// The shim's answer, once the container is running or has failed to.
#[derive(Serialize, Deserialize)]
pub struct Started {
    pub container: Container,
    pub stop_signal: i32,
    pub shim_pid: i32,
    /// None after a start error.
    pub init_pid: Option<i32>,
}

/// The part of a [`Launch`] that measuring, resizing and cleaning up need.
#[derive(Deserialize)]
struct Placement {
    cgroup: Cgroup,
    #[serde(default)]
    pin: Option<PathBuf>,
}

pub struct ContainerDir(pub PathBuf);

impl ContainerDir {
    pub fn log_path(&self) -> PathBuf {
        self.0.join("output.log")
    }

    pub fn record_start(&self, started: &Started) -> Result<()> {
        files::write(&self.0.join(STARTED), started)
    }

    pub fn record_exit(&self, exit: &Exit) -> Result<()> {
        files::write(&self.0.join(EXIT), exit)
    }

    /// Starts a shim and waits until it has started the container, or failed to.
    pub fn launch(&self, executable: &Executable, launch: &Launch) -> Result<Container> {
        let prepare = || {
            fs::create_dir_all(&self.0)?;
            let mut order = File::create_new(self.0.join(LAUNCH))?;
            order.write_all(&serde_json::to_vec(launch)?)?;
            order.rewind()?;
            order.lock()?;
            std::io::Result::Ok((order, File::create(self.0.join(SHIM_LOG))?))
        };
        let (order, log) = prepare().with_context(|| format!("cannot write in {}", self.0.display()))?;
        let (mut answered, answer) = std::io::pipe()?;
        let mut shim = tokio::process::Command::new(executable.path())
            .arg0(shim::NAME)
            .arg(&self.0)
            .env_clear()
            .stdin(order)
            .stdout(answer)
            .stderr(log)
            .spawn()
            .context("cannot start the container's shim")?;
        // This only reaps. Exits are watched by pidfd, which also works for an earlier kubelet's shims.
        tokio::spawn(async move { shim.wait().await });
        answered.read_to_end(&mut Vec::new()).context("cannot hear from the container's shim")?;
        match self.started()? {
            Some(started) => Ok(Container { exit: self.recorded_exit()?, ..started.container }),
            None => bail!("the container's shim ended early: {}", self.shim_log().unwrap_or_default()),
        }
    }

    /// Starts the process that runs a command, and returns the socket on which it awaits the order.
    pub fn exec(&self, executable: &Executable) -> Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut shim = tokio::process::Command::new(executable.path())
            .arg0(shim::EXEC_NAME)
            .arg(&self.0)
            .env_clear()
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .spawn()
            .context("cannot start the command's shim")?;
        tokio::spawn(async move { shim.wait().await });
        Ok(ours)
    }

    /// What the container was started with, and its first process with the user worked out.
    pub fn confinement(&self) -> Result<(Launch, Process)> {
        let process = files::read::<Spec>(&self.0.join(CONFIG))?.and_then(|mut spec| spec.process_mut().take());
        files::read(&self.0.join(LAUNCH))?.zip(process).context("the container has no record")
    }

    pub fn listen(&self) -> Result<UnixListener> {
        self.at_socket(UnixListener::bind).context("cannot listen for clients that attach")
    }

    pub fn attach(&self) -> Result<UnixStream> {
        ensure!(self.init()?.is_some(), "the container is not running");
        self.at_socket(UnixStream::connect).context("cannot reach the container's shim")
    }

    /// A socket's path may have only 107 bytes, so the folder is named by a descriptor.
    fn at_socket<T>(&self, open: fn(String) -> std::io::Result<T>) -> std::io::Result<T> {
        let dir = File::open(&self.0)?;
        open(format!("/proc/self/fd/{}/{ATTACH}", dir.as_raw_fd()))
    }

    /// What an earlier kubelet left here. None if it never became a container.
    pub fn recover(&self) -> Result<Option<Container>> {
        let Some(started) = self.await_start()? else { return Ok(None) };
        let exit = if self.shim()?.is_some() { None } else { Some(self.exit()?) };
        Ok(Some(Container { exit, ..started.container }))
    }

    /// The container that the shim was told to start, whatever became of it.
    pub fn ordered(&self) -> Result<Option<Container>> {
        Ok(files::read::<Launch>(&self.0.join(LAUNCH))?.map(|launch| launch.container))
    }

    pub fn measure(&self) -> Result<Option<Reading>> {
        files::read(&self.0.join(LAUNCH))?.map_or(Ok(None), |placement: Placement| meter::read(&placement.cgroup))
    }

    /// A pidfd of the shim, if it is still alive.
    pub fn shim(&self) -> Result<Option<OwnedFd>> {
        self.started()?.map_or(Ok(None), |started| self.pidfd(started.shim_pid))
    }

    /// How the container ended. Only for one whose shim is gone.
    pub fn exit(&self) -> Result<Exit> {
        if let Some(exit) = self.recorded_exit()? {
            return Ok(exit);
        }
        // The shim was killed, and a container that nobody watches must not run on.
        self.remove_cgroup()?;
        let exit = Exit { message: self.shim_log(), ..Exit::unknown(Timestamp::now()) };
        if self.0.exists() {
            self.record_exit(&exit).unwrap_or_else(|error| tracing::warn!("{error:#}"));
        }
        Ok(exit)
    }

    /// A pidfd of the container's first process, if it has not exited.
    pub fn init(&self) -> Result<Option<OwnedFd>> {
        let Some(Started { init_pid: Some(pid), .. }) = self.started()? else { return Ok(None) };
        // The shim records the exit before it reaps, so until then the ID cannot have been reused.
        Ok(self.pidfd(pid)?.filter(|_| !self.0.join(EXIT).exists()))
    }

    /// Its PID namespace, for another container to join.
    pub fn pid_namespace(&self) -> Result<File> {
        let pid = self.started()?.and_then(|started| started.init_pid);
        let opened = pid.map(|pid| File::open(format!("/proc/{pid}/ns/pid")));
        // Checked after opening, so that the ID was still the container's.
        let opened = self.init()?.and(opened).context("the target container is not running")?;
        opened.context("cannot open the target container's PID namespace")
    }

    /// Killing the first process is enough to kill all: the shim sees to the rest.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        let (Some(init), Some(Started { stop_signal, .. })) = (self.init()?, self.started()?) else { return Ok(()) };
        send(&init, if signal == Signal::Stop { stop_signal } else { libc::SIGKILL })
    }

    /// Applies `resources`, and then records that the container is now as `resized` says.
    pub fn resize(&self, resized: &Container, resources: &Resources) -> Result<()> {
        let records = files::read(&self.0.join(LAUNCH))?.zip(self.started()?);
        let (Placement { cgroup, .. }, mut started) = records.context("the container has no record")?;
        resize::apply(&cgroup, &resized.name, resources)?;
        started.container.resources.clone_from(&resized.resources);
        self.record_start(&started)
    }

    /// Ends the container and its shim as a power cut would, with no record of how.
    pub fn power_off(&self) -> Result<()> {
        let had_exited = self.0.join(EXIT).exists();
        self.kill()?;
        if !had_exited {
            if_present(fs::remove_file(self.0.join(EXIT))).context("cannot remove an exit record")?;
        }
        Ok(())
    }

    pub fn remove(&self) -> Result<()> {
        self.kill()?;
        let _alone = self.lock()?;
        // First, so that a removal cut short leaves no container to recover.
        if_present(fs::remove_file(self.0.join(STARTED))).context("cannot remove a container's record")?;
        files::remove_tree(&self.0)
    }

    fn kill(&self) -> Result<()> {
        self.await_start()?;
        if let Some(shim) = self.shim()? {
            self.signal(Signal::Kill)?;
            if !ends_in_time(&shim)? {
                send(&shim, libc::SIGKILL)?;
                ensure!(ends_in_time(&shim)?, "the shim of {} survives KILL", self.0.display());
            }
        }
        self.remove_cgroup()?;
        let pin = files::read(&self.0.join(LAUNCH))?.and_then(|placement: Placement| placement.pin);
        if_present(pin.map_or(Ok(()), fs::remove_file)).map(drop).context("cannot release a container's image")
    }

    /// Waits out a shim that was still starting when its kubelet died, and so has nobody to tell.
    fn await_start(&self) -> Result<Option<Started>> {
        let deadline = Instant::now() + SHIM_TIMEOUT;
        while self.started()?.is_none() && self.shim_is_alive()? {
            ensure!(Instant::now() < deadline, "the shim of {} is still starting", self.0.display());
            std::thread::sleep(Duration::from_millis(5));
        }
        self.started()
    }

    fn pidfd(&self, pid: i32) -> Result<Option<OwnedFd>> {
        let opened =
            Pid::from_raw(pid).map_or(Err(Errno::SRCH), |pid| rustix::process::pidfd_open(pid, PidfdFlags::empty()));
        match opened {
            _ if !self.shim_is_alive()? => Ok(None),
            Err(Errno::SRCH) => Ok(None),
            opened => opened.map(Some).with_context(|| format!("cannot open process {pid}")),
        }
    }

    fn shim_is_alive(&self) -> Result<bool> {
        let lock = if_present(File::open(self.0.join(LAUNCH))).context("cannot open a shim's lock")?;
        match lock.map(|lock| lock.try_lock_shared()) {
            Some(Err(TryLockError::WouldBlock)) => Ok(true),
            Some(Err(TryLockError::Error(error))) => Err(error).context("cannot test a shim's lock"),
            Some(Ok(())) | None => Ok(false),
        }
    }

    fn remove_cgroup(&self) -> Result<()> {
        files::read(&self.0.join(LAUNCH))?.map_or(Ok(()), |placement: Placement| placement.cgroup.remove())
    }

    fn started(&self) -> Result<Option<Started>> {
        files::read(&self.0.join(STARTED))
    }

    fn recorded_exit(&self) -> Result<Option<Exit>> {
        files::read(&self.0.join(EXIT))
    }

    fn shim_log(&self) -> Option<String> {
        let log = fs::read_to_string(self.0.join(SHIM_LOG)).ok()?;
        Some(log.trim().to_owned()).filter(|log| !log.is_empty())
    }
}

fn send(process: &OwnedFd, signal: i32) -> Result<()> {
    match sys::send_signal(process.as_fd(), signal) {
        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Ok(()),
        sent => sent.with_context(|| format!("cannot send signal {signal}")),
    }
}

fn ends_in_time(process: &OwnedFd) -> Result<bool> {
    let timeout = Timespec::try_from(SHIM_TIMEOUT)?;
    let wait = || rustix::event::poll(&mut [PollFd::new(process, PollFlags::IN)], Some(&timeout));
    Ok(rustix::io::retry_on_intr(wait).context("cannot wait for a shim")? > 0)
}
