//! All that the scheduler keeps of a pod that it hears of. Only one that waits for it is kept whole, which takes ten
//! times the memory.

use std::sync::Arc;

use coracle_api::PodExt;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::{Metadata, Resource};
use serde::Deserialize;

use crate::state::NAME;
use crate::tenant::Tenant;

#[derive(Clone, Deserialize)]
#[serde(from = "Pod")]
pub struct Sighting {
    pub tenant: Arc<Tenant>,
    pub standing: Standing,
}

#[derive(Clone)]
pub enum Standing {
    Bound {
        node: String,
    },
    Waiting(Arc<Pod>),
    /// It has finished, is gated, or waits for another scheduler.
    Elsewhere,
}

impl From<Pod> for Sighting {
    fn from(pod: Pod) -> Self {
        let tenant = Tenant::new(&pod);
        let standing = match pod.node_name() {
            Some(node) if !pod.is_finished() => Standing::Bound { node: node.to_owned() },
            None if awaits_us(&pod) => Standing::Waiting(pod.into()),
            _ => Standing::Elsewhere,
        };
        Self { tenant, standing }
    }
}

/// Whether an unbound pod is this scheduler's to place, and may be placed yet.
fn awaits_us(pod: &Pod) -> bool {
    pod.is_active()
        && pod.spec.as_ref().is_some_and(|spec| {
            spec.scheduler_name.as_deref().unwrap_or(NAME) == NAME
                && spec.scheduling_gates.as_ref().is_none_or(Vec::is_empty)
        })
}

impl Resource for Sighting {
    const API_VERSION: &str = Pod::API_VERSION;
    const GROUP: &str = Pod::GROUP;
    const KIND: &str = Pod::KIND;
    const VERSION: &str = Pod::VERSION;
    const URL_PATH_SEGMENT: &str = Pod::URL_PATH_SEGMENT;
    type Scope = <Pod as Resource>::Scope;
}

impl Metadata for Sighting {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.tenant.identity
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut Arc::make_mut(&mut self.tenant).identity
    }
}
