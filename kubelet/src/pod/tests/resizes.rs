use std::sync::Arc;

use coracle_api::{PodExt, condition};
use k8s_openapi::api::core::v1::ResourceRequirements;

use super::Bench;
use crate::pod::resize::{self, Obstacle};
use crate::pod::state::Outcome;
use crate::runtime::{Container, ProbeKind};

const SIZED: &str = "restartPolicy: OnFailure, containers: [{name: c, resources: {limits: {cpu: '1', memory: 1Gi}}, \
    resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]}]";

fn size(cpu: &str, memory: &str) -> Option<ResourceRequirements> {
    serde_saphyr::from_str(&format!("limits: {{cpu: '{cpu}', memory: '{memory}'}}")).unwrap()
}

impl Bench {
    fn allocate(&mut self, cpu: &str, memory: &str) -> String {
        self.pod.spec.as_mut().unwrap().containers[0].resources = size(cpu, memory);
        self.state.resizes.begin(&self.pod);
        self.settle()
    }

    /// Ends the runtime's call, and returns the reason of the event that follows.
    fn end_resize(&mut self, failure: Option<&str>) -> Option<String> {
        let resources = self.pod.containers()[0].resources.clone();
        let container = Container { resources, ..self.state.run("c").unwrap().container.clone() };
        self.state.apply(&self.pod, Outcome::Resized { container, failure: failure.map(Into::into) }, self.now);
        let news = resize::review(&self.pod, &mut self.state);
        self.settle();
        news.map(|news| news.reason)
    }
}

#[test]
fn a_failed_resize_is_announced_once_and_tried_again_until_it_works() {
    let mut bench = Bench::started(SIZED);
    assert_eq!(bench.allocate("2", "1073741824"), "resize c", "the same amount of memory needs no restart");
    assert_eq!(bench.end_resize(Some("no")).as_deref(), Some("ResizeError"));
    assert_eq!(bench.condition("PodResizeInProgress").reason.as_deref(), Some("Error"));
    assert_eq!(bench.main().resources, size("1", "1Gi"));
    assert_eq!((bench.wait(1), bench.wait(1)), (String::new(), "resize c".into()));
    assert_eq!(bench.end_resize(Some("no")), None);
    assert_eq!(bench.allocate("3", "1Gi"), "resize c", "another size does not wait");
    assert_eq!(bench.end_resize(None).as_deref(), Some("ResizeCompleted"));
    assert_eq!((&bench.main().resources, bench.main().restart_count), (&size("3", "1Gi"), 0));
    assert!(condition::find(bench.pod.conditions(), "PodResizeInProgress").is_none());
}

#[test]
fn a_resize_that_is_stuck_does_not_shield_an_unhealthy_container() {
    let mut bench = Bench::started(SIZED);
    bench.allocate("2", "1Gi");
    assert_eq!(bench.probe("c", ProbeKind::Liveness, false), "stop c");
}

#[test]
fn the_resize_policy_restarts_a_container_whatever_its_exit_code_and_with_no_back_off() {
    let mut bench = Bench::started(SIZED);
    for memory in ["2Gi", "3Gi", "4Gi"] {
        assert_eq!(bench.allocate("1", memory), "stop c");
        assert_eq!(bench.exit("c", 0), "start c");
        assert_eq!(bench.main().resources, size("1", memory));
    }
}

#[test]
fn a_new_kubelet_does_not_take_a_pending_resize_for_allocated() {
    let mut bench = Bench::started(SIZED);
    let obstacle = Obstacle { reason: "Deferred".into(), message: "full".into(), awaited: None };
    assert!(bench.state.resizes.postpone(&bench.pod, obstacle.clone()).is_some());
    bench.settle();
    bench.pod.spec.as_mut().unwrap().containers[0].resources = size("9", "1Gi");
    bench.pod = (*resize::as_reported(&Arc::new(bench.pod.clone()))).clone();
    assert_eq!(bench.pod.containers()[0].resources, size("1", "1Gi"));
    bench.restart(true);
    assert_eq!(bench.state.resizes.postpone(&bench.pod, obstacle), None);
}
