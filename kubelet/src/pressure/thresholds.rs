//! From what a node has left, and for how long that has been so, to its conditions and the need to evict.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::time::Duration;

use coracle_api::quantity::Quantity;
use coracle_api::resources::MEMORY;
use tokio::time::Instant;

use super::Pressure;
use crate::node::STORAGE;

/// Something that can run out. The most urgent comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signal {
    Memory,
    NodeBytes,
    NodeInodes,
    ImageBytes,
    ImageInodes,
}

impl Signal {
    const ALL: [Self; 5] = [Self::Memory, Self::NodeBytes, Self::NodeInodes, Self::ImageBytes, Self::ImageInodes];

    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory.available",
            Self::NodeBytes => "nodefs.available",
            Self::NodeInodes => "nodefs.inodesFree",
            Self::ImageBytes => "imagefs.available",
            Self::ImageInodes => "imagefs.inodesFree",
        }
    }

    /// As messages and requests name it.
    pub fn resource(self) -> &'static str {
        match self {
            Self::Memory => MEMORY,
            Self::NodeBytes | Self::ImageBytes => STORAGE,
            Self::NodeInodes | Self::ImageInodes => "inodes",
        }
    }

    pub fn quantity(self, amount: i64) -> Quantity {
        match self {
            Self::NodeInodes | Self::ImageInodes => Quantity::from_value(amount),
            _ => Quantity::from_bytes(amount),
        }
    }

    fn pressure(self) -> Pressure {
        if self == Self::Memory { Pressure::Memory } else { Pressure::Disk }
    }
}

impl FromStr for Signal {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let unknown = || format!("{name:?} is not one of {}", Self::ALL.map(Self::name).join(", "));
        Self::ALL.into_iter().find(|signal| signal.name() == name).ok_or_else(unknown)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Level {
    Amount(Quantity),
    Percent(f64),
}

impl Level {
    pub fn of(self, capacity: i64) -> i64 {
        match self {
            Self::Amount(amount) => amount.value(),
            Self::Percent(percent) => (capacity as f64 * percent / 100.0) as i64,
        }
    }
}

impl FromStr for Level {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let level = match text.strip_suffix('%') {
            Some(number) => number.parse().ok().filter(|percent| (0.0..=100.0).contains(percent)).map(Self::Percent),
            None => text.parse().ok().filter(|amount: &Quantity| !amount.is_negative()).map(Self::Amount),
        };
        level.ok_or_else(|| format!("{text:?} is neither an amount such as 100Mi nor a share from 0% to 100%"))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Threshold {
    pub signal: Signal,
    pub level: Level,
    /// How long it must be met before a pod is evicted. A hard threshold has none.
    pub grace: Option<Duration>,
    /// How far above `level` evictions go on.
    pub margin: Option<Level>,
}

#[derive(Clone, Copy, Debug)]
pub struct Supply {
    pub available: i64,
    pub capacity: i64,
}

/// A threshold that calls for an eviction now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shortage {
    pub signal: Signal,
    pub is_hard: bool,
    pub threshold: Quantity,
    pub available: Quantity,
}

pub struct Tracker {
    watches: Vec<Watch>,
    transition_period: Duration,
    last_felt: BTreeMap<Pressure, Instant>,
}

struct Watch {
    threshold: Threshold,
    met_since: Option<Instant>,
    is_evicting: bool,
}

impl Tracker {
    pub fn new(mut thresholds: Vec<Threshold>, transition_period: Duration) -> Self {
        thresholds.sort_by_key(|threshold| (threshold.signal, threshold.grace));
        let watches = thresholds.into_iter().map(|threshold| Watch { threshold, met_since: None, is_evicting: false });
        Self { watches: watches.collect(), transition_period, last_felt: BTreeMap::new() }
    }

    pub fn signals(&self) -> BTreeSet<Signal> {
        self.watches.iter().map(|watch| watch.threshold.signal).collect()
    }

    /// The most urgent shortage. A signal that the node has no figure for meets no threshold.
    pub fn observe(&mut self, supplies: &BTreeMap<Signal, Supply>, now: Instant) -> Option<Shortage> {
        let mut shortage = None;
        for watch in &mut self.watches {
            let Threshold { signal, level, grace, margin } = watch.threshold;
            let margin = margin.filter(|_| watch.is_evicting);
            let wanted = |capacity| level.of(capacity).saturating_add(margin.map_or(0, |it| it.of(capacity)));
            let Some(supply) = supplies.get(&signal).filter(|supply| supply.available < wanted(supply.capacity)) else {
                (watch.met_since, watch.is_evicting) = (None, false);
                continue;
            };
            self.last_felt.insert(signal.pressure(), now);
            watch.is_evicting = now - *watch.met_since.get_or_insert(now) >= grace.unwrap_or_default();
            if watch.is_evicting {
                let threshold = match level {
                    Level::Amount(amount) => amount,
                    Level::Percent(_) => signal.quantity(level.of(supply.capacity)),
                };
                let available = signal.quantity(supply.available);
                shortage.get_or_insert(Shortage { signal, is_hard: grace.is_none(), threshold, available });
            }
        }
        self.last_felt.retain(|_, at| *at == now || now - *at < self.transition_period);
        shortage
    }

    /// As of the last observation.
    pub fn conditions(&self) -> BTreeSet<Pressure> {
        self.last_felt.keys().copied().collect()
    }
}
