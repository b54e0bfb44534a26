//! The side of the machine that joins: it checks whom it is talking to, and gets its certificates. Keys stay here.

use std::net::{IpAddr, Ipv4Addr, SocketAddrV4, UdpSocket};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use coracle_api::ObjectExt;
use coracle_api::certificate::{APPROVED, DENIED, FAILED, SigningRequestExt};
use coracle_component::client::{self, Client, Filter};
use coracle_component::informer::Informer;
use coracle_component::pki::{self, Certified, Credential};
use coracle_component::private_file;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;

use super::application::{Application, Purpose};
use super::{AGENT, MachineKey, Terms, Token};
use crate::cluster::credentials::{self, Identity, PROXY_USER};
use crate::cluster::{Folder, Joined, Node, Settings};
use crate::output::notice;

const PATIENCE: Duration = Duration::from_secs(60);

/// All that a cluster has granted. Nothing of it is on disk yet.
pub struct Enrolment {
    joined: Joined,
    terms: Terms,
    key: MachineKey,
    serving: Certified,
    /// Kubeconfigs.
    kubelet: String,
    proxy: String,
}

impl Enrolment {
    /// The token is shown only to a server whose authority has the `fingerprint`.
    pub async fn by_token(server: SocketAddrV4, token: &Token, fingerprint: &str) -> Result<Self> {
        ensure!(own_address(server)? != *server.ip(), "{} is this machine; use `coracle node add` here", server.ip());
        let url = format!("https://{server}");
        let claimed = Terms::read(&Client::unverified(&url, AGENT).await?).await?.authority;
        ensure!(
            pki::fingerprint(&claimed).is_ok_and(|found| found == fingerprint),
            "its authority does not have that fingerprint, so it is not the cluster that invited you; \
             the token was not sent"
        );
        let kubeconfig = pki::kubeconfig(&url, &claimed, "invited", Credential::Token(&token.to_string()));
        let client = Client::from_kubeconfig_text(&kubeconfig, AGENT).await?;
        Self::obtain(&client, server, token.node, MachineKey::generate()).await.map_err(|error| match code(&error) {
            Some(401) => {
                anyhow!("the token is wrong, used or expired; get another with `coracle invite {}`", token.node)
            }
            _ => error,
        })
    }

    async fn by_certificate(folder: &Folder, Joined { node, server, .. }: Joined) -> Result<Self> {
        let client = Client::from_kubeconfig(&Identity::Kubelet(node).kubeconfig(folder), AGENT).await?;
        Self::obtain(&client, server, node, MachineKey::load(folder)?).await
    }

    async fn obtain(client: &Client, server: SocketAddrV4, node: Node, key: MachineKey) -> Result<Self> {
        let (terms, machine) = (Terms::read(client).await?, own_address(server)?);
        let authority = client.authorities().to_owned();
        let ask =
            async |client: &Client, purpose| apply(client, Application { node, purpose, machine }, &key, &terms).await;
        let kubeconfig = |user: &str, issued| {
            pki::kubeconfig(&format!("https://{server}"), &authority, user, Credential::Certificate(&issued))
        };
        let kubelet = kubeconfig(&node.user(), ask(client, Purpose::Kubelet).await?);
        let as_node = Client::from_kubeconfig_text(&kubelet, AGENT).await?;
        let (serving, proxy) = tokio::try_join!(ask(&as_node, Purpose::Serving), ask(&as_node, Purpose::Proxy))?;
        let (joined, proxy) = (Joined { node, server, subnet: terms.subnet }, kubeconfig(PROXY_USER, proxy));
        Ok(Self { joined, terms: Terms { authority, ..terms }, key, serving, kubelet, proxy })
    }

    /// Makes `settings` those of the node.
    pub fn settle(&self, settings: &mut Settings) {
        (settings.nodes, settings.api_port) = (vec![self.joined.node], self.joined.server.port());
        (settings.joined, settings.tuning) = (Some(self.joined), self.terms.tuning.or(&settings.tuning));
    }

    pub fn keep(&self, folder: &Folder) -> Result<()> {
        let node = self.joined.node;
        self.key.keep(folder)?;
        private_file::write(&folder.credential(credentials::AUTHORITY), &self.terms.authority)?;
        private_file::write(&Identity::Kubelet(node).kubeconfig(folder), &self.kubelet)?;
        private_file::write(&Identity::Proxy(node).kubeconfig(folder), &self.proxy)?;
        Identity::Kubelet(node).keep_pair(folder, &self.serving)
    }
}

pub async fn renew(folder: &Folder, joined: Joined) -> Result<()> {
    Enrolment::by_certificate(folder, joined).await?.keep(folder)
}

/// Before each start of a node that has joined, since this machine's address or the cluster's terms may have changed.
pub async fn report_back(folder: &Folder, settings: &mut Settings) -> Result<()> {
    let Some(joined @ Joined { node, server, .. }) = settings.joined else { return Ok(()) };
    match Enrolment::by_certificate(folder, joined).await {
        Ok(enrolment) => {
            enrolment.settle(settings);
            enrolment.keep(folder)
        }
        Err(error) if error.downcast_ref::<client::Error>().is_some_and(client::Error::is_transient) => {
            notice(format_args!("Waiting for the cluster at {server}: {error:#}"));
            Ok(())
        }
        Err(error) => {
            Err(error.context(format!("cannot return to the cluster at {server}; try `coracle invite {node}` there")))
        }
    }
}

async fn apply(client: &Client, application: Application, signer: &MachineKey, terms: &Terms) -> Result<Certified> {
    let (request, key) = application.write(signer, terms.subnet, terms.tuning.certificate_lifetime())?;
    let name = client.create(&request).await?.key();
    let requests = Informer::<CertificateSigningRequest>::start(client, Filter::named(&name));
    let is_decided = |request: &CertificateSigningRequest| {
        !request.certificate().is_empty() || request.is(DENIED) || request.is(FAILED)
    };
    let decided = requests.until(|| requests.get(&name).filter(|request| is_decided(request)));
    let Ok(request) = tokio::time::timeout(PATIENCE, decided).await else {
        let is_approved = requests.get(&name).is_some_and(|request| request.is(APPROVED));
        let (undone, whose) = if is_approved { ("signed", "controller-manager") } else { ("approved", "supervisor") };
        bail!(
            "the request {name} was not {undone} within {PATIENCE:?}; see `coracle logs {whose}` on the cluster's machine"
        )
    };
    if let Some(refusal) = request.condition(DENIED).or(request.condition(FAILED)) {
        bail!("the request {name} was refused: {}", refusal.message.as_deref().unwrap_or("no reason was given"));
    }
    Ok(Certified { certificate: String::from_utf8(request.certificate().into())?, key })
}

/// The one that packets to `server` come from. Nothing is sent.
fn own_address(server: SocketAddrV4) -> Result<Ipv4Addr> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    match socket.connect(server).and_then(|()| socket.local_addr()).context("there is no route to it")?.ip() {
        IpAddr::V4(address) => Ok(address),
        IpAddr::V6(address) => bail!("{address} is not an IPv4 address"),
    }
}

fn code(error: &anyhow::Error) -> Option<i32> {
    error.downcast_ref::<client::Error>()?.code()
}
