use coracle_api::PodExt;

use super::{Bench, ONE};
use crate::pod::Disruption;

fn disrupt(bench: &mut Bench, longest_grace_seconds: i64) -> String {
    let (reason, message) = ("Evicted".into(), "low".into());
    bench.state.disruption = Some(Disruption { reason, message, longest_grace_seconds, marks_target: true });
    bench.settle()
}

#[test]
fn a_disruption_caps_the_grace_period_and_explains_the_failure() {
    for (own, cap) in [(30, 5), (5, 30)] {
        let mut bench = Bench::started(&format!("terminationGracePeriodSeconds: {own}, {ONE}"));
        assert_eq!(disrupt(&mut bench, cap) + &bench.wait(4), "stop c");
        assert_eq!(bench.pod.phase(), "Running");
        assert_eq!(bench.wait(1), "kill c, release");
        let status = bench.pod.status.clone().unwrap();
        assert_eq!(bench.wait(9), "");
        assert_eq!(bench.pod.status.as_ref(), Some(&status));
        assert_eq!([status.phase, status.reason, status.message].map(Option::unwrap), ["Failed", "Evicted", "low"]);
        assert_eq!(bench.condition("DisruptionTarget").reason.as_deref(), Some("TerminationByKubelet"));
    }
}

#[test]
fn a_disrupted_pod_that_stops_cleanly_succeeds() {
    let mut bench = Bench::started(ONE);
    disrupt(&mut bench, 5);
    assert_eq!(bench.exit("c", 0), "release");
    assert_eq!(bench.condition("DisruptionTarget").status, "True");
    assert_eq!((bench.pod.phase(), &bench.pod.status.as_ref().unwrap().reason), ("Succeeded", &None));
}

#[test]
fn a_disruption_hurries_a_pod_that_is_being_deleted() {
    let mut bench = Bench::started(ONE);
    assert_eq!(bench.delete(60) + &disrupt(&mut bench, 3) + &bench.wait(2), "stop c");
    assert_eq!(bench.wait(1), "kill c, release");
}
