//! The flags that say how large a node is, and when it is too full.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, FromArgMatches};
use coracle_api::duration;
use coracle_api::quantity::Quantity;
use coracle_api::resources::{CPU, MEMORY, PODS};

use super::thresholds::{Level, Signal, Threshold};
use crate::node::{Machine, STORAGE};

type Amounts = BTreeMap<String, Quantity>;
type Levels = BTreeMap<Signal, Level>;

#[derive(Clone, Debug, Args)]
pub struct Policy {
    /// What the node has, in place of what the machine has: cpu=4,memory=8Gi,ephemeral-storage=10Gi
    #[arg(long, value_name = "RESOURCE=AMOUNT,...", value_parser = amounts)]
    capacity: Vec<Amounts>,
    /// How many pods the node takes [default: 110]
    #[arg(long, value_name = "N")]
    max_pods: Option<u32>,
    /// What is kept from pods for the operating system
    #[arg(long, value_name = "RESOURCE=AMOUNT,...", value_parser = amounts)]
    system_reserved: Option<Amounts>,
    /// What is kept from pods for the node's own components
    #[arg(long, value_name = "RESOURCE=AMOUNT,...", value_parser = amounts)]
    kube_reserved: Option<Amounts>,
    /// Evict at once below these, such as 'memory.available<200Mi,nodefs.available<10%'
    #[arg(long, value_name = "SIGNAL<LEVEL,...", default_value = "memory.available<100Mi", value_parser = floors)]
    eviction_hard: Levels,
    /// Evict after a grace period below these
    #[arg(long, value_name = "SIGNAL<LEVEL,...", value_parser = floors)]
    eviction_soft: Option<Levels>,
    /// That period for each soft threshold, such as memory.available=1m30s
    #[arg(long, value_name = "SIGNAL=DURATION,...", value_parser = periods)]
    eviction_soft_grace_period: Option<BTreeMap<Signal, Duration>>,
    /// The most that a pod gets to stop in for a soft threshold. Negative leaves it its own grace period
    #[arg(long, value_name = "SECONDS", default_value_t = 0, allow_negative_numbers = true)]
    eviction_max_pod_grace_period: i32,
    /// How far above a threshold evictions go on, once they have begun
    #[arg(long, value_name = "SIGNAL=LEVEL,...", value_parser = margins)]
    eviction_minimum_reclaim: Option<Levels>,
    /// How long a pressure condition outlasts its cause
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration::parse)]
    #[arg(overrides_with = "eviction_pressure_transition_period")]
    pub(super) eviction_pressure_transition_period: Duration,
    /// Remove unused pulled images when their disk is this full. 100 is never
    #[arg(long, value_name = "PERCENT", default_value_t = 85, value_parser = clap::value_parser!(u8).range(..=100))]
    image_gc_high_threshold: u8,
    /// Remove them until it is only this full
    #[arg(long, value_name = "PERCENT", default_value_t = 80, value_parser = clap::value_parser!(u8).range(..=100))]
    image_gc_low_threshold: u8,
    /// Keep an image that was pulled or used this recently
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = duration::parse)]
    pub(super) minimum_image_ttl_duration: Duration,
}

impl Policy {
    /// The policy that these flags give, or what is wrong with them.
    pub fn from_flags<'a>(flags: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        let words = flags.into_iter().map(|(name, value)| format!("--{name}={value}"));
        let matches = Self::flags().no_binary_name(true).try_get_matches_from(words).map_err(|error| {
            let complaint = error.to_string();
            anyhow!("{}", complaint.lines().next().unwrap_or_default().trim_start_matches("error: "))
        })?;
        let policy = Self::from_arg_matches(&matches)?;
        policy.check().map(|()| policy)
    }

    /// A command with these flags and no others.
    pub fn flags() -> clap::Command {
        Self::augment_args(clap::Command::new("kubelet"))
    }

    /// Fails if the flags contradict each other.
    pub(crate) fn check(&self) -> Result<()> {
        let (low, high) = (self.image_gc_low_threshold, self.image_gc_high_threshold);
        ensure!(low < high, "--image-gc-low-threshold ({low}) must be less than --image-gc-high-threshold ({high})");
        self.thresholds().map(drop)
    }

    /// The machine as the flags describe it. Pods are not offered what a hard threshold would evict them for using.
    pub(crate) fn shape(&self, machine: Machine) -> Machine {
        let pods = self.max_pods.map(|pods| (PODS.to_owned(), Quantity::from_value(pods.into())));
        let declared: Vec<_> = pods.into_iter().chain(self.capacity.iter().flat_map(Amounts::clone)).collect();
        let machine = machine.declaring(&declared);
        let floor = |signal, name: &str, capacity| {
            Some((name.to_owned(), Quantity::from_bytes(self.eviction_hard.get(&signal)?.of(capacity))))
        };
        let floors = [
            floor(Signal::Memory, MEMORY, machine.memory_bytes),
            floor(Signal::NodeBytes, STORAGE, machine.storage_bytes),
        ];
        let reserved = self.reserved().map(|(name, amount)| (name.clone(), *amount));
        Machine { withheld: reserved.chain(floors.into_iter().flatten()).collect(), ..machine }
    }

    pub(super) fn thresholds(&self) -> Result<Vec<Threshold>> {
        let threshold = |signal, level, grace| {
            let margin = self.eviction_minimum_reclaim.as_ref().and_then(|margins| margins.get(&signal).copied());
            Threshold { signal, level, grace, margin }
        };
        let mut all = Vec::from_iter(self.eviction_hard.iter().map(|(signal, level)| threshold(*signal, *level, None)));
        for (signal, level) in self.eviction_soft.iter().flatten() {
            let grace = self.eviction_soft_grace_period.as_ref().and_then(|periods| periods.get(signal));
            let grace = grace.with_context(|| {
                format!("the soft threshold {} needs a period in --eviction-soft-grace-period", signal.name())
            })?;
            all.push(threshold(*signal, *level, Some(*grace)));
        }
        Ok(all)
    }

    pub(super) fn reserved_memory(&self) -> i64 {
        let memory = self.reserved().filter(|(name, _)| *name == MEMORY);
        memory.fold(0, |sum, (_, amount)| sum.saturating_add(amount.value()))
    }

    pub(super) fn soft_grace_seconds(&self) -> i64 {
        if self.eviction_max_pod_grace_period < 0 { i64::MAX } else { self.eviction_max_pod_grace_period.into() }
    }

    /// How many bytes of images to remove from a disk, if it is too full.
    pub(super) fn surplus_of_images(&self, available: i64, capacity: i64) -> Option<u64> {
        let free_at = |percent_used: u8| Level::Percent(f64::from(100 - percent_used)).of(capacity);
        let is_too_full = self.image_gc_high_threshold < 100 && available <= free_at(self.image_gc_high_threshold);
        free_at(self.image_gc_low_threshold).saturating_sub(available).try_into().ok().filter(|_| is_too_full)
    }

    fn reserved(&self) -> impl Iterator<Item = (&String, &Quantity)> {
        self.system_reserved.iter().chain(&self.kube_reserved).flatten()
    }
}

/// A list such as `a=1,b=2`, which may be empty.
fn pairs<K: Ord, V>(
    text: &str,
    sign: char,
    pair: impl Fn(&str, &str) -> Result<(K, V), String>,
) -> Result<BTreeMap<K, V>, String> {
    let read = |item: &str| {
        let (key, value) = item.split_once(sign).ok_or_else(|| format!("{item:?} has no {sign:?}"))?;
        pair(key.trim(), value.trim())
    };
    text.split_terminator(',').map(read).collect()
}

fn amounts(text: &str) -> Result<Amounts, String> {
    pairs(text, '=', |name, amount| {
        if ![CPU, MEMORY, STORAGE, PODS].contains(&name) && !name.contains('/') {
            return Err("expected cpu, memory, ephemeral-storage, pods or a name such as example.com/gpu".to_owned());
        }
        match amount.parse::<Quantity>().map_err(|error| error.to_string())? {
            amount if amount.is_negative() => Err("an amount cannot be negative".to_owned()),
            amount => Ok((name.to_owned(), amount)),
        }
    })
}

/// As upstream, 0% and 100% both stand for no threshold.
fn floors(text: &str) -> Result<Levels, String> {
    let mut floors: Levels = pairs(text, '<', |signal, level| Ok((signal.parse()?, level.parse()?)))?;
    floors.retain(|_, level| ![Level::Percent(0.0), Level::Percent(100.0)].contains(level));
    Ok(floors)
}

fn margins(text: &str) -> Result<Levels, String> {
    pairs(text, '=', |signal, level| Ok((signal.parse()?, level.parse()?)))
}

fn periods(text: &str) -> Result<BTreeMap<Signal, Duration>, String> {
    pairs(text, '=', |signal, period| Ok((signal.parse()?, duration::parse(period).map_err(|it| it.to_string())?)))
}
