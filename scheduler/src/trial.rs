//! Runs every filter for one pod on one node, as the node is or as it would be with some pods added or removed.

use std::borrow::Cow;

use coracle_api::ObjectExt;

use crate::demand::Load;
use crate::filter::{self, Candidate, Objection};
use crate::pod_affinity::{Company, Shift};
use crate::snapshot::{Host, Snapshot};
use crate::spread::Skews;
use crate::storage::Needs;
use crate::tenant::Tenant;

/// What is worked out once for a pod, and then serves for every node.
pub struct Attempt<'a> {
    pub candidate: &'a Candidate,
    pub snapshot: &'a Snapshot,
    needs: &'a Needs,
    neighbours: Option<(Skews<'a>, Company<'a>)>,
}

impl<'a> Attempt<'a> {
    pub fn new(candidate: &'a Candidate, snapshot: &'a Snapshot, needs: &'a Needs) -> Self {
        let neighbours = (Skews::new(candidate, snapshot), Company::new(&candidate.tenant.profile, snapshot));
        Self { candidate, snapshot, needs, neighbours: Some(neighbours) }
    }

    /// Leaves out spreading and affinity between pods, and so costs nothing to set up.
    pub fn without_neighbours(candidate: &'a Candidate, snapshot: &'a Snapshot, needs: &'a Needs) -> Self {
        Self { candidate, snapshot, needs, neighbours: None }
    }

    pub fn on(&'a self, host: &'a Host) -> Trial<'a> {
        Trial {
            attempt: self,
            host,
            load: Cow::Borrowed(&host.load),
            rivals: 0,
            spread: vec![0; self.candidate.hard_spread.len()],
            company: Shift::default(),
        }
    }
}

#[derive(Clone)]
pub struct Trial<'a> {
    attempt: &'a Attempt<'a>,
    host: &'a Host,
    load: Cow<'a, Load>,
    /// This and the rest are differences from the snapshot.
    rivals: i64,
    spread: Vec<i64>,
    company: Shift,
}

impl Trial<'_> {
    /// Supposes that `tenant` joins the node or, with `times` -1, leaves it.
    pub fn suppose(&mut self, tenant: &Tenant, times: i64) {
        self.load.to_mut().count(&tenant.demand, times);
        self.rivals += times * self.attempt.needs.rivalry_with(&tenant.demand);
        if let Some((skews, company)) = &self.attempt.neighbours {
            skews.shift(&mut self.spread, &self.host.node, &tenant.profile, times);
            company.shift(&mut self.company, &self.host.node, &tenant.profile, times);
        }
    }

    /// The pod must leave room for the node's nominees, except those it outranks. It must also fit without them, since
    /// they may end up elsewhere.
    pub fn check(&self) -> Result<(), Objection> {
        let own = &self.attempt.candidate.tenant;
        let nominees = self.attempt.snapshot.nominees.on(self.host.name());
        let mut with_nominees = None;
        for nominee in nominees.filter(|nominee| nominee.priority() >= own.priority() && nominee.uid() != own.uid()) {
            with_nominees.get_or_insert_with(|| self.clone()).suppose(nominee, 1);
        }
        with_nominees.iter().chain([self]).try_for_each(|trial| trial.run_filters())
    }

    fn run_filters(&self) -> Result<(), Objection> {
        let node = &self.host.node;
        filter::check(self.attempt.candidate, self.host, &self.load)?;
        self.attempt.needs.check(node, self.rivals)?;
        let Some((skews, company)) = &self.attempt.neighbours else { return Ok(()) };
        skews.check(node, &self.spread)?;
        company.check(node, self.company)
    }
}
