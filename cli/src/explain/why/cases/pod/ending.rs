//! Why a container ended: memory, a probe, or an exit of its own, and whether it ignored TERM.

use coracle_api::quantity::Quantity;
use coracle_api::{ObjectExt, PodExt, resources};
use k8s_openapi::api::core::v1::{ContainerStateTerminated, Pod, Probe};
use serde_json::json;

use super::{Member, members, readiness};
use crate::explain::why::answer::{Cause, Code};
use crate::explain::why::facts::{Facts, subject_of};
use crate::explain::why::words;

const KILLED: i32 = 128 + 9;
const TERMINATED: i32 = 128 + 15;
/// A container has settled once it has run for twice as long as last time, within these bounds in seconds. The kubelet
/// forgets a crash loop at the upper one.
const SETTLING: (i64, i64) = (60, 600);

pub fn is_restarting(member: &Member) -> bool {
    let Some(end) = member.last_end() else { return false };
    match (member.running_since(), member.ended()) {
        (Some(since), _) => {
            let patience = length(end).unwrap_or(0).saturating_mul(2).clamp(SETTLING.0, SETTLING.1);
            member.status.restart_count >= 2 && member.facts.seconds_since(since) < patience
        }
        (None, Some(_)) => end.exit_code != 0 || must_run_for_ever(member),
        (None, None) => member.waiting().is_some_and(|it| it.reason.as_deref() == Some("CrashLoopBackOff")),
    }
}

fn must_run_for_ever(member: &Member) -> bool {
    let policy = member.pod.spec.as_ref().and_then(|spec| spec.restart_policy.as_deref());
    !member.is_step() && member.spec.restart_policy.as_deref().or(policy).is_none_or(|policy| policy == "Always")
}

fn length(end: &ContainerStateTerminated) -> Option<i64> {
    let started = Some(end.started_at.as_ref()?.0).filter(|time| time.as_second() > 0)?;
    Some(end.finished_at.as_ref()?.0.duration_since(started).as_secs().max(0))
}

pub fn restarting(member: &Member) -> Option<Vec<Cause>> {
    let end = member.last_end().filter(|_| is_restarting(member))?;
    let (mut causes, restarts) = (explain(member, end), member.status.restart_count);
    let ran = length(end).map(|seconds| format!(" Its last run took {}.", coracle_api::age::human(seconds)));
    if let Some(cause) = causes.first_mut().filter(|_| restarts > 0) {
        cause
            .details
            .insert(0, format!("It has restarted {}.{}", words::count(restarts, "time"), ran.unwrap_or_default()));
    }
    Some(causes)
}

/// For a healthy pod's summary.
pub fn remark(member: &Member) -> Option<String> {
    let end = member.status.last_state.as_ref()?.terminated.as_ref()?;
    let (name, times) = (&member.spec.name, words::count(member.status.restart_count, "time"));
    let age = member.facts.age(end.finished_at.as_ref()?.0);
    let how = match end.reason.as_deref() {
        Some("OOMKilled") => "ran out of memory".to_owned(),
        _ => match probe_kill(member, end).filter(|kill| kill.is_of_this_run) {
            Some(ProbeKill { kind, probe, .. }) => {
                let outlasted = outlasted_grace(member, probe, end)
                    .map(|grace| format!(", did not stop within its {grace}s grace period, and was killed"));
                format!("failed its {} probe{}", kind.to_lowercase(), outlasted.unwrap_or_default())
            }
            None => format!("exited with code {}{}", end.exit_code, meaning(end.exit_code)),
        },
    };
    Some(format!(" Container {name} has restarted {times}, last {age} ago, when it {how}."))
}

/// For a pod in the phase Failed.
pub fn failed(facts: &Facts, pod: &Pod) -> Vec<Cause> {
    let (subject, status) = (subject_of(pod), pod.status.as_ref());
    let reason = status.and_then(|status| status.reason.as_deref()).filter(|reason| !reason.is_empty());
    let ends = members(facts, pod).filter(|member| reason.is_none() && (member.is_step() || !member.is_init));
    let ends = ends.filter_map(|member| Some(explain(&member, member.ended().filter(|end| end.exit_code != 0)?)));
    let causes: Vec<_> = ends.flatten().collect();
    if !causes.is_empty() {
        return causes;
    }
    let message = match reason {
        Some("Evicted") => "It was evicted, and will not run again.".to_owned(),
        Some("DeadlineExceeded") => "It ran past its activeDeadlineSeconds, and was stopped.".to_owned(),
        Some(reason) => format!("It has failed ({reason}), and will not run again."),
        None => "It has failed, and will not run again.".to_owned(),
    };
    let next = if pod.controller().is_some() {
        "Its owner replaces it, so clear it away."
    } else {
        "Delete it, and create it again."
    };
    let node = pod.node_name().map(|node| format!("It was on {node}."));
    let said = words::quote("Its status says", status.and_then(|status| status.message.as_ref()));
    let delete = facts.act(next, "delete", &subject, "").losing("Its logs go with it.");
    vec![Cause::new(Code::PodFailed, &subject, message).details(node).detail(said).fix(delete)]
}

fn explain(member: &Member, end: &ContainerStateTerminated) -> Vec<Cause> {
    let said = words::quote("Its last message", end.message.as_ref());
    match end.reason.as_deref() {
        Some("OOMKilled") => return vec![out_of_memory(member)],
        Some("StartError" | "ContainerCannotRun") => {
            let fix = member.template().edit("Correct the container's command.");
            return vec![member.cause(Code::CannotStart, "cannot run its command").detail(said).fix(fix)];
        }
        _ => {}
    }
    if let Some(causes) = killed_by_probe(member, end) {
        return causes;
    }
    let previous = member.ended().is_none();
    let cause = match end.exit_code {
        0 => member
            .cause(Code::Exited, "finishes without an error, and so is started again")
            .detail("The restartPolicy is Always, which expects a program that keeps running.")
            .fix(member.template().edit("Give it a command that stays in the foreground, or run it as a Job.")),
        code => {
            let is_probed = member.spec.liveness_probe.is_some() || member.spec.startup_probe.is_some();
            let doubt = (is_probed && matches!(code, KILLED | TERMINATED))
                .then(|| "A failed probe would end it this way, but no event that says so was found.".to_owned());
            member.cause(Code::Exited, &format!("exits with code {code}{}", meaning(code))).details(doubt)
        }
    };
    let read = member.read_log("Read what it wrote before it ended.", previous);
    vec![cause.detail(said).details(member.last_words(previous)).fix(read)]
}

fn meaning(code: i32) -> &'static str {
    match code {
        126 => ", which usually means that a command is not executable",
        127 => ", which usually means that a command was not found",
        134 => ": it aborted",
        KILLED => ": something sent it KILL",
        139 => ": a segmentation fault",
        TERMINATED => ": something sent it TERM",
        _ => "",
    }
}

fn out_of_memory(member: &Member) -> Cause {
    let Some(limit) = resources::limits(&member.spec.resources).find(resources::MEMORY) else {
        return member
            .cause(Code::OutOfMemory, "was killed because its pod or its node ran out of memory")
            .fix(member.template().edit("Request the memory that it needs, so that it gets a node with that much."));
    };
    let doubled = Quantity::from_bytes(limit.value().saturating_mul(2));
    let (description, change) =
        (format!("Unless it leaks, raise the limit to {doubled}."), json!({"limits": {"memory": doubled.to_string()}}));
    member
        .cause(Code::OutOfMemory, &format!("was killed for using more than its memory limit of {limit}"))
        .fix(member.template().patch_container(description, member.spec, json!({"resources": change})))
}

/// The last time that a probe had the container stopped.
struct ProbeKill<'a> {
    /// As events spell it: `Liveness`.
    kind: &'static str,
    probe: &'a Probe,
    is_of_this_run: bool,
}

fn probe_kill<'a>(member: &Member<'a>, end: &ContainerStateTerminated) -> Option<ProbeKill<'a>> {
    let probes = [("Liveness", &member.spec.liveness_probe), ("Startup", &member.spec.startup_probe)];
    let kills = probes.into_iter().filter_map(|(kind, probe)| {
        let probe = probe.as_ref()?;
        let kill = member.event("Killing", &format!("failed {} probe", kind.to_lowercase())).or_else(|| {
            // When the stop ends the whole pod, its event does not say why.
            let failure = member.event("Unhealthy", &format!("{kind} probe failed"))?;
            let stop = member.event("Killing", "Stopping container").filter(|_| member.pod.phase() == "Failed")?;
            (stop.time.duration_since(failure.time).as_secs().abs() <= 1).then_some(stop)
        });
        Some((kill?.time, kind, probe))
    });
    let (time, kind, probe) = kills.max_by_key(|(time, ..)| *time)?;
    let is_of_this_run = end.started_at.as_ref().is_some_and(|started| time > started.0)
        && end.finished_at.as_ref().is_none_or(|finished| time <= finished.0);
    Some(ProbeKill { kind, probe, is_of_this_run })
}

fn killed_by_probe(member: &Member, end: &ContainerStateTerminated) -> Option<Vec<Cause>> {
    let ProbeKill { kind, probe, is_of_this_run } = probe_kill(member, end)?;
    // A pod's events are rationed, so in a long loop the last may be old. The exit must then look like a stop.
    if !is_of_this_run && !matches!(end.exit_code, 0 | KILLED | TERMINATED) {
        return None;
    }
    let (name, failure) = (kind.to_lowercase(), readiness::last_failure(member, kind));
    let cause = member
        .cause(Code::KilledByProbe, &format!("is stopped by the kubelet, because it fails its {name} probe"))
        .details(readiness::evidence(probe, failure))
        .fix(member.read_log("See whether the program says why.", member.ended().is_none()))
        .fix(readiness::repair(member, &name, probe, failure));
    Some([cause].into_iter().chain(ignored_term(member, probe, end)).collect())
}

/// The grace period, if it ran out. The kubelet sends KILL only then.
fn outlasted_grace(member: &Member, probe: &Probe, end: &ContainerStateTerminated) -> Option<i64> {
    let of_pod = member.pod.spec.as_ref().and_then(|spec| spec.termination_grace_period_seconds);
    let grace = probe.termination_grace_period_seconds.or(of_pod).unwrap_or(30);
    (end.exit_code == KILLED && grace != 0).then_some(grace)
}

fn ignored_term(member: &Member, probe: &Probe, end: &ContainerStateTerminated) -> Option<Cause> {
    let grace = outlasted_grace(member, probe, end)?;
    if member.spec.lifecycle.as_ref().is_some_and(|hooks| hooks.pre_stop.is_some()) {
        let predicate = format!("outlasted its {grace}s grace period, preStop hook included, and was killed");
        let fix = member.template().edit("Shorten the preStop hook, or raise terminationGracePeriodSeconds.");
        return Some(member.cause(Code::TermIgnored, &predicate).fix(fix));
    }
    let program = member.spec.command.iter().flatten().next().and_then(|path| path.rsplit('/').next());
    let advice = match program {
        Some("sh" | "bash" | "ash" | "dash") => "A shell does not pass TERM on. Put `exec` before its last command.",
        _ => "Have the program exit on TERM. As process 1 it needs a handler for that, or an init such as tini.",
    };
    let predicate = format!("ignored TERM for the whole {grace}s grace period, and was killed");
    Some(member.cause(Code::TermIgnored, &predicate).fix(member.template().edit(advice)))
}
