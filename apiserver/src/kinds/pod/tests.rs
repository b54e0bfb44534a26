use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Binding, Pod};
use serde_json::json;

use super::{bind, defaults};
use crate::kinds::Part;
use crate::kinds::tests::{Draft, NONE, yaml};

const POD: &str = "spec: {containers: [{name: main, image: nginx}]}";

fn with_spec(fields: &str) -> Draft {
    Draft::create("Pod", POD, &format!("spec: {{{fields}}}"))
}

fn with_container(fields: &str) -> Draft {
    with_spec(&format!("containers: [{{name: main, image: nginx, {fields}}}]"))
}

#[test]
fn only_a_moving_tag_is_always_pulled() {
    for image in ["nginx", "nginx:latest", "localhost:5000/a/b"] {
        assert_eq!(defaults::pull_policy(image), "Always", "{image}");
    }
    for image in ["nginx:1.16", "nginx@sha256:00", "localhost:5000/a:1", "Not Valid", ""] {
        assert_eq!(defaults::pull_policy(image), "IfNotPresent", "{image}");
    }
}

#[test]
fn requests_and_limits_decide_the_class() {
    for (resources, class) in [
        ("{}", "BestEffort"),
        ("{limits: {cpu: '1'}}", "Burstable"),
        ("{limits: {cpu: '1', memory: 1Gi}, requests: {cpu: 500m}}", "Burstable"),
        ("{limits: {cpu: '1', memory: 1Gi}}", "Guaranteed"),
    ] {
        assert_eq!(with_container(&format!("resources: {resources}")).at("/status/qosClass"), class, "{resources}");
    }
}

#[test]
fn mistakes_in_a_container_are_named() {
    for (fields, expected) in [
        ("ports: [{containerPort: 70000}]", "ports[0].containerPort Invalid"),
        ("ports: [{containerPort: 1, hostPort: 1}, {containerPort: 2, hostPort: 1}]", "ports[1].hostPort Duplicate"),
        ("env: [{name: a, valueFrom: {}}]", "env[0].valueFrom Invalid"),
        (
            "env: [{name: a, valueFrom: {fieldRef: {fieldPath: status.phase}}}]",
            "env[0].valueFrom.fieldRef.fieldPath NotSupported",
        ),
        ("volumeMounts: [{name: absent, mountPath: /a}]", "volumeMounts[0].name NotFound"),
        ("resources: {requests: {cpu: '2'}, limits: {cpu: '1'}}", "resources.requests Invalid"),
        ("resources: {requests: {example.com/gpu: '1'}}", "resources.limits Required"),
        ("readinessProbe: {}", "readinessProbe Required"),
        ("livenessProbe: {exec: {command: [a]}, tcpSocket: {port: 1}}", "livenessProbe.tcpSocket Forbidden"),
        ("lifecycle: {preStop: {sleep: {seconds: 31}}}", "lifecycle.preStop.sleep Invalid"),
        ("securityContext: {privileged: true, allowPrivilegeEscalation: false}", "securityContext Invalid"),
    ] {
        assert_eq!(with_container(fields).errors(), [format!("spec.containers[0].{expected}")], "{fields}");
    }
}

#[test]
fn mistakes_in_a_spec_are_named() {
    for (fields, expected) in [
        ("containers: []", "containers Required"),
        ("initContainers: [{name: main, image: a}]", "initContainers[0].name Duplicate"),
        ("dnsPolicy: None", "dnsConfig Required"),
        ("tolerations: [{key: a, tolerationSeconds: 1}]", "tolerations[0].effect Invalid"),
        ("volumes: [{name: a, emptyDir: {}, hostPath: {path: /}}]", "volumes[0].hostPath Forbidden"),
        (
            "volumes: [{name: a, configMap: {name: a, items: [{key: a, path: /a}]}}]",
            "volumes[0].configMap.items[0].path Invalid",
        ),
        ("volumes: [{name: a, nfs: {path: /}}]", "volumes[0].nfs.server Required"),
        (
            "topologySpreadConstraints: [{topologyKey: a, whenUnsatisfiable: DoNotSchedule}]",
            "topologySpreadConstraints[0].maxSkew Invalid",
        ),
        ("securityContext: {runAsUser: -1}", "securityContext.runAsUser Invalid"),
        ("nodeName: a, schedulingGates: [{name: a}]", "nodeName Forbidden"),
    ] {
        assert_eq!(with_spec(fields).errors(), [format!("spec.{expected}")], "{fields}");
    }
}

#[test]
fn an_update_may_change_little() {
    let pod = with_spec("activeDeadlineSeconds: 10, tolerations: [{key: a}]");
    let errors = |fields| pod.update(Part::Main, &format!("spec: {{{fields}}}")).1;
    assert_eq!(errors("containers: [{name: main, image: other}], activeDeadlineSeconds: 5"), NONE);
    assert_eq!(errors("tolerations: [{key: b}, {key: a}]"), NONE);
    assert_eq!(errors("tolerations: [{key: b}]"), ["spec.tolerations Forbidden"]);
    assert_eq!(errors("activeDeadlineSeconds: 11"), ["spec.activeDeadlineSeconds Invalid"]);
    assert_eq!(errors("nodeSelector: {a: b}"), ["spec Forbidden"]);

    let gated = with_spec("schedulingGates: [{name: a}]");
    assert_eq!(gated.update(Part::Main, "spec: {nodeSelector: {a: b}, schedulingGates: null}").1, NONE);
}

#[test]
fn ephemeral_containers_are_only_added_and_only_through_their_subresource() {
    let adding = |fields: &str| format!("spec: {{hostname: ignored, ephemeralContainers: [{{image: i, {fields}}}]}}");
    let pod = with_spec("");
    for (fields, error) in [
        ("name: main", "name Duplicate"),
        ("name: d, targetContainerName: d", "targetContainerName NotFound"),
        ("name: d, ports: [{containerPort: 80}]", "ports Forbidden"),
        ("name: d, resources: {limits: {cpu: '1'}}", "resources Forbidden"),
    ] {
        let errors = pod.update(Part::EphemeralContainers, &adding(fields)).1;
        assert_eq!(errors, [format!("spec.ephemeralContainers[0].{error}")]);
    }
    assert_eq!(pod.update(Part::Main, "spec: {ephemeralContainers: [{name: d, image: i}]}").1, ["spec Forbidden"]);

    let (debugged, errors) = pod.update(Part::EphemeralContainers, &adding("name: d, targetContainerName: main"));
    assert_eq!(errors, NONE);
    assert_eq!((debugged.at("/spec/hostname"), debugged.at("/metadata/generation")), (json!(null), json!(2)));
    assert_eq!(debugged.at("/spec/ephemeralContainers/0/imagePullPolicy"), "Always");
    for fields in ["name: d", "name: other"] {
        let errors = debugged.update(Part::EphemeralContainers, &adding(fields)).1;
        assert_eq!(errors, ["spec.ephemeralContainers Forbidden"]);
    }
}

#[test]
fn a_pod_is_bound_once_and_only_then_has_a_grace_period() {
    let Draft { kind, mut object } = with_spec("");
    assert_eq!(kind.strategy.grace_period(&*object, Some(5)), Some(0));

    let binding: Binding = serde_json::from_value(yaml("target: {name: node-1}")).unwrap();
    let pod: &mut Pod = object.downcast_mut().unwrap();
    assert_eq!(bind(pod, &binding, Timestamp::UNIX_EPOCH), Ok(()));
    assert_eq!(
        bind(pod, &binding, Timestamp::UNIX_EPOCH),
        Err("pod web is already assigned to node \"node-1\"".into())
    );
    assert_eq!([None, Some(5)].map(|asked| kind.strategy.grace_period(&*object, asked)), [Some(30), Some(5)]);
}

#[test]
fn a_row_sums_up_the_containers() {
    let running = "{name: main, ready: true, state: {running: {}}}";
    let crashing = "{name: main, restartCount: 2, state: {waiting: {reason: CrashLoopBackOff}}, \
                    lastState: {terminated: {finishedAt: '1970-01-01T00:01:00Z'}}}";
    let completed = "{name: other, state: {terminated: {reason: Completed}}}";
    for (status, expected) in [
        ("phase: Pending".into(), ["0/1", "Pending", "0"]),
        ("phase: Failed, reason: Evicted".into(), ["0/1", "Evicted", "0"]),
        (format!("phase: Running, containerStatuses: [{running}]"), ["1/1", "Running", "0"]),
        (format!("containerStatuses: [{crashing}]"), ["0/1", "CrashLoopBackOff", "2 (30s ago)"]),
        (format!("containerStatuses: [{completed}, {running}]"), ["1/1", "NotReady", "0"]),
        (format!("initContainerStatuses: [{running}]"), ["0/1", "Init:0/1", "0"]),
        (format!("initContainerStatuses: [{crashing}]"), ["0/1", "Init:CrashLoopBackOff", "2 (30s ago)"]),
    ] {
        let pod =
            Draft::decode("Pod", POD, &format!("{{spec: {{initContainers: [{{name: a}}]}}, status: {{{status}}}}}"));
        assert_eq!(json!(pod.cells()[1..4]), json!(expected), "{status}");
    }
    assert_eq!(
        Draft::create("Pod", POD, "metadata: {deletionTimestamp: '2020-01-01T00:00:00Z'}").cells()[2],
        "Terminating"
    );
}

#[test]
fn only_what_the_user_set_is_warned_of() {
    let warnings = |pod: Draft| pod.kind.strategy.warnings(&*pod.object, None);
    assert_eq!(warnings(with_spec("")), NONE);
    assert_eq!(
        warnings(with_spec("schedulingGroup: {podGroupName: a}")),
        ["spec.schedulingGroup: Coracle stores this field but does not act on it"]
    );
}

#[test]
fn windows_options_and_label_keys_are_validated() {
    let spread = "{metadata: {labels: {a: b}}, spec: {topologySpreadConstraints: [{maxSkew: 1, topologyKey: z, \
        whenUnsatisfiable: DoNotSchedule, matchLabelKeys: [a], labelSelector: {matchLabels: {a: b}}}]}}";
    let cases = [
        ("spec: {securityContext: {windowsOptions: {hostProcess: true}}}", "spec.hostNetwork Invalid"),
        (
            "spec: {securityContext: {windowsOptions: {runAsUserName: 'a@b'}}}",
            "spec.securityContext.windowsOptions.runAsUserName Invalid",
        ),
        (spread, "spec.topologySpreadConstraints[0][0] Invalid"),
    ];
    crate::kinds::tests::assert_mistakes("Pod", "spec: {containers: [{name: a, image: b}]}", &cases);
}
