//! The pods of one node, as folders under `<root-dir>/oci/pods`.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File};
use std::net::IpAddr;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::net::TcpSocket;

use super::addresses::{Addresses, Assignment};
use super::cgroup::Cgroup;
use super::container::{ContainerDir, Launch};
use super::executable::Executable;
use super::files::{self, if_present};
use super::sandbox::SandboxDir;
use super::shim::Account;
use super::{Config, check_machine, meter, network, pause, spec, stop_signal};
use crate::image::{Digest, Image, Store};
use crate::runtime::{Container, ContainerSpec, PodRecord, Reading, Resources, Sandbox, SandboxSpec};

const FORMAT: u32 = 1;
const LAST_ADDRESS: &str = "last-address.json";
/// By then the kernel has written fresh layers out by itself, so syncing them stalls nobody.
const SETTLING_DELAY: Duration = Duration::from_secs(60);

pub struct Node {
    pub images: Store,
    dir: PathBuf,
    cgroup: Cgroup,
    executable: Executable,
    addresses: Mutex<Addresses>,
    settling: Mutex<HashSet<Digest>>,
}

struct PodDir(PathBuf);

impl Node {
    pub fn open(config: &Config) -> Result<Self> {
        check_machine().map_err(|reason| anyhow!("real containers cannot run because {reason}"))?;
        let dir = std::path::absolute(config.root_dir.join("oci"))?;
        match files::read::<u32>(&dir.join("format"))? {
            Some(found) => {
                ensure!(found == FORMAT, "{} has format {found}, and this version reads {FORMAT}", dir.display())
            }
            None => {
                fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
                files::write(&dir.join("format"), &FORMAT)?;
            }
        }
        let cgroup = Cgroup::new(&config.cgroup_root)?;
        cgroup.create()?;
        Ok(Self {
            images: Store::open(&config.image_dir)?,
            executable: Executable::protect()?,
            addresses: Mutex::new(Addresses::resuming_after(files::read(&dir.join(LAST_ADDRESS))?)),
            settling: Mutex::default(),
            dir,
            cgroup,
        })
    }

    pub fn check(&self) -> Result<()> {
        let writable = rustix::fs::access(&self.dir, rustix::fs::Access::WRITE_OK);
        let disk = writable.and_then(|()| rustix::fs::statvfs(&self.dir));
        let disk = disk.with_context(|| format!("cannot write to {}", self.dir.display()))?;
        // Some file systems do not count their blocks.
        ensure!(disk.f_bfree > 0 || disk.f_blocks == 0, "the disk of {} is full", self.dir.display());
        Ok(())
    }

    pub fn measure(&self) -> Result<Option<Reading>> {
        meter::read(&self.cgroup)
    }

    pub fn set_pod_range(&self, cidr: &str) -> Result<()> {
        network::enable_forwarding()?;
        self.addresses.lock().set_range(cidr)
    }

    pub fn recover(&self) -> Result<Vec<PodRecord>> {
        let mut records = Vec::new();
        for pod in pods_in(&self.dir)? {
            let pod_uid = pod.0.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let record = pod.sandbox().record()?;
            if let Some(address) =
                record.as_ref().and_then(|record| record.address).filter(|_| pod.sandbox().is_ready())
            {
                self.addresses.lock().reserve(address, &pod_uid);
            }
            let mut containers = Vec::new();
            for dir in pod.containers()? {
                let recovered = dir.recover().and_then(|found| match found {
                    None => dir.remove().map(|()| None),
                    found => Ok(found),
                });
                // One bad container must not keep the node from looking after the others.
                match recovered {
                    Ok(container) => containers.extend(container),
                    Err(error) => tracing::error!(pod_uid, "cannot recover a container: {error:#}"),
                }
            }
            let sandbox = record.map(|record| pod.sandbox().describe(&record));
            records.push(PodRecord { pod_uid, sandbox, containers });
        }
        Ok(records)
    }

    pub fn start_sandbox(&self, spec: &SandboxSpec) -> Result<Sandbox> {
        let pod = self.pod(&spec.pod_uid)?;
        // Containers' files include their environment, and whatever set-user-ID programs they make.
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&pod.0);
        created.with_context(|| format!("cannot create {}", pod.0.display()))?;
        let _alone = pod.lock(File::lock)?;
        self.release_sandbox(&pod, &spec.pod_uid)?;
        let assignment = (!spec.host_network).then(|| self.assign_address(&spec.pod_uid)).transpose();
        assignment.and_then(|assignment| pod.sandbox().start(spec, assignment)).inspect_err(|_| {
            self.release_sandbox(&pod, &spec.pod_uid).unwrap_or_else(|error| tracing::warn!("{error:#}"));
        })
    }

    pub fn stop_sandbox(&self, pod_uid: &str) -> Result<()> {
        let pod = self.pod(pod_uid)?;
        let _alone = pod.lock(File::lock)?;
        self.release_sandbox(&pod, pod_uid)
    }

    pub fn remove_pod(&self, pod_uid: &str) -> Result<()> {
        let pod = self.pod(pod_uid)?;
        let _alone = pod.lock(File::lock)?;
        pod.containers()?.iter().try_for_each(ContainerDir::remove)?;
        self.release_sandbox(&pod, pod_uid)?;
        files::remove_tree(&pod.0)
    }

    pub fn start_container(&self, spec: &ContainerSpec) -> Result<Container> {
        let _not_being_collected = self.images.hold()?;
        let image = self.images.get(&spec.image)?.with_context(|| format!("image {:?} is not present", spec.image))?;
        let defaults = self.images.defaults(&image)?;
        let lower_dirs = self.images.lower_dirs(&image)?;
        self.settle_later(&image);

        let pod = self.pod(&spec.pod_uid)?;
        let _not_being_removed = pod.lock(File::lock_shared)?;
        let sandbox_dir = pod.sandbox();
        let sandbox =
            sandbox_dir.record()?.filter(|_| sandbox_dir.is_ready()).context("the pod has no ready sandbox")?;
        let dir = pod.container(&spec.name, spec.attempt)?;
        let id = Digest::of(&rand::random::<[u8; 32]>()).hex().to_owned();
        // Containers are siblings, so that their CPU weights count against each other's.
        let cgroup = self.cgroup.child(&id);
        let pid_namespace = match &spec.target {
            _ if sandbox.shares_processes => {
                Some(pause::pid_namespace(&self.cgroup.child(&spec.pod_uid), &self.executable)?)
            }
            Some(target) => Some(self.container(target)?.pid_namespace()?),
            None => None,
        };
        let inputs = spec::Inputs {
            pid_namespace: pid_namespace.as_ref(),
            container: spec,
            image: &defaults,
            sandbox: &sandbox,
            sandbox_dir: &sandbox_dir,
            cgroup: &cgroup,
        };
        let launch = Launch {
            spec: inputs.build()?,
            stop_signal: stop_signal::parse(&defaults.stop_signal)?,
            // As upstream, nothing is kept from a privileged container.
            seccomp: spec.security.default_seccomp && !spec.security.privileged,
            stdin: spec.stdin,
            stdin_once: spec.stdin_once,
            tty: spec.tty,
            account: Account::new(&defaults.user, &spec.security),
            cgroup,
            lower_dirs,
            pin: Some(self.images.pin_path(&id)),
            container: Container {
                id,
                pod_uid: spec.pod_uid.clone(),
                name: spec.name.clone(),
                attempt: spec.attempt,
                sandbox_attempt: sandbox.attempt,
                image: spec.image.clone(),
                image_id: image.pinned_name(),
                image_name: image.name.clone(),
                resources: spec.requirements.clone(),
                started_at: Timestamp::now(),
                user: None,
                stop_signal: defaults.stop_signal.clone(),
                exit: None,
                log_path: Some(dir.log_path()),
            },
        };
        // A start whose caller gave up may have left this very attempt behind.
        dir.remove()?;
        self.images.pin(&image, &launch.container.id)?;
        dir.launch(&self.executable, &launch).inspect_err(|_| {
            let undone = dir.remove().and_then(|()| Ok(self.images.unpin(&launch.container.id)?));
            undone.unwrap_or_else(|error| tracing::warn!("{error:#}"));
        })
    }

    pub fn resize_container(&self, container: &Container, resources: &Resources) -> Result<()> {
        let _not_being_removed = self.pod(&container.pod_uid)?.lock(File::lock_shared)?;
        self.container(container)?.resize(container, resources)
    }

    pub fn container(&self, container: &Container) -> Result<ContainerDir> {
        self.pod(&container.pod_uid)?.container(&container.name, container.attempt)
    }

    pub fn exec(&self, container: &Container) -> Result<UnixStream> {
        self.container(container)?.exec(&self.executable)
    }

    pub fn loopback_sockets(&self, pod_uid: &str) -> Result<Vec<(TcpSocket, IpAddr)>> {
        self.pod(pod_uid)?.sandbox().loopback_sockets()
    }

    fn pod(&self, uid: &str) -> Result<PodDir> {
        Ok(PodDir(self.dir.join("pods").join(file_name(uid)?)))
    }

    fn assign_address(&self, pod_uid: &str) -> Result<Assignment> {
        let mut addresses = self.addresses.lock();
        let assignment = addresses.assign(pod_uid)?;
        files::write(&self.dir.join(LAST_ADDRESS), &assignment.address)?;
        Ok(assignment)
    }

    fn release_sandbox(&self, pod: &PodDir, pod_uid: &str) -> Result<()> {
        if let Some(record) = pod.sandbox().record()? {
            if record.shares_processes {
                self.cgroup.child(pod_uid).remove()?;
            }
            // The kernel would delete the link with the namespace, but only in its own time.
            network::delete_link(&network::link_name(pod_uid))?;
        }
        pod.sandbox().unmount()?;
        self.addresses.lock().release(pod_uid);
        Ok(())
    }

    fn settle_later(&self, image: &Image) {
        if self.images.is_settled(image) || !self.settling.lock().insert(image.id.clone()) {
            return;
        }
        let (images, image) = (self.images.clone(), image.clone());
        let settle = move || images.settle(&image).unwrap_or_else(|error| tracing::warn!("{:#}", anyhow!(error)));
        tokio::spawn(async move {
            tokio::time::sleep(SETTLING_DELAY).await;
            tokio::task::spawn_blocking(settle).await
        });
    }
}

impl PodDir {
    fn sandbox(&self) -> SandboxDir {
        SandboxDir::new(&self.0)
    }

    fn container(&self, name: &str, attempt: u32) -> Result<ContainerDir> {
        Ok(ContainerDir(self.0.join("containers").join(format!("{}.{attempt}", file_name(name)?))))
    }

    fn containers(&self) -> Result<Vec<ContainerDir>> {
        Ok(files::folders(&self.0.join("containers"))?.into_iter().map(ContainerDir).collect())
    }

    /// Keeps a removal from overtaking a start that is still under way. None if there is no pod.
    fn lock(&self, lock: fn(&File) -> std::io::Result<()>) -> Result<Option<File>> {
        if_present(File::open(&self.0).and_then(|dir| lock(&dir).map(|()| dir)))
            .with_context(|| format!("cannot lock {}", self.0.display()))
    }
}

/// Cuts the power of a node whose kubelet has stopped: kills its containers and their shims, and
/// leaves no mount, cgroup or network namespace. Records and logs stay, for the node's next start.
pub fn power_off(root_dir: &Path, cgroup_root: &Path) -> Result<()> {
    let cgroup = Cgroup::new(cgroup_root)?;
    // A failure must not spare the rest, so the first is reported only at the end.
    let mut outcome = Ok(());
    for pod in pods_in(&root_dir.join("oci"))? {
        for container in pod.containers()? {
            outcome = outcome.and(container.power_off());
        }
        outcome = outcome.and(pod.sandbox().unmount());
    }
    outcome = outcome.and(cgroup.remove()).and(crate::volume::power_off(root_dir));
    cgroup.remove_unused_parents();
    outcome
}

fn pods_in(dir: &Path) -> Result<Vec<PodDir>> {
    Ok(files::folders(&dir.join("pods"))?.into_iter().map(PodDir).collect())
}

/// The apiserver checks names and makes UIDs, but a path is not built on trust in it.
fn file_name(text: &str) -> Result<&str> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
    ensure!(is_plain && (1..=128).contains(&text.len()), "{text:?} is not usable as a pod's UID or a container's name");
    Ok(text)
}
