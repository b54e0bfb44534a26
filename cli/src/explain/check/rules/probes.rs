//! Probes that restart a container which is only slow.

use coracle_api::{ObjectExt, PodExt};
use coracle_model::zero::{Items, Text};
use k8s_openapi::api::core::v1::{Container, Pod, Probe};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::explain::check::finding::Severity::{Note, Warning};
use crate::explain::check::finding::{Finding, Rule, listed};
use crate::explain::check::scene::Case;
use crate::explain::check::workload::Member;
use crate::explain::start_time;

pub const STRICT_LIVENESS: Rule = Rule {
    id: "strict-liveness",
    severity: Warning,
    consequence: "An overloaded container is restarted before a rest from traffic can help it. Its load moves to the \
                  other pods, which are restarted in turn.",
    fix: "Raise the liveness probe's failureThreshold well above that of readiness, or give it an endpoint of its own.",
};
pub const LONG_INITIAL_DELAY: Rule = Rule {
    id: "long-initial-delay",
    severity: Note,
    consequence: "A fixed delay is a guess. A quick start waits it out, and a slower one fails the probe all the same.",
    fix: "Add a startupProbe whose periodSeconds times failureThreshold covers the slowest start, and drop the delay.",
};
pub const DEFAULT_PROBE_TIMEOUT: Rule = Rule {
    id: "default-probe-timeout",
    severity: Warning,
    consequence: "A busy or throttled container answers late, and is restarted or loses its traffic for that alone.",
    fix: "Set timeoutSeconds: 3 to 5 suits most. If 1 is what you want, write it.",
};
pub const FREQUENT_EXEC_PROBE: Rule = Rule {
    id: "frequent-exec-probe",
    severity: Note,
    consequence: "Each run starts a process in the container, which costs every node CPU and the container memory.",
    fix: "Use httpGet, tcpSocket or grpc, or set periodSeconds to 10 or more.",
};
pub const SLOW_START: Rule = Rule {
    id: "slow-start",
    severity: Warning,
    consequence: "The container can be killed before it has started, again and again.",
    fix: "Give it a startupProbe that allows twice the measured start. `coracle recommend KIND/NAME` works one out.",
};

const LONG_DELAY_SECONDS: i64 = 30;
const USUAL_PERIOD_SECONDS: i64 = 10;

pub fn review(case: Case) -> Vec<Finding> {
    let (mut findings, pods) = (Vec::new(), case.scene.cluster.pods_of(case.workload));
    for member in case.workload.members() {
        findings.extend([strict_liveness, long_delay, default_timeout].iter().filter_map(|rule| rule(&member)));
        findings.extend(frequent_exec(&member));
        findings.extend(slow_start(&member, &pods));
    }
    findings
}

/// The probes that go on for the container's whole life, each with its field.
fn lasting(container: &Container) -> impl Iterator<Item = (&'static str, &Probe)> {
    let probes = [("livenessProbe", &container.liveness_probe), ("readinessProbe", &container.readiness_probe)];
    probes.into_iter().filter_map(|(field, probe)| Some((field, probe.as_ref()?)))
}

fn seconds(field: Option<i32>) -> i64 {
    field.unwrap_or(0).into()
}

/// For how long it may fail.
fn patience(probe: &Probe) -> i64 {
    seconds(probe.period_seconds) * seconds(probe.failure_threshold)
}

/// What it asks, in words that are equal if the question is.
fn endpoint(probe: &Probe, container: &Container) -> String {
    let port = |port: &IntOrString| match port {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(name) => (container.ports.items().iter())
            .find(|port| port.name.text() == name)
            .map_or_else(|| name.clone(), |port| port.container_port.to_string()),
    };
    let http = probe.http_get.as_ref().map(|get| format!("{} on port {}", get.path.text(), port(&get.port)));
    let tcp = probe.tcp_socket.as_ref().map(|socket| format!("port {}", port(&socket.port)));
    let grpc = probe.grpc.as_ref().map(|grpc| {
        format!(
            "gRPC {} on port {}",
            grpc.service.as_deref().filter(|it| !it.is_empty()).unwrap_or("health"),
            grpc.port
        )
    });
    let exec = probe.exec.as_ref().map(|exec| format!("`{}`", exec.command.items().join(" ")));
    http.or(tcp).or(grpc).or(exec).unwrap_or_default()
}

/// Headers can make another question of the same path.
fn ask_the_same(one: &Probe, other: &Probe, container: &Container) -> bool {
    let headers = |probe: &Probe| probe.http_get.as_ref().and_then(|get| get.http_headers.clone());
    endpoint(one, container) == endpoint(other, container) && headers(one) == headers(other)
}

fn strict_liveness(member: &Member) -> Option<Finding> {
    let container = member.container;
    let (liveness, readiness) = container.liveness_probe.as_ref().zip(container.readiness_probe.as_ref())?;
    let tolerance = |probe: &Probe| (patience(probe), probe.timeout_seconds);
    if !ask_the_same(liveness, readiness, container) || tolerance(liveness) > tolerance(readiness) {
        return None;
    }
    let (asked, restart, rest) = (endpoint(liveness, container), patience(liveness), patience(readiness));
    let message = format!("if {asked:.80} fails, {member} is restarted after {restart} s and not ready after {rest} s");
    Some(STRICT_LIVENESS.at(member.place("livenessProbe"), message))
}

fn long_delay(member: &Member) -> Option<Finding> {
    let delays = lasting(member.container).map(|(field, probe)| (field, seconds(probe.initial_delay_seconds)));
    let mut long = delays.filter(|(_, delay)| *delay >= LONG_DELAY_SECONDS && member.container.startup_probe.is_none());
    let (field, delay) = long.next()?;
    let message = format!("the {field} of {member} waits {delay} s, and there is no startupProbe");
    Some(LONG_INITIAL_DELAY.at(member.place(&format!("{field}.initialDelaySeconds")), message))
}

fn default_timeout(member: &Member) -> Option<Finding> {
    let is_default = |(field, probe): &(&str, &Probe)| {
        probe.timeout_seconds == Some(1) && !member.wrote(&format!("{field}.timeoutSeconds"))
    };
    let fields: Vec<_> = lasting(member.container).filter(is_default).map(|(field, _)| field).collect();
    let first = fields.first()?;
    let message = format!("{member} has the default 1 s to answer its {}", listed(&fields));
    let finding = DEFAULT_PROBE_TIMEOUT.at(member.place(&format!("{first}.timeoutSeconds")), message);
    Some(finding.only_note_if(*first != "livenessProbe"))
}

fn frequent_exec(member: &Member) -> Vec<Finding> {
    let execs = lasting(member.container).filter(|(_, probe)| probe.exec.is_some());
    let periods = execs.map(|(field, probe)| (field, seconds(probe.period_seconds)));
    let findings = periods.filter(|(_, period)| *period < USUAL_PERIOD_SECONDS).map(|(field, period)| {
        let message = format!("the {field} of {member} runs a command every {period} s");
        FREQUENT_EXEC_PROBE.at(member.place(&format!("{field}.periodSeconds")), message)
    });
    findings.collect()
}

/// The probe that kills a container which is slow to start, with its field.
fn executioner(container: &Container) -> Option<(&'static str, &Probe)> {
    let startup = container.startup_probe.as_ref().map(|probe| ("startupProbe", probe));
    startup.or(container.liveness_probe.as_ref().map(|probe| ("livenessProbe", probe)))
}

fn slow_start(member: &Member, pods: &[&Pod]) -> Option<Finding> {
    let (field, probe) = executioner(member.container)?;
    let allowed = seconds(probe.initial_delay_seconds) + patience(probe) - seconds(probe.period_seconds);
    // The quickest, since a pod that lost and regained readiness seems to have started that late.
    let starts = pods.iter().filter_map(|pod| Some((start(pod, member.container, probe)?, pod.name())));
    let (took, pod) = starts.min().filter(|(took, _)| *took > allowed)?;
    let message = format!("{member} took at least {took} s to start in pod {pod}, but its {field} allows {allowed} s");
    Some(SLOW_START.at(member.place(field), message))
}

/// The seconds for which `probe` would have failed in this pod, at the least.
fn start(pod: &Pod, planned: &Container, probe: &Probe) -> Option<i64> {
    let running = pod.containers().iter().chain(pod.init_containers()).find(|it| it.name == planned.name)?;
    let measured = i64::try_from(start_time::measured(pod, running)?.as_secs()).ok()?;
    let witness = running.readiness_probe.as_ref().or(running.startup_probe.as_ref())?;
    // It has survived this very probe, so whatever that asks was up sooner than the container was ready.
    let is_survivor =
        executioner(running).is_some_and(|(_, own)| own == probe) && !ask_the_same(probe, witness, running);
    // All that is known is that the try before the successful one failed, if there was one.
    let last_failure = measured - seconds(witness.period_seconds);
    Some(if is_survivor || last_failure <= seconds(witness.initial_delay_seconds) { 0 } else { last_failure })
}
