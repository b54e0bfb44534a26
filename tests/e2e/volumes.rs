//! Volumes, as containers see them and as the node keeps them.

use std::fs;

use serde_json::{Value, json};

use crate::harness::machine::mounts_under;
use crate::harness::manifests::shell_pod;
use crate::harness::{self, Coracle, Kubectl, test_image, until, until_equal, until_text};

const CONTAINER: &str = ".status.containerStatuses[0]";

/// A pod that runs `script`, with each volume mounted at `/NAME`.
fn pod_with(name: &str, restart_policy: &str, script: &str, volumes: Value) -> Value {
    let mut pod = shell_pod(name, restart_policy, script);
    let mount = |volume: &Value| {
        let name = volume["name"].as_str().unwrap();
        json!({"name": name, "mountPath": format!("/{name}")})
    };
    pod["spec"]["containers"][0]["volumeMounts"] = volumes.as_array().unwrap().iter().map(mount).collect();
    (pod["spec"]["volumes"], pod["spec"]["terminationGracePeriodSeconds"]) = (volumes, 1.into());
    pod
}

fn also_mount(pod: &mut Value, mount: Value) {
    pod["spec"]["containers"][0]["volumeMounts"].as_array_mut().unwrap().push(mount);
}

fn config_map(data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": data})
}

fn output_of(kubectl: &Kubectl, pod: &Value) -> Vec<String> {
    kubectl.apply(pod);
    let name = pod["metadata"]["name"].as_str().unwrap();
    until(|| kubectl.field(&format!("pod {name}"), ".status.phase"), |phase| phase == "Succeeded" || phase == "Failed");
    kubectl.run(&format!("logs {name}")).lines().map(str::to_owned).collect()
}

fn until_logged(kubectl: &Kubectl, pod: &str, text: &str) -> String {
    // Between a container's runs there may be no log to read.
    until_text(|| String::from_utf8(kubectl.command(&format!("logs {pod}")).output().unwrap().stdout).unwrap(), text)
}

fn until_failed_mount(kubectl: &Kubectl, message: &str) {
    until_text(|| kubectl.run("get events --field-selector reason=FailedMount"), message);
}

#[test]
fn a_pod_waits_for_the_objects_that_it_mounts() {
    let (_cluster, kubectl) = harness::simulated();
    let token = json!({"serviceAccountToken": {"path": "token"}});
    let volumes = json!([
        {"name": "map", "configMap": {"name": "settings"}},
        {"name": "keys", "projected": {"sources": [token, {"secret": {"name": "keys"}}]}},
        {"name": "extra", "secret": {"secretName": "never", "optional": true}},
        {"name": "remote", "nfs": {"server": "files.example", "path": "/"}},
    ]);
    kubectl.apply(&pod_with("p", "Always", "true", volumes));
    until_failed_mount(&kubectl, r#"MountVolume.SetUp failed for volume "map" : configmap "settings" not found"#);
    kubectl.run("create configmap settings");
    until_failed_mount(&kubectl, r#"volume "keys" : secret "keys" not found"#);
    kubectl.until_field("pod p", &format!("{CONTAINER}.state.waiting.reason"), "ContainerCreating");
    kubectl.run("create secret generic keys");
    kubectl.until_ready("pod p", 1);
}

#[test]
#[ignore = "needs root"]
fn containers_see_each_kind_with_its_modes_owners_and_limits() {
    let (_cluster, kubectl) = harness::with_containers(1);
    let mut settings = config_map(json!({"mode": "fast"}));
    settings["binaryData"] = json!({"raw": "/wA="});
    kubectl.apply(&settings);
    kubectl.run("create secret generic keys --from-literal=key=hush");
    let checks = [
        ("echo $(cat /map/mode) $(od -An -tx1 /map/raw) $(readlink /map/mode)", "fast ff 00 ..data/mode"),
        ("echo $(cat /keys/a/b) $(stat -c %a:%g /keys/a/b) $(stat -fc %T /keys)", "hush 440:7 tmpfs"),
        ("touch /disk/f; echo $(stat -c %a:%g /disk /disk/f)", "2777:7 644:7"),
        ("head -c 2000000 /dev/zero >/memory/f 2>/dev/null; stat -c %s /memory/f", "1048576"),
        ("touch /map/f 2>/dev/null || touch /view/g 2>/dev/null || ls /view/f", "/view/f"),
        ("touch /map/nested/n; ls /disk/of-p", "n"),
        ("echo $(cat /etc/mode.conf /view/deep/key)", "fasthush"),
    ];
    let volumes = json!([
        {"name": "map", "configMap": {"name": "settings"}},
        {"name": "keys", "secret": {"secretName": "keys", "items": [{"key": "key", "path": "a/b", "mode": 0o400}]}},
        {"name": "disk", "emptyDir": {}},
        {"name": "memory", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}},
    ]);
    let mut pod = pod_with("p", "Never", &checks.map(|(command, _)| command).join("\n"), volumes);
    pod["spec"]["securityContext"] = json!({"runAsUser": 1000, "fsGroup": 7});
    pod["spec"]["containers"][0]["env"] =
        json!([{"name": "ME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]);
    also_mount(&mut pod, json!({"name": "disk", "mountPath": "/map/nested", "subPathExpr": "of-$(ME)"}));
    also_mount(&mut pod, json!({"name": "keys", "mountPath": "/view/deep/key", "subPath": "a/b"}));
    also_mount(&mut pod, json!({"name": "disk", "mountPath": "/view", "readOnly": true}));
    also_mount(&mut pod, json!({"name": "map", "mountPath": "/etc/mode.conf", "subPath": "mode"}));
    assert_eq!(output_of(&kubectl, &pod), checks.map(|(_, expected)| expected));
}

#[test]
#[ignore = "needs root"]
fn files_follow_their_sources_but_a_sub_path_does_not() {
    let (_cluster, kubectl) = harness::with_containers(1);
    kubectl.apply(&config_map(json!({"mode": "fast", "old": ""})));
    let labels = json!({"items": [{"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}]});
    let sources = json!([{"configMap": {"name": "settings"}}, {"secret": {"name": "keys", "optional": true}}, {"downwardAPI": labels}]);
    let script = "while sleep 0.2; do echo $(ls /all) $(cat /all/mode) $(cat /fixed) $(cat /all/labels); done";
    let mut pod = pod_with("p", "Always", script, json!([{"name": "all", "projected": {"sources": sources}}]));
    also_mount(&mut pod, json!({"name": "all", "mountPath": "/fixed", "subPath": "mode"}));
    kubectl.apply(&pod);
    until_logged(&kubectl, "p", r#"labels mode old fast fast app="p""#);

    kubectl.apply(&config_map(json!({"mode": "slow"})));
    until_logged(&kubectl, "p", "labels mode slow fast");
    kubectl.run("create secret generic keys --from-literal=key=hush");
    until_logged(&kubectl, "p", "key labels mode slow fast");
    kubectl.run("label pod p tier=web");
    until_logged(&kubectl, "p", r#"app="p" tier="web""#);
}

#[test]
#[ignore = "needs root"]
fn a_host_path_is_checked_and_a_sub_path_cannot_leave_its_volume() {
    let ((_cluster, kubectl), host) = (harness::with_containers(1), tempfile::tempdir().unwrap());
    let shared = host.path().join("shared");
    let volumes = json!([{"name": "host", "hostPath": {"path": shared, "type": "Directory"}}]);
    let planter = pod_with("planter", "Never", "ln -s .. /host/out && echo planted", volumes.clone());
    kubectl.apply(&planter);
    until_failed_mount(&kubectl, &format!("hostPath type check failed: {} is not a directory", shared.display()));
    fs::create_dir(&shared).unwrap();
    assert_eq!(output_of(&kubectl, &planter), ["planted"]);

    let mut follower = pod_with("follower", "Never", "true", volumes);
    also_mount(&mut follower, json!({"name": "host", "mountPath": "/out", "subPath": "out"}));
    kubectl.apply(&follower);
    let message = r#"failed to prepare subPath for volumeMount "host" of container "main""#;
    kubectl.until_field("pod follower", &format!("{CONTAINER}.state.waiting.message"), message);
}

#[test]
#[ignore = "needs root"]
fn volumes_outlast_outages_and_leave_with_their_pod() {
    let (coracle, host) = (Coracle::new(), tempfile::tempdir().unwrap());
    let kubectl = coracle.up("--runtime oci --nodes 1 --timing fast");
    harness::succeeds(coracle.command("image import").arg(test_image("busybox.tar")));
    kubectl.run("create secret generic keys --from-literal=key=hush");
    // Each run leaves a mark in both emptyDirs, tells the host what it sees, and lasts until the host removes that.
    let script = "printf d >>/disk/marks; printf m >>/memory/marks; echo $(cat /disk/marks /memory/marks /keys/key) >/host/seen; \
                  while test -e /host/seen; do sleep 0.1; done";
    let volumes = json!([
        {"name": "disk", "emptyDir": {}},
        {"name": "memory", "emptyDir": {"medium": "Memory"}},
        {"name": "keys", "secret": {"secretName": "keys"}},
        {"name": "host", "hostPath": {"path": host.path()}},
    ]);
    let mut pod = pod_with("p", "Always", script, volumes);
    pod["spec"]["containers"][0]["volumeMounts"][3]["subPath"] = "inner".into();
    let seen = host.path().join("inner/seen");
    let until_seen = |text: &str| until_equal(|| fs::read_to_string(&seen).unwrap_or_default(), format!("{text}\n"));
    let holdings = || serde_json::from_str::<Value>(&coracle.run("node inspect node-1")).unwrap();
    kubectl.apply(&pod);
    until_seen("dmhush");
    let (uid, mounts) = (kubectl.field("pod p", ".metadata.uid"), holdings()["mounts"].as_array().unwrap().clone());
    assert!(mounts.iter().all(|mount| mount["podUid"] == uid), "{mounts:?}");
    assert_eq!(mounts.iter().filter(|mount| mount["item"].as_str().unwrap().contains("/volumes/")).count(), 3);

    coracle.run("chaos kill apiserver --for 10m");
    fs::remove_file(&seen).unwrap();
    until_seen("ddmmhush");
    coracle.run("chaos lift");
    coracle.until_restarted("apiserver", 1);

    kubectl.run("delete secret keys");
    coracle.run("chaos kill kubelet/node-1");
    coracle.until_restarted("kubelet/node-1", 1);
    fs::remove_file(&seen).unwrap();
    until_seen("dddmmmhush");

    coracle.run("node stop node-1");
    assert_eq!(mounts_under(&coracle.dir), [""; 0]);
    kubectl.run("create secret generic keys --from-literal=key=anew");
    coracle.run("node start node-1");
    until_seen("ddddmanew");

    kubectl.run("delete pod p");
    until(holdings, |held| held["pods"] == json!([]) && held["mounts"] == json!([]));
    kubectl.apply(&pod);
    until_seen("dmanew");
    coracle.run("down --purge");
    assert!(!coracle.dir.exists() && seen.exists());
}
