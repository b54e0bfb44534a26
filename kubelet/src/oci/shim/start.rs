//! Starts a container with libcontainer, making up for what it leaves to its caller.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow};
use libcontainer::container::builder::ContainerBuilder;
use libcontainer::syscall::syscall::SyscallType;
use libcontainer::workload::{Executor, ExecutorError, ExecutorSetEnvsError, ExecutorValidationError};
use oci_spec::runtime::{Capability, Mount, Process, Spec};
use rustix::fs::Mode;
use rustix::process::Pid;

use super::account::Identity;
use super::program::{self, Program};
use super::{Running, devices, pins, rootfs, seccomp};
use crate::oci::container::{CONFIG, Launch};
use crate::oci::handover::Ends;
use crate::oci::{capabilities, cgroup, unified};

const OOM_SCORE_ADJ: &str = "/proc/self/oom_score_adj";

/// Returns once the container's program has been executed.
pub fn start(dir: &Path, launch: &Launch) -> Result<Running> {
    // Folders made for mounts and for the working directory must be open to the container's user.
    rustix::process::umask(Mode::from_raw_mode(0o022));
    let root = rootfs::mount(dir, &launch.lower_dirs)?;
    let tables = rootfs::inside(&root, || Ok((rootfs::read_table("/etc/passwd")?, rootfs::read_table("/etc/group")?)));
    let (passwd, group) = tables.context("cannot read the image's users")?;
    let identity = launch.account.resolve(&passwd, &group)?;

    let mut spec = launch.spec.clone();
    pins::pin(dir, &mut spec)?;
    let mut process = spec.process_mut().take().context("the specification has no process")?;
    create_working_dir(&root, process.cwd(), spec.mounts().as_deref().unwrap_or_default())?;
    assume(&mut process, &identity);
    let own_score = fs::read(OOM_SCORE_ADJ)?;
    adjust_oom_score(launch)?;
    process.set_oom_score_adj(None);
    if launch.seccomp {
        lend_sys_admin(&mut process);
    }
    spec.set_process(Some(process.clone()));
    fs::write(dir.join(CONFIG), serde_json::to_vec(&spec)?).context("cannot write config.json")?;

    if cgroup::is_v2() {
        prepare_v2_group(launch)?;
    }
    let (pid, ends) = create_and_run(dir, process, launch)?;
    fs::write(OOM_SCORE_ADJ, own_score).context("cannot restore oom_score_adj")?;
    Ok(Running { pid, ends, user: identity.into() })
}

/// Takes the container's score, for a child to inherit. Lowering it needs CAP_SYS_RESOURCE; without, it stays ours.
pub fn adjust_oom_score(launch: &Launch) -> Result<()> {
    let score = launch.spec.process().as_ref().and_then(Process::oom_score_adj).unwrap_or(0);
    match fs::write(OOM_SCORE_ADJ, score.to_string()) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        written => written.context("cannot set oom_score_adj"),
    }
}

/// libcontainer sets only the CPU weight and the limits, and hides why a controller could not be enabled.
fn prepare_v2_group(launch: &Launch) -> Result<()> {
    let dir = launch.cgroup.dir_in(Path::new(cgroup::MOUNT_POINT));
    launch.cgroup.create()?;
    unified::set_memory_policy(&dir)?;
    let resources = launch.spec.linux().iter().flat_map(|linux| linux.resources());
    let allows_all = resources.flat_map(|resources| resources.devices()).flatten().any(|rule| rule.allow());
    if allows_all { Ok(()) } else { devices::restrict(&dir) }
}

/// [`seccomp::settle`] needs it and gives it up. It stays out of the bounding set, so no program can inherit it.
fn lend_sys_admin(process: &mut Process) {
    let mut sets = process.capabilities().clone();
    if let Some(sets) = &mut sets {
        sets.set_permitted(Some(sets.permitted().iter().flatten().copied().chain([Capability::SysAdmin]).collect()));
    }
    process.set_capabilities(sets);
}

fn create_and_run(dir: &Path, process: Process, launch: &Launch) -> Result<(Pid, Ends)> {
    let (program, starting) = program::prepare(process, launch.stdin, launch.tty)?;
    let mut container = ContainerBuilder::new("state".to_owned(), SyscallType::default())
        .with_root_path(dir)?
        .with_executor(FirstProcess { program: Rc::new(program), seccomp: launch.seccomp })
        .with_stdin(File::open("/dev/null")?)
        .as_init(dir)
        .with_systemd(false)
        .build()
        // Its errors repeat their causes in their own text.
        .map_err(|error| anyhow!("{error}"))?;
    let pid = container.pid().and_then(|pid| Pid::from_raw(pid.as_raw())).context("the container has no process")?;
    container.start()?;
    Ok((pid, starting.finish()?))
}

fn assume(process: &mut Process, identity: &Identity) {
    let user = process.user_mut();
    user.set_uid(identity.uid).set_gid(identity.gid).set_additional_gids(Some(identity.groups.clone()));
    // Left without HOME, libcontainer would look it up, loading the image's NSS libraries to do so.
    let env = process.env_mut().get_or_insert_default();
    if env.iter().rev().find_map(|variable| variable.strip_prefix("HOME=")).is_none_or(str::is_empty) {
        env.push(format!("HOME={}", identity.home));
    }
}

/// Creates the folder in the volume that will hold it, or else in the container's root.
fn create_working_dir(root: &Path, dir: &Path, mounts: &[Mount]) -> Result<()> {
    let mut volumes = mounts.iter().rev().filter(|mount| mount.typ().as_deref() == Some("bind"));
    let volume =
        volumes.find_map(|mount| Some((mount.source().as_deref()?, dir.strip_prefix(mount.destination()).ok()?)));
    let (base, rest) = volume.unwrap_or((root, dir));
    rootfs::inside(base, || fs::create_dir_all(rest))
        .with_context(|| format!("cannot create the working directory {}", dir.display()))
}

/// Takes over from libcontainer inside the container.
#[derive(Clone)]
struct FirstProcess {
    program: Rc<Program>,
    seccomp: bool,
}

impl Executor for FirstProcess {
    fn exec(&self, _: &Spec) -> Result<(), ExecutorError> {
        let settled =
            capabilities::of(self.program.process()).and_then(|granted| seccomp::settle(granted, self.seccomp));
        let Err(error) = settled.and_then(|()| self.program.execute());
        self.program.fail(&error)
    }

    fn validate(&self, _: &Spec) -> Result<(), ExecutorValidationError> {
        Ok(())
    }

    /// `exec` passes the environment itself; setting it here would panic on a NUL.
    fn setup_envs(&self, _: HashMap<String, String>) -> Result<(), ExecutorSetEnvsError> {
        Ok(())
    }
}
