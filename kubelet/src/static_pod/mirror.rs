//! Keeps the API's copy of a static pod: makes it, gives it the pod's status, and replaces it when it is deleted.

use std::sync::Arc;
use std::time::Duration;

use coracle_api::{Key, MIRROR_ANNOTATION, ObjectExt, PodExt, condition};
use coracle_component::backoff::Backoff;
use coracle_component::client::{self, Error};
use k8s_openapi::api::core::v1::{Node as NodeObject, Pod, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, OwnerReference};
use tokio::sync::watch;

use super::Slot;
use crate::node::Node;
use crate::pod::Views;
use crate::pod::report::{Report, keep_reporting};

/// For a write that was refused, or that the watch has not shown.
const TRYING_AGAIN: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(10));

#[derive(Debug, PartialEq)]
pub enum Step<'a> {
    Create(&'a Pod),
    Delete(&'a Pod),
    Show(Box<PodStatus>),
    Rest,
}

/// What to do about `mirror`, given the static pod's latest report, if there is such a pod.
pub fn plan<'a>(report: Option<&'a Report>, mirror: Option<&'a Pod>) -> Step<'a> {
    match (report, mirror) {
        (Some(report), Some(mirror)) if can_show(mirror, report) => Step::Show(Box::new(status_for(mirror, report))),
        (_, Some(mirror)) => Step::Delete(mirror),
        (Some(report), None) if !report.pod.is_terminating() => Step::Create(&report.pod),
        (_, None) => Step::Rest,
    }
}

fn can_show(mirror: &Pod, report: &Report) -> bool {
    // A final phase never changes, yet a static pod runs again after its node's shutdown.
    let has_revived = mirror.is_finished() && mirror.phase() != report.status.phase.as_deref().unwrap_or_default();
    mirror.mirror_of() == Some(report.pod.uid()) && !mirror.is_terminating() && !has_revived
}

/// Others' conditions are kept, and so is the start time that an earlier kubelet reported.
fn status_for(mirror: &Pod, report: &Report) -> PodStatus {
    let mut status = report.status.clone();
    let ours = status.conditions.take().unwrap_or_default();
    let others = mirror.conditions().iter().filter(|other| condition::find(&ours, &other.type_).is_none());
    status.conditions = Some(others.chain(&ours).cloned().collect::<Vec<_>>()).filter(|all| !all.is_empty());
    status.start_time = mirror.status.as_ref().and_then(|shown| shown.start_time.clone()).or(status.start_time);
    status
}

/// Never returns. Without `views` there is no static pod, and so there must be no mirror.
pub(super) async fn keep(node: &Node, views: Option<Views>, slot: watch::Receiver<Slot>) {
    let reports = watch::Sender::new(None);
    tokio::join!(keep_reporting(node.client.clone(), reports.subscribe()), reconcile(node, views, slot, &reports));
}

async fn reconcile(
    node: &Node,
    mut views: Option<Views>,
    mut slot: watch::Receiver<Slot>,
    reports: &watch::Sender<Option<Arc<Report>>>,
) {
    if let Some(views) = &mut views {
        views.wait_for(Option::is_some).await.ok();
    }
    let (mut reconnecting, mut trying) = (Backoff::reconnecting(), TRYING_AGAIN);
    loop {
        let view = views.as_mut().and_then(|views| views.borrow_and_update().clone());
        let mirror = slot.borrow_and_update().mirror.clone();
        let (mut shown, mut written) = (None, None);
        match plan(view.as_ref().map(|view| &*view.report), mirror.as_deref()) {
            Step::Create(pod) => written = Some((pod.key(), Box::pin(create(node, pod)).await)),
            Step::Delete(mirror) => written = Some((mirror.key(), Box::pin(delete(node, mirror)).await)),
            Step::Show(status) => {
                shown = mirror.clone().map(|pod| Report { pod, status: *status, released: false, stops: Vec::new() })
            }
            Step::Rest => {}
        }
        reports.send_replace(shown.map(Arc::new));
        let retry_in = match written {
            None => {
                (reconnecting, trying) = (Backoff::reconnecting(), TRYING_AGAIN);
                None
            }
            Some((_, Err(error))) if error.is_transient() => Some(reconnecting.next_delay()),
            Some((key, outcome)) => {
                // At first a conflict only means that the watch is behind.
                let is_news = |error: &Error| trying.failures() == if error.code() == Some(409) { 3 } else { 0 };
                if let Some(error) = outcome.err().filter(is_news) {
                    tracing::warn!("cannot mirror the static pod {key} in the API, and will try again: {error}");
                }
                Some(trying.next_delay())
            }
        };
        tokio::select! {
            Ok(()) = slot.changed() => {}
            // A write that is under way or was refused is not hurried by news of the containers.
            Some(()) = async { views.as_mut()?.changed().await.ok() }, if retry_in.is_none() => {}
            () = tokio::time::sleep(retry_in.unwrap_or_default()), if retry_in.is_some() => {}
            else => std::future::pending().await,
        }
    }
}

async fn create(node: &Node, pod: &Pod) -> Result<(), Error> {
    let client = node.client.because("a static pod had no mirror");
    node.object().await;
    // Read afresh, since the mirror of a Node that has been deleted would be collected at once, again and again.
    let Some(owner) = client.get::<NodeObject>(&Key::cluster(&node.name)).await? else { return Ok(()) };
    let mut mirror = Pod { status: None, ..pod.clone() };
    mirror.metadata.uid = None;
    mirror.metadata.annotations.get_or_insert_default().insert(MIRROR_ANNOTATION.into(), pod.uid().into());
    mirror.metadata.owner_references = Some(vec![OwnerReference {
        api_version: "v1".into(),
        kind: "Node".into(),
        name: node.name.clone(),
        uid: owner.uid().into(),
        controller: Some(true),
        block_owner_deletion: None,
    }]);
    client.create(&mirror).await.map(drop)
}

async fn delete(node: &Node, mirror: &Pod) -> Result<(), Error> {
    let options = DeleteOptions { grace_period_seconds: Some(0), ..client::only_uid(mirror.uid()) };
    match node.client.because("the mirror no longer showed a static pod").delete::<Pod>(&mirror.key(), &options).await {
        Err(error) if error.is_not_found() => Ok(()),
        outcome => outcome,
    }
}
