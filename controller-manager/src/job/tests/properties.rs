//! What holds however pods end and vanish, and wherever the controller is killed.

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::model::config;
use crate::plan::Cascade;

#[derive(Clone, Debug)]
enum Happening {
    Exit {
        pod: usize,
        code: i32,
        then_deleted: bool,
    },
    /// The controller makes this many of a plan's requests, and is then killed.
    Run(usize),
    Parallelism(i32),
}

fn happening() -> impl Strategy<Value = Happening> {
    let exit = |(pod, code, then_deleted)| Happening::Exit { pod, code, then_deleted };
    prop_oneof![
        3 => (0..4_usize, 0..2, any::<bool>()).prop_map(exit),
        5 => (1..5_usize).prop_map(Happening::Run),
        1 => (1..4).prop_map(Happening::Parallelism),
    ]
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn every_pod_is_counted_once(mode in 0..3, completions in 1..6_i32, happenings in vec(happening(), 0..40)) {
        let mut world = World::unsettled(json!({
            "completions": completions,
            "parallelism": 2,
            "backoffLimit": 1000,
            "completionMode": if mode > 0 { "Indexed" } else { "NonIndexed" },
            "backoffLimitPerIndex": (mode > 1).then_some(1000),
        }));
        let mut failures = 0;
        for happening in happenings {
            world.now += 1000;
            match happening {
                Happening::Exit { pod, code, then_deleted } => {
                    let Some(pod) = world.active().into_iter().filter(|pod| pod.is_tracked()).nth(pod) else { continue };
                    world.model.patch(pod.uid(), world.exit_status(code));
                    failures += code;
                    if then_deleted {
                        world.model.delete(pod.uid(), Cascade::Background);
                    }
                }
                Happening::Run(requests) => {
                    let plan = world.plan();
                    let made = plan.stages.into_iter().flatten().chain(plan.status).take(requests);
                    world.model.apply(Plan::default().then(made));
                    world.streak = Streak::default();
                }
                Happening::Parallelism(pods) => drop(world.model.patch("job", json!({"spec": {"parallelism": pods}}))),
            }
            prop_assert!(world.active().len() <= completions.min(3) as usize);
        }
        for _ in 0..20 {
            world.now += 1000;
            world.settle();
            if !world.active().is_empty() {
                world.exit(0);
            }
        }
        world.assert_complete("CompletionsReached");
        prop_assert_eq!(world.counts(), [0, completions, failures]);
    }
}

#[test]
fn the_list_of_uncounted_pods_is_bounded() {
    let mut world = World::unsettled(json!({"completions": 510}));
    let mut pod = with(json!(crate::job::pod::new(&world.job())), world.exit_status(0));
    for name in 0..510 {
        (pod["metadata"]["name"], pod["metadata"]["uid"]) = (json!(name.to_string()), json!(name.to_string()));
        world.model.objects.push(pod.clone());
    }
    let plan = world.plan();
    world.model.apply(plan);
    assert_eq!(world.job().uncounted()[0].len(), 500);
}
