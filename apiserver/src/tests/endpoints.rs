//! The `kubernetes` Service, and the warning about Endpoints.

use std::net::Ipv4Addr;

use serde_json::json;

use super::{Api, version};
use crate::rest::{OwnService, Peer};

const SERVICE: &str = "/api/v1/namespaces/default/services/kubernetes";
const ENDPOINTS: &str = "/api/v1/namespaces/default/endpoints/kubernetes";
const SLICES: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";
const SLICE: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes";

fn own(api: &Api, address: Option<[u8; 4]>, port: u16) -> OwnService {
    OwnService::new(api.server.clone(), [10, 96, 0, 1].into(), Peer { address: address.map(Ipv4Addr::from), port })
}

#[tokio::test]
async fn the_kubernetes_service_follows_the_server_from_start_to_start() {
    let api = Api::start().await;
    assert!(own(&api, None, 1).restore().await);
    assert_eq!(api.get(SLICE).await.ok().get("endpoints"), Some(&json!(null)));

    let moved = own(&api, Some([10, 0, 0, 9]), 2);
    assert!(moved.restore().await);
    let spec = api.get(SERVICE).await.ok()["spec"].clone();
    assert_eq!(spec["clusterIP"], "10.96.0.1");
    assert_eq!(spec["ports"], json!([{"name": "https", "protocol": "TCP", "port": 443, "targetPort": 2}]));
    let reply = api.get(ENDPOINTS).await;
    assert!(reply.headers["warning"].to_str().unwrap().contains("v1 Endpoints is deprecated"));
    assert_eq!(reply.ok()["subsets"][0]["addresses"], json!([{"ip": "10.0.0.9"}]));

    let before = version(&api.get(SLICES).await.ok());
    assert!(moved.restore().await);
    assert_eq!(version(&api.get(SLICES).await.ok()), before);
}

#[tokio::test]
async fn its_objects_are_put_back_when_changed_or_deleted() {
    let api = Api::start().await;
    let own = own(&api, Some([10, 0, 0, 9]), 1);
    let meddle = async {
        let mut events = api.watch(&format!("{SLICES}?watch=1")).await;
        let original = events.expect("ADDED").await["endpoints"].clone();
        api.merge(SLICE, json!({"endpoints": null})).await.ok();
        events.expect("MODIFIED").await;
        assert_eq!(events.expect("MODIFIED").await["endpoints"], original);

        let mut events = api.watch("/api/v1/services?watch=1").await;
        events.expect("ADDED").await;
        api.delete(SERVICE, json!({})).await.ok();
        events.expect("DELETED").await;
        assert_eq!(events.expect("ADDED").await["spec"]["clusterIP"], "10.96.0.1");
    };
    tokio::select! {
        () = own.keep() => unreachable!(),
        () = meddle => {}
    }
}
