//! What somebody needs on their first day: the archive, `doctor`, `kubeconfig`, completions and progress.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use tempfile::TempDir;

use crate::harness::lan::two_hosts;
use crate::harness::{Coracle, Kubectl, fails, root, succeeds, test_image};

#[test]
fn the_release_archive_is_all_that_a_cluster_needs() {
    let folder = TempDir::new().unwrap();
    // A debug build's symbols would take most of the time.
    let program = folder.path().join("stripped");
    succeeds(Command::new("strip").arg("-o").arg(&program).arg(Coracle::program()));
    let archive =
        succeeds(Command::new(root().join("scripts/release-archive")).arg(folder.path()).env("CORACLE_BIN", program));
    let script = r#"sha256sum -c "$0.sha256" && tar xf "$0" --strip-components 1 && bash -n completions/coracle.bash &&
        ./coracle run --runtime simulated -- sh -c 'export KUBECACHEDIR=cache; kubectl apply -f examples/nginx.yaml && kubectl rollout status deploy/nginx'"#;
    let printed = succeeds(
        Command::new("sh").args(["-c", script, archive.trim()]).current_dir(&folder).env_remove("CORACLE_BIN"),
    );
    assert!(printed.contains("successfully rolled out"), "{printed}");
    let completions = fs::read_to_string(folder.path().join("completions/coracle.fish")).unwrap();
    assert!(completions.contains("from-snapshot") && !completions.contains("\"supervise\""));
}

#[test]
fn a_merged_context_works_and_the_users_own_stay() {
    let (coracle, home) = (Coracle::new(), TempDir::new().unwrap());
    coracle.up("--runtime simulated --nodes 1");
    let (own, link) = (home.path().join("dotfile"), home.path().join(".kube/config"));
    fs::write(&own, "current-context: work\ncontexts: [{name: work, context: {cluster: work}}]\n").unwrap();
    fs::create_dir(home.path().join(".kube")).and_then(|()| std::os::unix::fs::symlink(&own, &link)).unwrap();
    let mut merge = coracle.command("kubeconfig --merge");
    merge.env("HOME", home.path()).env("KUBECONFIG", coracle.dir.join("kubeconfig"));
    (0..2).for_each(|_| drop(succeeds(&mut merge)));

    let kubectl = Kubectl::new(&own);
    assert_eq!(
        kubectl.run("config get-contexts -o name") + &kubectl.run("config current-context"),
        "coracle\nwork\nwork\n"
    );
    assert_eq!(kubectl.names("nodes --context coracle"), ["node/node-1"]);
    assert_eq!(coracle.run("kubeconfig"), fs::read_to_string(coracle.dir.join("kubeconfig")).unwrap());
    fs::write(&own, "users: [").unwrap();
    assert!(fails(&mut merge).contains("not valid YAML") && fs::read_to_string(&own).unwrap() == "users: [");
}

#[test]
#[ignore = "needs root"]
fn a_kubeconfig_that_is_made_under_sudo_is_the_users() {
    let (coracle, home) = (Coracle::new(), TempDir::new().unwrap());
    coracle.up("--runtime simulated --nodes 0");
    std::os::unix::fs::chown(&home, Some(1234), None).unwrap();
    let mut merge = coracle.command("kubeconfig --merge");
    succeeds(merge.env("HOME", home.path()).env("SUDO_UID", "1234").env_remove("KUBECONFIG"));
    for made in [".kube", ".kube/config"] {
        assert_eq!(home.path().join(made).metadata().unwrap().uid(), 1234, "{made}");
    }
}

#[test]
#[ignore = "needs root"]
fn doctor_says_what_is_missing_and_what_clashes() {
    let ([host, _far_end], coracle) = (two_hosts(), Coracle::new());
    assert_eq!(host.run(|| coracle.run("doctor")).lines().filter(|line| line.starts_with("ok ")).count(), 7);
    host.ip("route add 10.244.7.0/24 dev eth0");
    let output = host.run(|| coracle.command("doctor").env("PATH", "/nowhere").output().unwrap());
    let report = String::from_utf8(output.stdout).unwrap();
    for expected in
        ["PROBLEM  nft", "Install the package nftables", "10.244.7.0/24 overlaps 10.244.0.0/16", "ok       cgroups"]
    {
        assert!(report.contains(expected) && output.status.code() == Some(1), "{report}");
    }
}

#[test]
#[ignore = "starts real containers"]
fn without_nft_pods_still_run_and_up_says_what_they_lack() {
    let coracle = Coracle::new();
    let mut up = coracle.command(&format!("up --detach --nodes 1 --owner {} --image", std::process::id()));
    let output = up.arg(test_image("nginx.tar")).env("PATH", "/nowhere").output().unwrap();
    let notice = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && notice.contains("install the package nftables"), "{notice}");
    coracle.kubectl().run("apply -f examples/nginx.yaml");
    coracle.kubectl().until_ready("pods", 3);
    coracle.run("down");
    coracle.up("");
    assert_eq!(coracle.component("proxy/node-1")["health"], "SERVING");
}

#[test]
#[ignore = "needs the test images"]
fn a_terminal_gets_a_progress_bar_and_colour_unless_that_is_unwanted() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 0");
    let in_terminal = |line: &str| {
        succeeds(
            kubectl
                .in_terminal(line)
                .env("CORACLE_DIR", &coracle.dir)
                .env("TERM", "xterm")
                .env_remove("NO_COLOR")
                .env_remove("CI"),
        )
    };
    let import = format!("image import {}", test_image("nginx.tar").display());
    assert!(in_terminal(&format!("$CORACLE_BIN {import}")).contains("Importing"));
    assert!(coracle.command(&import).output().unwrap().stderr.is_empty());
    for line in ["$CORACLE_BIN --help", "$CORACLE_BIN trace namespace/default"] {
        assert!(
            in_terminal(line).contains('\x1b') && !in_terminal(&format!("NO_COLOR=1 {line}")).contains('\x1b'),
            "{line}"
        );
    }
}
