//! The garbage collector's two promises about order.

use super::lives::Life;
use super::{Finding, Lives};
use crate::commands::chaos::run::history::{History, Policy};
use crate::commands::chaos::run::object::{Kind, Object};

/// No dependent is collected while an owner lives, or after its owners have orphaned it.
pub fn no_dependent_goes_early(history: &History, lives: &Lives) -> Finding {
    let deletions = history.deletions();
    // Scaling down and eviction delete a controller's pods too, and a CronJob deletes its Jobs. Anything else that
    // goes unasked was collected.
    let is_replica =
        |life: &Life| matches!(life.first.kind, Kind::Pod | Kind::Job) && life.first.controller().is_some();
    let mut finding = Finding::default();
    for life in lives.iter().filter(|life| !is_replica(life) && !deletions.contains_key(life.uid())) {
        let owners: Option<Vec<_>> = life.owners().into_iter().map(|uid| lives.get(uid)).collect();
        let (Some(doomed_by), Some(owners @ [first, ..])) = (life.doomed_by(), owners.as_deref()) else { continue };
        finding.examined += 1;

        let orphans_it =
            |owner: &&Life| deletions.get(owner.uid()) == Some(&Policy::Orphan) && life.predates_deletion_of(owner);
        let collected = format!("{} was collected by revision {doomed_by}", life.first);
        if let Some(owner) = owners.iter().find(|owner| owner.intact_until() >= doomed_by) {
            let (owner, until) = (owner.first, owner.intact_until());
            finding.violations.push(format!("{collected}, and its owner {owner} still lived at {until}"));
        } else if owners.iter().all(orphans_it) {
            finding.violations.push(format!("{collected}, though its owner {} was to orphan it", first.first));
        }
    }
    finding
}

/// An owner that is deleted in the foreground outlasts its blocking dependents, at every depth.
pub fn foreground_owners_go_last(history: &History, lives: &Lives) -> Finding {
    let (deletions, dependents) = (history.deletions(), lives.by_owner());
    let waits = |life: &&Life| {
        deletions.get(life.uid()) == Some(&Policy::Foreground)
            || life.versions().any(|object| object.finalizers.iter().any(|name| name == "foregroundDeletion"))
    };
    let mut finding = Finding::default();
    for (root, gone_by) in lives.iter().filter(waits).filter_map(|life| Some((life, life.gone_by?))) {
        let mut owners = vec![root];
        while let Some(owner) = owners.pop() {
            let blocks = |object: &Object| object.owners.iter().any(|it| it.uid == owner.uid() && it.blocking);
            let early = dependents.get(owner.uid()).into_iter().flatten().filter(|it| it.predates_deletion_of(root));
            for (dependent, blocked_at) in early.filter_map(|life| Some((*life, life.last_when(blocks)?))) {
                finding.examined += 1;
                if blocked_at >= gone_by {
                    finding.violations.push(format!(
                        "{} was gone by revision {gone_by}, and {} still blocked it at {blocked_at}",
                        root.first, dependent.first
                    ));
                }
                // The wait is handed down only through a dependent that goes because of this owner.
                if dependent.owners().len() == 1
                    && !deletions.contains_key(dependent.uid())
                    && dependent.uid() != root.uid()
                {
                    owners.push(dependent);
                }
            }
        }
    }
    finding
}
