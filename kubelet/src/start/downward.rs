//! The downward API: what a container may be told of its own pod.

use std::collections::BTreeMap;
use std::net::IpAddr;

use coracle_api::quantity::Quantity;
use coracle_api::resources::{CPU, Resources};
use coracle_api::{ObjectExt, PodExt};
use k8s_openapi::api::core::v1::{Pod, ResourceFieldSelector};

use crate::node::Machine;
use crate::pod::member::member;

pub struct Downward<'a> {
    pub pod: &'a Pod,
    pub pod_ip: IpAddr,
    pub node_ip: IpAddr,
    pub machine: &'a Machine,
}

impl Downward<'_> {
    pub fn field(&self, path: &str) -> Result<String, String> {
        let pod = self.pod;
        let keyed = path.strip_suffix("']").and_then(|path| path.split_once("['"));
        let value = match (path, keyed) {
            (_, Some(("metadata.labels", key))) => pod.label(key),
            (_, Some(("metadata.annotations", key))) => pod.annotation(key),
            ("metadata.labels", _) => return Ok(listing(pod.labels())),
            ("metadata.annotations", _) => return Ok(listing(pod.annotations())),
            ("metadata.name", _) => Some(pod.name()),
            ("metadata.namespace", _) => Some(pod.namespace()),
            ("metadata.uid", _) => Some(pod.uid()),
            ("spec.nodeName", _) => pod.node_name(),
            ("spec.serviceAccountName", _) => pod.spec.as_ref().and_then(|spec| spec.service_account_name.as_deref()),
            ("status.hostIP" | "status.hostIPs", _) => return Ok(self.node_ip.to_string()),
            ("status.podIP" | "status.podIPs", _) => return Ok(self.pod_ip.to_string()),
            _ => return Err(format!("unsupported fieldPath: {path}")),
        };
        Ok(value.unwrap_or_default().to_owned())
    }

    /// A request or a limit, in units of the divisor and rounded up. With no limit, the node is the limit.
    pub fn resource(&self, own: &str, selector: &ResourceFieldSelector) -> Result<String, String> {
        let name = selector.container_name.as_deref().filter(|name| !name.is_empty()).unwrap_or(own);
        let container = member(self.pod, name).ok_or_else(|| format!("container {name} not found"))?.spec;
        let resources = container.resources.clone().unwrap_or_default();
        let (name, amount) = match selector.resource.split_once('.') {
            Some(("requests", name)) => (name, Resources::from_list(resources.requests.as_ref()).get(name)),
            Some(("limits", name)) => match Resources::from_list(resources.limits.as_ref()).get(name) {
                limit if limit.is_zero() => (name, Resources::from_list(Some(&self.machine.allocatable())).get(name)),
                limit => (name, limit),
            },
            _ => return Err(format!("unsupported container resource : {}", selector.resource)),
        };
        let divisor = selector.divisor.as_ref().and_then(|text| text.0.parse::<Quantity>().ok());
        let divisor = divisor.filter(|divisor| !divisor.is_zero()).unwrap_or(Quantity::from_value(1));
        let units = |quantity: Quantity| if name == CPU { quantity.milli() } else { quantity.value() }.unsigned_abs();
        Ok(units(amount).div_ceil(units(divisor).max(1)).to_string())
    }
}

/// One `key="value"` a line.
fn listing(entries: &BTreeMap<String, String>) -> String {
    let line = |(key, value): (&String, &String)| format!("{key}=\"{}\"", String::from_iter(value.chars().map(escape)));
    Vec::from_iter(entries.iter().map(line)).join("\n")
}

/// As in a Go string, which is how programs parse these files.
fn escape(character: char) -> String {
    const NAMED: [(char, char); 9] = [
        ('"', '"'),
        ('\\', '\\'),
        ('\x07', 'a'),
        ('\x08', 'b'),
        ('\x0c', 'f'),
        ('\n', 'n'),
        ('\r', 'r'),
        ('\t', 't'),
        ('\x0b', 'v'),
    ];
    let is_invisible = character.is_control() || (character.is_whitespace() && character != ' ');
    match NAMED.iter().find(|(named, _)| *named == character) {
        Some((_, letter)) => format!("\\{letter}"),
        None if character.is_ascii_control() => format!("\\x{:02x}", u32::from(character)),
        None if is_invisible => format!("\\u{:04x}", u32::from(character)),
        None => character.into(),
    }
}
