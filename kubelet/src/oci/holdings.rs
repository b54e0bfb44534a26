//! What a node really holds, as the kernel tells it, so that a leak can be seen from outside the kubelet.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::cgroup::{self, Cgroup};
use super::container::ContainerDir;
use super::files::{self, if_present};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Holdings {
    /// The UIDs of the pods that have a folder. Those outlast a power cut.
    pub pods: Vec<String>,
    /// Those that have a live process.
    pub containers: Vec<HeldContainer>,
    pub mounts: Vec<Held<PathBuf>>,
    /// The groups beneath the node's own, by name, even empty ones.
    pub cgroups: Vec<Held<String>>,
    /// Those that the node routes to a pod's link.
    pub addresses: Vec<Held<Ipv4Addr>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HeldContainer {
    pub id: String,
    pub name: String,
    pub pod_uid: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Held<T> {
    pub item: T,
    /// None if no pod's folder accounts for it.
    pub pod_uid: Option<String>,
}

/// Looks at a node, whether or not its kubelet is running, and changes nothing. The calling thread
/// must be in the node's mount and network namespaces.
pub fn holdings(root_dir: &Path, cgroup_root: &Path) -> Result<Holdings> {
    let root_dir = if_present(root_dir.canonicalize())?.unwrap_or_else(|| root_dir.to_owned());
    let (pods_dir, inputs_dir) = (root_dir.join("oci/pods"), root_dir.join(crate::volume::PODS));
    // The kernel is asked first. A pod's folder is made before all else, so nothing new looks unaccounted for.
    let (groups, mounts, routes) = (groups(cgroup_root)?, mounts_under(&root_dir)?, pod_routes()?);
    let folders = [files::folders(&pods_dir)?, files::folders(&inputs_dir)?];
    let pods: BTreeSet<_> = folders.iter().flatten().map(|dir| name_of(dir)).collect();
    let mut recorded = BTreeMap::new();
    for pod in &pods {
        for dir in files::folders(&pods_dir.join(pod).join("containers"))? {
            if let Some(container) = ContainerDir(dir).ordered()? {
                let held = HeldContainer { id: container.id.clone(), name: container.name, pod_uid: pod.clone() };
                recorded.insert(container.id, held);
            }
        }
    }
    let pod_of_mount = |mount: &Path| {
        let inner = mount.strip_prefix(&pods_dir).or_else(|_| mount.strip_prefix(&inputs_dir)).ok()?;
        pods.get(inner.iter().next()?.to_str()?).cloned()
    };
    let pod_of_link = |link: &str| pods.iter().find(|pod| super::network::link_name(pod) == link).cloned();
    let pod_of_group = |name: &str| recorded.get(name).map(|it| &it.pod_uid).or(pods.get(name)).cloned();
    let populated = groups.iter().filter(|(_, populated)| **populated);
    Ok(Holdings {
        containers: populated.filter_map(|(id, _)| recorded.get(id).cloned()).collect(),
        mounts: mounts.into_iter().map(|item| Held { pod_uid: pod_of_mount(&item), item }).collect(),
        cgroups: groups.into_keys().map(|item| Held { pod_uid: pod_of_group(&item), item }).collect(),
        addresses: routes.into_iter().map(|(link, item)| Held { pod_uid: pod_of_link(&link), item }).collect(),
        pods: pods.into_iter().collect(),
    })
}

/// Each group's name, and whether a process is in it.
fn groups(cgroup_root: &Path) -> Result<BTreeMap<String, bool>> {
    let node = Cgroup::new(cgroup_root)?;
    let mut groups = BTreeMap::new();
    for hierarchy in cgroup::hierarchies() {
        for group in files::folders(&node.dir_in(hierarchy))? {
            // A group that cannot be read is being removed, and so is empty.
            let populated = fs::read(group.join("cgroup.procs")).is_ok_and(|members| !members.is_empty());
            *groups.entry(name_of(&group)).or_default() |= populated;
        }
    }
    Ok(groups)
}

fn mounts_under(dir: &Path) -> Result<BTreeSet<PathBuf>> {
    let table = fs::read("/proc/thread-self/mounts").context("cannot list the mounts")?;
    let table = String::from_utf8_lossy(&table);
    let points = table.lines().filter_map(|line| line.split(' ').nth(1)).map(unescape);
    Ok(points.filter(|point| point.starts_with(dir) && point != dir).collect())
}

fn unescape(mount_point: &str) -> PathBuf {
    mount_point.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", r"\").into()
}

/// Each pod's link, with the address at its far end.
fn pod_routes() -> Result<Vec<(String, Ipv4Addr)>> {
    let table = fs::read_to_string("/proc/thread-self/net/route").context("cannot list the routes")?;
    Ok(table.lines().filter_map(pod_route).collect())
}

fn pod_route(line: &str) -> Option<(String, Ipv4Addr)> {
    let mut columns = line.split('\t');
    let link = columns.next().filter(|link| link.starts_with("veth"))?;
    let destination = u32::from_str_radix(columns.next()?, 16).ok()?;
    Some((link.to_owned(), destination.to_ne_bytes().into()))
}

fn name_of(dir: &Path) -> String {
    dir.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
