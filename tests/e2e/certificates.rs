//! Certificates that users ask for, and those that the components live on.

use std::fs;
use std::path::Path;
use std::process::Command;

use coracle_testkit::Cluster;
use k8s_openapi::ByteString;
use serde_json::json;

use crate::harness::{self, Coracle, Kubectl, manifests, succeeds, until, until_text};

const RSA: &str = "rsa:2048";
const ECDSA: &str = "ec -pkeyopt ec_paramgen_curve:P-256";

/// Sends a request from OpenSSL, whose key it leaves in `folder`.
fn ask(kubectl: &Kubectl, folder: &Path, name: &str, signer: &str, (key, subject): (&str, &str)) {
    let line = format!("req -new -nodes -newkey {key} -keyout {name}.key -subj {subject}");
    let request = succeeds(Command::new("openssl").current_dir(folder).args(line.split(' ')));
    kubectl.apply(&json!({
        "apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest", "metadata": {"name": name},
        "spec": {
            "request": ByteString(request.into()), "signerName": format!("kubernetes.io/{signer}"),
            "usages": ["digital signature", "client auth"],
        },
    }));
}

/// Waits for the certificate, and says who the apiserver takes its holder for.
fn identity(kubectl: &Kubectl, folder: &Path, name: &str) -> String {
    until(|| kubectl.field(&format!("csr {name}"), ".status.certificate"), |issued| !issued.is_empty());
    let pem = kubectl.run(&format!("get csr {name} -o go-template={{{{.status.certificate|base64decode}}}}"));
    fs::write(folder.join(format!("{name}.crt")), pem).unwrap();
    let mut whoami = kubectl.command(&format!("auth whoami --client-certificate {name}.crt --client-key {name}.key"));
    succeeds(whoami.arg("-ojsonpath={.status.userInfo.username} {.status.userInfo.groups[*]}").current_dir(folder))
}

#[test]
fn an_approved_request_gives_a_certificate_that_the_apiserver_accepts() {
    let ((cluster, kubectl), root) = (harness::start(Cluster::builder().nodes(1)), tempfile::tempdir().unwrap());
    let folder = root.path();
    let kubelet = Kubectl::new(&cluster.dir().join("credentials/node-1.kubeconfig"));
    let node = (ECDSA, "/O=system:nodes/CN=system:node:node-1");
    ask(&kubectl, folder, "alice", "kube-apiserver-client", (RSA, "/O=red/O=blue/CN=alice"));
    ask(&kubelet, folder, "nameless", "kubelet-serving", node);
    ask(&kubelet, folder, "renewal", "kube-apiserver-client-kubelet", node);
    assert_eq!(identity(&kubectl, folder, "renewal").trim(), "system:node:node-1 system:nodes system:authenticated");
    assert_eq!(kubectl.run("get csr alice nameless").matches("Pending").count(), 2);

    kubectl.run("certificate approve alice nameless");
    assert_eq!(identity(&kubectl, folder, "alice").trim(), "alice red blue system:authenticated");
    until_text(|| kubectl.run("get csr nameless"), "Approved,Failed");
}

#[test]
fn components_outlive_their_certificates_without_a_restart() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1 --certificate-lifetime 8s");
    // It is issued after those of the control plane, and so expires last.
    let first = coracle.dir.with_file_name("first");
    fs::copy(coracle.dir.join("credentials/node-1.kubeconfig"), &first).unwrap();
    let holder = Kubectl::new(&first);
    let complaint = || String::from_utf8(holder.command("get --raw /version").output().unwrap().stderr).unwrap();
    until_text(complaint, "You must be logged in");

    kubectl.apply(&manifests::deployment("web", 1));
    kubectl.until_ready("pods", 1);
    // The apiserver and the kubelet check each other's certificates.
    kubectl.run("logs deployment/web");
    let status = coracle.status();
    assert!(status["components"].as_array().unwrap().iter().all(|it| it["restarts"] == 0), "{status}");
}
