//! Which crate may depend on which. docs/architecture.md gives the reasons.

use std::process::Command;

use serde_json::Value;

use crate::harness::{root, succeeds};

const COMPONENTS: [&str; 5] = ["apiserver", "controller-manager", "scheduler", "kubelet", "proxy"];
const SHARED: [&str; 4] = ["api", "model", "proto", "component"];
/// A crate that has one of these can do I/O.
const RUNTIMES: [&str; 4] = ["tokio", "hyper", "kube", "rustix"];

fn may_use(name: &str) -> Vec<&'static str> {
    match name {
        "api" | "proto" | "testkit" | "generate" => vec![],
        "model" => vec!["api"],
        "fuzz" => vec!["api", "model"],
        "component" => vec!["api", "proto"],
        "bench" => vec!["api", "component"],
        "site-operator" => vec!["testkit"],
        "tests" => vec!["component", "testkit"],
        "coracle" => [&SHARED[..], &COMPONENTS].concat(),
        _ if COMPONENTS.contains(&name) => SHARED.into(),
        _ => panic!("give the crate {name} its place here"),
    }
}

#[test]
fn dependencies_point_only_downwards() {
    let mut cargo = Command::new(env!("CARGO"));
    let metadata =
        succeeds(cargo.current_dir(root()).args(["metadata", "--no-deps", "--offline", "--format-version=1"]));
    let metadata: Value = serde_json::from_str(&metadata).unwrap();
    let short = |it: &Value| it["name"].as_str().unwrap().trim_start_matches("coracle-").to_owned();
    let packages = metadata["packages"].as_array().unwrap();
    assert!(packages.len() > SHARED.len() + COMPONENTS.len());
    for package in packages {
        let name = short(package);
        for dependency in package["dependencies"].as_array().unwrap() {
            let (used, is_ours) = (short(dependency), dependency["path"].is_string());
            assert!(!is_ours || may_use(&name).contains(&&*used), "{name} must not depend on {used}");
            assert!(
                !(["api", "model"].contains(&&*name) && RUNTIMES.contains(&&*used)),
                "{name} must do no I/O, yet has {used}"
            );
            assert!(used != "sled" || name == "apiserver", "only the apiserver has state, yet {name} has sled");
        }
    }
}
