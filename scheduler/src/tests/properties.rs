//! Random histories, with each decision checked against the `oracle`.

use std::sync::Arc;

use coracle_api::{ObjectExt, PodExt};
use k8s_openapi::api::core::v1::Namespace;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::oracle::{APPS, Machine, NODES, Workload, World, machines, workloads};
use crate::state::{Decision, Scheduler};

#[derive(Clone, Debug)]
enum Step {
    /// That many replicas.
    Create(Workload, usize),
    Remove(Index),
    Terminate(Index),
    Relabel(Index, u8),
    SetNode(u8, Machine),
    RemoveNode(u8),
    LabelNamespace(u8, bool),
}

fn steps() -> impl Strategy<Value = Step> {
    prop_oneof![
        6 => (workloads(), 1_usize..4).prop_map(|(pod, replicas)| Step::Create(pod, replicas)),
        6 => any::<Index>().prop_map(Step::Remove),
        2 => any::<Index>().prop_map(Step::Terminate),
        2 => (any::<Index>(), 0..APPS).prop_map(|(pod, app)| Step::Relabel(pod, app)),
        2 => (0..NODES, machines()).prop_map(|(name, node)| Step::SetNode(name, node)),
        1 => (0..NODES).prop_map(Step::RemoveNode),
        1 => (0_u8..2, any::<bool>()).prop_map(|(name, is_labelled)| Step::LabelNamespace(name, is_labelled)),
    ]
}

/// The scheduler and the model, told the same things.
#[derive(Default)]
struct Run {
    scheduler: Scheduler,
    world: World,
    created: usize,
}

fn id(pod: &Arc<impl ObjectExt>) -> usize {
    pod.name().parse().unwrap()
}

impl Run {
    fn on(nodes: Vec<Machine>) -> Self {
        let mut run = Self::default();
        (0..).zip(nodes).for_each(|(name, node)| run.take(Step::SetNode(name, node)));
        run
    }

    fn take(&mut self, step: Step) {
        let ids = Vec::from_iter(self.world.pods.keys().copied());
        match step {
            Step::Create(pod, replicas) => {
                for _ in 0..replicas {
                    self.created += 1;
                    self.scheduler.set_pod(pod.object(self.created));
                    self.world.pods.insert(self.created, pod.clone());
                }
            }
            Step::Remove(_) | Step::Terminate(_) | Step::Relabel(..) if ids.is_empty() => {}
            Step::Remove(index) => {
                let (id, pod) = self.world.pods.remove_entry(index.get(&ids)).unwrap();
                self.scheduler.remove_pod(&pod.object(id));
            }
            Step::Terminate(index) => self.change(*index.get(&ids), |pod| pod.is_terminating = true),
            Step::Relabel(index, app) => self.change(*index.get(&ids), |pod| pod.app = app),
            Step::SetNode(name, node) => {
                self.scheduler.set_node(node.object(name));
                self.world.nodes.insert(name, node);
            }
            Step::RemoveNode(name) => {
                if let Some(node) = self.world.nodes.remove(&name) {
                    self.scheduler.remove_node(&node.object(name));
                }
            }
            Step::LabelNamespace(name, is_labelled) => {
                let namespace = json!({"metadata": {"labels": {"labelled": is_labelled.to_string()}}});
                let namespace: Namespace = serde_json::from_value(namespace).unwrap();
                self.scheduler.set_namespace(&name.to_string(), Some(&namespace));
                self.world.labelled_namespaces.retain(|other| *other != name);
                self.world.labelled_namespaces.extend(is_labelled.then_some(name));
            }
        }
    }

    fn change(&mut self, id: usize, edit: impl FnOnce(&mut Workload)) {
        let pod = self.world.pods.get_mut(&id).unwrap();
        edit(pod);
        self.scheduler.set_pod(pod.object(id));
    }

    /// Carries out every decision that is due.
    fn settle(&mut self) {
        for _ in 0..10_000 {
            match self.scheduler.decide() {
                Some(Decision::Bind { pod, node }) => {
                    let node = node.parse().unwrap();
                    assert!(self.fits_beside_nominees(id(&pod), node), "{} does not fit on {node}", pod.name());
                    self.change(id(&pod), |pod| pod.node = Some(node));
                }
                Some(Decision::Preempt { pod, node, victims }) => {
                    for victim in victims {
                        assert!(victim.priority() < pod.priority());
                        self.change(id(&victim), |victim| {
                            assert_eq!(victim.node, node.parse().ok());
                            victim.is_terminating = true;
                        });
                    }
                }
                Some(_) => {}
                None => return,
            }
        }
        panic!("the scheduler never comes to rest");
    }

    fn fits_beside_nominees(&self, id: usize, node: u8) -> bool {
        let mut with_nominees = self.world.clone();
        for (other, pod) in with_nominees.pods.iter_mut().filter(|(other, pod)| **other != id && pod.node.is_none()) {
            let is_nominated = self.scheduler.nominated_node(&*pod.object(*other)) == Some(node.to_string().as_str());
            pod.node = (is_nominated && pod.priority >= self.world.pods[&id].priority).then_some(node);
        }
        self.world.fits(id, node) && with_nominees.fits(id, node)
    }
}

fn without(world: &World, is_gone: impl Fn(usize, &Workload) -> bool) -> World {
    let mut world = world.clone();
    world.pods.retain(|id, pod| !is_gone(*id, pod));
    world
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 200, ..ProptestConfig::default() })]

    #[test]
    fn no_binding_breaks_a_hard_rule_and_no_pod_waits_that_would_fit(
        nodes in prop::collection::vec(machines(), 2..5),
        batches in prop::collection::vec(prop::collection::vec(steps(), 1..3), 0..30),
    ) {
        let mut run = Run::on(nodes);
        for batch in batches {
            batch.into_iter().for_each(|step| run.take(step));
            run.settle();
            for (id, _) in run.world.pods.iter().filter(|(_, pod)| pod.node.is_none() && !pod.is_terminating) {
                for node in run.world.nodes.keys().filter(|node| run.world.fits(*id, **node)) {
                    prop_assert!(!run.fits_beside_nominees(*id, *node), "{id} waits, and would fit on {node}");
                }
            }
        }
    }

    #[test]
    fn preemption_happens_just_when_it_helps_and_spares_every_pod_that_it_can(
        nodes in prop::collection::vec(machines(), 3),
        bound in prop::collection::vec((workloads(), 0_u8..3), 6..14),
        mut pod in workloads(),
    ) {
        let mut run = Run::on(nodes);
        for (mut other, node) in bound {
            other.node = Some(node);
            run.take(Step::Create(other, 1));
        }
        pod.priority = 2;
        run.take(Step::Create(pod, 1));
        let (new, world) = (run.created, &run.world);
        let fits_as_it_is = (0..3).any(|node| world.fits(new, node));
        match run.scheduler.decide().unwrap() {
            Decision::Preempt { node, victims, .. } => {
                let (node, victims) = (node.parse().unwrap(), Vec::from_iter(victims.iter().map(id)));
                prop_assert!(!fits_as_it_is && without(world, |id, _| victims.contains(&id)).fits(new, node));
                for spared in &victims {
                    prop_assert!(!without(world, |id, _| victims.contains(&id) && id != *spared).fits(new, node));
                }
            }
            Decision::Unschedulable { .. } => {
                let emptied = |node| without(world, |_, pod| pod.node == Some(node) && pod.priority < 2);
                prop_assert!(!fits_as_it_is && !(0..3).any(|node| emptied(node).fits(new, node)));
            }
            _ => prop_assert!(fits_as_it_is),
        }
    }
}
