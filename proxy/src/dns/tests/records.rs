use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::Key;
use coracle_component::informer::Change;
use hickory_server::proto::op::ResponseCode;
use hickory_server::proto::rr::RecordType::{self, A, AAAA, CNAME, MX, NS, PTR, SOA, SRV, TXT};
use proptest::prelude::{ProptestConfig, prop_assert_eq, proptest};
use proptest::test_runner::RngSeed;
use proptest::{collection, option};
use serde_json::{Value, json};

use super::{ADDRESS, add_service, cluster, lines, name, slice};
use crate::dns::catalog::Catalog;
use crate::dns::zone::{Answer, Zone};

const AUTHORITY: &str = "cluster.local. SOA ns.dns.cluster.local. hostmaster.cluster.local. 0 7200 1800 86400 30";

fn ask(catalog: &Catalog, question: &str, kind: RecordType) -> Option<Answer> {
    Zone { domain: &name("cluster.local."), address: ADDRESS, catalog }.answer(&name(question), kind)
}

#[test]
fn each_kind_of_name_has_its_records() {
    let catalog = cluster();
    let cases: &[(&str, RecordType, &[&str])] = &[
        ("web.@", A, &["A 10.96.1.1"]),
        ("WeB.NS.svc.Cluster.LOCAL.", A, &["A 10.96.1.1"]),
        ("10-244-0-9.web.@", A, &["A 10.244.0.9"]),
        ("db.@", A, &["A 10.244.0.2", "A 10.244.0.4"]),
        ("db.@", AAAA, &["AAAA fd00::2"]),
        ("db-0.db.@", A, &["A 10.244.0.2"]),
        ("10-244-0-4.db.@", A, &["A 10.244.0.4"]),
        ("bare.@", A, &["A 10.244.0.2"]),
        ("10-1-2-3.ns.pod.cluster.local.", A, &["A 10.1.2.3"]),
        ("fd00--7.ns.pod.cluster.local.", AAAA, &["AAAA fd00::7"]),
        ("_http._tcp.web.@", SRV, &["SRV 0 100 80 web.@"]),
        ("_log._udp.web.@", SRV, &["SRV 0 100 514 web.@"]),
        ("web.@", SRV, &["SRV 0 50 80 web.@", "SRV 0 50 514 web.@"]),
        ("_sql._tcp.db.@", SRV, &["SRV 0 33 5432 10-244-0-4.db.@", "SRV 0 33 5432 db-0.db.@"]),
        ("1.1.96.10.in-addr.arpa.", PTR, &["PTR web.@"]),
        ("2.0.244.10.in-addr.arpa.", PTR, &["PTR 10-244-0-2.bare.@", "PTR db-0.db.@"]),
        ("out.@", CNAME, &["CNAME www.example.test."]),
        ("dns-version.cluster.local.", TXT, &["TXT 1.1.0"]),
        ("cluster.local.", NS, &["NS ns.dns.cluster.local."]),
        ("ns.dns.cluster.local.", A, &["A 10.96.0.10"]),
    ];
    for (question, kind, data) in cases {
        let expected: Vec<_> = data.iter().map(|data| format!("{} {data}", name(question))).collect();
        let expected: Vec<_> = expected.iter().map(|line| line.replace("ns.svc.cluster.local.", "@")).collect();
        let answer = ask(&catalog, question, *kind).unwrap();
        assert_eq!(
            (answer.code, lines(&answer.answers), answer.authorities),
            (ResponseCode::NoError, expected, vec![])
        );
    }
    assert_eq!(lines(&ask(&catalog, "cluster.local.", SOA).unwrap().answers), [AUTHORITY]);
    assert_eq!(
        lines(&ask(&catalog, "_sql._tcp.db.@", SRV).unwrap().additionals),
        ["10-244-0-4.db.@ A 10.244.0.4", "db-0.db.@ A 10.244.0.2", "db-0.db.@ AAAA fd00::2"]
    );
}

#[track_caller]
fn assert_denied(catalog: &Catalog, question: &str, kind: RecordType, code: ResponseCode) {
    let answer = ask(catalog, question, kind).unwrap();
    assert_eq!((answer.code, answer.answers), (code, vec![]), "{question} {kind}");
    assert_eq!(lines(&answer.authorities), [AUTHORITY]);
}

#[test]
fn a_name_without_such_records_gets_an_empty_answer() {
    let catalog = cluster();
    for (question, kind) in [("web.@", AAAA), ("web.@", MX), ("web.@", CNAME), ("bare.@", SRV), ("out.@", SRV)] {
        assert_denied(&catalog, question, kind, ResponseCode::NoError);
    }
    for question in ["cluster.local.", "svc.cluster.local.", "ns.pod.cluster.local.", "@", "circle.@", "dangling.@"] {
        assert_denied(&catalog, question, A, ResponseCode::NoError);
    }
}

#[test]
fn a_name_that_does_not_exist_is_denied_for_every_type() {
    let catalog = cluster();
    let absent = "gone.@ idle.@ db-1.db.@ db.db.@ 10-244-0-2.db.@ x.out.@ numeric.@ overlong.@ *.@ _http._udp.web.@ \
                  _sql._tcp.bare.@ a._http._tcp.web.@ web.other.svc.cluster.local. other.svc.cluster.local. \
                  web.cluster.local. web.ns.cluster.local. 10-1-2-3.other.pod.cluster.local. 10-1-2.ns.pod.cluster.local.";
    for question in absent.split_whitespace() {
        [A, AAAA, SRV, TXT]
            .into_iter()
            .for_each(|kind| assert_denied(&catalog, question, kind, ResponseCode::NXDomain));
    }
}

#[test]
fn aliases_are_followed_to_an_address_or_out_of_the_cluster() {
    let catalog = cluster();
    let inward = ask(&catalog, "in.@", A).unwrap();
    assert_eq!(lines(&inward.answers), ["in.@ CNAME web.@", "web.@ A 10.96.1.1"]);
    let outward = ask(&catalog, "twice.@", A).unwrap();
    assert_eq!(lines(&outward.answers), ["twice.@ CNAME out.@", "out.@ CNAME www.example.test."]);
    assert_eq!((inward.continues_at, outward.continues_at), (None, Some(name("www.example.test."))));
}

#[test]
fn other_names_and_unknown_addresses_are_left_to_the_resolvers() {
    let catalog = cluster();
    for (question, kind) in [
        ("www.example.test.", A),
        ("notcluster.local.", A),
        (".", NS),
        ("3.0.244.10.in-addr.arpa.", PTR),
        ("0.1.96.10.in-addr.arpa.", PTR),
        ("9.244.10.in-addr.arpa.", PTR),
        ("1.1.96.10.in-addr.arpa.", A),
    ] {
        assert_eq!(ask(&catalog, question, kind), None, "{question}");
    }
}

#[test]
fn a_service_takes_its_names_with_it() {
    let mut catalog = cluster();
    add_service(&mut catalog, "web", json!({"type": "ExternalName", "externalName": "a.test"}));
    assert_eq!(ask(&catalog, "1.1.96.10.in-addr.arpa.", PTR), None);
    let db = Arc::new(catalog.service(&Key::new("ns", "db")).unwrap().clone());
    catalog.observe_service(&Change::Deleted(db));
    assert_denied(&catalog, "db-0.db.@", A, ResponseCode::NXDomain);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// Slices are rewritten, moved between Services and deleted, and share their few addresses.
    #[test]
    fn the_catalog_depends_only_on_the_present_slices(
        writes in collection::vec((0..3_u8, option::of((0..2_u8, collection::vec(0..4_u8, 0..4)))), 0..20),
    ) {
        let (mut followed, mut present) = (Catalog::default(), BTreeMap::new());
        for (number, contents) in writes {
            let (service, hosts) = contents.clone().unwrap_or_default();
            let endpoints = hosts.iter().map(|host| json!({"addresses": [format!("10.0.0.{host}")]})).collect();
            let new = slice(&number.to_string(), &service.to_string(), Value::Null, endpoints);
            let change = match (present.remove(&number), contents) {
                (_, None) => Change::Deleted(new),
                (None, Some(_)) => Change::Added(new),
                (Some(old), Some(_)) => Change::Updated { old, new },
            };
            present.extend(change.after().map(|new| (number, new.clone())));
            followed.observe_slice(&change);
        }
        let mut fresh = Catalog::default();
        present.into_values().for_each(|slice| fresh.observe_slice(&Change::Added(slice)));
        prop_assert_eq!(followed, fresh);
    }
}
