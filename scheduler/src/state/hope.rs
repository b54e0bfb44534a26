//! Which comings and goings of other pods, on whatever node, could help a parked pod.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::filter::{Candidate, Rule};
use crate::pod_affinity::{objecting, wants};
use crate::selection::{Namespaces, Selection};
use crate::tenant::Profile;

/// Replicas have equal hopes, so a change is compared with each hope once however many pods share it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Hope {
    /// That one of these pods comes, which may fill the emptiest domain, or goes.
    Evened(Selection),
    /// That a pod comes which this one wants, or that the last goes and lets this one be the first of its kind.
    Joined(Arc<Profile>),
    /// That one of these pods goes.
    RidOf(Selection),
    /// That a pod goes which shuns this one.
    Tolerated(Arc<Profile>),
}

impl Hope {
    /// For a candidate that nodes objected to under these `rules`.
    pub fn all_of(candidate: &Candidate, rules: BTreeSet<Rule>) -> Vec<Self> {
        let own = &candidate.tenant.profile;
        let under = |rule| match rule {
            Rule::OfNode => Vec::new(),
            Rule::Spread => candidate.hard_spread.iter().map(|it| Self::Evened(it.selection.clone())).collect(),
            Rule::Wants => vec![Self::Joined(own.clone())],
            Rule::Shuns => own.shunned.iter().map(|term| Self::RidOf(term.selection.clone())).collect(),
            Rule::IsShunned => vec![Self::Tolerated(own.clone())],
        };
        rules.into_iter().flat_map(under).collect()
    }

    /// Whether it is raised when a pod on some node changes from `old` to `new`. `None` is no pod.
    pub fn is_raised(&self, old: Option<&Profile>, new: Option<&Profile>, namespaces: &Namespaces) -> bool {
        let bearing = |other: &Profile| match self {
            Self::Evened(selection) | Self::RidOf(selection) => selection.picks(other, namespaces).into(),
            Self::Joined(own) => wants(own, other, namespaces).into(),
            Self::Tolerated(own) => objecting(other, own, namespaces).count(),
        };
        let (before, after) = (old.map_or(0, bearing), new.map_or(0, bearing));
        match self {
            Self::Evened(_) => after != before,
            Self::Joined(own) => after > before || (after < before && wants(own, own, namespaces)),
            Self::RidOf(_) | Self::Tolerated(_) => after < before,
        }
    }

    /// Whether the labels of `namespace` may bear on it.
    pub fn depends_on(&self, namespace: &str) -> bool {
        match self {
            Self::Evened(_) => false,
            Self::Joined(own) => own.wanted.iter().any(|term| term.selection.fixed_namespaces().is_none()),
            Self::RidOf(selection) => selection.fixed_namespaces().is_none(),
            Self::Tolerated(own) => own.namespace == namespace,
        }
    }
}
