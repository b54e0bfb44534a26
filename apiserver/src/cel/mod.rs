//! The Common Expression Language, in Kubernetes' dialect: text is parsed (`syntax`), typed and priced (`check`),
//! and run against a [`Budget`] (`evaluate`).
//!
//! The `cel` crate's own parser and interpreter are not used. They cannot be metered, they copy a field whenever it
//! is selected, and they get `!!a` and `a.?missing` wrong.

mod budget;
mod check;
mod evaluate;
mod library;
mod operators;
pub mod rules;
mod syntax;
#[cfg(test)]
mod tests;
mod types;
mod value;

use tokio::runtime::{Handle, RuntimeFlavor};

pub use self::budget::Budget;
pub use self::evaluate::{Scope, Variables};
pub use self::library::authorizer;
pub use self::syntax::is_identifier;
pub use self::types::Type;
pub use self::value::Value;

/// An expression that is known to be well typed.
pub struct Program {
    tree: syntax::Expr,
    pub result: Type,
    /// Its cost on the largest values that the types allow.
    pub estimate: u64,
    globals: Vec<&'static str>,
}

impl Program {
    /// `declared` has the global names that it may use. A type named `Object` or `JSONPatch` may be constructed if
    /// it is among them.
    pub fn compile(source: &str, declared: &[(&'static str, Type)]) -> Result<Self, String> {
        let compiled = syntax::parse(source).and_then(|tree| check::check(tree, declared));
        compiled.map_err(|mistake| format!("compilation failed: {}", mistake.show(source)))
    }

    pub fn reads(&self, global: &str) -> bool {
        self.globals.contains(&global)
    }
}

/// Why an evaluation gave no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Failed(String),
    #[error("operation cancelled: actual cost limit exceeded")]
    TooCostly,
    #[error("validation failed due to running out of cost budget, no further validation rules will be run")]
    OverBudget,
}

type Outcome<T = Value> = Result<T, Error>;

impl Error {
    fn new(why: impl ToString) -> Self {
        Self::Failed(why.to_string())
    }

    fn no_overload() -> Self {
        Self::new("no such overload")
    }

    /// Whether it ends the evaluation, even where `||` would overlook another error.
    pub fn is_fatal(&self) -> bool {
        !matches!(self, Self::Failed(_))
    }
}

/// Runs what may use up a whole budget, while the other requests of this thread move to another.
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}
