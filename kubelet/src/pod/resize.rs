//! Resizing a pod in place. Its resources exist in three versions:
//!
//! - *desired*, in the spec that the API has;
//! - *allocated*, for which the node has made room. The rest of the kubelet sees the pod with these;
//! - *actual*, in each running container, which the plan brings into line with the allocated ones.

use std::sync::Arc;

use coracle_api::resources::{RESIZE_PENDING, Resources};
use coracle_api::{PodExt, condition};
use k8s_openapi::api::core::v1::{Container, Pod, ResourceRequirements};
use serde::Serialize;

use super::member::{Member, Role, mains, members};
use super::run::Run;
use super::state::PodState;

const RESIZE_IN_PROGRESS: &str = "PodResizeInProgress";

/// How far a pod's resizes have got. A later one can be pending while an earlier one is in progress.
#[derive(Clone, Debug, Default)]
pub struct Resizes {
    /// The desired resources are not the allocated ones.
    pub pending: Option<Standing>,
    /// The allocated resources are not yet the actual ones.
    pub in_progress: Option<Standing>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    /// The generation of the pod that asked for the resize.
    pub generation: Option<i64>,
    pub obstacle: Option<Obstacle>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub reason: String,
    pub message: String,
    /// The resource that a deferred resize waits for. Only the event names it.
    pub awaited: Option<&'static str>,
}

/// An event about a resize. It is a warning if there is an obstacle.
#[derive(Debug, PartialEq)]
pub struct News {
    pub reason: String,
    pub message: String,
    pub is_warning: bool,
}

impl Resizes {
    /// As the pod's conditions have them.
    pub fn reported(pod: &Pod) -> Self {
        let standing = |type_| {
            let found = condition::find(pod.conditions(), type_)?;
            let obstacle = found.reason.clone().zip(found.message.clone());
            let obstacle = obstacle.map(|(reason, message)| Obstacle { reason, message, awaited: None });
            Some(Standing { generation: found.observed_generation, obstacle })
        };
        Self { pending: standing(RESIZE_PENDING), in_progress: standing(RESIZE_IN_PROGRESS) }
    }

    pub fn by_condition(&self) -> [(&'static str, Option<&Standing>); 2] {
        [(RESIZE_PENDING, self.pending.as_ref()), (RESIZE_IN_PROGRESS, self.in_progress.as_ref())]
    }

    pub fn begin(&mut self, desired: &Pod) -> News {
        self.pending = None;
        let standing = Standing { generation: desired.metadata.generation, obstacle: None };
        self.in_progress.insert(standing).news("ResizeStarted", "started", desired)
    }

    /// It is news only the first time for each request and reason.
    pub fn postpone(&mut self, desired: &Pod, obstacle: Obstacle) -> Option<News> {
        let (generation, reason) = (desired.metadata.generation, obstacle.reason.clone());
        let is_known = self.pending.as_ref().is_some_and(|known| {
            known.generation == generation && known.obstacle.as_ref().is_some_and(|known| known.reason == reason)
        });
        let word = obstacle.awaited.map_or(reason.clone(), |resource| format!("OutOf{resource}"));
        let standing = self.pending.insert(Standing { generation, obstacle: Some(obstacle) });
        (!is_known).then(|| standing.news(&format!("Resize{reason}"), &word, desired))
    }
}

/// Brings the resize in progress up to date with the containers. `pod` has the allocated resources.
pub fn review(pod: &Pod, state: &mut PodState) -> Option<News> {
    let mut standing = state.resizes.in_progress.take().filter(|_| state.ending.is_none())?;
    let runs = members(pod).filter_map(|member| Some((member, state.run(member.name())?)));
    let runs: Vec<_> = runs.filter(|(member, run)| is_due(*member, run)).collect();
    // A container that is being started or resized may be getting earlier resources.
    if runs.is_empty() && state.starting.is_none() && !state.running().any(|run| run.resizing) {
        standing.obstacle = None;
        return Some(standing.news("ResizeCompleted", "completed", pod));
    }
    let error = runs.iter().find_map(|(member, run)| run.resize_failure_with(&member.spec.resources));
    let obstacle =
        error.map(|failure| Obstacle { reason: "Error".into(), message: failure.message.clone(), awaited: None });
    let is_news = std::mem::replace(&mut standing.obstacle, obstacle).is_none() && standing.obstacle.is_some();
    let standing = state.resizes.in_progress.insert(standing);
    is_news.then(|| standing.news("ResizeError", "error", pod))
}

/// Whether `run` runs with other resources than those allocated to its container.
pub fn is_due(member: Member, run: &Run) -> bool {
    run.is_running() && run.container.resources != member.spec.resources
}

/// Whether a resource changes that the container's `resizePolicy` wants a restart for.
pub fn needs_restart(member: Member, run: &Run) -> bool {
    let amounts = |resources: &Option<ResourceRequirements>, name: &str| {
        let lists = resources.as_ref().map_or([None; 2], |it| [it.requests.as_ref(), it.limits.as_ref()]);
        lists.map(|list| Resources::from_list(list).get(name))
    };
    let policies = member.spec.resize_policy.iter().flatten();
    let mut names = policies.filter(|it| it.restart_policy == "RestartContainer").map(|it| it.resource_name.as_str());
    names.any(|name| amounts(&run.container.resources, name) != amounts(&member.spec.resources, name))
}

pub fn is_requested(desired: &Pod, allocated: &Pod) -> bool {
    resizable(desired).zip(resizable(allocated)).any(|(ours, theirs)| ours.spec.resources != theirs.spec.resources)
}

fn resizable(pod: &Pod) -> impl Iterator<Item = Member<'_>> {
    members(pod).filter(|member| member.role != Role::Ephemeral)
}

/// `desired`, with the resources of `allocated`.
pub fn held_back(desired: &Arc<Pod>, allocated: &Pod) -> Arc<Pod> {
    with_resources(desired, |name| super::member::member(allocated, name)?.spec.resources.clone())
}

/// The pod with the resources that, by its status, an earlier kubelet had allocated.
pub fn as_reported(pod: &Arc<Pod>) -> Arc<Pod> {
    let is_up_to_date = pod.status.as_ref().is_some_and(|status| status.observed_generation == pod.metadata.generation);
    if is_up_to_date && condition::find(pod.conditions(), RESIZE_PENDING).is_none() {
        return pod.clone();
    }
    with_resources(pod, |name| {
        let status = pod.init_container_statuses().iter().chain(pod.container_statuses()).find(|it| it.name == name)?;
        Some(ResourceRequirements { requests: status.allocated_resources.clone(), ..status.resources.clone()? })
    })
}

fn with_resources(pod: &Arc<Pod>, of: impl Fn(&str) -> Option<ResourceRequirements>) -> Arc<Pod> {
    let mut changed = pod.clone();
    for (position, member) in members(pod).enumerate() {
        if let Some(resources) = of(member.name()).filter(|it| Some(it) != member.spec.resources.as_ref()) {
            let spec = Arc::make_mut(&mut changed).spec.get_or_insert_default();
            if let Some(container) = spec.init_containers.iter_mut().flatten().chain(&mut spec.containers).nth(position)
            {
                container.resources = Some(resources);
            }
        }
    }
    changed
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary<'a> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    init_containers: Vec<Size<'a>>,
    containers: Vec<Size<'a>>,
    generation: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
}

#[derive(Serialize)]
struct Size<'a> {
    name: &'a str,
    resources: &'a Option<ResourceRequirements>,
}

impl<'a> Size<'a> {
    fn of(container: &'a Container) -> Self {
        Self { name: &container.name, resources: &container.resources }
    }
}

impl Standing {
    fn news(&self, reason: &str, word: &str, pod: &Pod) -> News {
        let summary = Summary {
            init_containers: pod.init_containers().iter().map(Size::of).collect(),
            containers: mains(pod).map(|main| Size::of(main.spec)).collect(),
            generation: self.generation.unwrap_or(0),
            error: self.obstacle.as_ref().map(|obstacle| obstacle.message.as_str()),
        };
        let message = format!("Pod resize {word}: {}", serde_json::to_string(&summary).unwrap_or_default());
        News { reason: reason.to_owned(), message, is_warning: self.obstacle.is_some() }
    }
}
