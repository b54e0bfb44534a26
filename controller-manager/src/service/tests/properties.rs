use std::collections::{BTreeMap, BTreeSet};

use coracle_api::Key;
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointConditions};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;

use super::*;
use crate::model::config;
use crate::ownership::controller_reference;
use crate::service::Labels;
use crate::service::backend::Port;
use crate::service::packing::{Packing, Shape, Wanted};
use crate::service::selection::Selectors;

const CAPACITY: usize = 3;

/// The port and readiness of each address.
type World = BTreeMap<u8, (i32, bool)>;

fn worlds() -> impl Strategy<Value = World> {
    btree_map(0..14_u8, (1..=3, any::<bool>()), 0..14)
}

fn plan_packing(model: &Model, world: &World) -> Plan {
    let mut wanted = Wanted::new();
    for (address, &(number, is_ready)) in world {
        let ports = vec![Port { name: None, number, protocol: None, app_protocol: None }];
        let conditions = Some(EndpointConditions { ready: Some(is_ready), ..Default::default() });
        let endpoint = Endpoint { addresses: vec![address.to_string()], conditions, ..Default::default() };
        wanted.entry(Shape { address_type: "IPv4".into(), ports }).or_default().push(endpoint);
    }
    let packing = Packing {
        service: Key::new("ns", "web"),
        manager: "test",
        owner: controller_reference(&*model.all::<Service>()[0]),
        labels: Labels::new(),
        annotations: None,
        capacity: CAPACITY,
        may_create: true,
    };
    packing.plan(&wanted, &model.all())
}

/// What the slices list, in order and with any repeats.
fn listed(model: &Model) -> Vec<(u8, (i32, bool))> {
    let mut all = Vec::new();
    for slice in model.all::<EndpointSlice>() {
        let port = slice.ports.as_ref().unwrap()[0].port.unwrap();
        for Endpoint { addresses, conditions, .. } in slice.endpoints.iter().flatten() {
            all.push((addresses[0].parse().unwrap(), (port, conditions.as_ref().unwrap().ready.unwrap())));
        }
    }
    all.sort();
    all
}

fn labels() -> impl Strategy<Value = Labels> {
    btree_map("[abc]", "[xy]", 0..=3)
}

proptest! {
    #![proptest_config(config())]

    /// Each world's first plan is cut short, as by a kill.
    #[test]
    fn one_plan_lists_every_endpoint_once_whatever_came_before(history in vec((worlds(), worlds(), any::<u16>()), 1..4)) {
        let mut model = Model::of([service(json!({}))]);
        for (interrupted, world, landed) in history {
            let mut plan = plan_packing(&model, &interrupted);
            let mut bits = (0..16).map(|bit| (landed >> bit) & 1 == 1).cycle();
            plan.stages.iter_mut().for_each(|stage| stage.retain(|_| bits.next().unwrap()));
            model.apply(plan);

            model.apply(plan_packing(&model, &world));
            prop_assert_eq!(listed(&model), Vec::from_iter(world.clone()));
            prop_assert!(sizes(&model).iter().all(|size| (1..=CAPACITY).contains(size)));
            prop_assert!(!plan_packing(&model, &world).has_actions());
        }
    }

    #[test]
    fn one_endpoint_that_comes_goes_or_changes_costs_one_write(mut world in worlds(), address in 0..14_u8, leaves: bool) {
        let mut model = Model::of([service(json!({}))]);
        model.apply(plan_packing(&model, &world));
        match world.remove(&address) {
            Some(_) if leaves => None,
            Some((port, is_ready)) => world.insert(address, (port, !is_ready)),
            None => world.insert(address, (1, true)),
        };
        prop_assert_eq!(plan_packing(&model, &world).stages.concat().len(), 1);
    }

    #[test]
    fn slices_and_endpoints_agree_on_which_pods_are_ready(pods in vec(any::<[bool; 3]>(), 0..8), publishes: bool) {
        let pods = pods.into_iter().enumerate().map(|(number, [is_ready, is_terminating, is_moved])| {
            let state = with(ready(is_ready), listening(if is_moved { 1 } else { 2 }));
            pod(number, with(state, if is_terminating { terminating() } else { json!({}) }))
        });
        let service = with(service(json!({"publishNotReadyAddresses": publishes})), json!({"metadata": {"uid": "service"}}));
        let mut model = cluster(service, pods);
        model.apply(plan_slices(&model));
        model.apply(plan_legacy(&model));
        prop_assert!(!plan_slices(&model).has_actions() && !plan_legacy(&model).has_actions());

        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let in_slices = slices_in(&model).into_iter().flat_map(|slice| items(&slice["endpoints"]));
        let in_slices = in_slices.filter(|it| it["conditions"]["ready"] == true).map(|it| it["addresses"][0].to_string());
        let subsets = items(&model.get("web").unwrap()["subsets"]);
        let in_subsets = subsets.iter().flat_map(|it| items(&it["addresses"])).map(|it| it["ip"].to_string());
        prop_assert_eq!(BTreeSet::from_iter(in_slices), BTreeSet::from_iter(in_subsets));
    }

    #[test]
    fn the_index_finds_the_services_that_a_scan_would(all in vec((labels(), any::<bool>()), 0..12), own in labels()) {
        let pod: Pod = serde_json::from_value(pod(1, json!({"metadata": {"labels": own}}))).unwrap();
        let (mut selectors, mut kept, mut removed) = (Selectors::default(), Vec::new(), Vec::new());
        for (number, (selector, stays)) in all.into_iter().enumerate() {
            let service = object::<Service>(&format!("s{number}"), json!({"spec": {"selector": selector}}));
            let service: Arc<Service> = serde_json::from_value(service).unwrap();
            selectors.insert(&service);
            if stays { kept.push(service) } else { removed.push(service) }
        }
        removed.iter().for_each(|service| selectors.remove(service));
        let found = |service: &Arc<Service>| selects(service, &pod).then(|| service.key());
        prop_assert_eq!(
            BTreeSet::from_iter(selectors.candidates(&pod).filter_map(found)),
            BTreeSet::from_iter(kept.iter().filter_map(found))
        );
    }
}
