//! Pod Security admission: a namespace's labels say which standard its pods must meet.

mod baseline;
mod existing;
mod labels;
mod restricted;
mod subject;
#[cfg(test)]
mod tests;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{Namespace, Pod, PodTemplate, PodTemplateSpec, ReplicationController};

use self::labels::{Level, Modes, Standard};
use self::subject::{Subject, Violation};
use crate::admission::review::audit;
use crate::error::{ApiError, Result, ensure_valid};
use crate::kinds::zero::{Entries, Text};
use crate::kinds::{Object, Subresource};
use crate::registry::Resource;
use crate::server::Server;
use crate::store::Key;
use crate::user::User;

/// A valid create or update.
pub struct Write<'a> {
    pub resource: &'a Resource,
    pub subresource: Option<Subresource>,
    pub user: &'a User,
    pub object: &'a dyn Object,
    pub old: Option<&'a dyn Object>,
}

/// Gives the warnings.
pub fn admit(server: &Server, write: &Write) -> Result<Vec<String>> {
    let (object, old) = (write.object, write.old);
    match (write.subresource, object.downcast_ref::<Pod>(), object.downcast_ref::<Namespace>()) {
        (None | Some(Subresource::EphemeralContainers), Some(pod), _) => {
            let is_significant =
                old.and_then(|old| old.downcast_ref::<Pod>()).is_none_or(|old| images(old) != images(pod));
            write.judge(server, Subject::of(pod).filter(|_| is_significant), true)
        }
        (None, _, Some(_)) => write.relabel(server),
        (None, ..) => write.judge(server, template(object).and_then(Subject::of_template), false),
        _ => Ok(Vec::new()),
    }
}

/// An update that leaves these alone is let through, so that a pod from before the label can still be managed.
fn images(pod: &Pod) -> Vec<(&str, &str)> {
    Subject::of(pod).map(|pod| pod.containers.iter().map(|it| (it.name, it.image)).collect()).unwrap_or_default()
}

fn template(object: &dyn Object) -> Option<&PodTemplateSpec> {
    None.or_else(|| Some(&object.downcast_ref::<Deployment>()?.spec.template))
        .or_else(|| object.downcast_ref::<ReplicaSet>()?.spec.template.as_ref())
        .or_else(|| object.downcast_ref::<ReplicationController>()?.spec.as_ref()?.template.as_ref())
        .or_else(|| Some(&object.downcast_ref::<StatefulSet>()?.spec.template))
        .or_else(|| Some(&object.downcast_ref::<DaemonSet>()?.spec.template))
        .or_else(|| Some(&object.downcast_ref::<Job>()?.spec.as_ref()?.template))
        .or_else(|| Some(&object.downcast_ref::<CronJob>()?.spec.job_template.spec.as_ref()?.template))
        .or_else(|| object.downcast_ref::<PodTemplate>()?.template.as_ref())
}

impl Standard {
    fn violations(self, pod: &Subject) -> Vec<Violation> {
        let mut violations = Vec::new();
        if self.level > Level::Privileged {
            violations.extend(baseline::check(pod, self).into_iter().flatten());
        }
        if self.level == Level::Restricted {
            violations.extend(restricted::check(pod, self).into_iter().flatten());
        }
        violations
    }

    /// The end of a sentence that begins with "violates".
    fn complaint(self, pod: &Subject) -> Option<String> {
        let violations: Vec<_> =
            self.violations(pod).iter().map(|it| format!("{} ({})", it.reason, it.detail)).collect();
        (!violations.is_empty()).then(|| format!("PodSecurity \"{self}\": {}", violations.join(", ")))
    }
}

impl Write<'_> {
    fn judge(&self, server: &Server, pod: Option<Subject>, is_enforced: bool) -> Result<Vec<String>> {
        let (metadata, Some(pod)) = (self.object.meta(), pod) else { return Ok(Vec::new()) };
        let Some(namespace) = server.store.get(&Key::new("namespaces", "", metadata.namespace.text())) else {
            return Ok(Vec::new());
        };
        let (modes, _) = Modes::read(|name| namespace.attributes.labels.get(name));
        let subject = self.resource.subject(metadata.name.text());
        if let Some(complaint) = modes.audit.complaint(&pod) {
            let key = "pod-security.kubernetes.io/audit-violations";
            audit(self.user, subject, metadata.namespace.text(), key, &format!("would violate {complaint}"));
        }
        match is_enforced.then(|| modes.enforce.complaint(&pod)).flatten() {
            Some(complaint) => Err(ApiError::forbidden(subject, format!("violates {complaint}"))),
            None => Ok(Vec::from_iter(modes.warn.complaint(&pod).map(|it| format!("would violate {it}")))),
        }
    }

    fn relabel(&self, server: &Server) -> Result<Vec<String>> {
        let read = |it: &dyn Object| Modes::read(|name| it.meta().labels.entries().get(name).map(String::as_str));
        let (name, (new, errors), old) = (self.object.meta().name.text(), read(self.object), self.old.map(read));
        // Labels that were wrong before may stay so.
        if old.as_ref().is_none_or(|(_, old_errors)| *old_errors != errors) {
            ensure_valid(self.resource.kind_subject(name), &errors)?;
        }
        let (new, Some((Modes { enforce: old, .. }, _))) = (new.enforce, old) else { return Ok(Vec::new()) };
        let is_no_stricter = new.level == Level::Privileged || (new.minor == old.minor && new.level <= old.level);
        Ok(if is_no_stricter { Vec::new() } else { existing::warnings(server, name, new) })
    }
}
