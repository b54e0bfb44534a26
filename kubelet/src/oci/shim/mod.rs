//! The process that stands between the kubelet and one container.
//!
//! It starts the container, copies its output to the log and records how it ended. It has one
//! thread, because libcontainer forks, and it needs no kubelet once it has its orders.

mod account;
mod attach;
mod devices;
mod exec;
mod family;
mod log;
mod output;
mod pins;
mod program;
mod rootfs;
mod seccomp;
mod start;

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::LinuxContainerUser;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, WaitId, WaitIdOptions, waitid};

use super::cgroup::Cgroup;
use super::container::{ContainerDir, Launch, Started};
use super::handover::Ends;
use super::pause;
use crate::runtime::{Container, Exit, ExitReason};
pub(super) use account::Account;
use attach::Attached;
use log::Log;
use output::{Flow, Output, Stream};

/// The shim's `argv[0]`, which is how our program knows to be one.
pub(super) const NAME: &str = "coracle-shim";
/// Likewise for the process that runs a command in a container.
pub(super) const EXEC_NAME: &str = "coracle-exec";

const START_ERROR_CODE: i32 = 128;
const KILLED_CODE: i32 = 128 + libc::SIGKILL;

/// Becomes a shim or a pause process, and never returns, if the kubelet started this process as one.
///
/// Call it first in `main`, before any thread exists.
pub fn run_shim_if_invoked() {
    let mut arguments = std::env::args_os();
    let Some(name) = arguments.next() else { return };
    let Some(dir) = arguments.next() else {
        if name == pause::NAME {
            pause::run();
        }
        return;
    };
    let (name, run): (_, fn(&ContainerDir) -> Result<()>) = match name.to_str() {
        Some(NAME) => (c"coracle-shim", run),
        Some(EXEC_NAME) => (c"coracle-exec", exec::run),
        _ => return,
    };
    // Out of the kubelet's session, its terminal's Ctrl-C does not reach us.
    let apart = rustix::process::setsid().and_then(|_| rustix::thread::set_name(name));
    let ran = apart.context("cannot start a session").and_then(|()| run(&ContainerDir(PathBuf::from(dir))));
    // Whoever would inherit our dead children may never reap them.
    while let Ok(Some(_)) = waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOHANG) {}
    std::process::exit(i32::from(ran.inspect_err(|error| eprintln!("{error:#}")).is_err()));
}

/// A container whose program has been executed.
struct Running {
    pid: Pid,
    ends: Ends,
    user: LinuxContainerUser,
}

fn run(dir: &ContainerDir) -> Result<()> {
    let launch: Launch = serde_json::from_str(&io::read_to_string(io::stdin())?).context("cannot read the launch")?;
    let mut log = Log::create(&dir.log_path())?;

    let outcome = start::start(&dir.0, &launch);
    let Launch { container, cgroup, stop_signal, stdin_once, .. } = launch;
    let now = Timestamp::now();
    let user = outcome.as_ref().ok().map(|running| running.user.clone());
    let started = Started {
        container: Container { started_at: now, user, ..container },
        stop_signal,
        shim_pid: rustix::process::getpid().as_raw_pid(),
        init_pid: outcome.as_ref().ok().map(|running| running.pid.as_raw_pid()),
    };
    match outcome {
        Ok(Running { pid, mut ends, .. }) => {
            let stdout = if ends.terminal.is_some() { Stream::Terminal } else { Stream::Stdout };
            let outputs = [(stdout, ends.stdout.take()), (Stream::Stderr, ends.stderr.take())];
            let outputs = outputs.into_iter().filter_map(|(stream, end)| Some(Output::new(stream, end?))).collect();
            let mut attached = Attached::new(dir.listen()?, ends, stdin_once)?;
            dir.record_start(&started)?;
            // The kubelet waits for the end of our standard output.
            rustix::stdio::dup2_stdout(File::open("/dev/null")?)?;
            dir.record_exit(&supervise(pid, outputs, &cgroup, &mut log, &mut attached)?)?;
            attached.finish();
        }
        Err(error) => {
            cgroup.remove()?;
            let message = Some(format!("unable to start container process: {error:#}"));
            dir.record_exit(&Exit {
                code: START_ERROR_CODE,
                reason: ExitReason::StartError,
                message,
                finished_at: now,
            })?;
            dir.record_start(&started)?;
        }
    }
    Ok(())
}

/// Logs until the first process ends, and then ends the others. It is left unreaped.
fn supervise(
    pid: Pid,
    mut outputs: Vec<Output>,
    cgroup: &Cgroup,
    log: &mut Log,
    attached: &mut Attached,
) -> Result<Exit> {
    let process = rustix::process::pidfd_open(pid, PidfdFlags::empty()).context("cannot watch the container")?;
    loop {
        match next_event(&process, &outputs, attached)? {
            Event::Exit => break,
            Event::Client => attached.serve(),
            Event::Output => outputs.retain_mut(|output| output.copy_some(log, attached) != Flow::Ended),
        }
    }
    let (finished_at, code) = (Timestamp::now(), exit_code(pid)?);
    // The counter also rises when only a child was killed, which the container may have survived.
    let reason = if code == KILLED_CODE && cgroup.saw_oom_kill() { ExitReason::OomKilled } else { ExitReason::Exited };

    // The kubelet tries again when it removes the container, and the exit must be recorded regardless.
    cgroup.remove().unwrap_or_else(|error| eprintln!("{error:#}"));
    outputs.iter_mut().for_each(|output| output.drain(log, attached));
    Ok(Exit { code, reason, message: None, finished_at })
}

/// Waits for a child to end, and leaves it unreaped.
fn exit_code(child: Pid) -> Result<i32> {
    let status = retry_on_intr(|| waitid(WaitId::Pid(child), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT))?;
    let code =
        status.and_then(|status| status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)));
    code.context("the process ended with no status")
}

enum Event {
    Exit,
    Client,
    Output,
}

fn next_event(process: &OwnedFd, outputs: &[Output], attached: &Attached) -> Result<Event> {
    let mut watched = vec![PollFd::new(process, PollFlags::IN)];
    watched.extend(attached.sockets().map(|socket| PollFd::from_borrowed_fd(socket, PollFlags::IN)));
    let first_output = watched.len();
    watched.extend(outputs.iter().map(|output| PollFd::new(&output.source, PollFlags::IN)));
    retry_on_intr(|| poll(&mut watched, None)).context("cannot wait for the container")?;
    Ok(match watched.iter().position(|watched| !watched.revents().is_empty()) {
        Some(0) => Event::Exit,
        Some(index) if index < first_output => Event::Client,
        _ => Event::Output,
    })
}
