//! Requests, probes and shutdown.

use crate::explain::check::cluster::Cluster;
use crate::explain::check::fixture::{App, NOTHING, check, lines};

const METRIC: &str = "HorizontalPodAutoscaler/spec/metrics";

fn by_container(name: &str) -> String {
    let target = "{type: Utilization, averageUtilization: 70}";
    format!("[{{type: ContainerResource, containerResource: {{name: cpu, container: {name}, target: {target}}}}}]")
}

fn with_sidecar(requests: &str) -> App {
    let sidecar = format!("{{name: mesh, image: mesh, restartPolicy: Always, resources: {{requests: {requests}}}}}");
    App::sound().with("pod/initContainers", &format!("[{sidecar}]"))
}

#[test]
fn missing_requests_are_named_with_the_class_that_results() {
    assert_eq!(
        App::sound().fixed(2).with("container/resources", "").found(),
        ["no-requests: container nginx requests no cpu or memory, and the pod's QoS class is BestEffort"]
    );
    assert_eq!(
        with_sidecar("{cpu: 5m}").found(),
        ["no-requests: sidecar mesh requests no memory, and the pod's QoS class is Burstable"]
    );
}

#[test]
fn requests_may_come_from_limits_the_pod_or_a_limit_range_and_init_containers_need_none() {
    let (bare, amounts) = (App::sound().with("container/resources", ""), "{cpu: 1, memory: 1Gi}");
    let range = |namespace| {
        let spec = format!("{{limits: [{{type: Container, defaultRequest: {amounts}}}]}}");
        format!("{{apiVersion: v1, kind: LimitRange, metadata: {{name: a, namespace: {namespace}}}, spec: {spec}}}")
    };
    assert_eq!(bare.clone().with("container/resources", &format!("{{limits: {amounts}}}")).found(), NOTHING);
    assert_eq!(bare.clone().with("pod/resources", &format!("{{requests: {amounts}}}")).found(), NOTHING);
    assert_eq!(bare.clone().with("LimitRange", &range("default")).found(), NOTHING);
    assert_eq!(bare.with("LimitRange", &range("other")).found().len(), 2);
    assert_eq!(App::sound().with("pod/initContainers", "[{name: once, image: a}]").found(), NOTHING);
}

#[test]
fn an_autoscaler_needs_every_request_that_it_divides_by() {
    let app = with_sidecar("{memory: 1Mi}");
    assert_eq!(
        app.found()[1],
        "autoscaler-without-request: it scales by cpu utilisation, but deployment/cart requests no cpu for sidecar mesh"
    );
    assert_eq!(
        App::sound().with(METRIC, &by_container("web")).found(),
        ["autoscaler-without-request: it scales by container web, which deployment/cart does not have"]
    );
    let old = "{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: a}, spec: {minReplicas: 2, \
               maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: cart}}}";
    assert!(app.with("HorizontalPodAutoscaler", old).found()[1].starts_with("autoscaler-without-request"));
}

#[test]
fn an_autoscaler_needs_no_request_for_other_containers_or_for_an_absolute_target() {
    let absolute = "[{type: Resource, resource: {name: cpu, target: {type: AverageValue, averageValue: 1}}}]";
    for metric in [absolute, &by_container("nginx")] {
        let found = with_sidecar("{memory: 1Mi}").with(METRIC, metric).found();
        assert!(matches!(found.as_slice(), [only] if only.starts_with("no-requests")), "{found:?}");
    }
}

#[test]
fn a_large_sidecar_dilutes_utilisation() {
    assert_eq!(
        with_sidecar("{cpu: 100m, memory: 1Mi}").found(),
        ["sidecar-dilutes-autoscaler: 50% of the cpu that deployment/cart requests is for mesh, so container nginx \
          can reach 140% before the target of 70% is met"]
    );
}

#[test]
fn a_small_sidecar_or_a_metric_of_one_container_is_not_diluted() {
    assert_eq!(with_sidecar("{cpu: 30m, memory: 1Gi}").found(), NOTHING);
    assert_eq!(with_sidecar("{cpu: 1, memory: 1Mi}").with(METRIC, &by_container("nginx")).found(), NOTHING);
}

fn impatient() -> App {
    App::sound().with("container/livenessProbe", "{httpGet: {port: 80}, timeoutSeconds: 3, periodSeconds: 5}")
}

#[test]
fn liveness_may_not_be_as_strict_as_readiness_however_the_port_is_named() {
    assert_eq!(
        impatient().found(),
        ["strict-liveness: if / on port 80 fails, container nginx is restarted after 15 s and not ready after 15 s"]
    );
}

#[test]
fn liveness_may_be_strict_about_another_endpoint() {
    assert_eq!(impatient().with("container/livenessProbe/httpGet/path", "/alive").found(), NOTHING);
    assert_eq!(impatient().with("container/livenessProbe/failureThreshold", "4").found(), NOTHING);
}

#[test]
fn a_long_delay_calls_for_a_startup_probe() {
    assert_eq!(
        App::sound().with("container/livenessProbe/initialDelaySeconds", "30").found(),
        ["long-initial-delay: the livenessProbe of container nginx waits 30 s, and there is no startupProbe"]
    );
}

#[test]
fn a_short_delay_or_one_after_a_startup_probe_is_fine() {
    let delayed = |seconds| App::sound().with("container/livenessProbe/initialDelaySeconds", seconds);
    assert_eq!(delayed("29").found(), NOTHING);
    assert_eq!(delayed("60").with("container/startupProbe", "{tcpSocket: {port: 80}}").found(), NOTHING);
}

#[test]
fn the_default_timeout_is_reported() {
    assert_eq!(
        App::sound().with("container/livenessProbe/timeoutSeconds", "").found(),
        ["default-probe-timeout: container nginx has the default 1 s to answer its livenessProbe"]
    );
}

#[test]
fn a_timeout_of_one_second_that_was_written_is_a_choice() {
    assert_eq!(App::sound().with("container/livenessProbe/timeoutSeconds", "1").found(), NOTHING);
}

fn exec_every(seconds: u32) -> App {
    App::sound().with(
        "container/readinessProbe",
        &format!("{{exec: {{command: [ok]}}, timeoutSeconds: 2, periodSeconds: {seconds}}}"),
    )
}

#[test]
fn a_frequent_exec_probe_is_reported() {
    assert_eq!(
        exec_every(9).found(),
        ["frequent-exec-probe: the readinessProbe of container nginx runs a command every 9 s"]
    );
}

#[test]
fn an_exec_probe_at_the_usual_pace_is_fine() {
    assert_eq!(exec_every(10).found(), NOTHING);
}

#[test]
fn the_container_that_a_service_targets_needs_the_wait() {
    let expected = ["no-pre-stop: container nginx is behind service/cart and has no preStop wait"];
    let hasty = App::sound().with("container/lifecycle", "");
    assert_eq!(hasty.found(), expected);
    assert_eq!(App::sound().with("container/lifecycle/preStop/sleep/seconds", "0").found(), expected);
    let other = "{name: log, image: a, resources: {requests: {cpu: 1m, memory: 1Mi}}, \
                 lifecycle: {preStop: {sleep: {seconds: 5}}}}";
    assert_eq!(hasty.with("pod/containers/1", other).found(), expected);
}

#[test]
fn no_wait_is_needed_where_no_proxy_sends_traffic() {
    let hasty = App::sound().with("container/lifecycle", "");
    for (path, value) in [
        ("spec/selector", "{app: other}"),
        ("spec/selector", ""),
        ("spec/clusterIP", "None"),
        ("metadata/namespace", "other"),
    ] {
        assert_eq!(hasty.clone().with(&format!("Service/{path}"), value).found(), NOTHING, "{path}");
    }
}

fn stopping_with(command: &str) -> App {
    App::sound().with("container/lifecycle/preStop", &format!("{{exec: {{command: {command}}}}}"))
}

#[test]
fn a_wait_can_use_up_the_grace_period() {
    let expected = ["pre-stop-uses-up-grace: container nginx waits 15 s before it stops, and the grace period is 15 s"];
    assert_eq!(App::sound().with("container/lifecycle/preStop/sleep/seconds", "15").found(), expected);
    assert_eq!(stopping_with("[/bin/sleep, 15s]").found(), expected);
    assert_eq!(stopping_with("[sh, -c, 'sleep 10; drain && sleep 5']").found(), expected);
}

#[test]
fn a_shorter_wait_or_an_unknown_one_does_not() {
    assert_eq!(stopping_with("[sleep, '14']").found(), NOTHING);
    assert_eq!(stopping_with("[sh, -c, 'sleep $WAIT']").found(), NOTHING);
}

#[test]
fn spot_nodes_cut_a_long_grace_period_short() {
    let text = App::sound().with("pod/terminationGracePeriodSeconds", "").text();
    assert_eq!(
        lines(&check(&text, Vec::new(), Cluster::default(), true)),
        ["grace-too-long-for-spot: its grace period is 30 s, the default"]
    );
}

#[test]
fn other_nodes_do_not() {
    assert_eq!(App::sound().with("pod/terminationGracePeriodSeconds", "600").found(), NOTHING);
}

fn running(script: &str) -> App {
    App::sound().with("container/command", "[/bin/bash, -ec]").with("container/args", &format!("[{script:?}]"))
}

#[test]
fn a_shell_that_stays_pid_1_is_reported() {
    for script in
        ["migrate && serve", "serve | tee log", "while :; do work; done", "cd /app\nserve\n", "echo 'exec'; serve"]
    {
        let expected = ["shell-as-pid-1: container nginx runs a script in bash, with neither exec nor trap"];
        assert_eq!(running(script).found(), expected, "{script}");
    }
}

#[test]
fn a_shell_that_makes_way_traps_or_is_not_pid_1_is_fine() {
    for script in [
        "serve --port $PORT",
        "migrate && exec serve",
        "trap stop TERM; serve & wait",
        "nginx -g 'daemon off;'",
        "# Go\nserve \\\n -v\n",
    ] {
        assert_eq!(running(script).found(), NOTHING, "{script}");
    }
    let app = running("migrate; serve");
    assert_eq!(app.clone().with("pod/shareProcessNamespace", "true").found(), NOTHING);
    assert_eq!(
        app.clone().with("container/lifecycle/preStop", "{exec: {command: [nginx, -s, quit]}}").found(),
        NOTHING
    );
    assert_eq!(app.as_kind("Job").found(), NOTHING);
}
