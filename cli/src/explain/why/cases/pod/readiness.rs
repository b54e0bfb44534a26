//! A pod that runs and is not Ready: an init container that has not finished, a probe, or a gate.

use coracle_api::{PodExt, condition};
use k8s_openapi::api::core::v1::{Pod, Probe};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::json;

use super::Member;
use crate::explain::why::answer::{Cause, Code};
use crate::explain::why::facts::{Facts, subject_of};
use crate::explain::why::fix::Fix;
use crate::explain::why::words;

pub fn probes(member: &Member) -> Option<Cause> {
    let (since, spec) = (member.running_since()?, member.spec);
    let running = format!("It has been running for {}.", member.facts.age(since));
    if member.is_step() {
        let cause = member.cause(Code::InitRunning, "has not finished, and the others wait for it").detail(running);
        return Some(cause.details(member.last_words(false)).fix(member.read_log("See what it waits for.", false)));
    }
    let (code, kind, probe) = match (&spec.startup_probe, &spec.readiness_probe) {
        _ if member.status.ready => return None,
        (Some(probe), _) if member.status.started != Some(true) => (Code::StartupProbeFailing, "Startup", probe),
        (_, Some(probe)) => (Code::ReadinessProbeFailing, "Readiness", probe),
        _ => return None,
    };
    let name = kind.to_lowercase();
    let (failure, delay) = (last_failure(member, kind), probe.initial_delay_seconds.unwrap_or(0));
    if failure.is_none() && member.facts.seconds_since(since) <= i64::from(delay) + period(probe) {
        let cause = member.cause(Code::Starting, &format!("is waiting for its first {name} probe")).detail(running);
        return Some(cause.details((delay > 0).then(|| format!("The probe's initialDelaySeconds is {delay}."))));
    }
    let cause = member.cause(code, &format!("is running, but fails its {name} probe"));
    let fixes = [member.read_log("See whether the program says why.", false), repair(member, &name, probe, failure)];
    Some(cause.details(evidence(probe, failure)).fixes(fixes))
}

pub fn gates(facts: &Facts, pod: &Pod) -> Vec<Cause> {
    let gates = pod.spec.iter().flat_map(|spec| spec.readiness_gates.iter().flatten()).map(|it| &it.condition_type);
    let closed = gates.filter(|gate| !condition::is_true(pod.conditions(), gate));
    let explain = |gate: &String| {
        let detail = match condition::find(pod.conditions(), gate) {
            Some(set) => words::quote(&format!("It is {}", set.status), set.message.as_ref().or(set.reason.as_ref())),
            None => "No controller has set that condition. Check that the one in charge of it is running.".to_owned(),
        };
        let patch = json!({"status": {"conditions": [{"type": gate, "status": "True"}]}});
        let flags = format!("--subresource status -p {}", crate::output::shell_word(patch.to_string()));
        let open =
            facts.act("If nothing is going to open the gate, do it yourself.", "patch", &subject_of(pod), &flags);
        let message = format!("It is not Ready until its readiness gate {gate} is True.");
        Cause::new(Code::ReadinessGateClosed, &subject_of(pod), message)
            .detail(detail)
            .fix(open.losing("The pod gets traffic without what the gate was waiting for."))
    };
    closed.map(explain).collect()
}

pub fn period(probe: &Probe) -> i64 {
    probe.period_seconds.unwrap_or(10).into()
}

/// `kind` is as events spell it: `Liveness`.
pub fn last_failure<'a>(member: &Member<'a>, kind: &str) -> Option<&'a str> {
    let message = member.event("Unhealthy", &format!("{kind} probe "))?.message;
    Some(message.split_once(':').map_or(message, |(_, why)| why.trim()))
}

pub fn evidence(probe: &Probe, failure: Option<&str>) -> [String; 2] {
    let port = |port: &IntOrString| match port {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(name) => name.clone(),
    };
    let action = match probe {
        Probe { http_get: Some(get), .. } => {
            format!("GET {} on port {}", get.path.as_deref().unwrap_or("/"), port(&get.port))
        }
        Probe { tcp_socket: Some(socket), .. } => format!("connect to port {}", port(&socket.port)),
        Probe { grpc: Some(call), .. } => format!("a gRPC health check on port {}", call.port),
        Probe { exec, .. } => {
            format!("run {}", exec.iter().flat_map(|it| it.command.clone()).flatten().collect::<Vec<_>>().join(" "))
        }
    };
    [
        words::quote("The probe", Some(format!("{action}, every {}s", period(probe)))),
        words::quote("Its last failure", failure),
    ]
}

/// The change to the probe that its failure suggests. `kind` is in lower case.
pub fn repair(member: &Member, kind: &str, probe: &Probe, failure: Option<&str>) -> Fix {
    let (template, field) = (member.template(), format!("{kind}Probe"));
    let said = |words: &[&str]| failure.is_some_and(|failure| words.iter().any(|word| failure.contains(word)));
    if said(&["timed out", "deadline exceeded", "timeout"]) {
        let seconds = probe.timeout_seconds.unwrap_or(1).saturating_mul(5);
        let description = format!("If the program is only slow to answer, let the probe wait {seconds}s.");
        return template.patch_container(description, member.spec, json!({field: {"timeoutSeconds": seconds}}));
    }
    if kind == "startup" {
        let tries = probe.failure_threshold.unwrap_or(3).saturating_mul(4);
        let seconds = i64::from(tries) * period(probe);
        let description = format!("If the program is only slow to start, give it {seconds}s.");
        return template.patch_container(description, member.spec, json!({field: {"failureThreshold": tries}}));
    }
    if kind == "liveness" && member.spec.startup_probe.is_none() && said(&["refused"]) {
        let timing = Probe {
            period_seconds: Some(2),
            failure_threshold: Some(150),
            initial_delay_seconds: None,
            ..probe.clone()
        };
        let description = "If the port is right and the program is slow to start, give it 5m with a startup probe.";
        return template.patch_container(description, member.spec, json!({"startupProbe": timing}));
    }
    template.edit(format!("If the {field} asks for the wrong thing, correct it."))
}
