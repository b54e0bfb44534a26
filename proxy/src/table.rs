//! Who asks for what, what nftables has been told, and the least that it must be told next.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddrV4;

use coracle_api::Key;

use crate::Site;
use crate::conntrack::Destinations;
use crate::layout::{self, Chain, Elements, Scope, TABLE};
use crate::rule::{Balance, Frontend, Protocol, Rule, Rules};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Service(Key),
    Pod(Key),
}

#[derive(Default)]
pub struct Table {
    claimed: BTreeMap<Owner, Vec<Frontend>>,
    claims: BTreeMap<Frontend, BTreeMap<Owner, Rule>>,
    /// Frontends whose claims were touched after the last update.
    touched: BTreeSet<Frontend>,
    installed: BTreeMap<(Frontend, Scope), Installed>,
    /// How many frontends lead to each chain.
    chains: BTreeMap<Chain, usize>,
}

struct Installed {
    chain: Chain,
    slots: Vec<SocketAddrV4>,
}

#[derive(Debug, Default)]
pub struct Update {
    /// One transaction for `nft`, or nothing.
    pub script: String,
    /// The UDP frontends that it changes.
    pub udp: Destinations,
}

impl Table {
    /// Replaces all that `owner` asks for. Returns the frontends that it now shares with another for the first time.
    pub fn set(&mut self, owner: &Owner, rules: Rules) -> Vec<Frontend> {
        let before: BTreeSet<_> = self.claimed.remove(owner).into_iter().flatten().collect();
        for frontend in &before {
            if let Some(claims) = self.claims.get_mut(frontend) {
                claims.remove(owner);
                if claims.is_empty() {
                    self.claims.remove(frontend);
                }
            }
        }
        let is_contested = |frontend: &Frontend| !before.contains(frontend) && self.claims.contains_key(frontend);
        let contested = rules.keys().copied().filter(is_contested).collect();
        self.touched.extend(before.iter().chain(rules.keys()));
        if !rules.is_empty() {
            self.claimed.insert(owner.clone(), rules.keys().copied().collect());
        }
        for (frontend, rule) in rules {
            self.claims.entry(frontend).or_default().insert(owner.clone(), rule);
        }
        contested
    }

    /// Brings nftables up to date from the last update, which must have been applied.
    pub fn changes(&mut self) -> Update {
        let (mut before, mut after, mut udp) = (Elements::new(), Elements::new(), Destinations::new());
        let (mut definitions, mut released) = (String::new(), Vec::new());
        for frontend in std::mem::take(&mut self.touched) {
            let claims = self.claims.get(&frontend).into_iter().flat_map(BTreeMap::values);
            let rule = claims.min_by_key(|rule| rule.precedence);
            let balances = [rule.map(|rule| &rule.balance), rule.and_then(|rule| rule.from_outside.as_ref())];
            for (scope, balance) in [Scope::Any, Scope::Outside].into_iter().zip(balances) {
                let old = self.installed.remove(&(frontend, scope));
                let new = balance.map(|balance| Installed::after(old.as_ref(), scope, balance));
                let slots = [&old, &new].map(|installed| installed.as_ref().map(|installed| &installed.slots));
                if frontend.protocol == Protocol::Udp && matches!(slots, [old, new] if old != new) {
                    udp.insert(frontend, balances.iter().flatten().flat_map(|it| &it.endpoints).copied().collect());
                }
                if let Some(old) = old {
                    before.extend(old.chain.elements(frontend, &old.slots));
                    released.push(old.chain);
                }
                if let Some(new) = new {
                    after.extend(new.chain.elements(frontend, &new.slots));
                    let users = self.chains.entry(new.chain.clone()).or_default();
                    if *users == 0 {
                        definitions += &new.chain.definition();
                    }
                    *users += 1;
                    self.installed.insert((frontend, scope), new);
                }
            }
        }
        let deletions: String = released.into_iter().filter_map(|chain| self.release(&chain)).collect();
        Update { script: [definitions, difference(&before, &after), deletions].concat(), udp }
    }

    /// Brings nftables up to date from any state.
    pub fn everything(&mut self, site: &Site) -> Update {
        self.installed.clear();
        self.chains.clear();
        self.touched.extend(self.claims.keys());
        let Update { script, udp } = self.changes();
        Update { script: layout::foundation(site) + script.as_str(), udp }
    }

    /// Returns the command that deletes the chain, if nothing else uses it.
    fn release(&mut self, chain: &Chain) -> Option<String> {
        let users = self.chains.get_mut(chain)?;
        *users -= 1;
        if *users > 0 {
            return None;
        }
        self.chains.remove(chain);
        Some(format!("delete chain {TABLE} {chain}\n"))
    }
}

impl Installed {
    /// An endpoint keeps its slot if it can, so that one leaving moves at most one other.
    fn after(old: Option<&Self>, scope: Scope, balance: &Balance) -> Self {
        let mut homeless = balance.endpoints.clone();
        let mut slots = vec![None; homeless.len()];
        for (slot, held) in slots.iter_mut().zip(old.into_iter().flat_map(|old| &old.slots)) {
            *slot = homeless.take(held);
        }
        let slots: Vec<_> = slots.into_iter().filter_map(|slot| slot.or_else(|| homeless.pop_first())).collect();
        Self { chain: Chain::new(scope, slots.len(), &balance.manner), slots }
    }
}

/// An element's value cannot be changed, only deleted and added again.
fn difference(before: &Elements, after: &Elements) -> String {
    let gone = before.iter().filter(|(at, value)| after.get(*at) != Some(*value));
    let come = after.iter().filter(|(at, value)| before.get(*at) != Some(*value));
    let deletions = commands("delete", gone.map(|((map, key), _)| (map, key.clone())));
    deletions + commands("add", come.map(|((map, key), value)| (map, format!("{key} : {value}")))).as_str()
}

/// One for each map, which `nft` gets through much sooner than one for each element.
fn commands<'a>(verb: &str, elements: impl Iterator<Item = (&'a String, String)>) -> String {
    let mut by_map = BTreeMap::<_, Vec<_>>::new();
    elements.for_each(|(map, element)| by_map.entry(map).or_default().push(element));
    let lines =
        by_map.iter().map(|(map, elements)| format!("{verb} element {TABLE} {map} {{ {} }}\n", elements.join(", ")));
    lines.collect()
}
