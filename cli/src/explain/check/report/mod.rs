//! The answer: the findings that are not silenced, each in its place. Its fields are those of `-o json`.

pub mod sarif;
#[cfg(test)]
mod tests;
pub mod text;

use serde::Serialize;

use super::finding::{Finding, Severity};

/// An error quotes the value that it refuses, which may be a megabyte long.
const LONGEST_MESSAGE: usize = 1000;

#[derive(Serialize)]
pub struct Report {
    pub summary: Summary,
    /// By file and line.
    pub findings: Vec<Entry>,
    /// What could not be read from the cluster.
    pub gaps: Vec<String>,
}

#[derive(Serialize)]
pub struct Summary {
    pub files: usize,
    pub objects: usize,
    pub errors: usize,
    pub warnings: usize,
    pub notes: usize,
    pub silenced: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Entry {
    pub file: Option<String>,
    pub line: Option<usize>,
    pub namespace: Option<String>,
    pub object: Option<String>,
    pub severity: Severity,
    pub rule: &'static str,
    pub field: Option<String>,
    pub message: String,
    pub consequence: &'static str,
    pub fix: &'static str,
}

impl Report {
    pub fn new(findings: Vec<Finding>, files: usize, objects: usize, gaps: Vec<String>) -> Self {
        let entries = findings.iter().filter_map(|finding| Some((finding.is_silenced(), Entry::of(finding)?)));
        let (silenced, heard): (Vec<_>, Vec<_>) = entries.partition(|(is_silenced, _)| *is_silenced);
        let mut findings: Vec<_> = heard.into_iter().map(|(_, entry)| entry).collect();
        findings.sort();
        findings.dedup();
        let count = |severity| findings.iter().filter(|entry| entry.severity == severity).count();
        let [errors, warnings, notes] = [Severity::Error, Severity::Warning, Severity::Note].map(count);
        Self { summary: Summary { files, objects, errors, warnings, notes, silenced: silenced.len() }, findings, gaps }
    }
}

impl Entry {
    /// None if it is about nothing that is under review.
    fn of(finding: &Finding) -> Option<Self> {
        let own = &finding.place.manifest;
        let place = [&finding.place].into_iter().chain(&finding.related).find(|it| !it.manifest.is_background)?;
        let message = match own.is_background {
            true => format!("{own} in the cluster: {}", finding.message),
            false => finding.message.clone(),
        };
        let some = |text: &str| Some(shortened(text)).filter(|text| !text.is_empty());
        Some(Self {
            file: place.manifest.file.as_deref().map(str::to_owned),
            line: finding.line.or_else(|| place.manifest.line_of(&place.field)),
            namespace: some(&place.manifest.namespace),
            object: some(&place.manifest.to_string()),
            severity: finding.severity,
            rule: finding.rule.id,
            field: some(&place.field),
            message: shortened(&message),
            consequence: finding.rule.consequence,
            fix: finding.rule.fix,
        })
    }
}

/// Keeps both ends, since the reason follows the value.
fn shortened(text: &str) -> String {
    if text.len() <= LONGEST_MESSAGE {
        return text.to_owned();
    }
    let [head, tail] = [LONGEST_MESSAGE / 2, text.len() - LONGEST_MESSAGE / 2].map(|at| text.floor_char_boundary(at));
    format!("{}…{}", &text[..head], &text[tail..])
}
