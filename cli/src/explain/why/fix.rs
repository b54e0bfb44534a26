//! Commands that can be pasted. Each reaches the cluster that was asked about, and quotes what came from it.
//!
//! A value that only the user knows is written `"${NAME:?}"`, so the shell refuses the command until it is given.

use serde::Serialize;
use serde_json::Value;

use super::facts::Facts;
use crate::explain::Subject;
use crate::output::shell_word;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Fix {
    pub description: String,
    pub command: String,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Reads,
    Changes,
    /// The description says what.
    Loses,
}

impl Fix {
    pub fn reading(self) -> Self {
        Self { effect: Effect::Reads, ..self }
    }

    pub fn losing(self, loss: &str) -> Self {
        Self { description: format!("{} {loss}", self.description), effect: Effect::Loses, ..self }
    }
}

impl Facts<'_> {
    pub fn kubectl(&self, description: impl Into<String>, arguments: impl AsRef<str>) -> Fix {
        let command = format!("kubectl {}{}", arguments.as_ref().trim_end(), self.origin.kubectl_flags);
        Fix { description: description.into(), command, effect: Effect::Changes }
    }

    /// `kubectl VERB KIND/NAME -n NAMESPACE REST`
    pub fn act(&self, description: impl Into<String>, verb: &str, subject: &Subject, rest: &str) -> Fix {
        self.kubectl(description, format!("{verb} {} {rest}", arguments(subject)))
    }

    /// With a JSON merge patch, which every kind takes.
    pub fn merge(&self, description: impl Into<String>, subject: &Subject, patch: Value) -> Fix {
        self.act(description, "patch", subject, &format!("--type merge -p {}", shell_word(patch.to_string())))
    }

    pub fn ask_why(&self, description: impl Into<String>, subject: &Subject) -> Fix {
        let command = format!("coracle why {}{}", arguments(subject), self.origin.kubectl_flags);
        Fix { description: description.into(), command, effect: Effect::Reads }
    }

    /// Only for a cluster that is known to be Coracle's, since no other keeps a journal.
    pub fn ask_trace(&self, description: impl Into<String>, subject: &Subject) -> Option<Fix> {
        let command = format!("coracle trace {}{}", arguments(subject), self.origin.kubectl_flags);
        self.is_local().then(|| Fix { description: description.into(), command, effect: Effect::Reads })
    }

    fn is_local(&self) -> bool {
        self.origin.local.is_some() || self.overview.is_some()
    }

    /// A command that manages a cluster on this machine, if that is where the cluster is.
    pub fn coracle(&self, description: impl Into<String>, arguments: &str) -> Option<Fix> {
        let command = format!("coracle {arguments}{}", self.origin.folder_flag);
        let fix = Fix { description: description.into(), command, effect: Effect::Changes };
        self.is_local().then_some(fix)
    }
}

/// A custom kind goes with its group, since another kind may have the same name.
pub fn arguments(subject: &Subject) -> String {
    let mut qualified = subject.clone();
    if is_custom(subject) {
        qualified.kind.name = format!("{}.{}", subject.kind.name, subject.kind.group()).into();
    }
    qualified.arguments()
}

pub fn is_custom(subject: &Subject) -> bool {
    let group = subject.kind.group();
    group.strip_suffix(".k8s.io").is_none_or(|rest| rest.contains('.') && rest != "rbac.authorization")
        && group.contains('.')
}
