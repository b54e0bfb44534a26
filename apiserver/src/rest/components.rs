//! Reads of ComponentStatuses. The store speaks for itself, and a component is healthy while it renews its lease.

use axum::response::Response;
use bytes::Bytes;
use coracle_api::time;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde_json::{Value, json};

use super::Call;
use crate::codec;
use crate::error::{ApiError, Result};
use crate::kinds::zero::Text;
use crate::store::Key;

/// Scripts that were written for upstream know the store by this name.
const STORE: &str = "etcd-0";
const COMPONENTS: [&str; 3] = ["controller-manager", "scheduler", STORE];

impl Call {
    pub(super) fn get_component(&self) -> Result<Response> {
        let name = COMPONENTS.into_iter().find(|name| *name == self.target.name);
        self.renderer.object(&self.component(name.ok_or_else(|| ApiError::not_found(self.subject()))?))
    }

    pub(super) fn list_components(&self) -> Result<Response> {
        let filter = self.filter()?;
        let is_selected = |name: &&str| {
            filter.fields.matches_with(|field| if field == "metadata.name" { *name } else { "" })
                && filter.labels.matches_with(|_| None)
        };
        let selected = COMPONENTS.into_iter().filter(is_selected).map(|name| self.component(name));
        self.renderer.list(&ListMeta::default(), Vec::from_iter(selected))
    }

    fn component(&self, name: &str) -> Bytes {
        let mut condition = match name {
            STORE => health(self.server.store.outage().borrow().map(|outage| outage.to_string())),
            _ => {
                match self.server.read(&Key::new("leases.coordination.k8s.io", "kube-system", &format!("kube-{name}")))
                {
                    Some(lease) => health((!is_held(&lease)).then(|| "nobody renews its lease".into())),
                    None => json!({"status": "Unknown", "message": "it has never taken its lease"}),
                }
            }
        };
        condition["type"] = "Healthy".into();
        let status = json!({"kind": "ComponentStatus", "apiVersion": "v1", "metadata": {"name": name}, "conditions": [condition]});
        codec::encode(&status, self.target.resource.schema).into()
    }
}

fn health(problem: Option<String>) -> Value {
    match problem {
        None => json!({"status": "True", "message": "ok"}),
        Some(problem) => json!({"status": "False", "error": problem}),
    }
}

fn is_held(lease: &Lease) -> bool {
    let Some(spec) = lease.spec.as_ref().filter(|spec| !spec.holder_identity.text().is_empty()) else { return false };
    let seconds = spec.lease_duration_seconds.unwrap_or(0).into();
    spec.renew_time.as_ref().is_some_and(|renewed| time::after(renewed.0, seconds) > Timestamp::now())
}
