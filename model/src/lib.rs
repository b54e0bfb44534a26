//! From bytes to a well-formed object: the field table, decoding, defaults, validation and field ownership. Nothing
//! here does I/O.
//!
//! The apiserver reads requests with it and the kubelet reads static pods, so a manifest means the same to both.
//!
//! This library is internal to Coracle and changes without notice.

pub mod claim;
pub mod codec;
pub mod ownership;
pub mod pod;
pub mod schema;
pub mod validation;
pub mod zero;
