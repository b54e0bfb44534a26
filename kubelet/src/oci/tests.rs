//! What can be checked without privileges. Real containers need a shim, and so the whole program.

use std::fs::{self, File};
use std::path::Path;

use jiff::Timestamp;
use rustix::fs::{Mode, OFlags};
use rustix::thread::CapabilitySet;
use serde_json::{Value, json};

use super::addresses::Addresses;
use super::cgroup::Cgroup;
use super::container::{ContainerDir, Started};
use super::sandbox::{SandboxDir, SandboxRecord};
use super::spec::Inputs;
use super::{capabilities, files, stop_signal};
use crate::image::Defaults;
use crate::runtime::{Container, ContainerSpec, ExitReason, Mount, Security};

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

fn specification(container: &ContainerSpec, image: &Defaults) -> anyhow::Result<Value> {
    let (sandbox, sandbox_dir) = (&SandboxRecord::default(), &SandboxDir::new(Path::new("/pod")));
    let inputs = Inputs {
        container,
        image,
        sandbox,
        sandbox_dir,
        cgroup: &Cgroup::new(Path::new("node/id"))?,
        pid_namespace: None,
    };
    Ok(serde_json::to_value(inputs.build()?)?)
}

#[test]
fn a_command_replaces_both_the_entrypoint_and_its_arguments() {
    let image = Defaults { entrypoint: words("entry"), cmd: words("cmd"), ..Defaults::default() };
    for (command, args, expected) in [("", "", "entry cmd"), ("", "a", "entry a"), ("c", "", "c"), ("c", "a", "c a")] {
        let container = ContainerSpec { command: words(command), args: words(args), ..ContainerSpec::default() };
        assert_eq!(specification(&container, &image).unwrap()["process"]["args"], json!(words(expected)));
    }
    let error = specification(&ContainerSpec::default(), &Defaults::default()).unwrap_err();
    assert_eq!(error.to_string(), "no command specified");
}

#[test]
fn an_outer_volume_is_mounted_before_an_inner_one() {
    let volume = |destination: &str| Mount { source: "/v".into(), destination: destination.into(), ..Mount::default() };
    let container =
        ContainerSpec { command: words("c"), mounts: vec![volume("/a/b"), volume("a")], ..Default::default() };
    let spec = specification(&container, &Defaults::default()).unwrap();
    let last: Vec<_> = spec["mounts"].as_array().unwrap().iter().rev().take(2).map(|m| &m["destination"]).collect();
    assert_eq!(last, ["/a/b", "/a"]);
}

#[test]
fn capabilities_follow_the_security_context() {
    let grant = |add, drop| {
        let security = Security { add_capabilities: words(add), drop_capabilities: words(drop), ..Security::default() };
        capabilities::grant(&security, CapabilitySet::all() - CapabilitySet::SYS_RESOURCE)
    };
    assert_eq!(grant("", "").unwrap().len(), 14);
    assert_eq!(grant("net_admin SYS_RESOURCE", "ALL").unwrap(), ["CAP_NET_ADMIN"]);
    assert_eq!(grant("FLY", "").unwrap_err().to_string(), r#"unknown capability "FLY""#);
}

#[test]
fn stop_signals_are_read_by_name_or_number() {
    let numbers = ["", "SIGQUIT", "winch", "9", "SIGRTMIN+3"].map(|text| stop_signal::parse(text).unwrap());
    assert_eq!(numbers, [libc::SIGTERM, libc::SIGQUIT, libc::SIGWINCH, 9, libc::SIGRTMIN() + 3]);
    assert!(["SIG", "0", "-9", "RTMAX+1", "NOPE"].iter().all(|text| stop_signal::parse(text).is_err()));
}

#[test]
fn addresses_go_in_turn_and_skip_those_in_use() {
    let mut addresses = Addresses::resuming_after(Some([10, 0, 0, 4].into()));
    addresses.reserve([10, 0, 0, 2].into(), "old");
    addresses.set_range("10.0.0.0/29").unwrap();
    let first = addresses.assign("brief").unwrap();
    assert_eq!((first.address.octets(), first.gateway.octets()), ([10, 0, 0, 5], [10, 0, 0, 1]));
    addresses.release("brief");
    assert_eq!(["a", "b", "c", "d"].map(|pod| addresses.assign(pod).unwrap().address.octets()[3]), [6, 3, 4, 5]);
    assert_eq!(addresses.assign("e").unwrap_err().to_string(), "no IP addresses available in range 10.0.0.0/29");
}

#[test]
fn a_pod_range_must_be_ipv4_with_room_for_a_pod() {
    for range in ["", "10.0.0.0", "10.0.0.0/31", "10.0.0.0/0", "fd00::/64"] {
        assert!(Addresses::default().set_range(range).is_err(), "{range}");
    }
}

#[test]
fn the_cgroup_root_cannot_be_the_whole_machine() {
    assert!(["", "/", "/.", "a/..", "../a"].iter().all(|path| Cgroup::new(Path::new(path)).is_err()));
    assert_eq!(Cgroup::new(Path::new("a/b")).unwrap().absolute(), Path::new("/a/b"));
}

#[test]
fn a_tree_deeper_than_any_path_is_removed_without_following_links() {
    let dir = tempfile::tempdir().unwrap();
    let (top, kept) = (dir.path().join("top"), dir.path().join("kept/file"));
    fs::create_dir_all(&kept).unwrap();
    fs::create_dir(&top).unwrap();
    std::os::unix::fs::symlink("../kept", top.join("link")).unwrap();
    (0..2500).fold(File::open(&top).unwrap(), |parent, _| {
        rustix::fs::mkdirat(&parent, "d", Mode::RWXU).unwrap();
        rustix::fs::openat(&parent, "d", OFlags::CLOEXEC, Mode::empty()).unwrap().into()
    });
    files::remove_tree(&top).unwrap();
    assert!(!top.exists() && kept.exists());
    files::remove_tree(&top).unwrap();
}

#[test]
fn a_live_process_with_the_shims_id_is_the_shim_only_while_the_lock_is_held() {
    let temporary = tempfile::tempdir().unwrap();
    let dir = ContainerDir(temporary.path().to_owned());
    let container: Container = serde_json::from_value(json!({
        "id": "1", "pod_uid": "p", "name": "c", "attempt": 0, "sandbox_attempt": 0,
        "image": "", "image_name": "", "image_id": "", "started_at": Timestamp::UNIX_EPOCH,
    }))
    .unwrap();
    let shim_pid = rustix::process::getpid().as_raw_pid();
    dir.record_start(&Started { container, stop_signal: 0, shim_pid, init_pid: None }).unwrap();
    let lock = File::create(temporary.path().join("launch.json")).unwrap();

    lock.lock().unwrap();
    assert_eq!(dir.recover().unwrap().unwrap().exit, None);
    lock.unlock().unwrap();
    let exit = dir.recover().unwrap().unwrap().exit.unwrap();
    assert_eq!((exit.code, exit.reason), (255, ExitReason::Unknown));
    assert_eq!(dir.exit().unwrap(), exit, "the loss is recorded once");
}
