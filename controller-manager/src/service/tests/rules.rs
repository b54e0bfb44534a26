use k8s_openapi::api::core::v1::Endpoints;

use super::*;
use crate::plan::Verb;
use crate::service::balancer;
use crate::service::selection::Selectors;

fn settled(spec: Value, pods: impl IntoIterator<Item = Value>) -> Model {
    let mut model = cluster(service(spec), pods);
    model.settle(plan_slices);
    model
}

/// The endpoint of a pod that is alone.
fn endpoint(spec: Value, rest: Value) -> Value {
    slices_in(&settled(spec, [pod(1, rest)]))[0]["endpoints"][0].clone()
}

/// Applies one plan for the slices, which must be the last, and says what it did.
fn verbs(model: &mut Model) -> Vec<Verb> {
    let plan = plan_slices(model);
    let verbs = plan.stages.iter().flatten().map(|action| action.request.verb()).collect();
    model.apply(plan);
    assert!(!plan_slices(model).has_actions());
    verbs
}

/// The Endpoints of the Service. The model would give them the Service's own UID.
fn legacy_endpoints(spec: Value, pods: impl IntoIterator<Item = Value>) -> Value {
    let mut model = cluster(with(service(spec), json!({"metadata": {"uid": "service"}})), pods);
    model.settle(plan_legacy);
    json!(model.all::<Endpoints>().pop())
}

#[test]
fn conditions_follow_the_probe_and_the_deletion() {
    for (publishes, is_ready, is_terminating, expected) in [
        (false, true, false, true),
        (false, false, false, false),
        (false, true, true, false),
        (false, false, true, false),
        (true, false, false, true),
        (true, false, true, true),
    ] {
        let state = with(ready(is_ready), if is_terminating { terminating() } else { json!({}) });
        assert_eq!(
            endpoint(json!({"publishNotReadyAddresses": publishes}), state)["conditions"],
            json!({"ready": expected, "serving": is_ready, "terminating": is_terminating})
        );
    }
}

#[test]
fn an_endpoint_says_where_its_pod_is() {
    let named = |subdomain: &str| json!({"spec": {"hostname": "h", "subdomain": subdomain}});
    let expected = json!({
        "addresses": ["10.0.0.1"], "hostname": "h", "nodeName": "n", "zone": "a",
        "targetRef": {"kind": "Pod", "namespace": "ns", "name": "p1", "uid": "p1"},
    });
    assert_eq!(with(endpoint(json!({}), named("web")), json!({"conditions": null})), expected);
    assert_eq!(endpoint(json!({}), named("other"))["hostname"], Value::Null);

    let hints = |wish: &str, is_ready| endpoint(json!({"trafficDistribution": wish}), ready(is_ready))["hints"].clone();
    assert_eq!(hints("PreferSameZone", true), json!({"forZones": [{"name": "a"}]}));
    assert_eq!(hints("PreferSameNode", true), json!({"forZones": [{"name": "a"}], "forNodes": [{"name": "n"}]}));
    assert_eq!(hints("PreferSameNode", false), Value::Null);
}

#[test]
fn a_pod_that_cannot_be_reached_is_left_out() {
    let on_lost_node = json!({"spec": {"nodeName": "gone"}});
    for rest in [
        json!({"metadata": {"labels": {"app": "other"}}}),
        json!({"status": {"podIP": null}}),
        json!({"status": {"podIP": "127.0.0.1"}}),
        json!({"status": {"podIP": "fd00::1"}}),
        json!({"status": {"phase": "Failed"}}),
        on_lost_node.clone(),
    ] {
        assert_eq!(sizes(&settled(json!({}), [pod(1, rest.clone()), pod(2, json!({}))])), [1], "{rest}");
    }
    assert!(settled(json!({}), [pod(1, on_lost_node.clone())]).events[0].ends_with("Node gone Not Found"));
    assert_eq!(endpoint(json!({"publishNotReadyAddresses": true}), on_lost_node)["nodeName"], "gone");
}

#[test]
fn a_named_port_is_looked_up_in_each_pod() {
    let in_init = |restart_policy: Value| {
        let container =
            with(listening(7070)["spec"]["containers"][0].clone(), json!({"restartPolicy": restart_policy}));
        json!({"spec": {"containers": [], "initContainers": [container]}})
    };
    let pods = [listening(8080), listening(9090), listening(8080), in_init(json!("Always")), in_init(Value::Null)];
    let model = settled(json!({}), pods.into_iter().enumerate().map(|(number, rest)| pod(number, rest)));
    let ports = Vec::from_iter(slices_in(&model).iter().map(|slice| slice["ports"][0]["port"].as_i64()));
    assert_eq!((ports, sizes(&model)), (vec![None, Some(7070), Some(8080), Some(9090)], vec![1, 1, 2, 1]));

    let over_udp = json!({"ports": [{"port": 80, "protocol": "UDP", "targetPort": "http"}]});
    assert_eq!(slices_in(&settled(over_udp, [pod(1, json!({}))]))[0]["ports"], Value::Null);
}

#[test]
fn a_slice_has_its_services_labels_and_is_owned_by_it() {
    let mut model = settled(json!({"clusterIP": "None"}), []);
    model.patch("web", json!({"metadata": {"labels": {"own": "x", "kubernetes.io/service-name": "other"}}}));
    assert_eq!(verbs(&mut model), [Verb::Update]);
    let metadata = slices_in(&model)[0]["metadata"].clone();
    let labels = json!({
        "own": "x", "kubernetes.io/service-name": "web", "service.kubernetes.io/headless": "",
        MANAGED_BY: "endpointslice-controller.k8s.io",
    });
    assert_eq!((&metadata["labels"], &metadata["ownerReferences"][0]["kind"]), (&labels, &json!("Service")));

    model.objects[0]["metadata"]["uid"] = json!("namesake");
    assert_eq!(verbs(&mut model), [Verb::Create, Verb::Delete]);
}

#[test]
fn some_services_get_no_slices() {
    let deleted = with(service(json!({})), terminating());
    for service in [service(json!({"selector": null})), service(json!({"type": "ExternalName"})), deleted] {
        assert_eq!(verbs(&mut cluster(service, [pod(1, json!({}))])), []);
    }
}

#[test]
fn a_slice_holds_a_hundred_and_only_those_that_change_are_written() {
    let mut model = settled(json!({}), []);
    assert_eq!(sizes(&model), [0]);
    (0..250).for_each(|number| drop(model.put(pod(number, json!({})))));
    assert_eq!(verbs(&mut model), [Verb::Update, Verb::Create, Verb::Create]);
    assert_eq!(sizes(&model), [100, 100, 50]);

    model.patch("p0", ready(false));
    assert_eq!(verbs(&mut model), [Verb::Update]);
    // A newcomer takes the place of one that left, rather than have a second slice written.
    model.patch("p0", json!({"status": {"phase": "Failed"}}));
    model.put(pod(250, json!({})));
    assert_eq!(verbs(&mut model), [Verb::Update]);
    model.put(pod(251, json!({})));
    assert_eq!((verbs(&mut model), sizes(&model)), (vec![Verb::Update], vec![100, 100, 51]));
    (300..360).for_each(|number| drop(model.put(pod(number, json!({})))));
    assert_eq!((verbs(&mut model), sizes(&model)), (vec![Verb::Create], vec![100, 100, 51, 60]));

    model.patch("web", json!({"spec": {"selector": {"app": "none"}}}));
    assert_eq!(verbs(&mut model), [Verb::Update, Verb::Delete, Verb::Delete, Verb::Delete]);
    assert_eq!(sizes(&model), [0]);
}

#[test]
fn a_pod_is_compared_with_few_of_a_thousand_services_that_share_a_label() {
    let labels = |number: usize| json!({"a-release": "shop", "name": number.to_string()});
    let mut selectors = Selectors::default();
    for number in 0..1000 {
        let service = object::<Service>(&format!("s{number}"), json!({"spec": {"selector": labels(number)}}));
        selectors.insert(&serde_json::from_value(service).unwrap());
    }
    let pod: Pod = serde_json::from_value(pod(1, json!({"metadata": {"labels": labels(500)}}))).unwrap();
    assert_eq!(Vec::from_iter(selectors.candidates(&pod).map(|service| service.name())), ["s0", "s500"]);
}

#[test]
fn endpoints_keep_unready_pods_apart_and_drop_terminating_ones() {
    let pods = || {
        [pod(1, json!({})), pod(2, ready(false)), pod(3, terminating()), pod(4, json!({"spec": {"containers": []}}))]
    };
    let outline = |spec| {
        let ends = |list: &Value| {
            String::from_iter(list.as_array().into_iter().flatten().filter_map(|it| it["ip"].as_str()?.chars().last()))
        };
        let ports = |it: &Value| {
            Vec::from_iter(it["ports"].as_array().into_iter().flatten().filter_map(|it| it["port"].as_i64()))
        };
        let show =
            |it: &Value| format!("{}/{} {:?}", ends(&it["addresses"]), ends(&it["notReadyAddresses"]), ports(it));
        Vec::from_iter(legacy_endpoints(spec, pods())["subsets"].as_array().unwrap().iter().map(show))
    };
    assert_eq!(outline(json!({})), ["1/2 [8080]"]);
    assert_eq!(outline(json!({"publishNotReadyAddresses": true})), ["123/ [8080]"]);
    assert_eq!(outline(json!({"clusterIP": "None", "ports": null})), ["14/2 []"]);
    let ports = json!([{"name": "a", "port": 1}, {"name": "b", "port": 2}, {"name": "c", "protocol": "TCP", "targetPort": "http"}]);
    assert_eq!(outline(json!({"ports": ports})), ["14/2 [1, 2]", "1/2 [8080]"]);
    assert_eq!(legacy_endpoints(json!({"selector": null}), pods()), Value::Null);
}

#[test]
fn endpoints_hold_a_thousand_addresses_and_prefer_ready_ones() {
    let endpoints = legacy_endpoints(json!({}), (0..1002).map(|number| pod(number, ready(number > 4))));
    let count = |list: &str| endpoints["subsets"][0][list].as_array().unwrap().len();
    assert_eq!((count("addresses"), count("notReadyAddresses")), (997, 3));
    assert_eq!(endpoints["metadata"]["annotations"], json!({"endpoints.kubernetes.io/over-capacity": "truncated"}));
}

#[test]
fn endpoints_go_with_their_service_but_may_come_before_it() {
    let (ours, users) = (legacy_endpoints(json!({}), []), object::<Endpoints>("web", json!({})));
    for (endpoints, has_outlived_one, stays) in
        [(ours, false, false), (users.clone(), true, false), (users, false, true)]
    {
        let mut model = Model::of([endpoints]);
        model.apply(legacy::plan_without_service(&model.all()[0], has_outlived_one));
        assert_eq!(!model.objects.is_empty(), stays);
    }
}

fn mirrored(subset: Value) -> Model {
    let annotations = json!({"note": "x", "kubectl.kubernetes.io/last-applied-configuration": "{}"});
    let endpoints = json!({"metadata": {"uid": "endpoints", "annotations": annotations}, "subsets": [subset]});
    let mut model = cluster(service(json!({"selector": null})), [object::<Endpoints>("web", endpoints)]);
    model.settle(plan_mirror);
    model
}

#[test]
fn a_users_endpoints_are_mirrored_for_as_long_as_nothing_says_otherwise() {
    let model = mirrored(json!({
        "addresses": [{"ip": "10.0.0.1", "hostname": "h"}, {"ip": "FD00::1"}],
        "notReadyAddresses": [{"ip": "10.0.0.1"}, {"ip": "10.0.0.2"}],
        "ports": [{"port": 80, "protocol": "TCP"}],
    }));
    let [v4, v6] = &slices_in(&model)[..] else { panic!("{:?}", model.objects) };
    let expected = json!([
        {"addresses": ["10.0.0.1"], "hostname": "h", "conditions": {"ready": true}},
        {"addresses": ["10.0.0.2"], "conditions": {"ready": false}},
    ]);
    assert_eq!((&v4["endpoints"], &v6["endpoints"][0]["addresses"]), (&expected, &json!(["fd00::1"])));
    assert_eq!(v4["ports"], json!([{"name": "", "port": 80, "protocol": "TCP"}]));
    assert_eq!(v4["metadata"]["annotations"], json!({"note": "x"}));
    assert_eq!(v4["metadata"]["ownerReferences"][0]["kind"], "Endpoints");

    for (uid, patch) in [
        ("endpoints", json!({"metadata": {"labels": {"endpointslice.kubernetes.io/skip-mirror": "true"}}})),
        ("endpoints", json!({"subsets": null})),
        ("web", json!({"spec": {"selector": {"app": "web"}}})),
        ("web", json!({"metadata": {"deletionTimestamp": at(0)}})),
    ] {
        let mut model = model.clone();
        model.patch(uid, patch);
        model.settle(plan_mirror);
        assert!(sizes(&model).is_empty());
    }
}

#[test]
fn a_thousand_addresses_of_a_subset_are_mirrored() {
    let addresses = Vec::from_iter((1..=1002).map(|number| json!({"ip": format!("fd00::{number}")})));
    let model = mirrored(json!({"addresses": addresses}));
    assert_eq!(sizes(&model), [1000]);
    assert!(model.events[0].ends_with("2 addresses were skipped"));
}

#[test]
fn a_load_balancer_is_published_at_the_ready_nodes() {
    let node = |number: u8, rest| {
        let status = json!({"status": {"addresses": [{"type": "InternalIP", "address": format!("10.1.0.{number}")}]}});
        object::<Node>(&format!("n{number}"), [ready(true), rest].into_iter().fold(status, with))
    };
    let excluded = json!({"metadata": {"labels": {"node.kubernetes.io/exclude-from-external-load-balancers": ""}}});
    let mut model = cluster(
        service(json!({"type": "LoadBalancer"})),
        [node(1, json!({})), node(2, ready(false)), node(3, excluded)],
    );
    let published = |model: &mut Model| {
        model.settle(|model| balancer::plan(&model.all()[0], &model.all()));
        model.objects[0]["status"]["loadBalancer"]["ingress"].clone()
    };
    assert_eq!(published(&mut model), json!([{"ip": "10.1.0.1", "ipMode": "VIP"}]));
    model.patch("n1", ready(false));
    assert_eq!(published(&mut model), Value::Null);
    assert_eq!(model.events, ["EnsuredLoadBalancer: Ensured load balancer"]);

    assert!(balancer::is_ours(&model.all()[0]));
    model.patch("web", json!({"spec": {"loadBalancerClass": "example.com/other"}}));
    assert!(!balancer::is_ours(&model.all()[0]));
}
