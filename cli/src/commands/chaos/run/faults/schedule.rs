//! Which fault comes when: a pure function of the seed and of what the cluster consists of.

use std::collections::HashMap;
use std::time::Duration;

use coracle_apiserver::faults::{Client, Effect, Rule};

use super::{Action, Family};
use crate::cluster::Node;
use crate::commands::chaos::run::AGENT;
use crate::commands::chaos::run::dice::Dice;
use crate::commands::chaos::run::object::Kind;
use crate::container::Service;
use crate::target::Fault;

/// What a victim is given to start again before it is struck anew.
const RESPITE: Duration = Duration::from_secs(1);

pub struct Victims {
    pub components: Vec<String>,
    pub nodes: Vec<Node>,
}

#[derive(Debug, PartialEq)]
pub struct Planned {
    pub at: Duration,
    pub family: Family,
    pub action: Action,
}

/// Faults overlap, but never on one victim.
pub fn schedule(dice: &mut Dice, duration: Duration, families: &[Family], victims: &Victims) -> Vec<Planned> {
    let (mut planned, mut busy_until) = (Vec::new(), HashMap::new());
    let mut at = dice.millis(0..500);
    while at < duration {
        if let Some(&family) = dice.pick(families)
            && let Some((victim, action)) = choose(dice, family, victims)
            && busy_until.get(&victim).is_none_or(|until| *until <= at)
        {
            busy_until.insert(victim, at + action.duration() + RESPITE);
            planned.push(Planned { at, family, action });
        }
        at += dice.millis(200..2500);
    }
    planned
}

/// A fault, and the name of what it occupies. A node and its components count as one.
fn choose(dice: &mut Dice, family: Family, victims: &Victims) -> Option<(String, Action)> {
    let machine = |component: &str| component.rsplit('/').next().unwrap_or(component).to_owned();
    Some(match family {
        Family::Kill => {
            let component = component(dice, victims)?;
            let duration = if dice.chance(0.5) { Duration::ZERO } else { tenths(dice, 1, 30) };
            (machine(&component), Action::Inflict(Fault::Kill { component, duration }))
        }
        Family::Pause => {
            let component = component(dice, victims)?;
            (machine(&component), Action::Inflict(Fault::Pause { component, duration: tenths(dice, 5, 70) }))
        }
        Family::Power => {
            let node = *dice.pick(&victims.nodes)?;
            (node.to_string(), Action::CutPower { node, duration: tenths(dice, 5, 120) })
        }
        Family::Partition => {
            let replicas = victims.components.iter().filter_map(|name| name.parse::<Service>().ok());
            let machines = victims.nodes.iter().copied().map(Service::Node).chain(replicas);
            let machine = *dice.pick(&Vec::from_iter(machines.filter(|machine| machine.can_be_partitioned())))?;
            (machine.to_string(), Action::Inflict(Fault::Partition { machine, duration: tenths(dice, 5, 120) }))
        }
        Family::Api if dice.chance(0.25) => ("apiserver".to_owned(), Action::Break(starved_cache(dice))),
        Family::Api => ("apiserver".to_owned(), Action::Break(rule(dice))),
    })
}

/// Each sort of component is as likely as another, however many nodes or replicas there are.
fn component(dice: &mut Dice, victims: &Victims) -> Option<String> {
    let sort_of =
        |name: &'_ String| name.split('/').next().map(|sort| sort.trim_end_matches(char::is_numeric).to_owned());
    let mut sorts: Vec<_> = victims.components.iter().map(sort_of).collect();
    sorts.sort();
    sorts.dedup();
    let sort = dice.pick(&sorts)?;
    let of_sort: Vec<_> = victims.components.iter().filter(|name| sort_of(name) == *sort).cloned().collect();
    dice.pick(&of_sort).cloned()
}

fn rule(dice: &mut Dice) -> Rule {
    let effects = [
        Effect::Error { code: dice.one_of([429, 500, 503]) },
        Effect::Conflict {},
        Effect::Latency { delay: tenths(dice, 1, 15) },
        Effect::CutWatch {},
        Effect::Gone {},
        Effect::LostReply {},
    ];
    let effect = dice.one_of(effects);
    let client = match dice.number(0..8) {
        0..4 => Some(Client::ControllerManager),
        4 => Some(Client::Scheduler),
        5 => Some(Client::Kubelet(None)),
        6 => Some(Client::Agent(AGENT.to_owned())),
        _ => None,
    };
    // With one kind alone in trouble, a client's caches disagree with each other.
    let kind = Some(dice.one_of(Kind::ALL)).filter(|_| client == Some(Client::ControllerManager) && dice.chance(0.6));
    Rule {
        clients: Vec::from_iter(client),
        kinds: Vec::from_iter(kind.map(|kind| kind.resource().plural.into_owned())),
        probability: dice.one_of([0.3, 0.7, 1.0, 1.0]),
        ..Rule::new(effect, tenths(dice, 10, 40))
    }
}

/// The controllers hear nothing of one kind. It is too rare among random rules, and too telling to leave to them.
fn starved_cache(dice: &mut Dice) -> Rule {
    let kinds = vec![dice.one_of(Kind::ALL).resource().plural.into_owned()];
    Rule { clients: vec![Client::ControllerManager], kinds, ..Rule::new(Effect::CutWatch {}, tenths(dice, 30, 60)) }
}

fn tenths(dice: &mut Dice, least: u64, most: u64) -> Duration {
    Duration::from_millis(100 * dice.number(least..most + 1))
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    fn plan(seed: u64, families: &[Family]) -> Vec<Planned> {
        let components = ["apiserver", "scheduler", "kubelet/node-1"].map(str::to_owned).into();
        let victims = Victims { components, nodes: vec!["node-1".parse().unwrap()] };
        schedule(&mut Dice::new(seed), Duration::from_secs(600), families, &victims)
    }

    #[test]
    fn the_seed_decides_the_faults() {
        let every = Family::value_variants();
        assert_eq!(plan(7, every), plan(7, every));
        assert_ne!(plan(7, every), plan(8, every));
        assert!(every.iter().all(|family| plan(7, every).iter().any(|planned| planned.family == *family)));
    }

    #[test]
    fn only_the_chosen_families_strike() {
        let kills = plan(1, &[Family::Kill]);
        assert!(kills.len() > 100);
        assert!(kills.iter().all(|planned| matches!(planned.action, Action::Inflict(Fault::Kill { .. }))));
    }

    #[test]
    fn replicas_are_cut_off_too_and_a_sole_component_is_not() {
        let victims = Victims { components: ["etcd-1", "balancer"].map(str::to_owned).into(), nodes: Vec::new() };
        let faults = schedule(&mut Dice::new(1), Duration::from_secs(600), &[Family::Partition], &victims);
        assert!(faults.len() > 20 && faults.iter().all(|it| it.action.to_string().starts_with("Partitioned etcd-1")));
    }

    #[test]
    fn a_node_suffers_one_fault_at_a_time() {
        let faults = plan(1, &[Family::Power, Family::Partition]);
        assert!(faults.len() > 20);
        assert!(faults.windows(2).all(|pair| pair[0].at + pair[0].action.duration() < pair[1].at));
    }
}
