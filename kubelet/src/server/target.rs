//! Finds the pod that a URL names, among those that this kubelet runs.

use std::sync::Arc;

use axum::http::StatusCode;
use coracle_api::{Key, ObjectExt, PodExt};
use serde::Deserialize;
use tokio::sync::watch;

use super::{Refusal, Served};
use crate::pod::{Pods, View};

#[derive(Deserialize)]
pub struct Target {
    namespace: String,
    pod: String,
    /// Keeps a pod from being mistaken for its successor of the same name.
    uid: Option<String>,
    /// Empty on a route that is about the whole pod.
    #[serde(default)]
    pub container: String,
}

pub struct Found<'a> {
    /// Those of its node.
    pub pods: &'a Pods,
    pub view: Arc<View>,
    pub views: watch::Receiver<Option<Arc<View>>>,
}

impl Served {
    pub async fn find(&self, target: &Target) -> Result<Found<'_>, Refusal> {
        let no_pod = || (StatusCode::NOT_FOUND, format!("pod {:?} does not exist", target.pod));
        let pod = self.informer.get(&Key::new(&target.namespace, &target.pod));
        let pod = pod.filter(|pod| target.uid.as_ref().is_none_or(|uid| uid == pod.uid())).ok_or_else(no_pod)?;
        let pods = pod.node_name().and_then(|node| self.pods.get(node)).ok_or_else(no_pod)?;
        let mut views = pods.view(pod.mirror_of().unwrap_or(pod.uid())).ok_or_else(no_pod)?;
        let view = views.wait_for(Option::is_some).await.ok().and_then(|view| view.clone()).ok_or_else(no_pod)?;
        // Anyone can write any UID in a mirror's annotation.
        if view.report.pod.key() != pod.key() {
            return Err(no_pod());
        }
        Ok(Found { pods, view, views })
    }
}
