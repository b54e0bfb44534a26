//! An object that is stuck Terminating: which finalizer holds it, who should remove that, and what they wait for.

use std::sync::Arc;

use coracle_api::storage::{self, CLAIM_PROTECTION, FOLDER_FINALIZER, VOLUME_PROTECTION, VolumeExt};
use coracle_api::{Key, ObjectExt};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use serde_json::json;

use super::{component, dependents, follow, is_being_examined, pod};
use crate::explain::Subject;
use crate::explain::why::answer::{Cause, Code, Finding};
use crate::explain::why::facts::{Facts, called, named, subject_of};
use crate::explain::why::fix::Fix;
use crate::explain::why::template::{self, Template};
use crate::explain::why::words;
use crate::output::shell_word;

pub fn examine(facts: &Facts, subject: &Subject, object: &dyn ObjectExt) -> Finding {
    let deletion = Deletion { facts, subject, object };
    // Last first, so that removing one does not move those whose commands are still to be run.
    let causes = object.finalizers().iter().enumerate().rev().map(|(index, name)| deletion.held_by(index, name));
    let mut causes: Vec<_> = causes.collect();
    if let Some(first) = causes.first_mut() {
        first.details.splice(0..0, deletion.history());
    }
    Finding::unless(causes, "It is being deleted, and nothing holds it.")
}

struct Deletion<'a> {
    facts: &'a Facts<'a>,
    subject: &'a Subject,
    object: &'a dyn ObjectExt,
}

impl Deletion<'_> {
    fn history(&self) -> Option<String> {
        let (facts, metadata) = (self.facts, self.object.object_meta());
        let grace = metadata.deletion_grace_period_seconds.unwrap_or(0);
        let asked = coracle_api::time::after(metadata.deletion_timestamp.as_ref()?.0, grace.saturating_neg());
        let owner = self.object.controller().and_then(|it| template::resolve(facts, self.object.namespace(), it));
        let along =
            owner.filter(|owner| !is_being_examined(facts, owner)).and_then(|owner| match facts.metadata(&owner)? {
                None => Some(format!(" Its owner, {owner}, is gone.")),
                Some(found) => found.is_terminating().then(|| format!(" Its owner, {owner}, is being deleted too.")),
            });
        Some(format!("Its deletion was asked for {} ago.{}", facts.age(asked), along.unwrap_or_default()))
    }

    fn held_by(&self, index: usize, finalizer: &str) -> Cause {
        let (waiting, remover) = match finalizer {
            "foregroundDeletion" => (self.dependents(index), "The garbage collector"),
            "orphan" => (None, "The garbage collector"),
            CLAIM_PROTECTION => (self.users_of_claim(), "The controller-manager"),
            VOLUME_PROTECTION => (self.claim_of_volume(), "The controller-manager"),
            "batch.kubernetes.io/job-tracking" => (None, "The Job controller"),
            "customresourcecleanup.apiextensions.k8s.io" => match self.instances() {
                Some(cause) => return cause,
                None => return self.held(finalizer).detail("The apiserver removes it when the kind has no objects."),
            },
            FOLDER_FINALIZER => return self.folder(),
            _ => return self.foreign(index, finalizer),
        };
        waiting.unwrap_or_else(|| {
            let detail = format!("{remover} should remove it, and has not yet.");
            self.held(finalizer).detail(detail).because(component::controller_manager(self.facts))
        })
    }

    fn held(&self, finalizer: &str) -> Cause {
        let message = format!("It is being deleted, but the finalizer {finalizer} holds it.");
        Cause::new(Code::HeldByFinalizer, self.subject, message)
    }

    fn foreign(&self, index: usize, finalizer: &str) -> Cause {
        let (facts, adder) = (self.facts, self.adder(finalizer));
        let by_hand = adder.is_some_and(|name| name.starts_with("kubectl") || name == "helm");
        let detail = match adder {
            Some(name) if by_hand => format!("It was added with {name}, so there may be no controller to remove it."),
            Some(name) => format!("The program {name:?} added it, and should remove it once it has cleaned up."),
            None => "The controller that added it should remove it once it has cleaned up.".to_owned(),
        };
        // An operator's Deployment often has the name that it writes under.
        let operators = adder.filter(|_| !by_hand).and_then(|name| facts.select::<Deployment>("", "", &called(name)));
        let troubles = operators.unwrap_or_default().iter().flat_map(|operator| {
            let subject = subject_of(&**operator);
            match operator.spec.replicas {
                Some(0) => vec![pod::scaled_to_zero(facts, &subject)],
                _ => follow(facts, &subject),
            }
        });
        let warning = facts.events(self.object).into_iter().find(|event| event.is_warning);
        let removal = self.removal(index, finalizer, "If nothing is going to remove the finalizer, do it yourself.");
        self.held(finalizer)
            .detail(detail)
            .detail(words::quote("Its last warning", warning.map(|event| event.message)))
            .because(troubles)
            .fix(removal.losing("Whatever it was to clean up is left behind."))
    }

    /// The field manager that owns the finalizer.
    fn adder(&self, finalizer: &str) -> Option<&str> {
        let member = format!("v:{}", json!(finalizer));
        let owner = self.object.object_meta().managed_fields.iter().flatten().find(|entry| {
            entry.fields_v1.as_ref().is_some_and(|fields| fields.0["f:metadata"]["f:finalizers"].get(&member).is_some())
        });
        owner?.manager.as_deref()
    }

    /// The test makes it fail, and not remove another finalizer, if the list has changed meanwhile.
    fn removal(&self, index: usize, finalizer: &str, description: &str) -> Fix {
        let path = format!("/metadata/finalizers/{index}");
        let patch = json!([{"op": "test", "path": path, "value": finalizer}, {"op": "remove", "path": path}]);
        self.facts.act(description, "patch", self.subject, &format!("--type json -p {}", shell_word(patch.to_string())))
    }

    fn dependents(&self, index: usize) -> Option<Cause> {
        let (facts, uid) = (self.facts, self.object.uid());
        let blocks =
            |it: &dyn ObjectExt| it.owners().iter().any(|o| o.uid == uid && o.block_owner_deletion == Some(true));
        let blockers = dependents::find(facts, self.subject, &blocks);
        if let Some((owner, _)) = blockers.iter().find(|(subject, _)| is_being_examined(facts, subject)) {
            let message = format!("It waits for {owner}, which waits for it: they own each other.");
            let fix = self.removal(index, "foregroundDeletion", "Break the ring by not waiting here.");
            return Some(Cause::new(Code::OwnerCycle, self.subject, message).fix(fix));
        }
        let message = "It is being deleted in the foreground, so it waits until its dependents are gone.";
        let waiting = Cause::new(Code::WaitingForDependents, self.subject, message);
        (!blockers.is_empty()).then(|| waiting.because(dependents::leaving(facts, &blockers)))
    }

    fn users_of_claim(&self) -> Option<Cause> {
        let (facts, Key { namespace, name }) = (self.facts, &self.subject.key);
        let claim = facts.get::<PersistentVolumeClaim>(namespace, name)??;
        let pods = facts.all::<Pod>(namespace)?.iter().map(Arc::as_ref).filter(|pod| storage::holds(pod, claim));
        let (leaving, staying): (Vec<&Pod>, Vec<&Pod>) = pods.partition(|pod| pod.is_terminating());
        let users = words::list(leaving.iter().chain(&staying).map(|pod| subject_of(*pod)));
        let fix = staying.first().map(|pod| {
            let description = match Template::of(facts, pod).owner {
                owner if owner == subject_of(*pod) => "Delete the pod that uses the claim.".to_owned(),
                owner => format!("Delete the pod that uses the claim. {owner} will make another, which needs one too."),
            };
            facts.act(description, "delete", &subject_of(*pod), "").losing("The claim then goes, and its data may too.")
        });
        let cause =
            Cause::new(Code::StillInUse, self.subject, format!("It is being deleted, but is in use by {users}."));
        (!users.is_empty()).then(|| cause.because(pod::several(facts, leaving)).fixes(fix))
    }

    fn claim_of_volume(&self) -> Option<Cause> {
        let facts = self.facts;
        let volume = facts.get::<PersistentVolume>("", &self.subject.key.name)??;
        let key = volume.claim_key()?;
        let claim = facts.get::<PersistentVolumeClaim>(&key.namespace, &key.name)??;
        let subject = named::<PersistentVolumeClaim>(&key.namespace, &key.name);
        let message = format!("It is being deleted, but is bound to {subject} in {}.", key.namespace);
        let cause = Cause::new(Code::StillInUse, self.subject, message);
        Some(match claim.is_terminating() {
            true => cause.because(follow(facts, &subject)),
            false => cause.fix(facts.act("Delete the claim.", "delete", &subject, "").losing("Its data may be lost.")),
        })
    }

    fn folder(&self) -> Cause {
        let volume = self.facts.get::<PersistentVolume>("", &self.subject.key.name).flatten();
        let kubelet = volume.and_then(|volume| component::kubelet(self.facts, volume.folder_node()?));
        self.held(FOLDER_FINALIZER)
            .detail("It is removed once the volume has been released and its folder deleted from the node.")
            .because(kubelet.or_else(|| component::controller_manager(self.facts)))
    }

    fn instances(&self) -> Option<Cause> {
        let kind = self.facts.kinds.stored().find(|kind| kind.qualified() == self.subject.key.name)?;
        let instances = dependents::of_kind(self.facts, kind, "");
        let message = "It is being deleted, and waits until the objects of its kind are gone.";
        let waiting = Cause::new(Code::WaitingForDependents, self.subject, message);
        (!instances.is_empty()).then(|| waiting.because(dependents::leaving(self.facts, &instances)))
    }
}
