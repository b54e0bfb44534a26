//! The rule that comes with namespaces: only a living one takes new objects.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Namespace;
use tokio::sync::{RwLockReadGuard, RwLockWriteGuard};

use super::Call;
use super::target::Target;
use crate::error::{ApiError, Result, Subject};
use crate::store::{Key, Stored};

const NAMESPACES: &str = <Namespace as k8s_openapi::Resource>::URL_PATH_SEGMENT;

impl Call {
    /// Checks that the request's namespace takes the new object `name`. It will while the guard is held.
    pub(super) async fn enter_namespace(&self, name: &str) -> Result<Option<(Arc<Stored>, RwLockReadGuard<'_, ()>)>> {
        let Target { resource, namespace, .. } = &self.target;
        if !resource.kind.namespaced {
            return Ok(None);
        }
        let guard = self.server.namespace_gate.read().await;
        let stored = self.server.store.get(&Key::new(NAMESPACES, "", namespace));
        let stored = stored.ok_or_else(|| ApiError::not_found(Subject::core(NAMESPACES, namespace)))?;
        if stored.field("status.phase") == "Terminating" {
            let why = format!("unable to create new content in namespace {namespace} because it is being terminated");
            let cause = format!("namespace {namespace} is being terminated");
            let error = ApiError::forbidden(resource.subject(name), why);
            return Err(error.caused_by("NamespaceTerminating", cause, Some("metadata.namespace")));
        }
        Ok(Some((stored, guard)))
    }

    /// If `key` is a namespace, holds back creates while the guard is held.
    pub(super) async fn close_namespace(&self, key: &Key) -> Option<RwLockWriteGuard<'_, ()>> {
        if key.resource() == NAMESPACES { Some(self.server.namespace_gate.write().await) } else { None }
    }
}
