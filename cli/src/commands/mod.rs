//! One module per subcommand.

pub mod chaos;
pub mod component;
pub mod doctor;
pub mod down;
pub mod image;
pub mod invite;
pub mod join;
pub mod kubeconfig;
pub mod logs;
pub mod node;
pub mod run;
pub mod snapshot;
pub mod status;
pub mod up;
