//! Changing a Service. Clients rarely repeat what the server filled in, and rarely clear it when they change the type.

use std::collections::{HashMap, HashSet};

use k8s_openapi::api::core::v1::ServiceSpec;

use super::spec::ServiceSpecExt;
use crate::kinds::zero::{Items, Text};
use crate::validation::Field;

pub fn prepare(spec: &mut ServiceSpec, old: &ServiceSpec) {
    keep_allocations(spec, old);
    // A client that knows only `clusterIP` means the list to follow it.
    if spec.cluster_ip != old.cluster_ip && spec.cluster_ips == old.cluster_ips || spec.cluster_ips.is_none() {
        spec.cluster_ips = spec.cluster_ip.clone().map(|ip| vec![ip]);
    }
    drop_what_no_longer_applies(spec, old);
}

fn keep_allocations(spec: &mut ServiceSpec, old: &ServiceSpec) {
    if spec.needs_cluster_ip() {
        spec.cluster_ip = spec.cluster_ip.take().or_else(|| old.cluster_ip.clone());
        spec.cluster_ips = spec.cluster_ips.take().or_else(|| old.cluster_ips.clone());
    }
    if spec.needs_health_check() {
        spec.health_check_node_port = spec.health_check_node_port.or(old.health_check_node_port);
    }
    // Leaving a node port out is how a load balancer that allocates none gives it up.
    if spec.needs_node_ports() && spec.allocate_load_balancer_node_ports != Some(false) {
        let named: HashSet<_> = spec.node_ports().collect();
        let by_name: HashMap<_, _> = old.ports.items().iter().map(|port| (&port.name, port.node_port)).collect();
        for port in spec.ports.items_mut().iter_mut().filter(|port| port.node_port.is_none()) {
            port.node_port = by_name.get(&port.name).copied().flatten().filter(|number| !named.contains(number));
        }
    }
}

/// Only what the client left as it was. A value that it changed is kept, for validation to refuse.
fn drop_what_no_longer_applies(spec: &mut ServiceSpec, old: &ServiceSpec) {
    fn drop_unchanged<T: PartialEq>(field: &mut Option<T>, old: &Option<T>) {
        field.take_if(|value| Some(&*value) == old.as_ref());
    }
    if !spec.needs_cluster_ip() {
        if (&spec.cluster_ip, &spec.cluster_ips) == (&old.cluster_ip, &old.cluster_ips) {
            (spec.cluster_ip, spec.cluster_ips) = (None, None);
        }
        drop_unchanged(&mut spec.ip_families, &old.ip_families);
        drop_unchanged(&mut spec.ip_family_policy, &old.ip_family_policy);
    }
    let had: HashSet<_> = old.node_ports().collect();
    if !spec.needs_node_ports() && spec.node_ports().all(|number| had.contains(&number)) {
        spec.ports.items_mut().iter_mut().for_each(|port| port.node_port = None);
    }
    if !spec.needs_health_check() {
        drop_unchanged(&mut spec.health_check_node_port, &old.health_check_node_port);
    }
    if !spec.is("LoadBalancer") {
        drop_unchanged(&mut spec.allocate_load_balancer_node_ports, &old.allocate_load_balancer_node_ports);
        drop_unchanged(&mut spec.load_balancer_class, &old.load_balancer_class);
    }
    if !spec.is_reachable_from_outside() {
        drop_unchanged(&mut spec.external_traffic_policy, &old.external_traffic_policy);
    }
}

pub fn validate(spec: &ServiceSpec, old: &ServiceSpec, at: Field) {
    if spec.needs_cluster_ip() && old.needs_cluster_ip() && spec.cluster_ip.text() != old.cluster_ip.text() {
        at.child("clusterIPs").key("0").invalid(&spec.cluster_ips, "may not change once set");
    }
    if spec.is("LoadBalancer") && old.is("LoadBalancer") && spec.load_balancer_class != old.load_balancer_class {
        at.child("loadBalancerClass").invalid(&spec.load_balancer_class, "may not change once set");
    }
    if spec.needs_health_check()
        && old.needs_health_check()
        && spec.health_check_node_port != old.health_check_node_port
    {
        at.child("healthCheckNodePort").forbidden("field is immutable");
    }
}
