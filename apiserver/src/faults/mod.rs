//! Faults that an administrator sets on purpose, to see how clients cope. docs/chaos.md describes them.
//!
//! They live in memory, and touch only requests for resources: never health, discovery or their own routes.

mod client;
mod injection;
mod routes;
mod rule;
mod table;
mod validation;

pub use self::client::{Client, UnknownClient};
pub(crate) use self::injection::Caller;
pub(crate) use self::routes::serve;
pub use self::rule::{Effect, Fault, FaultList, PATH, Rule};
pub(crate) use self::table::Faults;
pub use crate::operation::Verb;
