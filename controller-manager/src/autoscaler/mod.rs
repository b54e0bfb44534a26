//! The HorizontalPodAutoscaler controller sizes a workload by its metrics.
//!
//! ```text
//! readings ──proposal──▶ a count for each metric ──highest──▶ pace: stabilised, then limited ──▶ the scale
//! ```
//!
//! Neither metrics nor a scale can be watched, so it has a loop of its own around its planner: each period it
//! reads them, plans, and writes.

mod metric;
mod pace;
mod plan;
mod pod;
mod proposal;
mod readings;
mod report;
mod selection;
mod settings;
mod target;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use coracle_api::{Key, ObjectExt};
use coracle_component::client::{Client, Error};
use coracle_component::events::Recorder;
use coracle_component::health::Check;
use coracle_component::informer::{Change, Informer};
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::autoscaling::v2::{HorizontalPodAutoscaler as Autoscaler, HorizontalPodAutoscalerStatus};
use parking_lot::Mutex;

use self::pace::History;
use self::plan::Observed;
use self::selection::{Claims, Pods};
pub use self::settings::AutoscalerSettings;
use self::target::{Kinds, Workload};
use crate::executor::Context;

struct Autoscalers {
    client: Client,
    recorder: Recorder,
    settings: AutoscalerSettings,
    autoscalers: Informer<Autoscaler>,
    pods: Pods,
    queue: Queue<Key>,
    kinds: Kinds,
    claims: Mutex<Claims>,
    /// Each with the UID of the autoscaler that it is of.
    histories: Mutex<HashMap<Key, (String, History)>>,
}

pub fn start(context: &Context, name: &'static str, health: Check) {
    let controller = Arc::new(Autoscalers {
        client: context.client.clone(),
        recorder: context.recorder.for_component("horizontal-pod-autoscaler"),
        settings: context.autoscaler_settings,
        autoscalers: context.caches.informer(),
        pods: Pods::new(context.caches.informer()),
        queue: Queue::default(),
        kinds: Kinds::default(),
        claims: Mutex::default(),
        histories: Mutex::default(),
    });
    let queue = controller.queue.clone();
    // Reacting to its own status would have an autoscaler take step after step without a pause.
    controller.autoscalers.on_change(move |change| {
        if !matches!(change, Change::Updated { old, new } if old.spec == new.spec) {
            queue.add(change.object().key());
        }
    });
    let caches = context.caches.clone();
    tokio::spawn(async move {
        caches.synced().await;
        let workers = controller.settings.concurrent_autoscalers.get();
        let working = controller.queue.run(name, workers, |key| controller.clone().work_on(key));
        tokio::join!(caches.report_to(health), working);
    });
}

impl Autoscalers {
    async fn work_on(self: Arc<Self>, key: Key) -> Result<(), Error> {
        let earlier = self.histories.lock().remove(&key);
        let Some(autoscaler) = self.autoscalers.get(&key) else {
            self.claims.lock().set(&key, None);
            return Ok(());
        };
        let mut history = earlier.filter(|(uid, _)| uid == autoscaler.uid()).unwrap_or_default().1;
        // The next period is the retry, since a sooner one could scale again.
        if let Err(error) = self.sync(&autoscaler, &mut history).await
            && !error.is_not_found()
        {
            tracing::warn!("cannot write the status of the autoscaler {key}: {error}");
            self.recorder.warning(&*autoscaler, "FailedUpdateStatus", error.to_string());
        }
        self.histories.lock().insert(key.clone(), (autoscaler.uid().to_owned(), history));
        self.queue.add_after(key, self.settings.sync_period);
        Ok(())
    }

    async fn sync(&self, autoscaler: &Autoscaler, history: &mut History) -> Result<(), Error> {
        let mut stored = autoscaler.clone();
        let report = match Workload::read(&self.client, &self.kinds, autoscaler).await {
            Err(why) => {
                self.claims.lock().set(&autoscaler.key(), None);
                plan::without_scale(autoscaler, &why, Timestamp::now())
            }
            Ok(workload) => {
                let observed = self.observe(autoscaler, &workload).await;
                let mut plan = plan::plan(autoscaler, &observed, history, &self.settings, Timestamp::now());
                if let Some(rescale) = plan.rescale {
                    // Were this written only afterwards, a crash in between would leave the workload at zero for good.
                    if rescale.to == 0 {
                        self.write_status(&mut stored, &plan.report.status).await?;
                    }
                    let outcome = workload.resize(&self.client.because(&rescale.reason), rescale.to).await;
                    let outcome = outcome.map_err(|error| error.to_string());
                    plan::conclude(autoscaler, &mut plan.report, &rescale, outcome, history, Timestamp::now());
                }
                plan.report
            }
        };
        for event in report.events {
            self.recorder.record(event.about.reference(), event.severity(), event.reason, event.message);
        }
        self.write_status(&mut stored, &report.status).await
    }

    async fn observe(&self, autoscaler: &Autoscaler, workload: &Workload) -> Observed {
        let mut observed = Observed { scale: workload.scale.clone(), ..Observed::default() };
        let selector = observed.selector().ok();
        self.claims.lock().set(&autoscaler.key(), selector.clone());
        if let Some(selector) = selector {
            observed.readings = readings::read(&self.client, &self.kinds, autoscaler, &selector).await;
            observed.pods = self.pods.matching(&selector, autoscaler.namespace());
            observed.rival = self.claims.lock().rival(&autoscaler.key(), &observed.pods);
        }
        observed
    }

    /// `stored` is the autoscaler as last read or written.
    async fn write_status(&self, stored: &mut Autoscaler, status: &HorizontalPodAutoscalerStatus) -> Result<(), Error> {
        if stored.status.as_ref() == Some(status) {
            return Ok(());
        }
        let (client, mut attempt) = (self.client.because("the autoscaler looked at its metrics"), 1);
        *stored = loop {
            let conflict =
                match client.update_status(&Autoscaler { status: Some(status.clone()), ..stored.clone() }).await {
                    Err(error) if error.is_conflict() && attempt < target::ATTEMPTS => error,
                    outcome => break outcome?,
                };
            // An edit of the spec meanwhile must not lose the record of what was done.
            let current = client.get::<Autoscaler>(&stored.key()).await?;
            *stored = current.filter(|current| current.uid() == stored.uid()).ok_or(conflict)?;
            attempt += 1;
        };
        // The next plan starts from this status.
        self.autoscalers.reached(stored.revision()).await;
        Ok(())
    }
}
