//! Events about a pod, or about one of its containers.

use coracle_api::ObjectExt;
use coracle_component::events::{self, Recorder, Severity};
use k8s_openapi::api::core::v1::{ObjectReference, Pod};

use super::member::member;

pub struct Events {
    recorder: Recorder,
    /// None for a pod known only from what it left on the node.
    subject: Option<ObjectReference>,
}

impl Events {
    pub fn of_pod(recorder: &Recorder, pod: &Pod) -> Self {
        Self { recorder: recorder.clone(), subject: (!pod.name().is_empty()).then(|| events::reference(pod)) }
    }

    pub fn of_container(recorder: &Recorder, pod: &Pod, name: &str) -> Self {
        let mut events = Self::of_pod(recorder, pod);
        if let Some(subject) = &mut events.subject {
            subject.field_path = member(pod, name).map(|member| member.field_path());
        }
        events
    }

    pub fn normal(&self, reason: &str, message: impl Into<String>) {
        self.record(Severity::Normal, reason, message.into());
    }

    pub fn warning(&self, reason: &str, message: impl Into<String>) {
        self.record(Severity::Warning, reason, message.into());
    }

    fn record(&self, severity: Severity, reason: &str, message: String) {
        if let Some(subject) = &self.subject {
            self.recorder.record(subject.clone(), severity, reason, message);
        }
    }
}
