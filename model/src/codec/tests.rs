use k8s_openapi::api::core::v1::{Pod, Service};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::schema::find;

fn core(kind: &str) -> &'static Type {
    find("v1", kind).unwrap()
}

fn read(kind: &str, value: Value) -> Result<Decoded, DecodeError> {
    decode(value.to_string().as_bytes(), Format::Json, core(kind))
}

fn messages(decoded: &Decoded) -> Vec<String> {
    decoded.strict_errors.iter().map(ToString::to_string).collect()
}

/// A length-delimited protobuf record.
fn record(tag: u32, payload: impl AsRef<[u8]>) -> Vec<u8> {
    let varint = |number: usize| [number as u8 | 0x80, (number >> 7) as u8];
    [&varint((tag as usize) << 3 | 2)[..], &varint(payload.as_ref().len()), payload.as_ref()].concat()
}

fn envelope(api_version: &str, kind: &str, raw: &[u8]) -> Vec<u8> {
    [b"k8s\0".to_vec(), record(1, [record(1, api_version), record(2, kind)].concat()), record(2, raw)].concat()
}

#[test]
fn content_types_are_recognised() {
    assert_eq!(Format::from_content_type("Application/JSON; charset=utf-8"), Some(Format::Json));
    assert_eq!(Format::from_content_type(""), Some(Format::Json));
    assert_eq!(Format::from_content_type("text/plain"), None);
}

#[test]
fn zeros_are_unset_unless_behind_a_pointer() {
    let spec = json!({
        "hostNetwork": false, "enableServiceLinks": false, "nodeName": "", "tolerations": [], "priority": 0,
        "securityContext": {}, "affinity": null, "nodeSelector": {"a": null}, "containers": [{"resources": {}}],
    });
    let kept = json!({
        "enableServiceLinks": false, "priority": 0, "securityContext": {}, "nodeSelector": {"a": ""}, "containers": [{}],
    });
    assert_eq!(read("Pod", json!({"spec": spec, "status": {}})).unwrap().value, json!({"spec": kept}));
}

#[test]
fn quantities_times_and_base64_become_canonical() {
    let overhead = json!({"cpu": 0.5, "memory": "1024Mi", "pods": 3});
    let pod =
        read("Pod", json!({"spec": {"overhead": overhead}, "status": {"startTime": "2020-01-01T02:00:00.9+02:00"}}));
    let overhead = json!({"cpu": "500m", "memory": "1Gi", "pods": "3"});
    assert_eq!(
        pod.unwrap().value,
        json!({"spec": {"overhead": overhead}, "status": {"startTime": "2020-01-01T00:00:00Z"}})
    );
    assert_eq!(read("Secret", json!({"data": {"a": "aGVs\nbG8=\n"}})).unwrap().value["data"]["a"], "aGVsbG8=");
}

#[test]
fn a_bad_value_is_refused_with_its_place() {
    let cases = [
        (json!([]), "cannot unmarshal array into Go value of type v1.Pod"),
        (json!({"spec": {"priority": "1"}}), "string into Go struct field PodSpec.spec.priority of type int32"),
        (json!({"spec": {"priority": 2147483648_u32}}), "number 2147483648 into Go struct field PodSpec.spec.priority"),
        (json!({"spec": {"priority": 1.5}}), "number 1.5 into"),
        (json!({"spec": {"containers": {}}}), "PodSpec.spec.containers of type []v1.Container"),
        (
            json!({"metadata": {"labels": {"a": true}}}),
            "bool into Go struct field ObjectMeta.metadata.labels of type string",
        ),
        (json!({"spec": {"overhead": {"cpu": "lots"}}}), "(in field \"spec.overhead.cpu\")"),
        (json!({"status": {"startTime": "2020-01-01 00:00Z"}}), "parsing time \"2020-01-01 00:00Z\""),
    ];
    for (pod, expected) in cases {
        let error = read("Pod", pod).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    let error = read("Secret", json!({"data": {"a": "ab!d"}})).unwrap_err();
    assert_eq!(error.to_string(), "illegal base64 data at input byte 2 (in field \"data.a\")");
}

#[test]
fn unknown_and_duplicate_fields_are_dropped_and_named() {
    let json = br#"{"spec": {"nodeName": "a", "containers": [{"Name": "x"}], "nodeName": "b"}}"#;
    let yaml = b"spec:\n  nodeName: a\n  containers:\n  - Name: x\n  nodeName: b\n";
    for (body, format) in [(&json[..], Format::Json), (&yaml[..], Format::Yaml)] {
        let decoded = decode(body, format, core("Pod")).unwrap();
        assert_eq!(decoded.value, json!({"spec": {"nodeName": "b", "containers": [{}]}}));
        assert_eq!(
            messages(&decoded),
            ["unknown field \"spec.containers[0].Name\"", "duplicate field \"spec.nodeName\""]
        );
    }
}

#[test]
fn strict_errors_are_bounded() {
    let many: serde_json::Map<_, _> = (0..500).map(|n| (format!("{n}{}", "é".repeat(2000)), json!(1))).collect();
    let messages = messages(&normalize(many.into(), core("Pod")).unwrap());
    assert_eq!(messages.len(), 100);
    assert!(messages.iter().all(|message| message.chars().count() < 600));
}

#[test]
fn a_condition_without_its_time_still_deserializes() {
    let service = read("Service", json!({"status": {"conditions": [{"type": "A"}, null]}})).unwrap().value;
    serde_json::from_value::<Service>(service.clone()).unwrap();
    let encoded: Value = serde_json::from_slice(&encode(&service, core("Service"))).unwrap();
    assert_eq!(encoded.pointer("/status/conditions/0/lastTransitionTime"), Some(&Value::Null));
}

#[test]
fn encoding_follows_go() {
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"labels": {}, "creationTimestamp": null, "name": "p"},
        "spec": {"containers": [{"image": "", "readinessProbe": {"tcpSocket": {}}}]},
        "status": {"startTime": "2020-01-01T00:00:00.5Z"},
    });
    let expected = concat!(
        r#"{"kind":"Pod","apiVersion":"v1","metadata":{"name":"p"},"#,
        r#""spec":{"containers":[{"name":"","resources":{},"readinessProbe":{"tcpSocket":{"port":0}}}]},"#,
        r#""status":{"startTime":"2020-01-01T00:00:00Z"}}"#,
    );
    assert_eq!(String::from_utf8(encode(&pod, core("Pod"))).unwrap(), expected);
}

#[test]
fn yaml_is_version_1_1_with_anchors() {
    let yaml = "\u{feff}---\r
metadata:
  labels: &shared {80: web, quoted: 'no'}
  annotations: {<<: *shared, day: 2020-01-01}
spec:
  hostNetwork: yes
  nodeName: ~
  volumes:
  - secret: {defaultMode: 0644}
";
    let expected = json!({
        "metadata": {
            "labels": {"80": "web", "quoted": "no"},
            "annotations": {"80": "web", "quoted": "no", "day": "2020-01-01"},
        },
        "spec": {"hostNetwork": true, "volumes": [{"secret": {"defaultMode": 420}}]},
    });
    assert_eq!(decode(yaml.as_bytes(), Format::Yaml, core("Pod")).unwrap().value, expected);
}

#[test]
fn yaml_output_keeps_strings_that_look_like_other_things() {
    let texts =
        ["yes", "n", "0644", "1e3", "1_000", "null", "~", "", " a", "a: b", "a\n b\n", "<<", ".inf", "#", "\u{85}"];
    let map =
        json!({"data": texts.iter().map(|text| (text.to_string(), json!(text))).collect::<serde_json::Map<_, _>>()});
    let yaml = json_to_yaml(map.to_string().as_bytes()).unwrap();
    assert_eq!(decode(&yaml, Format::Yaml, core("ConfigMap")).unwrap().value, map);
}

#[test]
fn nesting_is_limited_even_in_unknown_fields() {
    let nested = |depth| format!("{{\"x\": {}{}}}", "[".repeat(depth), "]".repeat(depth));
    assert!(decode(nested(MAX_DEPTH - 1).as_bytes(), Format::Json, core("Pod")).is_ok());
    assert!(decode(&json_to_yaml(nested(MAX_DEPTH - 1).as_bytes()).unwrap(), Format::Yaml, core("Pod")).is_ok());
    for depth in [MAX_DEPTH, 100_000] {
        assert_eq!(decode(nested(depth).as_bytes(), Format::Json, core("Pod")).unwrap_err(), DecodeError::TooDeep);
        assert!(decode(format!("---\n{}", nested(depth)).as_bytes(), Format::Yaml, core("Pod")).is_err());
    }
    assert!(decode(format!("x:\n{}a", "- ".repeat(100_000)).as_bytes(), Format::Yaml, core("Pod")).is_err());

    let managed_fields = record(1, record(17, record(7, record(1, nested(MAX_DEPTH - 1)))));
    assert_eq!(
        decode(&envelope("v1", "Pod", &managed_fields), Format::Protobuf, core("Pod")).unwrap_err(),
        DecodeError::TooDeep
    );
}

#[test]
fn yaml_aliases_cannot_multiply_a_document() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
    let many_nodes = "a0: &a0 [x]\n".to_owned() + &(1..10).map(level).collect::<String>();
    let much_text = format!("a: &a {}\nb: [{}]", "x".repeat(10_000), "*a, ".repeat(1000));
    for bomb in [many_nodes, much_text] {
        assert!(matches!(decode(bomb.as_bytes(), Format::Yaml, core("Pod")), Err(DecodeError::Yaml(_))));
    }
}

#[test]
fn protobuf_decodes_to_the_same_normal_value() {
    let metadata = [record(1, "p"), record(5, ""), record(8, ""), record(11, [record(1, "a"), record(2, "")].concat())];
    let volume = [record(1, "v"), record(2, record(2, record(2, record(1, "1024Mi"))))].concat();
    let probe = record(10, record(1, record(3, record(1, [vec![8, 1, 16, 0], record(3, "http")].concat()))));
    let packed_groups = record(14, record(4, [1, 2]));
    let grace_period_of_zero = vec![4 << 3, 0];
    let spec = [record(1, volume), record(2, probe), grace_period_of_zero, packed_groups, record(999, "new")];
    let status = record(7, [8, 60]);
    let raw = [record(1, metadata.concat()), record(2, spec.concat()), record(3, status)].concat();
    let expected = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "labels": {"a": ""}},
        "spec": {
            "volumes": [{"name": "v", "emptyDir": {"sizeLimit": "1Gi"}}],
            "containers": [{"livenessProbe": {"tcpSocket": {"port": "http"}}}],
            "terminationGracePeriodSeconds": 0, "securityContext": {"supplementalGroups": [1, 2]},
        },
        "status": {"startTime": "1970-01-01T00:01:00Z"},
    });
    let body = envelope("v1", "Pod", &raw);
    assert_eq!(decode(&body, Format::Protobuf, core("Pod")).unwrap().value, expected);
    assert!(decode(&body[..body.len() - 1], Format::Protobuf, core("Pod")).is_err());
}

#[test]
fn protobuf_delete_options_come_in_any_group() {
    let options = find("meta.k8s.io/v1", "DeleteOptions").unwrap();
    let decoded = decode(&envelope("apps/v1", "DeleteOptions", &record(4, "Orphan")), Format::Protobuf, options);
    assert_eq!(decoded.unwrap().value["propagationPolicy"], "Orphan");
    let unknown = decode(&envelope("apps/v1", "Boat", &[]), Format::Protobuf, options);
    assert!(matches!(unknown, Err(DecodeError::UnknownKind { .. })));
}

#[test]
fn a_schema_has_floats_and_unions_in_json_and_in_protobuf() {
    let (api_version, kind) = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    let of = find(api_version, kind).unwrap();
    let definition = |schema: Value| json!({"apiVersion": api_version, "kind": kind, "spec": {"versions": [{"schema": {"openAPIV3Schema": schema}}]}});
    let normal =
        definition(json!({"maximum": 2, "default": [1], "items": {"type": "a"}, "additionalProperties": false}));

    let sent = json!({"maximum": 2.0, "default": [1], "items": {"type": "a", "typo": 1}, "additionalProperties": false, "x": 1});
    let decoded = normalize(definition(sent), of).unwrap();
    assert_eq!(messages(&decoded), [r#"unknown field "spec.versions[0].schema.openAPIV3Schema.x""#]);
    assert_eq!(decoded.value, normal);
    assert_eq!(decode(&encode(&normal, of), Format::Json, of).unwrap().value, normal);
    assert!(normalize(definition(json!({"additionalProperties": "yes"})), of).is_err());

    let maximum = [&[9 << 3 | 1][..], &2_f64.to_le_bytes()].concat();
    let schema = [record(8, record(1, "[1]")), maximum, record(24, record(1, record(5, "a"))), record(30, [8, 0])];
    let raw = record(2, record(7, record(4, record(1, schema.concat()))));
    assert_eq!(decode(&envelope(api_version, kind, &raw), Format::Protobuf, of).unwrap().value, normal);
}

#[test]
fn a_custom_resource_keeps_all_but_unknown_metadata() {
    let of = crate::schema::custom("example.com/v1", "Widget");
    let body = br#"{"spec": 1, "spec": {"a": 2.0, "b": null}, "metadata": {"name": "w", "typo": 1}, "kind": "Widget"}"#;
    let decoded = decode(body, Format::Json, of).unwrap();
    assert_eq!(messages(&decoded), [r#"duplicate field "spec""#, r#"unknown field "metadata.typo""#]);
    assert_eq!(encode(&decoded.value, of), br#"{"kind":"Widget","metadata":{"name":"w"},"spec":{"a":2,"b":null}}"#);
}

/// A well-typed value in which the next choice decides each field, so that zeros and nulls are common.
fn arbitrary(shape: Shape, choices: &mut impl Iterator<Item = u8>) -> Value {
    let choice = choices.next().unwrap_or(0);
    match shape {
        _ if choice == 0 => Value::Null,
        _ if choice == 1 => unset::zero(shape),
        Shape::Bool => true.into(),
        Shape::Int32 | Shape::Int64 | Shape::Float64 | Shape::IntOrString => choice.into(),
        Shape::String | Shape::Bytes => "text".into(),
        Shape::Time | Shape::MicroTime => "2020-02-29T12:00:00.123456789-01:00".into(),
        Shape::Quantity => format!("0.{choice}Ki").into(),
        Shape::Any | Shape::Union(_) => json!({"f:a": {}}),
        Shape::List(item) => (2..choice).map(|_| arbitrary(*item, choices)).collect(),
        Shape::Map(value) => json!({"key": arbitrary(*value, choices)}),
        Shape::Struct(of) => of.fields().iter().map(|field| (field.name, arbitrary(field.shape, choices))).collect(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_normal_pod_survives_its_type_and_its_encoding(choices in vec(0..5_u8, 0..2000)) {
        let of = core("Pod");
        let mut pod = arbitrary(Shape::Struct(of), &mut [2].into_iter().chain(choices));
        pod["apiVersion"] = "v1".into();
        pod["kind"] = "Pod".into();
        let normal = normalize(pod, of).unwrap().value;
        let bytes = encode(&normal, of);
        prop_assert_eq!(&decode(&bytes, Format::Json, of).unwrap().value, &normal);
        prop_assert_eq!(&decode(&json_to_yaml(&bytes).unwrap(), Format::Yaml, of).unwrap().value, &normal);
        // k8s-openapi fills a missing required pointer with zero, so it is the second write that must change nothing.
        let stored = |value| encode(&json!(serde_json::from_value::<Pod>(value).unwrap()), of);
        let typed: Pod = serde_json::from_value(normal.clone()).unwrap();
        let first = stored(normal);
        prop_assert_eq!(&typed::write(&typed, of).unwrap(), &first);
        let second = stored(decode(&first, Format::Json, of).unwrap().value);
        prop_assert_eq!(String::from_utf8(first), String::from_utf8(second));
    }

    #[test]
    fn damaged_protobuf_is_refused_or_normal(noise in vec(0..24_u8, 0..12), part in 1..4_u32) {
        let body = envelope("v1", "Pod", &record(part, noise));
        match decode(&body, Format::Protobuf, core("Pod")) {
            Ok(decoded) => prop_assert_eq!(normalize(decoded.value.clone(), core("Pod")).unwrap().value, decoded.value),
            Err(error) => prop_assert!(matches!(error, DecodeError::Protobuf(_)), "{}", error),
        }
    }
}
