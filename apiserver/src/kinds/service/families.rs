//! `clusterIPs`, `ipFamilies` and `ipFamilyPolicy`, which must agree with each other and with an IPv4 cluster.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::ServiceSpec;

use super::addresses;
use super::spec::{HEADLESS, ServiceSpecExt};
use crate::kinds::zero::{Items, Text, fill};
use crate::validation::{Field, syntax};

const V4: &str = "IPv4";
const V6: &str = "IPv6";
const SINGLE: &str = "SingleStack";
const DUAL: &str = "RequireDualStack";

fn family_of(ip: &str) -> &'static str {
    if ip.contains(':') { V6 } else { V4 }
}

/// Fills in the policy, and tells whether the Service needs families and agrees with itself about them.
pub fn settle_anywhere(spec: &mut ServiceSpec, old: Option<&ServiceSpec>, at: Field) -> bool {
    if !spec.needs_cluster_ip() {
        return false;
    }
    let usual = if spec.is_headless_without_selector() { DUAL } else { SINGLE };
    fill(&mut spec.ip_family_policy, old.and_then(|old| old.ip_family_policy.as_deref()).unwrap_or(usual));
    at.passes(|| validate_forms(spec, at)) && at.passes(|| fit_policy(spec, old, at))
}

/// Fills in the policy and the families. If it reports nothing, there is at most one cluster IP, and that is IPv4.
pub fn settle(spec: &mut ServiceSpec, old: Option<&ServiceSpec>, at: Field) {
    if !settle_anywhere(spec, old, at) {
        return;
    }
    let is_unbound = spec.is_headless_without_selector();
    fill(&mut spec.ip_families, [V4.to_owned()]);
    let (policy, families) = (spec.ip_family_policy.text(), spec.ip_families.get_or_insert_default());
    if is_unbound {
        if let ([only], true) = (families.as_slice(), policy != SINGLE) {
            families.push(if only == V4 { V6 } else { V4 }.to_owned());
        }
        return;
    }
    if policy == DUAL {
        at.child("ipFamilyPolicy").invalid(policy, "this cluster is not configured for dual-stack services");
    }
    for (at, family) in at.each("ipFamilies", families).filter(|(_, family)| *family != V4) {
        at.invalid(family, "not configured on this cluster");
    }
}

fn validate_forms(spec: &ServiceSpec, at: Field) {
    let (ips, families, ips_at) = (spec.cluster_ips.items(), spec.ip_families.items(), at.child("clusterIPs"));
    match (&spec.cluster_ip, ips.first()) {
        (Some(ip), Some(first)) if ip != first => ips_at.invalid(ips, "first value must match `clusterIP`"),
        (None, Some(_)) => ips_at.invalid(ips, "must be empty when `clusterIP` is not specified"),
        _ => {}
    }
    let mut seen = HashSet::new();
    for (at, family) in at.each("ipFamilies", families) {
        at.one_of(family, &[V4, V6]);
        at.unique(family.as_str(), &mut seen);
    }
    at.child("ipFamilyPolicy").one_of_if_set(&spec.ip_family_policy, &["PreferDualStack", DUAL, SINGLE]);

    let are_addresses = at.passes(|| {
        for (index, (at, ip)) in at.each("clusterIPs", ips).enumerate() {
            if index > 0 || ip != HEADLESS {
                at.follows(ip, addresses::ip);
            } else if ips.len() > 1 {
                ips_at.invalid(ips, "'None' must be the first and only value");
            }
        }
    });
    if ips.len() > 2 {
        ips_at.invalid(ips, "may only hold up to 2 values");
    }
    if !are_addresses || spec.is_headless() {
        return;
    }
    if !syntax::is_one_per_family(ips.iter()) {
        ips_at.invalid(ips, "may specify no more than one IP for each IP family");
    }
    for (index, ((at, ip), family)) in at.each("clusterIPs", ips).zip(families).enumerate() {
        if [V4, V6].contains(&family.as_str()) && family != family_of(ip) {
            at.invalid(ip, format!("expected an {family} value as indicated by `ipFamilies[{index}]`"));
        }
    }
}

/// The policy alone decides how many families there are.
fn fit_policy(spec: &mut ServiceSpec, old: Option<&ServiceSpec>, at: Field) {
    let (policy, policy_at) = (spec.ip_family_policy.text(), at.child("ipFamilyPolicy"));
    if let (Some(old), Some(families)) = (old, &mut spec.ip_families) {
        if policy == SINGLE && families == old.ip_families.items() {
            families.truncate(1);
        } else if policy != SINGLE && families.len() < old.ip_families.items().len() {
            policy_at.invalid(policy, "must be 'SingleStack' to release the secondary IP family");
        }
    }
    let (ips, families) = (spec.cluster_ips.items(), spec.ip_families.items());
    for (list, what) in [(ips, "cluster IPs"), (families, "IP families")] {
        if policy == SINGLE && list.len() > 1 {
            let why = format!("must be 'RequireDualStack' or 'PreferDualStack' when multiple {what} are specified");
            policy_at.invalid(policy, why);
        }
    }
    for (at, _) in at.each("clusterIPs", ips).skip(families.len()).filter(|(_, ip)| family_of(ip) == V6) {
        at.invalid(ips, "IPv6 is not configured on this cluster");
    }
}
