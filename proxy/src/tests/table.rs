//! From rules to transactions.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddrV4;

use coracle_api::Key;
use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::rule::{Balance, Frontend, Manner, Precedence, Protocol, Rule, Rules};
use crate::table::{Owner, Table};

fn owner(number: u16) -> Owner {
    Owner::Service(Key::new("default", number.to_string()))
}

fn frontend(port: u16) -> Frontend {
    Frontend { address: [10, 96, 0, 7].into(), protocol: Protocol::Udp, port }
}

fn rules(port: u16, created: i64, endpoints: impl IntoIterator<Item = u8>) -> Rules {
    let endpoints = endpoints.into_iter().map(|last| SocketAddrV4::new([10, 244, 0, last].into(), 53)).collect();
    [(frontend(port), Rule::new(Precedence::Named { created }, Balance { endpoints, manner: Manner::default() }))]
        .into()
}

#[test]
fn an_update_names_only_what_changed() {
    let mut table = Table::default();
    for number in 1..=1000 {
        table.set(&owner(number), rules(number, 0, 1..=if number == 1 { 9 } else { 10 }));
    }
    table.changes();
    table.set(&owner(7), rules(7, 0, 2..=10));
    table.set(&owner(8), rules(8, 0, 1..=10));
    let update = table.changes();
    let expected = "\
        delete element ip coracle any-endpoints { 10.96.0.7 . udp . 7 . 0, 10.96.0.7 . udp . 7 . 9 }\n\
        delete element ip coracle any-frontends { 10.96.0.7 . udp . 7 }\n\
        add element ip coracle any-endpoints { 10.96.0.7 . udp . 7 . 0 : 10.244.0.10 . 53 }\n\
        add element ip coracle any-frontends { 10.96.0.7 . udp . 7 : goto any-pick-9 }\n";
    assert_eq!(update.script, expected);
    assert_eq!(update.udp.iter().map(|(at, all)| (at.port, all.len())).collect::<Vec<_>>(), [(7, 9)]);
}

#[test]
fn a_contested_frontend_stays_with_the_older_service_until_that_lets_go() {
    let mut table = Table::default();
    assert!(table.set(&owner(2), rules(80, 100, [2])).is_empty());
    table.changes();
    assert_eq!(table.set(&owner(1), rules(80, 200, [1])), [frontend(80)]);
    assert_eq!(table.changes().script, "");
    table.set(&owner(2), Rules::new());
    assert!(table.changes().script.contains(": 10.244.0.1 . 53"));
}

/// As strict as the kernel about what exists and what is in use.
#[derive(Default)]
struct Kernel {
    chains: BTreeSet<String>,
    elements: BTreeMap<(String, String), String>,
}

impl Kernel {
    fn apply(&mut self, script: &str) {
        for line in script.lines() {
            let words: Vec<_> = line.splitn(6, ' ').collect();
            let name = words[4].to_owned();
            let elements = words.get(5).into_iter().flat_map(|list| list.trim_matches(['{', '}', ' ']).split(", "));
            match (words[0], words[1]) {
                ("add", "chain") => assert!(self.chains.insert(name), "{line}"),
                ("add", "rule") => assert!(self.chains.contains(&name), "{line}"),
                ("delete", "chain") => {
                    assert!(!self.elements.values().any(|value| *value == format!("goto {name}")), "{line}");
                    assert!(self.chains.remove(&name), "{line}");
                }
                ("add", _) => elements.map(|element| element.split_once(" : ").unwrap()).for_each(|(key, value)| {
                    assert!(value.strip_prefix("goto ").is_none_or(|chain| self.chains.contains(chain)), "{line}");
                    assert!(self.elements.insert((name.clone(), key.into()), value.into()).is_none(), "{line}");
                }),
                _ => elements.for_each(|key| assert!(self.elements.remove(&(name.clone(), key.into())).is_some())),
            }
        }
    }

    /// All but which endpoint has which slot.
    fn meaning(&self) -> (&BTreeSet<String>, Vec<&(String, String)>, BTreeSet<String>) {
        let frontend = |key: &str| key.split(" . ").take(3).collect::<Vec<_>>().join(" ");
        let values = self.elements.iter().map(|((map, key), value)| format!("{map} {} {value}", frontend(key)));
        (&self.chains, self.elements.keys().collect(), values.collect())
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_run_of_updates_ends_where_a_fresh_start_does(
        steps in vec((0..4_u16, 0..4_u16, btree_set(1..6_u8, 0..5), any::<[bool; 4]>()), 0..30),
    ) {
        let (mut table, mut kernel, mut fresh) = (Table::default(), Kernel::default(), Table::default());
        for (number, port, endpoints, [affinity, outside, masquerade, applied]) in steps {
            let mut asked = if port == 0 { Rules::new() } else { rules(port, 0, endpoints) };
            for rule in asked.values_mut() {
                rule.balance.manner = Manner { affinity: affinity.then_some(5), masquerade, ..Manner::default() };
                rule.from_outside = outside.then(|| rule.balance.clone());
            }
            fresh.set(&owner(number), asked.clone());
            table.set(&owner(number), asked);
            if applied {
                kernel.apply(&table.changes().script);
            }
        }
        kernel.apply(&table.changes().script);
        let mut expected = Kernel::default();
        expected.apply(&fresh.changes().script);
        prop_assert_eq!(kernel.meaning(), expected.meaning());
    }
}
