//! What a cluster is when nothing runs: a folder with settings, credentials, data and logs.

pub mod credentials;
mod folder;
mod kubelet_flags;
pub mod leftovers;
pub mod lock;
pub mod log;
mod node;
pub mod renewal;
mod settings;
mod timing;

pub use folder::{Folder, FolderOption};
pub use kubelet_flags::KubeletFlags;
pub use node::Node;
pub use settings::{Joined, RemoteNode, Runtime, Settings, Tuning};
pub use timing::Timing;
