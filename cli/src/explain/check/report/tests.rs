use serde_json::json;

use super::{sarif, text};
use crate::explain::check::fixture::{SOUND, report};

fn plain(text: &str, shows_all: bool) -> String {
    anstream::adapter::strip_str(&text::render(&report(text), shows_all)).to_string()
}

fn hasty() -> String {
    SOUND.replace("          lifecycle:\n            preStop:\n              sleep: {seconds: 5}\n", "")
}

#[test]
fn text_gives_the_place_the_consequence_and_the_fix() {
    assert_eq!(plain(SOUND, false), "Checked 4 objects in 1 file: no findings.\n");
    assert_eq!(
        plain(&hasty(), false),
        "\
warning: no-pre-stop
  app.yaml:23 deployment/cart: container nginx is behind service/cart and has no preStop wait
  Why: It is told to stop while proxies still send it traffic, so every rollout and drain drops requests.
  Fix: In the container, set lifecycle.preStop.sleep.seconds to 5.

Checked 4 objects in 1 file: 1 warning.
To accept a finding, annotate its object with check.coracle.dev/ignore: RULE
"
    );
}

#[test]
fn many_findings_of_a_rule_are_folded() {
    let many: String = (0..50).map(|number| hasty().replace("cart", &format!("cart{number}")) + "---\n").collect();
    assert!(plain(&many, false).contains("  and 45 more, which --all lists\n"));
    assert_eq!([false, true].map(|shows_all| plain(&many, shows_all).matches("app.yaml:").count()), [5, 50]);
}

#[test]
fn a_manifest_can_neither_steer_nor_flood_the_terminal() {
    let text =
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: \"\\e[2J{}\"}}, \"\\e[2J\": 1}}", "é".repeat(9000));
    let shown = text::render(&report(&text), true);
    assert!(!shown.contains("\x1b[2J") && shown.len() < 6000, "{shown}");
}

#[test]
fn sarif_names_the_rule_and_the_line() {
    let mut report = report(&hasty());
    report.findings[0].file = Some("my apps/#1.yaml".into());
    let run = sarif::render(&report)["runs"][0].take();
    let result = &run["results"][0];
    let rule = &run["tool"]["driver"]["rules"][usize::try_from(result["ruleIndex"].as_u64().unwrap()).unwrap()];
    assert_eq!([&result["ruleId"], &rule["id"], &result["level"]], ["no-pre-stop", "no-pre-stop", "warning"]);
    assert_eq!(
        result["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "my%20apps/%231.yaml"}, "region": {"startLine": 23}})
    );
}
