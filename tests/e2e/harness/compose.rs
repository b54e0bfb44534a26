//! A Compose file in a checkout of the test's own, under a project name that nothing else has.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::{Coracle, Kubectl, succeeds, until};

/// The nodes have no way out. Docker publishes no port of such a network, so some services join a second.
const SEALED: &str = r#"
networks:
  default:
    internal: true
    driver_opts: {com.docker.network.bridge.name: "c${CORACLE_NETWORK}"}
    # Repeated, since Compose 1 replaces a network instead of merging it.
    ipam: {config: [{subnet: "${CORACLE_NETWORK}.0/24"}]}
  published:
    driver_opts: {com.docker.network.bridge.enable_ip_masquerade: "false"}
"#;

pub struct Compose {
    checkout: TempDir,
    /// The first three bytes of every container's address.
    pub network: String,
    pub api_port: u16,
}

impl Compose {
    /// The checkout's owner, who is not the root that the containers run as.
    pub const OWNER: u32 = 65534;

    pub fn new() -> Self {
        let published = "{apiserver: {networks: {published: {}}}, dashboard: {networks: {default: {}, published: {}}}}";
        Self::of("docker-compose.yml", published, "40s")
    }

    pub fn replicated() -> Self {
        Self::of("docker-compose.ha.yml", "{balancer: {networks: {published: {}}}}", "2m")
    }

    fn of(file: &str, published: &str, certificate_lifetime: &str) -> Self {
        let checkout = TempDir::with_prefix("coracle-test-").unwrap();
        let (path, source) = (checkout.path(), super::root().join(file));
        // Below the range from which the kernel and Docker choose.
        let mut unused =
            (rand::random_range(20_000..29_000)..30_000).filter_map(|port| TcpListener::bind(("127.0.0.1", port)).ok());
        let free = [(); 2].map(|()| unused.next().unwrap());
        let [api_port, dashboard_port] = free.map(|listener| listener.local_addr().unwrap().port());
        let (network, image) = (unused_network(), setting("CORACLE_TEST_COMPOSE_IMAGE"));
        let variables = format!(
            "CORACLE_IMAGE={image}\nCORACLE_NETWORK={network}\nCORACLE_API_PORT={api_port}\nCORACLE_TIMING=fast\n\
             CORACLE_CERTIFICATE_LIFETIME={certificate_lifetime}\nCORACLE_DASHBOARD_PORT={dashboard_port}\n"
        );
        fs::copy(source, path.join("docker-compose.yml")).unwrap();
        fs::write(path.join("docker-compose.override.yml"), format!("services: {published}{SEALED}")).unwrap();
        fs::write(path.join(".env"), variables).unwrap();
        std::os::unix::fs::chown(path, Some(Self::OWNER), Some(Self::OWNER)).unwrap();
        Self { checkout, network, api_port }
    }

    /// Docker seals a network by dropping every packet with an address from another range, which pods' packets have.
    /// This admits those that both enter and leave by the nodes' own bridge, so there is still no way out.
    pub fn let_pods_cross(&self) {
        succeeds(&mut self.exception("--insert"));
    }

    fn exception(&self, verb: &str) -> Command {
        let (mut command, bridge) = (Command::new("iptables"), format!("c{}", self.network));
        command.args(["--wait", verb, "DOCKER-USER", "-i", &bridge, "-o", &bridge, "-j", "ACCEPT"]);
        command
    }

    pub fn checkout(&self) -> &Path {
        self.checkout.path()
    }

    /// Compose names the project after the checkout's folder.
    pub fn command(&self, line: &str) -> Command {
        let program = setting("CORACLE_TEST_COMPOSE");
        let mut words = program.split_whitespace().chain(line.split_whitespace());
        let mut command = Command::new(words.next().unwrap());
        // The user's own settings would win over the test's, and might name a cluster that they care for.
        for (name, _) in
            std::env::vars().filter(|(name, _)| name.starts_with("COMPOSE_") || name.starts_with("CORACLE_"))
        {
            command.env_remove(name);
        }
        command.current_dir(self.checkout()).args(words);
        command
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        succeeds(&mut self.command(line))
    }

    pub fn coracle(&self, line: &str) -> Command {
        let mut command = Coracle::command_in(Path::new("."), line);
        command.current_dir(self.checkout()).env_remove("COMPOSE_PROJECT_NAME");
        command
    }

    pub fn kubectl(&self) -> Kubectl {
        Kubectl::new(&self.checkout().join("kubeconfig"))
    }

    /// What `coracle status` says of each component.
    #[track_caller]
    pub fn components(&self) -> Vec<Value> {
        let status: Value = serde_json::from_str(&succeeds(&mut self.coracle("status -o json"))).unwrap();
        status["components"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn until_serving(&self, components: usize) {
        // Compose returns before any container can answer.
        until(|| self.coracle("status -o json").output().unwrap(), |output| output.status.success());
        until(|| self.components(), |all| all.len() == components && all.iter().all(|one| one["health"] == "SERVING"));
    }

    /// What Docker says of the service's container.
    #[track_caller]
    pub fn inspect(&self, service: &str) -> Value {
        let folder = format!("--filter=label=com.docker.compose.project.working_dir={}", self.checkout().display());
        let service = format!("--filter=label=com.docker.compose.service={service}");
        let id = succeeds(Command::new("docker").args(["ps", "--all", "--quiet", &folder, &service]));
        let described = succeeds(Command::new("docker").args(["inspect", "--format={{json .}}", id.trim()]));
        serde_json::from_str(&described).unwrap()
    }
}

impl Drop for Compose {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.command("logs --no-color --tail=40").status().ok();
        }
        self.command("down --volumes --timeout=0").output().ok();
        self.exception("--delete").output().ok();
    }
}

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is set by scripts/test"))
}

/// One that the host has no route to. Runs that start together begin their search at different ones.
fn unused_network() -> String {
    let routes = fs::read_to_string("/proc/net/route").unwrap();
    let is_free = |&third: &u8| !routes.contains(&format!("{:08X}", u32::from_ne_bytes([10, 212, third, 0])));
    let third = (1..=u8::MAX).cycle().skip(std::process::id() as usize % 255).take(255).find(is_free);
    format!("10.212.{}", third.unwrap())
}
