//! The kinds of `networking.k8s.io`.

mod addresses;
mod ingress;
mod ingress_class;
mod policy;
#[cfg(test)]
mod tests;

pub use addresses::own_range;
pub use ingress::CLASS_ANNOTATION;
pub use ingress_class::is_default;
use ipnet::IpNet;

use super::Kind;
use crate::validation::{Field, syntax};

pub fn kinds() -> [Kind; 5] {
    [ingress_class::kind(), ingress::kind(), addresses::address_kind(), policy::kind(), addresses::range_kind()]
}

fn port_number(port: i32, at: Field) {
    at.within(Some(port), 1..=65535);
}

/// Validates a range of addresses, and returns it if it can be read at all.
fn range(text: &str, at: Field) -> Option<IpNet> {
    at.follows(text, syntax::cidr);
    let range = text.parse::<IpNet>().ok()?;
    if range != range.trunc() {
        at.invalid(text, "must not have bits set beyond the prefix length");
    }
    Some(range)
}

/// Validates the parts that every reference to an object of another kind has.
fn reference(group: &Option<String>, kind: &str, name: &str, at: Field) {
    at.child("apiGroup").follows_if_set(group, syntax::dns_subdomain);
    at.child("kind").present_and_follows(kind, syntax::path_segment);
    at.child("name").present_and_follows(name, syntax::path_segment);
}
