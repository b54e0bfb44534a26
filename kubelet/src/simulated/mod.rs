//! The runtime that runs nothing. Its containers are entries in a table, which exit when a script says so.

mod addresses;
mod script;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use async_trait::async_trait;
use coracle_api::{ObjectExt, PodExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::watch;

use self::addresses::Addresses;
use self::script::Script;
use crate::pod::member::{Role, member};
use crate::pod::recovery::reported_containers;
use crate::runtime::{
    Container, ContainerSpec, Cpu, ExecSpec, Exit, ExitReason, Footprint, HookKind, Image, Login, PodRecord, ProbeKind,
    Reading, Resources, Result, Runtime, Sandbox, SandboxSpec, Session, Signal,
};

const KILLED: i32 = 137;
/// Longer waits are taken in pieces, so that a user's enormous number cannot overflow the clock.
const LONGEST_SLEEP: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub struct Simulated {
    pods: Mutex<HashMap<String, SimulatedPod>>,
    addresses: Mutex<Addresses>,
}

#[derive(Default)]
struct SimulatedPod {
    /// Those that script it, as they were when it started.
    annotations: BTreeMap<String, String>,
    sandbox_attempt: u32,
    /// By ID.
    processes: HashMap<String, Process>,
}

struct Process {
    script: Script,
    /// How it will end, or has, if that is settled.
    fate: watch::Sender<Option<Exit>>,
}

impl Process {
    fn new(script: Script, started_at: Timestamp) -> Self {
        let fate = script.run_for.map(|lifetime| exit_after(started_at, lifetime, script.exit_code));
        Self { script, fate: watch::Sender::new(fate) }
    }
}

fn exit_after(moment: Timestamp, wait: Duration, code: i32) -> Exit {
    Exit {
        code,
        reason: ExitReason::Exited,
        message: None,
        finished_at: moment.checked_add(wait).unwrap_or(Timestamp::MAX),
    }
}

/// An annotation spoiled since the container started is reported when it next starts.
fn current_script(pod: &Pod, container: &Container) -> Script {
    let is_init = member(pod, &container.name).is_some_and(|member| member.role == Role::Init);
    Script::read(pod.annotations(), &container.name, is_init).unwrap_or_default()
}

impl Simulated {
    fn with_process<T>(&self, container: &Container, read: impl FnOnce(&Process) -> T) -> Option<T> {
        self.pods.lock().get(&container.pod_uid)?.processes.get(&container.id).map(read)
    }

    /// Takes a pod up where its status says it is, so that a restart of the kubelet does not disturb it.
    fn resume(&self, pod: &Pod) -> Option<PodRecord> {
        let ip = pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok();
        let ip = ip.filter(|_| pod.spec.as_ref().is_some_and(|spec| spec.host_network != Some(true)));
        let containers = reported_containers(pod);
        let mut resumed = SimulatedPod { annotations: script::among(pod.annotations()), ..SimulatedPod::default() };
        for container in containers.iter().filter(|container| container.exit.is_none()) {
            let script = current_script(pod, container);
            resumed.processes.insert(container.id.clone(), Process::new(script, container.started_at));
        }
        let sandbox = Sandbox { attempt: 0, ready: !pod.is_finished(), ip };
        if let Some(ip) = ip.filter(|_| sandbox.ready) {
            self.addresses.lock().reserve(pod.uid(), ip);
        }
        self.pods.lock().insert(pod.uid().to_owned(), resumed);
        Some(PodRecord { pod_uid: pod.uid().to_owned(), sandbox: Some(sandbox), containers })
    }
}

#[async_trait]
impl Runtime for Simulated {
    fn name(&self) -> &'static str {
        "simulated"
    }

    fn needs_pod_range(&self) -> bool {
        false
    }

    async fn set_pod_range(&self, cidr: &str) -> Result<()> {
        self.addresses.lock().set_range(cidr)
    }

    async fn recover(&self, reported: &[Arc<Pod>]) -> Result<Vec<PodRecord>> {
        Ok(reported.iter().filter_map(|pod| self.resume(pod)).collect())
    }

    async fn image(&self, name: &str) -> Result<Option<Image>> {
        self.pull_image(name, None).await.map(Some)
    }

    async fn pull_image(&self, name: &str, _login: Option<&Login>) -> Result<Image> {
        // No real image is consulted, so its user is taken to be one that `runAsNonRoot` accepts.
        Ok(Image { name: name.to_owned(), id: format!("simulated://{name}"), size_bytes: 0, user: "65534".into() })
    }

    async fn start_sandbox(&self, spec: &SandboxSpec) -> Result<Sandbox> {
        let ip = (!spec.host_network).then(|| self.addresses.lock().assign(&spec.pod_uid)).transpose()?;
        let annotations = script::among(&spec.annotations);
        let pod = SimulatedPod { annotations, sandbox_attempt: spec.attempt, processes: HashMap::new() };
        self.pods.lock().insert(spec.pod_uid.clone(), pod);
        Ok(Sandbox { attempt: spec.attempt, ready: true, ip })
    }

    async fn stop_sandbox(&self, pod_uid: &str) -> Result<()> {
        self.addresses.lock().release(pod_uid);
        Ok(())
    }

    async fn remove_pod(&self, pod_uid: &str) -> Result<()> {
        self.pods.lock().remove(pod_uid);
        self.stop_sandbox(pod_uid).await
    }

    async fn start_container(&self, spec: &ContainerSpec) -> Result<Container> {
        let mut pods = self.pods.lock();
        let pod = pods.get_mut(&spec.pod_uid).context("the pod has no sandbox")?;
        let script = Script::read(&pod.annotations, &spec.name, spec.is_init)?;
        let (id, started_at) = (format!("{:032x}", rand::random::<u128>()), Timestamp::now());
        pod.processes.insert(id.clone(), Process::new(script, started_at));
        Ok(Container {
            id,
            pod_uid: spec.pod_uid.clone(),
            name: spec.name.clone(),
            attempt: spec.attempt,
            sandbox_attempt: pod.sandbox_attempt,
            image: spec.image.clone(),
            image_name: spec.image.clone(),
            image_id: format!("simulated://{}", spec.image),
            resources: spec.requirements.clone(),
            started_at,
            user: None,
            stop_signal: String::new(),
            exit: None,
            log_path: None,
        })
    }

    async fn wait_container(&self, container: &Container) -> Exit {
        let Some(mut fate) = self.with_process(container, |process| process.fate.subscribe()) else {
            return Exit::unknown(Timestamp::now());
        };
        loop {
            let (foreseen, now) = (fate.borrow_and_update().clone(), Timestamp::now());
            let wait = match foreseen {
                Some(exit) if exit.finished_at <= now => return exit,
                Some(exit) => exit.finished_at.duration_since(now).unsigned_abs().min(LONGEST_SLEEP),
                None => LONGEST_SLEEP,
            };
            if let Ok(Err(_removed)) = tokio::time::timeout(wait, fate.changed()).await {
                return Exit::unknown(Timestamp::now());
            }
        }
    }

    async fn resize_container(&self, _container: &Container, _resources: &Resources) -> Result<()> {
        Ok(())
    }

    async fn signal_container(&self, container: &Container, signal: Signal) -> Result<()> {
        self.with_process(container, |process| {
            let exit = match signal {
                Signal::Stop => exit_after(Timestamp::now(), process.script.stop_delay, 0),
                Signal::Kill => exit_after(Timestamp::now(), Duration::ZERO, KILLED),
            };
            process
                .fate
                .send_modify(|fate| *fate = fate.take().into_iter().chain([exit]).min_by_key(|it| it.finished_at));
        });
        Ok(())
    }

    async fn remove_container(&self, container: &Container) -> Result<()> {
        if let Some(pod) = self.pods.lock().get_mut(&container.pod_uid) {
            pod.processes.remove(&container.id);
        }
        Ok(())
    }

    async fn exec(&self, _container: &Container, _spec: &ExecSpec) -> Result<Session> {
        bail!("this container is simulated: nothing is running, so no command can be run in it")
    }

    async fn attach(&self, _container: &Container, _stdin: bool) -> Result<Session> {
        bail!("this container is simulated: nothing is running, so there is nothing to attach to")
    }

    async fn connect(&self, _pod_uid: &str, port: u16) -> Result<TcpStream> {
        bail!("this pod is simulated: nothing is running, so nothing listens on port {port}")
    }

    async fn measure_container(&self, pod: &Pod, container: &Container) -> Option<Reading> {
        let script = current_script(pod, container);
        let nanocores = script.cpu_usage.milli().saturating_mul(1_000_000);
        Some(Reading { cpu: Cpu::Nanocores(nanocores), memory_bytes: script.memory_usage.value() })
    }

    async fn measure_files(&self, pod: &Pod, container: &Container) -> Footprint {
        let bytes = if container.exit.is_none() { current_script(pod, container).storage_usage.value() } else { 0 };
        Footprint { bytes, inodes: 0 }
    }

    fn scripted_start_delay(&self, spec: &ContainerSpec) -> Duration {
        let pods = self.pods.lock();
        // A script that cannot be read is reported by `start_container`.
        let script =
            pods.get(&spec.pod_uid).and_then(|pod| Script::read(&pod.annotations, &spec.name, spec.is_init).ok());
        script.unwrap_or_default().start_delay
    }

    fn scripted_probe(&self, container: &Container, kind: ProbeKind) -> Option<bool> {
        Some(self.with_process(container, |process| !process.script.failing_probes.contains(&kind)).unwrap_or(true))
    }

    fn scripted_hook(&self, container: &Container, kind: HookKind) -> Option<bool> {
        Some(self.with_process(container, |process| !process.script.failing_hooks.contains(&kind)).unwrap_or(true))
    }
}
