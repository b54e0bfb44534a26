//! What a fault is, as it is sent to and read from [`PATH`]. These names are a public interface.

use std::fmt::{self, Display};
use std::num::NonZeroU64;
use std::time::Duration;

use coracle_api::duration;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Client;
use crate::operation::Verb;

/// POST a [`Rule`] here to get a [`Fault`], GET a [`FaultList`], or DELETE them all. Each is at `PATH/ID`.
pub const PATH: &str = "/coracle/v1/faults";

/// Which requests to break, and how. An empty list matches everything.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub effect: Effect,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clients: Vec<Client>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub verbs: Vec<Verb>,
    /// As kubectl names them. `pods` includes its subresources, and `pods/binding` is that one alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kinds: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// The chance that a matching request is hit.
    #[serde(default = "certain")]
    pub probability: f64,
    /// How many requests to hit at most.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<NonZeroU64>,
    /// How long until it expires.
    #[serde(with = "duration_text")]
    pub duration: Duration,
}

/// The variants without fields have braces because only then does serde refuse unknown ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Effect {
    /// Refuses a request with this HTTP status.
    Error { code: u16 },
    /// Refuses a write with 409 Conflict.
    Conflict {},
    /// Holds a request back before serving it.
    Latency {
        #[serde(with = "duration_text")]
        delay: Duration,
    },
    /// Breaks off a watch, whether it is open already or just beginning.
    CutWatch {},
    /// Ends such a watch with 410 Gone, and refuses the next page of a list likewise.
    Gone {},
    /// Commits a write, and then breaks the connection instead of answering.
    LostReply {},
}

/// A rule that has been set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub id: String,
    pub rule: Rule,
    pub expires: Timestamp,
    /// How many requests it has hit.
    pub hits: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FaultList {
    pub items: Vec<Fault>,
}

impl Rule {
    /// Hits every request that `effect` can apply to.
    pub fn new(effect: Effect, duration: Duration) -> Self {
        let (clients, verbs, kinds, namespaces) = Default::default();
        Self { effect, clients, verbs, kinds, namespaces, probability: certain(), count: None, duration }
    }
}

impl Effect {
    pub fn applies_to(self, verb: Verb) -> bool {
        match self {
            Self::Error { .. } | Self::Latency { .. } => true,
            Self::Conflict {} | Self::LostReply {} => verb.writes(),
            Self::CutWatch {} => verb == Verb::Watch,
            Self::Gone {} => matches!(verb, Verb::Watch | Verb::List),
        }
    }
}

impl Display for Effect {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Error { code } => write!(formatter, "error {code}"),
            Self::Conflict {} => formatter.write_str("conflict"),
            Self::Latency { delay } => write!(formatter, "latency {}", duration::format(*delay)),
            Self::CutWatch {} => formatter.write_str("cut-watch"),
            Self::Gone {} => formatter.write_str("gone"),
            Self::LostReply {} => formatter.write_str("lost-reply"),
        }
    }
}

fn certain() -> f64 {
    1.0
}

mod duration_text {
    use serde::{Deserializer, Serializer, de};

    use super::{Deserialize, Duration, duration};

    pub fn serialize<S: Serializer>(value: &Duration, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&duration::format(*value))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        duration::parse(&String::deserialize(from)?).map_err(de::Error::custom)
    }
}
