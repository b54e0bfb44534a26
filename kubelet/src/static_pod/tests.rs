use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::{ObjectExt, PodExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Pod, PodStatus};
use proptest::prelude::*;

use super::folder::Folder;
use super::mirror::{Step, plan};
use super::{is_static_uid, manifest};
use crate::pod::report::Report;

fn text(name: &str, spec: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}}}\nspec: {{containers: [{{name: c, image: 'i:1'}}], {spec}}}\n"
    )
}

fn parse(bytes: impl AsRef<[u8]>) -> Result<Pod, String> {
    let parsed = manifest::parse(bytes.as_ref(), "web.yaml", "node-1", Timestamp::UNIX_EPOCH);
    parsed.map(|manifest| manifest.pod).map_err(|error| format!("{error:#}"))
}

#[test]
fn a_manifest_is_completed_as_a_pod_of_this_node() {
    let pod = parse(text("web", "nodeName: other")).unwrap();
    assert_eq!((pod.key().to_string().as_str(), pod.node_name()), ("default/web-node-1", Some("node-1")));
    assert!(pod.is_static() && is_static_uid(pod.uid()) && !is_static_uid("0c7a5b1e-3f4d-4a6b-9c8d-7e6f5a4b3c2d"));
    assert_eq!(pod.annotation("kubernetes.io/config.hash"), Some(pod.uid()));
    assert_eq!(pod.tolerations()[0].effect.as_deref(), Some("NoExecute"));
    assert_eq!(pod.spec.unwrap().restart_policy.as_deref(), Some("Always"));
}

#[test]
fn the_uid_follows_the_meaning_and_not_the_spelling() {
    let plain = text("web", "");
    let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{plain}").encode_utf16().flat_map(unit).collect();
    let exported = plain.replace("name: web", "name: web, uid: ../x, resourceVersion: '7'") + "status: {phase: Failed}";
    let texts = [format!("\u{feff}# Note\n---\n{plain}").replace('\n', "\r\n"), exported].map(String::into_bytes);
    for spelling in texts.into_iter().chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]) {
        assert_eq!(parse(spelling), parse(&plain));
    }
    assert_ne!(parse(text("web", "hostNetwork: true")).unwrap().uid(), parse(&plain).unwrap().uid());
}

#[test]
fn a_bad_manifest_is_refused_with_its_cause() {
    for (file, cause) in [
        (" \n".to_owned(), "the file is empty"),
        ("// Note\n{}".to_owned(), "reads as one string, not as fields"),
        ("a: [".to_owned(), "line 1"),
        (text("web", "").replace("Pod", "Deployment"), r#"not "v1" and "Deployment""#),
        (text("''", ""), "metadata.name: Required value"),
        (text("Web", ""), "metadata.name: Invalid value"),
        (text("web", "restartPolicy: Often"), "spec.restartPolicy: Unsupported value"),
        (text("web", "volumes: [{name: v, configMap: {name: m}}]"), "static pods may not reference configmaps"),
        (text("web", "serviceAccountName: a"), "static pods may not reference serviceaccounts"),
        (format!("{}---\n{}", text("a", ""), text("b", "")), "multiple"),
    ] {
        let error = parse(&file).unwrap_err();
        assert!(error.contains(cause), "{file}: {error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_manifest_gives_an_error_or_a_static_pod(at in 0..80_usize, junk in prop::collection::vec(any::<u8>(), 0..4)) {
        let mut bytes = text("web", "").into_bytes();
        bytes.splice(at..=at, junk);
        prop_assert!(parse(bytes).ok().is_none_or(|pod| pod.is_static() && pod.name().ends_with("-node-1")));
    }
}

fn names(folder: &Folder) -> Vec<String> {
    folder.wanted().into_keys().map(|key| key.name).collect()
}

#[test]
fn bad_files_are_named_and_hold_up_no_other() {
    let dir = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(dir.path().join(name), text).unwrap();
    write("a.yaml", &text("a", ""));
    write("a.yaml.bak", &text("a", "hostNetwork: true"));
    write(".hidden", &text("hidden", ""));
    write("huge", &" ".repeat(4 << 20));
    write("z", &text("z", ""));
    rustix::fs::mkfifoat(rustix::fs::CWD, dir.path().join("pipe"), rustix::fs::Mode::RUSR).unwrap();
    let mut folder = Folder::new(dir.path().to_owned(), "n");
    folder.read();
    let before = folder.wanted();
    assert_eq!(names(&folder), ["a-n", "z-n"]);
    assert!(before.values().all(|pod| pod.spec.as_ref().unwrap().host_network.is_none()));

    write("z", "");
    folder.read();
    assert_eq!(folder.wanted(), before);
    let expected = [
        "a.yaml.bak: default/a-n is already in",
        "huge: it is larger",
        "pipe: it is not a regular",
        "z: the file is empty",
    ];
    assert_eq!(folder.complaints.len(), expected.len(), "{:?}", folder.complaints);
    folder.complaints.iter().zip(expected).for_each(|(said, expected)| assert!(said.contains(expected), "{said}"));
}

#[tokio::test]
async fn every_kind_of_change_is_heard() {
    let dir = tempfile::tempdir().unwrap();
    let (path, outside) = (dir.path().join("later/manifests"), dir.path().join("outside"));
    let write = |path: &Path, name: &str| fs::write(path, text(name, "")).unwrap();
    let changes: [(&dyn Fn(), &[&str]); 7] = [
        (&|| fs::create_dir_all(&path).unwrap(), &[]),
        (&|| write(&path.join("a"), "a"), &["a-n"]),
        (&|| std::os::unix::fs::symlink(&outside, path.join("link")).unwrap(), &["a-n"]),
        (&|| write(&outside, "b"), &["a-n", "b-n"]),
        (&|| write(&outside, "c"), &["a-n", "c-n"]),
        (&|| fs::rename(path.join("a"), path.join(".a")).unwrap(), &["c-n"]),
        (&|| fs::rename(&path, dir.path().join("moved")).unwrap(), &[]),
    ];
    let mut folder = Folder::new(path.clone(), "n");
    let mut watcher = folder.read();
    for (change, expected) in changes {
        change();
        // Sooner than the fallback, which would hide a deaf watcher.
        tokio::time::timeout(Duration::from_secs(15), watcher.changed()).await.unwrap();
        watcher = folder.read();
        assert_eq!(names(&folder), expected);
    }
}

#[test]
fn a_mirror_that_cannot_show_the_pod_is_replaced() {
    let pod = Arc::new(parse(text("web", "")).unwrap());
    let status = PodStatus { phase: Some("Running".into()), ..PodStatus::default() };
    let report = Report { pod: pod.clone(), status, released: false, stops: Vec::new() };
    let mirror = |uid: &str, metadata: &str, status: &str| -> Pod {
        let annotations = format!("annotations: {{kubernetes.io/config.mirror: '{uid}'}}");
        serde_saphyr::from_str(&format!("{{metadata: {{{annotations}, {metadata}}}, status: {{{status}}}}}")).unwrap()
    };
    assert_eq!((plan(Some(&report), None), plan(None, None)), (Step::Create(&pod), Step::Rest));
    let deleted = "deletionTimestamp: '2020-01-01T00:00:00Z'";
    for stale in [mirror("older", "", ""), mirror(pod.uid(), deleted, ""), mirror(pod.uid(), "", "phase: Failed")] {
        assert_eq!(plan(Some(&report), Some(&stale)), Step::Delete(&stale));
    }
    let current = mirror(pod.uid(), "", "phase: Pending, conditions: [{type: gate, status: 'True'}]");
    assert_eq!(plan(None, Some(&current)), Step::Delete(&current));
    let shown = PodStatus { conditions: Some(current.conditions().to_vec()), ..report.status.clone() };
    assert_eq!(plan(Some(&report), Some(&current)), Step::Show(Box::new(shown)));
}
