//! The forms that a Service's addresses and ranges must have: those which every program reads the same way.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::validation::syntax;

const MAPPED: &str = "must not be an IPv4-mapped IPv6 address";

/// Some programs read `010` as eight and others as ten.
fn has_leading_zeros(address: &str) -> bool {
    let parts: Vec<_> = address.split('.').collect();
    parts.len() == 4
        && parts.iter().all(|part| part.parse::<u8>().is_ok())
        && parts.iter().any(|part| part.len() > 1 && part.starts_with('0'))
}

pub fn ip(text: &str) -> Vec<String> {
    match text.parse::<IpAddr>() {
        Ok(ip) if ip != ip.to_canonical() => vec![MAPPED.into()],
        Err(_) if has_leading_zeros(text) => vec!["must not have leading 0s".into()],
        _ => syntax::ip_address(text),
    }
}

/// An address at which something other than the node itself could be reached.
pub fn external_ip(text: &str) -> Vec<String> {
    let problem = match text.parse::<IpAddr>() {
        Ok(ip) if ip.is_unspecified() => &format!("may not be unspecified ({text})"),
        Ok(ip) if ip.is_loopback() => "may not be in the loopback range (127.0.0.0/8, ::1/128)",
        Ok(ip) if is_link_local(ip) => "may not be in the link-local range (169.254.0.0/16, fe80::/10)",
        Ok(ip) if is_link_local_multicast(ip) => {
            "may not be in the link-local multicast range (224.0.0.0/24, ff02::/10)"
        }
        _ => return ip(text),
    };
    vec![problem.to_owned()]
}

fn is_link_local(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    }
}

fn is_link_local_multicast(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => matches!(ip.octets(), [224, 0, 0, _]),
        IpAddr::V6(ip) => matches!(ip.octets(), [0xff, scope, ..] if scope & 0x0f == 2),
    }
}

pub fn range(text: &str) -> Vec<String> {
    let (address, length) = text.split_once('/').unwrap_or_default();
    let problem = match text.parse::<IpNet>() {
        _ if has_leading_zeros(address) || (length.len() > 1 && length.starts_with('0')) => {
            "must not have leading 0s in IP or prefix length"
        }
        Ok(range) if range.addr() != range.addr().to_canonical() => "must not have an IPv4-mapped IPv6 address",
        Ok(range) if range != range.trunc() => "must not have bits set beyond the prefix length",
        _ => return syntax::cidr(text),
    };
    vec![problem.to_owned()]
}
