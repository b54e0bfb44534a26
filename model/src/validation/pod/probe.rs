//! Probes and lifecycle hooks.

use k8s_openapi::api::core::v1::{
    Container, ExecAction, HTTPGetAction, LifecycleHandler, PodSpec, Probe, TCPSocketAction,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{choose_one, network};
use crate::validation::{Field, syntax};
use crate::zero::{Items, Text};

pub fn validate_all(container: &Container, pod: &PodSpec, at: Field) {
    if let Some(lifecycle) = &container.lifecycle {
        for (path, handler) in
            [("lifecycle.postStart", &lifecycle.post_start), ("lifecycle.preStop", &lifecycle.pre_stop)]
        {
            if let Some(handler) = handler {
                hook(handler, pod.termination_grace_period_seconds.unwrap_or(0), at.child(path));
            }
        }
    }
    for (name, restarting) in [("livenessProbe", &container.liveness_probe), ("startupProbe", &container.startup_probe)]
    {
        let Some(restarting) = restarting else { continue };
        probe(restarting, at.child(name));
        if restarting.success_threshold != Some(1) {
            at.child(name).child("successThreshold").invalid(restarting.success_threshold, "must be 1");
        }
    }
    if let Some(readiness) = &container.readiness_probe {
        probe(readiness, at.child("readinessProbe"));
        if let Some(seconds) = readiness.termination_grace_period_seconds {
            at.child("readinessProbe.terminationGracePeriodSeconds")
                .invalid(seconds, "must not be set for readinessProbes");
        }
    }
}

fn probe(probe: &Probe, at: Field) {
    let chosen = action(&probe.exec, &probe.http_get, &probe.tcp_socket, ("grpc", probe.grpc.is_some()), at);
    if let (Some("grpc"), Some(grpc)) = (chosen, &probe.grpc) {
        network::port_number(grpc.port, at.child("grpc.port"));
    }
    at.child("initialDelaySeconds").non_negative(probe.initial_delay_seconds);
    at.child("timeoutSeconds").non_negative(probe.timeout_seconds);
    at.child("periodSeconds").non_negative(probe.period_seconds);
    at.child("successThreshold").non_negative(probe.success_threshold);
    at.child("failureThreshold").non_negative(probe.failure_threshold);
    if let Some(seconds @ ..=0) = probe.termination_grace_period_seconds {
        at.child("terminationGracePeriodSeconds").invalid(seconds, "must be greater than 0");
    }
}

fn hook(hook: &LifecycleHandler, grace: i64, at: Field) {
    let chosen = action(&hook.exec, &hook.http_get, &hook.tcp_socket, ("sleep", hook.sleep.is_some()), at);
    if let (Some("sleep"), Some(sleep)) = (chosen, &hook.sleep)
        && !(0..=grace).contains(&sleep.seconds)
    {
        let detail = format!("must be non-negative and less than terminationGracePeriodSeconds ({grace})");
        at.child("sleep").invalid(sleep.seconds, detail);
    }
}

/// Validates the choice between the three actions that probes and hooks share and an `other`, and returns it.
fn action(
    exec: &Option<ExecAction>,
    http: &Option<HTTPGetAction>,
    tcp: &Option<TCPSocketAction>,
    other: (&'static str, bool),
    at: Field,
) -> Option<&'static str> {
    match (exec, http, tcp) {
        (Some(exec), ..) if exec.command.items().is_empty() => at.child("exec.command").required(""),
        (None, Some(http), _) => http_get(http, at.child("httpGet")),
        (None, None, Some(tcp)) => port(&tcp.port, at.child("tcpSocket.port")),
        _ => {}
    }
    choose_one(
        &[("exec", exec.is_some()), ("httpGet", http.is_some()), ("tcpSocket", tcp.is_some()), other],
        "handler",
        at,
    )
}

fn http_get(http: &HTTPGetAction, at: Field) {
    port(&http.port, at.child("port"));
    at.child("scheme").one_of(http.scheme.text(), &["HTTP", "HTTPS"]);
    for header in http.http_headers.items() {
        at.child("httpHeaders").follows(&header.name, syntax::header_name);
    }
}

fn port(port: &IntOrString, at: Field) {
    match port {
        IntOrString::Int(number) => network::port_number(*number, at),
        IntOrString::String(name) => at.follows(name, syntax::port_name),
    }
}
