//! What a pod gets from its ordinal: a name, a host name, labels and volumes.

use coracle_api::ObjectExt;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaimVolumeSource, Pod, PodTemplateSpec, Volume};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;

use super::claims;
use crate::history::REVISION_LABEL;
use crate::kind::Target;
use crate::ownership::controller_reference;
use crate::plan::{Action, Event, Request};

const NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
const INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";

/// The start and the number of replicas are each below 2³¹, so their sum fits.
pub type Ordinal = u32;

/// `db-2` is `db` and 2. `db-02` is nobody's name.
pub fn split(name: &str) -> Option<(&str, Ordinal)> {
    let (stem, digits) = name.rsplit_once('-')?;
    Some((stem, digits.parse().ok().filter(|_| digits == "0" || !digits.starts_with('0'))?))
}

pub fn pod_name(set: &StatefulSet, ordinal: Ordinal) -> String {
    format!("{}-{ordinal}", set.name())
}

pub fn create(set: &StatefulSet, ordinal: Ordinal, revision: &str, template: &PodTemplateSpec) -> Action {
    let name = pod_name(set, ordinal);
    let ObjectMeta { labels, annotations, finalizers, .. } = template.metadata.clone().unwrap_or_default();
    let mut labels = labels.unwrap_or_default();
    let own = [(NAME_LABEL, name.clone()), (INDEX_LABEL, ordinal.to_string()), (REVISION_LABEL, revision.to_owned())];
    labels.extend(own.map(|(key, value)| (key.to_owned(), value)));
    let metadata = ObjectMeta {
        namespace: Some(set.namespace().to_owned()),
        name: Some(name.clone()),
        generate_name: Some(format!("{}-", set.name())),
        owner_references: Some(vec![controller_reference(set)]),
        labels: Some(labels),
        annotations,
        finalizers,
        ..ObjectMeta::default()
    };

    let mut spec = template.spec.clone().unwrap_or_default();
    spec.hostname = Some(name.clone());
    spec.subdomain = set.spec.service_name.clone().filter(|service| !service.is_empty());
    spec.volumes = Some(volumes(set, ordinal, spec.volumes.unwrap_or_default())).filter(|all| !all.is_empty());

    let create = Request::create(&Pod { metadata, spec: Some(spec), status: None });
    announced(create.because(format!("{} has no pod {ordinal}", Target::of(set))), CREATE, set, &name)
}

/// A volume for each claim, which takes the place of any in the template that has its name.
fn volumes(set: &StatefulSet, ordinal: Ordinal, mut own: Vec<Volume>) -> Vec<Volume> {
    own.retain(|volume| claims::templates(set).all(|template| template.name() != volume.name));
    let claimed = claims::templates(set).map(|template| Volume {
        name: template.name().to_owned(),
        persistent_volume_claim: Some(PersistentVolumeClaimVolumeSource {
            claim_name: claims::name(set, template, ordinal),
            read_only: None,
        }),
        ..Volume::default()
    });
    claimed.chain(own).collect()
}

/// Gives a pod the labels that Services select it by, if it was adopted without them or has lost them.
pub fn restore_labels(set: &StatefulSet, ordinal: Ordinal, pod: &Pod) -> Option<Action> {
    (pod.label(NAME_LABEL) != Some(pod.name())).then(|| {
        let labels = json!({NAME_LABEL: pod.name(), INDEX_LABEL: ordinal.to_string()});
        let patch = Request::set_metadata(Target::of(pod), pod.revision(), "labels", labels);
        announced(patch.because(format!("it lacks its identity in {}", Target::of(set))), UPDATE, set, pod.name())
    })
}

pub fn delete(set: &StatefulSet, pod: &Pod, why: &str) -> Action {
    announced(Request::delete(Target::of(pod)).because(format!("{} {why}", Target::of(set))), DELETE, set, pod.name())
}

/// A verb, and the reasons of the events for its success and its failure.
type Deed = [&'static str; 3];
const CREATE: Deed = ["Create", "SuccessfulCreate", "FailedCreate"];
const UPDATE: Deed = ["Update", "SuccessfulUpdate", "FailedUpdate"];
const DELETE: Deed = ["Delete", "SuccessfulDelete", "FailedDelete"];

fn announced(action: Action, [verb, success, failure]: Deed, set: &StatefulSet, pod: &str) -> Action {
    let deed = format!("{verb} Pod {pod} in StatefulSet {}", set.name());
    action.on_success(Event::normal(Target::of(set), success, format!("{deed} successful"))).on_failure(Event::warning(
        Target::of(set),
        failure,
        format!("{deed} failed error"),
    ))
}

/// Says why a pod cannot be created yet.
pub fn held_up(set: &StatefulSet, ordinal: Ordinal, why: &str) -> Event {
    let message = format!("Create Pod {} in StatefulSet {} failed error: {why}", pod_name(set, ordinal), set.name());
    Event::warning(Target::of(set), "FailedCreate", message)
}
