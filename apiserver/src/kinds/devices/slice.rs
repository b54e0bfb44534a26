//! ResourceSlices: some of the devices in a driver's pool, and the nodes that reach them.

use k8s_openapi::api::core::v1::NodeSelector;
use k8s_openapi::api::resource::v1::{Device, ResourceSlice, ResourceSliceSpec};

use super::{device, names, set, taint, validate_nodes};
use crate::kinds::Part;
use crate::kinds::parts::{Differs, generation};
use crate::kinds::table::Printer;
use crate::kinds::typed::{Rules, Selectable};
use crate::kinds::zero::{Entries, Items, Text};
use crate::validation::{Field, syntax};

const MAX_DEVICES: usize = 128;
const MAX_ELABORATE_DEVICES: usize = 64;
const MAX_COUNTER_SETS: usize = 8;

impl Rules for ResourceSlice {
    const GENERATION: Option<Differs<Self>> = generation!(spec);
    const NAMESPACED: bool = false;
    const STORED_ONLY: Option<&'static str> = super::STORED_ONLY;
    const FIELDS: &'static [Selectable<Self>] = &[
        ("spec.nodeName", |slice| slice.spec.node_name.text().into()),
        ("spec.driver", |slice| slice.spec.driver.clone()),
        ("spec.pool.name", |slice| slice.spec.pool.name.clone()),
    ];
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("Node", "The node that has its devices.", |it, _| it.spec.node_name.text().into()),
        Printer::<Self>::text("Driver", "What publishes it.", |it, _| it.spec.driver.as_str().into()),
        Printer::<Self>::text("Pool", "The pool that it is part of.", |it, _| it.spec.pool.name.as_str().into()),
        Printer::AGE,
    ];

    fn set_defaults(&mut self) {
        self.spec.devices.items_mut().iter_mut().flat_map(|it| it.taints.items_mut()).for_each(taint::set_defaults);
    }

    fn validate(&self, at: Field) {
        let (spec, at) = (&self.spec, at.child("spec"));
        names::driver(&spec.driver, at.child("driver"));
        names::pool(&spec.pool.name, at.child("pool.name"));
        if spec.pool.resource_slice_count <= 0 {
            at.child("pool.resourceSliceCount").invalid(spec.pool.resource_slice_count, "must be greater than zero");
        }
        at.child("pool.generation").non_negative(Some(spec.pool.generation));
        let flags = [("allNodes", spec.all_nodes), ("perDeviceNodeSelection", spec.per_device_node_selection)];
        validate_reach(&spec.node_name, &spec.node_selector, &flags, at);
        validate_devices(spec, at);
        set(at, "sharedCounters", spec.shared_counters.items(), MAX_COUNTER_SETS, |it, at| {
            at.child("name").present_and_follows(&it.name, syntax::dns_label);
            device::validate_counters(&it.counters, at.child("counters"));
            &it.name
        });
        spec.partition_type_attribute.iter().for_each(|name| validate_partitions(name, spec, at));
        validate_skipped(spec.skip_node_operations.items(), at);
    }

    fn validate_update(&self, _: Part, old: &Self, at: Field) {
        self.validate(at);
        at.child("spec.pool.name").immutable(&self.spec.pool.name, &old.spec.pool.name);
        at.child("spec.driver").immutable(&self.spec.driver, &old.spec.driver);
        at.child("spec.nodeName").immutable(&self.spec.node_name, &old.spec.node_name);
    }
}

/// A slice or a device says in exactly one way which nodes reach it.
fn validate_reach(node: &Option<String>, nodes: &Option<NodeSelector>, flags: &[(&str, Option<bool>)], at: Field) {
    at.child("nodeName").follows_if_set(node, syntax::dns_subdomain);
    if let Some(nodes) = nodes {
        validate_nodes(nodes, at.child("nodeSelector"));
        if nodes.node_selector_terms.len() != 1 {
            at.child("nodeSelector.nodeSelectorTerms")
                .invalid(&nodes.node_selector_terms, "must have exactly one node selector term");
        }
    }
    for (name, _) in flags.iter().filter(|(_, flag)| *flag == Some(false)) {
        at.child(name).invalid(false, "must be either unset or set to true");
    }
    let mut ways = vec![("nodeName", !node.text().is_empty()), ("nodeSelector", nodes.is_some())];
    ways.extend(flags.iter().map(|(name, flag)| (*name, *flag == Some(true))));
    let rule = || format!("exactly one of `{}` is required", Vec::from_iter(ways.iter().map(|way| way.0)).join("`, `"));
    match ways.iter().filter(|(_, is_used)| *is_used).count() {
        0 => at.required(rule()),
        1 => {}
        _ => at.inconsistent(format!("{}, but multiple fields are set", rule())),
    }
}

fn validate_devices(spec: &ResourceSliceSpec, at: Field) {
    let Some(devices) = &spec.devices else { return };
    if spec.shared_counters.is_some() {
        at.invalid("", "only one of `sharedCounters` or `devices` is allowed");
    }
    let is_elaborate = |it: &Device| {
        it.taints.is_some() || it.consumes_counters.is_some() || it.attributes.entries().values().any(device::is_list)
    };
    let limit = if devices.iter().any(is_elaborate) { MAX_ELABORATE_DEVICES } else { MAX_DEVICES };
    set(at, "devices", devices, limit, |it, at| {
        device::validate(it, at);
        if spec.per_device_node_selection == Some(true) {
            validate_reach(&it.node_name, &it.node_selector, &[("allNodes", it.all_nodes)], at);
        } else if it.node_name.is_some() || it.node_selector.is_some() || it.all_nodes.is_some() {
            let condition = "if `perDeviceNodeSelection` is set to true in the ResourceSlice spec";
            at.invalid((), format!("`nodeName`, `nodeSelector` and `allNodes` can only be set {condition}"));
        }
        &it.name
    });
}

/// Every device that draws on shared counters has the attribute `name`, as a string.
fn validate_partitions(name: &str, spec: &ResourceSliceSpec, at: Field) {
    let own = at.child("partitionTypeAttribute");
    if !own.passes(|| names::attribute_with_domain(name, own)) {
        return;
    }
    let mut partitions =
        at.each("devices", spec.devices.items()).filter(|(_, it)| it.consumes_counters.is_some()).peekable();
    if partitions.peek().is_none() {
        own.invalid(name, "may only be set on a slice which declares devices that consume counters");
    }
    let short = name.split_once('/').filter(|(domain, _)| *domain == spec.driver).map_or(name, |(_, id)| id);
    for (at, device) in partitions {
        let (attributes, at) = (device.attributes.entries(), at.child("attributes"));
        match attributes.get(name).or(attributes.get(short)) {
            Some(attribute) if attribute.string.is_some() => {}
            Some(attribute) => at
                .key(name)
                .invalid(attribute, "must be a string value because `partitionTypeAttribute` names this attribute"),
            None => at.key(name).required(
                "device consumes counters and `partitionTypeAttribute` names this attribute, so it must be set",
            ),
        }
    }
}

/// `at` is what holds them.
pub fn validate_skipped(operations: &[String], at: Field) {
    let known @ [all, prepare, unprepare] = ["*", "NodePrepareResources", "NodeUnprepareResources"];
    set(at, "skipNodeOperations", operations, usize::MAX, |operation, at| {
        at.one_of(operation, &known);
        operation
    });
    let skips = |operation| operations.iter().any(|it| it == operation);
    if skips(prepare) && !skips(unprepare) && !skips(all) {
        at.child("skipNodeOperations")
            .invalid(operations, format!("{prepare} cannot be skipped unless {unprepare} is also skipped"));
    }
}
