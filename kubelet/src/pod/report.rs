//! Writes a pod's status, and in the end deletes the pod. It runs beside the pod's worker, so an
//! apiserver that is down holds up no container; when it is back it gets only the latest status.

use std::sync::Arc;
use std::time::Duration;

use coracle_api::ObjectExt;
use coracle_component::backoff::Backoff;
use coracle_component::client::{self, Client, Error};
use k8s_openapi::api::core::v1::{Pod, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::DeleteOptions;
use tokio::sync::watch;

use super::run::Account;

/// For a write that the apiserver refuses, which trying again soon will not change.
const AFTER_REFUSAL: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));

pub struct Report {
    /// The version of the pod that `status` was worked out from.
    pub pod: Arc<Pod>,
    pub status: PodStatus,
    /// Nothing of the pod runs any more.
    pub released: bool,
    /// How each container that has been stopped took its signal.
    pub stops: Vec<Account>,
}

pub async fn keep_reporting(client: Client, mut reports: watch::Receiver<Option<Arc<Report>>>) {
    let mut reporter = Reporter { client, written: None, deleted: false };
    let (mut reconnecting, mut refused) = (Backoff::reconnecting(), AFTER_REFUSAL);
    loop {
        let report = reports.borrow_and_update().clone();
        let mut retry_in = None;
        if let Some(report) = report {
            // Boxed, so that an idle pod does not hold the room for a request.
            match Box::pin(reporter.deliver(&report)).await {
                Ok(()) => (reconnecting, refused) = (Backoff::reconnecting(), AFTER_REFUSAL),
                // After a conflict the watch is about to bring the newer pod, and with it a new report.
                Err(error) if error.is_transient() || error.is_conflict() || error.is_not_found() => {
                    tracing::debug!("cannot report on pod {} yet: {error}", report.pod.key());
                    retry_in = Some(reconnecting.next_delay());
                }
                Err(error) => {
                    tracing::warn!("cannot report on pod {}: {error}", report.pod.key());
                    retry_in = Some(refused.next_delay());
                }
            }
        }
        tokio::select! {
            changed = reports.changed() => if changed.is_err() { return },
            () = tokio::time::sleep(retry_in.unwrap_or_default()), if retry_in.is_some() => {}
        }
    }
}

struct Reporter {
    client: Client,
    /// The revision that our last write made, which the watch may not have brought yet, and what it said.
    written: Option<(u64, Arc<Report>)>,
    deleted: bool,
}

impl Reporter {
    async fn deliver(&mut self, report: &Arc<Report>) -> Result<(), Error> {
        let pod = &report.pod;
        let (revision, stored) = match &self.written {
            Some((revision, written)) if *revision >= pod.revision() => (*revision, Some(&written.status)),
            _ => (pod.revision(), pod.status.as_ref()),
        };
        if stored != Some(&report.status) {
            // The revision and the UID make this fail rather than undo another's write or land on a namesake.
            let mut update =
                Pod { metadata: pod.metadata.clone(), spec: pod.spec.clone(), status: Some(report.status.clone()) };
            update.metadata.resource_version = Some(revision.to_string());
            let stored = self.client.because(&self.reason(report)).update_status(&update).await?;
            self.written = Some((stored.revision(), report.clone()));
        }
        if report.released && pod.is_terminating() && !self.deleted {
            let options = DeleteOptions { grace_period_seconds: Some(0), ..client::only_uid(pod.uid()) };
            self.client.because("the pod's containers have stopped").delete::<Pod>(&pod.key(), &options).await?;
            self.deleted = true;
        }
        Ok(())
    }

    /// Each stop is told once, with the first status that shows the exit.
    fn reason(&self, report: &Report) -> String {
        let told = self.written.as_ref().map_or(&[][..], |(_, written)| &written.stops);
        let news: Vec<_> = report.stops.iter().filter(|stop| !told.contains(stop)).map(|stop| &*stop.text).collect();
        if news.is_empty() { "the pod's containers changed".to_owned() } else { news.join("; ") }
    }
}
