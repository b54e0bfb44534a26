//! What every Coracle process shares: starting and stopping, health, TLS, and the client side of the API.
//!
//! This library is internal to Coracle and changes without notice.

pub mod backoff;
pub mod client;
mod diagnostics;
pub mod discovery;
pub mod events;
pub mod health;
mod heap;
pub mod informer;
pub mod jwt;
pub mod kind;
pub mod leader;
pub mod metrics;
pub mod pki;
pub mod private_file;
pub mod process;
pub mod queue;
pub mod reloaded;
pub mod tls;
