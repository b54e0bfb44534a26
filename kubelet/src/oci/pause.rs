//! The first process of a PID namespace that a pod's containers share. It only keeps the namespace alive and reaps orphans.
//!
//! Its cgroup is the one record of it, and removing that ends it.

use std::fs::File;
use std::io;
use std::os::unix::fs::chroot;

use anyhow::{Context, Result, ensure};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags};
use rustix::process::{Gid, Uid};
use rustix::thread::{self, UnshareFlags};

use super::cgroup::Cgroup;
use super::executable::Executable;
use super::sandbox::on_own_thread;
use super::sys;

/// Its `argv[0]`, which is what `ps` shows in such a pod upstream too.
pub const NAME: &str = "/pause";
const NOBODY: u32 = 65535;

/// Opens the namespace of the process in `cgroup`, which is started if there is none.
pub fn pid_namespace(cgroup: &Cgroup, executable: &Executable) -> Result<File> {
    if cgroup.members().is_empty() {
        start(cgroup, executable).context("cannot start the pod's pause process")?;
    }
    let opened = cgroup.members().first().map(|pid| File::open(format!("/proc/{}/ns/pid", pid.as_raw_pid())));
    // Checked after opening, so that the ID was still its own.
    let opened = opened.filter(|_| !cgroup.members().is_empty()).context("the pod's pause process has ended")?;
    opened.context("cannot open the pod's PID namespace")
}

fn start(cgroup: &Cgroup, executable: &Executable) -> Result<()> {
    let (failure, failure_writer) = io::pipe()?;
    let mut command = tokio::process::Command::new(executable.path());
    command.arg0(NAME).env_clear().stdin(cgroup.roll()?).stdout(failure_writer.try_clone()?).stderr(failure_writer);
    let runtime = tokio::runtime::Handle::current();
    let mut pause = on_own_thread(move || {
        sys::unshare(UnshareFlags::NEWPID)?;
        let _reaper = runtime.enter();
        Ok(command.spawn()?)
    })?;
    tokio::spawn(async move { pause.wait().await });
    let failure = io::read_to_string(failure)?;
    ensure!(failure.is_empty(), "{failure}");
    Ok(())
}

/// Its input is its cgroup's list of members. Its output ends when it is ready, or else says why it is not.
pub fn run() -> ! {
    if let Err(error) = withdraw() {
        eprint!("{error}");
        std::process::exit(1);
    }
    loop {
        std::thread::park();
    }
}

/// A container with `SYS_PTRACE` may use whatever this process has, so it keeps nothing of the node.
fn withdraw() -> io::Result<()> {
    rustix::io::write(io::stdin(), b"0")?;
    rustix::process::setsid()?;
    thread::set_name(c"pause")?;
    sys::unshare(UnshareFlags::NEWNET | UnshareFlags::NEWIPC | UnshareFlags::NEWUTS)?;
    // A mount that is attached nowhere has no `..` to climb.
    let empty = rustix::mount::fsopen("tmpfs", FsOpenFlags::empty())?;
    rustix::mount::fsconfig_create(&empty)?;
    let root = rustix::mount::fsmount(empty, FsMountFlags::empty(), MountAttrFlags::MOUNT_ATTR_RDONLY)?;
    rustix::process::fchdir(root)?;
    chroot(".")?;
    let (uid, gid) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
    thread::set_thread_groups(&[])?;
    thread::set_thread_res_gid(gid, gid, gid)?;
    thread::set_thread_res_uid(uid, uid, uid)?;
    thread::set_no_new_privs(true)?;
    sys::reap_children_unseen();
    sys::close_all_descriptors()
}
