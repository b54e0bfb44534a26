//! Rollouts, Jobs, CronJobs and autoscalers.

use super::*;

const WEB: &str = "deployment/web";
/// web-a is the one pod of a second revision.
const ROLLING: &str = "
deployment/web: {status: {updatedReplicas: 1}}
replicaset/web-2: {owner: deployment/web, metadata: {labels: {app: web}, annotations: {deployment.kubernetes.io/revision: '2'}}}
pod/web-a: {owner: replicaset/web-2}";
const LATE: &str = "cronjob/hourly: {status: {lastScheduleTime: T-5400}}";
const FAILED: &str = "
job/hourly-1: {status: {conditions: [{type: Failed, status: 'True', reason: BackoffLimitExceeded}]}}
pod/hourly-a: {status: {phase: Failed, conditions: [], containerStatuses: [{state: {running: ~, terminated: {exitCode: 3}}}]}}";

fn refused(message: &str) -> String {
    format!(
        "{{pod/web-a: ~, pod/web-b: ~, replicaset/web-1: {{status: {{conditions: [{{type: ReplicaFailure, message: {message:?}}}]}}}}}}"
    )
}

#[test]
fn a_stalled_rollout_leads_to_its_new_pods_and_offers_the_way_back() {
    fires(WEB, &[ROLLING, NO_IMAGE], "RolloutStalled(ImageUnavailable)", &["1 of 2 pods updated", "--to-revision 1"]);
    fires(WEB, &[ROLLING], "RolloutInProgress", &[]);
    let surged = "deployment/web: {status: {replicas: 3, updatedReplicas: 2}}";
    fires(WEB, &[ROLLING, surged], "RolloutInProgress", &["with old pods still there beside the new"]);
    let overdue = "deployment/web: {status: {conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]}}";
    fires(WEB, &[ROLLING, overdue], "RolloutStalled", &["is stuck", "over 600s"]);
    fires(WEB, &[NO_IMAGE], "ReplicasUnavailable(ImageUnavailable)", &["1 of 2 pods is Ready"]);
    fires("replicaset/web-1", &[NO_IMAGE], "ReplicasUnavailable(ImageUnavailable)", &[]);
}

#[test]
fn a_new_pod_that_is_warming_up_stalls_nothing() {
    let probed = "pod/web-a: {spec: {containers: [{readinessProbe: {tcpSocket: {port: 80}}}]}}";
    let aged = |seconds| format!("pod/web-a: {{metadata: {{creationTimestamp: T-{seconds}}}}}");
    fires(WEB, &[ROLLING, UNREADY, probed, &aged(59)], "RolloutInProgress(ReadinessProbeFailing)", &["under way"]);
    fires(WEB, &[ROLLING, UNREADY, probed, &aged(60)], "RolloutStalled(ReadinessProbeFailing)", &["is stuck"]);
    fires(WEB, &[ROLLING, NO_IMAGE, &aged(1)], "RolloutStalled(ImageUnavailable)", &[]);
    let creating = NO_IMAGE.replace("web-a", "hourly-a").replace("ImagePullBackOff", "ContainerCreating");
    fires("job/hourly-1", &[&creating], "JobStalled(Starting)", &["its pods are still starting"]);
}

#[test]
fn a_pause_matters_only_when_there_is_something_to_roll_out() {
    let paused = "deployment/web: {spec: {paused: true}}";
    fires(WEB, &[paused, ROLLING], "RolloutPaused", &["kubectl rollout resume deployment/web -n default"]);
    silent(WEB, &[paused], "It is paused");
}

#[test]
fn pods_that_have_been_replaced_are_no_trouble() {
    let old = "pod/web-c: {owner: replicaset/web-1, metadata: {labels: {app: web}}, status: {phase: Failed, reason: Evicted}}";
    silent(WEB, &[old], "2 of 2 pods are Ready");
    silent(WEB, &["pod/stranger: {metadata: {labels: {app: web}}, status: {phase: Pending}}"], "2 of 2");
}

#[test]
fn a_quota_is_raised_by_what_the_missing_pods_need() {
    let quota = refused(
        "forbidden: exceeded quota: team, requested: memory=1Gi,pods=1, used: memory=3Gi,pods=3, limited: memory=3Gi,pods=3",
    );
    let fix = r#"resourcequota/team -n default --type merge -p '{"spec":{"hard":{"memory":"5Gi","pods":"5"}}}'"#;
    fires(WEB, &[&quota], "ReplicasUnavailable(QuotaExceeded)", &["3Gi of 3Gi is used", fix]);
}

#[test]
fn admission_that_refuses_pods_is_followed() {
    fires(WEB, &[&refused("violates PodSecurity")], "ReplicasUnavailable(CreationRefused)", &["violates PodSecurity"]);
    let account = refused(r#"serviceaccount "app" not found"#);
    fires(WEB, &[&account], "ReplicasUnavailable(CreationRefused(NotFound))", &["create serviceaccount app"]);
    let hook = "validatingwebhookconfiguration/guard: {webhooks: [{name: a.b.c, clientConfig: {service: {namespace: default, name: guard}}}]}";
    let codes = "ReplicasUnavailable(CreationRefused(WebhookUnavailable(NotFound)))";
    fires(WEB, &[&refused(r#"failed calling webhook "a.b.c": refused"#), hook], codes, &["service/guard"]);
    let event = "event/e: {about: statefulset/db, reason: FailedCreate, message: denied}";
    fires("statefulset/db", &[event, "pod/db-0: ~"], "ReplicasUnavailable(CreationRefused)", &["denied", "has none"]);
    silent("statefulset/db", &[event], "Its pod is Ready");
}

#[test]
fn a_dead_controller_manager_shows_once_there_is_work_for_it() {
    silent(WEB, &[NO_CONTROLLERS], "2 of 2");
    fires(WEB, &[NO_CONTROLLERS, "pod/web-a: ~"], "ReplicasUnavailable(ControllerManagerDown)", &["1 of 2"]);
    fires(
        WEB,
        &[NO_CONTROLLERS, "deployment/web: {metadata: {generation: 2}}"],
        "NotObserved(ControllerManagerDown)",
        &[],
    );
}

#[test]
fn a_stateful_set_is_held_by_its_strategy_or_a_broken_pod() {
    let (set, changed) = ("statefulset/db", "statefulset/db: {status: {updatedReplicas: 0, updateRevision: two}}");
    let partition = "statefulset/db: {spec: {updateStrategy: {rollingUpdate: {partition: 1}}}}";
    fires(set, &[changed, partition], "RolloutHeld", &[r#"{"partition":0}"#]);
    silent(set, &[partition], "Its pod is Ready");
    fires(set, &[changed, "statefulset/db: {spec: {updateStrategy: {type: OnDelete}}}"], "RolloutHeld", &["OnDelete"]);
    fires(
        set,
        &[changed, &NO_IMAGE.replace("web-a", "db-0")],
        "RolloutStalled(ImageUnavailable)",
        &["delete pod/db-0"],
    );
}

#[test]
fn a_daemon_set_needs_nodes_and_ready_pods() {
    let (set, changed) = ("daemonset/agent", "daemonset/agent: {status: {updatedNumberScheduled: 0}}");
    fires(set, &["daemonset/agent: {status: {desiredNumberScheduled: 0}}"], "NoEligibleNodes", &[]);
    fires(
        set,
        &[changed, &NO_IMAGE.replace("web-a", "agent-a")],
        "RolloutStalled(ImageUnavailable)",
        &["image daemonset/agent"],
    );
    fires(set, &[changed, "daemonset/agent: {spec: {updateStrategy: {type: OnDelete}}}"], "RolloutHeld", &[]);
}

#[test]
fn a_job_fails_is_suspended_or_stalls() {
    let job = "job/hourly-1";
    fires(job, &[FAILED], "JobFailed(Exited)", &["backoffLimit of 6", "code 3", "--from cronjob/hourly"]);
    fires(job, &[FAILED, "job/hourly-1: {owner: ~}"], "JobFailed(Exited)", &["kubectl replace --force"]);
    fires(job, &["job/hourly-1: {spec: {suspend: true}}"], "Suspended", &[r#"{"suspend":false}"#]);
    fires(job, &["job/hourly-1: {spec: {parallelism: 0}}"], "Suspended", &["parallelism is 0"]);
    fires(job, &[&NO_IMAGE.replace("web-a", "hourly-a")], "JobStalled(ImageUnavailable)", &["image cronjob/hourly"]);
    silent(job, &[FAILED, "job/hourly-1: {status: {conditions: [{type: Complete}]}}"], "It succeeded");
}

#[test]
fn a_cron_job_says_why_it_did_not_fire() {
    let cron = "cronjob/hourly";
    let spec = |fields| format!("cronjob/hourly: {{spec: {{{fields}}}}}");
    silent(cron, &[], "It last fired 30m ago. The next run is at 2027-01-15T09:00:00Z, in 30m.");
    fires(cron, &[&spec("suspend: true")], "Suspended", &[]);
    fires(cron, &[&spec("schedule: 0 0 31 2 *")], "BadSchedule", &["never comes"]);
    fires(cron, &[&spec("timeZone: Mars/Olympus")], "BadSchedule", &["Mars/Olympus"]);
    fires(
        cron,
        &[LATE, &spec("concurrencyPolicy: Forbid")],
        "RunMissed",
        &["30m ago", "job/hourly-1 has not finished"],
    );
    fires(cron, &[LATE, &spec("startingDeadlineSeconds: 5")], "RunMissed", &["within 5s"]);
    fires(cron, &[LATE, NO_CONTROLLERS], "RunMissed(ControllerManagerDown)", &[]);
    fires(
        cron,
        &[LATE, "event/e: {about: cronjob/hourly, reason: FailedCreate}"],
        "RunMissed(CreationRefused)",
        &["its Jobs"],
    );
    fires(cron, &[FAILED], "RunFailing(JobFailed(Exited))", &[]);
    silent(cron, &[&spec("schedule: 30 * * * *")], "in 60m");
}

#[test]
fn an_autoscaler_says_why_it_does_nothing() {
    let scaler = "horizontalpodautoscaler/web";
    let says = |type_, holds, reason, message| {
        format!(
            "{scaler}: {{status: {{conditions: [{{type: {type_}, status: '{holds}', reason: {reason}, message: '{message}'}}]}}}}"
        )
    };
    let inactive = |reason, message| says("ScalingActive", "False", reason, message);
    silent(scaler, &[], "Its cpu is at 75%, for a target of 80%.");
    silent(scaler, &[&says("ScalingLimited", "True", "TooFewReplicas", "")], "its minReplicas");
    silent(scaler, &[&says("AbleToScale", "True", "ScaleDownStabilized", "")], "stabilization window");
    fires(
        scaler,
        &[&says("AbleToScale", "False", "FailedGetScale", ""), "deployment/web: ~"],
        "CannotScale(NotFound)",
        &[],
    );
    fires(scaler, &[&inactive("AmbiguousSelector", "")], "CannotScale", &["one autoscaler"]);
    fires(scaler, &[&inactive("ScalingDisabled", "")], "ScalingDisabled(ScaledToZero)", &["--replicas 1"]);
    let request = inactive("FailedGetResourceMetric", "missing request for cpu in container main of Pod web-a");
    fires(
        scaler,
        &[&request],
        "RequestMissing",
        &["set resources deployment/web -n default -c main --requests cpu=100m"],
    );
    fires(
        scaler,
        &[&inactive("FailedGetResourceMetric", "unable to fetch")],
        "MetricsUnavailable",
        &["metrics-server"],
    );
    let early = inactive("FailedGetResourceMetric", "did not receive metrics for targeted pods");
    fires(scaler, &[&early], "MetricsUnavailable", &["A new pod counts only once", "kubectl top pods -n default"]);
    fires(scaler, &[&says("ScalingLimited", "True", "TooManyReplicas", "")], "AtMaximum", &[r#""maxReplicas":4"#]);
    let limited = says("ScalingLimited", "True", "ScaleUpLimit", "");
    silent(scaler, &[&limited], "another step");
    fires(
        scaler,
        &[&limited, &format!("{scaler}: {{spec: {{behavior: {{scaleUp: {{selectPolicy: Disabled}}}}}}}}")],
        "ScalingDisabled",
        &[],
    );
    fires(scaler, &[NO_CONTROLLERS], "NotObserved(ControllerManagerDown)", &[]);
    fires(scaler, &[NO_IMAGE], "DependentsUnhealthy(ReplicasUnavailable(ImageUnavailable))", &[]);
}
