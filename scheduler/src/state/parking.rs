//! The pods that fit nowhere, filed by what they are waiting for.

use std::collections::BTreeMap;

use super::Turn;
use super::hope::Hope;
use crate::demand::Amounts;
use crate::filter::Candidate;
use crate::multimap::MultiMap;

/// A priority and requests.
pub type Size = (i32, Amounts);

#[derive(Debug, Default)]
pub struct Parking {
    pods: BTreeMap<Turn, Parked>,
    by_size: MultiMap<Size, Turn>,
    by_hope: MultiMap<Hope, Turn>,
    /// Counts the changes to nodes.
    epoch: u64,
    /// Whether some pod was parked before the last of them.
    has_outdated: bool,
}

#[derive(Debug)]
struct Parked {
    candidate: Candidate,
    explanation: String,
    hopes: Vec<Hope>,
    epoch: u64,
}

impl Parking {
    pub fn insert(&mut self, turn: Turn, candidate: Candidate, explanation: String, hopes: Vec<Hope>) {
        self.by_size.insert(size(&candidate), turn);
        hopes.iter().for_each(|hope| self.by_hope.insert(hope.clone(), turn));
        self.pods.insert(turn, Parked { candidate, explanation, hopes, epoch: self.epoch });
    }

    pub fn remove(&mut self, turn: &Turn) -> Option<Candidate> {
        let Parked { candidate, hopes, .. } = self.pods.remove(turn)?;
        self.by_size.remove(&size(&candidate), turn);
        hopes.iter().for_each(|hope| self.by_hope.remove(hope, turn));
        Some(candidate)
    }

    pub fn count(&self) -> usize {
        self.pods.len()
    }

    pub fn explanation(&self, turn: &Turn) -> Option<&str> {
        self.pods.get(turn).map(|parked| parked.explanation.as_str())
    }

    /// It may be replaced only by one of the same size.
    pub fn candidate_mut(&mut self, turn: &Turn) -> Option<&mut Candidate> {
        self.pods.get_mut(turn).map(|parked| &mut parked.candidate)
    }

    pub fn starting_at(&self, turn: Turn) -> impl Iterator<Item = (Turn, &Candidate)> {
        self.pods.range(turn..).map(|(turn, parked)| (*turn, &parked.candidate))
    }

    /// The distinct sizes among the pods from `turn` on.
    pub fn sizes_starting_at(&self, turn: Turn) -> impl Iterator<Item = &Size> {
        self.by_size.iter().filter(move |(_, turns)| turns.last() >= Some(&turn)).map(|(size, _)| size)
    }

    pub fn hoping(&self, is_raised: impl Fn(&Hope) -> bool) -> Vec<Turn> {
        self.by_hope.iter().filter(|(hope, _)| is_raised(hope)).flat_map(|(_, turns)| turns).copied().collect()
    }

    /// Notes that a node has changed, so that no explanation so far can be relied on.
    pub fn outdate(&mut self) {
        self.epoch += 1;
        self.has_outdated = !self.pods.is_empty();
    }

    pub fn has_outdated(&self) -> bool {
        self.has_outdated
    }

    pub fn take_outdated(&mut self) -> Vec<Turn> {
        self.has_outdated = false;
        self.pods.iter().filter(|(_, parked)| parked.epoch < self.epoch).map(|(turn, _)| *turn).collect()
    }
}

fn size(candidate: &Candidate) -> Size {
    (candidate.tenant.priority(), candidate.tenant.demand.requests.clone())
}
