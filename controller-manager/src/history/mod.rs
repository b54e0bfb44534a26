//! The history of a DaemonSet or a StatefulSet: a ControllerRevision for each template that it has had.
//!
//! A revision's data is the patch that restores its template, which is all that `kubectl rollout undo` sends.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use coracle_api::selector::Selector;
use coracle_api::{Key, ObjectExt};
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::runtime::RawExtension;
use serde::Deserialize;
use serde_json::json;

use crate::executor::Context;
use crate::kind::{Object, Target};
use crate::ownership::{self, Claim, Controlled, controller_reference};
use crate::plan::{Action, Event, Fact, Plan, Request};
use crate::template_hash;

/// On a pod, says which revision it was made from.
pub const REVISION_LABEL: &str = "controller-revision-hash";
const LONGEST_PREFIX: usize = 223;

/// A workload that keeps a history.
pub trait Versioned: Object {
    /// The label in which its revisions carry their hash.
    const HASH_LABEL: &str;
    /// Whether old revisions that are still in use, and so are never deleted, count towards the limit.
    const LIMITS_REVISIONS_IN_USE: bool;

    fn selector(&self) -> &LabelSelector;
    fn template(&self) -> &PodTemplateSpec;
    fn history_limit(&self) -> Option<i32>;
    fn collisions(&self) -> i32;
    fn with_collisions(&self, collisions: i32) -> Self;
}

/// Every ControllerRevision, as their owners look for them.
pub struct Revisions {
    all: Informer<ControllerRevision>,
    controlled: Controlled<ControllerRevision>,
}

pub struct Observed {
    /// The revisions that the owner controls, and any without a controller that it might adopt.
    candidates: Vec<Arc<ControllerRevision>>,
    /// Whichever revision has the name that a new one would get.
    namesake: Option<Arc<ControllerRevision>>,
}

impl Revisions {
    /// Also queues an owner when it or one of its revisions changes.
    pub fn new<O: Versioned>(context: &Context, queue: &Queue<Key>, owners: &Informer<O>) -> Self {
        let all = context.caches.informer();
        ownership::queue_owners(queue, owners, &all, O::selector);
        Self { controlled: Controlled::new(&all), all }
    }

    pub fn observe(&self, owner: &impl Versioned) -> Observed {
        Observed {
            candidates: self.controlled.candidates(owner, owner.selector()),
            namesake: self.all.get(&Key::new(owner.namespace(), new_name(owner))),
        }
    }
}

#[cfg(test)]
impl Observed {
    pub fn in_model(model: &crate::model::Model, owner: &impl Versioned) -> Self {
        let candidates = model.all::<ControllerRevision>();
        Self { namesake: candidates.iter().find(|revision| revision.name() == new_name(owner)).cloned(), candidates }
    }
}

pub struct History<'a> {
    /// It has the owner's template, and the highest number.
    pub latest: &'a ControllerRevision,
    /// The others, oldest first.
    pub old: Vec<&'a ControllerRevision>,
}

impl<'a> History<'a> {
    /// The owner's history, or else the step that will bring it up to date. Pods are labelled with their revision, so
    /// nothing can be done about them until it is.
    pub fn of<O: Versioned>(owner: &O, selector: &Selector, observed: &'a Observed) -> Result<Self, Box<Plan>> {
        let mut old = match ownership::claim(owner, selector, &observed.candidates) {
            Claim::Settled(revisions) => revisions,
            Claim::Unsettled(plan) => return Err(plan),
        };
        old.sort_by_key(|&revision| (number(revision), revision.created(), revision.name()));
        // Templates are compared, never hashes, so that revisions made by another Kubernetes are recognised.
        let position = old.iter().rposition(|revision| template(revision).as_ref() == Some(owner.template()));
        let latest = position.map(|position| old.remove(position));
        let highest = old.last().map_or(0, |revision| number(revision));
        let (next, about, plan) = (highest.saturating_add(1), Target::of(owner), Plan::default());

        Err(Box::new(match (latest, &observed.namesake) {
            (Some(latest), _) if number(latest) >= highest => return Ok(Self { latest, old }),
            _ if owner.is_terminating() => plan,
            (Some(earlier), _) => {
                let renumbered = ControllerRevision { revision: Some(next), ..earlier.clone() };
                plan.then([Request::replace(&renumbered).because(format!("{about} is back at this template"))])
            }
            (None, None) => match new_revision(owner, next) {
                revision if selector.matches(revision.labels()) => plan.then([record(about, &revision)]),
                // It would be released at once, and another made, without end.
                _ => {
                    let message = format!("The selector may not depend on the label {}", O::HASH_LABEL);
                    Plan { events: vec![Event::warning(about, "FailedCreate", message)], ..plan }
                }
            },
            (None, Some(namesake)) => {
                let counted = owner.with_collisions(owner.collisions().saturating_add(1));
                let count = Request::replace_part(&counted, "status").because("its new revision's name is taken");
                // A namesake that has just been orphaned is to be adopted, which spares the pods a rollout.
                plan.then([Action::confirm(Fact::as_cached(namesake.key(), Some(&**namesake)))]).then([count])
            }
        }))
    }

    /// Deletes the oldest revisions beyond the owner's limit. A negative limit is none.
    pub fn trim<O: Versioned>(&self, owner: &O, is_in_use: impl Fn(&ControllerRevision) -> bool) -> Vec<Action> {
        let Some(limit) = owner.history_limit().and_then(|limit| usize::try_from(limit).ok()) else {
            return Vec::new();
        };
        let unused: Vec<_> = self.old.iter().filter(|revision| !is_in_use(revision)).collect();
        let counted = if O::LIMITS_REVISIONS_IN_USE { self.old.len() } else { unused.len() };
        let surplus = unused.into_iter().take(counted.saturating_sub(limit));
        let delete = |revision: &&ControllerRevision| {
            Request::delete(Target::of(*revision)).because(format!("{} keeps {limit} revisions", Target::of(owner)))
        };
        surplus.filter(|revision| !revision.is_terminating()).map(delete).collect()
    }
}

/// The template that `revision` holds. Anybody can write a revision, so it may hold none.
pub fn template(revision: &ControllerRevision) -> Option<PodTemplateSpec> {
    PodTemplateSpec::deserialize(revision.data.0.pointer("/spec/template")?).ok()
}

fn number(revision: &ControllerRevision) -> i64 {
    revision.revision.unwrap_or(0)
}

fn hash(owner: &impl Versioned) -> String {
    template_hash::of(owner.template(), owner.collisions())
}

fn new_name(owner: &impl Versioned) -> String {
    let prefix: String = owner.name().chars().take(LONGEST_PREFIX).collect();
    // Cutting a long name can leave a dot at the end, and a dash may not follow a dot.
    format!("{}-{}", prefix.trim_end_matches('.'), hash(owner))
}

fn new_revision<O: Versioned>(owner: &O, number: i64) -> ControllerRevision {
    let mut labels = owner.template().metadata.as_ref().and_then(|meta| meta.labels.clone()).unwrap_or_default();
    labels.insert(O::HASH_LABEL.to_owned(), hash(owner));
    let mut template = json!(owner.template());
    template["$patch"] = json!("replace");
    ControllerRevision {
        metadata: ObjectMeta {
            namespace: Some(owner.namespace().to_owned()),
            name: Some(new_name(owner)),
            labels: Some(labels),
            // `kubectl rollout history` shows the `kubernetes.io/change-cause` among them.
            annotations: owner.object_meta().annotations.clone(),
            owner_references: Some(vec![controller_reference(owner)]),
            ..ObjectMeta::default()
        },
        data: RawExtension(json!({"spec": {"template": template}})),
        revision: Some(number),
    }
}

fn record(about: Target, revision: &ControllerRevision) -> Action {
    Request::create(revision)
        .because(format!("{about} has no revision with its current template"))
        .on_failure(Event::warning(about, "FailedCreate", "Error creating its ControllerRevision"))
}
