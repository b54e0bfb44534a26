//! Whether a user may do something. The modes are asked in turn, and the first that allows it decides.

mod access;
pub mod defaults;
pub mod escalation;
pub mod impersonation;
pub mod node;
mod rbac;
pub mod rule;
pub mod signer;

use http::request::Parts;
use k8s_openapi::api::rbac::v1::PolicyRule;

pub use self::access::Access;
use self::access::Asked;
use self::rbac::{Grant, Rbac};
use crate::error::{ApiError, Result};
use crate::server::Server;
use crate::store::Store;
use crate::user::{MASTERS, User};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
pub enum Mode {
    AlwaysAllow,
    AlwaysDeny,
    Node,
    #[value(name = "RBAC")]
    Rbac,
}

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Settings {
    /// How requests are authorized; the first mode that allows one decides. Node also restricts what a kubelet writes
    #[arg(long, value_name = "MODE,...", value_enum, value_delimiter = ',', default_value = "AlwaysAllow")]
    authorization_mode: Vec<Mode>,
    /// Whether a request without credentials is authorized as system:anonymous. With AlwaysAllow it never is
    #[arg(long, value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set)]
    anonymous_auth: bool,
}

pub struct Authorizer {
    settings: Settings,
    rbac: Rbac,
}

pub enum Verdict {
    /// By this binding, if RBAC decided.
    Allowed(Option<Grant>),
    /// With the modes' reasons, if they have any.
    Refused(String),
}

/// What a user may do in one namespace.
#[derive(Default)]
pub struct Rights {
    pub rules: Vec<PolicyRule>,
    /// Whether a mode allows more than rules can say.
    pub incomplete: bool,
    pub problems: Vec<String>,
}

impl Authorizer {
    pub fn new(settings: &Settings) -> Self {
        Self { settings: settings.clone(), rbac: Rbac::default() }
    }

    pub fn uses(&self, mode: Mode) -> bool {
        self.settings.authorization_mode.contains(&mode)
    }

    /// Who a request without credentials is from. Where all is allowed, anybody who could connect would own the cluster.
    pub fn stranger(&self) -> Result<User> {
        let is_welcome = self.settings.anonymous_auth && !self.uses(Mode::AlwaysAllow);
        is_welcome.then(User::anonymous).ok_or_else(ApiError::unauthorized)
    }

    pub fn decide(&self, store: &Store, user: &User, access: &Access) -> Verdict {
        if user.is_in(MASTERS) {
            return Verdict::Allowed(None);
        }
        let mut reasons = Vec::new();
        for mode in &self.settings.authorization_mode {
            let outcome = match mode {
                Mode::AlwaysAllow => Ok(None),
                Mode::AlwaysDeny => Err("Everything is forbidden.".to_owned()),
                Mode::Node => node::authorize(store, user, access).map(|()| None),
                Mode::Rbac => self.rbac.authorize(store, user, access).map(Some),
            };
            match outcome {
                Ok(grant) => return Verdict::Allowed(grant),
                Err(reason) => reasons.extend((!reason.is_empty()).then_some(reason)),
            }
        }
        Verdict::Refused(reasons.join("\n"))
    }

    pub fn rights(&self, store: &Store, user: &User, namespace: &str) -> Rights {
        let mut rights = Rights::default();
        for mode in &self.settings.authorization_mode {
            match mode {
                Mode::AlwaysAllow => rights.rules.extend(rule::everything()),
                Mode::Node if node::name(user).is_some() => {
                    rights.incomplete = true;
                    rights.problems.push("node authorizer does not support user rule resolution".to_owned());
                }
                Mode::Rbac => self.rbac.add_rights(store, user, namespace, &mut rights),
                Mode::Node | Mode::AlwaysDeny => {}
            }
        }
        rights
    }
}

impl Server {
    pub fn allows(&self, user: &User, access: &Access) -> bool {
        matches!(self.authorizer.decide(&self.store, user, access), Verdict::Allowed(_))
    }

    pub fn authorize(&self, user: &User, access: &Access) -> Result<()> {
        match self.authorizer.decide(&self.store, user, access) {
            Verdict::Allowed(_) => Ok(()),
            Verdict::Refused(reason) => Err(access.refusal(user, &reason)),
        }
    }

    /// Goes by the URL alone, so that a refusal does not tell what exists. `path` is its decoded segments.
    pub fn authorize_request(&self, user: &User, request: &Parts, path: &[&str]) -> Result<()> {
        if user.is_in(MASTERS) {
            return Ok(());
        }
        let asked = Asked::new(request, path);
        let access = asked.access();
        self.authorize(user, &access)?;
        // A WebSocket opens with a GET, but running a command is no read.
        match (access.verb, access.group, access.resource, access.subresource) {
            ("get", "", "pods", "exec" | "attach" | "portforward") => {
                self.authorize(user, &Access { verb: "create", ..access })
            }
            _ => Ok(()),
        }
    }
}

/// Several problems as one, the way upstream joins errors.
pub fn summary(problems: &[String]) -> String {
    match problems {
        [] => String::new(),
        [only] => only.clone(),
        several => format!("[{}]", several.join(", ")),
    }
}
