//! Rules, and what they find.

use std::rc::Rc;

use serde::Serialize;

use super::manifest::Manifest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It would be refused, or cannot work.
    Error,
    /// It works until a rollout, a drain or a peak of load.
    Warning,
    /// It could be better.
    Note,
}

impl Severity {
    pub fn word(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

pub struct Rule {
    /// A promise: users name it in annotations.
    pub id: &'static str,
    pub severity: Severity,
    pub consequence: &'static str,
    pub fix: &'static str,
}

/// A field of an object, which need not have been written.
#[derive(Clone)]
pub struct Place {
    pub manifest: Rc<Manifest>,
    pub field: String,
}

pub struct Finding {
    pub rule: &'static Rule,
    pub severity: Severity,
    /// What is so of this object. What follows from it, and what to do, is the rule's to say.
    pub message: String,
    pub place: Place,
    /// Overrides the line of the field.
    pub line: Option<usize>,
    /// Another object that has a part in it. The finding is shown there if its own is not under review.
    pub related: Option<Place>,
}

impl Rule {
    pub fn at(&'static self, place: Place, message: impl Into<String>) -> Finding {
        Finding { rule: self, severity: self.severity, message: message.into(), place, line: None, related: None }
    }
}

impl Finding {
    pub fn on_line(self, line: usize) -> Self {
        Self { line: Some(line), ..self }
    }

    pub fn involving(self, related: impl Into<Option<Place>>) -> Self {
        Self { related: related.into(), ..self }
    }

    /// For a harmless case of its rule.
    pub fn only_note_if(self, is_mild: bool) -> Self {
        Self { severity: if is_mild { Severity::Note } else { self.severity }, ..self }
    }

    pub fn is_silenced(&self) -> bool {
        [&self.place].into_iter().chain(&self.related).any(|place| place.manifest.ignores(self.rule.id))
    }
}

/// As in `a, b and c`, and no longer than a line can bear.
pub fn listed(words: &[impl AsRef<str>]) -> String {
    const MOST: usize = 6;
    let mut shown: Vec<_> = words.iter().take(MOST).map(|word| word.as_ref().to_owned()).collect();
    shown.extend((words.len() > MOST).then(|| format!("{} more", words.len() - MOST)));
    match shown.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => shown.concat(),
    }
}

/// As in `1 pod` or `2 pods`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
