//! Selectors pick objects by their labels or by the values of a few fields.

mod field;
mod parse;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

pub use field::{FieldRequirement, FieldSelector, InvalidFieldSelector};

use crate::names;

/// Label requirements that must all hold. The default has none, and so selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Equals(String),
    NotEquals(String),
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    DoesNotExist,
    GreaterThan(i64),
    LessThan(i64),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidSelector {
    #[error("unable to parse requirement: found '{found}', expected: {expected}")]
    Syntax { found: String, expected: &'static str },
    #[error(
        "unable to parse requirement: key: Invalid value: {0:?}: a label key is an optional DNS prefix and '/', then \
         at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"
    )]
    Key(String),
    #[error(
        "unable to parse requirement: values: Invalid value: {0:?}: a label value is at most 63 letters, digits, '-', \
         '_' or '.', with a letter or digit at each end"
    )]
    Value(String),
    #[error("{operator:?} with {values} values is not a valid label selector operator")]
    Operator { operator: String, values: usize },
}

impl Selector {
    /// Selects whatever has all of `labels`.
    pub fn from_labels(labels: &BTreeMap<String, String>) -> Self {
        let equals = |(key, value): (&String, &String)| Requirement {
            key: key.clone(),
            operator: Operator::Equals(value.clone()),
        };
        Self(labels.iter().map(equals).collect())
    }

    fn new(mut requirements: Vec<Requirement>) -> Result<Self, InvalidSelector> {
        for Requirement { key, operator } in &requirements {
            if !names::is_label_key(key) {
                return Err(InvalidSelector::Key(key.clone()));
            }
            if let Some(value) = operator.values().iter().find(|value| !names::is_label_value(value)) {
                return Err(InvalidSelector::Value(value.clone()));
            }
        }
        requirements.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(Self(requirements))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn requirements(&self) -> &[Requirement] {
        &self.0
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.matches_with(|key| labels.get(key).map(String::as_str))
    }

    /// Like `matches`, for labels that are kept in some other form.
    pub fn matches_with<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|requirement| requirement.operator.admits(label(&requirement.key)))
    }
}

impl Operator {
    /// Reads the `operator` and `values` of a match expression.
    pub fn from_expression(operator: &str, values: &[String]) -> Result<Self, InvalidSelector> {
        let known = match (operator, values) {
            ("In", [_, ..]) => Some(Self::In(sorted(values.to_vec()))),
            ("NotIn", [_, ..]) => Some(Self::NotIn(sorted(values.to_vec()))),
            ("Exists", []) => Some(Self::Exists),
            ("DoesNotExist", []) => Some(Self::DoesNotExist),
            ("Gt", [bound]) => bound.parse().ok().map(Self::GreaterThan),
            ("Lt", [bound]) => bound.parse().ok().map(Self::LessThan),
            _ => None,
        };
        known.ok_or_else(|| InvalidSelector::Operator { operator: operator.to_owned(), values: values.len() })
    }

    /// Whether a label with this value, or its absence, meets the requirement.
    pub fn admits(&self, value: Option<&str>) -> bool {
        let listed =
            || value.is_some_and(|value| self.values().binary_search_by(|known| known.as_str().cmp(value)).is_ok());
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match self {
            Self::Equals(_) | Self::In(_) => listed(),
            Self::NotEquals(_) | Self::NotIn(_) => !listed(),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::GreaterThan(bound) => number().is_some_and(|number| number > *bound),
            Self::LessThan(bound) => number().is_some_and(|number| number < *bound),
        }
    }

    /// The values it names, in order.
    fn values(&self) -> &[String] {
        match self {
            Self::Equals(value) | Self::NotEquals(value) => std::slice::from_ref(value),
            Self::In(values) | Self::NotIn(values) => values,
            _ => &[],
        }
    }
}

fn sorted(mut values: Vec<String>) -> Vec<String> {
    values.sort_unstable();
    values.dedup();
    values
}

impl TryFrom<&LabelSelector> for Selector {
    type Error = InvalidSelector;

    fn try_from(selector: &LabelSelector) -> Result<Self, InvalidSelector> {
        let mut requirements = selector.match_labels.as_ref().map(Self::from_labels).unwrap_or_default().0;
        for expression in selector.match_expressions.iter().flatten() {
            let values = expression.values.as_deref().unwrap_or_default();
            let operator = Operator::from_expression(&expression.operator, values)?;
            // Only node selectors compare numbers.
            if matches!(operator, Operator::GreaterThan(_) | Operator::LessThan(_)) {
                return Err(InvalidSelector::Operator { operator: expression.operator.clone(), values: values.len() });
            }
            requirements.push(Requirement { key: expression.key.clone(), operator });
        }
        Self::new(requirements)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, Requirement { key, operator }) in self.0.iter().enumerate() {
            if position > 0 {
                f.write_str(",")?;
            }
            match operator {
                Operator::Equals(value) => write!(f, "{key}={value}"),
                Operator::NotEquals(value) => write!(f, "{key}!={value}"),
                Operator::In(values) => write!(f, "{key} in ({})", values.join(",")),
                Operator::NotIn(values) => write!(f, "{key} notin ({})", values.join(",")),
                Operator::Exists => write!(f, "{key}"),
                Operator::DoesNotExist => write!(f, "!{key}"),
                Operator::GreaterThan(bound) => write!(f, "{key}>{bound}"),
                Operator::LessThan(bound) => write!(f, "{key}<{bound}"),
            }?;
        }
        Ok(())
    }
}
