//! What can go wrong.

use std::fmt;
use std::path::PathBuf;

/// Why a cluster could not be started or asked.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The `coracle` program is not installed.
    #[error("cannot find {}; install Coracle, or set CORACLE_BIN to the path of `coracle`", program.display())]
    #[non_exhaustive]
    NotFound {
        /// What was looked for.
        program: PathBuf,
    },
    /// `coracle` ran, and failed.
    #[error("`coracle {subcommand}` failed: {message}")]
    #[non_exhaustive]
    Failed {
        /// Such as `up`.
        subcommand: String,
        /// What it printed about the cause.
        message: String,
    },
    /// What [`Builder::crds`](crate::Builder::crds) was given could not be used.
    #[error("cannot read CustomResourceDefinitions from {}", path.display())]
    #[non_exhaustive]
    Definitions {
        /// The file or the folder.
        path: PathBuf,
        /// The cause.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// Something else, such as a temporary folder that could not be made.
    #[error("cannot {action}")]
    #[non_exhaustive]
    Other {
        /// What was being done.
        action: &'static str,
        /// The cause.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
}

pub(crate) fn cannot<E: Into<Box<dyn std::error::Error + Send + Sync>>>(
    action: &'static str,
) -> impl FnOnce(E) -> Error {
    move |source| Error::Other { action, source: source.into() }
}

/// A failing test shows its error with `Debug`, so that is the readable form too.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{self}")?;
        let mut causes = std::iter::successors(std::error::Error::source(self), |cause| cause.source());
        causes.try_for_each(|cause| write!(formatter, ": {cause}"))
    }
}
