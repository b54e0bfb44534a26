//! Prints the checks' findings, and saves the history for whoever has to explain them.

use std::path::Path;

use anyhow::{Context, Result};
use coracle_component::private_file;
use serde::Serialize;

use super::check::{self, Verdict};
use super::history::{History, Outcome};
use crate::output::say;

const FORMAT: u32 = 1;
const MOST_EVIDENCE: usize = 10;

/// Returns the names of the checks that did not hold.
pub fn print(history: &History) -> Vec<&'static str> {
    let count = |wanted: fn(&Outcome) -> bool| history.operations.iter().filter(|it| wanted(&it.outcome)).count();
    say(format_args!(
        "\n{} faults and {} requests, of which {} were refused and {} have an unknown outcome.\n",
        history.faults.len(),
        history.operations.len(),
        count(|outcome| matches!(outcome, Outcome::Refused(_))),
        count(|outcome| matches!(outcome, Outcome::Unknown(_))),
    ));

    let findings = check::all(history);
    for (check, finding) in &findings {
        let verdict = match finding.verdict() {
            Verdict::Held => "ok",
            Verdict::Violated => "VIOLATED",
            Verdict::NoData => "NO DATA",
        };
        let remark = finding.remark.as_ref().map(|remark| format!(" ({remark})")).unwrap_or_default();
        say(format_args!("{verdict:10}{:25}{} {}{remark}", check.name, finding.examined, check.unit));
        finding.violations.iter().take(MOST_EVIDENCE).for_each(|evidence| say(format_args!("{:10}- {evidence}", "")));
        if let more @ 1.. = finding.violations.len().saturating_sub(MOST_EVIDENCE) {
            say(format_args!("{:10}- and {more} more", ""));
        }
    }
    findings.iter().filter(|(_, finding)| finding.verdict() != Verdict::Held).map(|(check, _)| check.name).collect()
}

/// To `chosen`, or else to a temporary file.
pub fn save(history: &History, chosen: Option<&Path>) -> Result<()> {
    #[derive(Serialize)]
    struct File<'a> {
        format: u32,
        #[serde(flatten)]
        history: &'a History,
    }
    let text = serde_json::to_string(&File { format: FORMAT, history })? + "\n";
    let temporary = std::env::temp_dir().join(format!("coracle-{}.json", history.namespace));
    match chosen {
        // It may be a pipe or a device, which must not be replaced.
        Some(path) => std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?,
        None => private_file::write(&temporary, text)?,
    }
    say(format_args!("\nThe history is in {}", chosen.unwrap_or(&temporary).display()));
    Ok(())
}
