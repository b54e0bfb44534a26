//! Only a namespace that is labelled for it may claim devices that others are using.

use coracle_api::ObjectExt;
use k8s_openapi::api::core::v1::Namespace;

use crate::kinds::zero::Text;
use crate::kinds::{Object, devices};
use crate::server::Server;
use crate::store::Key;
use crate::validation::FieldError;

const LABEL: &str = "resource.kubernetes.io/admin-access";

/// Unlike the rest of admission, this refuses a new object as invalid.
pub fn check(object: &dyn Object, server: &Server) -> Option<FieldError> {
    let field = devices::admin_access(object)?;
    let namespace: Namespace = server.read(&Key::new("namespaces", "", object.meta().namespace.text()))?;
    let detail = format!("admin access to devices requires the `{LABEL}: true` label on the containing namespace");
    (namespace.label(LABEL) != Some("true")).then(|| FieldError::forbidden(field, detail))
}
