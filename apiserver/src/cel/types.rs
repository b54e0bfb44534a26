//! What is known about a value before an expression runs.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::syntax::RESERVED;

#[derive(Clone, Debug)]
pub struct Type {
    /// `dyn` is known only at run time. `_` is that of the items of an empty list, and gives way to any other.
    pub name: &'static str,
    /// Those of a list, a map or an optional.
    pub parameters: Arc<[Type]>,
    fields: Option<Arc<BTreeMap<String, Type>>>,
    /// The most bytes, items or entries that it can have.
    pub size: u64,
    /// The type whose parts give their sizes to this one's.
    yardstick: Option<Arc<Type>>,
}

impl Type {
    pub fn named(name: &'static str) -> Self {
        Self::generic(name, [])
    }

    pub fn generic(name: &'static str, parameters: impl IntoIterator<Item = Self>) -> Self {
        Self { name, parameters: parameters.into_iter().collect(), fields: None, size: 0, yardstick: None }
    }

    pub fn dynamic() -> Self {
        Self::named("dyn")
    }

    pub fn list(item: Self) -> Self {
        Self::generic("list", [item])
    }

    pub fn map(key: Self, value: Self) -> Self {
        Self::generic("map", [key, value])
    }

    pub fn optional(inner: Self) -> Self {
        Self::generic("optional", [inner])
    }

    pub fn object(name: &'static str, fields: impl IntoIterator<Item = (String, Self)>) -> Self {
        Self { fields: Some(Arc::new(fields.into_iter().collect())), ..Self::named(name) }
    }

    pub fn sized(self, size: u64) -> Self {
        Self { size, ..self }
    }

    /// The same type with the sizes of `other`, in all its parts. Where that has none, there is no bound.
    pub fn measured_as(self, other: Option<Self>) -> Self {
        let plain = if self.name == "optional" { self.parameters.first().unwrap_or(&self) } else { &self };
        let is_scalar = matches!(plain.name, "bool" | "int" | "uint" | "double" | "duration" | "timestamp");
        let other = other.unwrap_or_else(|| Self::dynamic().sized(if is_scalar { 1 } else { u64::MAX }));
        Self { size: other.size, yardstick: Some(Arc::new(other)), ..self }
    }

    /// Gives a part of this type the size that `find` finds for it in the yardstick.
    fn measure(&self, part: Self, find: impl Fn(&Self) -> Option<Self>) -> Self {
        match &self.yardstick {
            Some(yardstick) => part.measured_as(find(yardstick)),
            None => part,
        }
    }

    pub fn is_object(&self) -> bool {
        self.fields.is_some()
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self.name, "dyn" | "_")
    }

    pub fn field(&self, name: &str) -> Option<Self> {
        let field = self.fields.as_ref()?.get(&*unescape(name))?;
        Some(self.measure(field.clone(), |other| other.field(name)))
    }

    pub fn add_field(&mut self, name: &str, field: Self) {
        Arc::make_mut(self.fields.get_or_insert_default()).insert(name.to_owned(), field);
    }

    pub fn except(mut self, names: &[&str]) -> Self {
        Arc::make_mut(self.fields.get_or_insert_default()).retain(|name, _| !names.contains(&name.as_str()));
        self
    }

    /// The same, with objects left to run time.
    pub fn without_fields(&self) -> Self {
        match self.is_object() || self.name == "_" {
            true => Self::dynamic(),
            false => Self::generic(self.name, self.parameters.iter().map(Self::without_fields)),
        }
    }

    pub fn parameter(&self, index: usize) -> Self {
        let own = self.parameters.get(index).cloned().unwrap_or_else(Self::dynamic);
        self.measure(own, |other| other.parameters.get(index).cloned())
    }

    /// How many types it is made of, fields aside.
    pub fn complexity(&self) -> usize {
        1 + self.parameters.iter().map(Self::complexity).sum::<usize>()
    }

    /// The type of what may be either, unless no value can be both.
    pub fn join(&self, other: &Self) -> Option<Self> {
        let is_nullable = |it: &Self| {
            it.is_object() || it.name.contains('.') || matches!(it.name, "optional" | "duration" | "timestamp")
        };
        let joined = match (self.name, other.name) {
            ("_", _) => other.clone(),
            (_, "_") => self.clone(),
            ("dyn", _) | (_, "dyn") => Self::dynamic(),
            ("null", _) if is_nullable(other) => other.clone(),
            (_, "null") if is_nullable(self) => self.clone(),
            (own, theirs) if own == theirs => {
                let parameters = self.parameters.iter().zip(&*other.parameters).map(|(a, b)| a.join(b));
                Self { parameters: parameters.collect::<Option<_>>()?, ..self.clone() }
            }
            _ => return None,
        };
        Some(joined.sized(self.size.max(other.size)))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameters: Vec<_> = self.parameters.iter().map(Self::to_string).collect();
        match self.name {
            "_" => f.write_str("dyn"),
            name if parameters.is_empty() => f.write_str(name),
            name => write!(f, "{name}({})", parameters.join(", ")),
        }
    }
}

/// The property that a field such as `max__dash__size` or `__namespace__` stands for.
pub fn unescape(name: &str) -> Cow<'_, str> {
    const ESCAPES: [(&str, &str); 4] =
        [("__underscores__", "__"), ("__dot__", "."), ("__dash__", "-"), ("__slash__", "/")];
    if !name.contains("__") {
        return name.into();
    }
    let word = name.strip_prefix("__").and_then(|name| name.strip_suffix("__"));
    if let Some(word) = word.filter(|word| RESERVED.contains(word)) {
        return word.into();
    }
    let (mut plain, mut rest) = (String::new(), name.chars());
    loop {
        match ESCAPES.iter().find_map(|(escape, text)| Some((rest.as_str().strip_prefix(escape)?, text))) {
            Some((after, text)) => {
                plain += text;
                rest = after.chars();
            }
            None => match rest.next() {
                Some(next) => plain.push(next),
                None => return plain.into(),
            },
        }
    }
}
