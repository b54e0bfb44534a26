//! HorizontalPodAutoscalers.

use serde_json::json;

use crate::harness::{self, Coracle, Kubectl, manifests, until, until_text};

fn row(kubectl: &Kubectl, name: &str) -> String {
    kubectl.run(&format!("get hpa {name} --no-headers")).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn workloads_follow_scripted_usage_and_an_autoscaler_that_cannot_act_says_why() {
    let coracle = Coracle::new();
    let kubectl = coracle.up("--runtime simulated --nodes 1 --timing fast");
    let mut web = manifests::stateful_set("web", 1);
    web["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "100m"}});
    kubectl.apply(&web);
    kubectl.apply(&manifests::deployment("bare", 1));
    kubectl.run("autoscale statefulset web --max 8");
    kubectl.run("autoscale deployment bare --min 2 --max 3");
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "absent"});
    kubectl.apply(&json!({
        "apiVersion": "autoscaling/v1", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "lost"},
        "spec": {"scaleTargetRef": target, "maxReplicas": 2, "targetCPUUtilizationPercentage": 10},
    }));

    kubectl.until_ready("pods -l app=web", 1);
    kubectl.run("annotate pod web-0 simulated.coracle.dev/cpu-usage=240m");
    until_text(|| row(&kubectl, "web"), "web StatefulSet/web cpu: 80%/80% 1 8 3");
    kubectl.until_event("web", "SuccessfulRescale", "New size: 3; reason: cpu resource utilization");
    assert_eq!(
        kubectl.field("horizontalpodautoscalers.v1.autoscaling web", ".status.currentCPUUtilizationPercentage"),
        "80"
    );
    kubectl.run("annotate pod web-0 --overwrite simulated.coracle.dev/cpu-usage=10m");

    kubectl.until_event("lost", "FailedGetScale", r#""absent" not found"#);
    kubectl.until_event("bare", "SuccessfulRescale", "below Spec.MinReplicas");
    until_text(|| kubectl.run("describe hpa bare"), "missing request for cpu in container main");
    kubectl.run("autoscale deployment bare --name twin --min 2 --max 3");
    kubectl.until_event("bare", "AmbiguousSelector", "more than one HPA");
    kubectl.run("delete hpa twin");
    let reason = r#".status.conditions[?(@.type=="ScalingActive")].reason"#;
    kubectl.until_field("hpa bare", reason, "FailedGetResourceMetric");
    assert!(kubectl.run("get all").contains("cpu: <unknown>/10%"));

    kubectl.until_event("web", "SuccessfulRescale", "New size: 1; reason: All metrics below target");
    kubectl.until_ready("pods -l app=web", 1);
}

#[test]
#[ignore = "needs root"]
fn a_deployment_that_burns_cpu_is_scaled_up_and_back_down() {
    let coracle = Coracle::new();
    let image = harness::test_image("busybox.tar");
    let kubectl = coracle.up(&format!("--runtime oci --nodes 1 --timing fast --image {}", image.display()));
    kubectl.run("apply -f examples/autoscaler.yaml");
    let pod = kubectl.until_ready("pods", 1).remove(0);
    kubectl.run(&format!("exec {pod} -- touch /tmp/busy"));
    // An overloaded machine may give the loop too little for a third pod.
    kubectl.until_event("burner", "SuccessfulRescale", "cpu resource utilization (percentage of request) above target");
    until(|| kubectl.field("deployment burner", ".status.readyReplicas"), |ready| ready == "2" || ready == "3");

    kubectl.run(&format!("exec {pod} -- rm /tmp/busy"));
    kubectl.until_event("burner", "SuccessfulRescale", "All metrics below target");
    kubectl.until_ready("pods", 1);
}
