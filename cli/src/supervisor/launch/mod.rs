//! The command line of each component.

mod packaged;

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::net::Ipv4Addr;
use std::process::Command;
use std::sync::Arc;

pub use self::packaged::HEALTH_PAGE;
use super::shared::Shared;
use super::site::Site;
use crate::cluster::credentials::{self, Identity};
use crate::cluster::{Folder, Node, Runtime, Settings, Timing};
use crate::container::{Role, Service};
use crate::network::{Namespace, Network};

pub const APISERVER: &str = "apiserver";
const PROXY: &str = "proxy";
/// Fixed, so that a restarted copy takes its lease back at once, even on a host that was renamed.
const LEADER_IDENTITY: &str = "coracle";
/// Fixed, so that docker-compose.yml can publish it.
pub const CONTAINER_HEALTH: &str = "0.0.0.0:9440";
/// The proxy shares its container with the kubelet.
const CONTAINER_PROXY_HEALTH: &str = "0.0.0.0:9441";
/// By convention, the tenth address of the apiserver's Service range.
const CLUSTER_DNS: &str = "10.96.0.10";
const CLUSTER_DOMAIN: &str = "cluster.local";

pub struct Launch {
    /// As `status` and `logs` know it.
    pub name: String,
    pub node: Option<Node>,
    program: Program,
    arguments: Vec<OsString>,
    /// The one to run in, if not the host's. Holding it here keeps it alive between restarts.
    namespace: Option<Arc<Namespace>>,
}

enum Program {
    /// A component within this binary.
    Within(&'static str),
    /// A component's own binary.
    Separate(&'static str),
    /// One that is none of Coracle's.
    Packaged(&'static str),
}

/// A cluster as its components need to know it.
pub struct Layout<'a> {
    folder: &'a Folder,
    settings: &'a Settings,
    site: &'a Site,
}

impl Launch {
    /// One word, so that a value that starts with a dash stays a value.
    fn flag(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut word = OsString::from(format!("--{name}="));
        word.push(value);
        self.arguments.push(word);
        self
    }

    fn optional_flag(self, name: &str, value: Option<impl AsRef<OsStr>>) -> Self {
        match value {
            Some(value) => self.flag(name, value),
            None => self,
        }
    }

    /// Where its health is served, if it will not announce that itself.
    pub fn health_address(&self) -> Option<String> {
        matches!(self.program, Program::Packaged(_)).then(|| CONTAINER_HEALTH.to_owned())
    }

    pub fn command(&self) -> Command {
        let mut command = match self.program {
            Program::Within(name) => {
                let mut command = super::this_program();
                command.arg("component").arg(format!("--supervisor={}", std::process::id()));
                if let Some(namespace) = &self.namespace {
                    command.arg("--network-namespace").arg(namespace.path());
                }
                command.arg(name);
                command
            }
            Program::Separate(name) => Command::new(format!("coracle-{name}")),
            Program::Packaged(name) => Command::new(name),
        };
        command.args(&self.arguments);
        command
    }
}

impl<'a> Layout<'a> {
    pub fn new(shared: &'a Shared, settings: &'a Settings) -> Self {
        Self { folder: &shared.folder, settings, site: &shared.site }
    }

    /// The apiserver's address on the nodes' network.
    pub fn host_address(&self) -> Ipv4Addr {
        self.site.network().map_or(Ipv4Addr::LOCALHOST, |network| network.subnet.host())
    }

    /// Where the rest of the cluster reaches the node.
    pub fn node_address(&self, node: Node) -> Ipv4Addr {
        self.settings.joined.map_or_else(|| self.nearby_address(node), |joined| joined.subnet.node(node))
    }

    /// Where this machine does.
    fn nearby_address(&self, node: Node) -> Ipv4Addr {
        let bridged = self.site.network().map(|network| network.subnet.node(node));
        bridged.or(self.site.uplink().map(|uplink| uplink.address)).unwrap_or(Ipv4Addr::LOCALHOST)
    }

    /// What runs in one container of a Compose cluster.
    pub fn service(&self, service: Service) -> Vec<Launch> {
        let role = match service {
            Service::Node(node) => return self.node(node, None),
            Service::Replica(role, _) | Service::Sole(role) => role,
        };
        let launch = match role {
            Role::Etcd => self.etcd(service),
            Role::Apiserver => self.apiserver(),
            Role::Balancer => self.balancer(),
            Role::ControllerManager => self.controller_manager(),
            Role::Scheduler => self.scheduler(),
        };
        vec![Launch { name: service.to_string(), ..launch }]
    }

    pub fn apiserver(&self) -> Launch {
        let (folder, etcd) = (self.folder, &self.settings.etcd);
        let bridged = self.site.network().map(|network| network.subnet.host());
        let addresses = match self.site.is_container() || self.settings.listen == Some(Ipv4Addr::UNSPECIFIED) {
            true => BTreeSet::from([Ipv4Addr::UNSPECIFIED]),
            false => [Ipv4Addr::LOCALHOST].into_iter().chain(bridged).chain(self.settings.listen).collect(),
        };
        let advertised = bridged.or(self.site.container().and_then(|container| container.address));
        let launch = addresses.iter().fold(self.launch(APISERVER), |it, ip| it.flag("bind-address", ip.to_string()));
        self.serving(launch, Identity::Apiserver)
            .optional_flag("data-dir", self.settings.store(folder).data_dir)
            .optional_flag("etcd-servers", (!etcd.is_unset()).then(|| etcd.etcd_servers.join(",")))
            .optional_flag("etcd-cafile", etcd.etcd_cafile.as_ref())
            .optional_flag("etcd-certfile", etcd.etcd_certfile.as_ref())
            .optional_flag("etcd-keyfile", etcd.etcd_keyfile.as_ref())
            .optional_flag("etcd-prefix", etcd.etcd_prefix.as_ref())
            .optional_flag("advertise-address", advertised.map(|address| address.to_string()))
            .optional_flag("enable-bootstrap-token-auth", self.settings.listen.map(|_| "true"))
            .flag("secure-port", self.settings.api_port.to_string())
            .flag("authorization-mode", "Node,RBAC")
            .flag("token-auth-file", folder.credential(credentials::TOKENS))
            .flag("service-account-signing-key-file", folder.credential(credentials::ACCOUNT_KEY))
            .flag("kubelet-certificate-authority", folder.credential(credentials::AUTHORITY))
            .flag("kubelet-client-certificate", folder.credential(credentials::KUBELET_CLIENT))
            .flag("kubelet-client-key", folder.credential(credentials::KUBELET_CLIENT_KEY))
            .optional_flag("event-ttl", self.settings.tuning.event_ttl.as_ref())
    }

    pub fn controller_manager(&self) -> Launch {
        self.leading(self.launch("controller-manager"), Identity::ControllerManager)
            .flag("use-service-account-credentials", "true")
            .flag("service-account-private-key-file", self.folder.credential(credentials::ACCOUNT_KEY))
            .flag("cluster-signing-cert-file", self.folder.credential(credentials::AUTHORITY))
            .flag("cluster-signing-key-file", self.folder.credential(credentials::AUTHORITY_KEY))
            .optional_flag("controllers", self.settings.tuning.controllers.as_ref())
    }

    pub fn scheduler(&self) -> Launch {
        self.leading(self.launch("scheduler"), Identity::Scheduler)
    }

    /// The components that run on a node. A simulated one has no network for a proxy to work on.
    pub fn node(&self, node: Node, namespace: Option<Arc<Namespace>>) -> Vec<Launch> {
        let proxy = (self.settings.runtime == Runtime::Oci && !self.settings.without_proxies)
            .then(|| self.proxy(node, namespace.clone()));
        [self.kubelet(node, namespace)].into_iter().chain(proxy).collect()
    }

    fn proxy(&self, node: Node, namespace: Option<Arc<Namespace>>) -> Launch {
        let address = self.node_address(node).to_string();
        let launch = Launch { name: format!("{PROXY}/{node}"), node: Some(node), namespace, ..self.launch(PROXY) };
        self.on_node(self.calling(launch, Identity::Proxy(node)), node)
            .flag("bind-address", &address)
            .optional_flag("propagation-delay", self.settings.tuning.propagation_delay.as_ref())
            .optional_flag("resolver-network-namespace", self.site.network().map(Network::host_namespace))
    }

    fn kubelet(&self, node: Node, namespace: Option<Arc<Namespace>>) -> Launch {
        let address = self.node_address(node).to_string();
        let launch = Launch { name: format!("kubelet/{node}"), node: Some(node), namespace, ..self.launch("kubelet") };
        let launch = self.settings.kubelet_flags(node).iter().fold(launch, |it, (name, value)| it.flag(name, value));
        self.serving(self.on_node(self.calling(launch, Identity::Kubelet(node)), node), Identity::Kubelet(node))
            .flag("node-labels", format!("topology.kubernetes.io/zone={}", node.zone()))
            .flag("node-ip", &address)
            .flag("address", &address)
            .flag("port", "0")
            .flag("runtime", self.settings.runtime.to_string())
            .flag("root-dir", self.folder.node(node))
            .flag("pod-manifest-path", self.folder.manifests(node))
            .flag("shutdown-socket", self.folder.shutdown_socket(node))
            .flag("image-dir", self.folder.images())
            .optional_flag("cgroup-root", (self.settings.runtime == Runtime::Oci).then(|| self.folder.cgroup(node)))
            .optional_flag("pull-network-namespace", self.site.network().map(Network::host_namespace))
    }

    fn launch(&self, program: &'static str) -> Launch {
        let is_separate = self.site.is_container();
        let launch = Launch {
            name: program.to_owned(),
            node: None,
            program: if is_separate { Program::Separate(program) } else { Program::Within(program) },
            arguments: Vec::new(),
            namespace: None,
        };
        let health = if program == PROXY { CONTAINER_PROXY_HEALTH } else { CONTAINER_HEALTH };
        let launch = launch.optional_flag("health-address", is_separate.then_some(health));
        let timing = self.settings.tuning.timing.unwrap_or(Timing::Upstream);
        timing.flags(program).fold(launch, |launch, (name, value)| launch.flag(name, value))
    }

    /// Some clients have better ways to the API than their kubeconfig's: each replica, or the tunnel.
    fn calling(&self, launch: Launch, identity: Identity) -> Launch {
        let replicas = self.site.container().into_iter().flat_map(|container| container.replicas.apiservers.clone());
        let servers = replicas.chain(self.settings.joined.map(|joined| joined.subnet.host()));
        let launch = launch.flag("kubeconfig", identity.kubeconfig(self.folder));
        servers.fold(launch, |launch, ip| launch.flag("master", format!("https://{ip}:{}", self.settings.api_port)))
    }

    fn leading(&self, launch: Launch, identity: Identity) -> Launch {
        let service = self.site.container().map(|container| container.service);
        let replica = service.filter(|service| matches!(service, Service::Replica(..))).map(|it| it.to_string());
        self.calling(launch, identity).flag("leader-elect-identity", replica.as_deref().unwrap_or(LEADER_IDENTITY))
    }

    /// What the kubelet, which tells pods where to ask for names, and the proxy, which answers, have in common.
    fn on_node(&self, launch: Launch, node: Node) -> Launch {
        let health = (!self.site.is_container()).then(|| format!("{}:0", self.nearby_address(node)));
        launch
            .flag("hostname-override", node.to_string())
            .optional_flag("health-address", health)
            .flag("cluster-dns", CLUSTER_DNS)
            .flag("cluster-domain", CLUSTER_DOMAIN)
            .optional_flag("resolv-conf", self.settings.tuning.resolv_conf.as_ref())
    }

    fn serving(&self, launch: Launch, identity: Identity) -> Launch {
        launch
            .flag("tls-cert-file", identity.certificate(self.folder))
            .flag("tls-private-key-file", identity.key(self.folder))
            .flag("client-ca-file", self.folder.credential(credentials::AUTHORITY))
    }
}
