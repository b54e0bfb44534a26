//! The signing requests of a machine that joins: how one is made, and whether it may be approved.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use coracle_api::certificate::{CLIENT_SIGNER, KUBELET_CLIENT_SIGNER, KUBELET_SERVING_SIGNER};
use coracle_component::pki::{self, AltName, CertificateRequest};
use k8s_openapi::ByteString;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use serde_json::json;

use super::{MachineKey, Token};
use crate::cluster::credentials::{NODES, PROXY_USER};
use crate::cluster::{Node, RemoteNode};
use crate::network::Subnet;

/// The gateway looks at no request without this label. Its value is the address of the machine that asks.
pub const LABEL: &str = "coracle.dev/machine";
/// The API refuses less.
const SHORTEST_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// The only one that a token is good for. The others are asked for with it.
    Kubelet,
    Serving,
    Proxy,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Application {
    pub node: Node,
    pub purpose: Purpose,
    pub machine: Ipv4Addr,
}

impl Application {
    /// The request, and the private key that the certificate will be for.
    pub(super) fn write(
        self,
        signer: &MachineKey,
        subnet: Subnet,
        lifetime: Duration,
    ) -> Result<(CertificateSigningRequest, String)> {
        let Self { node, purpose, machine } = self;
        let hosts =
            if purpose == Purpose::Serving { vec![node.to_string(), subnet.node(node).to_string()] } else { vec![] };
        let (user, group) = self.subject();
        let made = pki::request(&user, group, hosts)?;
        let request = json!({
            "metadata": {"generateName": format!("{node}-"), "labels": {LABEL: machine}},
            "spec": {
                "request": ByteString(made.certificate.into()),
                "signerName": purpose.signer(),
                "usages": ["digital signature", if purpose == Purpose::Serving { "server auth" } else { "client auth" }],
                "expirationSeconds": lifetime.max(SHORTEST_LIFETIME).as_secs(),
            },
        });
        let mut request = serde_json::from_value(request)?;
        signer.sign(&mut request, machine)?;
        Ok((request, made.key))
    }

    /// Fails, with the reason to deny it, unless one of the `invited` nodes asks for just what is its own.
    /// Also returns the key of the machine that asks.
    pub fn judge(
        request: &CertificateSigningRequest,
        invited: &BTreeMap<Node, RemoteNode>,
        subnet: Subnet,
    ) -> Result<(Self, String)> {
        let (spec, labels) = (&request.spec, request.metadata.labels.as_ref());
        let sender = spec.username.clone().unwrap_or_default();
        let purpose =
            [Purpose::Kubelet, Purpose::Serving, Purpose::Proxy].into_iter().find(|it| it.signer() == spec.signer_name);
        let Some(purpose) = purpose else { bail!("a node needs nothing of {}", spec.signer_name) };
        let may_ask = |(node, _): &(&Node, _)| {
            sender == node.user() || purpose == Purpose::Kubelet && sender == Token::user(**node)
        };
        let Some((&node, known)) = invited.iter().find(may_ask) else {
            bail!("{sender} was not invited to ask for this")
        };
        let machine = labels.and_then(|labels| labels.get(LABEL)?.parse::<Ipv4Addr>().ok());
        let Some(machine) =
            machine.filter(|it| !(it.is_loopback() || it.is_unspecified() || it.is_multicast() || it.is_broadcast()))
        else {
            bail!("the label {LABEL} is not the address of another machine")
        };

        let key = MachineKey::signer(request, machine)?;
        ensure!(
            sender == Token::user(node) || known.key.as_ref() == Some(&key),
            "{node} was invited anew, and is no longer this machine"
        );

        let (application, asked) = (Self { node, purpose, machine }, CertificateRequest::from_pem(&spec.request.0)?);
        let (user, group) = application.subject();
        ensure!(
            asked.common_names == [user.clone()] && asked.organizations == group.as_slice(),
            "the subject must be {user}"
        );
        // With any other name, it could pass for the apiserver or for another node.
        let own = [(AltName::Dns, node.to_string().into_bytes()), (AltName::Ip, subnet.node(node).octets().into())];
        let is_own = |name| purpose == Purpose::Serving && own.contains(name);
        ensure!(asked.alt_names.iter().all(is_own), "it names something other than {node}");
        Ok((application, key))
    }

    pub fn subject(self) -> (String, Option<&'static str>) {
        match self.purpose {
            Purpose::Kubelet | Purpose::Serving => (self.node.user(), Some(NODES)),
            Purpose::Proxy => (PROXY_USER.to_owned(), None),
        }
    }
}

impl Purpose {
    fn signer(self) -> &'static str {
        match self {
            Self::Kubelet => KUBELET_CLIENT_SIGNER,
            Self::Serving => KUBELET_SERVING_SIGNER,
            Self::Proxy => CLIENT_SIGNER,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use super::Purpose::*;
    use super::*;

    const MACHINE: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 7);
    static KEY: LazyLock<MachineKey> = LazyLock::new(MachineKey::generate);

    fn subnet(address: &str) -> Subnet {
        serde_json::from_value(json!(address)).unwrap()
    }

    fn request(sender: &str, node: &str, purpose: Purpose, network: &str) -> CertificateSigningRequest {
        let application = Application { node: node.parse().unwrap(), purpose, machine: MACHINE };
        let (mut request, _) = application.write(&KEY, subnet(network), Duration::ZERO).unwrap();
        request.spec.username = Some(sender.to_owned());
        request
    }

    fn verdict(request: &CertificateSigningRequest) -> String {
        let key = MachineKey::signer(&self::request("", "node-4", Kubelet, "10.213.0.0"), MACHINE).ok();
        let invited = [("node-4".parse().unwrap(), RemoteNode { key, address: None })].into();
        let judged = Application::judge(request, &invited, subnet("10.213.0.0"));
        judged.map_or_else(|why| why.to_string(), |(it, _)| format!("granted to {} at {}", it.node, it.machine))
    }

    #[test]
    fn a_node_gets_what_is_its_own_and_no_more() {
        let (token, kubelet) = ("system:bootstrap:node04", "system:node:node-4");
        for (sender, node, purpose, network, expected) in [
            (token, "node-4", Kubelet, "10.213.0.0", "granted to node-4 at 192.0.2.7"),
            (kubelet, "node-4", Kubelet, "10.213.0.0", "granted"),
            (kubelet, "node-4", Serving, "10.213.0.0", "granted"),
            (kubelet, "node-4", Proxy, "10.213.0.0", "granted"),
            (token, "node-1", Kubelet, "10.213.0.0", "the subject must be system:node:node-4"),
            (token, "node-4", Proxy, "10.213.0.0", "was not invited"),
            ("system:node:node-1", "node-1", Serving, "10.213.0.0", "was not invited"),
            (kubelet, "node-4", Serving, "10.96.0.0", "names something other than node-4"),
        ] {
            let verdict = verdict(&request(sender, node, purpose, network));
            assert!(verdict.contains(expected), "{sender} for {node}, {purpose:?}: {verdict}");
        }
    }

    #[test]
    fn only_a_token_brings_in_another_machine() {
        for (sender, expected) in
            [("system:node:node-4", "no longer this machine"), ("system:bootstrap:node04", "granted")]
        {
            let mut asked = request(sender, "node-4", Kubelet, "10.213.0.0");
            MachineKey::generate().sign(&mut asked, MACHINE).unwrap();
            assert!(verdict(&asked).contains(expected), "{sender}");
        }
        let mut copied = request("system:node:node-4", "node-4", Serving, "10.213.0.0");
        copied.metadata.labels = Some([(LABEL.to_owned(), "192.0.2.8".to_owned())].into());
        assert_eq!(verdict(&copied), "no machine has signed it");
    }

    #[test]
    fn a_proxy_joins_no_group_and_no_tunnel_leads_to_loopback() {
        let mut asked = request("system:node:node-4", "node-4", Proxy, "10.213.0.0");
        asked.spec.request.0 = pki::request(PROXY_USER, Some("admins"), Vec::new()).unwrap().certificate.into();
        KEY.sign(&mut asked, MACHINE).unwrap();
        assert_eq!(verdict(&asked), "the subject must be system:kube-proxy");
        asked.metadata.labels = Some([(LABEL.to_owned(), "127.0.0.1".to_owned())].into());
        assert!(verdict(&asked).contains("not the address of another machine"));
    }
}
