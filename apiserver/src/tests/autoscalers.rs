//! One HorizontalPodAutoscaler, through both of its versions.

use super::*;
use crate::kinds::tests::yaml;

const V1: &str = "/apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers";
const V2: &str = "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers";

const SPEC: &str = "
scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
maxReplicas: 5
behavior: {scaleDown: {tolerance: 50m, policies: [{type: Pods, value: 1, periodSeconds: 60}]}}
metrics:
- {type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}
- type: ContainerResource
  containerResource: {name: cpu, container: main, target: {type: Utilization, averageUtilization: 70}}
- type: Pods
  pods: {metric: {name: rate, selector: {matchLabels: {verb: GET}}}, target: {type: AverageValue, averageValue: 1k}}
- type: Object
  object: {describedObject: {kind: Service, name: web}, metric: {name: hits}, target: {type: AverageValue, averageValue: 2k}}
- type: External
  external: {metric: {name: queue, selector: {matchLabels: {q: a}}}, target: {type: Value, value: '30'}}
- {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}
";

const STATUS: &str = "
desiredReplicas: 2
conditions: [{type: AbleToScale, status: 'True', reason: ReadyForNewScale, lastTransitionTime: '2020-01-01T00:00:00Z'}]
currentMetrics:
- {type: ''}
- {type: Object, object: {describedObject: {kind: Service, name: web}, metric: {name: hits}, current: {value: '0'}}}
- {type: Resource, resource: {name: cpu, current: {averageUtilization: 40, averageValue: 40m}}}
";

fn carried(object: &Value, name: &str) -> Value {
    let text = &object["metadata"]["annotations"][format!("autoscaling.alpha.kubernetes.io/{name}")];
    serde_json::from_str(text.as_str().unwrap()).unwrap()
}

#[tokio::test]
async fn a_round_trip_through_v1_changes_nothing() {
    let api = Api::start().await;
    api.post(V2, json!({"metadata": {"name": "a"}, "spec": yaml(SPEC)})).await.ok();
    let stored = api.merge(&format!("{V2}/a/status"), json!({"status": yaml(STATUS)})).await.ok();

    let old = api.get(&format!("{V1}/a")).await.ok();
    assert_eq!((&old["apiVersion"], old["spec"].get("metrics")), (&json!("autoscaling/v1"), None));
    assert_eq!(old["spec"]["targetCPUUtilizationPercentage"], 50);
    assert_eq!(old["status"]["currentCPUUtilizationPercentage"], 40);
    let metrics = "
- {type: Resource, resource: {name: memory, targetAverageValue: 1Gi}}
- {type: ContainerResource, containerResource: {name: cpu, container: main, targetAverageUtilization: 70}}
- {type: Pods, pods: {metricName: rate, selector: {matchLabels: {verb: GET}}, targetAverageValue: 1k}}
- {type: Object, object: {target: {kind: Service, name: web}, metricName: hits, targetValue: '0', averageValue: 2k}}
- {type: External, external: {metricName: queue, metricSelector: {matchLabels: {q: a}}, targetValue: '30'}}";
    assert_eq!(carried(&old, "metrics"), yaml(metrics));
    assert_eq!(carried(&old, "behavior")["ScaleDown"]["Policies"][0]["PeriodSeconds"], 60);
    assert_eq!(carried(&old, "current-metrics")[2]["resource"]["currentAverageValue"], "40m");
    assert_eq!(carried(&old, "conditions"), stored["status"]["conditions"]);

    for part in ["", "/status"] {
        assert_eq!(api.put(&format!("{V1}/a{part}"), old.clone()).await.ok(), old);
        assert_eq!(api.get(&format!("{V2}/a")).await.ok(), stored);
    }
    api.merge(&format!("{V1}/a"), json!({"spec": {"targetCPUUtilizationPercentage": 60}})).await.ok();
    let mut expected = stored["spec"].clone();
    expected["metrics"][5]["resource"]["target"]["averageUtilization"] = 60.into();
    assert_eq!(api.get(&format!("{V2}/a")).await.ok()["spec"], expected);
}

#[tokio::test]
async fn v1_has_the_same_defaults_and_rules_and_ignores_malformed_annotations() {
    let api = Api::start().await;
    assert_eq!(api.get("/apis/autoscaling").await.ok()["preferredVersion"]["version"], "v2");
    let spec = json!({"scaleTargetRef": yaml(SPEC)["scaleTargetRef"], "maxReplicas": 3});
    let with = |text: &str| {
        let names = ["metrics", "behavior", "current-metrics", "conditions"];
        let annotations: Value =
            names.into_iter().map(|name| (format!("autoscaling.alpha.kubernetes.io/{name}"), text)).collect();
        json!({"metadata": {"generateName": "a", "annotations": annotations}, "spec": spec})
    };
    for text in ["", "7", "null", "[1]", r#"{"ScaleUp":"é","é":1}"#, r#"[{"pods":{"targetAverageValue":"much"}}]"#] {
        let created = api.post(V1, with(text)).await.ok();
        assert_eq!(created["spec"]["targetCPUUtilizationPercentage"], 80, "{text}");
        assert_eq!(created["metadata"].get("annotations"), None, "{text}");
    }
    api.post(V1, with(r#"[{"type":"Pods"}]"#)).await.refused(422, "spec.metrics[0].pods: Required value");
    api.post(V1, named("empty")).await.refused(422, "spec.maxReplicas: Required value");
}
