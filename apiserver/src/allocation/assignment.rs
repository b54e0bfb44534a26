//! Gives one Service the values that it asks for, and chooses those that it leaves open.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;

use k8s_openapi::api::core::v1::ServiceSpec;

use super::ledger::{Ledger, Slot};
use super::ranges::Ranges;
use crate::error::{ApiError, Result, Subject};
use crate::kinds::service::ServiceSpecExt;
use crate::kinds::zero::Items;
use crate::validation::FieldError;

pub struct Assignment<'a> {
    pub subject: Subject<'a>,
    pub ranges: &'a Ranges,
    pub ledger: &'a Ledger,
    /// Whether this is the Service that the first address is kept for.
    pub is_kubernetes: bool,
    /// What it has been given so far, beyond what it had.
    pub gained: HashSet<Slot>,
}

impl Assignment<'_> {
    pub fn complete(&mut self, spec: &mut ServiceSpec, old: Option<&ServiceSpec>) -> Result<()> {
        if spec.needs_cluster_ip() && !spec.is_headless() && !old.is_some_and(ServiceSpec::needs_cluster_ip) {
            self.cluster_ip(spec)?;
        }
        if spec.needs_node_ports() {
            self.node_ports(spec, old)?;
        }
        if spec.needs_health_check() && !old.is_some_and(ServiceSpec::needs_health_check) {
            match spec.health_check_node_port {
                Some(port) => self.take_port(port).map_err(|why| {
                    ApiError::internal(format!("failed to allocate requested HealthCheck NodePort {port}: {why}"))
                })?,
                None => spec.health_check_node_port = Some(self.any_port_but(None, "a HealthCheck NodePort 0")?),
            }
        }
        Ok(())
    }

    fn cluster_ip(&mut self, spec: &mut ServiceSpec) -> Result<()> {
        if let Some(ip) = &spec.cluster_ip {
            let why = match ip.parse::<Ipv4Addr>().ok().filter(|ip| self.ranges.ips.contains(*ip)) {
                None => "the provided network does not match the current range",
                Some(ip) if (self.is_kubernetes || ip != self.ranges.ips.first()) && self.take(Slot::Ip(ip)) => {
                    return Ok(());
                }
                Some(_) => "provided IP is already allocated",
            };
            let error = FieldError::invalid("spec.clusterIPs", [ip], format!("failed to allocate IP {ip}: {why}"));
            return Err(ApiError::invalid(self.subject, &[error]));
        }
        let ip = self.ranges.ips.candidates(rand::random()).find(|ip| self.take(Slot::Ip(*ip))).ok_or_else(|| {
            ApiError::internal(format!(
                "failed to allocate a serviceIP for Service {:?}: range is full",
                self.subject.name
            ))
        })?;
        (spec.cluster_ip, spec.cluster_ips) = (Some(ip.to_string()), Some(vec![ip.to_string()]));
        Ok(())
    }

    fn node_ports(&mut self, spec: &mut ServiceSpec, old: Option<&ServiceSpec>) -> Result<()> {
        let had: HashSet<_> =
            old.into_iter().filter(|old| old.needs_node_ports()).flat_map(ServiceSpec::node_ports).collect();
        // In a new Service one port's protocols share a node port, and other ports do not. Later, any may.
        let group = |port: i32| old.is_none().then_some(port);
        let (mut named, mut by_port) = (HashSet::new(), HashMap::new());

        // Those that are named go first, or a random choice might take one of them.
        for (index, port) in spec.ports.items().iter().enumerate() {
            let Some(number) = port.node_port else { continue };
            by_port.entry(port.port).or_insert(number);
            if !had.contains(&number) && named.insert((group(port.port), number)) {
                self.take_port(number).map_err(|why| {
                    let error = FieldError::invalid(format!("spec.ports[{index}].nodePort"), number, why);
                    ApiError::invalid(self.subject, &[error])
                })?;
            }
        }
        if spec.is("LoadBalancer") && spec.allocate_load_balancer_node_ports == Some(false) {
            return Ok(());
        }
        let promised = spec.health_check_node_port;
        for port in spec.ports.items_mut().iter_mut().filter(|port| port.node_port.is_none()) {
            let number = match group(port.port).and_then(|port| by_port.get(&port)) {
                Some(shared) => *shared,
                None => self.any_port_but(promised, "a nodePort")?,
            };
            by_port.insert(port.port, number);
            port.node_port = Some(number);
        }
        Ok(())
    }

    fn take_port(&mut self, port: i32) -> Result<(), String> {
        if !self.ranges.ports.contains(port) {
            return Err(format!(
                "provided port is not in the valid range. The range of valid ports is {}",
                self.ranges.ports
            ));
        }
        self.take(Slot::Port(port)).then_some(()).ok_or_else(|| "provided port is already allocated".to_owned())
    }

    fn any_port_but(&mut self, spared: Option<i32>, what: &str) -> Result<i32> {
        let mut candidates = self.ranges.ports.candidates(rand::random());
        let port = candidates.find(|port| Some(*port) != spared && self.take(Slot::Port(*port)));
        port.ok_or_else(|| ApiError::internal(format!("failed to allocate {what}: range is full")))
    }

    /// Whether the slot was free.
    fn take(&mut self, slot: Slot) -> bool {
        !self.ledger.is_taken(slot) && self.gained.insert(slot)
    }
}
