//! Built-in admission: the changes and refusals that depend on the cluster rather than on the object alone.

pub mod admin_access;
mod ingress_class;
pub mod limit_range;
mod node_taint;
mod priority;
pub mod resize;
pub mod review;
mod runtime_class;
mod service_account;
mod signing_request;
mod storage;
mod tolerations;

#[cfg(test)]
mod tests;

use k8s_openapi::api::core::v1::{LimitRange, Node, Pod, ServiceAccount};
use k8s_openapi::api::networking::v1::IngressClass;
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::StorageClass;

use crate::kinds::zero::Text;
use crate::kinds::{Object, Part};

/// What admission may read of the cluster.
pub trait Lookup {
    fn service_account(&self, namespace: &str, name: &str) -> Option<ServiceAccount>;
    fn limit_ranges(&self, namespace: &str) -> Vec<LimitRange>;
    fn node(&self, name: &str) -> Option<Node>;
    fn priority_class(&self, name: &str) -> Option<PriorityClass>;
    fn priority_classes(&self) -> Vec<PriorityClass>;
    fn storage_classes(&self) -> Vec<StorageClass>;
    fn ingress_classes(&self) -> Vec<IngressClass>;
    fn runtime_class(&self, name: &str) -> Option<RuntimeClass>;
}

/// Why a request is refused. The client reads it after `pods "web" is forbidden: `, with a 403.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Forbidden(pub String);

/// The settings of admission.
#[derive(Clone, Debug, clap::Args)]
pub struct Admission {
    /// How long a pod stays on a node that is not ready, unless it has a toleration of its own.
    #[arg(long, default_value_t = 300, value_name = "SECONDS")]
    pub default_not_ready_toleration_seconds: i64,

    /// How long a pod stays on a node that is unreachable, unless it has a toleration of its own.
    #[arg(long, default_value_t = 300, value_name = "SECONDS")]
    pub default_unreachable_toleration_seconds: i64,
}

impl Admission {
    /// Admits a new object, which is decoded and has its namespace but is not yet prepared.
    pub fn create(&self, object: &mut dyn Object, cluster: &dyn Lookup) -> Result<(), Forbidden> {
        if let Some(node) = object.downcast_mut::<Node>() {
            node_taint::admit(node);
        } else if let Some(pod) = object.downcast_mut::<Pod>() {
            limit_range::fill_in(pod, &cluster.limit_ranges(pod.metadata.namespace.text()));
            service_account::admit(pod, cluster)?;
            let spec = pod.spec.get_or_insert_default();
            priority::admit(spec, cluster)?;
            tolerations::admit(spec, self);
            runtime_class::admit(spec, cluster)?;
        } else if let Some(ingress) = object.downcast_mut() {
            ingress_class::admit(ingress, cluster);
        } else if let Some(class) = object.downcast_ref() {
            priority::admit_class(class, None, cluster)?;
        }
        storage::admit(object, cluster);
        Ok(())
    }

    /// Has the last word on a write that is valid. An update comes with its part and the object that it replaces.
    pub fn check(
        &self,
        object: &dyn Object,
        update: Option<(Part, &dyn Object)>,
        cluster: &dyn Lookup,
    ) -> Result<(), Forbidden> {
        limit_range::check(object, update, cluster)?;
        if let (Some(spec), None) = (object.downcast_ref::<Pod>().and_then(|pod| pod.spec.as_ref()), update) {
            runtime_class::check(spec, cluster)?;
        }
        object.downcast_ref().filter(|_| update.is_none()).map_or(Ok(()), signing_request::check_subject)?;
        update.map_or(Ok(()), |(_, old)| storage::check_growth(object, old, cluster))
    }

    /// Admits an update of the main part of an object, before it is prepared.
    pub fn update(&self, object: &mut dyn Object, old: &dyn Object, cluster: &dyn Lookup) -> Result<(), Forbidden> {
        if let Some(class) = object.downcast_ref() {
            return priority::admit_class(class, old.meta().name.as_deref(), cluster);
        }
        let spec = object.downcast_mut::<Pod>().and_then(|pod| pod.spec.as_mut());
        if let (Some(spec), Some(old)) = (spec, old.downcast_ref::<Pod>().and_then(|pod| pod.spec.as_ref())) {
            priority::keep(spec, old);
            tolerations::admit(spec, self);
        }
        Ok(())
    }
}
