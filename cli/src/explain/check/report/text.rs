//! The report for people: by rule, so that each consequence and fix is said once however often it applies.

use std::collections::{BTreeMap, BTreeSet};

use super::{Entry, Report, Summary};
use crate::explain::check::finding::{Severity, counted, listed};
use crate::explain::check::manifest::IGNORE;
use crate::explain::check::read::files::for_people;
use crate::explain::style::{BAD, COMMAND, FAINT, GOOD, STRONG, WARNING, paint, plain};

/// How many findings of a rule are listed without `--all`.
const MOST_ERRORS: usize = 20;
const MOST_OTHERS: usize = 5;
const WIDTH: usize = 100;

pub fn render(report: &Report, shows_all: bool) -> String {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for entry in &report.findings {
        groups.entry((entry.severity, entry.rule)).or_default().push(entry);
    }
    // Namespaces are named only where there are several, and the default one never.
    let namespaces: BTreeSet<_> = report.findings.iter().filter_map(|entry| entry.namespace.as_ref()).collect();
    let mut lines = Vec::new();
    for ((severity, rule), entries) in groups {
        let (style, most) = match severity {
            Severity::Error => (BAD, MOST_ERRORS),
            Severity::Warning => (WARNING, MOST_OTHERS),
            Severity::Note => (COMMAND, MOST_OTHERS),
        };
        lines.push(format!("{} {}", paint(style.bold(), format_args!("{}:", severity.word())), paint(STRONG, rule)));
        // To say that there is one more would take as much room as to show it.
        let shown = if shows_all || entries.len() <= most + 1 { entries.len() } else { most };
        lines.extend(entries.iter().take(shown).map(|entry| line(entry, namespaces.len() > 1)));
        if shown < entries.len() {
            lines.push(paint(FAINT, format_args!("  and {} more, which --all lists", entries.len() - shown)));
        }
        for (label, text) in entries.first().into_iter().flat_map(|it| [("Why:", it.consequence), ("Fix:", it.fix)]) {
            lines.push(format!("  {} {}", paint(style, label), wrapped(text).join("\n       ")));
        }
        lines.push(String::new());
    }
    lines.extend(report.gaps.iter().map(|gap| format!("{} {}", paint(WARNING, "Not checked in full:"), plain(gap))));
    lines.push(summary(&report.summary));
    if report.summary.warnings + report.summary.notes > 0 {
        lines.push(paint(FAINT, format_args!("To accept a finding, annotate its object with {IGNORE}: RULE")));
    }
    lines.join("\n") + "\n"
}

fn line(entry: &Entry, shows_namespace: bool) -> String {
    let file = entry.file.as_deref().map(for_people);
    let place = file.map(|file| entry.line.map_or_else(|| file.to_owned(), |line| format!("{file}:{line}")));
    let namespace = entry
        .namespace
        .as_ref()
        .filter(|it| shows_namespace && *it != "default")
        .map(|it| format!(" -n {it}"))
        .unwrap_or_default();
    let object = entry.object.as_ref().map(|object| format!("{object}{namespace}:"));
    let parts = [place.map(|it| paint(FAINT, it)), object.map(|it| paint(STRONG, it)), Some(plain(&entry.message))];
    format!("  {}", parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
}

fn wrapped(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut().filter(|line| line.len() + word.len() < WIDTH) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(word.to_owned()),
        }
    }
    lines
}

fn summary(&Summary { files, objects, errors, warnings, notes, silenced }: &Summary) -> String {
    let counts = [(errors, "error"), (warnings, "warning"), (notes, "note")];
    let found: Vec<_> =
        counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, it)| counted(count, it)).collect();
    let found = if found.is_empty() { paint(GOOD, "no findings") } else { paint(STRONG, listed(&found)) };
    let source = if files == 0 { "the cluster".to_owned() } else { counted(files, "file") };
    let silenced = if silenced == 0 { String::new() } else { format!(" ({silenced} silenced)") };
    format!("Checked {} in {source}: {found}{silenced}.", counted(objects, "object"))
}
