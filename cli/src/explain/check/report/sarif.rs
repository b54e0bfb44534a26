//! The report as SARIF 2.1.0, which code hosts and editors show beside the lines.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Entry, Report};
use crate::explain::check::finding::Rule;
use crate::explain::check::rules;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn render(report: &Report) -> Value {
    let gaps: Vec<_> = report.gaps.iter().map(|gap| json!({"level": "warning", "message": message(gap)})).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "coracle check",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": rules::ALL.iter().copied().map(rule).collect::<Value>(),
            }},
            "invocations": [{"executionSuccessful": true, "toolExecutionNotifications": gaps}],
            "results": report.findings.iter().map(result).collect::<Value>(),
        }],
    })
}

fn rule(rule: &Rule) -> Value {
    json!({
        "id": rule.id,
        "shortDescription": {"text": rule.id},
        "fullDescription": {"text": rule.consequence},
        "help": {"text": rule.fix},
        "defaultConfiguration": {"level": rule.severity},
    })
}

fn result(entry: &Entry) -> Value {
    let mut location = json!({});
    if let Some(file) = &entry.file {
        let scheme = if file.starts_with('/') { "file://" } else { "" };
        let uri = format!("{scheme}{}", utf8_percent_encode(file, ESCAPED));
        location["physicalLocation"] =
            json!({"artifactLocation": {"uri": uri}, "region": {"startLine": entry.line.unwrap_or(1)}});
    }
    if let Some(object) = &entry.object {
        let whole =
            entry.namespace.as_ref().map_or_else(|| object.clone(), |namespace| format!("{namespace}/{object}"));
        location["logicalLocations"] = json!([{"name": object, "fullyQualifiedName": whole, "kind": "resource"}]);
    }
    let about = entry.object.as_ref().map(|object| format!("{object}: ")).unwrap_or_default();
    let stop = if entry.message.ends_with(['.', '?']) { "" } else { "." };
    json!({
        "ruleId": entry.rule,
        "ruleIndex": rules::ALL.iter().position(|rule| rule.id == entry.rule),
        "level": entry.severity,
        "message": message(&format!("{about}{}{stop} {} Fix: {}", entry.message, entry.consequence, entry.fix)),
        "locations": [location],
    })
}

/// In SARIF braces mark a placeholder and brackets a link, and a user's text must be neither.
fn message(text: &str) -> Value {
    json!({"text": text.replace('{', "{{").replace('}', "}}").replace("](", "] (")})
}
