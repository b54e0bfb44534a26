//! How a command found its cluster, so that the commands it suggests reach the same one.

use std::path::PathBuf;
use std::sync::Arc;

use crate::cluster::FolderOption;
use crate::output::shell_word;
use crate::target::{self, Target};

#[derive(Clone, Default)]
pub struct Origin {
    /// What to add to a kubectl command, or to one that explains. Empty if kubectl would find this cluster by itself.
    pub kubectl_flags: String,
    /// What to add to a command such as `coracle node start`.
    pub folder_flag: String,
    /// The cluster, if it is one that runs on this machine.
    pub local: Option<Arc<dyn Target>>,
}

impl Origin {
    /// No `kubeconfig` means kubectl's own.
    pub fn new(kubeconfig: Option<PathBuf>, context: Option<&str>, folder: &FolderOption) -> Self {
        let kubectls = std::env::var_os("KUBECONFIG").map(PathBuf::from);
        let path = kubeconfig.as_ref().filter(|path| Some(*path) != kubectls.as_ref());
        let path = path.map(|path| format!(" --kubeconfig {}", shell_word(path)));
        let context = context.map(|name| format!(" --context {}", shell_word(name)));
        let in_use = kubeconfig.or(kubectls).and_then(|path| path.canonicalize().ok());
        let is_in_use = |it: &Arc<dyn Target>| in_use.is_some() && it.kubeconfig().canonicalize().ok() == in_use;
        Self {
            kubectl_flags: path.into_iter().chain(context).collect(),
            folder_flag: folder.as_flag(),
            local: target::find(folder).ok().filter(is_in_use),
        }
    }
}
