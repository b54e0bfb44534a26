//! Clusters that differ from the default.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::{Cluster, Error, crds};

/// What runs a cluster's pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Runtime {
    /// Pods become Ready, but nothing runs in them. It needs no privileges.
    #[default]
    Simulated,
    /// Real containers. It needs root.
    Oci,
}

/// Describes a cluster to start. [`Cluster::builder`] gives one.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    nodes: usize,
    runtime: Runtime,
    flags: Vec<OsString>,
    crds: Vec<PathBuf>,
    switched_off: Vec<String>,
}

impl Builder {
    pub(crate) fn new() -> Self {
        Self { nodes: 3, runtime: Runtime::default(), flags: Vec::new(), crds: Vec::new(), switched_off: Vec::new() }
    }

    /// How many nodes: three by default, and none is allowed.
    pub fn nodes(self, nodes: usize) -> Self {
        Self { nodes, ..self }
    }

    /// What runs the pods: [`Runtime::Simulated`] by default.
    pub fn runtime(self, runtime: Runtime) -> Self {
        Self { runtime, ..self }
    }

    /// Gives every node the images in an OCI or `docker save` archive.
    pub fn image(self, archive: impl Into<PathBuf>) -> Self {
        self.flag("--image").flag(archive.into())
    }

    /// Installs the CustomResourceDefinitions in a YAML or JSON file, or in each such file of a folder.
    pub fn crds(mut self, path: impl Into<PathBuf>) -> Self {
        self.crds.push(path.into());
        self
    }

    /// Leaves out one controller, such as `garbagecollector`, so that the test can play its part.
    pub fn without_controller(mut self, name: impl Into<String>) -> Self {
        self.switched_off.push(name.into());
        self
    }

    /// Has lost nodes noticed, and failed containers restarted, within seconds.
    pub fn fast_timing(self) -> Self {
        self.flag("--timing=fast")
    }

    /// Begins with the objects that `coracle snapshot save` has put in a file.
    pub fn snapshot(self, file: impl Into<PathBuf>) -> Self {
        self.flag("--from-snapshot").flag(file.into())
    }

    /// Passes one more word to `coracle up`, such as `--event-ttl=5s`.
    pub fn flag(mut self, flag: impl Into<OsString>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Starts the cluster, and returns once its nodes are Ready.
    pub async fn start(self) -> Result<Cluster, Error> {
        let runtime = match self.runtime {
            Runtime::Simulated => "simulated",
            Runtime::Oci => "oci",
        };
        let definitions = self.crds.iter().map(|path| crds::read(path)).collect::<Result<Vec<_>, _>>()?;
        let mut own = vec![format!("--nodes={}", self.nodes), format!("--runtime={runtime}")];
        if !self.switched_off.is_empty() {
            own.push(format!("--controllers=*,-{}", self.switched_off.join(",-")));
        }
        let cluster = Cluster::launch(own.into_iter().map(OsString::from).chain(self.flags).collect()).await?;
        for definition in definitions.concat() {
            cluster.install_crd(&definition).await?;
        }
        Ok(cluster)
    }
}
