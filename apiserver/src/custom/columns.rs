//! The columns that `kubectl get` prints for a custom resource.

use coracle_api::age;
use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceColumnDefinition;
use serde_json::Value;

use super::json_path::JsonPath;
use crate::kinds::definition::Definition;
use crate::kinds::zero::Text;
use crate::kinds::{Column, Printer};

pub struct Columns(Vec<(Column, JsonPath)>);

impl Columns {
    /// As upstream, they end before the first path that cannot be read.
    pub fn new(defined: &[CustomResourceColumnDefinition]) -> Self {
        let age = [CustomResourceColumnDefinition {
            name: "Age".into(),
            type_: "date".into(),
            json_path: ".metadata.creationTimestamp".into(),
            description: Some(Printer::<Definition>::AGE.definition().description),
            ..Default::default()
        }];
        let read = |column: &CustomResourceColumnDefinition| {
            let by_path = || format!("Custom resource definition column (in JSONPath format): {}", column.json_path);
            let heading = Column {
                name: column.name.clone(),
                type_: column.type_.clone(),
                format: column.format.text().to_owned(),
                description: column.description.clone().unwrap_or_else(by_path),
                priority: column.priority.unwrap_or(0),
            };
            Some((heading, JsonPath::parse(&column.json_path)?))
        };
        Self(if defined.is_empty() { &age[..] } else { defined }.iter().map_while(read).collect())
    }

    pub fn headings(&self) -> Vec<Column> {
        let own = self.0.iter().map(|(heading, _)| heading.clone());
        [Printer::<Definition>::NAME.definition()].into_iter().chain(own).collect()
    }

    pub fn cells(&self, object: &Value, now: Timestamp) -> Vec<Value> {
        let own = self.0.iter().map(|(heading, path)| path.first(object).and_then(|it| cell(&heading.type_, it, now)));
        [object["metadata"]["name"].clone()].into_iter().chain(own.map(Option::unwrap_or_default)).collect()
    }
}

fn cell(column_type: &str, value: &Value, now: Timestamp) -> Option<Value> {
    Some(match (column_type, value) {
        ("string", Value::String(_)) | ("number", Value::Number(_)) | ("boolean", Value::Bool(_)) => value.clone(),
        ("string", Value::Null) => "<no value>".into(),
        ("string", other) => other.to_string().into(),
        ("integer", Value::Number(number)) => number.as_i64().or(number.as_f64().map(|it| it as i64))?.into(),
        ("date", Value::String(text)) if text.is_empty() => "<unknown>".into(),
        ("date", Value::String(text)) => text.parse().map_or("<invalid>".into(), |then| age::since(then, now)).into(),
        _ => return None,
    })
}
