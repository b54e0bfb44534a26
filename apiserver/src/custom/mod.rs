//! Custom resources: the rows that CustomResourceDefinitions add to the registry while the server runs.
//!
//! A request works on objects in the version that it names, and they are converted at the store's edge.

mod catalog;
mod columns;
mod conversion;
mod family;
mod instance;
mod json_path;
mod priority;
pub mod schema;
mod version;

pub use self::catalog::Catalog;
pub use self::family::{Custom, Family};
pub use self::instance::Instance;
pub use self::priority::priority;
