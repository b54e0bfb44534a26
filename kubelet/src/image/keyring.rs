//! The logins in a pod's pull secrets, and which of them are meant for an image.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use k8s_openapi::api::core::v1::Secret;
use serde::Deserialize;

use super::name::{DOCKER_HUB, Name, split_port};
use crate::runtime::Login;

/// Logins by the place they are for: a host, which may have wildcards, then perhaps a port and the start of a path.
#[derive(Default)]
pub(crate) struct Keyring(BTreeMap<String, Vec<Login>>);

#[derive(Deserialize)]
struct Config {
    #[serde(default)]
    auths: BTreeMap<String, Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    username: String,
    password: String,
    /// `username:password` in base64, which wins over those two.
    auth: String,
}

impl Keyring {
    pub fn add(&mut self, secret: &Secret) -> Result<(), String> {
        let json = |key: &str| secret.data.as_ref().and_then(|data| data.get(key)).map_or(&[][..], |bytes| &bytes.0);
        let entries = match secret.type_.as_deref().unwrap_or_default() {
            "kubernetes.io/dockerconfigjson" => {
                serde_json::from_slice(json(".dockerconfigjson")).map(|config: Config| config.auths)
            }
            "kubernetes.io/dockercfg" => serde_json::from_slice(json(".dockercfg")),
            other => return Err(format!("its type is {other:?}, and not kubernetes.io/dockerconfigjson")),
        };
        // The parser's own message could quote a password.
        for (address, entry) in entries.map_err(|_| "it is not a Docker configuration")? {
            let login = entry.login().ok_or_else(|| format!("the auth of {address} is not user:password in base64"))?;
            self.0.entry(place(&address)).or_default().push(login);
        }
        Ok(())
    }

    /// The most specific come first.
    pub fn logins(&self, image: &str) -> Vec<Login> {
        let Ok(name) = image.parse() else { return Vec::new() };
        self.0.iter().rev().filter(|(place, _)| covers(place, &name)).flat_map(|(_, logins)| logins.clone()).collect()
    }
}

impl Entry {
    fn login(self) -> Option<Login> {
        if self.auth.is_empty() {
            return Some(Login { username: self.username, password: self.password });
        }
        let base64 = self.auth.replace(['\n', '\r', '='], "");
        let text = String::from_utf8(STANDARD_NO_PAD.decode(base64).ok()?).ok()?;
        let (username, password) = text.split_once(':')?;
        Some(Login { username: username.to_owned(), password: password.to_owned() })
    }
}

/// `docker login` writes addresses such as `https://index.docker.io/v1/`.
fn place(address: &str) -> String {
    let address = address.split_once("://").map_or(address, |(_scheme, rest)| rest);
    let (host, path) = address.split_once('/').unwrap_or((address, ""));
    let path = path.strip_prefix("v1/").or_else(|| path.strip_prefix("v2/")).unwrap_or(path);
    format!("{}/{path}", if host == "index.docker.io" { DOCKER_HUB } else { host })
}

fn covers(place: &str, name: &Name) -> bool {
    let (registry, path) = place.split_once('/').unwrap_or((place, ""));
    let ((pattern, wanted_port), (host, port)) = (split_port(registry), split_port(&name.registry));
    port == wanted_port
        && name.repository.starts_with(path)
        && pattern.split('.').count() == host.split('.').count()
        && pattern.split('.').zip(host.split('.')).all(|(pattern, label)| matches(pattern, label))
}

/// A `*` stands for any part of one label.
fn matches(pattern: &str, label: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == label };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = label.strip_prefix(head).and_then(|label| label.strip_suffix(tail));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}
