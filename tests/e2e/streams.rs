//! `kubectl exec`, `attach`, `cp` and `port-forward`, over WebSocket and over SPDY.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::net::TcpStream;
use std::process::Command;

use crate::harness::manifests::{self, shell_pod};
use crate::harness::{self, Background, Kubectl, fails, succeeds, until};

/// kubectl, held to SPDY or free to use WebSocket.
fn over(websocket: bool, kubectl: &Kubectl, line: &str) -> Command {
    let mut command = kubectl.command(line);
    command.env("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", websocket.to_string());
    command.env("KUBECTL_PORT_FORWARD_WEBSOCKETS", websocket.to_string());
    command
}

fn input(text: &str) -> File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(text.as_bytes()).and_then(|()| file.rewind()).unwrap();
    file
}

/// Some megabytes, in which a lost or misplaced piece would show.
fn long_text() -> String {
    (1..=400_000).map(|line| format!("{line}\n")).collect()
}

#[test]
#[ignore = "needs root"]
fn exec_carries_input_output_and_the_exit_code() {
    let (_cluster, kubectl) = harness::with_containers(1);
    kubectl.apply(&shell_pod("p", "Never", "sleep 600"));
    kubectl.until_ready("pod p", 1);
    let (folder, text) = (tempfile::tempdir().unwrap(), long_text());
    std::fs::write(folder.path().join("sent"), &text).unwrap();
    for websocket in [true, false] {
        let kubectl = |line: &str| over(websocket, &kubectl, line);
        let output = kubectl("exec -v=4 p -- sh -c").arg("echo out; echo complaint >&2; exit 7").output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert_eq!((output.status.code(), &*output.stdout), (Some(7), &b"out\n"[..]), "{log}");
        // kubectl would hide a broken WebSocket by turning to SPDY.
        assert!(log.contains("complaint\n") && !log.contains("fallback"), "{log}");
        assert!(succeeds(kubectl("exec -i p -- cat").stdin(input(&text))) == text);
        assert_eq!(succeeds(kubectl("exec -i p -- head -n 1").stdin(input(&text))), "1\n");
        assert!(fails(&mut kubectl("exec p -- no-such-program")).contains("no-such-program"));

        succeeds(kubectl(&format!("cp sent p:/tmp/{websocket}")).current_dir(&folder));
        succeeds(kubectl(&format!("cp p:/tmp/{websocket} {websocket}")).current_dir(&folder));
        assert!(std::fs::read_to_string(folder.path().join(websocket.to_string())).unwrap() == text);
    }
}

#[test]
#[ignore = "needs root"]
fn attach_talks_to_the_first_process() {
    let (_cluster, kubectl) = harness::with_containers(1);
    for websocket in [true, false] {
        let mut pod = shell_pod(&format!("p-{websocket}"), "Never", "read word; echo got $word");
        pod["spec"]["containers"][0]["stdin"] = true.into();
        pod["spec"]["containers"][0]["stdinOnce"] = true.into();
        kubectl.apply(&pod);
        kubectl.until_ready(&format!("pod p-{websocket}"), 1);
        let mut attach = over(websocket, &kubectl, &format!("attach -qi p-{websocket}"));
        assert_eq!(succeeds(attach.stdin(input("hello\n"))), "got hello\n");
    }
}

#[test]
#[ignore = "needs root"]
fn port_forward_carries_many_connections_and_names_a_closed_port() {
    let (_cluster, kubectl) = harness::with_containers(1);
    kubectl.apply(&shell_pod("p", "Never", "seq 400000 >/tmp/page; httpd -p 127.0.0.1:80 -h /tmp; echo up; sleep 600"));
    kubectl.until_ready("pod p", 1);
    until(|| kubectl.run("logs p"), |log| log == "up\n");
    let text = long_text();
    for websocket in [true, false] {
        let mut log = tempfile::tempfile().unwrap();
        let mut command = over(websocket, &kubectl, "port-forward -v=4 --address 127.0.0.1 p :80 :81");
        let mut forward = Background::start(command.stderr(log.try_clone().unwrap()));
        let [open, closed] =
            ["-> 80", "-> 81"].map(|port| forward.read_until(port).split(' ').nth(2).unwrap().to_owned());
        let download = || {
            let (mut connection, mut answer) = (TcpStream::connect(&open).unwrap(), String::new());
            connection.write_all(b"GET /page HTTP/1.0\r\n\r\n").unwrap();
            connection.read_to_string(&mut answer).unwrap();
            assert!(answer.ends_with(&text));
        };
        std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(download))));

        let _refused = TcpStream::connect(closed).unwrap();
        forward.wait();
        let log = log.rewind().and_then(|()| std::io::read_to_string(log)).unwrap();
        assert!(log.contains("error forwarding port 81 to pod p") && !log.contains("fallback"), "{log}");
    }
}

#[test]
fn a_simulated_container_says_that_nothing_is_running() {
    let (_cluster, kubectl) = harness::simulated();
    kubectl.apply(&manifests::pod("p"));
    kubectl.until_ready("pod p", 1);
    for websocket in [true, false] {
        let refusal = fails(&mut over(websocket, &kubectl, "exec p -- true"));
        assert!(refusal.contains("nothing is running"), "{refusal}");
    }
}
