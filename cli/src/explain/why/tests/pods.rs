//! Pods that have a node, and are not Ready or keep restarting.

use super::*;

const POD: &str = "pod/web-a";
const LIVENESS: &str = "
pod/web-a: {spec: {containers: [{command: [/bin/sh], livenessProbe: {httpGet: {path: /live, port: 8080}}}]}}
event/kill: {about: pod/web-a, reason: Killing, message: 'Container main failed liveness probe, will be restarted', lastTimestamp: T-40}
event/probe: {about: pod/web-a, reason: Unhealthy, message: 'Liveness probe failed: connection refused'}";

fn waiting(reason: &str, message: &str) -> String {
    format!(
        "pod/web-a: {{status: {{containerStatuses: [{{state: {{waiting: {{reason: {reason}, message: {message:?}}}}}}}]}}}}"
    )
}

/// It has restarted three times, and has been running again for `seconds`.
fn restarted(code: i32, reason: &str, seconds: i32) -> String {
    let end = format!("{{exitCode: {code}, reason: {reason}, startedAt: T-{}, finishedAt: T-{seconds}}}", seconds + 50);
    let states = format!("state: {{running: {{startedAt: T-{seconds}}}}}, lastState: {{terminated: {end}}}");
    format!("pod/web-a: {{status: {{containerStatuses: [{{restartCount: 3, {states}}}]}}}}")
}

#[test]
fn an_image_that_cannot_be_pulled_is_corrected_in_the_workload() {
    let event = "event/e: {about: pod/web-a, reason: Failed, message: 'Failed to pull image: access denied'}";
    let fix = r#"kubectl set image deployment/web -n default main="${NEW_IMAGE:?}""#;
    fires(POD, &[NO_IMAGE, event], "ImageUnavailable", &["app:1", "access denied", "imagePullSecrets", fix]);
}

#[test]
fn missing_configuration_is_named() {
    let variable =
        "pod/web-a: {spec: {containers: [{env: [{name: A, valueFrom: {configMapKeyRef: {name: setings, key: a}}}]}]}}";
    let absent = waiting("CreateContainerConfigError", r#"configmap "setings" not found"#);
    let fix = r#"kubectl create configmap setings -n default --from-literal a="${VALUE:?}""#;
    fires(POD, &[NO_IMAGE, variable, &absent], "ConfigMissing(NotFound)", &["There is a configmap/settings", fix]);
    fires(POD, &[NO_IMAGE, &absent, "configmap/setings: {}"], "ConfigMissing(Starting)", &["It exists now"]);
    let key = waiting("CreateContainerConfigError", "couldn't find key token in Secret default/login");
    fires(
        POD,
        &[NO_IMAGE, &key],
        "ConfigMissing(KeyMissing)",
        &["secret/login", r#"'{"stringData":{"token":"'"${VALUE:?}"'"}}'"#],
    );
    let root = waiting("CreateContainerConfigError", "container has runAsNonRoot and image will run as root");
    fires(POD, &[NO_IMAGE, &root], "CannotStart", &["runAsNonRoot"]);
}

#[test]
fn a_failed_mount_counts_only_until_the_kubelet_gets_further() {
    let creating = waiting("ContainerCreating", "");
    let mount = r#"event/a: {about: pod/web-a, reason: FailedMount, message: 'SetUp failed for volume "v" : secret "tls" not found'}"#;
    fires(POD, &[NO_IMAGE, &creating, mount], "MountFailed(NotFound)", &["kubectl create secret generic tls"]);
    let pulling = "event/b: {about: pod/web-a, reason: Pulling, message: Pulling image, lastTimestamp: T-1}";
    fires(POD, &[NO_IMAGE, &creating, mount, pulling], "Starting", &["Pulling image"]);
    let network = "event/a: {about: pod/web-a, reason: FailedCreatePodSandBox, message: no addresses left}";
    fires(POD, &[NO_IMAGE, &creating, network], "CannotStart", &["no addresses left"]);
}

#[test]
fn an_init_container_holds_up_the_others_until_it_has_succeeded() {
    let init = |state| {
        format!(
            "pod/web-a: {{spec: {{initContainers: [{{name: setup}}]}}, status: {{initContainerStatuses: [{{name: setup, state: {state}}}]}}}}"
        )
    };
    fires(POD, &[NO_IMAGE, &init("{running: {startedAt: T-300}}")], "InitRunning", &["running for 5m", "-c setup"]);
    fires(
        POD,
        &[NO_IMAGE, &init("{terminated: {exitCode: 2}}")],
        "Exited",
        &["Init container setup exits with code 2"],
    );
    silent(POD, &[&init("{terminated: {exitCode: 0}}")], "running on n1, and Ready");
}

#[test]
fn a_failing_probe_is_shown_with_its_answer() {
    let probe = "pod/web-a: {spec: {containers: [{readinessProbe: {httpGet: {path: /ready, port: http}}}]}}";
    let event =
        "event/e: {about: pod/web-a, reason: Unhealthy, message: 'Readiness probe failed: context deadline exceeded'}";
    fires(
        POD,
        &[UNREADY, probe, event],
        "ReadinessProbeFailing",
        &["GET /ready on port http", r#""timeoutSeconds":5"#],
    );
    silent(POD, &[probe, event], "Ready");
    let delay = "pod/web-a: {spec: {containers: [{readinessProbe: {initialDelaySeconds: 1000}}]}}";
    fires(POD, &[UNREADY, probe, delay], "Starting", &["initialDelaySeconds is 1000"]);
    let startup = "pod/web-a: {spec: {containers: [{startupProbe: {exec: {command: [test, -e, /up]}}}]}, status: {containerStatuses: [{started: false}]}}";
    fires(POD, &[UNREADY, probe, startup], "StartupProbeFailing", &["run test -e /up", r#""failureThreshold":12"#]);
}

#[test]
fn a_readiness_gate_counts_until_it_is_true() {
    let gate = "pod/web-a: {spec: {readinessGates: [{conditionType: lb}]}}";
    fires(POD, &[UNREADY, gate], "ReadinessGateClosed", &["No controller has set", "--subresource status"]);
    silent(POD, &[gate, "pod/web-a: {status: {conditions: [{}, {type: lb, status: 'True'}]}}"], "Ready");
    fires(POD, &[UNREADY], "NotReady", &[]);
}

#[test]
fn an_exit_comes_with_the_end_of_the_log_until_the_container_has_settled() {
    let mut world = World::healthy().with(&[&restarted(127, "Error", 99)]);
    world.logs.insert("main", "starting\nsh: serve: not found\n");
    let fragments = ["command was not found", "restarted 3 times", "log: sh: serve: not found", "-c main --previous"];
    expect(&world, POD, "Exited", &fragments);
    silent(POD, &[&restarted(127, "Error", 100)], "has restarted 3 times, last 100s ago, when it exited with code 127");
    fires(POD, &[&restarted(0, "Completed", 1)], "Exited", &["restartPolicy is Always"]);
    fires(POD, &[&restarted(128, "StartError", 1)], "CannotStart", &["cannot run its command"]);
    fires(POD, &[&restarted(1, "Error", 900), NO_IMAGE, &waiting("CrashLoopBackOff", "")], "Exited", &["code 1."]);
}

#[test]
fn running_out_of_memory_is_told_from_another_kill() {
    let limit = "pod/web-a: {spec: {containers: [{resources: {limits: {memory: 64Mi}}}]}}";
    fires(
        POD,
        &[&restarted(137, "OOMKilled", 5), limit, LIVENESS],
        "OutOfMemory",
        &["limit of 64Mi", r#""memory":"128Mi""#],
    );
    fires(POD, &[&restarted(137, "OOMKilled", 5)], "OutOfMemory", &["its node ran out"]);
    fires(POD, &[&restarted(137, "Error", 5), limit], "Exited", &["something sent it KILL"]);
}

#[test]
fn a_probe_that_kills_is_named_and_so_is_an_ignored_term() {
    fires(POD, &[&restarted(143, "Error", 5), LIVENESS], "KilledByProbe", &["GET /live", "refused", "startupProbe"]);
    let killed = restarted(137, "Error", 5);
    fires(POD, &[&killed, LIVENESS], "KilledByProbe TermIgnored", &["TERM for the whole 30s", "`exec`"]);
    fires(POD, &[&killed, LIVENESS, "pod/web-a: {spec: {terminationGracePeriodSeconds: 0}}"], "KilledByProbe", &[]);
    let hook = "pod/web-a: {spec: {containers: [{lifecycle: {preStop: {}}}]}}";
    fires(POD, &[&killed, LIVENESS, hook], "KilledByProbe TermIgnored", &["preStop hook included"]);
}

#[test]
fn a_container_that_has_settled_still_says_why_it_last_restarted() {
    let (killed, then) = (restarted(137, "Error", 200), "event/kill: {lastTimestamp: T-230}");
    silent(POD, &[&killed, LIVENESS, then], "it failed its liveness probe, did not stop within its 30s grace period");
    silent(POD, &[&restarted(143, "Error", 200), LIVENESS, then], "when it failed its liveness probe.");
    silent(POD, &[&killed, LIVENESS, "event/kill: {lastTimestamp: T-600}"], "when it exited with code 137");
    silent(POD, &[&restarted(137, "OOMKilled", 200), LIVENESS, then], "when it ran out of memory.");
}

#[test]
fn without_its_event_a_probe_is_only_suspected() {
    let hint = "A failed probe would end it this way";
    fires(POD, &[&restarted(137, "Error", 5), LIVENESS, "event/kill: ~"], "Exited", &[hint]);
    let unprobed = World::healthy().with(&[&restarted(137, "Error", 5)]);
    assert!(!printed(&unprobed.why(POD).unwrap()).contains(hint));
}

#[test]
fn a_probe_is_not_blamed_for_a_later_crash_or_another_containers() {
    fires(POD, &[&restarted(1, "Error", 5), LIVENESS, "event/kill: {lastTimestamp: T-600}"], "Exited", &[]);
    let other = "event/kill: {involvedObject: {fieldPath: 'spec.containers{other}'}}";
    fires(POD, &[&restarted(143, "Error", 5), LIVENESS, other], "Exited", &[]);
}

#[test]
fn a_probe_that_ends_a_pod_for_good_is_told_by_its_timing() {
    let ended = "
pod/web-a: {status: {phase: Failed, containerStatuses: [{state: {running: ~, terminated: {exitCode: 143}}}]}}
event/kill: {message: Stopping container main, lastTimestamp: T-5}";
    fires(POD, &[LIVENESS, ended], "KilledByProbe", &["liveness"]);
    fires(POD, &[LIVENESS, ended, "event/probe: {lastTimestamp: T-60}"], "Exited", &[]);
}

#[test]
fn a_pod_that_has_ended_says_how() {
    let evicted = "pod/web-a: {status: {phase: Failed, reason: Evicted, message: low on memory}}";
    fires(POD, &[evicted], "PodFailed", &["evicted", "low on memory"]);
    silent(POD, &[UNREADY, "pod/web-a: {status: {phase: Succeeded}}"], "succeeded");
}

#[test]
fn a_pod_with_no_workload_is_made_again() {
    let bare = "pod/web-a: {owner: ~, spec: {containers: [{resources: {limits: {memory: 1Gi}}}]}}";
    let fragments = ["kubectl patch pod/web-a", "-o yaml | kubectl replace --force -f -", "deleted and made again"];
    fires(POD, &[&restarted(137, "OOMKilled", 5), bare], "OutOfMemory", &fragments);
}
