//! Anything that runs pods, in one shape: a Deployment, a Job, a bare Pod and the rest.

use std::fmt;
use std::rc::Rc;

use coracle_api::resources::is_sidecar;
use coracle_api::selector::Selector;
use coracle_component::kind::group_of;
use coracle_model::pod::defaults;
use coracle_model::zero::Items;
use k8s_openapi::api::core::v1::{Container, LimitRange, Pod, PodSpec, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;
use serde_json::Value;

use super::finding::Place;
use super::manifest::{Manifest, Object};

/// The group and kind of each workload, and the path of its pod template.
const KINDS: [(&str, &str, &str); 8] = [
    ("apps", "Deployment", "spec.template"),
    ("apps", "StatefulSet", "spec.template"),
    ("apps", "DaemonSet", "spec.template"),
    ("apps", "ReplicaSet", "spec.template"),
    ("", "ReplicationController", "spec.template"),
    ("batch", "Job", "spec.template"),
    ("batch", "CronJob", "spec.jobTemplate.spec.template"),
    ("", "Pod", ""),
];

pub struct Workload {
    pub manifest: Rc<Manifest>,
    /// As it would be created: with a pod's defaults, and those of its namespace's limit ranges.
    pub pod: Pod,
    pub selector: Option<Selector>,
    /// None for a kind that has no such number.
    pub replicas: Option<usize>,
    /// Whether old and new pods run side by side in a rollout.
    pub surges: bool,
    template: &'static str,
}

/// A container or a sidecar: one that runs for as long as its pod.
pub struct Member<'a> {
    pub container: &'a Container,
    pub path: String,
    manifest: &'a Rc<Manifest>,
}

/// A Deployment speaks for its ReplicaSets and their pods.
pub fn is_made_by_workload(object: &Value) -> bool {
    let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    owners.any(|owner| {
        let group = group_of(owner["apiVersion"].as_str().unwrap_or_default());
        owner["controller"] == true && KINDS.iter().any(|it| it.0 == group && owner["kind"] == it.1)
    })
}

impl Workload {
    pub fn of(Object { manifest, value }: &Object, limit_ranges: &[LimitRange]) -> Option<Self> {
        let (.., template) = KINDS.into_iter().find(|(group, kind, _)| manifest.is(group, kind))?;
        let source = template.split_terminator('.').fold(value, |value, name| &value[name]);
        let PodTemplateSpec { metadata, spec } = PodTemplateSpec::deserialize(source).ok()?;
        let mut pod = Pod { metadata: metadata.unwrap_or_default(), spec, status: None };
        pod.metadata.namespace = Some(manifest.namespace.clone());
        defaults::pod(&mut pod);
        coracle_apiserver::offline::apply_limit_ranges(&mut pod, limit_ranges);

        let spec = &value["spec"];
        let selector = match manifest.kind.as_str() {
            "ReplicationController" => {
                Deserialize::deserialize(&spec["selector"]).ok().map(|it| Selector::from_labels(&it))
            }
            _ => LabelSelector::deserialize(&spec["selector"]).ok().and_then(|it| Selector::try_from(&it).ok()),
        };
        Some(Self {
            manifest: manifest.clone(),
            pod,
            selector: selector.filter(|selector| !selector.is_empty()),
            replicas: spec["replicas"].as_u64().and_then(|count| count.try_into().ok()),
            surges: manifest.kind == "Deployment" && spec["strategy"]["type"] == "RollingUpdate",
            template,
        })
    }

    pub fn spec(&self) -> &PodSpec {
        self.pod.spec.as_ref().expect("defaulting gives a pod its spec")
    }

    /// A field of its pods' spec, or with an empty name the spec.
    pub fn place(&self, field: &str) -> Place {
        self.manifest.place(format!("{}.spec.{field}", self.template).trim_matches('.'))
    }

    pub fn is_pod(&self) -> bool {
        self.template.is_empty()
    }

    /// Whether its pods run until they are stopped, rather than to completion.
    pub fn is_long_running(&self) -> bool {
        self.spec().restart_policy.as_deref() == Some("Always")
    }

    pub fn grace_seconds(&self) -> i64 {
        self.spec().termination_grace_period_seconds.unwrap_or_default()
    }

    /// The containers first, and then the sidecars.
    pub fn members(&self) -> impl Iterator<Item = Member<'_>> {
        let main = self.spec().containers.iter().enumerate().map(|it| ("containers", it));
        let sidecars = self.spec().init_containers.items().iter().enumerate().filter(|(_, it)| is_sidecar(it));
        main.chain(sidecars.map(|it| ("initContainers", it))).map(|(list, (index, container))| Member {
            container,
            path: self.place(&format!("{list}[{index}]")).field,
            manifest: &self.manifest,
        })
    }
}

impl Member<'_> {
    pub fn place(&self, field: &str) -> Place {
        self.manifest.place(format!("{}.{field}", self.path))
    }

    pub fn wrote(&self, field: &str) -> bool {
        self.manifest.wrote(&self.place(field).field)
    }
}

impl fmt::Display for Member<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let role = if is_sidecar(self.container) { "sidecar" } else { "container" };
        write!(formatter, "{role} {}", self.container.name)
    }
}
