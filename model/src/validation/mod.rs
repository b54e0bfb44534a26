//! Checks objects and reports every offending field at once, under the paths and reasons that clients match on.
//!
//! Here are the rules that several kinds share. Those of one kind alone are beside it, in the apiserver.

pub mod conditions;
mod error;
mod field;
pub mod metadata;
pub mod pod;
pub mod resources;
pub mod selector;
pub mod syntax;

pub use error::{FieldError, Reason, summary};
pub use field::{Field, collect};
