//! Each pod template gets one ReplicaSet, named and labelled by the template's hash.

use coracle_api::ObjectExt;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, ReplicaSetSpec};
use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::rollout::Rollout;
use super::{revision, scaling, strategy};
use crate::kind::Target;
use crate::ownership::controller_reference;
use crate::plan::{Action, Event, Request};
use crate::template_hash;

const HASH_LABEL: &str = "pod-template-hash";
const LONGEST_NAME: usize = 253;

/// Whether `set` runs the Deployment's template. Templates are compared, never hashes, so that sets made by
/// another version or another Kubernetes are recognised.
pub fn is_current(deployment: &Deployment, set: &ReplicaSet) -> bool {
    fn unhashed(template: &PodTemplateSpec) -> ObjectMeta {
        let mut metadata = template.metadata.clone().unwrap_or_default();
        metadata.labels.get_or_insert_default().remove(HASH_LABEL);
        metadata
    }
    let wanted = &deployment.spec.template;
    set.spec.template.as_ref().is_some_and(|actual| actual.spec == wanted.spec && unhashed(actual) == unhashed(wanted))
}

/// The template that a Deployment had when it made `set`.
pub fn of_set(set: &ReplicaSet) -> PodTemplateSpec {
    let mut template = set.spec.template.clone().unwrap_or_default();
    template.metadata.get_or_insert_default().labels.get_or_insert_default().remove(HASH_LABEL);
    template
}

fn hash(deployment: &Deployment) -> String {
    let collisions = deployment.status.as_ref().and_then(|status| status.collision_count).unwrap_or(0);
    template_hash::of(&deployment.spec.template, collisions)
}

/// The name that a set for the current template would get.
pub fn set_name(deployment: &Deployment) -> String {
    let hash = hash(deployment);
    let prefix: String = deployment.name().chars().take(LONGEST_NAME - 1 - hash.len()).collect();
    // Cutting a long name can leave a dot at the end, and a dash may not follow a dot.
    format!("{}-{hash}", prefix.trim_end_matches('.'))
}

pub fn create_set(rollout: &Rollout) -> Action {
    let deployment = rollout.deployment;
    let (name, hash) = (set_name(deployment), hash(deployment));
    let mut template = deployment.spec.template.clone();
    let labels = template.metadata.get_or_insert_default().labels.get_or_insert_default();
    labels.insert(HASH_LABEL.to_owned(), hash.clone());
    let mut selector = deployment.spec.selector.clone();
    selector.match_labels.get_or_insert_default().insert(HASH_LABEL.to_owned(), hash);

    let mut set = ReplicaSet {
        metadata: ObjectMeta {
            namespace: Some(deployment.namespace().to_owned()),
            name: Some(name.clone()),
            labels: Some(labels.clone()),
            owner_references: Some(vec![controller_reference(deployment)]),
            ..ObjectMeta::default()
        },
        spec: ReplicaSetSpec { selector, template: Some(template), ..ReplicaSetSpec::default() },
        status: None,
    };
    let size = strategy::size_for_new_set(rollout, 0);
    revision::make_latest(rollout, &mut set);
    scaling::set_size(rollout, &mut set, size);

    let about = Target::of(deployment);
    let action = Request::create(&set).because(format!("{about} has no set with its current template"));
    let failure = Event::warning(about, "ReplicaSetCreateError", format!("Failed to create new replica set {name:?}"));
    Action { on_success: scaling::event(rollout, &name, 0, size), ..action.on_failure(failure) }
}
