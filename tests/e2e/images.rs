//! Images from an archive, and from a registry on the host's loopback.

use std::fs::{self, File};
use std::process::Command;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{self, Background, Coracle, fails, manifests, succeeds, test_image, until, until_text};

/// The login `ali:open`, as a registry keeps it and as a client sends it.
const HTPASSWD: &str = "ali:$2b$04$CoracleTestRegistrySaOLh6PBzAh08mKqLlT6loQC50VtBFz23a\n";
const LOGIN: &str = "Basic YWxpOm9wZW4=";

/// Debian's docker-registry.
struct Registry {
    address: String,
    _process: Background,
    _folder: TempDir,
}

impl Registry {
    fn start(htpasswd: Option<&str>) -> Self {
        let folder = TempDir::new().unwrap();
        let (config, log) = (folder.path().join("config.yml"), folder.path().join("log"));
        let storage = format!("{{filesystem: {{rootdirectory: {}}}}}", folder.path().display());
        let mut settings = format!(
            "version: 0.1\nlog: {{accesslog: {{disabled: true}}}}\nhttp: {{addr: '127.0.0.1:0'}}\nstorage: {storage}\n"
        );
        if let Some(logins) = htpasswd {
            let path = folder.path().join("htpasswd");
            fs::write(&path, logins).unwrap();
            settings += &format!("auth: {{htpasswd: {{realm: test, path: {}}}}}\n", path.display());
        }
        fs::write(&config, settings).unwrap();
        let process = Background::start(
            Command::new("docker-registry").arg("serve").arg(config).stderr(File::create(&log).unwrap()),
        );
        let listening =
            || Some(fs::read_to_string(&log).ok()?.split_once("listening on ")?.1.split_once('"')?.0.to_owned());
        Self { address: until(listening, Option::is_some).unwrap(), _process: process, _folder: folder }
    }

    /// Pushes one of the test images' layouts, and returns the digest of its manifest.
    async fn push(&self, layout: &str, repository: &str, tag: &str) -> reqwest::Result<String> {
        let layout = test_image(layout);
        let blob = |digest: &str| fs::read(layout.join("blobs").join(digest.replace(':', "/"))).unwrap();
        let index: Value = serde_json::from_slice(&fs::read(layout.join("index.json")).unwrap()).unwrap();
        let digest = index["manifests"][0]["digest"].as_str().unwrap();
        let manifest: Value = serde_json::from_slice(&blob(digest)).unwrap();

        let login = HeaderMap::from_iter([(AUTHORIZATION, HeaderValue::from_static(LOGIN))]);
        coracle_component::tls::install_crypto();
        let client = reqwest::Client::builder().no_proxy().default_headers(login).build()?;
        let base = format!("http://{}/v2/{repository}", self.address);
        for part in manifest["layers"].as_array().unwrap().iter().chain([&manifest["config"]]) {
            let digest = part["digest"].as_str().unwrap();
            let opened = client.post(format!("{base}/blobs/uploads/")).send().await?.error_for_status()?;
            let upload = client.put(opened.headers()["location"].to_str().unwrap()).query(&[("digest", digest)]);
            upload.body(blob(digest)).send().await?.error_for_status()?;
        }
        let tagging = client
            .put(format!("{base}/manifests/{tag}"))
            .header("content-type", manifest["mediaType"].as_str().unwrap());
        tagging.body(blob(digest)).send().await?.error_for_status()?;
        Ok(digest.to_owned())
    }
}

#[test]
#[ignore = "needs root"]
fn a_pod_waits_for_its_image_to_be_pushed_and_then_runs_it() {
    let registry = Registry::start(None);
    let (cluster, kubectl) =
        harness::start(coracle_testkit::Cluster::builder().runtime(coracle_testkit::Runtime::Oci).nodes(1));
    let image = format!("{}/team/tool:v1", registry.address);
    let mut pod = manifests::shell_pod("pulled", "Never", "echo pulled");
    pod["spec"]["containers"][0]["image"] = image.as_str().into();
    kubectl.apply(&pod);
    until_text(|| kubectl.field("pod pulled", ".status.containerStatuses[0].state.waiting.reason"), "ImagePull");

    let digest = harness::block_on(registry.push("busybox", "team/tool", "v1")).unwrap();
    kubectl.until_field("pod pulled", ".status.phase", "Succeeded");
    assert_eq!(kubectl.run("logs pulled"), "pulled\n");
    assert!(kubectl.field("pod pulled", ".status.containerStatuses[0].imageID").ends_with(&digest));
    assert!(succeeds(&mut Coracle::command_in(cluster.dir(), "image list")).contains(&image));
}

#[test]
#[ignore = "needs the test images"]
fn an_image_is_pulled_on_request() {
    let (registry, coracle) = (Registry::start(None), Coracle::new());
    coracle.up("--runtime simulated --nodes 0");
    let image = format!("{}/team/tool:v1", registry.address);
    assert!(coracle.refusal(&format!("image pull {image}")).contains("cannot pull"));
    harness::block_on(registry.push("busybox", "team/tool", "v1")).unwrap();
    assert_eq!(coracle.run(&format!("image pull {image}")), format!("Pulled {image}\n"));
    assert!(coracle.run("image list").contains(&image));
}

#[test]
#[ignore = "needs root"]
fn a_private_image_is_pulled_with_whichever_pull_secret_opens_the_registry() {
    let (registry, (_cluster, kubectl)) = (Registry::start(Some(HTPASSWD)), harness::with_containers(1));
    harness::block_on(registry.push("busybox", "team/tool", "v1")).unwrap();
    for password in ["barley", "open"] {
        let login = format!("--docker-server {} --docker-username ali --docker-password {password}", registry.address);
        kubectl.run(&format!("create secret docker-registry {password} {login}"));
    }
    let start = |name: &str, secrets: &[&str]| {
        let mut pod = manifests::shell_pod(name, "Never", "true");
        pod["spec"]["containers"][0]["image"] = format!("{}/team/tool:v1", registry.address).into();
        pod["spec"]["containers"][0]["imagePullPolicy"] = "Always".into();
        pod["spec"]["imagePullSecrets"] = secrets.iter().map(|name| json!({"name": name})).collect();
        kubectl.apply(&pod);
    };
    start("granted", &["barley", "absent", "open"]);
    kubectl.until_field("pod granted", ".status.phase", "Succeeded");
    until_text(|| kubectl.run("get events --field-selector reason=FailedToRetrieveImagePullSecret"), "(absent)");
    start("refused", &["barley"]);
    until_text(|| kubectl.field("pod refused", ".status.containerStatuses[0].state.waiting.message"), "access denied");
}

#[test]
#[ignore = "needs root"]
fn an_imported_archive_is_listed_and_kept() {
    let coracle = Coracle::new();
    coracle.up("--runtime oci --nodes 0");
    let imported = succeeds(coracle.command("image import").arg(test_image("nginx.tar")));
    assert_eq!(imported, "Imported docker.io/library/nginx:1.14.2\n");
    coracle.run("down");
    assert!(coracle.run("image list").contains("docker.io/library/nginx:1.14.2"));
}

#[test]
fn a_file_that_is_no_archive_fails_the_start_by_name() {
    let (coracle, file) = (Coracle::new(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, "not an archive").unwrap();
    let error = fails(coracle.command("up --detach --runtime simulated --image").arg(file.path()));
    assert!(error.contains(&format!("cannot import {}", file.path().display())), "{error}");
    assert!(coracle.refusal("status").contains("not running"));
}
