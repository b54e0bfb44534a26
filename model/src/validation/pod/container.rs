//! Containers of all three sorts.

use std::collections::HashSet;

use coracle_api::resources::is_sidecar;
use k8s_openapi::api::core::v1::Container;

use super::{Surroundings, environment, mounts, network, probe, security};
use crate::pod::as_container;
use crate::validation::{Field, resources, syntax};
use crate::zero::{Items, Text};

pub const PULL_POLICIES: &[&str] = &["Always", "IfNotPresent", "Never"];

pub fn validate_all(pod: &Surroundings, at: Field) {
    if pod.spec.containers.is_empty() {
        at.child("containers").required("");
    }
    let mut names = HashSet::new();
    let mut host_ports = HashSet::new();
    for (at, container) in at.each("containers", &pod.spec.containers) {
        validate(container, pod, at);
        at.child("name").unique(&container.name, &mut names);
        probe::validate_all(container, pod.spec, at);
        network::claim_host_ports(container, &mut host_ports, at);
    }
    for (at, container) in at.each("initContainers", pod.spec.init_containers.items()) {
        validate(container, pod, at);
        at.child("name").unique(&container.name, &mut names);
        // Init containers run one at a time, so each has the host's ports to itself.
        network::claim_host_ports(container, &mut HashSet::new(), at);
        if is_sidecar(container) {
            probe::validate_all(container, pod.spec, at);
        } else {
            forbid_probes(container, at);
        }
    }
    let targets = names.clone();
    for (at, ephemeral) in at.each("ephemeralContainers", pod.spec.ephemeral_containers.items()) {
        let container = as_container(ephemeral);
        validate(&container, pod, at);
        at.child("name").unique(&ephemeral.name, &mut names);
        if let Some(target) = ephemeral.target_container_name.as_ref().filter(|target| !targets.contains(target)) {
            at.child("targetContainerName").not_found(target);
        }
        forbid_lasting_needs(&container, at);
    }
}

/// An ephemeral container gets nothing that the pod was not given when it was placed, and nothing looks after it.
fn forbid_lasting_needs(container: &Container, at: Field) {
    const FORBIDDEN: &str = "cannot be set for an Ephemeral Container";
    for (name, is_set) in [
        ("ports", container.ports.is_some()),
        ("resources", container.resources.as_ref().is_some_and(|resources| *resources != Default::default())),
        ("resizePolicy", container.resize_policy.is_some()),
        ("restartPolicy", container.restart_policy.is_some()),
        ("restartPolicyRules", container.restart_policy_rules.is_some()),
        ("livenessProbe", container.liveness_probe.is_some()),
        ("readinessProbe", container.readiness_probe.is_some()),
        ("startupProbe", container.startup_probe.is_some()),
        ("lifecycle", container.lifecycle.is_some()),
    ] {
        if is_set {
            at.child(name).forbidden(FORBIDDEN);
        }
    }
    for (at, mount) in at.each("volumeMounts", container.volume_mounts.items()) {
        for (name, path) in [("subPath", &mount.sub_path), ("subPathExpr", &mount.sub_path_expr)] {
            if path.is_some() {
                at.child(name).forbidden(FORBIDDEN);
            }
        }
    }
}

fn validate(container: &Container, pod: &Surroundings, at: Field) {
    at.child("name").present_and_follows(&container.name, syntax::dns_label);
    at.child("image").present(container.image.text());
    at.child("terminationMessagePolicy")
        .one_of(container.termination_message_policy.text(), &["File", "FallbackToLogsOnError"]);
    network::ports(container.ports.items(), at);
    environment::validate(container, pod, at);
    mounts::validate(container, pod, at);
    at.child("imagePullPolicy").one_of(container.image_pull_policy.text(), PULL_POLICIES);
    if let Some(resources) = &container.resources {
        resources::requirements(resources, resources::container_resource, &pod.claims, at.child("resources"));
    }
    resize_policy(container, pod.spec.restart_policy.text(), at);
    if let Some(context) = &container.security_context {
        security::container(context, pod.spec, at.child("securityContext"));
    }
    restart_rules(container, at);
}

fn forbid_probes(container: &Container, at: Field) {
    for (name, is_set) in [
        ("lifecycle", container.lifecycle.is_some()),
        ("livenessProbe", container.liveness_probe.is_some()),
        ("readinessProbe", container.readiness_probe.is_some()),
        ("startupProbe", container.startup_probe.is_some()),
    ] {
        if is_set {
            at.child(name).forbidden("may not be set for init containers without restartPolicy=Always");
        }
    }
}

fn resize_policy(container: &Container, pod_restart_policy: &str, at: Field) {
    let list = at.child("resizePolicy");
    let mut seen = HashSet::new();
    for (at, policy) in at.each("resizePolicy", container.resize_policy.items()) {
        at.unique(&policy.resource_name, &mut seen);
        list.present_and_one_of(&policy.resource_name, &["cpu", "memory"]);
        list.present_and_one_of(&policy.restart_policy, &["NotRequired", "RestartContainer"]);
        if pod_restart_policy == "Never" && policy.restart_policy != "NotRequired" {
            list.invalid(&policy.restart_policy, "must be 'NotRequired' when `restartPolicy` is 'Never'");
        }
    }
}

fn restart_rules(container: &Container, at: Field) {
    let rules = container.restart_policy_rules.items();
    at.child("restartPolicy").one_of_if_set(&container.restart_policy, &["Always", "Never", "OnFailure"]);
    if container.restart_policy.is_none() && !rules.is_empty() {
        at.child("restartPolicy").required("must specify restartPolicy when restart rules are used");
    }
    at.child("restartPolicyRules").max_items(rules.len(), 20);
    for (at, rule) in at.each("restartPolicyRules", rules) {
        at.child("action").one_of(&rule.action, &["Restart", "RestartAllContainers"]);
        match &rule.exit_codes {
            Some(codes) => {
                at.child("exitCodes.operator").one_of(&codes.operator, &["In", "NotIn"]);
                at.child("exitCodes.values").max_items(codes.values.items().len(), 255);
            }
            None => at.child("exitCodes").required("must be specified"),
        }
    }
}
