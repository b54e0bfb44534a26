//! A set of an object's fields, as a tree of the steps that lead to them.
//!
//! A step is spelled as in `fieldsV1`: `f:name` for a field or a map's key, `k:{"name":"a"}` for the item of a list
//! that has those keys, and `v:"a"` for an item that is its own key.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, MapAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// Marks a member that also has members below it.
const ITSELF: &str = ".";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Set {
    /// Whether the field that leads here is in the set. Those below it may be without it.
    pub member: bool,
    /// None of them is empty.
    pub children: BTreeMap<String, Set>,
}

pub static EMPTY: Set = Set { member: false, children: BTreeMap::new() };

pub fn field_step(name: &str) -> String {
    ["f:", name].concat()
}

impl Set {
    pub fn leaf() -> Self {
        Self { member: true, children: BTreeMap::new() }
    }

    /// The set of the one field at `path`.
    pub fn only(path: &[impl AsRef<str>]) -> Self {
        let wrap = |child, name: &str| Self { member: false, children: [(field_step(name), child)].into() };
        path.iter().rev().fold(Self::leaf(), |child, name| wrap(child, name.as_ref()))
    }

    pub fn is_empty(&self) -> bool {
        !self.member && self.children.is_empty()
    }

    pub fn child(&self, step: &str) -> &Self {
        self.children.get(step).unwrap_or(&EMPTY)
    }

    pub fn put(&mut self, step: impl FnOnce() -> String, child: Self) {
        if !child.is_empty() {
            self.children.insert(step(), child);
        }
    }

    /// Lets `edit` change each child, and drops those that it empties.
    pub fn edit(&mut self, mut edit: impl FnMut(&str, &mut Self)) {
        self.children.retain(|step, child| {
            edit(step, child);
            !child.is_empty()
        });
    }

    pub fn add(&mut self, other: Self) {
        self.member |= other.member;
        if self.children.is_empty() {
            self.children = other.children;
            return;
        }
        for (step, child) in other.children {
            self.children.entry(step).or_default().add(child);
        }
    }

    pub fn remove(&mut self, other: &Self) {
        self.member &= !other.member;
        if !other.children.is_empty() {
            self.edit(|step, child| child.remove(other.child(step)));
        }
    }

    pub fn common(&self, other: &Self) -> Self {
        let mut common = Self { member: self.member && other.member, ..Self::default() };
        for (step, child) in &self.children {
            if let Some(other) = other.children.get(step) {
                common.put(|| step.clone(), child.common(other));
            }
        }
        common
    }

    /// Every member below this one, as messages write it: `.spec.ports[port=80,protocol="TCP"].name`.
    pub fn paths(&self) -> impl Iterator<Item = String> {
        fn below<'a>(set: &'a Set, path: String) -> Box<dyn Iterator<Item = String> + 'a> {
            let prefix = path.clone();
            let members = set.children.iter().filter(|(_, child)| child.member);
            let members = members.map(move |(step, _)| format!("{prefix}{}", describe(step)));
            let parents = set.children.iter().filter(|(_, child)| !child.children.is_empty());
            Box::new(members.chain(parents.flat_map(move |(step, it)| below(it, format!("{path}{}", describe(step))))))
        }
        below(self, String::new())
    }

    /// Reads a `fieldsV1` that a client wrote, whose steps may be spaced and ordered in any way.
    pub fn from_value(fields: &Value) -> Option<Self> {
        let mut set = Self::below(fields)?;
        set.member = false;
        Some(set)
    }

    fn below(fields: &Value) -> Option<Self> {
        let mut set = Self::default();
        for (step, child) in fields.as_object()? {
            let json = |text| serde_json::from_str::<Value>(text).ok();
            let step = match step.split_once(':') {
                None if step == ITSELF => {
                    set.member = true;
                    continue;
                }
                Some(("f", _)) => step.clone(),
                Some(("k", keys)) => format!("k:{}", json(keys).filter(Value::is_object)?),
                Some(("v", item)) => format!("v:{}", json(item)?),
                Some(("i", index)) => format!("i:{}", index.parse::<usize>().ok()?),
                // As upstream, a kind of step that a later release may add is passed over.
                Some((kind, _)) if kind.len() == 1 => continue,
                _ => return None,
            };
            set.children.insert(step, Self::below(child)?);
        }
        set.member |= set.children.is_empty();
        Some(set)
    }

    /// Reads what [`Self::to_json`] wrote.
    pub fn from_json(json: &str) -> Option<Self> {
        serde_json::from_str(json).ok().map(|set| Self { member: false, ..set })
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a set has only strings as keys")
    }
}

pub fn describe(step: &str) -> String {
    match step.split_at_checked(2).unwrap_or_default() {
        ("f:", name) => format!(".{name}"),
        ("v:", item) => format!("[={item}]"),
        ("k:", keys) => {
            let keys: BTreeMap<String, Value> = serde_json::from_str(keys).unwrap_or_default();
            format!("[{}]", keys.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(","))
        }
        (_, index) => format!("[{index}]"),
    }
}

impl Serialize for Set {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut out = out.serialize_map(None)?;
        if self.member && !self.children.is_empty() {
            out.serialize_entry(ITSELF, &EMPTY)?;
        }
        for (step, child) in &self.children {
            out.serialize_entry(step, child)?;
        }
        out.end()
    }
}

impl<'de> Deserialize<'de> for Set {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Set {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a set of fields")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut source: A) -> Result<Self, A::Error> {
        while let Some((step, child)) = source.next_entry::<String, Self>()? {
            match step.as_bytes() {
                b"." => self.member = true,
                [_, b':', ..] => _ = self.children.insert(step, child),
                _ => return Err(de::Error::custom("a step has no kind")),
            }
        }
        self.member |= self.children.is_empty();
        Ok(self)
    }
}
