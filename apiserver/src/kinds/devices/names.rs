//! The names of drivers, pools, devices and their attributes.

pub use crate::kinds::csi::validate_driver_name as driver;
use crate::validation::{Field, syntax};

const MAX_POOL_BYTES: usize = 253;
const MAX_IDENTIFIER_BYTES: usize = 32;

pub fn pool(name: &str, at: Field) {
    if at.present(name) {
        at.max_bytes(name.len(), MAX_POOL_BYTES);
        name.split('/').for_each(|part| at.follows(part, syntax::dns_subdomain));
    }
}

/// The three names that single out a device, and the ID of a share in it.
pub fn device([driver_name, pool_name, device]: [&String; 3], share: &Option<String>, at: Field) {
    driver(driver_name, at.child("driver"));
    pool(pool_name, at.child("pool"));
    at.child("device").follows(device, syntax::dns_label);
    if let Some(id) = share.as_ref().filter(|id| !uuid::Uuid::parse_str(id).is_ok_and(|it| it.to_string() == **id)) {
        let form = "`xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx` with lowercase hexadecimal characters";
        at.child("shareID").invalid(id, format!("uid must be in RFC 4122 normalized form, {form}"));
    }
}

/// An attribute or a capacity: an identifier, after a domain unless it is the driver's own.
pub fn attribute(name: &str, at: Field) {
    match name.split_once('/') {
        None => identifier(name, at),
        Some((_, id)) if id.contains('/') => at.invalid(name, "must not contain more than one slash"),
        Some(("", _)) => at.invalid("", "the domain must not be empty"),
        Some((_, "")) => at.invalid("", "the name must not be empty"),
        Some((domain, id)) => {
            driver(domain, at);
            identifier(id, at);
        }
    }
}

pub fn attribute_with_domain(name: &str, at: Field) {
    attribute(name, at);
    if !name.contains('/') {
        at.invalid(name, "a fully qualified name must be a domain and a name separated by a slash");
    }
}

fn identifier(id: &str, at: Field) {
    at.max_bytes(id.len(), MAX_IDENTIFIER_BYTES);
    let is_letter = |c: char| c.is_ascii_alphabetic() || c == '_';
    if !id.starts_with(is_letter) || !id.chars().all(|c| is_letter(c) || c.is_ascii_digit()) {
        let rule =
            "must start with alphabetic character or '_', followed by a string of alphanumeric characters or '_'";
        at.invalid(id, format!("a valid C identifier {rule}"));
    }
}
