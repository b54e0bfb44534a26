use futures::future::join_all;
use serde_json::{Value, json};

use super::{Api, MAPS, PODS, Reply, named};
use crate::kinds::tests::yaml;

const QUOTAS: &str = "/api/v1/namespaces/default/resourcequotas";
const RANGES: &str = "/api/v1/namespaces/default/limitranges";
const CLAIMS: &str = "/api/v1/namespaces/default/persistentvolumeclaims";
const SERVICES: &str = "/api/v1/namespaces/default/services";

impl Api {
    async fn with_account() -> Self {
        let api = Self::start().await;
        api.post("/api/v1/namespaces/default/serviceaccounts", named("default")).await.ok();
        api
    }

    async fn add(&self, url: &str, name: &str, spec: &str) -> Reply {
        self.post(url, json!({"metadata": {"name": name}, "spec": yaml(spec)})).await
    }

    async fn add_pod(&self, name: &str, resources: &str) -> Reply {
        self.add(PODS, name, &format!("containers: [{{name: main, image: x, resources: {{{resources}}}}}]")).await
    }

    async fn add_claim(&self, name: &str, size: &str) -> Reply {
        let spec = format!("{{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size}}}}}}}");
        self.add(CLAIMS, name, &spec).await
    }

    async fn set_status(&self, url: &str, name: &str, status: Value) {
        self.merge(&format!("{url}/{name}/status"), json!({"status": status})).await.ok();
    }
}

#[tokio::test]
async fn a_limit_range_fills_in_containers_and_bounds_them_their_pods_and_claims() {
    let api = Api::with_account().await;
    let limits = "limits: [{type: Container, min: {cpu: 100m}, max: {memory: 1Gi}, maxLimitRequestRatio: {memory: 4}}, \
        {type: Pod, max: {memory: 1536Mi}}, {type: PersistentVolumeClaim, max: {storage: 2Gi}}]";
    api.add(RANGES, "sizes", limits).await.ok();
    let pod = api.add_pod("a", "").await.ok();
    let filled = yaml("{requests: {cpu: 100m, memory: 1Gi}, limits: {memory: 1Gi}}");
    assert_eq!(pod["spec"]["containers"][0]["resources"], filled);
    assert_eq!(
        pod["metadata"]["annotations"]["kubernetes.io/limit-ranger"],
        "LimitRanger plugin set: cpu, memory request for container main; memory limit for container main"
    );
    for (resources, breach) in [
        ("requests: {cpu: 50m}", "forbidden: minimum cpu usage per Container is 100m, but request is 50m"),
        ("limits: {memory: 2Gi}", "[maximum memory usage per Container is 1Gi, but limit is 2Gi, maximum memory"),
        ("requests: {memory: 128Mi}", "ratio per Container is 4, but provided ratio is 8.000000"),
    ] {
        api.add_pod("b", resources).await.refused(403, breach);
    }
    let two = "containers: [{name: a, image: x}, {name: b, image: x}]";
    api.add(PODS, "b", two).await.refused(403, "maximum memory usage per Pod is 1536Mi, but limit is 2Gi");
    api.add_claim("a", "3Gi").await.refused(403, "per PersistentVolumeClaim is 2Gi, but request is 3Gi");
    api.add_claim("a", "2Gi").await.ok();
}

#[tokio::test]
async fn only_a_limit_range_needs_no_name() {
    let api = Api::start().await;
    let range = api.post("/api/v1/namespaces/default/limitranges", json!({"metadata": {"name": ""}})).await.ok();
    assert_eq!(range["metadata"]["name"].as_str().map(str::len), Some(36));
    api.post("/api/v1/namespaces/default/resourcequotas", json!({})).await.refused(422, "metadata.name");
}

#[tokio::test]
async fn a_quota_counts_what_is_stored_whatever_its_status_says() {
    let api = Api::with_account().await;
    api.add_pod("old", "").await.ok();
    api.add(QUOTAS, "few", "hard: {requests.cpu: 1, count/pods: 9}").await.ok();
    api.set_status(QUOTAS, "few", json!({"used": {"requests.cpu": "0"}})).await;
    api.add_pod("a", "").await.refused(403, "failed quota: few: must specify requests.cpu for: main");
    api.merge(&format!("{PODS}/old"), json!({"metadata": {"labels": {"a": "b"}}})).await.ok();
    api.add_pod("a", "requests: {cpu: 600m}").await.ok();
    api.add_pod("a", "requests: {cpu: 100m}").await.refused(409, "already exists");
    let used = json!({"requests.cpu": "600m", "count/pods": "2"});
    assert_eq!(api.get(&format!("{QUOTAS}/few")).await.ok()["status"]["used"], used);

    api.set_status(QUOTAS, "few", json!({"used": {"requests.cpu": "0"}})).await;
    let full = "exceeded quota: few, requested: requests.cpu=500m, used: requests.cpu=600m, limited: requests.cpu=1";
    api.add_pod("b", "requests: {cpu: 500m}").await.refused(403, full);
    let resize = json!({"spec": yaml("containers: [{name: main, image: x, resources: {requests: {cpu: 1100m}}}]")});
    api.merge(&format!("{PODS}/a/resize"), resize).await.refused(403, full);
    api.set_status(PODS, "a", json!({"phase": "Failed"})).await;
    api.add_pod("b", "requests: {cpu: 1}").await.ok();
    api.delete(&format!("{PODS}/b"), json!({})).await.ok();
    api.add_pod("c", "requests: {cpu: 1}").await.ok();
}

#[tokio::test]
async fn scopes_storage_and_services_are_limited_on_updates_too() {
    let api = Api::with_account().await;
    api.add(QUOTAS, "timed", "{hard: {pods: 0}, scopes: [Terminating]}").await.ok();
    api.add(QUOTAS, "rest", "hard: {requests.storage: 3Gi, services.nodeports: 0}").await.ok();
    api.add_pod("a", "").await.ok();
    api.merge(&format!("{PODS}/a"), json!({"spec": {"activeDeadlineSeconds": 9}})).await.refused(403, "quota: timed");
    api.add_claim("a", "2Gi").await.ok();
    api.add_claim("b", "2Gi").await.refused(403, "used: requests.storage=2Gi, limited: requests.storage=3Gi");
    api.add(SERVICES, "a", "ports: [{port: 80}]").await.ok();
    api.merge(&format!("{SERVICES}/a"), json!({"spec": {"type": "NodePort"}}))
        .await
        .refused(403, "services.nodeports=1");
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_creates_fill_a_quota_exactly() {
    let api = Api::start().await;
    api.add(QUOTAS, "a", "hard: {configmaps: 9}").await.ok();
    api.add(QUOTAS, "b", "hard: {count/configmaps: 7}").await.ok();
    api.post(&format!("{MAPS}?dryRun=All"), named("dry")).await.ok();
    let replies = join_all((0..40).map(|_| api.post(MAPS, json!({"metadata": {"generateName": "a-"}})))).await;
    assert_eq!([201, 403].map(|code| replies.iter().filter(|reply| reply.code == code).count()), [7, 33]);
}

#[tokio::test]
async fn mistakes_in_quotas_and_ranges_are_named() {
    let api = Api::start().await;
    for (url, spec, error) in [
        (QUOTAS, "hard: {gpus: 1}", "must be a standard resource for quota"),
        (QUOTAS, "hard: {secrets: 1500m}", "must be an integer"),
        (QUOTAS, "{hard: {cpu: 1}, scopes: [BestEffort]}", "unsupported scope applied to resource"),
        (QUOTAS, "scopes: [Terminating, NotTerminating]", "conflicting scopes"),
        (QUOTAS, "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In}]}", "values: Required"),
        (RANGES, "limits: [{type: Node}]", "must be a standard limit type"),
        (RANGES, "limits: [{type: Pod, default: {cpu: 1}}]", "may not be specified when `type` is 'Pod'"),
        (RANGES, "limits: [{type: Pod, min: {cpu: 2}, max: {cpu: 1}}]", "min value 2 is greater than max value 1"),
        (RANGES, "limits: [{type: PersistentVolumeClaim}]", "either minimum or maximum storage"),
    ] {
        api.add(url, "a", spec).await.refused(422, error);
    }
}
