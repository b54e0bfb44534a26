//! One try at finding a node for one pod: filter, then score, or else look for pods to preempt.

use super::Scheduler;
use super::hope::Hope;
use crate::explanation::{Prospect, Refusal, explain};
use crate::filter::{Candidate, Objection};
use crate::snapshot::Host;
use crate::storage::Needs;
use crate::trial::Attempt;
use crate::{named_nodes, preemption, score};

/// In a large cluster the search stops at this many fitting nodes, and the next goes on from there.
const ENOUGH_NODES: usize = 100;

pub struct Failure {
    pub explanation: String,
    pub prospect: Prospect,
    pub hopes: Vec<Hope>,
}

impl Scheduler {
    pub(super) fn search(&mut self, candidate: &Candidate) -> Result<(String, Needs), Failure> {
        let names = named_nodes::of(candidate.pod());
        let needs = match &names {
            Some(names) if names.is_empty() => Err("pod affinity terms conflict".to_owned()),
            _ => self.storage.needs(candidate.pod(), &self.snapshot),
        };
        let needs = needs.map_err(|reason| {
            let prospect = if candidate.may_preempt() { Prospect::Hopeless(Vec::new()) } else { Prospect::Forbidden };
            self.failure(candidate, &Refusal::Outright(reason), prospect)
        })?;
        let attempt = Attempt::new(candidate, &self.snapshot, &needs);

        // The node where room was made for it comes first, however the others would score.
        let nominated = self.nominated_node(&*candidate.tenant).and_then(|node| self.snapshot.host(node));
        let verdict = nominated.map(|host| attempt.on(host).check());
        if let (Some(host), Some(Ok(()))) = (nominated, &verdict) {
            return Ok((host.name().to_owned(), needs));
        }

        let hosts: Box<dyn Iterator<Item = &Host>> = match names {
            Some(names) => Box::new(names.into_iter().filter_map(|name| self.snapshot.host(name))),
            None => Box::new(self.snapshot.hosts_after(&self.last_searched)),
        };
        let (mut fitting, mut crowded, mut objections) = (Vec::new(), Vec::new(), Vec::new());
        for host in hosts {
            match attempt.on(host).check() {
                Ok(()) => fitting.push(host),
                Err(objection) => {
                    crowded.extend(objection.is_crowding.then_some(host));
                    objections.push(objection);
                }
            }
            if fitting.len() == ENOUGH_NODES {
                self.last_searched = host.name().to_owned();
                break;
            }
        }
        if let Some(host) = score::best(candidate, &fitting, &self.snapshot, &self.defaults) {
            return Ok((host.name().to_owned(), needs));
        }

        let could_serve = matches!(verdict, Some(Err(Objection { is_crowding: true, .. })));
        let prospect = if !candidate.may_preempt() {
            Prospect::Forbidden
        } else if could_serve && self.awaits_victims(&candidate.tenant) {
            Prospect::AwaitsVictims
        } else {
            preemption::plan(&attempt, &crowded, &self.budgets).map_or_else(Prospect::Hopeless, Prospect::Planned)
        };
        Err(self.failure(candidate, &Refusal::ByNode(objections), prospect))
    }

    fn failure(&self, candidate: &Candidate, refusal: &Refusal, prospect: Prospect) -> Failure {
        let mut objections = Vec::new();
        if let Refusal::ByNode(first) = refusal {
            objections.extend(first);
        }
        if let Prospect::Hopeless(despite_preemption) = &prospect {
            objections.extend(despite_preemption);
        }
        let hopes = Hope::all_of(candidate, objections.iter().map(|objection| objection.rule).collect());
        Failure { explanation: explain(refusal, &prospect, self.snapshot.hosts().len()), hopes, prospect }
    }
}
