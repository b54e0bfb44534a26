use k8s_openapi::api::core::v1::{LimitRange, Node, ServiceAccount};
use k8s_openapi::api::networking::v1::IngressClass;
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::StorageClass;
use serde_json::json;

use super::{Admission, Forbidden, Lookup};
use crate::kinds::Part;
use crate::kinds::tests::{Draft, yaml};

const ADMISSION: Admission =
    Admission { default_not_ready_toleration_seconds: 10, default_unreachable_toleration_seconds: 20 };

struct OnlyDefault;

impl Lookup for OnlyDefault {
    fn service_account(&self, _: &str, name: &str) -> Option<ServiceAccount> {
        (name == "default").then(|| serde_json::from_value(yaml("imagePullSecrets: [{name: registry}]")).unwrap())
    }

    fn limit_ranges(&self, _: &str) -> Vec<LimitRange> {
        Vec::new()
    }

    fn node(&self, _: &str) -> Option<Node> {
        None
    }

    fn priority_class(&self, name: &str) -> Option<PriorityClass> {
        (name == "system-node-critical").then(|| PriorityClass { value: Some(2_000_001_000), ..Default::default() })
    }

    fn priority_classes(&self) -> Vec<PriorityClass> {
        Vec::new()
    }

    fn ingress_classes(&self) -> Vec<IngressClass> {
        Vec::new()
    }

    fn runtime_class(&self, _: &str) -> Option<RuntimeClass> {
        None
    }

    fn storage_classes(&self) -> Vec<StorageClass> {
        let class = |(name, year, is_default): (&str, u32, bool)| {
            let annotations = json!({"storageclass.kubernetes.io/is-default-class": is_default.to_string()});
            let created = format!("{year}-01-01T00:00:00Z");
            let metadata = json!({"name": name, "creationTimestamp": created, "annotations": annotations});
            serde_json::from_value(json!({"metadata": metadata, "allowVolumeExpansion": !is_default})).unwrap()
        };
        [("first", 2000, true), ("second", 2001, true), ("elastic", 2002, false)].map(class).into()
    }
}

fn admit(kind: &str, manifest: &str) -> Result<Draft, Forbidden> {
    let mut draft = Draft::decode(kind, manifest, "{}");
    ADMISSION.create(&mut *draft.object, &OnlyDefault).map(|()| draft)
}

#[test]
fn a_pod_gets_an_account_a_priority_and_the_tolerations_it_lacks() {
    let pod = admit("Pod", "spec: {tolerations: [{key: node.kubernetes.io/not-ready}]}").unwrap();
    let fields = [
        "serviceAccountName",
        "imagePullSecrets/0/name",
        "priority",
        "tolerations/1/tolerationSeconds",
        "tolerations/2",
    ];
    assert_eq!(
        json!(fields.map(|field| pod.at(&format!("/spec/{field}")))),
        json!(["default", "registry", 0, 20, null])
    );
}

#[test]
fn a_pod_may_not_name_what_does_not_exist_or_choose_its_priority() {
    for (spec, expected) in [
        ("serviceAccount: robot", "serviceaccount \"robot\" not found"),
        ("priorityClassName: high", "no PriorityClass with name high was found"),
        ("priority: 5", "priority (5) must not be provided"),
    ] {
        let Forbidden(why) = admit("Pod", &format!("spec: {{{spec}}}")).err().unwrap();
        assert!(why.contains(expected), "{why}");
    }
}

#[test]
fn a_mirror_pod_gets_no_account_and_may_name_no_credentials() {
    let mirror = |spec: &str| {
        admit("Pod", &format!("{{metadata: {{annotations: {{kubernetes.io/config.mirror: u}}}}, spec: {{{spec}}}}}"))
    };
    assert_eq!(mirror("nodeName: node").unwrap().at("/spec/serviceAccountName"), json!(null));
    for (spec, offence) in [
        ("serviceAccountName: default", "reference service accounts"),
        ("containers: [{name: c, envFrom: [{secretRef: {name: s}}]}]", "reference secrets"),
        (
            "volumes: [{name: v, projected: {sources: [{serviceAccountToken: {path: t}}]}}]",
            "use ServiceAccountToken volume projections",
        ),
    ] {
        assert_eq!(mirror(spec).err().unwrap().0, format!("a mirror pod may not {offence}"));
    }
}

#[test]
fn replacing_a_pod_keeps_its_priority() {
    let manifest = "spec: {priorityClassName: system-node-critical}";
    let mut again = Draft::decode("Pod", manifest, "{}");
    ADMISSION.update(&mut *again.object, &*admit("Pod", manifest).unwrap().object, &OnlyDefault).unwrap();
    assert_eq!(again.at("/spec/priority"), 2_000_001_000);
}

#[test]
fn a_new_node_is_tainted_once() {
    let taints = json!([{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]);
    for manifest in [json!({}), json!({"spec": {"taints": taints}})] {
        assert_eq!(admit("Node", &manifest.to_string()).unwrap().at("/spec/taints"), taints);
    }
}

#[test]
fn a_claim_is_protected_and_gets_the_newest_default_class_unless_it_names_one() {
    for (manifest, class) in [("{}", "second"), ("spec: {storageClassName: ''}", "")] {
        let claim = admit("PersistentVolumeClaim", manifest).unwrap();
        assert_eq!(claim.at("/spec/storageClassName"), class);
        assert_eq!(claim.at("/metadata/finalizers"), json!(["kubernetes.io/pvc-protection"]));
    }
}

#[test]
fn a_claim_grows_only_if_its_class_allows() {
    for (class, is_allowed) in [("elastic", true), ("second", false), ("missing", false)] {
        let sized = |size| {
            let spec = json!({"spec": {"storageClassName": class, "resources": {"requests": {"storage": size}}}});
            Draft::decode("PersistentVolumeClaim", &spec.to_string(), "{}").object
        };
        assert_eq!(
            ADMISSION.check(&*sized("2Gi"), Some((Part::Main, &*sized("1Gi"))), &OnlyDefault).is_ok(),
            is_allowed
        );
    }
}

#[test]
fn every_container_without_its_own_gets_the_token_once() {
    let path = "/var/run/secrets/kubernetes.io/serviceaccount";
    let own = format!("{{name: own, volumeMounts: [{{name: v, mountPath: {path}}}]}}");
    let mut pod =
        admit("Pod", &format!("spec: {{initContainers: [{{name: i}}], containers: [{{name: c}}, {own}]}}")).unwrap();
    let (name, once) = (pod.at("/spec/volumes/0/name"), pod.at("/spec"));
    assert_eq!(name.as_str().unwrap().strip_prefix("kube-api-access-").map(str::len), Some(5));
    let mounts = json!([{"name": name, "readOnly": true, "mountPath": path}]);
    assert_eq!([&once["initContainers"][0]["volumeMounts"], &once["containers"][0]["volumeMounts"]], [&mounts; 2]);
    assert_eq!(once["containers"][1]["volumeMounts"], json!([{"name": "v", "mountPath": path}]));
    ADMISSION.create(&mut *pod.object, &OnlyDefault).unwrap();
    assert_eq!(pod.at("/spec"), once);

    for spec in [format!("containers: [{own}]"), "automountServiceAccountToken: false, containers: [{name: c}]".into()]
    {
        assert_eq!(admit("Pod", &format!("spec: {{{spec}}}")).unwrap().at("/spec/volumes"), json!(null));
    }
}
