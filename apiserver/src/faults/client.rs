//! Whose requests a fault hits.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::authorization::defaults;

const SYSTEM_ACCOUNT_PREFIX: &str = "system:serviceaccount:kube-system:";
const NODE_USER_PREFIX: &str = "system:node:";

/// Components are known by the users that upstream gives them, so upstream's own components match too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Client {
    /// And each of its controllers.
    ControllerManager,
    Scheduler,
    /// Every node's, since they share one user.
    Proxy,
    /// The kubelet of one node, or of every node.
    Kubelet(Option<String>),
    User(String),
    /// Any client whose User-Agent starts with this.
    Agent(String),
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not a client; write controller-manager, scheduler, proxy, kubelet, kubelet/NODE, user:NAME or agent:PREFIX"
)]
pub struct UnknownClient(String);

impl Client {
    pub(crate) fn is(&self, user: &str, agent: &str) -> bool {
        match self {
            Self::ControllerManager => match user.strip_prefix(SYSTEM_ACCOUNT_PREFIX) {
                Some(account) => defaults::controller_accounts().any(|name| name == account),
                None => user == "system:kube-controller-manager",
            },
            Self::Scheduler => user == "system:kube-scheduler",
            Self::Proxy => user == "system:kube-proxy",
            Self::Kubelet(None) => user.starts_with(NODE_USER_PREFIX),
            Self::Kubelet(Some(node)) => user.strip_prefix(NODE_USER_PREFIX) == Some(node),
            Self::User(name) => user == name,
            Self::Agent(prefix) => agent.starts_with(prefix),
        }
    }
}

impl FromStr for Client {
    type Err = UnknownClient;

    fn from_str(text: &str) -> Result<Self, UnknownClient> {
        let after = |prefix| text.strip_prefix(prefix).filter(|rest| !rest.is_empty()).map(str::to_owned);
        match text {
            "controller-manager" => Ok(Self::ControllerManager),
            "scheduler" => Ok(Self::Scheduler),
            "proxy" => Ok(Self::Proxy),
            "kubelet" => Ok(Self::Kubelet(None)),
            _ => (after("kubelet/").map(|node| Self::Kubelet(Some(node))))
                .or_else(|| after("user:").map(Self::User))
                .or_else(|| after("agent:").map(Self::Agent))
                .ok_or_else(|| UnknownClient(text.to_owned())),
        }
    }
}

impl Display for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ControllerManager => formatter.write_str("controller-manager"),
            Self::Scheduler => formatter.write_str("scheduler"),
            Self::Proxy => formatter.write_str("proxy"),
            Self::Kubelet(None) => formatter.write_str("kubelet"),
            Self::Kubelet(Some(node)) => write!(formatter, "kubelet/{node}"),
            Self::User(name) => write!(formatter, "user:{name}"),
            Self::Agent(prefix) => write!(formatter, "agent:{prefix}"),
        }
    }
}

impl TryFrom<String> for Client {
    type Error = UnknownClient;

    fn try_from(text: String) -> Result<Self, UnknownClient> {
        text.parse()
    }
}

impl From<Client> for String {
    fn from(client: Client) -> Self {
        client.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_client_reads_back_as_written_and_matches_only_its_own() {
        let callers = [
            ("controller-manager", "system:kube-controller-manager", ""),
            ("scheduler", "system:kube-scheduler", ""),
            ("proxy", "system:kube-proxy", ""),
            ("kubelet/node-1", "system:node:node-1", ""),
            ("kubelet/node-10", "system:node:node-10", ""),
            ("user:a:b", "a:b", "helm"),
            ("agent:kubectl", "a", "kubectl/v1.37.0"),
        ];
        for (text, ..) in callers {
            let client: Client = text.parse().unwrap();
            assert_eq!(client.to_string(), text);
            let matched = callers.iter().filter(|(_, user, agent)| client.is(user, agent));
            assert_eq!(matched.map(|caller| caller.0).collect::<Vec<_>>(), [text]);
        }
        assert_eq!(callers.iter().filter(|(_, user, agent)| Client::Kubelet(None).is(user, agent)).count(), 2);
    }

    #[test]
    fn the_controller_manager_includes_its_controllers_and_no_other_account() {
        let is_hit = |account| Client::ControllerManager.is(&format!("system:serviceaccount:{account}"), "");
        assert!(is_hit("kube-system:job-controller") && is_hit("kube-system:namespace-controller"));
        assert!(!is_hit("kube-system:default") && !is_hit("default:job-controller"));
    }

    #[test]
    fn a_misspelt_client_is_refused_rather_than_matching_nobody() {
        for text in ["", "schedular", "kubelet/", "user:", "agent:"] {
            assert!(text.parse::<Client>().is_err(), "{text}");
        }
    }
}
