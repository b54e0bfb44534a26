//! Discovery over the server's own groups and the aggregated ones, in the form of many documents and of one.

use std::cmp::Reverse;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{StatusCode, header};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use crate::server::Server;
use crate::{discovery, response};

const ALL_IN_ONE: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// The answer at `path`, if it is about whole groups.
pub fn document(server: &Server, path: &[&str], request: &Parts) -> Option<Response> {
    let is_all_in_one = response::header(request, header::ACCEPT)
        .split(',')
        .any(|range| ALL_IN_ONE.split(';').all(|wanted| range.split(';').any(|part| part.trim() == wanted)));
    match *path {
        ["api"] if is_all_in_one => Some(all_in_one(server, &[json!({"versions": [{"version": "v1"}]})], request)),
        ["apis"] if is_all_in_one => Some(all_in_one(server, &groups(server), request)),
        ["apis"] => {
            Some(Json(json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups(server)})).into_response())
        }
        ["apis", name] => groups(server).into_iter().find(|group| group["name"] == name).map(|mut group| {
            (group["kind"], group["apiVersion"]) = ("APIGroup".into(), "v1".into());
            Json(group).into_response()
        }),
        _ => None,
    }
}

pub(super) fn own_groups(server: &Server) -> Vec<Value> {
    match discovery::document(&server.registry, &["apis"], "").map(|mut list| list["groups"].take()) {
        Some(Value::Array(groups)) => groups,
        _ => Vec::new(),
    }
}

/// The server's own come first, so that an extension never takes a short name from a built-in kind.
fn groups(server: &Server) -> Vec<Value> {
    let (mut groups, mut apis) = (own_groups(server), server.aggregation.all(&server.store));
    apis.sort_by_key(|api| {
        Reverse((api.spec.group_priority_minimum, api.spec.version_priority, maturity(api.version())))
    });
    for api in apis {
        let version = json!({"groupVersion": format!("{}/{}", api.group(), api.version()), "version": api.version()});
        match groups.iter_mut().find(|group| group["name"] == api.group()).and_then(|it| it["versions"].as_array_mut())
        {
            Some(versions) if versions.contains(&version) => {}
            Some(versions) => versions.push(version),
            None => groups.push(json!({"name": api.group(), "preferredVersion": version, "versions": [version]})),
        }
    }
    groups
}

/// Orders `v1alpha1`, `v1beta1`, `v2beta1`, `v1`, `v2`.
fn maturity(version: &str) -> Option<(usize, u32, u32)> {
    let numbers = version.strip_prefix('v')?;
    let marked = ["alpha", "beta"].iter().enumerate().find_map(|(rank, mark)| Some((rank, numbers.split_once(mark)?)));
    let (rank, (major, minor)) = marked.unwrap_or((2, (numbers, "0")));
    Some((rank, major.parse().ok()?, minor.parse().ok()?))
}

fn all_in_one(server: &Server, groups: &[Value], request: &Parts) -> Response {
    let item = |group: &Value| {
        let name = group["name"].as_str().unwrap_or_default();
        let versions = group["versions"].as_array().into_iter().flatten().filter_map(|it| it["version"].as_str());
        let metadata = if name.is_empty() { json!({}) } else { json!({"name": name}) };
        json!({"metadata": metadata, "versions": versions.map(|it| version(server, name, it)).collect::<Value>()})
    };
    let mut list = json!({"kind": "APIGroupDiscoveryList", "apiVersion": "apidiscovery.k8s.io/v2", "metadata": {}});
    list["items"] = groups.iter().map(item).collect();
    let list = list.to_string();
    let hash: String = digest(&SHA256, list.as_bytes()).as_ref().iter().map(|byte| format!("{byte:02X}")).collect();
    let tag = format!("\"{hash}\"");
    let headers = [(header::ETAG, tag.as_str()), (header::VARY, "Accept"), (header::CACHE_CONTROL, "public")];
    if response::header(request, header::IF_NONE_MATCH) == tag {
        return (StatusCode::NOT_MODIFIED, headers).into_response();
    }
    (headers, response::with_type(ALL_IN_ONE, list)).into_response()
}

fn version(server: &Server, group: &str, version: &str) -> Value {
    let list = match server.aggregation.find(&server.store, group, version) {
        Some(api) => api.resources.lock().clone(),
        None if group.is_empty() => discovery::document(&server.registry, &["api", version], ""),
        None => discovery::document(&server.registry, &["apis", group, version], ""),
    };
    let Some(entries) = list.as_ref().and_then(|list| list["resources"].as_array()) else {
        return json!({"version": version, "freshness": "Stale"});
    };
    let mut resources = Vec::<Value>::new();
    // A resource before its subresources, whatever the order of the list.
    let mut entries = Vec::from_iter(entries.iter().filter_map(|entry| Some((entry["name"].as_str()?, entry))));
    entries.sort_by_key(|(name, _)| name.contains('/'));
    for (name, entry) in entries {
        let own = |field| entry.get(field).filter(|_| entry.get("version").is_some());
        let kind = json!({"group": own("group").unwrap_or(&json!("")), "version": own("version").unwrap_or(&json!("")), "kind": entry["kind"]});
        let scope = if entry["namespaced"] == true { "Namespaced" } else { "Cluster" };
        let Some((parent, part)) = name.split_once('/') else {
            let mut resource = json!({
                "resource": name, "responseKind": kind, "scope": scope,
                "singularResource": entry["singularName"], "verbs": entry["verbs"],
            });
            for field in ["shortNames", "categories"].into_iter().filter(|field| entry.get(field).is_some()) {
                resource[field] = entry[field].clone();
            }
            resources.push(resource);
            continue;
        };
        // Metrics adapters list subresources of resources that they do not serve.
        let at = resources.iter().position(|resource| resource["resource"] == parent).unwrap_or_else(|| {
            resources.push(json!({"resource": parent, "scope": scope, "singularResource": "", "verbs": []}));
            resources.len() - 1
        });
        let subresource = json!({"subresource": part, "responseKind": kind, "verbs": entry["verbs"]});
        match &mut resources[at]["subresources"] {
            Value::Array(others) => others.push(subresource),
            none => *none = json!([subresource]),
        }
    }
    json!({"version": version, "resources": resources, "freshness": "Current"})
}
