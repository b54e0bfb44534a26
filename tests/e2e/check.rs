//! `coracle check`.

use std::fs::{self, File};
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Coracle, until};

const SOUND: &str = include_str!("../../examples/resilient.yaml");

/// The exit code, and each finding as `FILE:LINE RULE`.
fn findings(command: &mut Command) -> (i32, Vec<String>) {
    let output = command.args(["-o", "json"]).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let brief = |it: &Value| format!("{}:{} {}", it["file"], it["line"], it["rule"]).replace('"', "");
    (output.status.code().unwrap(), report["findings"].as_array().unwrap().iter().map(brief).collect())
}

#[test]
fn files_are_checked_together_without_a_cluster() {
    let (coracle, folder) = (Coracle::new(), tempfile::tempdir().unwrap());
    let check = |flags: &str| {
        let mut command = coracle.command(&format!("check {flags}"));
        command.current_dir(folder.path());
        command
    };
    let (deployment, rest) = SOUND.split_once("---\n").unwrap();
    fs::create_dir(folder.path().join("app")).unwrap();
    let fixed = deployment.replace("spec:\n  selector", "spec:\n  replicas: 2\n  selector");
    for (name, text) in
        [("app/deployment.yaml", fixed.as_str()), ("app/rest.yml", rest), ("broken.yaml", "a: 1\nb: c: d\n")]
    {
        fs::write(folder.path().join(name), text).unwrap();
    }

    let fight = "app/deployment.yaml:7 replicas-beside-autoscaler".to_owned();
    assert_eq!(findings(&mut check("-f .")), (1, vec![fight.clone(), "broken.yaml:2 unreadable".into()]));
    assert_eq!(findings(&mut check("-f app --fail-on error")), (0, vec![fight]));
    assert_eq!(findings(&mut check("-f app/deployment.yaml")), (0, vec![]));
    let piped = File::open(folder.path().join("app/deployment.yaml")).unwrap();
    assert_eq!(
        findings(check("-f - -f app/rest.yml").stdin(piped)),
        (1, vec!["-:7 replicas-beside-autoscaler".into()])
    );

    let text = String::from_utf8(check("-f app").output().unwrap().stdout).unwrap();
    assert!(text.contains("app/deployment.yaml:7 deployment/cart: ") && !text.contains('\x1b'), "{text}");
    let sarif: Value = serde_json::from_slice(&check("-f app -o sarif").output().unwrap().stdout).unwrap();
    assert_eq!(sarif["runs"][0]["results"][0]["ruleId"], "replicas-beside-autoscaler");
    assert_eq!(
        ["-f absent", "-f -", "", "-f app --live"].map(|flags| check(flags).output().unwrap().status.code()),
        [Some(2); 4]
    );
}

#[test]
fn a_namespace_and_files_are_judged_by_what_the_cluster_has() {
    let (coracle, folder) = (Coracle::new(), tempfile::tempdir().unwrap());
    let kubectl = coracle.up("--runtime simulated --nodes 1");
    let check = |flags: &str| findings(coracle.command(&format!("check {flags}")).current_dir(folder.path())).1;
    fs::write(folder.path().join("cart.yaml"), SOUND).unwrap();
    kubectl.run(&format!("apply -f {}", folder.path().join("cart.yaml").display()));
    kubectl.until_ready("pods -l app=cart", 2);
    assert_eq!(check(""), [""; 0]);

    kubectl.run("annotate pods -l app=cart simulated.coracle.dev/memory-usage=200Mi");
    kubectl.apply(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {"hard": {"pods": "5"}}}));
    let expected = ["null:null request-below-use", "null:null max-replicas-over-quota"];
    until(|| check(""), |found| *found == expected);

    kubectl.run(&format!("apply -f {}/../examples/custom-resource-definition.yaml", env!("CARGO_MANIFEST_DIR")));
    let custom = include_str!("../../examples/custom-resource.yaml").replace("\nspec:", "\nspeck:");
    let greedy = SOUND.replace("{cpu: 100m, memory: 64Mi}", "{cpu: 100000, memory: 256Mi}");
    fs::write(folder.path().join("next.yaml"), format!("{greedy}---\n{custom}")).unwrap();
    let has = |found: &Vec<String>, rule: &str| found.iter().any(|finding| finding.ends_with(rule));
    let found = until(|| check("-f next.yaml --live"), |found| has(found, "unknown-field"));
    assert_eq!(found[..2], ["next.yaml:55 max-replicas-over-capacity", "next.yaml:55 max-replicas-over-quota"]);
    assert!(!has(&found, "request-below-use"), "{found:?}");
    assert!(coracle.refusal("check -n absent").contains("there is no namespace \"absent\""));
}
