//! A Kubernetes cluster in one line of a Rust test.
//!
//! ```no_run
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let cluster = coracle_testkit::Cluster::start().await?;
//! let version = cluster.client().apiserver_version().await?;
//! # Ok(())
//! # }
//! ```
//!
//! Each cluster is separate, so tests can run in parallel. It is deleted when its [`Cluster`] is dropped
//! or the test's process ends, even by `kill -9`. Its nodes are simulated unless the [`Builder`] says
//! otherwise, and then it needs no root.
//!
//! A test can install custom resource definitions, switch controllers off, [break requests](ApiFault) and
//! [kill components](Cluster::kill). When it fails, its output ends with [the trace](Cluster::trace).
//!
//! The `coracle` program must be on `PATH`, or named by `CORACLE_BIN`.

#![warn(missing_docs)]

mod builder;
mod cluster;
mod crds;
mod error;
mod fault;
mod program;
mod status;

pub use builder::{Builder, Runtime};
pub use cluster::Cluster;
pub use error::Error;
pub use fault::{ApiFault, InjectedFault};
/// The version of kube that [`Cluster::client`] belongs to.
pub use kube;
pub use status::{Component, Status};
