//! The Kubernetes vocabulary that Coracle's components share. Nothing here does I/O.
//!
//! This library is internal to Coracle and changes without notice.

pub mod affinity;
pub mod age;
pub mod certificate;
pub mod condition;
pub mod cron;
pub mod disruption;
pub mod duration;
pub mod job;
pub mod json;
pub mod managed_fields;
pub mod names;
mod node;
mod object;
mod pod;
pub mod quantity;
pub mod quota;
pub mod resources;
pub mod selector;
pub mod service_account;
pub mod storage;
pub mod taint;
pub mod time;
pub mod usage;

pub use node::NodeExt;
pub use object::{Key, ObjectExt};
pub use pod::{CRITICAL_PRIORITY, MIRROR_ANNOTATION, PodExt, SOURCE_ANNOTATION};

/// The Kubernetes release that Coracle behaves as, as components report it.
pub const KUBERNETES_VERSION: &str = "v1.37.0+coracle";

/// The request header in which a component says why it writes.
pub const REASON_HEADER: &str = "x-coracle-reason";

/// The request header in which the apiserver tells a kubelet whose `proxy` subresource was asked for.
pub const PROXIED_NODE_HEADER: &str = "x-coracle-proxied-node";
