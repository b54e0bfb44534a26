use k8s_openapi::api::core::v1::Pod;

use super::{Level, Modes, Standard, Subject};
use crate::kinds::tests::yaml;

const WILD: &str = r#"
metadata:
  annotations: {container.apparmor.security.beta.kubernetes.io/a: unconfined, seccomp.security.alpha.kubernetes.io/pod: x}
spec:
  hostPID: true
  hostUsers: false
  volumes: [{name: h, hostPath: {path: /}}, {name: f, nfs: {server: s, path: /}}, {name: e, emptyDir: {}}]
  securityContext:
    runAsUser: 0
    seLinuxOptions: {user: u}
    sysctls: [{name: kernel.msgmax, value: "1"}, {name: net.ipv4.tcp_rmem, value: "1"}]
  initContainers:
  - {name: i, ports: [{containerPort: 1, hostPort: 9}], securityContext: {windowsOptions: {hostProcess: true}}}
  containers:
  - name: a
    ports: [{containerPort: 1, hostPort: 80}]
    livenessProbe: {tcpSocket: {host: h, port: 1}}
    securityContext:
      privileged: true
      procMount: Unmasked
      capabilities: {add: [CHOWN, SYS_ADMIN], drop: [ALL]}
      seLinuxOptions: {type: spc_t}
      seccompProfile: {type: Unconfined}
"#;

fn violations(pod: &str, level: Level, minor: Option<u32>) -> Vec<String> {
    let pod: Pod = serde_json::from_value(yaml(pod)).unwrap();
    let found = Standard { level, minor }.violations(&Subject::of(&pod).unwrap());
    found.iter().map(|it| format!("{} ({})", it.reason, it.detail)).collect()
}

fn reasons(pod: &str, level: Level, minor: Option<u32>) -> String {
    Vec::from_iter(violations(pod, level, minor).iter().map(|it| it.split(" (").next().unwrap())).join(", ")
}

#[test]
fn every_baseline_check_names_its_offenders() {
    assert_eq!(violations(WILD, Level::Privileged, None), [""; 0]);
    assert_eq!(
        violations(WILD, Level::Baseline, Some(34)),
        [
            r#"forbidden AppArmor profile (annotation must not set AppArmor profile type to "container.apparmor.security.beta.kubernetes.io/a="unconfined"")"#,
            r#"non-default capabilities (container "a" must not include "SYS_ADMIN" in securityContext.capabilities.add)"#,
            r#"host namespaces (hostPID=true)"#,
            r#"hostPath volumes (volume "h")"#,
            r#"hostPort (containers "i", "a" use hostPorts 80, 9)"#,
            r#"probe or lifecycle host (container "a" uses probe or lifecycle host "h")"#,
            r#"privileged (container "a" must not set securityContext.privileged=true)"#,
            r#"procMount (container "a" must not set securityContext.procMount to "Unmasked")"#,
            r#"seLinuxOptions (pod and container "a" set forbidden securityContext.seLinuxOptions: type "spc_t"; user may not be set)"#,
            r#"seccompProfile (container "a" must not set securityContext.seccompProfile.type to "Unconfined")"#,
            r#"forbidden sysctls (kernel.msgmax)"#,
            r#"hostProcess (container "i" must not set securityContext.windowsOptions.hostProcess=true)"#,
        ]
    );
}

#[test]
fn the_restricted_level_replaces_some_checks_and_adds_others() {
    assert_eq!(
        violations(WILD, Level::Restricted, Some(34))[9..],
        [
            r#"allowPrivilegeEscalation != false (containers "i", "a" must set securityContext.allowPrivilegeEscalation=false)"#,
            r#"unrestricted capabilities (container "i" must set securityContext.capabilities.drop=["ALL"]; container "a" must not include "CHOWN", "SYS_ADMIN" in securityContext.capabilities.add)"#,
            r#"restricted volume types (volumes "h", "f" use restricted volume types "hostPath", "nfs")"#,
            r#"runAsNonRoot != true (pod or containers "i", "a" must set securityContext.runAsNonRoot=true)"#,
            r#"runAsUser=0 (pod must not set runAsUser=0)"#,
            r#"seccompProfile (container "a" must not set securityContext.seccompProfile.type to "Unconfined")"#,
        ]
    );
    let tame = "spec: {securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}, containers: \
                [{name: a, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}";
    assert_eq!(reasons(tame, Level::Restricted, None), "");
}

#[test]
fn a_version_chooses_the_checks() {
    let old = violations(WILD, Level::Baseline, Some(18)).join("\n");
    assert!(
        old.contains("forbidden annotation seccomp") && old.contains("tcp_rmem") && !old.contains("probe"),
        "{old}"
    );
    assert!(!reasons(WILD, Level::Baseline, None).contains("procMount"));
    assert!(reasons(WILD, Level::Restricted, None).ends_with("procMount, restricted volume types, seccompProfile"));
    let windows = "spec: {os: {name: windows}, containers: [{name: a}]}";
    assert_eq!(reasons(windows, Level::Restricted, None), "runAsNonRoot != true");
    assert_eq!(reasons(windows, Level::Restricted, Some(8)), "allowPrivilegeEscalation != false, runAsNonRoot != true");
}

#[test]
fn a_warning_follows_what_is_enforced_and_a_bad_level_is_the_strictest() {
    let read = |labels: &str| {
        let labels = yaml(labels);
        let (modes, errors) =
            Modes::read(|name| labels[name.trim_start_matches("pod-security.kubernetes.io/")].as_str());
        format!("{} {} {} {}", modes.enforce, modes.warn, modes.audit, errors.len())
    };
    assert_eq!(read("{enforce: baseline, enforce-version: v1.2}"), "baseline:v1.2 baseline:v1.2 privileged:latest 0");
    assert_eq!(
        read("{enforce: x, audit: x, warn-version: v1.02}"),
        "restricted:latest privileged:latest privileged:latest 3"
    );
}
