//! `autoscaling/v1`, whose fields hold one CPU target. The rest of a stored autoscaler travels in annotations,
//! so that a client of v1 can read it and write it back without loss.

use std::sync::Arc;

use k8s_openapi::api::autoscaling::{v1, v2};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Map, Value, json};

use super::v1_metrics::Form;
use crate::kinds::typed::Typed;
use crate::kinds::{Kind, View};
use crate::{codec, openapi, schema};

const PREFIX: &str = "autoscaling.alpha.kubernetes.io/";

/// A field of v2 that v1 keeps as JSON in an annotation.
struct Carried {
    annotation: &'static str,
    part: &'static str,
    field: &'static str,
    pack: fn(Value) -> Value,
    unpack: fn(Value) -> Value,
}

const CARRIED: [Carried; 4] = [
    Carried {
        annotation: "metrics",
        part: "spec",
        field: "metrics",
        pack: |metrics| Form::SPEC.to_v1(metrics),
        unpack: |metrics| Form::SPEC.to_v2(metrics),
    },
    Carried { annotation: "behavior", part: "spec", field: "behavior", pack: pack_behavior, unpack: unpack_behavior },
    Carried {
        annotation: "current-metrics",
        part: "status",
        field: "currentMetrics",
        pack: |metrics| Form::STATUS.to_v1(metrics),
        unpack: |metrics| Form::STATUS.to_v2(metrics),
    },
    Carried { annotation: "conditions", part: "status", field: "conditions", pack: |it| it, unpack: |it| it },
];

pub fn kind() -> Kind {
    let stored_plural = "horizontalpodautoscalers";
    Kind {
        version: "v1".into(),
        view: Some(View { stored_group: "autoscaling", stored_plural, from_stored, stored_fields: &[] }),
        describe: openapi::describe::<v1::HorizontalPodAutoscaler>,
        strategy: Arc::new(Typed::<v2::HorizontalPodAutoscaler> { translate: to_stored, ..Typed::default() }),
        ..super::kind()
    }
}

/// They are never stored, or they would contradict the fields.
pub fn drop_annotations(metadata: &mut ObjectMeta) {
    let is_carrier = |name: &str| CARRIED.iter().any(|it| name.strip_prefix(PREFIX) == Some(it.annotation));
    metadata.annotations.iter_mut().for_each(|annotations| annotations.retain(|name, _| !is_carrier(name)));
    metadata.annotations.take_if(|annotations| annotations.is_empty());
}

/// Both conversions are given normal values, so each part that they index is an object or absent.
fn from_stored(mut object: Value) -> Value {
    object["apiVersion"] = "autoscaling/v1".into();
    if let Some(metrics) = object["spec"]["metrics"].as_array_mut()
        && let Some(index) = metrics.iter().position(|metric| cpu_percent(metric, "target").is_some())
    {
        let percent = cpu_percent(&metrics.remove(index), "target");
        object["spec"]["targetCPUUtilizationPercentage"] = percent.into();
    }
    let statuses = object["status"]["currentMetrics"].as_array();
    let percent = statuses.and_then(|statuses| statuses.iter().rev().find_map(|status| cpu_percent(status, "current")));
    object["status"]["currentCPUUtilizationPercentage"] = percent.into();

    for Carried { annotation, part, field, pack, .. } in CARRIED {
        let value = object[part][field].take();
        if !value.is_null() && value != json!([]) {
            object["metadata"]["annotations"][format!("{PREFIX}{annotation}")] = pack(value).to_string().into();
        }
    }
    object
}

fn to_stored(object: &mut Value) {
    object["apiVersion"] = "autoscaling/v2".into();
    if let Some(percent) = object["status"]["currentCPUUtilizationPercentage"].as_i64() {
        let resource = json!({"name": "cpu", "current": {"averageUtilization": percent}});
        object["status"]["currentMetrics"] = json!([{"type": "Resource", "resource": resource}]);
    }
    for carried in &CARRIED {
        if let Some(value) = carried.read(object) {
            object[carried.part][carried.field] = value;
        }
    }
    let percent = object["spec"]["targetCPUUtilizationPercentage"].as_i64().and_then(|it| i32::try_from(it).ok());
    if let Some(percent) = percent {
        let others = object["spec"]["metrics"].as_array().into_iter().flatten().cloned();
        object["spec"]["metrics"] = others.chain([json!(super::cpu_utilization(percent))]).collect();
    }
}

impl Carried {
    /// The field's value, as normal as if it had been sent to v2. As upstream, a malformed annotation is ignored.
    fn read(&self, object: &Value) -> Option<Value> {
        let text = object["metadata"]["annotations"][format!("{PREFIX}{}", self.annotation)].as_str()?;
        let alone = json!({self.part: {self.field: (self.unpack)(serde_json::from_str(text).ok()?)}});
        let normal = codec::normalize(alone, schema::find("autoscaling/v2", "HorizontalPodAutoscaler")?).ok()?;
        normal.value[self.part].get(self.field).cloned()
    }
}

fn cpu_percent(metric: &Value, side: &str) -> Option<i64> {
    let is_cpu = metric["type"] == "Resource" && metric["resource"]["name"] == "cpu";
    metric["resource"][side]["averageUtilization"].as_i64().filter(|_| is_cpu)
}

/// Upstream writes this one annotation with capitalised names, and with nulls for what is unset.
fn pack_behavior(mut behavior: Value) -> Value {
    for rules in behavior.as_object_mut().into_iter().flat_map(Map::values_mut).filter_map(Value::as_object_mut) {
        for name in ["stabilizationWindowSeconds", "tolerance"] {
            rules.entry(name).or_insert(Value::Null);
        }
    }
    with_initials(behavior, str::make_ascii_uppercase)
}

fn unpack_behavior(behavior: Value) -> Value {
    with_initials(behavior, str::make_ascii_lowercase)
}

fn with_initials(value: Value, recase: fn(&mut str)) -> Value {
    let rename = |(mut name, value): (String, Value)| {
        name.get_mut(..1).into_iter().for_each(recase);
        (name, with_initials(value, recase))
    };
    match value {
        Value::Object(fields) => fields.into_iter().map(rename).collect(),
        Value::Array(items) => items.into_iter().map(|item| with_initials(item, recase)).collect(),
        scalar => scalar,
    }
}
