//! The smallest objects that will do. Each is labelled `app=NAME`.

use serde_json::{Value, json};

pub fn pod(name: &str) -> Value {
    let mut pod = template(name);
    (pod["apiVersion"], pod["kind"], pod["metadata"]["name"]) = ("v1".into(), "Pod".into(), name.into());
    pod
}

/// A pod that runs `script` in busybox.
pub fn shell_pod(name: &str, restart_policy: &str, script: &str) -> Value {
    let mut pod = pod(name);
    pod["spec"]["restartPolicy"] = restart_policy.into();
    pod["spec"]["containers"][0] = json!({"name": "main", "image": "busybox:1.36", "command": ["sh", "-c", script]});
    pod
}

pub fn replica_set(name: &str, replicas: u32) -> Value {
    workload("ReplicaSet", name, replicas)
}

pub fn deployment(name: &str, replicas: u32) -> Value {
    workload("Deployment", name, replicas)
}

pub fn stateful_set(name: &str, replicas: u32) -> Value {
    workload("StatefulSet", name, replicas)
}

pub fn daemon_set(name: &str) -> Value {
    let mut set = workload("DaemonSet", name, 0);
    set["spec"].as_object_mut().unwrap().remove("replicas");
    set
}

fn workload(kind: &str, name: &str, replicas: u32) -> Value {
    json!({
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "labels": {"app": name}},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template(name)},
    })
}

fn template(name: &str) -> Value {
    json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": "nginx:1.14.2"}]}})
}
