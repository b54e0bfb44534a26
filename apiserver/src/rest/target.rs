//! What a resource URL points at.

use std::sync::Arc;

use crate::error::{ApiError, Result};
use crate::kinds::Subresource;
use crate::registry::{Registry, Resource};

#[derive(Clone)]
pub struct Target {
    pub resource: Arc<Resource>,
    /// Empty for a kind outside namespaces, and for a request across all of them.
    pub namespace: String,
    /// Empty for the collection.
    pub name: String,
    pub subresource: Option<Subresource>,
}

impl Target {
    /// Reads the `path` that follows the group and version.
    pub fn parse(registry: &Registry, (group, version): (&str, &str), path: &[&str]) -> Result<Self> {
        let find = |plural| registry.find(group, version, plural);
        // The older way to bind a pod, which only the body names.
        if let ("", ["namespaces", namespace, "bindings"], Some(pods)) = (group, path, find("pods")) {
            let (resource, namespace) = (pods, (*namespace).to_owned());
            return Ok(Self { resource, namespace, name: String::new(), subresource: Some(Subresource::Binding) });
        }
        let (namespace, path) = match *path {
            // Not so `namespaces/default/status`, which is a part of the namespace itself.
            ["namespaces", namespace, plural, ..] if find(plural).is_some() => (namespace, &path[2..]),
            _ => ("", path),
        };
        let (plural, name, part) = match *path {
            [plural] => (plural, "", None),
            [plural, name] => (plural, name, None),
            [plural, name, part] => (plural, name, Some(part)),
            _ => return Err(ApiError::no_such_path()),
        };
        let resource = find(plural).ok_or_else(ApiError::no_such_path)?;
        let in_scope =
            if resource.kind.namespaced { !namespace.is_empty() || name.is_empty() } else { namespace.is_empty() };
        if !in_scope || path.contains(&"") {
            return Err(ApiError::no_such_path());
        }
        if let Some(segment) = [namespace, name].into_iter().find(|segment| !is_path_segment(segment)) {
            return Err(ApiError::bad_request(format!("invalid name {segment:?}: {PATH_SEGMENT_RULE}")));
        }
        let known = |part| resource.kind.subresources.iter().copied().find(|known| known.name() == part);
        let subresource = part.map(|part| known(part).ok_or_else(ApiError::no_such_path)).transpose()?;
        Ok(Self { resource, namespace: namespace.to_owned(), name: name.to_owned(), subresource })
    }

    pub fn spans_namespaces(&self) -> bool {
        self.resource.kind.namespaced && self.namespace.is_empty()
    }
}

pub const PATH_SEGMENT_RULE: &str = "may not be '.' or '..', and may not contain '/' or '%'";

/// Whether an object with this name could be addressed by a URL.
pub fn is_path_segment(name: &str) -> bool {
    !matches!(name, "." | "..") && !name.contains(['/', '%'])
}
