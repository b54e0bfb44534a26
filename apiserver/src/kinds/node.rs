//! Nodes.

use std::collections::{BTreeSet, HashSet};

use coracle_api::{NodeExt, ObjectExt, condition, taint};
use k8s_openapi::api::core::v1::{Node, NodeSpec, NodeStatus, NodeSystemInfo, Taint};
use serde_json::Value;

use super::pod::defaults::{align_with_list, round_to_milli};
use super::table::{self, Printer};
use super::typed::{Rules, Selectable};
use super::zero::{Entries, Items, Text};
use super::{Kind, Part, Subresource};
use crate::validation::{Field, resources, syntax};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["no".into()],
        subresources: vec![Subresource::Proxy, Subresource::Status],
        ..Kind::of::<Node>()
    }
}

impl Rules for Node {
    const NAMESPACED: bool = false;
    const FIELDS: &'static [Selectable<Self>] = &[("spec.unschedulable", |node| node.is_unschedulable().to_string())];
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::text("Status", "Whether it is ready, and whether it is cordoned.", |node, _| state(node).into()),
        Printer::text("Roles", "The roles named by its labels.", |node, _| table::or(&roles(node), "<none>")),
        Printer::AGE,
        Printer::text("Version", "The kubelet's version.", |node, _| info(node, |info| &info.kubelet_version).into()),
        Printer::text("Internal-IP", "Its address in the cluster.", |node, _| address(node, "InternalIP")).wide(),
        Printer::text("External-IP", "Its address outside the cluster.", |node, _| address(node, "ExternalIP")).wide(),
        Printer::text("OS-Image", "Its operating system.", |node, _| {
            table::or(info(node, |info| &info.os_image), "<unknown>")
        })
        .wide(),
        Printer::text("Kernel-Version", "Its kernel and architecture.", |node, _| kernel(node).into()).wide(),
        Printer::text("Container-Runtime", "What runs its containers.", |node, _| {
            table::or(info(node, |info| &info.container_runtime_version), "<unknown>")
        })
        .wide(),
    ];

    fn set_defaults(&mut self) {
        let spec = self.spec.get_or_insert_default();
        align_with_list(&mut spec.pod_cidr, &mut spec.pod_cidrs, |range| range, |range| range);
        let status = self.status.get_or_insert_default();
        if status.allocatable.is_none() {
            status.allocatable.clone_from(&status.capacity);
        }
        round_to_milli(&mut status.capacity);
        round_to_milli(&mut status.allocatable);
    }

    fn prepare_update(&mut self, part: Part, old: &Self) {
        match part {
            Part::Status => self.spec.clone_from(&old.spec),
            _ => self.status.clone_from(&old.status),
        }
    }

    fn validate(&self, at: Field) {
        validate_taints(self.taints(), at);
        if let Some(spec) = &self.spec {
            validate_ranges(spec.pod_cidrs.items(), at);
        }
        if let Some(status) = &self.status {
            validate_resources(status, at);
        }
    }

    fn validate_update(&self, _: Part, old: &Self, at: Field) {
        self.validate(at);
        let mut seen = HashSet::new();
        for (at, address) in at.each("status.addresses", self.status.as_ref().map_or(&[], |s| s.addresses.items())) {
            if !seen.insert((&address.type_, &address.address)) {
                at.duplicate(address);
            }
        }
        if let (Some(spec), Some(old)) = (&self.spec, &old.spec) {
            validate_set_once(spec, old, at.child("spec"));
        }
    }
}

fn validate_taints(taints: &[Taint], at: Field) {
    let mut seen = HashSet::new();
    // Upstream reports taints under the metadata, where they once lived.
    for (at, taint) in at.each("metadata.taints", taints) {
        at.child("key").follows(&taint.key, syntax::qualified_name);
        at.child("value").follows(taint.value.text(), syntax::label_value);
        let effects = [taint::NO_SCHEDULE, taint::PREFER_NO_SCHEDULE, taint::NO_EXECUTE];
        at.child("effect").present_and_one_of(&taint.effect, &effects);
        if !seen.insert((&taint.key, &taint.effect)) {
            at.duplicate_because(taint, "taints must be unique by key and effect pair");
        }
    }
}

fn validate_ranges(ranges: &[String], at: Field) {
    at.each("spec.podCIDRs", ranges).for_each(|(at, range)| at.follows(range, syntax::cidr));
    if !syntax::is_one_per_family(ranges.iter()) {
        at.child("spec.podCIDRs").invalid(ranges, "may specify no more than one CIDR for each IP family");
    }
}

fn validate_resources(status: &NodeStatus, at: Field) {
    for (path, list) in [("status.capacity", &status.capacity), ("status.allocatable", &status.allocatable)] {
        for (name, amount) in list.entries() {
            resources::amount(name, amount, at.child(path).child(name));
        }
    }
}

fn validate_set_once(spec: &NodeSpec, old: &NodeSpec, at: Field) {
    if !old.pod_cidrs.items().is_empty() && spec.pod_cidrs != old.pod_cidrs {
        at.child("podCIDRs").forbidden("node updates may not change podCIDR except from \"\" to valid");
    }
    if old.provider_id.is_some() && spec.provider_id != old.provider_id {
        at.child("providerID").forbidden("node updates may not change providerID except from \"\" to valid");
    }
    if spec.external_id != old.external_id {
        at.child("externalID").forbidden("may not be updated");
    }
}

fn state(node: &Node) -> String {
    let readiness = match condition::find(node.conditions(), "Ready") {
        Some(ready) if ready.status == "True" => "Ready",
        Some(_) => "NotReady",
        None => "Unknown",
    };
    format!("{readiness}{}", if node.is_unschedulable() { ",SchedulingDisabled" } else { "" })
}

fn roles(node: &Node) -> String {
    let named = node.labels().keys().filter_map(|key| key.strip_prefix("node-role.kubernetes.io/"));
    let roles: BTreeSet<_> = named.chain(node.label("kubernetes.io/role")).filter(|role| !role.is_empty()).collect();
    Vec::from_iter(roles).join(",")
}

fn info(node: &Node, read: fn(&NodeSystemInfo) -> &str) -> &str {
    node.status.as_ref().and_then(|status| status.node_info.as_ref()).map_or("", read)
}

fn kernel(node: &Node) -> String {
    let version = Some(info(node, |info| &info.kernel_version)).filter(|text| !text.is_empty()).unwrap_or("<unknown>");
    match info(node, |info| &info.architecture) {
        "" => version.into(),
        architecture => format!("{version} ({architecture})"),
    }
}

fn address(node: &Node, type_: &str) -> Value {
    let mut addresses = node.status.iter().flat_map(|status| status.addresses.items());
    addresses.find(|address| address.type_ == type_).map_or("<none>", |found| &found.address).into()
}
