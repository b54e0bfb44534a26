use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;

fn read<K: DeserializeOwned>(value: Value) -> K {
    serde_json::from_value(value).unwrap()
}

fn used_at(user: User, second: i64) -> String {
    let usage = user.usage(&Scopes::default(), Timestamp::from_second(second).unwrap());
    let resource = user_of(usage.iter().find(|(name, _)| name.starts_with("count/")).unwrap().0);
    usage.iter().for_each(|(name, _)| assert_eq!(user_of(name), resource, "{name}"));
    usage.to_string()
}

#[test]
fn a_pod_uses_its_requests_and_limits_until_it_ends_or_is_written_off() {
    let resources = json!({"requests": {"cpu": "1", "a.b/gpu": "2"}, "limits": {"cpu": "2", "a.b/gpu": "2"}});
    let mut pod = json!({
        "metadata": {"deletionTimestamp": "1970-01-01T00:00:30Z", "deletionGracePeriodSeconds": 30},
        "spec": {"containers": [{"resources": resources}], "overhead": {"cpu": "1", "memory": "1Mi"}},
    });
    assert_eq!(
        used_at(User::Pod(&read(pod.clone())), 59),
        "count/pods=1,cpu=2,limits.cpu=3,memory=1Mi,pods=1,requests.a.b/gpu=2,requests.cpu=2,requests.memory=1Mi"
    );
    assert_eq!(used_at(User::Pod(&read(pod.clone())), 60), "count/pods=1");
    pod["status"] = json!({"phase": "Succeeded"});
    assert_eq!(used_at(User::Pod(&read(pod)), 0), "count/pods=1");
}

#[test]
fn claims_and_services_use_more_than_their_count() {
    let claim = read(json!({"spec": {"storageClassName": "a", "resources": {"requests": {"storage": "1Gi"}}}}));
    assert_eq!(
        used_at(User::Claim(&claim), 0),
        "a.storageclass.storage.k8s.io/persistentvolumeclaims=1,a.storageclass.storage.k8s.io/requests.storage=1Gi,\
         count/persistentvolumeclaims=1,persistentvolumeclaims=1,requests.storage=1Gi"
    );
    let ports = json!([{"port": 1, "nodePort": 30000}, {"port": 2}]);
    let service =
        read(json!({"spec": {"type": "LoadBalancer", "allocateLoadBalancerNodePorts": false, "ports": ports}}));
    assert_eq!(
        used_at(User::Service(&service), 0),
        "count/services=1,services=1,services.loadbalancers=1,services.nodeports=1"
    );
    assert_eq!(used_at(User::Other("jobs.batch"), 0), "count/jobs.batch=1");
    assert_eq!(["count/events", "limits.a.b/gpu", "a.b/gpu"].map(user_of), [None; 3]);
}

#[test]
fn a_pod_must_be_within_every_scope() {
    let elsewhere = json!([{"weight": 1, "podAffinityTerm": {"namespaceSelector": {}}}]);
    let affinity = json!({"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": elsewhere}});
    let pod = read(json!({
        "spec": {"activeDeadlineSeconds": 5, "priorityClassName": "high", "affinity": affinity},
        "status": {"qosClass": "BestEffort"},
    }));
    let class = |operator, value| {
        let expression = json!({"scopeName": "PriorityClass", "operator": operator, "values": [value]});
        json!({"scopeSelector": {"matchExpressions": [expression]}})
    };
    for (spec, is_within) in [
        (json!({"scopes": ["Terminating", "BestEffort", "PriorityClass", "CrossNamespacePodAffinity"]}), true),
        (json!({"scopes": ["Terminating", "NotBestEffort"]}), false),
        (json!({"scopes": ["NotTerminating"]}), false),
        (class("In", "high"), true),
        (class("NotIn", "high"), false),
    ] {
        let scopes = Scopes::of(&read(json!({"spec": spec})));
        assert_eq!(scopes.admit(User::Pod(&pod)), is_within, "{spec}");
        assert!(!scopes.admit(User::Other("secrets")));
    }
}
