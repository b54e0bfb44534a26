//! The process that runs one command in a container, and kills it if the kubelet hangs up.
//!
//! It stays outside the container, safe from its limits and its signals. A first child takes on all
//! of the container's confinement and only then forks the command, so that the container never
//! sees a process with more rights than its own.

use std::convert::Infallible;
use std::io::{self, BufRead, BufReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result};
use libcontainer::syscall::syscall::SyscallType;
use oci_spec::runtime::Process;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::Mode;
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{DumpableBehavior, Gid, Pid, PidfdFlags, Uid};
use rustix::thread::{self, CapabilitySet, ThreadNameSpaceType};

use super::program::{self, Program};
use super::{exit_code, family, seccomp, start};
use crate::oci::container::{ContainerDir, Launch};
use crate::oci::handover::{self, Ends};
use crate::oci::{capabilities, sys};
use crate::runtime::ExecSpec;

/// The standard input is a socket to the kubelet, which sends an [`ExecSpec`] on one line.
pub fn run(dir: &ContainerDir) -> Result<()> {
    let kubelet = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut order = String::new();
    // A kubelet that gives up so soon leaves nothing to do.
    if BufReader::new(&kubelet).read_line(&mut order).is_err() || !order.ends_with('\n') {
        return Ok(());
    }
    let outcome = match start(dir, serde_json::from_str(&order)?) {
        Ok((command, ends, launch)) => {
            let is_heard = ends.send(&kubelet).is_ok();
            drop(ends);
            if !is_heard || !ends_before_hang_up(command, &kubelet)? {
                family::kill(command, &launch.cgroup);
            }
            Ok(exit_code(command)?)
        }
        Err(error) => {
            Ends::default().send(&kubelet).ok();
            Err(format!("OCI runtime exec failed: exec failed: unable to start container process: {error:#}"))
        }
    };
    handover::conclude(&kubelet, &outcome);
    Ok(())
}

fn start(dir: &ContainerDir, spec: ExecSpec) -> Result<(Pid, Ends, Launch)> {
    let init = dir.init()?.context("the container is not running")?;
    let (launch, mut process) = dir.confinement()?;
    process.set_args(Some(spec.command));
    // With no input it gets an empty pipe: the node's /dev/null is not for a container to hold.
    let (program, starting) = program::prepare(process, true, spec.tty)?;
    // The command becomes our child when the first child exits.
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let (mut announced, announcement) = io::pipe()?;
    let Some(first_child) = sys::fork()? else {
        let Err(error) = enter(&init, &launch, program.process()).and_then(|()| spawn(&program, announcement));
        program.fail(&error)
    };
    drop((program, announcement));
    let mut ends = starting.finish()?;
    ends.stdin = ends.stdin.filter(|_| spec.stdin);
    ends.outlives_input = true;
    exit_code(first_child)?;
    let mut pid = [0; 4];
    let command = announced.read_exact(&mut pid).ok().and_then(|()| Pid::from_raw(i32::from_ne_bytes(pid)));
    Ok((command.context("the process was killed")?, ends, launch))
}

/// Does to the calling process what libcontainer did to the container's first.
fn enter(init: &OwnedFd, launch: &Launch, process: &Process) -> Result<()> {
    // Whoever started the kubelet may have left it descriptors, which must not reach the command.
    SyscallType::default().create_syscall().close_range(0).context("cannot close inherited descriptors")?;
    launch.cgroup.join()?;
    start::adjust_oom_score(launch)?;
    let namespaces = ThreadNameSpaceType::MOUNT
        | ThreadNameSpaceType::PROCESS_ID
        | ThreadNameSpaceType::NETWORK
        | ThreadNameSpaceType::INTER_PROCESS_COMMUNICATION
        | ThreadNameSpaceType::HOST_NAME_AND_NIS_DOMAIN_NAME
        | ThreadNameSpaceType::CONTROL_GROUP;
    thread::move_into_thread_name_spaces(init.as_fd(), namespaces).context("cannot enter the container")?;
    std::env::set_current_dir(process.cwd()).with_context(|| format!("chdir to cwd ({:?})", process.cwd()))?;
    rustix::process::umask(Mode::from_raw_mode(0o022));

    let granted = capabilities::of(process)?;
    // By number, since the kernel may know capabilities that we do not.
    for withheld in (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
        match (!granted.contains(withheld)).then(|| thread::remove_capability_from_bounding_set(withheld)) {
            None | Some(Ok(()) | Err(Errno::INVAL)) => {}
            Some(Err(error)) => return Err(error).context("cannot drop capabilities"),
        }
    }
    become_user(process).context("cannot become the container's user")?;
    if process.no_new_privileges() == Some(true) {
        thread::set_no_new_privs(true)?;
    }
    seccomp::settle(granted, launch.seccomp)?;
    // Until it executes the program, the container must not reach our descriptors through /proc.
    Ok(rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

fn become_user(process: &Process) -> rustix::io::Result<()> {
    let user = process.user();
    let (uid, gid) = (Uid::from_raw(user.uid()), Gid::from_raw(user.gid()));
    thread::set_keep_capabilities(true)?;
    thread::set_thread_groups(&Vec::from_iter(user.additional_gids().iter().flatten().copied().map(Gid::from_raw)))?;
    thread::set_thread_res_gid(gid, gid, gid)?;
    thread::set_thread_res_uid(uid, uid, uid)
}

/// Only a new process can be in the container's PID namespace.
fn spawn(program: &Program, mut announcement: PipeWriter) -> Result<Infallible> {
    if let Some(command) = sys::fork().context("cannot fork")? {
        announcement.write_all(&command.as_raw_pid().to_ne_bytes())?;
        std::process::exit(0);
    }
    rustix::process::setsid()?;
    program.execute()
}

fn ends_before_hang_up(command: Pid, kubelet: &UnixStream) -> Result<bool> {
    let command = rustix::process::pidfd_open(command, PidfdFlags::empty()).context("cannot watch the command")?;
    let mut watched = [PollFd::new(&command, PollFlags::IN), PollFd::new(kubelet, PollFlags::IN)];
    retry_on_intr(|| poll(&mut watched, None)).context("cannot wait for the command")?;
    Ok(!watched[0].revents().is_empty())
}
