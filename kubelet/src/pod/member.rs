//! A pod's containers in the order they start, each with the part it plays.

use std::sync::Arc;

use coracle_api::PodExt;
use coracle_api::resources::is_sidecar;
use k8s_openapi::api::core::v1::{Container, EphemeralContainer, LifecycleHandler, Pod, Probe};

use crate::runtime::{HookKind, ProbeKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Must succeed before the next container starts.
    Init,
    /// Must have started before the next container does, and outlives the main ones.
    Sidecar,
    Main,
    /// Added to a running pod to debug it. It runs once, and has no bearing on the pod or its other containers.
    Ephemeral,
}

#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub spec: &'a Container,
    pub role: Role,
}

/// The pod with its ephemeral containers repeated at the end of `spec.containers`, where [`members`] finds them.
/// The API gives them a type of their own, though its fields are the same.
pub fn enlist_ephemeral(pod: &Arc<Pod>) -> Arc<Pod> {
    let (mut pod, ephemeral) = (pod.clone(), ephemeral_containers(pod));
    if !ephemeral.is_empty() {
        let converted = ephemeral.iter().flat_map(|it| serde_json::to_value(it).and_then(serde_json::from_value));
        Arc::make_mut(&mut pod).spec.get_or_insert_default().containers.extend(converted);
    }
    pod
}

fn ephemeral_containers(pod: &Pod) -> &[EphemeralContainer] {
    pod.spec.as_ref().and_then(|spec| spec.ephemeral_containers.as_deref()).unwrap_or_default()
}

pub fn members(pod: &Pod) -> impl Iterator<Item = Member<'_>> {
    let first = pod.init_containers().iter();
    let first = first.map(|spec| Member { spec, role: if is_sidecar(spec) { Role::Sidecar } else { Role::Init } });
    first.chain(pod.containers().iter().map(|spec| {
        let is_ephemeral = ephemeral_containers(pod).iter().any(|it| it.name == spec.name);
        Member { spec, role: if is_ephemeral { Role::Ephemeral } else { Role::Main } }
    }))
}

pub fn mains(pod: &Pod) -> impl Iterator<Item = Member<'_>> {
    members(pod).filter(|member| member.role == Role::Main)
}

/// The container whose processes the ephemeral container `name` asks to see.
pub fn target_of<'a>(pod: &'a Pod, name: &str) -> Option<&'a str> {
    ephemeral_containers(pod).iter().find(|it| it.name == name)?.target_container_name.as_deref()
}

pub fn member<'a>(pod: &'a Pod, name: &str) -> Option<Member<'a>> {
    members(pod).find(|member| member.name() == name)
}

impl<'a> Member<'a> {
    pub fn name(&self) -> &'a str {
        &self.spec.name
    }

    pub fn image(&self) -> &'a str {
        self.spec.image.as_deref().unwrap_or_default()
    }

    pub fn probe(&self, kind: ProbeKind) -> Option<&'a Probe> {
        match kind {
            ProbeKind::Startup => self.spec.startup_probe.as_ref(),
            ProbeKind::Liveness => self.spec.liveness_probe.as_ref(),
            ProbeKind::Readiness => self.spec.readiness_probe.as_ref(),
        }
    }

    pub fn has_probes(&self) -> bool {
        self.spec.startup_probe.is_some() || self.spec.liveness_probe.is_some() || self.spec.readiness_probe.is_some()
    }

    pub fn hook(&self, kind: HookKind) -> Option<&'a LifecycleHandler> {
        let lifecycle = self.spec.lifecycle.as_ref()?;
        match kind {
            HookKind::PostStart => lifecycle.post_start.as_ref(),
            HookKind::PreStop => lifecycle.pre_stop.as_ref(),
        }
    }

    /// How an event points at this container.
    pub fn field_path(&self) -> String {
        let list = match self.role {
            Role::Init | Role::Sidecar => "initContainers",
            Role::Main => "containers",
            Role::Ephemeral => "ephemeralContainers",
        };
        format!("spec.{list}{{{}}}", self.name())
    }
}
