//! Server-side apply, from kubectl and beside the controllers.

use serde_json::{Value, json};

use crate::harness::{self, manifests};

#[test]
fn kubectl_hands_a_deployment_over_to_the_server_and_shares_it_with_the_controllers() {
    let (_cluster, kubectl) = harness::simulated();
    let file = tempfile::NamedTempFile::new().unwrap();
    let apply = |object: &Value| {
        std::fs::write(&file, object.to_string()).unwrap();
        format!("apply --server-side -f {}", file.path().display())
    };
    let mut deployment = manifests::deployment("web", 1);
    deployment["spec"]["minReadySeconds"] = json!(1);
    kubectl.apply(&deployment);

    // What was applied on the client changes without a conflict, and goes once it is left out.
    deployment["spec"]["replicas"] = json!(2);
    kubectl.run(&apply(&deployment));
    deployment["spec"].as_object_mut().unwrap().remove("minReadySeconds");
    kubectl.run(&apply(&deployment));
    assert_eq!(kubectl.field("deployment web", ".spec.minReadySeconds"), "");

    kubectl.run("scale deployment web --replicas 3");
    kubectl.until_field("deployment web", ".status.readyReplicas", "3");
    let refusal = kubectl.refusal(&apply(&deployment));
    assert!(refusal.contains(r#""kubectl" with subresource "scale" using apps/v1: .spec.replicas"#), "{refusal}");

    let managers = |what: &str| kubectl.field(what, ".metadata.managedFields[*].manager");
    assert!(managers("deployment web").contains("coracle-controller-manager"));
    let pod = managers(&kubectl.names("pods")[0]);
    assert!(pod.contains("coracle-controller-manager") && pod.contains("coracle-kubelet"), "{pod}");
}
