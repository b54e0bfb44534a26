//! The kinds that the apiserver serves. Each is a row of facts ([`Kind`]) and a small [`Strategy`];
//! the request path is the same for all of them.

mod access_review;
mod admission_policy;
pub mod api_service;
mod autoscaler;
pub mod compatibility;
mod component_status;
mod config_map;
mod controller_revision;
mod cron_job;
mod csi;
mod daemon_set;
pub mod definition;
mod deployment;
pub mod devices;
mod disruption_budget;
mod endpoints;
mod event;
mod flow_control;
mod job;
mod lease;
mod limit_range;
mod namespace;
pub mod networking;
mod node;
mod object;
mod parts;
pub mod pod;
mod pod_template;
pub mod priority_class;
pub mod rbac;
mod replica_set;
mod replication_controller;
mod resource_quota;
mod row;
mod runtime_class;
pub mod scale;
mod secret;
pub mod service;
mod service_account;
mod signing;
pub mod signing_request;
mod stateful_set;
mod storage;
mod storage_migration;
mod strategy;
mod table;
mod typed;
mod usage;
pub mod webhook_configuration;
mod workload;

pub(crate) use coracle_model::zero;

#[cfg(test)]
pub(crate) mod tests;

pub use object::Object;
pub use row::{Kind, Subresource, View};
pub use strategy::{Part, Strategy};
pub use table::{Column, Printer};

/// Every built-in kind, in the order of discovery.
pub fn built_in() -> Vec<Kind> {
    let [mutating_webhooks, validating_webhooks] = webhook_configuration::kinds();
    let [ingress_classes, ingresses, ip_addresses, network_policies, service_ranges] = networking::kinds();
    let [csi_drivers, csi_nodes, capacities, attachments, attributes_classes] = csi::kinds();
    let [device_classes, device_taint_rules, claims, claim_templates, slices] = devices::kinds();
    let ([trust_bundles, pod_certificates], [flow_schemas, priority_levels]) =
        (signing::kinds(), flow_control::kinds());
    let [mutating_policies, mutating_bindings, validating_policies, validating_bindings] = admission_policy::kinds();
    vec![
        component_status::kind(),
        config_map::kind(),
        endpoints::legacy::kind(),
        event::kind(),
        limit_range::kind(),
        namespace::kind(),
        node::kind(),
        storage::claim::kind(),
        storage::volume::kind(),
        pod::kind(),
        pod_template::kind(),
        replication_controller::kind(),
        resource_quota::kind(),
        secret::kind(),
        service_account::kind(),
        service::kind(),
        controller_revision::kind(),
        daemon_set::kind(),
        deployment::kind(),
        replica_set::kind(),
        stateful_set::kind(),
        autoscaler::kind(),
        autoscaler::v1_kind(),
        cron_job::kind(),
        job::kind(),
        event::events_group_kind(),
        signing_request::kind(),
        trust_bundles,
        pod_certificates,
        ingress_classes,
        ingresses,
        ip_addresses,
        network_policies,
        service_ranges,
        disruption_budget::kind(),
        priority_class::kind(),
        csi_drivers,
        csi_nodes,
        capacities,
        storage::class::kind(),
        attachments,
        attributes_classes,
        mutating_policies,
        mutating_bindings,
        mutating_webhooks,
        validating_policies,
        validating_bindings,
        validating_webhooks,
        api_service::kind(),
        definition::kind(),
        lease::kind(),
        runtime_class::kind(),
        endpoints::slice::kind(),
        device_classes,
        device_taint_rules,
        claims,
        claim_templates,
        slices,
        flow_schemas,
        priority_levels,
        storage_migration::kind(),
        usage::node_kind(),
        usage::pod_kind(),
    ]
    .into_iter()
    .chain(access_review::kinds())
    .chain(rbac::kinds())
    .collect()
}
