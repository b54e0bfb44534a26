//! Field selectors: `spec.nodeName=node-1,status.phase!=Failed`.

use std::str::FromStr;

/// Field requirements that must all hold. The default has none, and so selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldSelector(Vec<FieldRequirement>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldRequirement {
    pub field: String,
    /// Whether the field must equal `value`, or must not.
    pub equal: bool,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidFieldSelector {
    #[error("invalid selector: '{selector}'; can't understand '{term}'")]
    Term { selector: String, term: String },
    #[error("invalid field selector: invalid escape sequence: \\{0}")]
    Escape(String),
    #[error("invalid field selector: unescaped character in value: {0}")]
    Unescaped(char),
}

impl FieldSelector {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn requirements(&self) -> &[FieldRequirement] {
        &self.0
    }

    /// The value that `field` must have, if one is demanded. An index can then serve the selection.
    pub fn required_value(&self, field: &str) -> Option<&str> {
        self.0.iter().find(|wanted| wanted.equal && wanted.field == field).map(|wanted| wanted.value.as_str())
    }

    pub fn matches_with<V: AsRef<str>>(&self, value_of: impl Fn(&str) -> V) -> bool {
        self.0.iter().all(|wanted| (value_of(&wanted.field).as_ref() == wanted.value) == wanted.equal)
    }
}

impl FromIterator<FieldRequirement> for FieldSelector {
    fn from_iter<I: IntoIterator<Item = FieldRequirement>>(requirements: I) -> Self {
        Self(requirements.into_iter().collect())
    }
}

impl FromStr for FieldSelector {
    type Err = InvalidFieldSelector;

    fn from_str(text: &str) -> Result<Self, InvalidFieldSelector> {
        let mut escaped = false;
        let ends_term = |c: char| {
            let ends = c == ',' && !escaped;
            escaped = c == '\\' && !escaped;
            ends
        };
        let requirement = |term: &str| {
            let unclear = || InvalidFieldSelector::Term { selector: text.to_owned(), term: term.to_owned() };
            let (left, right) = term.split_once('=').ok_or_else(unclear)?;
            let (field, equal, value) = match left.strip_suffix('!') {
                Some(field) => (field, false, right),
                None => (left, true, right.strip_prefix('=').unwrap_or(right)),
            };
            Ok(FieldRequirement { field: field.to_owned(), equal, value: unescape(value)? })
        };
        text.split(ends_term).filter(|term| !term.is_empty()).map(requirement).collect::<Result<_, _>>().map(Self)
    }
}

fn unescape(value: &str) -> Result<String, InvalidFieldSelector> {
    let mut plain = String::with_capacity(value.len());
    let mut characters = value.chars();
    while let Some(character) = characters.next() {
        plain.push(match character {
            '\\' => match characters.next() {
                Some(literal @ ('\\' | ',' | '=')) => literal,
                other => return Err(InvalidFieldSelector::Escape(other.map(String::from).unwrap_or_default())),
            },
            '=' => return Err(InvalidFieldSelector::Unescaped(character)),
            _ => character,
        });
    }
    Ok(plain)
}
