//! IPAddresses and ServiceCIDRs, in which upstream keeps account of cluster IPs.

use std::fmt::Display;
use std::net::IpAddr;

use coracle_api::time;
use jiff::Timestamp;
use k8s_openapi::api::networking::v1::{IPAddress, ParentReference, ServiceCIDR};
use serde_json::{Value, json};

use super::range;
use crate::kinds::table::Printer;
use crate::kinds::typed::Rules;
use crate::kinds::zero::{Items, Text};
use crate::kinds::{Kind, Part, Subresource, parts};
use crate::validation::Field;
use crate::validation::syntax::{self, Rule};

pub fn address_kind() -> Kind {
    Kind { short_names: vec!["ip".into()], ..Kind::of::<IPAddress>() }
}

pub fn range_kind() -> Kind {
    Kind { subresources: vec![Subresource::Status], delete_returns_object: true, ..Kind::of::<ServiceCIDR>() }
}

/// The ServiceCIDR from which clients learn the range of cluster IPs.
pub fn own_range(range: impl Display) -> Value {
    let ready = json!({
        "type": "Ready", "status": "True", "message": "Kubernetes default Service CIDR is ready",
        "lastTransitionTime": time::stamp(Timestamp::now()),
    });
    json!({"metadata": {"name": "kubernetes"}, "spec": {"cidrs": [range.to_string()]}, "status": {"conditions": [ready]}})
}

fn canonical_address(name: &str) -> Vec<String> {
    match name.parse::<IpAddr>().map(|address| address.to_canonical().to_string()) {
        Ok(canonical) if canonical != name => vec![format!("must be in canonical form ({canonical:?})")],
        _ => syntax::ip_address(name),
    }
}

impl Rules for IPAddress {
    const NAMESPACED: bool = false;
    const NAME: Rule = canonical_address;
    const STORED_ONLY: Option<&'static str> = Some("The address can still be given to a Service");
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("ParentRef", "What has the address.", |address, _| {
            let parent = &address.spec.parent_ref;
            let group = parent.group.as_ref().map(|group| format!(".{group}"));
            let namespace = parent.namespace.as_ref().map(|namespace| format!("/{namespace}"));
            let resource = format!("{}{}", parent.resource, group.text()).to_lowercase();
            format!("{resource}{}/{}", namespace.text(), parent.name).into()
        }),
        Printer::AGE,
    ];

    fn validate(&self, at: Field) {
        let (parent, at) = (&self.spec.parent_ref, at.child("spec.parentRef"));
        if *parent == ParentReference::default() {
            return at.required("");
        }
        at.child("group").follows_if_set(&parent.group, syntax::dns_subdomain);
        at.child("resource").present_and_follows(&parent.resource, syntax::path_segment);
        at.child("name").present_and_follows(&parent.name, syntax::path_segment);
        at.child("namespace").follows_if_set(&parent.namespace, syntax::path_segment);
    }

    fn validate_update(&self, _: Part, old: &Self, at: Field) {
        self.validate(at);
        at.child("spec.parentRef").immutable(&self.spec.parent_ref, &old.spec.parent_ref);
    }
}

fn ranges(of: &ServiceCIDR) -> &[String] {
    of.spec.as_ref().map_or(&[], |spec| spec.cidrs.items())
}

impl Rules for ServiceCIDR {
    const NAMESPACED: bool = false;
    const STORED_ONLY: Option<&'static str> =
        Some("Cluster IPs come only from the range that the cluster started with");
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("CIDRs", "Its ranges.", |it, _| ranges(it).join(",").into()),
        Printer::AGE,
    ];

    fn prepare_update(&mut self, part: Part, old: &Self) {
        parts::keep_other(part, (&mut self.spec, &old.spec), (&mut self.status, &old.status));
    }

    fn validate(&self, at: Field) {
        let (all, list) = (ranges(self), at.child("spec.cidrs"));
        match all.len() {
            0 => return list.required("at least one CIDR required"),
            1 | 2 => {}
            _ => return list.invalid(&self.spec, "may only hold up to 2 values"),
        }
        for (at, text) in at.each("spec.cidrs", all) {
            if let Some(canonical) = range(text, at).map(|range| range.to_string()).filter(|it| it != text) {
                at.invalid(text, format!("must be in canonical form ({canonical:?})"));
            }
        }
        let are_readable = all.iter().all(|text| syntax::cidr(text).is_empty());
        if all.len() == 2 && !(are_readable && syntax::is_one_per_family(all.iter())) {
            list.invalid(
                &self.spec,
                "may specify no more than one IP for each IP family, i.e 192.168.0.0/24 and 2001:db8::/64",
            );
        }
    }

    fn validate_update(&self, _: Part, old: &Self, at: Field) {
        let (now, before) = (ranges(self), ranges(old));
        if now.len() != before.len() && (before.len(), now.len()) != (1, 2) {
            return at.child("spec.cidrs").immutable(now, before);
        }
        // The only change allowed is to add a range of the other family.
        if at
            .passes(|| at.each("spec.cidrs", now).zip(before).for_each(|((at, now), before)| at.immutable(now, before)))
        {
            self.validate(at);
        }
    }
}
