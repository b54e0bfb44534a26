//! A running cluster.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use serde::Serialize;
use tempfile::TempDir;

use crate::error::cannot;
use crate::program::Program;
use crate::{ApiFault, Builder, Error, InjectedFault, Status, crds, fault};

const TRACE_WITHIN: Duration = Duration::from_secs(10);
const TRACE_LINES: usize = 300;

/// A cluster of the test's own, which is stopped and deleted on drop.
pub struct Cluster {
    client: kube::Client,
    config: Config,
    kubeconfig: PathBuf,
    home: Home,
}

/// Apart from `Cluster`, so that a start that fails or is cancelled is cleaned up too.
struct Home {
    program: Program,
    folder: TempDir,
}

impl Cluster {
    /// Starts a cluster of three simulated nodes, and returns once they are Ready.
    pub async fn start() -> Result<Self, Error> {
        Self::builder().start().await
    }

    /// For other nodes, real containers, images or flags.
    pub fn builder() -> Builder {
        Builder::new()
    }

    pub(crate) async fn launch(mut flags: Vec<OsString>) -> Result<Self, Error> {
        let folder = TempDir::with_prefix("coracle-").map_err(cannot("create a temporary folder"))?;
        let home = Home { program: Program::new(folder.path()), folder };
        flags.extend(["--detach".into(), format!("--owner={}", std::process::id()).into()]);
        home.program.run("up", &flags).await?;
        let kubeconfig = home.folder.path().join("kubeconfig");
        let config = configure(&kubeconfig).await?;
        Ok(Self { client: config.clone().try_into().map_err(cannot("create a client"))?, config, kubeconfig, home })
    }

    /// The administrator's client. Its default namespace is `default`.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// The same under a user agent of its own, for the code under test. The trace then shows its writes under that
    /// name, and a fault for `agent:NAME` spares the test's own requests.
    pub fn client_named(&self, name: &str) -> Result<kube::Client, Error> {
        let mut config = self.config.clone();
        config.headers.push((http::header::USER_AGENT, name.try_into().map_err(cannot("use that name"))?));
        config.try_into().map_err(cannot("create a client"))
    }

    /// The administrator's kubeconfig, for kubectl and other programs.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The cluster's folder, for the `--dir` of `coracle`'s commands.
    pub fn dir(&self) -> &Path {
        self.home.folder.path()
    }

    /// Each component's process and health.
    pub async fn status(&self) -> Result<Status, Error> {
        let json = self.home.program.run("status", &["--output=json".into()]).await?;
        serde_json::from_slice(&json).map_err(cannot("read the output of `coracle status`"))
    }

    /// Creates or updates a CustomResourceDefinition. Its kind can be used at once.
    pub async fn install_crd(&self, definition: &impl Serialize) -> Result<(), Error> {
        crds::install(&self.client, &serde_json::to_value(definition).map_err(cannot("encode the definition"))?).await
    }

    /// Has the apiserver break the requests that match.
    pub async fn inject(&self, fault: ApiFault) -> Result<InjectedFault, Error> {
        fault.inject(self.client()).await
    }

    /// Sends SIGKILL to a component such as `apiserver` or `kubelet/node-1`. It is started again after `downtime`.
    pub async fn kill(&self, component: &str, downtime: Duration) -> Result<(), Error> {
        self.command("chaos kill", &["--for", &fault::text(downtime), "--", component]).await
    }

    /// Freezes a component for a time. Its connections stay open, and go unanswered.
    pub async fn pause(&self, component: &str, duration: Duration) -> Result<(), Error> {
        self.command("chaos pause", &["--for", &fault::text(duration), "--", component]).await
    }

    /// Ends every downtime and pause now.
    pub async fn lift(&self) -> Result<(), Error> {
        self.command("chaos lift", &[]).await
    }

    /// Cuts the power of a node such as `node-1`.
    pub async fn stop_node(&self, node: &str) -> Result<(), Error> {
        self.command("node stop", &["--", node]).await
    }

    /// Powers a node on, and returns once it is Ready.
    pub async fn start_node(&self, node: &str) -> Result<(), Error> {
        self.command("node start", &["--", node]).await
    }

    /// Who wrote what and why, for every object that the test has written and all that those own.
    ///
    /// Its end is printed when the cluster is dropped in a panic. Since a test can also fail by returning an error, it
    /// is printed too whenever the test harness holds back the output of tests that pass.
    pub async fn trace(&self) -> Result<String, Error> {
        let program = self.home.program.clone();
        tokio::task::spawn_blocking(move || program.trace()).await.map_err(cannot("get the trace"))?
    }

    async fn command(&self, subcommand: &str, words: &[&str]) -> Result<(), Error> {
        self.home.program.run(subcommand, &Vec::from_iter(words.iter().map(OsString::from))).await.map(drop)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if !std::thread::panicking() && !output_is_held_back() {
            return;
        }
        let (program, (sender, receiver)) = (self.home.program.clone(), std::sync::mpsc::channel());
        // An apiserver that was paused would never answer.
        std::thread::spawn(move || sender.send(program.trace()));
        match receiver.recv_timeout(TRACE_WITHIN) {
            Ok(Ok(trace)) => {
                let lines = Vec::from_iter(trace.lines());
                let left_out = lines.len().saturating_sub(TRACE_LINES);
                let cut = if left_out > 0 { format!(", without its first {left_out} lines") } else { String::new() };
                eprintln!("\nThe cluster's trace{cut}:\n{}", lines[left_out..].join("\n"));
            }
            Ok(Err(error)) => eprintln!("\nThe cluster has no trace to show: {error}"),
            Err(_) => eprintln!("\nThe cluster has no trace to show, since its apiserver does not answer."),
        }
    }
}

/// Cargo builds tests, and nothing else that is run, into the folder `deps`.
fn output_is_held_back() -> bool {
    std::env::current_exe().is_ok_and(|program| program.parent().is_some_and(|folder| folder.ends_with("deps")))
        && std::env::var_os("RUST_TEST_NOCAPTURE").is_none_or(|setting| setting == "0")
        && !std::env::args_os().any(|word| word == "--nocapture" || word == "--no-capture")
        || std::env::var_os("NEXTEST").is_some()
}

async fn configure(kubeconfig: &Path) -> Result<Config, Error> {
    // rustls will not choose when a test links two providers. This fails only if the test has chosen already.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, which loopback does not need")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let kubeconfig = Kubeconfig::read_from(kubeconfig).map_err(cannot("read the kubeconfig"))?;
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    let mut config = config.map_err(cannot("use the kubeconfig"))?;
    // The cluster is on loopback, whatever HTTPS_PROXY says.
    config.proxy_url = None;
    Ok(config)
}

impl fmt::Debug for Cluster {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Cluster").field("dir", &self.dir()).finish_non_exhaustive()
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        match self.program.purge() {
            Ok(()) | Err(Error::NotFound { .. }) => {}
            Err(error) => {
                // Containers' volumes may still be mounted in it.
                self.folder.disable_cleanup(true);
                eprintln!("cannot delete the cluster in {}: {error:?}", self.folder.path().display());
            }
        }
    }
}
