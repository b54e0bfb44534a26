//! A worker's part in a resize: asking for the room, and changing its containers' limits.

use std::sync::Arc;

use coracle_api::{NodeExt, PodExt};
use k8s_openapi::api::core::v1::Pod;

use super::Worker;
use crate::pod::admission::Tenants;
use crate::pod::events::Events;
use crate::pod::member::member;
use crate::pod::resize::{self, News};
use crate::pod::state::Outcome;
use crate::runtime::Container;
use crate::start::cgroup_resources;

impl Worker {
    /// Takes up the latest version of the pod, but its resources only once the node has room for them.
    pub(super) fn adopt(&mut self, desired: Arc<Pod>, tenants: &Tenants) {
        let is_requested = resize::is_requested(&desired, &self.pod);
        if !is_requested && self.state.resizes.pending.is_none() {
            self.pod = desired;
            return;
        }
        let held_back = resize::held_back(&desired, &self.pod);
        let may_resize = is_requested && desired.is_active() && self.state.ending.is_none();
        // Asking for what the pod already has withdraws a resize that was deferred.
        let wanted = if may_resize { desired } else { held_back.clone() };
        let room = self.node.with_own_capacity(Default::default()).allocatable();
        let (verdict, resizes) = (tenants.resize(&self.pod, &wanted, room, &self.granted), &mut self.state.resizes);
        let news = match verdict {
            _ if !may_resize => {
                (self.pod, resizes.pending) = (held_back, None);
                None
            }
            Ok(()) => {
                self.pod = wanted;
                Some(resizes.begin(&self.pod))
            }
            Err(obstacle) => {
                self.pod = held_back;
                resizes.postpone(&wanted, obstacle)
            }
        };
        self.announce(news);
    }

    pub(super) fn review_resize(&mut self) {
        let news = resize::review(&self.pod, &mut self.state);
        self.announce(news);
    }

    pub(super) fn resize(&mut self, name: &str) {
        let Some((member, run)) = member(&self.pod, name).zip(self.state.run(name)) else { return };
        let resized = Container { resources: member.spec.resources.clone(), ..run.container.clone() };
        let (runtime, limits) = (self.node.runtime.clone(), cgroup_resources(&self.pod, member, &self.node.machine));
        self.expect(async move {
            let failure = runtime.resize_container(&resized, &limits).await.err().map(|error| format!("{error:#}"));
            Outcome::Resized { container: resized, failure }
        });
    }

    fn announce(&self, news: Option<News>) {
        let Some(News { reason, message, is_warning }) = news else { return };
        let events = Events::of_pod(&self.node.recorder, &self.pod);
        if is_warning { events.warning(&reason, message) } else { events.normal(&reason, message) }
    }
}
