//! Each ordinal's claims. The controller never deletes one: the retention policy chooses its owner, and the garbage
//! collector does the rest.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use coracle_api::ObjectExt;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use super::identity::{self, Ordinal};
use crate::kind::{Kind, Target};
use crate::ownership::controller_reference;
use crate::plan::{Action, Event, Request};

/// Of several templates with one name, the last counts.
pub fn templates(set: &StatefulSet) -> impl Iterator<Item = &PersistentVolumeClaim> {
    let all = set.spec.volume_claim_templates.iter().flatten();
    all.map(|template| (template.name(), template)).collect::<BTreeMap<_, _>>().into_values()
}

pub fn stem(set: &StatefulSet, template: &PersistentVolumeClaim) -> String {
    format!("{}-{}", template.name(), set.name())
}

pub fn name(set: &StatefulSet, template: &PersistentVolumeClaim, ordinal: Ordinal) -> String {
    format!("{}-{ordinal}", stem(set, template))
}

pub struct Claims<'a> {
    set: &'a StatefulSet,
    templates: Vec<&'a PersistentVolumeClaim>,
    by_name: HashMap<&'a str, &'a PersistentVolumeClaim>,
    goes_with_set: bool,
    goes_with_ordinal: bool,
}

impl<'a> Claims<'a> {
    pub fn new(set: &'a StatefulSet, claims: &'a [Arc<PersistentVolumeClaim>]) -> Self {
        let policy = set.spec.persistent_volume_claim_retention_policy.clone().unwrap_or_default();
        Self {
            set,
            templates: templates(set).collect(),
            by_name: claims.iter().map(|claim| (claim.name(), &**claim)).collect(),
            goes_with_set: policy.when_deleted.as_deref() == Some("Delete"),
            goes_with_ordinal: policy.when_scaled.as_deref() == Some("Delete"),
        }
    }

    fn get(&self, template: &PersistentVolumeClaim, ordinal: Ordinal) -> Option<&'a PersistentVolumeClaim> {
        self.by_name.get(name(self.set, template, ordinal).as_str()).copied()
    }

    pub fn of(&self, ordinal: Ordinal) -> impl Iterator<Item = &'a PersistentVolumeClaim> {
        self.templates.iter().filter_map(move |template| self.get(template, ordinal))
    }

    /// Whether a reference names the set or the ordinal's pod, be it an earlier one of that name.
    fn is_ours(&self, owner: &OwnerReference, ordinal: Ordinal) -> bool {
        let names = |kind: Kind, name: &str| kind.is(&owner.api_version, &owner.kind) && owner.name == name;
        names(Kind::of::<StatefulSet>(), self.set.name())
            || names(Kind::of::<Pod>(), &identity::pod_name(self.set, ordinal))
    }

    /// Whether the claim belongs to a predecessor of the set or of its `pod`, and so awaits the garbage collector.
    pub fn is_left_over(&self, claim: &PersistentVolumeClaim, ordinal: Ordinal, pod: Option<&Pod>) -> bool {
        let is_present = |uid: &str| uid == self.set.uid() || pod.is_some_and(|pod| pod.uid() == uid);
        claim.owners().iter().any(|owner| self.is_ours(owner, ordinal) && !is_present(&owner.uid))
    }

    pub fn create_missing(&self, ordinal: Ordinal) -> impl Iterator<Item = Action> {
        let missing = self.templates.iter().filter(move |template| self.get(template, ordinal).is_none());
        missing.map(move |template| self.create(template, ordinal))
    }

    fn create(&self, template: &PersistentVolumeClaim, ordinal: Ordinal) -> Action {
        let (set, name) = (self.set, name(self.set, template, ordinal));
        let mut labels = template.labels().clone();
        labels.extend(set.spec.selector.match_labels.clone().unwrap_or_default());
        let mut owners = template.owners().to_vec();
        if self.goes_with_set && template.controller().is_none() {
            owners.push(controller_reference(set));
        }
        let metadata = ObjectMeta {
            namespace: Some(set.namespace().to_owned()),
            name: Some(name.clone()),
            labels: Some(labels),
            annotations: template.metadata.annotations.clone(),
            finalizers: template.metadata.finalizers.clone(),
            owner_references: (!owners.is_empty()).then_some(owners),
            ..ObjectMeta::default()
        };
        let (about, pod) = (Target::of(set), identity::pod_name(set, ordinal));
        let user = format!("Pod {pod} in StatefulSet {}", set.name());
        Request::create(&PersistentVolumeClaim { metadata, spec: template.spec.clone(), status: None })
            .because(format!("{user} needs it"))
            .on_success(Event::normal(about.clone(), "SuccessfulCreate", format!("Create Claim {name} {user} success")))
            .on_failure(Event::warning(about, "FailedCreate", format!("Create Claim {name} for {user} failed error")))
    }

    /// Gives the claims of `pod` the owners that the retention policy asks for.
    pub fn retain(&self, ordinal: Ordinal, pod: &Pod, is_wanted: bool, events: &mut Vec<Event>) -> Vec<Action> {
        let mut actions = Vec::new();
        for claim in self.of(ordinal).filter(|claim| !self.is_left_over(claim, ordinal, Some(pod))) {
            let (ours, others): (Vec<_>, Vec<_>) = claim.owners().iter().partition(|it| self.is_ours(it, ordinal));
            let mut owner = match (self.goes_with_ordinal && !is_wanted, self.goes_with_set) {
                (true, _) => Some(controller_reference(pod)),
                (false, true) => Some(controller_reference(self.set)),
                (false, false) => None,
            };
            if others.iter().any(|other| other.controller == Some(true)) && owner.take().is_some() {
                events.push(self.conflict(claim));
            }
            if !ours.into_iter().eq(&owner) {
                let owners: Vec<_> = others.into_iter().cloned().chain(owner).collect();
                let mut changed = claim.clone();
                changed.metadata.owner_references = (!owners.is_empty()).then_some(owners);
                let request = Request::replace(&changed);
                actions.push(request.because(format!("of the retention policy of {}", Target::of(self.set))));
            }
        }
        actions
    }

    fn conflict(&self, claim: &PersistentVolumeClaim) -> Event {
        let message = format!(
            "PersistentVolumeClaim {} has a conflicting OwnerReference that acts as a manging controller, the \
             retention policy is ignored for this claim",
            claim.name()
        );
        Event::warning(Target::of(self.set), "ConflictingController", message)
    }
}
