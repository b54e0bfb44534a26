mod records;
mod wire;

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use coracle_component::informer::Change;
use hickory_server::proto::rr::{Name, Record};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde_json::{Value, from_value, json};

use super::catalog::Catalog;

const ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 96, 0, 10));

/// `@` stands for `ns.svc.cluster.local.`, here and in `lines`.
fn name(text: &str) -> Name {
    Name::from_ascii(text.replace('@', "ns.svc.cluster.local.")).unwrap()
}

fn lines(records: &[Record]) -> Vec<String> {
    let line = |record: &Record| format!("{} {} {}", record.name, record.record_type(), record.data);
    records.iter().map(|record| line(record).replace("ns.svc.cluster.local.", "@")).collect()
}

fn add_service(catalog: &mut Catalog, name: &str, spec: Value) {
    let service = json!({"metadata": {"namespace": "ns", "name": name}, "spec": spec});
    catalog.observe_service(&Change::Added(Arc::new(from_value(service).unwrap())));
}

fn slice(name: &str, service: &str, ports: Value, endpoints: Value) -> Arc<EndpointSlice> {
    let metadata = json!({"namespace": "ns", "name": name, "labels": {"kubernetes.io/service-name": service}});
    let slice = json!({"metadata": metadata, "addressType": "IPv4", "ports": ports, "endpoints": endpoints});
    Arc::new(from_value(slice).unwrap())
}

fn cluster() -> Catalog {
    let mut catalog = Catalog::default();
    catalog.observe_namespace(&Change::Added(Arc::new(from_value(json!({"metadata": {"name": "ns"}})).unwrap())));
    let ports =
        json!([{"name": "http", "port": 80, "protocol": "TCP"}, {"name": "log", "port": 514, "protocol": "UDP"}]);
    add_service(&mut catalog, "web", json!({"clusterIP": "10.96.1.1", "clusterIPs": ["10.96.1.1"], "ports": ports}));
    for name in ["db", "bare", "idle", "crowd"] {
        add_service(&mut catalog, name, json!({"clusterIP": "None", "clusterIPs": ["None"]}));
    }
    for (name, target) in [
        ("out", "www.example.test"),
        ("in", "web.ns.svc.cluster.local."),
        ("twice", "out.ns.svc.cluster.local"),
        ("circle", "circle.ns.svc.cluster.local"),
        ("dangling", "gone.ns.svc.cluster.local"),
        ("numeric", "192.0.2.1"),
        ("overlong", &"a".repeat(64)),
    ] {
        add_service(&mut catalog, name, json!({"type": "ExternalName", "externalName": target}));
    }
    let (sql, unready) = (json!([{"name": "sql", "port": 5432, "protocol": "TCP"}]), json!({"ready": false}));
    let db = json!([
        {"addresses": ["10.244.0.2"], "hostname": "db-0", "conditions": {"ready": true}},
        {"addresses": ["10.244.0.3"], "hostname": "db-1", "conditions": unready},
        {"addresses": ["10.244.0.4"]},
    ]);
    let crowd = (0..100).map(|number| json!({"addresses": [format!("10.244.9.{number}")]})).collect();
    for slice in [
        slice("web-a", "web", ports, json!([{"addresses": ["10.244.0.9"]}])),
        slice("db-a", "db", sql.clone(), db),
        slice("db-b", "db", sql.clone(), json!([{"addresses": ["fd00::2"], "hostname": "db-0"}])),
        slice("bare-a", "bare", Value::Null, json!([{"addresses": ["10.244.0.2"]}, {"addresses": ["a.test"]}])),
        slice("idle-a", "idle", sql, json!([{"addresses": ["10.244.0.5"], "conditions": unready}])),
        slice("crowd-a", "crowd", Value::Null, crowd),
    ] {
        catalog.observe_slice(&Change::Added(slice));
    }
    catalog
}
