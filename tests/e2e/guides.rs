//! Runs each guide in docs/guides as its reader would, and compares what is printed with what the guide shows.
//!
//! The cluster has the flags of the guide's `coracle run`. In a `console` block, a line that begins with `$ ` is a
//! command. The lines below it must appear in its output in that order, with `…` standing for any text.

use std::fs;
use std::process::{Command, Output};

use tempfile::TempDir;

use crate::harness::{Coracle, root, test_image, until};

fn follow(name: &str) {
    let guide = fs::read_to_string(root().join(format!("docs/guides/{name}.md"))).unwrap();
    let flags = guide.lines().find_map(|line| line.strip_prefix("coracle run")?.strip_suffix("-- bash")).unwrap();
    let images = ["busybox.tar", "nginx.tar"].map(|image| format!("--image {}", test_image(image).display())).join(" ");
    let (coracle, cache) = (Coracle::new(), TempDir::new().unwrap());
    let _rights = coracle.up(&format!("--runtime oci {flags} {images}"));
    let path = format!("{}:{}", Coracle::program().parent().unwrap().display(), std::env::var("PATH").unwrap());

    let blocks = guide.split("```console").skip(1).map(|rest| rest.split("```").next().unwrap());
    let steps = Vec::from_iter(blocks.flat_map(|block| block.split("\n$ ").skip(1)));
    assert!(steps.len() >= 5, "{steps:?}");
    for step in steps {
        let (line, shown) = step.split_once('\n').unwrap_or((step, ""));
        let mut shell = Command::new("timeout");
        shell.args(["300", "bash", "-c", &format!("exec 2>&1; {line}")]).current_dir(root()).env("PATH", &path);
        shell
            .env("CORACLE_DIR", &coracle.dir)
            .env("KUBECONFIG", coracle.dir.join("kubeconfig"))
            .env("KUBECACHEDIR", cache.path());
        let mut attempt = || shows(line, shown, shell.output().unwrap());
        // A reader takes longer between two commands than the cluster needs.
        let only_reads =
            ["kubectl get", "kubectl events", "coracle trace", "coracle why"].iter().any(|it| line.starts_with(it));
        if only_reads { until(attempt, Result::is_ok) } else { attempt() }.unwrap();
    }
}

fn shows(line: &str, shown: &str, output: Output) -> Result<(), String> {
    let printed = String::from_utf8_lossy(&output.stdout);
    let has_found_something =
        ["coracle why", "coracle check"].iter().any(|it| line.starts_with(it)) && output.status.code() == Some(1);
    let mut lines = printed.lines();
    let is_shown = shown.lines().all(|pattern| pattern == "…" || lines.any(|line| fits(pattern, line)));
    let is_right = is_shown && (output.status.success() || has_found_something);
    is_right.then_some(()).ok_or_else(|| format!("`{line}` should print `{shown}`, but printed `{printed}`"))
}

fn fits(pattern: &str, line: &str) -> bool {
    let [pattern, line] =
        [pattern, line].map(|text| format!("^{}$", Vec::from_iter(text.split_whitespace()).join(" ")));
    pattern.split('…').try_fold(&*line, |rest, part| Some(rest.split_once(part)?.1)).is_some()
}

#[test]
fn a_pattern_covers_its_whole_line() {
    assert!(fits("pod/a-…   Ready", " pod/a-x1 Ready") && fits("…", ""));
    assert!(!fits("Ready", "NotReady") && !fits("a … c", "a b c d"));
}

#[test]
#[ignore = "starts real containers"]
fn a_deleted_pod_comes_back() {
    follow("a-deleted-pod-comes-back");
}

#[test]
#[ignore = "starts real containers"]
fn liveness_and_readiness() {
    follow("liveness-and-readiness");
}

#[test]
#[ignore = "starts real containers"]
fn finalizers_and_cascades() {
    follow("finalizers-and-cascades");
}

#[test]
#[ignore = "starts real containers"]
fn choosing_a_controller() {
    follow("choosing-a-controller");
}

#[test]
#[ignore = "starts real containers"]
fn graceful_shutdown() {
    follow("graceful-shutdown");
}
