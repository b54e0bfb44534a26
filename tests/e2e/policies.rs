//! Admission policies and Pod Security, as kubectl and the controllers meet them.

use serde_json::json;

use crate::harness::{self, until_text};

#[test]
fn policies_refuse_the_writes_of_people_and_of_controllers() {
    let (_cluster, kubectl) = harness::simulated();
    let rule =
        json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["deployments"]});
    let validations = json!([{"expression": "object.spec.replicas <= 2", "message": "too many"}]);
    for (kind, spec) in [
        (
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": validations}),
        ),
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": "few", "validationActions": ["Deny"]})),
    ] {
        let (api_version, metadata) = ("admissionregistration.k8s.io/v1", json!({"name": "few"}));
        kubectl.apply(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}));
    }
    assert!(kubectl.refusal("create deployment web --image nginx:1.14.2 --replicas 3").contains("too many"));
    kubectl.until_field("validatingadmissionpolicy few", ".status.observedGeneration", "1");

    kubectl.run("label namespace default pod-security.kubernetes.io/enforce=restricted");
    kubectl.run("create deployment web --image nginx:1.14.2");
    until_text(|| kubectl.run("get events"), "violates PodSecurity \"restricted:latest\"");
    kubectl.run("label namespace default --overwrite pod-security.kubernetes.io/enforce=baseline");
    kubectl.until_field("deployment web", ".status.readyReplicas", "1");
}
