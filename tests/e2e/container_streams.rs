//! A container's own input, terminal and log, as its shim keeps them.

use rustix::process::Signal;

use crate::harness::manifests::shell_pod;
use crate::harness::{self, Background, Coracle, Dialogue, Kubectl, succeeds, test_image, until, until_text};

fn run_with(kubectl: &Kubectl, name: &str, script: &str, switches: &[&str]) {
    let mut pod = shell_pod(name, "Never", script);
    switches.iter().for_each(|switch| pod["spec"]["containers"][0][switch] = true.into());
    kubectl.apply(&pod);
    kubectl.until_ready(&format!("pod {name}"), 1);
}

#[test]
#[ignore = "needs root"]
fn clients_share_a_containers_streams_even_after_a_kubelet_restart() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime oci --nodes 1 --timing fast");
    succeeds(coracle.command("image import").arg(test_image("busybox.tar")));
    run_with(&kubectl, "shell", "exec sh", &["stdin"]);
    Dialogue::start(&mut kubectl.command("attach -i shell")).ask("kept=42; echo set", "set");
    coracle.run("chaos kill kubelet/node-1");
    coracle.until_restarted("kubelet/node-1", 1);
    until(|| kubectl.command("exec shell -- true").output().unwrap(), |output| output.status.success());

    let [mut first, mut second] = [(); 2].map(|()| Dialogue::start(&mut kubectl.command("attach -i shell")));
    first.ask("echo first $kept", "first 42");
    second.ask("echo second $kept", "second 42");
    first.ask("", "second 42");
}

#[test]
#[ignore = "needs root"]
fn stdin_once_ends_with_the_first_clients_input() {
    let (_cluster, kubectl) = harness::with_containers(1);
    run_with(&kubectl, "counter", "wc -l", &["stdin", "stdinOnce"]);
    let manifest = std::fs::File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")).unwrap();
    let counted = succeeds(kubectl.command("attach -i counter").stdin(manifest));
    assert_eq!(counted.trim(), include_str!("../Cargo.toml").lines().count().to_string());
    kubectl.until_field("pod counter", ".status.phase", "Succeeded");
}

#[test]
#[ignore = "needs root"]
fn a_container_with_a_terminal_follows_the_size_of_the_clients() {
    let (_cluster, kubectl) = harness::with_containers(1);
    run_with(&kubectl, "shell", "exec sh", &["stdin", "tty"]);
    let mut terminal = Dialogue::start(&mut kubectl.in_terminal("stty rows 31 cols 97; exec kubectl attach -it shell"));
    terminal.ask("until [ \"$(stty size)\" = '31 97' ]; do sleep 0.1; done; echo $TERM $(tty)", "xterm /dev/pts/0");
    until_text(|| kubectl.run("logs shell"), "xterm /dev/pts/0\n");
    terminal.ask("echo $((6 * 7))!; exit 3", "42!");
    kubectl.until_field("pod shell", ".status.containerStatuses[0].state.terminated.exitCode", "3");
}

#[test]
#[ignore = "needs root"]
fn a_flood_of_output_is_rotated_and_waits_for_no_client() {
    let (_cluster, kubectl) = harness::with_containers(1);
    let flood = "yes $(printf %09999d 0) | head -n 6000";
    let script = format!("until [ -e /go ]; do echo first; sleep 0.2; done; {flood}; echo last");
    run_with(&kubectl, "flood", &script, &[]);
    let mut stalled = Background::start(&mut kubectl.command("attach flood"));
    stalled.read_until("first");
    stalled.signal(Signal::STOP);
    let mut follower = Background::start(&mut kubectl.command("logs -f flood"));
    follower.read_until("first");

    kubectl.run("exec flood -- touch /go");
    follower.read_until("last");
    kubectl.until_field("pod flood", ".status.phase", "Succeeded");
    let kept = kubectl.run("logs flood");
    assert!((39 << 20..50 << 20).contains(&kept.len()), "{} bytes", kept.len());
    assert!(kept.ends_with("0\nlast\n") && !kept.contains("first"));
}
