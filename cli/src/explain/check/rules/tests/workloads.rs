//! Budgets, spread, quotas and ownership.

use crate::explain::check::fixture::{App, NOTHING, found};

const BUDGET: &str = "PodDisruptionBudget/spec";
const SPREAD: &str = "pod/topologySpreadConstraints";

fn needing(available: &str) -> App {
    App::sound().with(&format!("{BUDGET}/maxUnavailable"), "").with(&format!("{BUDGET}/minAvailable"), available)
}

/// With a second Deployment of two pods.
fn with_twin(app: App, selector: &str, labels: &str) -> App {
    let twin = app.clone().fixed(2).with("Deployment/metadata/name", "twin");
    let twin = twin
        .with("Deployment/spec/selector/matchLabels", selector)
        .with("Deployment/spec/template/metadata/labels", labels);
    app.with("Twin", &twin.0["Deployment"].to_string())
}

#[test]
fn a_budget_can_block_every_drain() {
    let message = |app: App| app.found().concat().replace("budget-blocks-drain: ", "");
    assert_eq!(message(needing("2")), "minAvailable is 2, and deployment/cart runs 2 pods at the autoscaler's minimum");
    assert_eq!(message(needing("1").fixed(1)), "minAvailable is 1, and deployment/cart runs 1 pod");
    assert_eq!(message(needing("70%").fixed(3)), "minAvailable is 70%, and deployment/cart runs 3 pods");
    assert_eq!(message(needing("100%").with("Deployment", "")), "minAvailable is 100%, however many pods there are");
    let none = App::sound().with(&format!("{BUDGET}/maxUnavailable"), "0");
    assert_eq!(message(none), "maxUnavailable is 0, however many pods there are");
}

#[test]
fn a_budget_that_spares_a_pod_or_whose_pods_are_unknown_does_not() {
    assert_eq!(needing("66%").fixed(3).found(), NOTHING);
    assert_eq!(needing("2").fixed(0).found(), NOTHING);
    assert_eq!(needing("2").with("Deployment", "").found(), NOTHING);
    let both = needing("3").with(&format!("{BUDGET}/selector"), "{}");
    assert_eq!(with_twin(both, "{app: twin}", "{app: twin}").found(), NOTHING);
}

#[test]
fn a_budget_cannot_guard_a_single_replica() {
    assert_eq!(App::sound().fixed(1).found(), ["budget-guards-one-replica: deployment/cart runs 1 pod"]);
    assert_eq!(
        App::sound().with("HorizontalPodAutoscaler/spec/minReplicas", "").found(),
        ["budget-guards-one-replica: deployment/cart runs 1 pod at the autoscaler's minimum"]
    );
}

#[test]
fn a_single_replica_without_a_budget_promises_nothing() {
    assert_eq!(App::sound().fixed(1).with("PodDisruptionBudget", "").found(), NOTHING);
}

#[test]
fn the_policy_for_unhealthy_pods_should_be_set() {
    assert_eq!(
        App::sound().with(&format!("{BUDGET}/unhealthyPodEvictionPolicy"), "").found(),
        ["budget-without-unhealthy-policy: unhealthyPodEvictionPolicy is not set"]
    );
}

#[test]
fn either_policy_will_do() {
    assert_eq!(App::sound().with(&format!("{BUDGET}/unhealthyPodEvictionPolicy"), "IfHealthyBudget").found(), NOTHING);
}

fn with_second_budget(selector: &str) -> App {
    let second = App::sound().0["PodDisruptionBudget"].to_string();
    App::sound().with("Second", &second).with("Second/metadata/name", "second").with("Second/spec/selector", selector)
}

#[test]
fn two_budgets_may_not_cover_one_pod() {
    assert_eq!(
        with_second_budget("{}").found(),
        ["overlapping-budgets: poddisruptionbudget/cart covers the pods of deployment/cart too"]
    );
}

#[test]
fn two_budgets_may_cover_different_pods() {
    assert_eq!(with_second_budget("{matchLabels: {app: other}}").found(), NOTHING);
}

#[test]
fn replicas_should_be_spread() {
    let app = App::sound().with(SPREAD, "");
    assert_eq!(app.found(), ["no-spread: it runs up to 6 pods, and nothing keeps them apart"]);
    assert_eq!(
        app.fixed(3).as_kind("StatefulSet").found(),
        ["no-spread: it runs 3 pods, and nothing keeps them apart"]
    );
}

#[test]
fn spread_is_not_asked_of_one_pod_a_job_a_daemon_set_or_pods_that_shun_each_other() {
    let app = App::sound().with(SPREAD, "");
    for kind in ["Deployment", "Job", "DaemonSet"] {
        assert_eq!(app.as_kind(kind).found(), NOTHING, "{kind}");
    }
    let term = "{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: cart}}}";
    let affinity = format!("{{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}");
    assert_eq!(app.with("pod/affinity", &affinity).found(), NOTHING);
}

#[test]
fn spread_should_tell_revisions_apart() {
    assert_eq!(
        App::sound().with(&format!("{SPREAD}/0/matchLabelKeys"), "").found(),
        ["spread-without-match-label-keys: its spread over topology.kubernetes.io/zone has no matchLabelKeys"]
    );
}

#[test]
fn revisions_that_never_run_together_need_not_be_told_apart() {
    let app = App::sound().with(&format!("{SPREAD}/0/matchLabelKeys"), "").fixed(3);
    assert_eq!(app.as_kind("StatefulSet").found(), NOTHING);
    assert_eq!(app.with("Deployment/spec/strategy", "{type: Recreate}").found(), NOTHING);
}

#[test]
fn a_hard_spread_should_say_what_taints_mean() {
    assert_eq!(
        App::sound().with(&format!("{SPREAD}/0/nodeTaintsPolicy"), "").found(),
        ["spread-without-taints-policy: its spread over topology.kubernetes.io/zone has no nodeTaintsPolicy"]
    );
}

#[test]
fn a_soft_spread_need_not() {
    let app = App::sound().with(&format!("{SPREAD}/0/nodeTaintsPolicy"), "");
    assert_eq!(app.with(&format!("{SPREAD}/0/whenUnsatisfiable"), "ScheduleAnyway").found(), NOTHING);
}

fn under_quota(spec: &str) -> App {
    App::sound().with(
        "ResourceQuota",
        &format!("{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: team}}, spec: {spec}}}"),
    )
}

#[test]
fn the_maximum_must_fit_a_quota() {
    assert_eq!(
        under_quota("{hard: {pods: 10, requests.cpu: 550m}}").found(),
        ["max-replicas-over-quota: maxReplicas is 6, but resourcequota/team (requests.cpu: 550m) has room for \
             5 pods of deployment/cart"]
    );
}

#[test]
fn a_quota_that_is_large_enough_or_for_other_pods_is_no_obstacle() {
    assert_eq!(under_quota("{hard: {pods: 6, requests.cpu: 600m, services: 0}}").found(), NOTHING);
    assert_eq!(under_quota("{hard: {pods: 1}, scopes: [BestEffort]}").found(), NOTHING);
}

#[test]
fn replicas_that_were_written_fight_the_autoscaler_even_if_they_are_the_default() {
    assert_eq!(
        App::sound().with("Deployment/spec/replicas", "1").found(),
        ["replicas-beside-autoscaler: it sets spec.replicas, and so does horizontalpodautoscaler/cart"]
    );
}

#[test]
fn an_autoscaler_of_something_else_does_not() {
    for (path, value) in [("metadata/namespace", "other"), ("spec/scaleTargetRef/kind", "StatefulSet")] {
        let app = App::sound().with("Deployment/spec/replicas", "2");
        assert_eq!(app.with(&format!("HorizontalPodAutoscaler/{path}"), value).found(), NOTHING);
    }
}

#[test]
fn a_selector_may_not_match_anothers_pods() {
    assert_eq!(
        with_twin(App::sound(), "{app: cart, track: canary}", "{app: cart, track: canary}").found(),
        ["overlapping-selectors: its selector app=cart also matches the pods of deployment/twin"]
    );
}

#[test]
fn selectors_do_not_overlap_across_namespaces_or_with_a_copy_of_the_same_object() {
    let app = with_twin(App::sound(), "{app: cart}", "{app: cart}");
    assert_eq!(app.clone().with("Twin/metadata/namespace", "other").found(), NOTHING);
    let copied = app.with("Twin/metadata/name", "cart").with("Twin/spec/replicas", "").found();
    assert!(matches!(copied.as_slice(), [only] if only.starts_with("duplicate-object")), "{copied:?}");
}

fn pod(metadata: &str) -> Vec<String> {
    let container = "{name: a, image: a, resources: {requests: {cpu: 1, memory: 1Gi}}}";
    found(&format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: a, {metadata}}}\nspec: {{containers: [{container}]}}"))
}

#[test]
fn a_bare_pod_is_reported() {
    assert_eq!(pod(""), ["bare-pod: no controller owns it"]);
}

#[test]
fn a_pod_with_a_controller_is_not_bare() {
    for owner in ["apiVersion: apps/v1, kind: ReplicaSet", "apiVersion: db.example/v1, kind: Cluster"] {
        assert_eq!(pod(&format!("ownerReferences: [{{{owner}, name: a, uid: a, controller: true}}]")), NOTHING);
    }
}
