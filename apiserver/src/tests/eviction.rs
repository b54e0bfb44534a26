use futures::future::join_all;
use serde_json::{Value, json};

use super::{Api, POD, PODS, Reply};

const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
const BUDGET: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets/web";

impl Api {
    /// With a budget `web` over every pod, which has not been observed, and the Pending pod [`POD`].
    async fn with_budget() -> Self {
        let api = Self::start().await;
        api.create_pod(Some("node")).await;
        api.post(BUDGETS, json!({"metadata": {"name": "web"}, "spec": {"selector": {}, "minAvailable": 2}})).await.ok();
        api
    }

    async fn observe_budget(&self, healthy: i32) {
        let status = json!({
            "observedGeneration": 1, "desiredHealthy": 2, "currentHealthy": healthy,
            "disruptionsAllowed": (healthy - 2).max(0),
        });
        self.merge(&format!("{BUDGET}/status"), json!({"status": status})).await.ok();
    }

    async fn run_pod(&self, name: &str, ready: &str) {
        let spec = json!({"nodeName": "node", "containers": [{"name": "main", "image": "x"}]});
        self.post(PODS, json!({"metadata": {"name": name}, "spec": spec})).await.ok();
        let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]});
        self.merge(&format!("{PODS}/{name}/status"), json!({"status": status})).await.ok();
    }

    async fn evict(&self, name: &str, options: Value) -> Reply {
        self.post(&format!("{PODS}/{name}/eviction"), json!({"metadata": {"name": name}, "deleteOptions": options}))
            .await
    }
}

#[tokio::test]
async fn a_refusal_gives_its_cause_and_an_eviction_marks_its_pod() {
    let api = Api::with_budget().await;
    api.run_pod("b", "True").await;
    let cause = |reply: Reply| reply.refused(429, "disruption budget")["details"].clone();
    assert_eq!(cause(api.evict("b", json!({})).await)["retryAfterSeconds"], 10);
    api.observe_budget(2).await;
    let message = "The disruption budget web needs 2 healthy pods and has 2 currently";
    let causes = json!([{"reason": "DisruptionBudget", "message": message}]);
    assert_eq!(cause(api.evict("b", json!({})).await), json!({"causes": causes}));

    api.observe_budget(3).await;
    api.evict("b", json!({"dryRun": ["All"]})).await.ok();
    api.evict("b", json!({"preconditions": {"uid": "other"}})).await.refused(409, "the UID in the precondition");
    api.post(&format!("{PODS}/b/eviction"), json!({"metadata": {"name": "c"}})).await.refused(400, "name in URL");
    api.evict("c", json!({})).await.refused(404, "pods \"c\" not found");
    assert_eq!(api.get(BUDGET).await.ok()["status"]["disruptionsAllowed"], 1);

    assert_eq!(api.evict("b", json!({"gracePeriodSeconds": 7})).await.code, 201);
    let pod = api.get(&format!("{PODS}/b")).await.ok();
    assert_eq!(pod["metadata"]["deletionGracePeriodSeconds"], 7);
    assert_eq!(pod["status"]["conditions"][1]["reason"], "EvictionByEvictionAPI");
    let status = &api.get(BUDGET).await.ok()["status"];
    assert!(status["disruptedPods"]["b"].is_string() && status["conditions"][0]["reason"] == "InsufficientPods");
}

#[tokio::test]
async fn pods_that_do_not_serve_cost_nothing_but_two_budgets_are_an_error() {
    let api = Api::with_budget().await;
    api.evict("a", json!({})).await.ok();
    assert!(api.get(POD).await.ok()["metadata"]["deletionTimestamp"].is_string());
    for name in ["b", "c"] {
        api.run_pod(name, "False").await;
    }
    api.observe_budget(1).await;
    api.evict("b", json!({})).await.refused(429, "disruption budget");
    api.observe_budget(2).await;
    api.evict("b", json!({})).await.ok();

    api.observe_budget(1).await;
    api.merge(BUDGET, json!({"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}})).await.ok();
    api.post(BUDGETS, json!({"metadata": {"name": "covers-nothing"}})).await.ok();
    api.evict("c", json!({"dryRun": ["All"]})).await.ok();
    api.post(BUDGETS, json!({"metadata": {"name": "second"}, "spec": {"selector": {}}})).await.ok();
    api.evict("c", json!({})).await.refused(500, "more than one PodDisruptionBudget");
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_evictions_take_exactly_what_the_budget_allows() {
    let api = Api::with_budget().await;
    let names = Vec::from_iter((0..20).map(|number| format!("web-{number}")));
    join_all(names.iter().map(|name| api.run_pod(name, "True"))).await;
    api.observe_budget(7).await;
    join_all(names.iter().flat_map(|name| [name, name]).map(|name| api.evict(name, json!({})))).await;
    let pods = api.get(PODS).await.ok();
    let going = pods["items"].as_array().unwrap().iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(going.count(), 5);
}

#[tokio::test]
async fn mistakes_in_a_budget_are_named() {
    let api = Api::with_budget().await;
    for (spec, error) in [
        (json!({"maxUnavailable": 1}), "cannot be both set"),
        (json!({"minAvailable": "101%"}), "spec.minAvailable: Invalid value: \"101%\""),
        (json!({"unhealthyPodEvictionPolicy": "Never"}), "Unsupported value"),
    ] {
        api.merge(BUDGET, json!({"spec": spec})).await.refused(422, error);
    }
    let status = json!({"status": {"disruptionsAllowed": -1}});
    api.merge(&format!("{BUDGET}/status"), status).await.refused(422, "status.disruptionsAllowed");
}
