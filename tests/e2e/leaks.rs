//! Pods of every sort come and go, and the node ends as it began. `CORACLE_LEAK_PODS` says how many.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::machine::{cgroups_of, mounts_under, processes_naming};
use crate::harness::manifests::shell_pod;
use crate::harness::{self, Coracle, Kubectl, test_image, until, until_equal};

const AT_ONCE: usize = 20;
/// Each sort, with the STATUS that it reaches before it is deleted. The hasty ones reach none.
const SORTS: [(&str, &[&str]); 10] = [
    ("volumes", &["Running"]),
    ("probes", &["Running"]),
    ("exec", &["Running"]),
    ("sidecar", &["Running"]),
    ("finished", &["Completed"]),
    ("unstartable", &["StartError", "RunContainerError", "CrashLoopBackOff"]),
    ("imageless", &["ErrImageNeverPull"]),
    ("unmountable", &["ContainerCreating"]),
    ("hasty", &[]),
    ("forced", &[]),
];

#[test]
#[ignore = "needs root"]
fn pods_that_come_and_go_leave_nothing() {
    let count = std::env::var("CORACLE_LEAK_PODS").map_or(AT_ONCE, |count| count.parse().expect("CORACLE_LEAK_PODS"));
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime oci --nodes 1 --timing fast");
    harness::succeeds(coracle.command("image import").arg(test_image("busybox.tar")));
    kubectl.run("create secret generic keys --from-literal key=value");
    kubectl.run("create configmap settings --from-literal key=value");
    // The first pod leaves what the node keeps for all of them.
    let (idle, marker) = (coracle.run("node inspect node-1"), coracle.dir.to_str().unwrap());
    kubectl.apply(&pod("finished", 0, marker));
    kubectl.until_field("pod finished-0", ".status.phase", "Succeeded");
    kubectl.run("delete pod finished-0");
    until_equal(|| coracle.run("node inspect node-1"), idle.as_str());
    let before = traces(&coracle);
    let gained = || traces(&coracle).difference(&before).cloned().collect::<Vec<_>>();

    for first in (0..count).step_by(AT_ONCE) {
        let numbered = (first..count.min(first + AT_ONCE)).zip(SORTS.iter().cycle());
        let (hasty, patient): (Vec<_>, Vec<_>) = numbered.partition(|(_, (_, statuses))| statuses.is_empty());
        let create = |pods: &[(usize, &(&str, _))]| {
            let items: Vec<_> = pods.iter().map(|(number, (sort, _))| pod(sort, *number, marker)).collect();
            if !items.is_empty() {
                kubectl.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}));
            }
        };
        create(&patient);
        create(&hasty);
        kubectl.run("delete pods -l sort=forced --force --grace-period 0");
        kubectl.run("delete pods -l sort=hasty --wait=false");
        until(|| kubectl.run("get pods -l sort!=hasty --no-headers"), |table| table.lines().all(has_arrived));
        if first == 0 && count >= SORTS.len() {
            let seen = gained();
            for kind in ["process", "mount", "cgroup", "link", "file"] {
                assert!(seen.iter().any(|trace| trace.starts_with(kind)), "no {kind} can be seen: {seen:#?}");
            }
        }
        delete_all_during_exec(&kubectl, marker);
    }

    until_equal(|| coracle.run("node inspect node-1"), idle.as_str());
    until(gained, Vec::is_empty);
    assert_eq!(coracle.component("kubelet/node-1")["restarts"], 0);
}

fn has_arrived(row: &str) -> bool {
    let columns: Vec<_> = row.split_whitespace().collect();
    SORTS.iter().any(|(sort, statuses)| columns[0].starts_with(sort) && statuses.contains(&columns[2]))
}

/// Each command has left a process behind it, and is still connected when its pod goes.
fn delete_all_during_exec(kubectl: &Kubectl, marker: &str) {
    let exec = |pod: String| {
        let mut command = kubectl.command(&format!("exec -i {pod} -- sh -c"));
        command.arg(format!("setsid sh -c 'sleep 600; : {marker}' & echo; cat"));
        let mut session = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        std::io::Read::read_exact(session.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        session
    };
    let sessions: Vec<_> = kubectl.names("pods -l sort=exec").into_iter().map(exec).collect();
    kubectl.run("delete pods --all --wait=false");
    kubectl.until_gone("pods");
    sessions.into_iter().for_each(|mut session| _ = session.wait().unwrap());
}

/// Every process of the pod has `marker` in its command line, or a parent that has.
fn pod(sort: &str, number: usize, marker: &str) -> Value {
    // The busybox test image asks for USR1.
    let script = format!("trap exit USR1; sleep 600 & wait # {marker}");
    let mut pod = shell_pod(&format!("{sort}-{number}"), "Always", &script);
    pod["metadata"]["labels"]["sort"] = sort.into();
    let spec = &mut pod["spec"];
    (spec["nodeName"], spec["terminationGracePeriodSeconds"]) = ("node-1".into(), 1.into());
    // On a busy machine the node can look lost.
    spec["tolerations"] = json!([{"operator": "Exists"}]);
    let shell = |script: &str| json!({"exec": {"command": ["sh", "-c", format!("{script} # {marker}")]}});
    let mut main = spec["containers"][0].take();
    match sort {
        "volumes" | "unmountable" | "hasty" | "forced" => {
            spec["volumes"] = json!([
                {"name": "disk", "emptyDir": {}},
                {"name": "memory", "emptyDir": {"medium": "Memory"}},
                {"name": "keys", "secret": {"secretName": "keys"}},
                {"name": "settings", "configMap": {"name": if sort == "unmountable" { "absent" } else { "settings" }}},
            ]);
            main["volumeMounts"] = json!([
                {"name": "disk", "mountPath": "/disk", "subPath": "inner"},
                {"name": "memory", "mountPath": "/memory"},
                {"name": "keys", "mountPath": "/keys"},
                {"name": "settings", "mountPath": "/setting", "subPath": "key"},
            ]);
        }
        "probes" => {
            main["readinessProbe"] = shell("sleep 600 & sleep 600");
            main["readinessProbe"]["periodSeconds"] = 1.into();
            main["livenessProbe"] = json!({"tcpSocket": {"port": 1}, "periodSeconds": 1, "failureThreshold": 1000});
        }
        "exec" => (main["stdin"], main["tty"]) = (true.into(), true.into()),
        "sidecar" => {
            let (mut init, mut sidecar) = (main.clone(), main.clone());
            (init["name"], init["command"]) = ("init".into(), json!(["true"]));
            (sidecar["name"], sidecar["restartPolicy"]) = ("sidecar".into(), "Always".into());
            spec["initContainers"] = json!([init, sidecar]);
            main["lifecycle"] = json!({"postStart": shell("true"), "preStop": shell("sleep 600; :")});
        }
        "finished" => (spec["restartPolicy"], main["command"]) = ("Never".into(), json!(["true"])),
        "unstartable" => main["command"] = json!(["/absent"]),
        "imageless" => (main["image"], main["imagePullPolicy"]) = ("absent:1".into(), "Never".into()),
        _ => unreachable!(),
    }
    spec["containers"][0] = main;
    pod
}

/// All that the kernel holds for the node, without asking Coracle.
fn traces(coracle: &Coracle) -> BTreeSet<String> {
    let (kubelet, mut traces) = (coracle.pid_of("kubelet/node-1"), BTreeSet::new());
    let mut add = |kind: &str, all: Vec<String>| traces.extend(all.iter().map(|one| format!("{kind} {one}")));
    add("process", processes_naming(&coracle.dir));
    add("child", [kubelet, coracle.supervisor_pid()].into_iter().flat_map(children_of).collect());
    add("mount", mounts_under(&coracle.dir));
    add("cgroup", cgroups_of(&coracle.dir).iter().flat_map(|top| tree(top, Path::is_dir)).collect());
    let links = fs::read_to_string(format!("/proc/{kubelet}/net/dev")).unwrap();
    add("link", links.lines().filter_map(|line| Some(line.split_once(':')?.0.trim().to_owned())).collect());
    add("file", tree(&coracle.dir.join("nodes"), |_| true));
    // Its connections to the apiserver come and go.
    let open = entries(format!("/proc/{kubelet}/fd")).filter_map(|fd| fs::read_link(fd.path()).ok());
    add("descriptor", open.map(|it| it.display().to_string()).filter(|it| !it.starts_with("socket:")).collect());
    traces
}

/// Zombies too, which have no command line.
fn children_of(pid: u32) -> Vec<String> {
    let parent = format!("\nPPid:\t{pid}\n");
    let is_child =
        |it: &fs::DirEntry| fs::read_to_string(it.path().join("status")).is_ok_and(|it| it.contains(&parent));
    entries("/proc").filter(is_child).map(|process| process.path().display().to_string()).collect()
}

/// Stops at mounts, which are listed by themselves.
fn tree(top: &Path, counts: fn(&Path) -> bool) -> Vec<String> {
    let device = |path: &Path| path.symlink_metadata().ok().map(|it| std::os::unix::fs::MetadataExt::dev(&it));
    let paths = entries(top).map(|entry| entry.path()).filter(|path| counts(path));
    let below =
        |path: &Path| if !path.is_symlink() && device(path) == device(top) { tree(path, counts) } else { vec![] };
    paths.flat_map(|path| below(&path).into_iter().chain([path.display().to_string()])).collect()
}

/// What vanishes meanwhile has none.
fn entries(folder: impl AsRef<Path>) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}
