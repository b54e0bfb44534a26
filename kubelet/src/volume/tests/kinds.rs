use std::net::IpAddr;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{HostPathVolumeSource, Pod};

use crate::node::Machine;
use crate::start::{Downward, Source, SourceKind};
use crate::volume::keeper::memory_size;
use crate::volume::kind::{self, Kind};
use crate::volume::layout::{File, Payload};
use crate::volume::token::Token;
use crate::volume::watches::Seen;
use crate::volume::{host_path, projection};

/// A pod that mounts this volume, and not another that it has.
fn pod(volume: &str, more_spec: &str) -> (Pod, Kind) {
    let pod: Pod = serde_saphyr::from_str(&format!(
        r#"{{metadata: {{labels: {{b: "2", a: "1"}}, annotations: {{note: "\"é\"\n\x01"}}}}, spec: {{
        containers: [{{name: c, volumeMounts: [{{name: v, mountPath: /v}}], resources: {{limits: {{memory: 2Mi}}}}}}],
        volumes: [{{name: unused, emptyDir: {{}}}}, {{name: v, {volume}}}], {more_spec}}}}}"#
    ))
    .unwrap();
    let (_, kind) = kind::mounted(&pod).next().unwrap();
    (pod, kind)
}

/// Where the ConfigMap `here` holds `a: A` and `b: B`, and nothing else exists.
fn projected(volume: &str) -> Result<Payload, String> {
    projected_in(volume, "")
}

/// Every token is `T`.
fn projected_in(volume: &str, more_spec: &str) -> Result<Payload, String> {
    let (pod, Kind::Projected(volume)) = pod(volume, more_spec) else { panic!("{volume} is not projected") };
    let here = Source { kind: SourceKind::ConfigMap, name: "here".into() };
    let data = Arc::new([("a".into(), "A".into()), ("b".into(), "B".into())].into());
    let missing = projection::sources(&volume).map(|source| (source, Seen::Missing));
    let seen = missing.chain([(here, Seen::Present(data))]).collect();
    let (ip, machine) = (IpAddr::from([10, 0, 0, 1]), Machine::default());
    let tokens = projection::tokens(&volume).map(|wanted| (wanted, Token::Issued("T".into()))).collect();
    projection::project(&volume, &seen, &tokens, &Downward { pod: &pod, pod_ip: ip, node_ip: ip, machine: &machine })
}

#[test]
fn sources_become_files() {
    let downward = "downwardAPI: {items: [{path: l, fieldRef: {fieldPath: metadata.labels}}, \
        {path: n, fieldRef: {fieldPath: metadata.annotations}}, \
        {path: m, resourceFieldRef: {containerName: c, resource: limits.memory, divisor: 1Mi}}]}";
    for (volume, files) in [
        ("configMap: {name: here}", &[("a", "A", 0o644), ("b", "B", 0o644)][..]),
        (
            "configMap: {name: here, defaultMode: 256, items: [{key: a, path: x/y}, {key: a, path: z, mode: 448}]}",
            &[("x/y", "A", 0o400), ("z", "A", 0o700)],
        ),
        ("configMap: {name: here, optional: true, items: [{key: gone, path: g}]}", &[]),
        ("secret: {secretName: gone, optional: true}", &[]),
        (
            "projected: {sources: [{serviceAccountToken: {path: t}}, {configMap: {name: here, items: [{key: b, path: b}]}}]}",
            &[("t", "T", 0o644), ("b", "B", 0o644)],
        ),
        (downward, &[("l", "a=\"1\"\nb=\"2\"", 0o644), ("n", r#"note="\"é\"\n\x01""#, 0o644), ("m", "2", 0o644)]),
    ] {
        let mut expected = Payload::default();
        for &(path, text, mode) in files {
            expected.insert(path, File { contents: text.into(), mode, user: None }).unwrap();
        }
        assert_eq!(projected(volume), Ok(expected));
    }
}

#[test]
fn a_token_is_private_if_the_pod_says_who_reads_it() {
    let other = "initContainers: [{name: i, securityContext: {runAsUser: 6}}]";
    for (more_spec, mode, user) in [
        ("securityContext: {runAsUser: 5}".to_owned(), 0o600, Some(5)),
        ("securityContext: {fsGroup: 7}".to_owned(), 0o600, None),
        (format!("securityContext: {{runAsUser: 5}}, {other}"), 0o644, None),
        (other.to_owned(), 0o644, None),
    ] {
        let mut expected = Payload::default();
        expected.insert("t", File { contents: "T".into(), mode, user }).unwrap();
        assert_eq!(projected_in("projected: {sources: [{serviceAccountToken: {path: t}}]}", &more_spec), Ok(expected));
    }
}

#[test]
fn what_is_missing_is_named() {
    for (volume, message) in [
        ("secret: {secretName: here}", r#"secret "here" not found"#),
        ("configMap: {name: here, items: [{key: c, path: c}]}", "configmap references non-existent config key: c"),
        (
            "projected: {sources: [{configMap: {name: x}}, {secret: {name: z}}]}",
            r#"[configmap "x" not found, secret "z" not found]"#,
        ),
    ] {
        assert_eq!(projected(volume).unwrap_err(), message);
    }
}

#[test]
fn memory_is_sized_by_the_tightest_limit() {
    let sidecar = "initContainers: [{name: s, restartPolicy: Always, resources: {limits: {memory: 1Mi}}}]";
    for (limit, more_spec, mebibytes) in
        [("1Mi", "", 1), ("0", "", 2), ("1Gi", sidecar, 3), ("1Gi", "initContainers: [{name: unlimited}]", 100)]
    {
        let (pod, kind) = pod(&format!("emptyDir: {{medium: Memory, sizeLimit: '{limit}'}}"), more_spec);
        let Kind::EmptyDir(volume) = kind else { panic!("{kind:?}") };
        assert_eq!(memory_size(&pod, &volume, 100 << 20), mebibytes << 20);
    }
}

#[test]
fn a_host_path_must_be_what_its_type_says() {
    let folder = tempfile::tempdir().unwrap();
    for (name, type_, complaint) in [
        ("a/b", "Directory", Some("is not a directory")),
        ("a/b", "FileOrCreate", Some("cannot create")),
        ("a/b", "DirectoryOrCreate", None),
        ("a/b", "File", Some("is not a file")),
        ("a/f", "FileOrCreate", None),
        ("a/f", "", None),
        ("a/f", "DirectoryOrCreate", Some("is not a directory")),
        ("a/f", "Socket", Some("is not a socket file")),
        ("/dev/null", "CharDevice", None),
        ("/dev/null", "BlockDevice", Some("is not a block device")),
    ] {
        let path = folder.path().join(name).to_str().unwrap().to_owned();
        match (host_path::provide(&HostPathVolumeSource { path, type_: Some(type_.into()) }), complaint) {
            (Ok(()), None) => {}
            (Err(error), Some(complaint)) if error.to_string().contains(complaint) => {}
            (outcome, _) => panic!("{name} as {type_}: {outcome:?}"),
        }
    }
}
