//! What holds whatever the load does.

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::model::config;

/// Seconds that pass, then the length of the queue, of which each pod should have 1.
fn loads() -> impl Strategy<Value = Vec<(i64, i64)>> {
    vec((1..40_i64, 0..60_i64), 1..40)
}

/// Each look's time, the queue's length, and the replica count before and after.
fn follow(replicas: i32, spec: Value, loads: &[(i64, i64)]) -> Vec<(i64, i64, i32, i32)> {
    let mut world = World::new(replicas, with(spec, json!({"metrics": [queue("averageValue", "1")]})));
    let look = |&(seconds, length): &(i64, i64)| {
        world.after(seconds).queue = Ok(length * 1000);
        (world.now, length, world.replicas, world.look())
    };
    loads.iter().map(look).collect()
}

fn extreme() -> impl Strategy<Value = i64> {
    prop_oneof![Just(i64::MIN), Just(i64::MAX), Just(0), any::<i64>(), 0..500_i64]
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_bounds_hold_whatever_the_metrics_say(
        (fewest, room, replicas) in (1..5, prop_oneof![0..9, Just(i32::MAX - 5)], 1..9),
        (step, has_behavior) in (prop_oneof![1..200, Just(i32::MAX)], any::<bool>()),
        looks in vec((vec(proptest::option::of(extreme()), 0..4), extreme()), 1..8),
    ) {
        let rules = json!({"policies": [policy("Percent", step, 60), policy("Pods", step, 30)]});
        let spec = if has_behavior { behavior(json!({"scaleUp": rules, "scaleDown": rules})) } else { json!({}) };
        let metrics = [cpu(step), queue("value", "1m"), queue("averageValue", "9E")];
        let bounds = json!({"minReplicas": fewest, "maxReplicas": fewest + room, "metrics": metrics});
        let mut world = World::eager(replicas, with(spec, bounds));
        for (usages, length) in looks {
            (world.pods, world.samples, world.queue) = (Vec::new(), HashMap::new(), Ok(length));
            for millis in usages {
                world.add(1, millis, json!({}));
            }
            prop_assert!((fewest..=fewest + room).contains(&world.after(15).look()));
        }
    }

    #[test]
    fn it_never_falls_below_what_the_last_five_minutes_needed(replicas in 1..30, has_behavior: bool, loads in loads()) {
        let looks = follow(replicas, if has_behavior { behavior(json!({})) } else { json!({}) }, &loads);
        for &(now, _, _, after) in looks.iter().filter(|(.., before, after)| after < before) {
            prop_assert!(now - looks[0].0 >= 300);
            for (_, length, ..) in looks.iter().filter(|(then, ..)| (now - 299..=now).contains(then)) {
                prop_assert!(*length as f64 <= f64::from(after) * 1.1 + 1e-9);
            }
        }
    }

    #[test]
    fn no_step_goes_further_than_a_policy_allows_from_the_start_of_its_period(
        replicas in 1..30, pods in 1..6, period in 1..120, loads in loads(),
    ) {
        let rules = json!({"stabilizationWindowSeconds": 0, "policies": [policy("Pods", pods, period)]});
        let looks = follow(replicas, behavior(json!({"scaleUp": rules, "scaleDown": rules})), &loads);
        for &(now, _, before, after) in &looks {
            let (_, _, at_start, _) = looks.iter().find(|(then, ..)| now - then < period.into()).unwrap();
            prop_assert!((after - at_start) * (after - before).signum() <= pods);
        }
    }

    #[test]
    fn a_steady_load_settles_near_its_target_and_then_nothing_is_written(replicas in 1..20, load in 0..1500_i64) {
        let mut world = World::new(replicas, json!({}));
        let mut look = || {
            let each = load / i64::from(world.replicas);
            world.after(100).using(each).look();
            (each, world.status(), world.events.len())
        };
        let looks: Vec<_> = (0..24).map(|_| look()).collect();
        let (each, _, events) = looks[23];
        prop_assert_eq!(&looks[22], &looks[23]);
        prop_assert!(events == 0 && each <= 55 && (each >= 25 || world.replicas == 1));
    }
}
