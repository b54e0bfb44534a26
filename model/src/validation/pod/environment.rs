//! Environment variables, and the downward API that they share with volumes.

use k8s_openapi::api::core::v1::{
    Container, EnvFromSource, EnvVarSource, FileKeySelector, ObjectFieldSelector, ResourceFieldSelector,
};

use super::{Surroundings, count_set};
use crate::validation::{Field, syntax};
use crate::zero::{Items, Text};

const VARIABLE_FIELDS: &[&str] = &[
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "spec.nodeName",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
];

pub const FILE_FIELDS: &[&str] =
    &["metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid"];

/// Fields of a pod that the API knows by name but does not expose to containers.
const HIDDEN_FIELDS: &[&str] = &["spec.restartPolicy", "spec.schedulerName", "status.phase"];

const RESOURCES: &[&str] = &[
    "limits.cpu",
    "limits.ephemeral-storage",
    "limits.memory",
    "requests.cpu",
    "requests.ephemeral-storage",
    "requests.memory",
];

const CPU_DIVISORS: &[&str] = &["1m", "1"];
const BYTE_DIVISORS: &[&str] = &["1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"];

const SEVERAL: &str = "may not have more than one field specified at a time";

pub fn validate(container: &Container, pod: &Surroundings, at: Field) {
    for (at, variable) in at.each("env", container.env.items()) {
        at.child("name").present_and_follows(&variable.name, syntax::variable_name);
        if let Some(source) = &variable.value_from {
            value_from(source, variable.value.is_some(), pod, at.child("valueFrom"));
        }
    }
    for (source_at, source) in at.each("envFrom", container.env_from.items()) {
        env_from(source, source_at, at.child("envFrom"));
    }
}

fn value_from(source: &EnvVarSource, has_value: bool, pod: &Surroundings, at: Field) {
    let key_of = |name: &str, key: &str, at: Field| {
        at.child("name").follows(name, syntax::dns_subdomain);
        at.child("key").present_and_follows(key, syntax::config_key);
    };
    if let Some(selector) = &source.field_ref {
        field_ref(selector, VARIABLE_FIELDS, at.child("fieldRef"));
    }
    if let Some(selector) = &source.resource_field_ref {
        resource_ref(selector, at.child("resourceFieldRef"));
    }
    if let Some(selector) = &source.config_map_key_ref {
        key_of(&selector.name, &selector.key, at.child("configMapKeyRef"));
    }
    if let Some(selector) = &source.secret_key_ref {
        key_of(&selector.name, &selector.key, at.child("secretKeyRef"));
    }
    if let Some(selector) = &source.file_key_ref {
        file_ref(selector, pod, at.child("fileKeyRef"));
    }
    let sources = count_set([
        source.field_ref.is_some(),
        source.resource_field_ref.is_some(),
        source.config_map_key_ref.is_some(),
        source.secret_key_ref.is_some(),
        source.file_key_ref.is_some(),
    ]);
    if sources == 0 {
        let choices = "`fieldRef`, `resourceFieldRef`, `configMapKeyRef`, `secretKeyRef` or `fileKeyRef`";
        at.invalid("", format!("must specify one of: {choices}"));
    } else if has_value {
        at.invalid("", "may not be specified when `value` is not empty");
    } else if sources > 1 {
        at.invalid("", SEVERAL);
    }
}

fn env_from(source: &EnvFromSource, at: Field, list: Field) {
    at.child("prefix").follows(source.prefix.text(), syntax::variable_name);
    if let Some(map) = &source.config_map_ref {
        at.child("configMapRef.name").present_and_follows(&map.name, syntax::dns_subdomain);
    }
    if let Some(secret) = &source.secret_ref {
        at.child("secretRef.name").present_and_follows(&secret.name, syntax::dns_subdomain);
    }
    match (&source.config_map_ref, &source.secret_ref) {
        (None, None) => list.invalid("", "must specify one of: `configMapRef` or `secretRef`"),
        (Some(_), Some(_)) => list.invalid("", SEVERAL),
        _ => {}
    }
}

fn file_ref(selector: &FileKeySelector, pod: &Surroundings, at: Field) {
    at.child("key").present_and_follows(&selector.key, syntax::variable_name);
    at.child("path").present_and_follows(&selector.path, syntax::no_backsteps);
    let (name, at) = (selector.volume_name.as_str(), at.child("volumeName"));
    match pod.volumes.get(name) {
        None if name.is_empty() => at.required(""),
        None => at.not_found(name),
        Some(volume) if volume.empty_dir.is_none() => at.invalid(name, "referenced volume must be of type emptyDir"),
        Some(_) => {}
    }
}

pub fn field_ref(selector: &ObjectFieldSelector, exposed: &[&str], at: Field) {
    let (path, path_at) = (selector.field_path.as_str(), at.child("fieldPath"));
    if !path_at.present(path) {
        return;
    }
    let unconvertible = |why: String| path_at.invalid(path, format!("error converting fieldPath: {why}"));
    if selector.api_version.text() != "v1" {
        return unconvertible(format!("unsupported pod version: {}", selector.api_version.text()));
    }
    match path.strip_suffix("']").and_then(|path| path.split_once("['")) {
        Some(("metadata.labels", key)) => at.follows(key, syntax::qualified_name),
        Some(("metadata.annotations", key)) => at.follows(key, |key| syntax::qualified_name(&key.to_lowercase())),
        Some(_) => unconvertible(format!("field label does not support subscript: {path}")),
        None if [VARIABLE_FIELDS, FILE_FIELDS, HIDDEN_FIELDS].iter().any(|known| known.contains(&path)) => {
            path_at.one_of(path, exposed);
        }
        None => unconvertible(format!("field label not supported: {path}")),
    }
}

pub fn resource_ref(selector: &ResourceFieldSelector, at: Field) {
    let resource = selector.resource.as_str();
    let name = resource.strip_prefix("limits.").or(resource.strip_prefix("requests.")).unwrap_or_default();
    let is_huge_pages = name.starts_with("hugepages-");
    if !is_huge_pages {
        at.child("resource").present_and_one_of(resource, RESOURCES);
    }
    let Some(divisor) = selector.divisor.as_ref().map(|text| text.0.as_str()).filter(|text| *text != "0") else {
        return;
    };
    if name == "cpu" && !CPU_DIVISORS.contains(&divisor) {
        at.child("divisor").invalid(resource, "only divisor's values 1m and 1 are supported with the cpu resource");
    } else if (is_huge_pages || matches!(name, "memory" | "ephemeral-storage")) && !BYTE_DIVISORS.contains(&divisor) {
        let divisors = BYTE_DIVISORS.join(", ");
        at.child("divisor")
            .invalid(resource, format!("only divisor's values {divisors} are supported with the {name} resource"));
    }
}
