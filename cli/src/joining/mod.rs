//! How another machine becomes a node. docs/joining.md tells the whole exchange.
//!
//! The control plane's machine publishes its `terms` and issues a `token`. The other machine uses both for its
//! `enrolment`, whose signing requests the supervisor's gateway judges by the rules in `application`.

pub mod application;
mod enrolment;
mod machine_key;
mod terms;
mod token;

pub use enrolment::{Enrolment, renew, report_back};
use machine_key::MachineKey;
pub use terms::Terms;
pub use token::Token;

const AGENT: &str = "coracle-join";
