//! Which object a finding is about, where it came from, and what its author wrote.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use coracle_component::kind::group_of;
use serde_json::Value;

use super::finding::Place;
use super::read::Node;

pub const IGNORE: &str = "check.coracle.dev/ignore";
/// Where an object or its pod template has annotations.
const METADATA: [&str; 3] = ["metadata", "spec.template.metadata", "spec.jobTemplate.spec.template.metadata"];

#[derive(Clone, Default)]
pub struct Manifest {
    pub api_version: String,
    /// Empty for a file that could not be read as far as an object.
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// None for an object in the cluster.
    pub file: Option<Rc<str>>,
    /// Without defaults. For an object in the cluster, what was last applied, if that is known.
    pub written: Option<Node>,
    /// The rules that it silences, each with the path of the annotation.
    pub ignored: BTreeMap<String, String>,
    /// Set for an object in the cluster when only files are under review.
    pub is_background: bool,
}

/// An object with its defaults.
pub struct Object {
    pub manifest: Rc<Manifest>,
    pub value: Value,
}

/// Objects with the same identity are the same object to a cluster.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Identity([String; 4]);

impl Identity {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self([group_of(api_version), kind, namespace, name].map(str::to_owned))
    }
}

impl Manifest {
    /// What an object says of itself.
    pub fn of(value: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let mut ignored = BTreeMap::new();
        for path in METADATA {
            let list = path.split('.').fold(value, |value, name| &value[name])["annotations"][IGNORE].as_str();
            let ids = list.unwrap_or_default().split(',').map(str::trim).filter(|id| !id.is_empty());
            ignored.extend(ids.map(|id| (id.to_owned(), format!("{path}.annotations[{IGNORE}]"))));
        }
        let metadata = &value["metadata"];
        Self {
            api_version: text(&value["apiVersion"]),
            kind: text(&value["kind"]),
            namespace: text(&metadata["namespace"]),
            name: text(&metadata["name"]),
            ignored,
            ..Self::default()
        }
    }

    /// None while it has no name.
    pub fn identity(&self) -> Option<Identity> {
        (!self.name.is_empty()).then(|| Identity::new(&self.api_version, &self.kind, &self.namespace, &self.name))
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && group_of(&self.api_version) == group
    }

    pub fn place(self: &Rc<Self>, field: impl Into<String>) -> Place {
        Place { manifest: self.clone(), field: field.into() }
    }

    /// Whether the author set the field, rather than a default.
    pub fn wrote(&self, field: &str) -> bool {
        self.written.as_ref().and_then(|written| written.at(field)).is_some_and(|value| !value.is_null())
    }

    pub fn line_of(&self, field: &str) -> Option<usize> {
        self.file.as_ref().and(self.written.as_ref()).map(|written| written.line_of(field))
    }

    pub fn ignores(&self, rule: &str) -> bool {
        self.ignored.contains_key(rule)
    }
}

/// As kubectl takes it: `deployment/web`.
impl fmt::Display for Manifest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.name.is_empty() { "" } else { "/" };
        write!(formatter, "{:.253}{slash}{:.253}", self.kind.to_lowercase(), self.name)
    }
}
