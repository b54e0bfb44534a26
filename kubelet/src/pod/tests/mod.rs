//! The state machine and the status, driven by hand on a clock of their own.

mod disruptions;
mod hooks;
mod resizes;

use coracle_api::{PodExt, condition, time};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerState, ContainerStatus, Pod, PodCondition};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::admission::Rejection;
use super::member::{enlist_ephemeral, member};
use super::plan::{Step, plan};
use super::recovery::restore;
use super::restart::BackOffs;
use super::run::{Stage, StopCause};
use super::state::{Outcome, PodState};
use super::status::Observed;
use crate::runtime::{Container, Exit, ExitReason, HookKind, PodRecord, ProbeKind, Sandbox};
use crate::start::{FailureReason, StartFailure};

const ONE: &str = "containers: [{name: c, image: i}]";
const LAYERED: &str = "containers: [{name: a}, {name: b}], \
    initContainers: [{name: first, restartPolicy: Always}, {name: init}, {name: second, restartPolicy: Always}]";

/// A node on which every step but a hook is done at once, and the image `absent` cannot be pulled.
struct Bench {
    pod: Pod,
    state: PodState,
    now: Timestamp,
}

impl Bench {
    fn new(spec: &str) -> Self {
        let pod = format!("{{metadata: {{name: p, namespace: ns, uid: u}}, spec: {{{spec}}}}}");
        let state = PodState { back_offs: BackOffs { first: 10, longest: 300 }, ..PodState::default() };
        Self { pod: serde_saphyr::from_str(&pod).unwrap(), state, now: Timestamp::UNIX_EPOCH }
    }

    fn started(spec: &str) -> Self {
        let mut bench = Self::new(spec);
        bench.settle();
        bench
    }

    /// Takes steps until there are none, and lists them.
    fn settle(&mut self) -> String {
        let mut taken = Vec::new();
        while let Some(steps) = Some(plan(&self.pod, &self.state, self.now).steps).filter(|steps| !steps.is_empty()) {
            assert!(taken.len() < 100, "the plan never settles: {taken:?}");
            steps.iter().for_each(|step| self.state.begin(step));
            taken.extend(steps.into_iter().filter_map(|step| self.perform(step)));
        }
        let (node_ip, last) = ([10, 0, 0, 1].into(), self.pod.status.clone().unwrap_or_default());
        let observed = Observed { pod: &self.pod, state: &self.state, node_ip, runtime_name: "test" };
        self.pod.status = Some(observed.status(&last, self.now));
        taken.join(", ")
    }

    fn perform(&mut self, step: Step) -> Option<String> {
        let (outcome, summary) = match step {
            Step::End(_) => return None,
            Step::BackOff { name, .. } => return Some(format!("back off {name}")),
            Step::PostStart { name } => return Some(format!("postStart {name}")),
            Step::Resize { name } => return Some(format!("resize {name}")),
            Step::Stop { name, stop } => {
                return matches!(stop.stage, Stage::PreStop { .. }).then(|| format!("preStop {name}"));
            }
            Step::Signal { name, .. } => return Some(format!("stop {name}")),
            Step::Kill { name } => (self.exited(&name, 137), format!("kill {name}")),
            Step::StopSandbox => (Outcome::SandboxStopped, "release".into()),
            Step::StartSandbox { attempt } => {
                let sandbox = Sandbox { attempt, ready: true, ip: Some([10, 1, 0, 2].into()) };
                (Outcome::SandboxStarted(sandbox), "sandbox".into())
            }
            Step::Start { name, attempt } => (self.start(&name, attempt), format!("start {name}")),
        };
        self.state.apply(&self.pod, outcome, self.now);
        Some(summary)
    }

    fn start(&self, name: &str, attempt: u32) -> Outcome {
        let image = member(&self.pod, name).unwrap().image().to_owned();
        if image == "absent" {
            return Outcome::StartFailed(StartFailure {
                reason: FailureReason::ErrImagePull,
                message: "no".into(),
                image,
            });
        }
        Outcome::Started(Container {
            id: format!("{name}-{attempt}"),
            pod_uid: "u".into(),
            name: name.into(),
            attempt,
            sandbox_attempt: self.state.sandbox_attempt().unwrap(),
            image_name: image.clone(),
            image_id: image.clone(),
            image,
            resources: member(&self.pod, name).unwrap().spec.resources.clone(),
            started_at: self.now,
            user: None,
            stop_signal: String::new(),
            exit: None,
            log_path: None,
        })
    }

    fn exited(&self, name: &str, code: i32) -> Outcome {
        let exit = Exit { code, reason: ExitReason::Exited, message: None, finished_at: self.now };
        Outcome::Exited(Container { exit: Some(exit), ..self.state.run(name).unwrap().container.clone() })
    }

    fn exit(&mut self, name: &str, code: i32) -> String {
        self.state.apply(&self.pod, self.exited(name, code), self.now);
        self.settle()
    }

    fn probe(&mut self, name: &str, kind: ProbeKind, passed: bool) -> String {
        let attempt = self.state.run(name).unwrap().container.attempt;
        self.state.apply(&self.pod, Outcome::Verdict { name: name.into(), attempt, kind, passed }, self.now);
        self.settle()
    }

    fn end_hook(&mut self, name: &str, kind: HookKind, passed: bool) -> String {
        let (attempt, failure) = (self.state.run(name).unwrap().container.attempt, (!passed).then(|| "no".into()));
        self.state.apply(&self.pod, Outcome::HookEnded { name: name.into(), attempt, kind, failure }, self.now);
        self.settle()
    }

    fn wait(&mut self, seconds: i64) -> String {
        self.now = time::after(self.now, seconds);
        self.settle()
    }

    fn delete(&mut self, grace: i64) -> String {
        self.pod.metadata.deletion_timestamp = Some(time::stamp(self.now));
        self.pod.metadata.deletion_grace_period_seconds = Some(grace);
        self.settle()
    }

    fn set_image(&mut self, image: &str) -> String {
        self.pod.spec.as_mut().unwrap().containers[0].image = Some(image.into());
        self.settle()
    }

    /// A new kubelet, on a node that has kept everything or nothing.
    fn restart(&mut self, keeps_records: bool) -> String {
        let mut record = PodRecord::default();
        if keeps_records {
            record.sandbox = self.state.sandbox.clone();
            for slot in self.state.slots.values() {
                record.containers.extend(slot.current.iter().map(|run| &run.container).chain(&slot.previous).cloned());
            }
        }
        self.state = restore(&self.pod, record, self.state.back_offs, self.now).0;
        self.settle()
    }

    fn main(&self) -> &ContainerStatus {
        &self.pod.container_statuses()[0]
    }

    fn condition(&self, type_: &str) -> &PodCondition {
        condition::find(self.pod.conditions(), type_).unwrap()
    }
}

fn reason(state: &Option<ContainerState>) -> &str {
    let state = state.as_ref().unwrap();
    let waiting = state.waiting.as_ref().and_then(|waiting| waiting.reason.as_deref());
    waiting.or(state.terminated.as_ref().and_then(|ended| ended.reason.as_deref())).unwrap_or_default()
}

#[test]
fn containers_start_in_order_and_sidecars_stop_last_in_reverse() {
    let mut bench = Bench::new(LAYERED);
    assert_eq!(bench.settle(), "sandbox, start first, start init");
    assert_eq!((bench.pod.phase(), reason(&bench.main().state)), ("Pending", "PodInitializing"));
    let incomplete = bench.condition("Initialized").message.as_deref();
    assert_eq!(incomplete, Some("containers with incomplete status: [init second]"));
    assert_eq!(bench.exit("init", 0), "start second, start a, start b");
    assert!(bench.pod.is_ready());
    assert_eq!(bench.exit("first", 1), "start first");

    assert_eq!(bench.delete(30), "stop a, stop b");
    assert_eq!(bench.exit("a", 0), "");
    assert_eq!(bench.exit("b", 0), "stop second");
    assert_eq!(bench.exit("second", 1), "stop first");
    assert_eq!(bench.exit("first", 1), "release");
    assert_eq!(bench.pod.phase(), "Succeeded");
}

#[test]
fn crashes_back_off_doubling_to_five_minutes_until_a_long_run() {
    let mut bench = Bench::started(ONE);
    assert_eq!(bench.exit("c", 1), "start c");
    for seconds in [10, 20, 40, 80, 160, 300, 300] {
        assert_eq!(bench.exit("c", 1), "");
        assert_eq!(reason(&bench.main().state), "Error");
        assert_eq!(bench.wait(seconds - 1), "back off c");
        assert_eq!((reason(&bench.main().state), reason(&bench.main().last_state)), ("CrashLoopBackOff", "Error"));
        assert_eq!(bench.wait(1), "start c");
    }
    bench.wait(600);
    assert_eq!(bench.exit("c", 1), "start c");
    assert_eq!((bench.pod.phase(), bench.main().restart_count), ("Running", 9));
}

#[test]
fn a_long_back_off_is_announced_again_and_again() {
    let mut bench = Bench::started(ONE);
    bench.state.back_offs.first = 30;
    bench.exit("c", 1);
    bench.exit("c", 1);
    let steps = [2, 11, 1, 12, 4].map(|seconds| bench.wait(seconds));
    assert_eq!(steps, ["back off c", "", "back off c", "back off c", "start c"]);
}

#[test]
fn an_unhealthy_container_restarts_at_once_until_its_back_off_is_longer_than_its_runs() {
    let mut bench = Bench::started(ONE);
    let mut run_for_30s = || {
        assert_eq!(bench.wait(30) + &bench.probe("c", ProbeKind::Liveness, false), "stop c");
        bench.exit("c", 0)
    };
    // The back-offs are none, none, 10, 20 and 40 seconds.
    assert_eq!([(); 5].map(|()| run_for_30s()), ["start c", "start c", "start c", "start c", ""]);
    assert_eq!([bench.wait(39), bench.wait(1)], ["back off c", "start c"]);
}

#[test]
fn a_run_that_is_replaced_at_once_is_never_reported_as_ended() {
    let mut bench = Bench::started(&format!("restartPolicy: OnFailure, {ONE}"));
    for by_probe in [true, false] {
        let stopped = if by_probe { bench.probe("c", ProbeKind::Liveness, false) } else { bench.set_image("new") };
        assert_eq!(stopped, "stop c");
        bench.state.apply(&bench.pod, bench.exited("c", 0), bench.now);
        let observed =
            Observed { pod: &bench.pod, state: &bench.state, node_ip: [10, 0, 0, 1].into(), runtime_name: "test" };
        let before = bench.pod.status.clone().unwrap();
        assert_eq!(observed.status(&before, bench.now), before);
        assert_eq!(bench.settle(), "start c");
        assert_eq!(reason(&bench.main().last_state), "Completed");
    }
}

#[test]
fn main_containers_are_first_reported_together() {
    let mut bench = Bench::started("containers: [{name: a}]");
    bench.pod = Bench::new("containers: [{name: a}, {name: b}]").pod;
    bench.state.begin(&Step::Start { name: "b".into(), attempt: 0 });
    assert!(bench.state.is_partly_started(&bench.pod));
    bench.state.apply(&bench.pod, bench.start("b", 0), bench.now);
    bench.state.begin(&Step::Start { name: "a".into(), attempt: 1 });
    assert!(!bench.state.is_partly_started(&bench.pod));
}

#[test]
fn a_pod_deleted_while_it_initialises_stays_initialising() {
    let mut bench = Bench::started(&format!("initContainers: [{{name: i}}], {ONE}"));
    assert_eq!([bench.delete(30), bench.exit("i", 0)], ["stop i", "release"]);
    assert_eq!((bench.pod.phase(), reason(&bench.main().state)), ("Failed", "PodInitializing"));
}

#[test]
fn the_longest_back_off_caps_even_the_first() {
    let mut bench = Bench::started(ONE);
    bench.state.back_offs.longest = 1;
    assert_eq!(bench.exit("c", 1), "start c");
    assert_eq!([bench.exit("c", 1), bench.wait(1)], ["", "start c"]);
}

#[test]
fn the_restart_policy_decides_what_an_exit_means() {
    let on_42 =
        "restartPolicy: Never, restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [42]}}]";
    for (pods, containers, code, phase) in [
        ("Always", "", 0, "Running"),
        ("OnFailure", "", 1, "Running"),
        ("OnFailure", "", 0, "Succeeded"),
        ("Never", "", 1, "Failed"),
        ("Always", on_42, 42, "Running"),
        ("Always", on_42, 1, "Failed"),
    ] {
        let mut bench = Bench::started(&format!("restartPolicy: {pods}, containers: [{{name: c, {containers}}}]"));
        assert_eq!(bench.exit("c", code), if phase == "Running" { "start c" } else { "release" });
        assert_eq!(bench.pod.phase(), phase);
    }
}

#[test]
fn an_init_container_that_fails_for_good_fails_the_pod() {
    let mut bench = Bench::started(&format!("restartPolicy: Never, {LAYERED}"));
    assert_eq!(bench.exit("init", 1), "stop first");
    assert_eq!(bench.exit("first", 0), "release");
    assert_eq!((bench.pod.phase(), reason(&bench.main().state)), ("Failed", "PodInitializing"));
}

#[test]
fn a_second_delete_shortens_the_grace_period() {
    let mut bench = Bench::started(ONE);
    assert_eq!(bench.delete(30), "stop c");
    assert_eq!(bench.wait(10), "");
    assert_eq!(bench.delete(5) + &bench.wait(4), "");
    assert_eq!(bench.wait(1), "kill c, release");
    assert_eq!(bench.pod.phase(), "Failed");
}

#[test]
fn a_forced_deletion_leaves_two_seconds() {
    let mut bench = Bench::started(ONE);
    bench.state.removed = true;
    assert_eq!(bench.settle() + &bench.wait(1), "stop c");
    assert_eq!(bench.wait(1), "kill c, release");
}

#[test]
fn failing_liveness_restarts_after_the_probes_own_grace_period() {
    let probes = "startupProbe: {}, readinessProbe: {}, livenessProbe: {terminationGracePeriodSeconds: 5}";
    let mut bench = Bench::started(&format!("containers: [{{name: c, {probes}}}]"));
    assert_eq!(bench.main().started, Some(false));
    bench.probe("c", ProbeKind::Startup, true);
    assert_eq!((bench.main().started, bench.pod.is_ready()), (Some(true), false));
    bench.probe("c", ProbeKind::Readiness, true);
    assert_eq!(bench.restart(true), "");
    assert!(bench.pod.is_ready());
    assert_eq!(bench.probe("c", ProbeKind::Liveness, false) + &bench.wait(4), "stop c");
    assert_eq!(bench.wait(1), "kill c, start c");
    assert!(!bench.pod.is_ready());
    assert_eq!(bench.state.stops()[0].text, "c got TERM, outlasted its grace period and got KILL");
}

#[test]
fn a_kill_promises_a_restart_only_if_the_policy_allows_one() {
    for (spec, expected) in [
        (ONE.to_owned(), "Container c failed liveness probe, will be restarted"),
        ("restartPolicy: Never, containers: [{name: c}, {name: d}]".into(), "Container c failed liveness probe"),
        (format!("restartPolicy: Never, {ONE}"), "Stopping container c"),
        (
            "containers: [{name: d}], initContainers: [{name: c, restartPolicy: Always}]".into(),
            "Init container c failed liveness probe",
        ),
    ] {
        let bench = Bench::started(&spec);
        assert_eq!(StopCause::Unhealthy(ProbeKind::Liveness).message(&bench.pod, &bench.state, "c"), expected);
    }
}

#[test]
fn a_start_error_shows_as_such_until_it_is_a_back_off() {
    let mut bench = Bench::started(ONE);
    bench.exit("c", 1);
    let exit = Exit { code: 128, reason: ExitReason::StartError, message: Some("no".into()), finished_at: bench.now };
    let container = Container { exit: Some(exit), ..bench.state.run("c").unwrap().container.clone() };
    bench.state.apply(&bench.pod, Outcome::Exited(container), bench.now);
    bench.settle();
    assert_eq!((reason(&bench.main().state), reason(&bench.main().last_state)), ("RunContainerError", "StartError"));
    bench.wait(2);
    assert_eq!(reason(&bench.main().state), "CrashLoopBackOff");
}

#[test]
fn a_readiness_gate_holds_back_ready_alone() {
    let mut bench = Bench::started(&format!("readinessGates: [{{conditionType: gate}}], {ONE}"));
    assert_eq!(bench.condition("Ready").reason.as_deref(), Some("ReadinessGatesNotReady"));
    assert_eq!(bench.condition("ContainersReady").status, "True");
    let open = PodCondition { type_: "gate".into(), status: "True".into(), ..PodCondition::default() };
    bench.pod.status.as_mut().unwrap().conditions.as_mut().unwrap().push(open.clone());
    bench.settle();
    assert!(bench.pod.is_ready() && *bench.condition("gate") == open);
}

#[test]
fn a_failed_pull_backs_off_but_a_new_image_is_tried_at_once() {
    let mut bench = Bench::started("containers: [{name: c, image: absent}]");
    assert_eq!(reason(&bench.main().state), "ErrImagePull");
    assert_eq!(bench.wait(9), "back off c");
    assert_eq!(reason(&bench.main().state), "ImagePullBackOff");
    assert_eq!(bench.wait(1), "start c");
    assert_eq!(bench.wait(19), "back off c");
    assert_eq!(bench.set_image("one"), "start c");
    assert_eq!(bench.set_image("two"), "stop c");
    assert_eq!(bench.exit("c", 0), "start c");
    assert_eq!((bench.main().image.as_str(), bench.main().restart_count), ("two", 1));
}

#[test]
fn the_active_deadline_fails_even_a_pod_that_stops_cleanly() {
    let mut bench = Bench::started(&format!("activeDeadlineSeconds: 7, {ONE}"));
    assert_eq!(plan(&bench.pod, &bench.state, bench.now).wake_at, Some(time::after(bench.now, 7)));
    assert_eq!(bench.wait(7), "stop c");
    bench.exit("c", 0);
    assert_eq!(bench.pod.phase(), "Failed");
    assert_eq!(bench.pod.status.unwrap().reason.as_deref(), Some("DeadlineExceeded"));
}

#[test]
fn a_restarted_kubelet_changes_nothing_and_a_power_cut_repeats_initialisation() {
    let mut bench = Bench::started(LAYERED);
    bench.exit("init", 0);
    bench.exit("a", 1);
    let before = bench.pod.status.clone();
    assert_eq!(bench.wait(60) + &bench.restart(true), "");
    assert_eq!(bench.pod.status, before);

    assert_eq!(bench.restart(false), "sandbox, start first, start init");
    assert_eq!(bench.exit("init", 0), "start second, start a, start b");
    assert_eq!((bench.main().restart_count, reason(&bench.main().last_state)), (2, "Unknown"));
}

#[test]
fn a_rejected_pod_fails_with_no_containers_and_stays_so() {
    let mut bench = Bench::new(LAYERED);
    bench.state.rejection = Some(Rejection { reason: "OutOfcpu".into(), message: "full".into() });
    assert_eq!(bench.settle() + &bench.restart(false), "");
    let status = bench.pod.status.unwrap();
    let summary = [status.phase, status.reason, status.message].map(Option::unwrap);
    assert_eq!(summary, ["Failed", "OutOfcpu", "Pod was rejected: full"]);
    assert_eq!((status.init_container_statuses, status.container_statuses), (None, None));
}

#[test]
fn a_pods_containers_share_the_room_for_termination_messages() {
    let mut bench = Bench::started(&format!("restartPolicy: Never, {LAYERED}"));
    let Outcome::Exited(mut container) = bench.exited("init", 1) else { unreachable!() };
    container.exit.as_mut().unwrap().message = Some("é".repeat(2000));
    bench.state.apply(&bench.pod, Outcome::Exited(container), bench.now);
    bench.settle();
    let ended = bench.pod.init_container_statuses()[1].state.clone().unwrap().terminated.unwrap();
    assert_eq!(ended.message.unwrap(), "é".repeat((12 << 10) / 5 / 2));
}

#[test]
fn an_ephemeral_container_runs_once_and_has_no_bearing_on_the_others() {
    let mut bench = Bench::new(&format!("ephemeralContainers: [{{name: brief}}, {{name: long}}], {LAYERED}"));
    bench.pod = Pod::clone(&enlist_ephemeral(&bench.pod.into()));
    assert_eq!(bench.settle(), "sandbox, start first, start init, start brief, start long");
    assert_eq!(bench.exit("brief", 1) + &bench.restart(true), "");
    assert_eq!(bench.exit("init", 0), "start second, start a, start b");
    assert!(bench.pod.is_ready() && bench.pod.container_statuses().len() == 2);
    let ephemeral = bench.pod.status.clone().unwrap().ephemeral_container_statuses.unwrap();
    assert_eq!(Vec::from_iter(ephemeral.iter().map(|status| reason(&status.state))), ["Error", ""]);
    assert!(ephemeral.iter().all(|status| status.started.is_none() && !status.ready));
    assert_eq!(bench.delete(30), "stop a, stop b, stop long");
    assert_eq!(bench.exit("a", 0) + &bench.exit("b", 0), "stop second");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn counts_never_fall_final_phases_stay_and_a_deleted_pod_ends(
        policy in prop::sample::select(&["Always", "OnFailure", "Never"][..]),
        history in prop::collection::vec((0..12, any::<prop::sample::Index>()), 0..40),
    ) {
        let mut bench = Bench::started(&format!("restartPolicy: {policy}, {LAYERED}"));
        for (happening, pick) in history {
            let before = bench.pod.clone();
            let running: Vec<_> = bench.state.running().map(|run| run.container.name.clone()).collect();
            let steps = match (happening, running.is_empty()) {
                (0..=3, false) => bench.exit(pick.get::<String>(&running), 0),
                (4..=5, false) => bench.exit(pick.get::<String>(&running), 1),
                (6, false) => bench.probe(pick.get::<String>(&running), ProbeKind::Liveness, false),
                (7 | 8, _) => bench.restart(happening == 7),
                _ => bench.wait(15),
            };
            prop_assert!(bench.main().restart_count >= before.container_statuses()[0].restart_count);
            prop_assert!(!before.is_finished() || (bench.pod.phase() == before.phase() && !steps.contains("start")));
        }
        let steps = bench.delete(5) + &bench.wait(5) + &bench.wait(2);
        prop_assert!(!steps.contains("start") && bench.state.is_released() && bench.pod.is_finished());
    }
}
