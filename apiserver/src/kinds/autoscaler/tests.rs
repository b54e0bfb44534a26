use serde_json::{Value, json};

use crate::kinds::Part;
use crate::kinds::tests::{Draft, NONE, yaml};

const BASE: &str = "spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 5}";

fn autoscaler(patch: &str) -> Draft {
    Draft::create("HorizontalPodAutoscaler", BASE, patch)
}

#[test]
fn defaults_are_one_replica_and_eighty_percent_of_cpu() {
    let plain = autoscaler("{}");
    assert_eq!((plain.errors(), plain.at("/spec/behavior")), (vec![], Value::Null));
    assert_eq!(
        plain.cells()[..6],
        yaml("[web, Deployment/web, 'cpu: <unknown>/80%', '1', 5, 0]").as_array().unwrap()[..]
    );

    let behavior = "{scaleUp: {stabilizationWindowSeconds: 0, selectPolicy: Max, policies: \
        [{type: Pods, value: 4, periodSeconds: 15}, {type: Percent, value: 100, periodSeconds: 15}]}, \
        scaleDown: {selectPolicy: Min, policies: [{type: Percent, value: 100, periodSeconds: 15}]}}";
    assert_eq!(autoscaler("spec: {behavior: {scaleDown: {selectPolicy: Min}}}").at("/spec/behavior"), yaml(behavior));
}

#[test]
fn mistakes_in_the_spec_are_named() {
    let cases: &[(&str, &[&str])] = &[
        ("{maxReplicas: null}", &["maxReplicas Required", "maxReplicas Invalid"]),
        ("{minReplicas: 6}", &["maxReplicas Invalid"]),
        ("{minReplicas: -1}", &["minReplicas Invalid"]),
        ("{minReplicas: 0}", &["metrics Forbidden"]),
        (
            "{minReplicas: 0, metrics: [{type: External, external: {metric: {name: a}, target: {type: Value, value: 1m}}}]}",
            &[],
        ),
        ("{scaleTargetRef: {apiVersion: v1}}", &["scaleTargetRef.apiVersion Invalid"]),
        ("{scaleTargetRef: {apiVersion: v1, kind: ReplicationController}}", &[]),
        ("{scaleTargetRef: {kind: null, name: a/b}}", &["scaleTargetRef.kind Required", "scaleTargetRef.name Invalid"]),
        (
            "{behavior: {scaleUp: {stabilizationWindowSeconds: 3601, selectPolicy: Most, tolerance: -1m}}}",
            &[
                "behavior.scaleUp.stabilizationWindowSeconds Invalid",
                "behavior.scaleUp.selectPolicy NotSupported",
                "behavior.scaleUp.tolerance Invalid",
            ],
        ),
        (
            "{behavior: {scaleDown: {policies: [{type: Pod, periodSeconds: 1801}]}}}",
            &[
                "behavior.scaleDown.policies[0].type NotSupported",
                "behavior.scaleDown.policies[0].value Invalid",
                "behavior.scaleDown.policies[0].periodSeconds Invalid",
            ],
        ),
    ];
    for (spec, expected) in cases {
        let expected: Vec<_> = expected.iter().map(|cause| format!("spec.{cause}")).collect();
        assert_eq!(autoscaler(&format!("spec: {spec}")).errors(), expected, "{spec}");
    }
}

#[test]
fn mistakes_in_a_metric_are_named() {
    let cases: &[(&str, &[&str])] = &[
        ("{type: Load}", &["type NotSupported"]),
        ("{type: Pods}", &["pods Required"]),
        (
            "{type: Pods, pods: {metric: {name: a/b}, target: {type: Value, value: '0'}}, resource: {name: cpu}}",
            &[
                "pods.metric.name Invalid",
                "pods.target.value Invalid",
                "pods.target.averageValue Required",
                "resource Forbidden",
            ],
        ),
        (
            "{type: Resource, resource: {name: cpu, target: {type: Share, averageUtilization: 0, averageValue: 1m}}}",
            &[
                "resource.target.type Invalid",
                "resource.target.averageUtilization Invalid",
                "resource.target.averageValue Forbidden",
            ],
        ),
        (
            "{type: ContainerResource, containerResource: {name: cpu, target: {type: Utilization}}}",
            &["containerResource.container Required", "containerResource.target.averageUtilization Required"],
        ),
        (
            "{type: Object, object: {describedObject: {kind: Service}, metric: {name: a}, target: {type: Value}}}",
            &["object.describedObject.name Required", "object.target.averageValue Required"],
        ),
        (
            "{type: External, external: {target: {type: Value, value: 1m, averageValue: 1m}}}",
            &["external.metric.name Required", "external.target.value Forbidden"],
        ),
    ];
    for (metric, expected) in cases {
        let expected: Vec<_> = expected.iter().map(|cause| format!("spec.metrics[0].{cause}")).collect();
        assert_eq!(autoscaler(&format!("spec: {{metrics: [{metric}]}}")).errors(), expected, "{metric}");
    }
}

#[test]
fn spec_and_status_change_apart() {
    let both = "{spec: {maxReplicas: 9}, status: {desiredReplicas: 3}}";
    let seen = |part| {
        let (changed, errors) = autoscaler("{}").update(part, both);
        assert_eq!(errors, NONE);
        json!(["/metadata/generation", "/spec/maxReplicas", "/status/desiredReplicas"].map(|path| changed.at(path)))
    };
    assert_eq!((seen(Part::Main), seen(Part::Status)), (json!([2, 9, 0]), json!([1, 5, 3])));
    let (_, errors) = autoscaler("{}").update(Part::Status, "status: {currentReplicas: -1}");
    assert_eq!(errors, ["status.currentReplicas Invalid"]);
}

#[test]
fn the_table_compares_two_metrics_and_counts_the_rest() {
    let metrics = "spec: {metrics: [{type: Resource, resource: {name: memory, target: {averageValue: 1Gi}}}, \
        {type: External, external: {target: {averageValue: '30'}}}, {type: Pods}]}";
    let status = "status: {currentMetrics: [{type: ''}, {external: {current: {averageValue: 500m}}}]}";
    let (reported, _) = autoscaler(metrics).update(Part::Status, status);
    assert_eq!(reported.cells()[2], "memory: <unknown>/1Gi, 500m/30 (avg) + 1 more...");
}
