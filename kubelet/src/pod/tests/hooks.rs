//! What `postStart` and `preStop` do to the order and the timing of the other steps.

use coracle_api::PodExt;

use super::{Bench, reason};
use crate::runtime::HookKind::{PostStart, PreStop};
use crate::runtime::ProbeKind;

const POST_START: &str = "lifecycle: {postStart: {}}";
const PRE_STOP: &str = "lifecycle: {preStop: {}}";

#[test]
fn post_start_holds_back_running_and_the_next_container() {
    let sidecar = format!("initContainers: [{{name: s, restartPolicy: Always, {POST_START}}}]");
    let mut bench = Bench::new(&format!("{sidecar}, containers: [{{name: a, {POST_START}}}, {{name: b}}]"));
    assert_eq!(bench.settle(), "sandbox, start s, postStart s");
    assert_eq!(bench.condition("Initialized").status, "False");
    assert_eq!(bench.end_hook("s", PostStart, true) + &bench.wait(600), "start a, postStart a");
    assert_eq!((bench.pod.phase(), reason(&bench.main().state)), ("Pending", "PodInitializing"));
    assert_eq!(bench.end_hook("a", PostStart, true), "start b");
    assert!(bench.pod.is_ready());
}

#[test]
fn a_failed_post_start_stops_the_container_and_shows_until_one_passes() {
    let mut bench = Bench::started("containers: [{name: c, lifecycle: {postStart: {}, preStop: {}}}]");
    assert_eq!(bench.end_hook("c", PostStart, false), "preStop c");
    assert_eq!(bench.end_hook("c", PreStop, true) + &bench.wait(29), "stop c");
    assert_eq!((bench.pod.phase(), reason(&bench.main().state)), ("Pending", "ContainerCreating"));
    assert_eq!(bench.wait(1), "kill c, start c, postStart c");
    assert_eq!((reason(&bench.main().state), reason(&bench.main().last_state)), ("PostStartHookError", "Error"));
    assert_eq!(bench.main().restart_count, 0);
    bench.end_hook("c", PostStart, true);
    assert_eq!((bench.pod.is_ready(), bench.main().restart_count), (true, 1));
}

#[test]
fn a_failed_post_start_is_final_for_a_pod_that_never_restarts() {
    let mut bench = Bench::started(&format!("restartPolicy: Never, containers: [{{name: c, {POST_START}}}]"));
    assert_eq!([bench.end_hook("c", PostStart, false), bench.exit("c", 143)], ["stop c", "release"]);
    assert_eq!((bench.pod.phase(), reason(&bench.main().state)), ("Failed", "Error"));
}

#[test]
fn a_post_start_that_hangs_holds_up_no_deletion() {
    let mut bench = Bench::started(&format!("containers: [{{name: c, {POST_START}}}]"));
    assert_eq!([bench.delete(5), bench.wait(5)], ["stop c", "kill c, release"]);
}

#[test]
fn pre_stop_spends_the_grace_period_with_one_extension() {
    // The grace period and the hook's length, then the seconds at which the stop signal and KILL come.
    for (grace, hook, signal, kill) in
        [(10, 3, 3, 10), (10, 9, 9, 11), (10, 11, 10, 12), (10, 99, 10, 12), (0, 99, 1, 3)]
    {
        for by_probe in [false, true].into_iter().filter(|by_probe| grace > 0 || !by_probe) {
            let probe = format!("livenessProbe: {{terminationGracePeriodSeconds: {grace}}}");
            let mut bench = Bench::started(&format!("containers: [{{name: c, {probe}, {PRE_STOP}}}]"));
            let first = if by_probe { bench.probe("c", ProbeKind::Liveness, false) } else { bench.delete(grace) };
            assert_eq!(first, "preStop c");
            for second in 1..=kill {
                let mut steps = bench.wait(1);
                if second == hook {
                    steps += &bench.end_hook("c", PreStop, false);
                }
                let expected = (second == signal, second == kill);
                assert_eq!((steps == "stop c", steps.starts_with("kill c")), expected, "{second}s of {grace}: {steps}");
            }
        }
    }
}

#[test]
fn a_second_delete_cuts_pre_stop_short() {
    let mut bench = Bench::started(&format!("containers: [{{name: c, {PRE_STOP}}}]"));
    assert_eq!(bench.delete(600) + &bench.wait(10) + &bench.delete(3) + &bench.wait(2), "preStop c");
    assert_eq!([bench.wait(1), bench.wait(1), bench.wait(1)], ["stop c", "", "kill c, release"]);
}

#[test]
fn a_sidecars_pre_stop_runs_at_once_but_its_signal_waits() {
    let sidecar = format!("initContainers: [{{name: s, restartPolicy: Always, {PRE_STOP}}}]");
    let mut bench = Bench::started(&format!("{sidecar}, containers: [{{name: c, {PRE_STOP}}}]"));
    assert_eq!(bench.delete(30), "preStop c, preStop s");
    assert_eq!(bench.end_hook("s", PreStop, true), "");
    assert_eq!([bench.end_hook("c", PreStop, true), bench.exit("c", 0)], ["stop c", "stop s"]);
}
