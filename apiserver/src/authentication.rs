//! Who is asking: the subject of a trusted client certificate, the owner of a token in the token file, a node
//! that is joining, or a ServiceAccount.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use coracle_component::tls::{ClientCertificate, Peer};
use http::header::AUTHORIZATION;
use http::request::Parts;
use jiff::Timestamp;
use ring::digest::{SHA256, digest};

use crate::Options;
use crate::error::{ApiError, Result};
use crate::store::Store;
use crate::tokens::{Tokens, bootstrap};
use crate::user::User;

const INVALID: &str = "invalid bearer token";

/// By the token's hash, so that the time a lookup takes tells nothing about any token.
type Listed = HashMap<Vec<u8>, Arc<User>>;

pub struct Authenticator {
    listed: Listed,
    takes_bootstrap_tokens: bool,
    pub tokens: Tokens,
}

/// Whom a token stands for.
pub struct Bearer {
    pub user: Arc<User>,
    /// Those of the wanted audiences that the token is good for.
    pub audiences: Vec<String>,
}

impl Authenticator {
    pub fn new(options: &Options) -> anyhow::Result<Self> {
        let read = |path: &Path| {
            let read = || parse_token_file(&std::fs::read_to_string(path)?);
            read().with_context(|| format!("cannot use the token file {}", path.display()))
        };
        let listed = options.token_auth_file.as_deref().map(read).transpose()?.unwrap_or_default();
        Ok(Self {
            listed,
            takes_bootstrap_tokens: options.enable_bootstrap_token_auth,
            tokens: Tokens::new(&options.tokens)?,
        })
    }

    /// `None` for a request without credentials; an error for one whose credentials are all bad.
    pub fn identify(&self, store: &Store, request: &Parts) -> Result<Option<Arc<User>>> {
        let certificate = request.extensions.get::<Peer>().map(|peer| &peer.certificate);
        match (certificate, bearer_token(request)) {
            (Some(ClientCertificate::Trusted(identity)), _) => Ok(Some(Arc::new(User::from(&**identity)))),
            (_, Some(token)) => self.review(store, token, &[]).map(|bearer| Some(bearer.user)).map_err(|why| {
                tracing::debug!("refusing a token: {why}");
                ApiError::unauthorized()
            }),
            (Some(ClientCertificate::Untrusted), None) => Err(ApiError::unauthorized()),
            (Some(ClientCertificate::Absent) | None, None) => Ok(None),
        }
    }

    /// Checks a token for any of the `wanted` audiences, or with none for this server's. The error is fit to show.
    pub fn review(&self, store: &Store, token: &str, wanted: &[String]) -> Result<Bearer, String> {
        let own = &self.tokens.audiences[..];
        let wanted = if wanted.is_empty() { own } else { wanted };
        let shared = |held: &[String]| Vec::from_iter(wanted.iter().filter(|it| held.contains(it)).cloned());
        let joining = || self.takes_bootstrap_tokens.then(|| bootstrap::bearer(store, token, Timestamp::now()))?;
        if let Some(user) = self.listed.get(&hash(token)).cloned().or_else(|| joining().map(Arc::new)) {
            let bearer = Bearer { user, audiences: shared(own) };
            return if bearer.audiences.is_empty() { Err(INVALID.to_owned()) } else { Ok(bearer) };
        }
        let verdict = self.tokens.verify(store, token, Timestamp::now()).ok_or(INVALID)?;
        let bearer = verdict.and_then(|(user, held)| match shared(&held) {
            none if none.is_empty() => {
                let [held, wanted] = [&held[..], wanted].map(|list| format!("{list:?}").replace("\", \"", "\" \""));
                Err(format!("token audiences {held} is invalid for the target audiences {wanted}"))
            }
            audiences => Ok(Bearer { user: user.into(), audiences }),
        });
        bearer.map_err(|why| format!("[{INVALID}, {why}]"))
    }
}

fn parse_token_file(csv: &str) -> anyhow::Result<Listed> {
    let mut tokens = HashMap::new();
    for (line, number) in csv.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        let columns = columns(line);
        let [token, user, uid, rest @ ..] = columns.as_slice() else {
            bail!("line {number} must have at least 3 columns: token, user name, user UID");
        };
        ensure!(!token.is_empty() && !user.is_empty(), "line {number} has an empty token or user name");
        let groups = rest.iter().take(1).flat_map(|groups| groups.split(',')).filter(|group| !group.is_empty());
        tokens.insert(hash(token), Arc::new(User::authenticated(user, uid, groups.map(str::to_owned).collect())));
    }
    Ok(tokens)
}

fn bearer_token(request: &Parts) -> Option<&str> {
    let (scheme, token) = request.headers.get(AUTHORIZATION)?.to_str().ok()?.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

fn hash(token: &str) -> Vec<u8> {
    digest(&SHA256, token.as_bytes()).as_ref().to_vec()
}

/// Splits a line at the commas that are outside double quotes.
fn columns(line: &str) -> Vec<String> {
    let mut quoted = false;
    let ends_column = |character| {
        quoted ^= character == '"';
        character == ',' && !quoted
    };
    line.split(ends_column).map(|column| column.trim().trim_matches('"').to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_file_gives_users_and_their_groups() {
        let known = parse_token_file("t1,alice,1,\"a,b\"\n\nt2,bob,2\n").unwrap();
        assert_eq!(*known[&hash("t1")], User::authenticated("alice", "1", vec!["a".into(), "b".into()]));
        assert_eq!(*known[&hash("t2")], User::authenticated("bob", "2", Vec::new()));
    }

    #[test]
    fn a_bad_line_is_named_without_its_token() {
        for csv in ["t,u,1\nsecret,alice", "t,u,1\nsecret,,1", "t,u,1\n,alice,1"] {
            let error = parse_token_file(csv).err().unwrap().to_string();
            assert!(error.starts_with("line 2") && !error.contains("secret"), "{error}");
        }
    }
}
