use std::net::IpAddr;
use std::sync::Arc;

use coracle_api::PodExt;
use k8s_openapi::api::core::v1::Pod;

use super::downward::Downward;
use super::inputs::{Kind, Source, Sources};
use super::{env, hosts, mounts, spec};
use crate::node::Machine;
use crate::pod::member::member;
use crate::runtime::{ContainerSpec, Image, Resources};
use crate::volume::VolumeFolder;

fn pod(spec: &str) -> Pod {
    let metadata = "{name: p, namespace: ns, uid: u, labels: {app: web}}";
    serde_saphyr::from_str(&format!("{{metadata: {metadata}, spec: {{{spec}}}, status: {{qosClass: Burstable}}}}"))
        .unwrap()
}

/// The spec of a container with these fields, where the ConfigMap `map` holds `key: value`.
fn resolved(fields: &str) -> Result<ContainerSpec, String> {
    let pod = pod(&format!("securityContext: {{runAsGroup: 7, fsGroup: 8}}, containers: [{{name: c, {fields}}}]"));
    let (machine, ip) = (Machine { cpus: 4, memory_bytes: 1 << 30, ..Machine::default() }, IpAddr::from([10, 0, 0, 1]));
    let map = Source { kind: Kind::ConfigMap, name: "map".into() };
    let sources = Sources::from([(map, Arc::new([("key".into(), "value".into())].into()))]);
    let env = env::resolve(
        &pod.containers()[0],
        Vec::new(),
        &sources,
        &Downward { pod: &pod, pod_ip: ip, node_ip: ip, machine: &machine },
    )?;
    let image = Image { name: String::new(), id: String::new(), size_bytes: 0, user: String::new() };
    spec::container(&pod, member(&pod, "c").unwrap(), &image, env, &machine)
}

#[test]
fn only_references_to_variables_that_are_set_are_expanded() {
    let args = "['$(A)$(A)', '$$(A)', '$$$(A)', '$(B)', '$A $', '$(A) $(A $$', '$()']";
    let spec = resolved(&format!("env: [{{name: A, value: x}}], args: {args}")).unwrap();
    assert_eq!(spec.args, ["xx", "$(A)", "$x", "$(B)", "$A $", "x $(A $", "$()"]);
}

#[test]
fn later_variables_replace_and_refer_to_earlier_ones() {
    let spec = resolved(
        r#"envFrom: [{prefix: p_, configMapRef: {name: map}}, {secretRef: {name: gone, optional: true}}], env: [
        {name: APP, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}},
        {name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1m}}},
        {name: NONE, valueFrom: {configMapKeyRef: {name: map, key: gone, optional: true}}},
        {name: p_key, value: "$(p_key)-$(APP)"}]"#,
    );
    let env: Vec<_> = spec.unwrap().env.iter().map(|(name, value)| format!("{name}={value}")).collect();
    assert_eq!(env, ["p_key=value-web", "APP=web", "CPU=4000"]);
}

#[test]
fn what_cannot_be_resolved_is_named() {
    let doubling = "{name: A, value: $(A)$(A)}, ".repeat(64);
    for (fields, message) in [
        ("envFrom: [{secretRef: {name: map}}]", "secret \"map\" not found"),
        (
            "env: [{name: A, valueFrom: {configMapKeyRef: {name: map, key: k}}}]",
            "couldn't find key k in ConfigMap ns/map",
        ),
        ("securityContext: {runAsNonRoot: true}", "container has runAsNonRoot and image will run as root"),
        (&format!("env: [{doubling}]"), "the environment and the command line expand to more than 8 MiB"),
    ] {
        let error = resolved(fields).unwrap_err();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn resources_become_cgroup_settings_and_security_contexts_merge() {
    let resources = "resources: {requests: {cpu: 500m, memory: 256Mi}, limits: {cpu: 1m, memory: 512Mi}}";
    let ContainerSpec { resources, security, .. } =
        resolved(&format!("{resources}, securityContext: {{runAsGroup: 9}}")).unwrap();
    let expected =
        Resources { cpu_shares: 512, cpu_quota: Some(1000), memory_limit_bytes: Some(512 << 20), oom_score_adj: 750 };
    assert_eq!(resources, expected);
    assert_eq!((security.user, security.group, security.supplemental_groups), (None, Some(9), vec![8]));
}

#[test]
fn the_hosts_file_names_the_pod_and_its_aliases() {
    let (folder, pod) =
        (tempfile::tempdir().unwrap(), pod("subdomain: s, hostAliases: [{ip: 10.9.9.9, hostnames: [a, b]}]"));
    let mount = hosts::provide(folder.path(), &pod, [10, 0, 0, 2].into(), "cluster.local").unwrap();
    let written = std::fs::read_to_string(mount.source).unwrap();
    assert!(written.contains("\n10.0.0.2\tp.s.ns.svc.cluster.local\tp\n") && written.ends_with("\n10.9.9.9\ta\tb\n"));
}

#[test]
fn the_full_name_is_the_host_name_on_request_if_the_kernel_can_hold_it() {
    let hostname = |fields: &str| spec::sandbox(&pod(fields), 0, "k8s.test").map(|spec| spec.hostname);
    assert_eq!(hostname("hostname: h, subdomain: s").unwrap(), "h");
    assert_eq!(hostname("setHostnameAsFQDN: true").unwrap(), "p");
    assert_eq!(hostname("subdomain: s, setHostnameAsFQDN: true").unwrap(), "p.s.ns.svc.k8s.test");
    let long = |length| format!("setHostnameAsFQDN: true, subdomain: {}", "s".repeat(length));
    assert_eq!(hostname(&long(46)).unwrap().len(), 64);
    assert!(hostname(&long(47)).unwrap_err().ends_with("(64 characters is the max, 65 characters requested)"));
    assert!(hostname(&(long(47) + ", hostNetwork: true")).is_ok());
}

#[test]
fn a_sub_path_expression_needs_all_its_values_and_must_stay_in_the_volume() {
    let folder = tempfile::tempdir().unwrap();
    let volumes = VolumeFolder::of_pod(folder.path());
    std::fs::create_dir_all(volumes.path("v")).unwrap();
    std::os::unix::fs::symlink("..", volumes.path("v").join("out")).unwrap();
    for (expression, value, expected) in [
        ("logs/$(A)/", "web", Ok("logs/web")),
        ("$(B)/$(A)", "", Err("missing value for A, B")),
        ("$(A)", "/etc", Err("error SubPath `/etc` must not be an absolute path")),
        ("a/$(A)", "../..", Err("unable to provision SubPath `a/../..`: must not contain '..'")),
        ("$(A)", "out", Err(r#"failed to prepare subPath for volumeMount "v" of container "c""#)),
    ] {
        let pod = pod(&format!(
            "volumes: [{{name: v, emptyDir: {{}}}}], containers: [{{name: c, env: [{{name: A, value: '{value}'}}], \
             volumeMounts: [{{name: v, mountPath: /v, subPathExpr: '{expression}'}}]}}]"
        ));
        let (container, ip) = (&pod.containers()[0], IpAddr::from([10, 0, 0, 1]));
        let downward = Downward { pod: &pod, pod_ip: ip, node_ip: ip, machine: &Machine::default() };
        let mut env = env::resolve(container, Vec::new(), &Sources::new(), &downward).unwrap();
        let mounts = mounts::plan(&pod, container, &volumes, &Default::default(), &mut env)
            .and_then(|it| mounts::prepare(it, "c"));
        let sub_path = mounts.map(|mut mounts| mounts.remove(0).sub_path.unwrap());
        assert_eq!(sub_path, expected.map(Into::into).map_err(str::to_owned));
    }
    assert!(volumes.path("v").join("logs/web").is_dir());
}
