//! Who is who in a cluster. The authority, the administrator's token and the ServiceAccounts' key are made once and kept.
//! The components' certificates are issued again at each start, since their addresses may have changed, and
//! whenever they are half spent.

use std::fs;
use std::io::Write;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::*;
use coracle_component::pki::{self, Authority, Certified, Credential};
use coracle_component::private_file;

use super::{Folder, Node};
use crate::dashboard::Token;

pub const AUTHORITY: &str = "ca.crt";
pub const AUTHORITY_KEY: &str = "ca.key";
pub const NODES: &str = "system:nodes";
pub const PROXY_USER: &str = "system:kube-proxy";
pub const TOKENS: &str = "tokens.csv";
pub const ACCOUNT_KEY: &str = "service-account.key";
pub const KUBELET_CLIENT: &str = "apiserver-kubelet-client.crt";
pub const KUBELET_CLIENT_KEY: &str = "apiserver-kubelet-client.key";

/// etcd has an authority of its own, since it lets in whoever has any certificate of that.
pub const ETCD_AUTHORITY: &str = "etcd-ca.crt";
const ETCD_AUTHORITY_KEY: &str = "etcd-ca.key";

const DASHBOARD_TOKEN: &str = "dashboard.token";
const ADMINISTRATOR: &str = "coracle-admin";
const MASTERS: &str = "system:masters";
/// What pods call the apiserver. The address is the first of its default `--service-cluster-ip-range`.
const KUBERNETES_SERVICE: [&str; 5] =
    ["10.96.0.1", "kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"];

/// Names a component's own files.
#[derive(Clone, Copy)]
pub enum Identity {
    Apiserver,
    ControllerManager,
    Scheduler,
    Kubelet(Node),
    Proxy(Node),
    /// Only under Compose. Otherwise it acts as whoever runs it.
    Dashboard,
    /// Every member's, under Compose.
    Etcd,
    /// The apiservers', towards those members.
    EtcdClient,
}

impl Identity {
    pub fn certificate(self, folder: &Folder) -> PathBuf {
        self.file(folder, "crt")
    }

    pub fn key(self, folder: &Folder) -> PathBuf {
        self.file(folder, "key")
    }

    pub fn kubeconfig(self, folder: &Folder) -> PathBuf {
        self.file(folder, "kubeconfig")
    }

    /// All that the component reads, and no more.
    pub fn files(self, folder: &Folder) -> Vec<PathBuf> {
        let serving = [self.certificate(folder), self.key(folder), folder.credential(AUTHORITY)].into_iter();
        match self {
            Self::Apiserver => serving
                .chain([TOKENS, ACCOUNT_KEY, KUBELET_CLIENT, KUBELET_CLIENT_KEY].map(|file| folder.credential(file)))
                .collect(),
            Self::ControllerManager => {
                let keys = [ACCOUNT_KEY, AUTHORITY, AUTHORITY_KEY].map(|file| folder.credential(file));
                keys.into_iter().chain([self.kubeconfig(folder)]).collect()
            }
            Self::Scheduler | Self::Proxy(_) => vec![self.kubeconfig(folder)],
            Self::Dashboard => vec![self.kubeconfig(folder), folder.credential(DASHBOARD_TOKEN)],
            Self::Kubelet(_) => serving.chain([self.kubeconfig(folder)]).collect(),
            Self::Etcd | Self::EtcdClient => {
                vec![self.certificate(folder), self.key(folder), folder.credential(ETCD_AUTHORITY)]
            }
        }
    }

    pub fn keep_pair(self, folder: &Folder, issued: &Certified) -> Result<()> {
        write_disposable(&self.certificate(folder), &issued.certificate)?;
        write_disposable(&self.key(folder), &issued.key)
    }

    fn file(self, folder: &Folder, extension: &str) -> PathBuf {
        folder.credential(&match self {
            Self::Apiserver => format!("apiserver.{extension}"),
            Self::ControllerManager => format!("controller-manager.{extension}"),
            Self::Scheduler => format!("scheduler.{extension}"),
            Self::Kubelet(node) => format!("{node}.{extension}"),
            Self::Proxy(node) => format!("{node}-proxy.{extension}"),
            Self::Dashboard => format!("dashboard.{extension}"),
            Self::Etcd => format!("etcd.{extension}"),
            Self::EtcdClient => format!("apiserver-etcd-client.{extension}"),
        })
    }
}

pub struct Credentials {
    folder: Folder,
    authority: Authority,
    lifetime: Duration,
    api_port: u16,
    /// Where nodes reach the apiserver.
    api_address: Ipv4Addr,
}

impl Credentials {
    pub fn open(folder: &Folder, api_port: u16, api_address: Ipv4Addr, lifetime: Duration) -> Result<Self> {
        let authority = kept_authority(folder, AUTHORITY, AUTHORITY_KEY)?.issuing_for(lifetime);
        Ok(Self { folder: folder.clone(), authority, lifetime, api_port, api_address })
    }

    pub fn issue_for_administrator(&self, path: &Path) -> Result<()> {
        let token = kept_token(&self.folder)?;
        let kubeconfig = self.kubeconfig(Ipv4Addr::LOCALHOST, ADMINISTRATOR, Credential::Token(&token));
        // One that still works may hold the user's own choices, such as a default namespace.
        let essentials = [token, self.server(Ipv4Addr::LOCALHOST), BASE64_STANDARD.encode(self.authority_pem())];
        if !fs::read_to_string(path).is_ok_and(|text| essentials.iter().all(|essential| text.contains(essential))) {
            private_file::write(path, kubeconfig)?;
        }
        Ok(())
    }

    /// The controller-manager and the scheduler will look for the apiserver at `server`. Others may use its `aliases`.
    pub fn issue_for_control_plane(&self, server: Ipv4Addr, aliases: &[Ipv4Addr]) -> Result<()> {
        keep_account_key(&self.folder)?;
        kept_token(&self.folder)?;
        let mut hosts = vec!["localhost".into(), Ipv4Addr::LOCALHOST.to_string(), self.api_address.to_string()];
        hosts.extend(KUBERNETES_SERVICE.map(str::to_owned).into_iter().chain(aliases.iter().map(Ipv4Addr::to_string)));
        self.issue_server(Identity::Apiserver, "kube-apiserver", hosts)?;
        let client = self.authority.issue_client("kube-apiserver-kubelet-client", Some(MASTERS))?;
        write_disposable(&self.folder.credential(KUBELET_CLIENT), &client.certificate)?;
        write_disposable(&self.folder.credential(KUBELET_CLIENT_KEY), &client.key)?;
        self.issue_client(Identity::ControllerManager, "system:kube-controller-manager", None, server)?;
        self.issue_client(Identity::Scheduler, "system:kube-scheduler", None, server)
    }

    pub fn issue_for_node(&self, node: Node, address: Ipv4Addr) -> Result<()> {
        let (identity, user) = (Identity::Kubelet(node), node.user());
        self.issue_server(identity, &user, vec![node.to_string(), address.to_string()])?;
        self.issue_client(identity, &user, Some(NODES), self.api_address)?;
        self.issue_client(Identity::Proxy(node), PROXY_USER, None, self.api_address)
    }

    pub fn issue_for_dashboard(&self) -> Result<()> {
        let token = self.folder.credential(DASHBOARD_TOKEN);
        if !token.exists() {
            private_file::write(&token, Token::generate().reveal())?;
        }
        self.issue_client(Identity::Dashboard, "coracle:dashboard", None, self.api_address)
    }

    pub fn issue_for_etcd(&self, members: &[Ipv4Addr]) -> Result<()> {
        let authority = kept_authority(&self.folder, ETCD_AUTHORITY, ETCD_AUTHORITY_KEY)?.issuing_for(self.lifetime);
        let hosts = members.iter().chain([&Ipv4Addr::LOCALHOST]).map(Ipv4Addr::to_string).collect();
        Identity::Etcd.keep_pair(&self.folder, &authority.issue_peer("etcd", hosts)?)?;
        Identity::EtcdClient.keep_pair(&self.folder, &authority.issue_client("kube-apiserver-etcd-client", None)?)
    }

    fn issue_server(&self, identity: Identity, name: &str, hosts: Vec<String>) -> Result<()> {
        identity.keep_pair(&self.folder, &self.authority.issue_server(name, hosts)?)
    }

    fn issue_client(&self, identity: Identity, user: &str, group: Option<&str>, server: Ipv4Addr) -> Result<()> {
        let issued = self.authority.issue_client(user, group)?;
        let kubeconfig = self.kubeconfig(server, user, Credential::Certificate(&issued));
        write_disposable(&identity.kubeconfig(&self.folder), &kubeconfig)
    }

    fn kubeconfig(&self, server: Ipv4Addr, user: &str, credential: Credential) -> String {
        pki::kubeconfig(&self.server(server), self.authority_pem(), user, credential)
    }

    fn server(&self, address: Ipv4Addr) -> String {
        format!("https://{address}:{}", self.api_port)
    }

    fn authority_pem(&self) -> &str {
        &self.authority.pem().certificate
    }
}

/// What a browser must show to the dashboard.
pub fn dashboard_token(folder: &Folder) -> Result<Token> {
    let path = folder.credential(DASHBOARD_TOKEN);
    Token::parse(&read(&path)?).with_context(|| format!("{} is no token; delete it to get a new one", path.display()))
}

/// The cluster's authority, in PEM.
pub fn authority(folder: &Folder) -> Result<String> {
    read(&folder.credential(AUTHORITY))
}

fn kept_authority(folder: &Folder, certificate: &str, key: &str) -> Result<Authority> {
    let (certificate, key) = (folder.credential(certificate), folder.credential(key));
    if certificate.exists() {
        let loaded = Authority::load(Certified { certificate: read(&certificate)?, key: read(&key)? });
        return loaded.with_context(|| format!("cannot use {}; delete it to get a new one", certificate.display()));
    }
    let authority = Authority::generate()?;
    // The certificate goes last: finding it means that the key is there too.
    private_file::write(&key, &authority.pem().key)?;
    private_file::write(&certificate, &authority.pem().certificate)?;
    Ok(authority)
}

fn keep_account_key(folder: &Folder) -> Result<()> {
    let path = folder.credential(ACCOUNT_KEY);
    if !path.exists() {
        private_file::write(&path, pki::generate_key()?)?;
    }
    Ok(())
}

fn kept_token(folder: &Folder) -> Result<String> {
    let path = folder.credential(TOKENS);
    if path.exists() {
        let rows = read(&path)?;
        let token = rows.lines().find_map(|row| Some(row.split_once(&format!(",{ADMINISTRATOR},"))?.0.to_owned()));
        return token.with_context(|| format!("{} has no {ADMINISTRATOR}; delete it to get a new one", path.display()));
    }
    let token: String = rand::random::<[u8; 32]>().iter().map(|byte| format!("{byte:02x}")).collect();
    private_file::write(&path, format!("{token},{ADMINISTRATOR},{ADMINISTRATOR},{MASTERS}\n"))?;
    Ok(token)
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// For a file that the next start writes again, and that is therefore not worth a wait for the disk. It is replaced in
/// one step, since a running component may be reading it.
fn write_disposable(path: &Path, text: &str) -> Result<()> {
    let replace = || {
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        draft.write_all(text.as_bytes())?;
        draft.persist(path).map_err(|refused| refused.error)
    };
    replace().map(drop).with_context(|| format!("cannot write {}", path.display()))
}
