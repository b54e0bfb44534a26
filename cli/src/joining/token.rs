//! A bootstrap token, in Kubernetes' form, that is good for one node's name.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};
use coracle_api::Key;
use coracle_component::client::Client;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use rand::distr::{Alphanumeric, SampleString};
use serde_json::json;

use crate::cluster::Node;

const SECRET_LENGTH: usize = 16;

#[derive(Clone)]
pub struct Token {
    pub node: Node,
    secret: String,
}

impl Token {
    /// Takes the place of any earlier token for the node.
    pub async fn issue(client: &Client, node: Node, expires: Timestamp) -> Result<Self> {
        Self::revoke(client, node).await?;
        let (key, secret) = (key(node), Alphanumeric.sample_string(&mut rand::rng(), SECRET_LENGTH).to_lowercase());
        let object = json!({
            "metadata": {"namespace": key.namespace, "name": key.name},
            "type": "bootstrap.kubernetes.io/token",
            "stringData": {
                "token-id": id(node),
                "token-secret": secret,
                "expiration": expires,
                "usage-bootstrap-authentication": "true",
            },
        });
        client.create::<Secret>(&serde_json::from_value(object)?).await.context("cannot store the token")?;
        Ok(Self { node, secret })
    }

    pub async fn revoke(client: &Client, node: Node) -> Result<()> {
        match client.delete::<Secret>(&key(node), &Default::default()).await {
            Err(error) if error.is_not_found() => Ok(()),
            other => other.with_context(|| format!("cannot revoke the token for {node}")),
        }
    }

    /// Whom a token for the node stands for.
    pub fn user(node: Node) -> String {
        format!("system:bootstrap:{}", id(node))
    }
}

fn id(node: Node) -> String {
    format!("node{:02x}", node.number())
}

fn key(node: Node) -> Key {
    Key::new("kube-system", format!("bootstrap-token-{}", id(node)))
}

impl fmt::Display for Token {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}", id(self.node), self.secret)
    }
}

impl FromStr for Token {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (front, secret) = text.split_once('.').unwrap_or_default();
        let is_secret = secret.len() == SECRET_LENGTH && secret.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let node = Node::all().find(|node| is_secret && id(*node) == front);
        node.map(|node| Self { node, secret: secret.to_owned() }).ok_or("it is not a token from `coracle invite`")
    }
}
