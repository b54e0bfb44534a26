//! Carries out a preemption: the nomination is written first, then each victim is marked and deleted.

use std::sync::Arc;

use coracle_api::{ObjectExt, time};
use coracle_component::backoff::Backoff;
use coracle_component::client::{self, Client, Error, Patch};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use super::{Driver, REFUSAL_PAUSE};
use crate::tenant::Tenant;
use crate::{preemption, state};

impl Driver {
    pub(super) async fn preempt(self: Arc<Self>, pod: Arc<Pod>, node: String, victims: Vec<Arc<Tenant>>) {
        // The victims do not wait for a second try, which the queue makes and, if it fails too, reports.
        self.clone().explain(pod.key()).await.ok();
        self.unexplained.add(pod.key());
        for victim in victims {
            tokio::spawn(self.clone().displace(victim, pod.clone(), node.clone()));
        }
    }

    async fn displace(self: Arc<Self>, victim: Arc<Tenant>, pod: Arc<Pod>, node: String) {
        // Whoever reads the victim's trace may have no right to know the pods of another namespace.
        let who = if pod.namespace() == victim.namespace() { pod.name() } else { "a pod of another namespace" };
        let client = self.client.because(&format!("{who}, of higher priority, needs its room on {node}"));
        let mut backoff = Backoff::reconnecting();
        while let Err(error) = mark_and_delete(&client, &victim).await {
            if error.is_not_found() {
                return;
            }
            if !error.is_transient() {
                self.recorder.warning(&*pod, "FailedScheduling", format!("Cannot preempt {}: {error}", victim.key()));
                tokio::time::sleep(REFUSAL_PAUSE).await;
                return self.tell(|scheduler| scheduler.preemption_refused(&victim, &node));
            }
            backoff.wait().await;
        }
        let victim = Pod { metadata: victim.identity.clone(), ..Pod::default() };
        self.recorder.normal(&victim, "Preempted", format!("Preempted by pod {} on node {node}", pod.uid()));
    }
}

/// Both writes carry the UID, so that a later pod of the same name is spared.
async fn mark_and_delete(client: &Client, victim: &Tenant) -> Result<(), Error> {
    let condition = json!({
        "type": preemption::CONDITION,
        "status": "True",
        "reason": preemption::REASON,
        "message": format!("{}: preempting to accommodate a higher priority pod", state::NAME),
        "lastTransitionTime": time::stamp(Timestamp::now()),
        "observedGeneration": victim.identity.generation,
    });
    let patch = json!({"metadata": {"uid": victim.uid()}, "status": {"conditions": [condition]}});
    client.patch_status::<Pod>(&victim.key(), &Patch::Strategic(patch)).await?;
    client.delete::<Pod>(&victim.key(), &client::only_uid(victim.uid())).await
}
