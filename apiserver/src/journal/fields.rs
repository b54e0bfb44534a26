//! Which fields matter to a story, and which values must not be in it.

const LAST_APPLIED: &str = "metadata.annotations[kubectl.kubernetes.io/last-applied-configuration]";

/// Fields that change with every write, and say nothing that the entry does not.
pub fn is_ignored(path: &str) -> bool {
    matches!(path, "metadata.resourceVersion" | "metadata.managedFields")
}

/// Whether a field only accompanies others. It is kept when nothing else changed, which is the mark of a heartbeat, or
/// of a controller that wakes itself with a timestamp.
pub fn is_minor(path: &str) -> bool {
    let last = path.rsplit('.').next().unwrap_or_default();
    let item = path.strip_prefix("status.").and_then(|path| path.split_once('['));
    let of_container = item.filter(|(list, _)| list.ends_with("ontainerStatuses"));
    match of_container.and_then(|(_, rest)| rest.split_once(']')?.1.strip_prefix('.')) {
        Some(field) => {
            !(matches!(field, "ready" | "restartCount")
                || field.starts_with("state.")
                || field.starts_with("lastState."))
                || matches!(last, "containerID" | "finishedAt")
                || field.ends_with("terminated.startedAt")
        }
        None => {
            matches!(path, LAST_APPLIED | "metadata.generation" | "spec.renewTime" | "status.startTime")
                || matches!(last, "lastTransitionTime" | "lastHeartbeatTime" | "lastProbeTime" | "lastUpdateTime")
                || matches!(last, "observedGeneration" | "timeAdded")
                || path.starts_with("status.hostIPs")
                || path.starts_with("status.podIPs")
        }
    }
}

/// Of a Secret only the values named here are kept: annotations, too, may hold its data or a token.
pub fn is_hidden(path: &str, is_secret: bool) -> bool {
    const OPEN: [&str; 5] =
        ["metadata.labels", "metadata.finalizers", "metadata.ownerReferences", "metadata.deletion", "immutable"];
    path == LAST_APPLIED || (is_secret && !OPEN.iter().any(|open| path.starts_with(open)))
}
