//! What the cache leaves out of a pod. Pods outnumber everything else, and no controller reads what their containers
//! run or mount. A cached pod must therefore be patched, never sent back whole.

use k8s_openapi::api::core::v1::{Container, ContainerStatus, Pod};

pub fn pod(pod: &mut Pod) {
    shrink(&mut pod.metadata.owner_references);
    if let Some(spec) = &mut pod.spec {
        let volumes = spec.volumes.get_or_insert_default();
        volumes.retain(|volume| volume.persistent_volume_claim.is_some() || volume.ephemeral.is_some());
        shrink(&mut spec.volumes);
        shrink(&mut spec.tolerations);
        shrink(&mut spec.init_containers);
        spec.containers.shrink_to_fit();
        spec.containers.iter_mut().chain(spec.init_containers.iter_mut().flatten()).for_each(container);
    }
    if let Some(status) = &mut pod.status {
        shrink(&mut status.conditions);
        for statuses in [&mut status.container_statuses, &mut status.init_container_statuses] {
            shrink(statuses);
            statuses.iter_mut().flatten().for_each(container_status);
        }
    }
}

fn container(container: &mut Container) {
    (container.command, container.args, container.env, container.env_from) = (None, None, None, None);
    container.volume_mounts = None;
    shrink(&mut container.ports);
}

fn container_status(status: &mut ContainerStatus) {
    (status.volume_mounts, status.user, status.container_id, status.image_id) = Default::default();
}

/// A decoded list has room for at least four items, and these take up to a kibibyte each.
fn shrink<T>(list: &mut Option<Vec<T>>) {
    list.take_if(|items| items.is_empty());
    list.iter_mut().for_each(Vec::shrink_to_fit);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn claims_ports_and_resources_stay() {
        let claims =
            [json!({"name": "a", "persistentVolumeClaim": {"claimName": "a"}}), json!({"name": "b", "ephemeral": {}})];
        let kept = json!({"name": "web", "ports": [{"containerPort": 80}], "resources": {"requests": {"cpu": "1"}}});
        let mut whole = kept.clone();
        whole["env"] = json!([{"name": "A"}]);
        let spec = json!({"containers": [whole], "volumes": [claims[0], {"name": "c", "emptyDir": {}}, claims[1]]});
        let mut trimmed: Pod = serde_json::from_value(json!({"spec": spec})).unwrap();
        pod(&mut trimmed);
        assert_eq!(json!(trimmed.spec), json!({"containers": [kept], "volumes": claims}));
    }
}
