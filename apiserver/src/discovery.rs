//! What the server says about itself: its version, its API groups and their resources.

use coracle_api::KUBERNETES_VERSION;
use serde_json::{Value, json};

use crate::kinds::{Kind, Subresource};
use crate::registry::Registry;

pub fn version() -> Value {
    let mut numbers = KUBERNETES_VERSION.trim_start_matches('v').split('.');
    let (major, minor) = (numbers.next(), numbers.next());
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    json!({
        "major": major, "minor": minor, "gitVersion": KUBERNETES_VERSION,
        "gitCommit": "", "gitTreeState": "", "buildDate": "", "goVersion": "",
        "compiler": "rustc", "platform": format!("{}/{architecture}", std::env::consts::OS),
    })
}

/// The discovery document at `path`, if there is one. `host` is the address that the client used.
pub fn document(registry: &Registry, path: &[&str], host: &str) -> Option<Value> {
    match *path {
        ["api"] => {
            let addresses = json!([{"clientCIDR": "0.0.0.0/0", "serverAddress": host}]);
            Some(json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": addresses}))
        }
        ["apis"] => {
            let all = registry.all();
            let names = distinct(all.iter().map(|resource| resource.kind.group.as_str()));
            let groups: Vec<_> = names.into_iter().filter_map(|name| group(registry, name)).collect();
            Some(json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups}))
        }
        ["apis", name] => group(registry, name).map(|mut group| {
            (group["kind"], group["apiVersion"]) = ("APIGroup".into(), "v1".into());
            group
        }),
        ["api", version] => resources(registry, "", version),
        ["apis", group, version] if !group.is_empty() => resources(registry, group, version),
        _ => None,
    }
}

fn group(registry: &Registry, name: &str) -> Option<Value> {
    let members = if name.is_empty() { Vec::new() } else { registry.group(name) };
    let versions: Vec<_> = distinct(members.iter().map(|resource| resource.kind.version.as_str()))
        .into_iter()
        .map(|version| json!({"groupVersion": format!("{name}/{version}"), "version": version}))
        .collect();
    Some(json!({"name": name, "preferredVersion": versions.first()?, "versions": versions}))
}

fn resources(registry: &Registry, group: &str, version: &str) -> Option<Value> {
    let members: Vec<_> =
        registry.group(group).into_iter().filter(|resource| resource.kind.version == version).collect();
    let mut entries = Vec::new();
    for kind in members.iter().map(|resource| &resource.kind) {
        entries.push(resource(kind));
        entries.extend(kind.subresources.iter().map(|&part| subresource(kind, part)));
        if kind.subresources.contains(&Subresource::Binding) {
            entries.push(json!({
                "name": "bindings", "singularName": "binding", "namespaced": true,
                "kind": "Binding", "verbs": ["create"],
            }));
        }
    }
    let group_version = &members.first()?.api_version;
    Some(json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": group_version, "resources": entries}))
}

fn resource(kind: &Kind) -> Value {
    let mut verbs = vec!["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];
    verbs.retain(|&verb| verb != "deletecollection" || kind.delete_collection);
    verbs.retain(|&verb| !kind.measured || matches!(verb, "get" | "list"));
    verbs.retain(|&verb| !kind.answered || verb == "create");
    let mut entry = json!({
        "name": kind.plural, "singularName": kind.singular, "namespaced": kind.namespaced,
        "kind": kind.kind, "verbs": verbs,
    });
    for (field, names) in [("shortNames", &kind.short_names), ("categories", &kind.categories)] {
        if !names.is_empty() {
            entry[field] = json!(names);
        }
    }
    entry
}

fn subresource(kind: &Kind, subresource: Subresource) -> Value {
    let proxy_options = format!("{}ProxyOptions", kind.kind);
    let (served_kind, verbs) = match subresource {
        Subresource::Status | Subresource::EphemeralContainers | Subresource::Resize | Subresource::Approval => {
            (kind.kind.as_str(), json!(["get", "patch", "update"]))
        }
        Subresource::Scale => ("Scale", json!(["get", "patch", "update"])),
        Subresource::Binding => ("Binding", json!(["create"])),
        Subresource::Eviction => ("Eviction", json!(["create"])),
        Subresource::Token => ("TokenRequest", json!(["create"])),
        Subresource::Log => (kind.kind.as_str(), json!(["get"])),
        Subresource::Exec => ("PodExecOptions", json!(["create", "get"])),
        Subresource::Attach => ("PodAttachOptions", json!(["create", "get"])),
        Subresource::PortForward => ("PodPortForwardOptions", json!(["create", "get"])),
        Subresource::Proxy => (proxy_options.as_str(), json!(["create", "delete", "get", "patch", "update"])),
        Subresource::Finalize => (kind.kind.as_str(), json!(["update"])),
    };
    let mut entry = json!({
        "name": format!("{}/{}", kind.plural, subresource.name()), "singularName": "", "namespaced": kind.namespaced,
        "kind": served_kind, "verbs": verbs,
    });
    let group = match subresource {
        Subresource::Scale => "autoscaling",
        Subresource::Eviction => "policy",
        Subresource::Token => "authentication.k8s.io",
        _ => return entry,
    };
    (entry["group"], entry["version"]) = (group.into(), "v1".into());
    entry
}

/// Each name once, in order of first appearance.
fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = std::collections::HashSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}
