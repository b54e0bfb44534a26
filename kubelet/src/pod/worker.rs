//! One task for each pod. It plans, sets the steps going, and sleeps until something changes.

mod resizing;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::{ObjectExt, PodExt};
use coracle_component::backoff::Backoff;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::admission::Tenants;
use super::events::Events;
use super::member::{Member, member, target_of};
use super::metrics::Contribution;
use super::plan::{Step, plan};
use super::report::{self, Report};
use super::run::{Run, Stage};
use super::state::{EndCause, Outcome, PodState};
use super::status::{DEADLINE_MESSAGE, DEADLINE_REASON, Observed, full_name};
use super::termination_message::MessageFile;
use super::{Desired, recovery, resize};
use crate::node::Node;
use crate::probe::{Prober, Target};
use crate::runtime::{Container, HookKind, PodRecord, Signal};
use crate::start::{Inputs, Starter};
use crate::volume::Volumes;

/// For what must succeed in the end, or something would be left on the node.
const INSISTING: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(30));
/// Longer waits are taken in pieces, so that a user's enormous number cannot overflow the clock.
const LONGEST_SLEEP: Duration = Duration::from_secs(24 * 3600);

/// What a worker shows of its pod to the server.
pub struct View {
    pub report: Arc<Report>,
    /// Each container's current run, and the one before.
    pub containers: Vec<Container>,
    /// Every container has stopped for good.
    pub has_ended: bool,
}

impl View {
    pub fn running(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().filter(|container| container.exit.is_none())
    }
}

pub struct Worker {
    node: Arc<Node>,
    /// With its allocated resources, which may not be those that it asks for.
    pod: Arc<Pod>,
    state: PodState,
    inputs: Arc<Inputs>,
    volumes: Volumes,
    /// Cancelled when the pod begins to end.
    ending: CancellationToken,
    /// By container, cancelled when its current run has exited.
    exits: HashMap<String, CancellationToken>,
    /// Notified when the node has made room for a deferred resize.
    granted: Arc<Notify>,
    tasks: JoinSet<()>,
    outcomes: mpsc::UnboundedSender<Outcome>,
}

impl Worker {
    /// Looks after the pod until the API no longer has it and nothing of it is left on the node.
    pub async fn run(
        node: Arc<Node>,
        tenants: Arc<Tenants>,
        mut record: PodRecord,
        mut desired: watch::Receiver<Desired>,
        view: watch::Sender<Option<Arc<View>>>,
    ) {
        let pod = resize::as_reported(&desired.borrow().pod);
        for container in &mut record.containers {
            Box::pin(add_last_words(&node, &pod, container)).await;
        }
        let (state, surplus) = recovery::restore(&pod, record, node.timing.into(), Timestamp::now());
        let mut contribution = Contribution::new(&pod);
        let (outcomes, mut arrivals) = mpsc::unbounded_channel();
        let (inputs, ending, tasks) = (Arc::default(), CancellationToken::new(), JoinSet::new());
        let (volumes, exits, granted) = Default::default();
        let mut worker = Self { node, pod, state, inputs, volumes, ending, exits, granted, tasks, outcomes };
        surplus.into_iter().for_each(|container| worker.discard(container));
        let running: Vec<_> = worker.state.running().map(|run| run.container.name.clone()).collect();
        running.iter().for_each(|name| worker.follow(name));
        Box::pin(worker.seek_admission(&tenants, &mut desired)).await;

        let reports = watch::Sender::new(None);
        // A static pod's status goes to its mirror, by way of the view.
        if !worker.pod.is_static() {
            worker.tasks.spawn(report::keep_reporting(worker.node.client.clone(), reports.subscribe()));
        }
        loop {
            let Desired { pod, removed, disruption } = desired.borrow_and_update().clone();
            (worker.state.removed, worker.state.disruption) = (removed, disruption);
            worker.adopt(pod, &tenants);
            let sleep = worker.advance();
            worker.review_resize();
            worker.volumes.observe(&worker.node, &worker.pod, worker.state.has_ended());
            if worker.state.has_ended() {
                tenants.remove(worker.pod.uid());
            }
            let report = worker.report(reports.borrow().as_deref());
            contribution.update(&worker.state, &report.status);
            let (containers, has_ended) = (worker.containers(), worker.state.has_ended());
            view.send_replace(Some(Arc::new(View { report: report.clone(), containers, has_ended })));
            if !worker.state.removed {
                if !worker.state.is_partly_started(&worker.pod) {
                    reports.send_replace(Some(report));
                }
            } else if worker.state.is_released() {
                break;
            } else {
                reports.send_replace(None);
            }
            while worker.tasks.try_join_next().is_some() {}
            tokio::select! {
                Some(outcome) = arrivals.recv() => worker.absorb(outcome),
                Ok(()) = desired.changed() => {}
                () = worker.granted.notified() => {}
                () = tokio::time::sleep(sleep) => {}
            }
        }
        worker.tasks.shutdown().await;
        worker.volumes.close().await;
        insist("remove a pod", || worker.node.remove_pod(worker.pod.uid())).await;
    }

    /// Returns once the pod has its room, has been rejected, or no longer wants any.
    async fn seek_admission(&mut self, tenants: &Tenants, desired: &mut watch::Receiver<Desired>) {
        let is_over = |desired: &Desired| desired.removed || desired.disruption.is_some() || !desired.pod.is_active();
        let verdict = tokio::select! {
            biased;
            _ = desired.wait_for(is_over) => return,
            verdict = tenants.admit(&self.pod, &self.node) => verdict,
        };
        if let Err(rejection) = verdict {
            Events::of_pod(&self.node.recorder, &self.pod).warning(&rejection.reason, &rejection.message);
            self.state.rejection = Some(rejection);
        }
    }

    /// Takes every step that is due, and says how long until the next may be.
    fn advance(&mut self) -> Duration {
        let now = Timestamp::now();
        loop {
            let plan = plan(&self.pod, &self.state, now);
            if plan.steps.is_empty() {
                let until_woken = plan.wake_at.map(|moment| moment.duration_since(now).unsigned_abs());
                return until_woken.map_or(LONGEST_SLEEP, |wait| wait.min(LONGEST_SLEEP));
            }
            for step in plan.steps {
                tracing::debug!("pod {}: {step:?}", self.pod.key());
                self.execute(&step);
                self.state.begin(&step);
            }
        }
    }

    fn execute(&mut self, step: &Step) {
        match step {
            Step::End(ending) => {
                if ending.cause == EndCause::DeadlineExceeded && !self.ending.is_cancelled() {
                    Events::of_pod(&self.node.recorder, &self.pod).normal(DEADLINE_REASON, DEADLINE_MESSAGE);
                }
                self.ending.cancel();
            }
            Step::StartSandbox { attempt } => self.expect(self.starter().start_sandbox(*attempt)),
            Step::StopSandbox => {
                let (node, pod) = (self.node.clone(), self.pod.clone());
                self.expect(async move {
                    insist("stop a sandbox", || node.runtime.stop_sandbox(pod.uid())).await;
                    Outcome::SandboxStopped
                });
            }
            Step::Start { name, attempt } => self.start(name, *attempt),
            Step::BackOff { name, .. } => self.announce_back_off(name),
            Step::PostStart { name } => self.run_hook(name, HookKind::PostStart),
            Step::Resize { name } => self.resize(name),
            Step::Stop { name, stop } => {
                self.events(name).normal("Killing", stop.cause.message(&self.pod, &self.state, name));
                if matches!(stop.stage, Stage::PreStop { .. }) {
                    self.run_hook(name, HookKind::PreStop);
                }
            }
            Step::Signal { name, .. } => self.signal(name, Signal::Stop),
            Step::Kill { name } => self.signal(name, Signal::Kill),
        }
    }

    fn absorb(&mut self, outcome: Outcome) {
        let (started, released) = match &outcome {
            Outcome::Started(container) => (Some(container.name.clone()), None),
            Outcome::HookEnded { name, .. } if self.state.run(name).is_some_and(Run::is_held) => {
                (None, Some(name.clone()))
            }
            _ => (None, None),
        };
        if let Some(oldest) = started.as_ref().and_then(|name| self.state.slot(name).previous.clone()) {
            self.discard(oldest);
        }
        self.state.apply(&self.pod, outcome, Timestamp::now());
        started.inspect(|name| self.follow(name));
        released.inspect(|name| self.probe(name));
    }

    fn start(&mut self, name: &str, attempt: u32) {
        let target = target_of(&self.pod, name).and_then(|target| self.state.run(target));
        let starting =
            self.starter().start_container(name.to_owned(), attempt, target.map(|run| run.container.clone()));
        let (node, pod) = (self.node.clone(), self.pod.clone());
        self.expect(async move {
            let mut outcome = starting.await;
            // A quick container has exited by the time its start is known.
            if let Outcome::Started(container) = &mut outcome {
                add_last_words(&node, &pod, container).await;
            }
            outcome
        });
    }

    /// Awaits the exit of the container's current run, and probes it meanwhile.
    fn follow(&mut self, name: &str) {
        let Some(run) = self.state.run(name).filter(|run| run.is_running()) else { return };
        let (node, pod, mut container) = (self.node.clone(), self.pod.clone(), run.container.clone());
        let exited = CancellationToken::new();
        self.exits.insert(name.to_owned(), exited.clone());
        self.expect(async move {
            container.exit = Some(node.runtime.wait_container(&container).await);
            exited.cancel();
            Box::pin(add_last_words(&node, &pod, &mut container)).await;
            Outcome::Exited(container)
        });
        self.probe(name);
    }

    fn probe(&mut self, name: &str) {
        let Some(run) = self.state.run(name).filter(|run| run.is_running() && !run.is_held()) else { return };
        let Some(target) = member(&self.pod, name).filter(Member::has_probes).and_then(|it| self.target(it)) else {
            return;
        };
        let exited = target.exited.clone();
        let prober = Prober { target, ending: self.ending.clone(), outcomes: self.outcomes.clone() };
        let probing = prober.run(run.started, run.ready);
        self.tasks.spawn(async move { exited.run_until_cancelled(probing).await.unwrap_or_default() });
    }

    fn run_hook(&mut self, name: &str, kind: HookKind) {
        let Some(member) = member(&self.pod, name) else { return };
        let Some((hook, target)) = member.hook(kind).cloned().zip(self.target(member)) else { return };
        let pod = full_name(&self.pod);
        self.expect(async move {
            let failure = target.run_hook(kind, &hook, &pod).await;
            Outcome::HookEnded { name: target.container.name, attempt: target.container.attempt, kind, failure }
        });
    }

    fn target(&self, member: Member) -> Option<Target> {
        Some(Target {
            runtime: self.node.runtime.clone(),
            spec: member.spec.clone(),
            container: self.state.run(member.name())?.container.clone(),
            address: self.starter().pod_ip,
            events: self.events(member.name()),
            exited: self.exits.get(member.name())?.clone(),
        })
    }

    fn signal(&mut self, name: &str, signal: Signal) {
        let Some(run) = self.state.run(name) else { return };
        let (runtime, container) = (self.node.runtime.clone(), run.container.clone());
        self.tasks
            .spawn(async move { insist("signal a container", || runtime.signal_container(&container, signal)).await });
    }

    fn discard(&mut self, container: Container) {
        if let Some(Err(error)) = message_file(&self.node, &container).map(|file| file.remove()) {
            tracing::warn!("cannot remove a termination message of pod {}: {error}", self.pod.key());
        }
        let runtime = self.node.runtime.clone();
        self.tasks.spawn(async move { insist("remove a container", || runtime.remove_container(&container)).await });
    }

    fn announce_back_off(&self, name: &str) {
        let events = self.events(name);
        if let Some((failure, _)) = &self.state.slot(name).failure {
            events.normal("BackOff", format!("Back-off pulling image {:?}", failure.image));
            events.warning("Failed", "Error: ImagePullBackOff");
        } else {
            let pod = full_name(&self.pod);
            events.warning("BackOff", format!("Back-off restarting failed container {name} in pod {pod}"));
        }
    }

    /// Runs `work` beside the worker, which hears of its outcome.
    fn expect(&mut self, work: impl Future<Output = Outcome> + Send + 'static) {
        let outcomes = self.outcomes.clone();
        // The worker ends its tasks before it stops listening, so the outcome cannot go unheard.
        self.tasks.spawn(async move { drop(outcomes.send(work.await)) });
    }

    fn starter(&self) -> Starter {
        Starter {
            node: self.node.clone(),
            pod: self.pod.clone(),
            pod_ip: self.state.sandbox.as_ref().and_then(|sandbox| sandbox.ip).unwrap_or(self.node.ip),
            inputs: self.inputs.clone(),
            volumes: self.volumes.provided(),
            ending: self.ending.clone(),
        }
    }

    fn events(&self, container: &str) -> Events {
        Events::of_container(&self.node.recorder, &self.pod, container)
    }

    fn report(&self, last: Option<&Report>) -> Arc<Report> {
        let (pod, state) = (&self.pod, &self.state);
        let observed = Observed { pod, state, node_ip: self.node.ip, runtime_name: self.node.runtime.name() };
        let blank = Default::default();
        let last = last.map(|last| &last.status).or(pod.status.as_ref()).unwrap_or(&blank);
        let status = observed.status(last, Timestamp::now());
        Arc::new(Report { pod: pod.clone(), status, released: state.is_released(), stops: state.stops() })
    }

    fn containers(&self) -> Vec<Container> {
        let slots = self.state.slots.values();
        slots.flat_map(|slot| slot.current.iter().map(|run| &run.container).chain(&slot.previous)).cloned().collect()
    }
}

fn message_file(node: &Node, container: &Container) -> Option<MessageFile> {
    Some(MessageFile::of(&node.pod_folder(&container.pod_uid)?, &container.name, container.attempt))
}

/// Gives a container that has exited its termination message.
async fn add_last_words(node: &Node, pod: &Pod, container: &mut Container) {
    if let Some((file, member)) = message_file(node, container).zip(member(pod, &container.name)) {
        file.add_to(container, member.spec).await;
    }
}

async fn insist<F: Future<Output = anyhow::Result<()>>>(what: &str, attempt: impl Fn() -> F) {
    let mut backoff = INSISTING;
    while let Err(error) = attempt().await {
        tracing::warn!("cannot {what}, and will try again: {error:#}");
        backoff.wait().await;
    }
}
