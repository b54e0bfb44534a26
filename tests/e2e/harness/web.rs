//! Pods that say who they are and who is calling, and ways to call them.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};

use super::manifests::shell_pod;
use super::{Kubectl, succeeds};

const SERVE: &str = r#"mkdir -p /tmp/cgi-bin
printf '#!/bin/sh\necho; echo $(hostname) $REMOTE_ADDR' >/tmp/cgi-bin/who
chmod +x /tmp/cgi-bin/who
exec httpd -f -p 0.0.0.0:8080 -h /tmp"#;

/// It has the label `app=web`, answers `NAME CALLER` on port 8080, and is ready unless it has /tmp/sick.
pub fn pod(name: &str, node: &str) -> Value {
    let mut pod = shell_pod(name, "Always", SERVE);
    pod["metadata"]["labels"]["app"] = "web".into();
    let spec = &mut pod["spec"];
    (spec["nodeName"], spec["tolerations"]) = (node.into(), json!([{"operator": "Exists"}]));
    let probe = ["sh", "-c", "test ! -e /tmp/sick && netstat -ltn | grep -q :8080"];
    spec["containers"][0]["readinessProbe"] =
        json!({"exec": {"command": probe}, "periodSeconds": 1, "timeoutSeconds": 30, "failureThreshold": 1});
    pod
}

/// Makes a NodePort Service for those pods, and returns its cluster IP and its node port.
pub fn expose(kubectl: &Kubectl, name: &str, fields: Value) -> (String, String) {
    let mut spec = json!({"type": "NodePort", "selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8080}]});
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    kubectl.apply(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}));
    let spec = &kubectl.get(&format!("service {name}"))["spec"];
    (spec["clusterIP"].as_str().unwrap().to_owned(), spec["ports"][0]["nodePort"].to_string())
}

/// The different answers, and complaints, that `client` gets to 30 requests. It stops at the first failure.
pub fn answers(kubectl: &Kubectl, client: &str, address: &str) -> BTreeSet<String> {
    let script = format!("for _ in $(seq 30); do timeout 5 wget -qO- {address}/cgi-bin/who 2>&1 || break; done");
    succeeds(kubectl.command(&format!("exec {client} -- sh -c")).arg(script)).lines().map(str::to_owned).collect()
}

/// The first word of each of those.
pub fn servers(kubectl: &Kubectl, client: &str, address: &str) -> Vec<String> {
    answers(kubectl, client, address).iter().map(|answer| answer.split(' ').next().unwrap().to_owned()).collect()
}

/// The answer that the test itself gets, or the kind of error.
pub fn call(address: &str) -> String {
    let call = || -> io::Result<String> {
        let mut connection = TcpStream::connect_timeout(&address.parse().unwrap(), Duration::from_secs(3))?;
        connection.set_read_timeout(Some(Duration::from_secs(30)))?;
        connection.write_all(b"GET /cgi-bin/who HTTP/1.0\r\n\r\n")?;
        Ok(io::read_to_string(connection)?.lines().last().unwrap_or_default().to_owned())
    };
    call().unwrap_or_else(|error| format!("{:?}", error.kind()))
}
