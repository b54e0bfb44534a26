//! Where a pod's spec comes from, which is where a lasting change to it has to be made.

use coracle_api::{ObjectExt, PodExt};
use k8s_openapi::api::core::v1::{Container, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use super::facts::{Facts, subject_of};
use super::fix::{self, Fix};
use crate::explain::Subject;
use crate::output::shell_word;

/// Owners can form a ring.
const MOST_OWNERS: usize = 8;
const IN_WORKLOAD: &str = "/spec/template/spec";

pub struct Template<'a> {
    facts: &'a Facts<'a>,
    pod: &'a Pod,
    /// The pod's controller's controller and so on, as far as they go. The pod itself if it has none.
    pub owner: Subject,
}

impl<'a> Template<'a> {
    pub fn of(facts: &'a Facts<'a>, pod: &'a Pod) -> Self {
        let (mut owner, mut next) = (subject_of(pod), pod.controller().filter(|_| pod.mirror_of().is_none()));
        for _ in 0..MOST_OWNERS {
            let Some(above) = next.and_then(|reference| resolve(facts, pod.namespace(), reference)) else { break };
            next = facts.metadata(&above).flatten().and_then(ObjectExt::controller);
            owner = above;
        }
        Self { facts, pod, owner }
    }

    /// Where the owner has a pod spec that can be patched, as a JSON pointer.
    fn pointer(&self) -> Option<&'static str> {
        match (self.owner.kind.group(), &*self.owner.kind.name) {
            ("apps", _) | ("", "ReplicationController") => Some(IN_WORKLOAD),
            ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template/spec"),
            ("", "Pod") if self.pod.mirror_of().is_none() => Some("/spec"),
            _ => None,
        }
    }

    fn is_bare(&self) -> bool {
        self.pointer() == Some("/spec")
    }

    /// A list in the owner's own spec, without what admission has added to the pod's.
    pub fn list(&self, field: &str) -> Option<Vec<Value>> {
        let spec = self.facts.json(&self.owner)??.pointer(self.pointer()?)?;
        Some(spec[field].as_array().cloned().unwrap_or_default())
    }

    /// `change` is a strategic merge patch for the pod's spec.
    pub fn patch(&self, description: impl Into<String>, change: Value) -> Fix {
        let Some(pointer) = self.pointer() else { return self.edit(description) };
        let patch = pointer.rsplit('/').filter(|it| !it.is_empty()).fold(change, |inner, key| json!({key: inner}));
        let patch = format!("-p {}", shell_word(patch.to_string()));
        if !self.is_bare() {
            return self.rolled(self.facts.act(description, "patch", &self.owner, &patch));
        }
        let mut fix = self.facts.act(description, "patch", &self.owner, &format!("{patch} --dry-run=client -o yaml"));
        fix.command = format!("{} | {}", fix.command, self.facts.kubectl("", "replace --force -f -").command);
        fix.losing("The pod is deleted and made again, without the files that it wrote.")
    }

    pub fn patch_container(&self, description: impl Into<String>, container: &Container, mut change: Value) -> Fix {
        let is_init = self.pod.init_containers().iter().any(|it| it.name == container.name);
        change["name"] = container.name.clone().into();
        self.patch(description, json!({if is_init { "initContainers" } else { "containers" }: [change]}))
    }

    pub fn set_image(&self, container: &Container) -> Fix {
        let description = "Correct the image. First set the shell variable NEW_IMAGE.";
        let assignment = format!("{}=\"${{NEW_IMAGE:?}}\"", shell_word(&container.name));
        match self.pointer() {
            Some(_) => self.rolled(self.facts.act(description, "set image", &self.owner, &assignment)),
            None => self.edit("Correct the image."),
        }
    }

    /// For a change that only the user can word.
    pub fn edit(&self, description: impl Into<String>) -> Fix {
        if fix::is_custom(&self.owner) || (self.pointer().is_some() && !self.is_bare()) {
            return self.rolled(self.facts.act(description, "edit", &self.owner, ""));
        }
        if self.pod.mirror_of().is_some() {
            let description =
                format!("{} It is a static pod, so do that in its file on this node.", description.into());
            return self.facts.act(description, "get", &self.owner, "-o wide").reading();
        }
        recreate(self.facts, &description.into(), &self.owner)
    }

    /// Only some owners replace their pods when the template changes.
    fn rolled(&self, mut fix: Fix) -> Fix {
        if matches!(&*self.owner.kind.name, "ReplicaSet" | "ReplicationController" | "CronJob") {
            fix.description.push_str(" Only new pods get the change.");
        }
        fix
    }
}

/// For a Job, a pod or a claim, whose specs cannot be changed.
pub fn recreate(facts: &Facts, description: &str, subject: &Subject) -> Fix {
    let description = format!("{description} First set MANIFEST to the corrected file.");
    let arguments = format!("replace --force -n {} -f \"${{MANIFEST:?}}\"", shell_word(&subject.key.namespace));
    facts.kubectl(description, arguments).losing(&format!("This deletes {subject}, and makes it anew."))
}

pub fn resolve(facts: &Facts, namespace: &str, owner: &OwnerReference) -> Option<Subject> {
    Some(Subject::new(facts.kinds.find(&owner.api_version, &owner.kind)?, namespace, &owner.name))
}
