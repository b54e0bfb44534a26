//! Image names, completed as Docker does: `nginx` is `docker.io/library/nginx:latest`.
//!
//! oci-client has a parser too, but it compiles a large regular expression, and every node would
//! pay for that before its first pod.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use super::{Digest, Error, Result};

pub(super) const DOCKER_HUB: &str = "docker.io";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Name {
    pub registry: String,
    pub repository: String,
    pub version: Version,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Version {
    Tag(String),
    Digest(Digest),
}

impl Name {
    /// The same repository, at exactly this content.
    pub fn at(&self, digest: &Digest) -> Self {
        Self { version: Version::Digest(digest.clone()), ..self.clone() }
    }

    pub fn is_on_loopback(&self) -> bool {
        let (host, _) = split_port(&self.registry);
        host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = |reason| Error::Name { name: text.to_owned(), reason };
        let (rest, digest) = text.split_once('@').map_or((text, None), |(rest, digest)| (rest, Some(digest)));
        let (path, tag) = rest.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((rest, "latest"));
        let (registry, repository) = match path.split_once('/') {
            Some(("index.docker.io", repository)) => (DOCKER_HUB, repository),
            Some((host, repository)) if host == "localhost" || host.contains(['.', ':']) => (host, repository),
            _ => (DOCKER_HUB, path),
        };
        if repository.bytes().any(|byte| byte.is_ascii_uppercase()) {
            return Err(invalid("repository name must be lowercase"));
        }
        if path.len() > 255 {
            return Err(invalid("repository name must not be more than 255 characters"));
        }
        if !(is_registry(registry) && repository.split('/').all(is_path_component) && is_tag(tag)) {
            return Err(invalid("invalid reference format"));
        }
        // A digest says everything, so a tag beside it is only a comment.
        let version = match digest {
            Some(digest) => Version::Digest(digest.parse().map_err(|_| invalid("invalid sha256 digest"))?),
            None => Version::Tag(tag.to_owned()),
        };
        let library = if registry == DOCKER_HUB && !repository.contains('/') { "library/" } else { "" };
        Ok(Self { registry: registry.to_owned(), repository: format!("{library}{repository}"), version })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.repository)?;
        match &self.version {
            Version::Tag(tag) => write!(f, ":{tag}"),
            Version::Digest(digest) => write!(f, "@{digest}"),
        }
    }
}

pub(super) fn split_port(registry: &str) -> (&str, Option<&str>) {
    let split = registry.rsplit_once(':').filter(|(_, port)| !port.ends_with(']'));
    split.map_or((registry, None), |(host, port)| (host, Some(port)))
}

fn is_registry(registry: &str) -> bool {
    let (host, port) = split_port(registry);
    let is_label = |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let is_host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<IpAddr>().is_ok(),
        None => host.split('.').all(is_label),
    };
    is_host && port.is_none_or(|port| port.parse::<u16>().is_ok())
}

/// Letters and digits, joined by one dot, one or two underscores, or any number of dashes.
fn is_path_component(component: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric();
    component.starts_with(is_word)
        && component.ends_with(is_word)
        && component.split(is_word).all(|joint| matches!(joint, "." | "_" | "__") || joint.chars().all(|c| c == '-'))
}

fn is_tag(tag: &str) -> bool {
    (1..=128).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-'))
}
