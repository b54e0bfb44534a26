//! Jobs that run to completion, or are deleted on the way.

use serde_json::{Value, json};

use super::{POLICIES, Workload};
use crate::commands::chaos::run::dice::Dice;
use crate::commands::chaos::run::history::Policy;
use crate::commands::chaos::run::object::Kind;

const PREFIX: &str = "job-";
const MOST_RUNNING: usize = 2;
const MOST_COMPLETE: usize = 3;

/// A Job that is never deleted, so that there is one to check at the end.
pub async fn create_anchor(workload: &Workload<'_>) {
    workload.recorder.create(Kind::Job, "anchor-job", json!({"spec": spec(workload, 3, 2)})).await;
}

pub async fn step(workload: &Workload<'_>, dice: &mut Dice) {
    let (orphans, jobs): (Vec<_>, Vec<_>) = workload.roots(PREFIX).into_iter().partition(|it| it.kind == Kind::Pod);
    for pod in &orphans {
        workload.delete(pod, Policy::Background).await;
    }
    let (complete, running): (Vec<_>, Vec<_>) = jobs.into_iter().partition(|job| job.is_complete());
    if let Some(job) = dice.pick(&complete).filter(|_| complete.len() > MOST_COMPLETE) {
        workload.delete(job, dice.one_of(POLICIES)).await;
    }
    if running.len() < MOST_RUNNING {
        let mut spec = spec(workload, dice.number(2..6), dice.number(1..4));
        spec["completionMode"] = json!(dice.one_of(["Indexed", "NonIndexed"]));
        spec["podReplacementPolicy"] = json!(dice.one_of(["Failed", "TerminatingOrFailed"]));
        workload.recorder.create(Kind::Job, &workload.new_name(PREFIX), json!({"spec": spec})).await;
    } else if let Some(job) = dice.pick(&running).filter(|_| dice.chance(0.05)) {
        workload.delete(job, dice.one_of(POLICIES)).await;
    }
}

/// A Job whose pods succeed after a second, and which no number of lost ones fails.
pub fn spec(workload: &Workload<'_>, completions: u64, parallelism: u64) -> Value {
    let mut template = workload.pod();
    template["metadata"]["annotations"]["simulated.coracle.dev/run-for"] = json!("1s");
    template["spec"]["containers"][0]["command"] = json!(["sleep", "1"]);
    template["spec"]["restartPolicy"] = json!("Never");
    // An evicted pod could come and go unseen, and the checks must know of every pod that was counted.
    template["spec"]["tolerations"] = json!([{"operator": "Exists", "effect": "NoExecute"}]);
    json!({"completions": completions, "parallelism": parallelism, "backoffLimit": i32::MAX, "template": template})
}
