//! Metrics as the annotations of `autoscaling/v1` spell them: flat, where v2 nests a name and a value.

use serde_json::{Map, Value, json};

/// A field's name in v1, then in v2.
type Renamed = (&'static str, &'static str);

struct Source {
    name: &'static str,
    plain: &'static [Renamed],
    /// What v1 calls the `selector` of v2's `metric`, if the source has one.
    selector: Option<&'static str>,
    /// The fields of v2's `target` or `current`. In v1 a `*` stands for that word.
    amounts: &'static [Renamed],
}

const USAGE: &[Renamed] = &[("*AverageUtilization", "averageUtilization"), ("*AverageValue", "averageValue")];

const SOURCES: [Source; 5] = [
    Source { name: "resource", plain: &[("name", "name")], selector: None, amounts: USAGE },
    Source {
        name: "containerResource",
        plain: &[("name", "name"), ("container", "container")],
        selector: None,
        amounts: USAGE,
    },
    Source { name: "pods", plain: &[], selector: Some("selector"), amounts: &[("*AverageValue", "averageValue")] },
    Source {
        name: "object",
        plain: &[("target", "describedObject")],
        selector: Some("selector"),
        amounts: &[("*Value", "value"), ("averageValue", "averageValue")],
    },
    Source {
        name: "external",
        plain: &[],
        selector: Some("metricSelector"),
        amounts: &[("*Value", "value"), ("*AverageValue", "averageValue")],
    },
];

/// Whether a list of metrics is the spec's or the status's, by what v2 calls their amounts.
#[derive(Clone, Copy, PartialEq)]
pub struct Form(&'static str);

impl Form {
    pub const SPEC: Self = Self("target");
    pub const STATUS: Self = Self("current");

    pub fn to_v1(self, metrics: Value) -> Value {
        each_source(metrics, |source, v2| {
            let mut v1 = renamed(v2, source.plain.iter().map(|&(v1, v2)| (v2, v1)));
            if let Some(selector) = source.selector {
                v1.extend(renamed(&v2["metric"], [("name", "metricName"), ("selector", selector)]));
            }
            v1.extend(renamed(&v2[self.0], source.amounts.iter().map(|&(v1, v2)| (v2, v1.replace('*', self.0)))));
            if source.name == "object" || (source.name == "external" && self == Self::STATUS) {
                v1.entry(format!("{}Value", self.0)).or_insert_with(|| "0".into());
            }
            v1
        })
    }

    pub fn to_v2(self, metrics: Value) -> Value {
        each_source(metrics, |source, v1| {
            let mut v2 = renamed(v1, source.plain.iter().copied());
            if let Some(selector) = source.selector {
                v2.insert("metric".into(), renamed(v1, [("metricName", "name"), (selector, "selector")]).into());
            }
            let mut amounts = renamed(v1, source.amounts.iter().map(|&(v1, v2)| (v1.replace('*', self.0), v2)));
            // In v1 a value cannot be left out, so beside an average it is zero.
            if amounts.contains_key("averageValue") && amounts.get("value") == Some(&json!("0")) {
                amounts.remove("value");
            }
            if self == Self::SPEC {
                let types = [("averageUtilization", "Utilization"), ("averageValue", "AverageValue")];
                let type_ = types.into_iter().find(|(field, _)| amounts.contains_key(*field));
                amounts.insert("type".into(), type_.map_or("Value", |(_, type_)| type_).into());
            }
            v2.insert(self.0.into(), amounts.into());
            v2
        })
    }
}

/// Converts whatever has the shape of a source, and leaves the rest for decoding to refuse.
fn each_source(mut metrics: Value, convert: impl Fn(&Source, &Value) -> Map<String, Value>) -> Value {
    for metric in metrics.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        // The status of a metric that failed is an empty type and nothing else.
        metric.entry("type").or_insert_with(|| "".into());
        for source in &SOURCES {
            if let Some(fields) = metric.get_mut(source.name).filter(|fields| fields.is_object()) {
                *fields = convert(source, fields).into();
            }
        }
    }
    metrics
}

/// Those of the fields that are set, each under its second name.
fn renamed(
    fields: &Value,
    names: impl IntoIterator<Item = (impl AsRef<str>, impl Into<String>)>,
) -> Map<String, Value> {
    let set = |name: &str| fields.get(name).filter(|value| !value.is_null()).cloned();
    names.into_iter().filter_map(|(from, to)| Some((to.into(), set(from.as_ref())?))).collect()
}
