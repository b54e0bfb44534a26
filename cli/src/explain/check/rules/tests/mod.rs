//! Each rule firing, and silent in the cases nearest to that. Comparing all the findings shows the others silent too.

mod live;
mod pods;
mod workloads;

use super::ALL;
use crate::explain::check::cluster::Cluster;
use crate::explain::check::fixture::{App, NOTHING, SOUND, check, lines, report};

#[test]
fn a_well_made_app_is_silent() {
    assert_eq!(lines(&check(SOUND, Vec::new(), Cluster::default(), true)), NOTHING);
}

#[test]
fn an_annotation_on_the_object_or_its_template_silences_the_rules_that_it_names() {
    let app = App::sound().with("container/lifecycle", "").with("pod/topologySpreadConstraints", "");
    let ignoring = |place: &str, ids: &str| {
        let app = app
            .clone()
            .with(&format!("{place}/metadata/annotations"), &format!("{{check.coracle.dev/ignore: '{ids}'}}"));
        let report = report(&app.text());
        (Vec::from_iter(report.findings.iter().map(|entry| entry.rule)), report.summary.silenced)
    };
    assert_eq!(ignoring("Deployment", " no-spread, no-pre-stop,"), (vec![], 2));
    assert_eq!(ignoring("Deployment/spec/template", "no-spread"), (vec!["no-pre-stop"], 1));
    assert_eq!(ignoring("Service", "no-pre-stop,no-spread"), (vec!["no-spread"], 1));
}

#[test]
fn an_unknown_rule_in_the_annotation_is_reported() {
    let app = App::sound().with("Service/metadata/annotations", "{check.coracle.dev/ignore: 'no-prestop,bare-pod'}");
    assert_eq!(app.found(), [r#"unknown-rule: there is no rule "no-prestop"; did you mean no-pre-stop?"#]);
}

#[test]
fn the_manual_lists_exactly_the_rules() {
    let rows = include_str!("../../../../../../docs/check.md").lines().filter_map(|row| {
        let (id, rest) = row.strip_prefix("| `")?.split_once("` | ")?;
        Some((id, rest.split(' ').next().filter(|word| ["error", "warning", "note"].contains(word))?))
    });
    assert_eq!(Vec::from_iter(rows), Vec::from_iter(ALL.iter().map(|rule| (rule.id, rule.severity.word()))));
}
