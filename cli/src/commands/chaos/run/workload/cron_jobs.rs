//! CronJobs that run as often as they can, from the start of the run until its faults end.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::{Workload, jobs};
use crate::commands::chaos::run::object::Kind;

const PREFIX: &str = "cron-";

pub async fn create(workload: &Workload<'_>) {
    // With no history a finished Job frees its name, so nothing but the controller's care prevents a repeat.
    for (policy, history) in [("Forbid", 0), ("Replace", 1)] {
        let spec = json!({
            "schedule": "@every 2s",
            "concurrencyPolicy": policy,
            "successfulJobsHistoryLimit": history,
            "jobTemplate": {"spec": jobs::spec(workload, 1, 1)},
        });
        let name = format!("{PREFIX}{}", policy.to_lowercase());
        workload.recorder.create(Kind::CronJob, &name, json!({"spec": spec})).await;
    }
}

/// Tries until it is acknowledged, since the apiserver may still be starting.
pub async fn suspend(workload: &Workload<'_>) {
    for cron in workload.watchers.those(|object| object.kind == Kind::CronJob) {
        while workload.recorder.patch(&cron, json!({"spec": {"suspend": true}})).await.is_none() {
            sleep(Duration::from_millis(250)).await;
        }
    }
}
