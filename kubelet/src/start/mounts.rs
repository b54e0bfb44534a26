//! Turns a container's `volumeMounts` into the runtime's mounts, and makes the paths that they need.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use k8s_openapi::api::core::v1::{Container, Pod, VolumeMount};

use super::env::Env;
use crate::runtime::Mount;
use crate::volume::sub_path::{self, Leaf};
use crate::volume::{Kind, Ready, VolumeFolder};

pub struct Planned {
    volume: String,
    is_the_hosts: bool,
    mount: Mount,
}

/// A mount of a kind of volume that Coracle does not provide is left out.
pub fn plan(
    pod: &Pod,
    container: &Container,
    folder: &VolumeFolder,
    ready: &Ready,
    env: &mut Env,
) -> Result<Vec<Planned>, String> {
    let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    let kinds: HashMap<_, _> = volumes.filter_map(|volume| Some((&volume.name, Kind::of(pod, volume)?))).collect();
    let mut planned = Vec::new();
    for asked in container.volume_mounts.iter().flatten() {
        let Some(kind) = kinds.get(&asked.name) else { continue };
        let (source, is_read_only) = match kind {
            Kind::HostPath(host) => (host.path.clone().into(), false),
            Kind::Claim(claim) => {
                let path = ready.get(&asked.name).cloned().flatten();
                (path.ok_or_else(|| format!("volume {:?} is not mounted", asked.name))?, claim.read_only)
            }
            _ => (folder.path(&asked.name), matches!(kind, Kind::Projected(_))),
        };
        let is_the_hosts = matches!(kind, Kind::HostPath(_) | Kind::Claim(_));
        let mount = Mount {
            source,
            sub_path: sub_path_of(asked, env)?,
            destination: asked.mount_path.clone(),
            read_only: asked.read_only == Some(true) || is_read_only,
            recursive_read_only: is_recursively_read_only(asked),
            // Nothing is ever mounted in the other kinds.
            private: is_the_hosts && asked.mount_propagation.as_ref().is_none_or(|it| it == "None"),
        };
        planned.push(Planned { volume: asked.name.clone(), is_the_hosts, mount });
    }
    Ok(planned)
}

pub fn is_recursively_read_only(mount: &VolumeMount) -> bool {
    matches!(mount.recursive_read_only.as_deref(), Some("Enabled" | "IfPossible"))
}

fn sub_path_of(mount: &VolumeMount, env: &mut Env) -> Result<Option<PathBuf>, String> {
    let text = match mount.sub_path_expr.as_deref().unwrap_or_default() {
        "" => mount.sub_path.clone().unwrap_or_default(),
        expression => env.expand_completely(expression)?,
    };
    let path = Path::new(&text);
    if path.is_absolute() {
        return Err(format!("error SubPath `{text}` must not be an absolute path"));
    }
    if path.components().any(|part| part == Component::ParentDir) {
        return Err(format!("unable to provision SubPath `{text}`: must not contain '..'"));
    }
    Ok((!text.is_empty()).then(|| path.components().collect()))
}

/// Makes missing subPaths, and the mount points that the runtime could not make. This blocks.
pub fn prepare(planned: Vec<Planned>, container: &str) -> Result<Vec<Mount>, String> {
    for Planned { volume, mount, .. } in &planned {
        let Some(path) = &mount.sub_path else { continue };
        let failed = |what: &str, error| {
            // The cause could tell the pod's owner what exists on the node, so it goes only to the log.
            let message = format!("failed to {what} for volumeMount {volume:?} of container {container:?}");
            tracing::warn!("{message}: {error}");
            message
        };
        sub_path::create(&mount.source, path, Leaf::Folder)
            .map_err(|error| failed("create subPath directory", error))?;
        sub_path::open(&mount.source, path).map_err(|error| failed("prepare subPath", error))?;
    }
    let by_destination: HashMap<_, _> = planned.iter().map(|it| (destination(&it.mount), it)).collect();
    for (path, inner) in &by_destination {
        let nearest = path.ancestors().skip(1).find_map(|above| {
            let outer = by_destination.get(above)?;
            Some((outer, path.strip_prefix(above).ok()?))
        });
        if let Some((outer, rest)) = nearest.filter(|(outer, _)| outer.mount.read_only && !outer.is_the_hosts) {
            create_mount_point(&outer.mount, rest, &inner.mount).map_err(|error| {
                format!("cannot create the mount point {} in volume {:?}: {error}", path.display(), outer.volume)
            })?;
        }
    }
    Ok(planned.into_iter().map(|it| it.mount).collect())
}

fn create_mount_point(outer: &Mount, rest: &Path, inner: &Mount) -> std::io::Result<()> {
    let sub_path = |mount: &Mount| mount.sub_path.clone().unwrap_or_default();
    let leaf = if inner.source.join(sub_path(inner)).is_dir() { Leaf::Folder } else { Leaf::File };
    sub_path::create(&outer.source, &sub_path(outer).join(rest), leaf)
}

pub fn destination(mount: &Mount) -> PathBuf {
    Path::new("/").join(&mount.destination)
}
