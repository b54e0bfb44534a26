//! A pod's ports, host name and resolver.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::{Container, ContainerPort, PodDNSConfig, PodSpec};

use crate::validation::{Field, syntax};
use crate::zero::{Items, Text};

pub fn validate(spec: &PodSpec, at: Field) {
    if spec.host_network == Some(true) {
        ports_match_the_host(spec, at);
    }
    let policies = ["ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"];
    at.child("dnsPolicy").one_of(spec.dns_policy.text(), &policies);
    match &spec.dns_config {
        None if spec.dns_policy.text() == "None" => {
            at.child("dnsConfig").required("must provide `dnsConfig` when `dnsPolicy` is None");
        }
        Some(config) if spec.dns_policy.text() == "None" && config.nameservers.items().is_empty() => {
            at.child("dnsConfig.nameservers")
                .required("must provide at least one DNS nameserver when `dnsPolicy` is None");
        }
        Some(config) => resolver(config, at.child("dnsConfig")),
        None => {}
    }

    at.child("hostname").follows_if_set(&spec.hostname, syntax::dns_label);
    at.child("subdomain").follows_if_set(&spec.subdomain, syntax::dns_label);
    if let Some(name) = &spec.hostname_override {
        let at = at.child("hostnameOverride");
        for (other, value) in [("setHostnameAsFQDN", spec.set_hostname_as_fqdn), ("hostNetwork", spec.host_network)] {
            if value == Some(true) {
                at.forbidden(format!("may not be specified when {other} is true"));
            }
        }
        at.max_bytes(name.len(), 64);
        at.follows(name, syntax::dns_subdomain);
    }
    for (at, alias) in at.each("hostAliases", spec.host_aliases.items()) {
        at.child("ip").follows(&alias.ip, syntax::ip_address);
        at.each("hostnames", alias.hostnames.items()).for_each(|(at, name)| at.follows(name, syntax::dns_subdomain));
    }
}

fn ports_match_the_host(spec: &PodSpec, at: Field) {
    for (at, container) in at.each("containers", &spec.containers) {
        for (at, port) in at.each("ports", container.ports.items()) {
            if let Some(host_port) = port.host_port.filter(|host_port| *host_port != port.container_port) {
                at.child("hostPort").invalid(host_port, "must match `containerPort` when `hostNetwork` is true");
            }
        }
    }
}

fn resolver(config: &PodDNSConfig, at: Field) {
    let (servers, searches) = (config.nameservers.items(), config.searches.items());
    if servers.len() > 3 {
        at.child("nameservers").invalid(servers, "must not have more than 3 nameservers");
    }
    at.each("nameservers", servers).for_each(|(at, server)| at.follows(server, syntax::ip_address));
    if searches.len() > 32 {
        at.child("searches").invalid(searches, "must not have more than 32 search paths");
    }
    if searches.join(" ").len() > 2048 {
        at.child("searches")
            .invalid(searches, "must not have more than 2048 characters (including spaces) in the search list");
    }
    at.each("searches", searches).for_each(|(at, domain)| at.follows(domain, syntax::search_domain));
    for (at, option) in at.each("options", config.options.items()) {
        if option.name.text().is_empty() {
            at.required("must not be empty");
        }
    }
}

pub fn port_number(number: i32, at: Field) {
    at.within(Some(number), 1..=65535);
}

pub fn ports(ports: &[ContainerPort], at: Field) {
    let mut names = HashSet::new();
    for (at, port) in at.each("ports", ports) {
        if let Some(name) = &port.name
            && at.passes(|| at.child("name").follows(name, syntax::port_name))
        {
            at.child("name").unique(name, &mut names);
        }
        match port.container_port {
            0 => at.child("containerPort").required(""),
            number => port_number(number, at.child("containerPort")),
        }
        if let Some(number) = port.host_port {
            port_number(number, at.child("hostPort"));
        }
        at.child("protocol").one_of(port.protocol.text(), &["SCTP", "TCP", "UDP"]);
    }
}

/// Adds the container's host ports to `taken`, and reports those that were there.
pub fn claim_host_ports(container: &Container, taken: &mut HashSet<String>, at: Field) {
    for (at, port) in at.each("ports", container.ports.items()) {
        let Some(number) = port.host_port else { continue };
        if let Some(twice) = taken.replace(format!("{}/{}/{number}", port.protocol.text(), port.host_ip.text())) {
            at.child("hostPort").duplicate(twice);
        }
    }
}
