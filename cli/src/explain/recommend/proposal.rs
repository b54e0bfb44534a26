//! From the evidence on one container to numbers, each with its reason.

use coracle_api::resources::{self, Resources};
use k8s_openapi::api::core::v1::Probe;
use serde::Serialize;

use super::evidence::{Seen, mebibytes};
use crate::explain::Subject;
use crate::explain::origin::Origin;
use crate::output::shell_word;

const LEAST_MILLICORES: u64 = 5;
const LEAST_MEBIBYTES: u64 = 16;
const LEAST_START_SECONDS: u64 = 30;
/// With fewer, a percentile is little more than the largest sample.
const ENOUGH_SAMPLES: u64 = 20;
/// The kinds whose pod template `kubectl set resources` can change.
const SETTABLE: [&str; 5] = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController"];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Proposal {
    pub name: String,
    pub samples: u64,
    pub pods: usize,
    pub cpu_request: Setting,
    pub cpu_limit: Setting,
    pub memory_request: Setting,
    pub memory_limit: Setting,
    pub startup_budget: Setting,
    /// The timing that gives that budget.
    pub startup_probe: Option<StartupProbe>,
    pub cautions: Vec<String>,
    pub command: Option<String>,
}

#[derive(Serialize)]
pub struct Setting {
    pub current: Option<String>,
    pub proposed: Option<String>,
    pub evidence: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StartupProbe {
    pub period_seconds: u64,
    pub failure_threshold: u64,
}

/// None for a container that never gave a sample.
pub fn propose(subject: &Subject, origin: &Origin, name: &str, seen: &Seen, percentile: u8) -> Option<Proposal> {
    let (requests, limits) = (resources::requests(&seen.spec.resources), resources::limits(&seen.spec.resources));
    let (usual_cpu, peak_cpu) = (seen.millicores.percentile(percentile)?, seen.millicores.percentile(100)?);
    let (steady, peak) = (seen.mebibytes.percentile(50)?, seen.mebibytes.percentile(100)?);
    let setting = |of: &Resources, resource: &str, proposed: &str, evidence: String| Setting {
        current: of.find(resource).map(|amount| amount.to_string()),
        proposed: (!proposed.is_empty()).then(|| proposed.to_owned()),
        evidence,
    };

    let millicores = usual_cpu.next_multiple_of(LEAST_MILLICORES);
    let cpu_evidence = format!("{percentile}% of the samples were at most {usual_cpu}m");
    let (cpu_request, cpu_evidence) = at_least(LEAST_MILLICORES, "m", millicores, cpu_evidence);
    let (cpu_limit, cpu_limit_evidence) = match limits.find("cpu") {
        None => (String::new(), format!("the peak was {peak_cpu}m, and a limit would only slow such bursts")),
        Some(_) => {
            let limit = more_by(100, peak_cpu).next_multiple_of(LEAST_MILLICORES);
            let evidence = format!("twice the peak of {peak_cpu}m, since a sample hides shorter bursts");
            at_least(LEAST_MILLICORES, "m", limit, evidence)
        }
    };
    let memory_evidence = format!("steady use (the median) was {steady}Mi; 10% is added");
    let (memory_request, memory_evidence) = at_least(LEAST_MEBIBYTES, "Mi", more_by(10, steady), memory_evidence);
    let (memory_limit, memory_limit_evidence) = match seen.killed_at.map(mebibytes) {
        Some(limit) if limit >= peak => {
            (more_by(100, limit), format!("twice the {limit}Mi at which it was OOM-killed"))
        }
        _ => (more_by(30, peak), format!("the peak was {peak}Mi; 30% is added")),
    };
    let (memory_limit, memory_limit_evidence) =
        at_least(2 * LEAST_MEBIBYTES, "Mi", memory_limit, memory_limit_evidence);
    let (startup_budget, startup_probe) = startup(seen);

    let command = SETTABLE.contains(&&*subject.kind.name).then(|| {
        let cpu_limit = if cpu_limit.is_empty() { String::new() } else { format!("cpu={cpu_limit},") };
        format!(
            "kubectl set resources {} -c {} --requests cpu={cpu_request},memory={memory_request} \
             --limits {cpu_limit}memory={memory_limit}{}",
            subject.arguments(),
            shell_word(name),
            origin.kubectl_flags
        )
    });
    Some(Proposal {
        name: name.to_owned(),
        samples: seen.millicores.count(),
        pods: seen.pods.len(),
        cpu_request: setting(&requests, "cpu", &cpu_request, cpu_evidence),
        cpu_limit: setting(&limits, "cpu", &cpu_limit, cpu_limit_evidence),
        memory_request: setting(&requests, "memory", &memory_request, memory_evidence),
        memory_limit: setting(&limits, "memory", &memory_limit, memory_limit_evidence),
        startup_budget,
        startup_probe,
        cautions: cautions(seen, &limits, peak_cpu),
        command,
    })
}

fn at_least(least: u64, unit: &str, amount: u64, evidence: String) -> (String, String) {
    let floor = if amount < least { format!(", and {least}{unit} is the least proposed") } else { String::new() };
    (format!("{}{unit}", amount.max(least)), evidence + &floor)
}

fn more_by(percent: u64, amount: u64) -> u64 {
    amount.saturating_mul(100 + percent).div_ceil(100)
}

fn startup(seen: &Seen) -> (Setting, Option<StartupProbe>) {
    let current = seen.spec.startup_probe.as_ref().map(|probe| format!("{}s", budget_of(probe)));
    let Some(((pod, _), slowest)) = seen.starts.iter().max_by_key(|(_, start)| **start) else {
        let evidence = match seen.spec.readiness_probe.as_ref().or(seen.spec.startup_probe.as_ref()) {
            Some(_) => "no pod became ready",
            None => "without a readiness probe, nothing tells when it has started",
        };
        return (Setting { current, proposed: None, evidence: evidence.to_owned() }, None);
    };
    let wanted = (2 * slowest.as_secs()).max(LEAST_START_SECONDS);
    let period_seconds = if wanted > 120 { 5 } else { 2 };
    let probe = StartupProbe { period_seconds, failure_threshold: wanted.div_ceil(period_seconds) };
    let evidence = format!(
        "twice the slowest of {} measured ({}s, in {pod}), and at least {LEAST_START_SECONDS}s",
        seen.starts.len(),
        slowest.as_secs()
    );
    (
        Setting { current, proposed: Some(format!("{}s", period_seconds * probe.failure_threshold)), evidence },
        Some(probe),
    )
}

fn budget_of(probe: &Probe) -> i64 {
    let failing = i64::from(probe.period_seconds.unwrap_or(10)) * i64::from(probe.failure_threshold.unwrap_or(3));
    i64::from(probe.initial_delay_seconds.unwrap_or(0)) + failing
}

fn cautions(seen: &Seen, limits: &Resources, peak_cpu: u64) -> Vec<String> {
    let is_throttled = limits.find("cpu").is_some_and(|limit| more_by(25, peak_cpu) >= limit.milli().unsigned_abs());
    let cautions = [
        (
            is_throttled,
            "It came near its CPU limit, so it may want more than was seen. Raise the limit and watch again.",
        ),
        (
            seen.killed_at.is_some(),
            "It ran out of memory, so its true peak is unknown. Raise the limit and watch again.",
        ),
        (seen.millicores.count() < ENOUGH_SAMPLES, "There are few samples. Watch for longer, with --for."),
    ];
    cautions.into_iter().filter(|(applies, _)| *applies).map(|(_, caution)| caution.to_owned()).collect()
}
