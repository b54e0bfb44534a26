//! An object of a custom resource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Map, Value};

use crate::kinds::Object;

#[derive(Clone)]
pub struct Instance {
    pub metadata: ObjectMeta,
    /// Every other field, `apiVersion` and `kind` included. Always an object.
    pub content: Value,
}

impl Instance {
    pub fn new(value: Value) -> serde_json::Result<Self> {
        let Value::Object(mut content) = value else { return Err(serde::de::Error::custom("it is not an object")) };
        let metadata = content.remove("metadata").map(serde_json::from_value).transpose()?.unwrap_or_default();
        Ok(Self { metadata, content: content.into() })
    }

    pub fn whole(&self) -> Value {
        let mut whole = self.content.clone();
        whole["metadata"] = serde_json::json!(self.metadata);
        whole
    }

    /// The value at a path such as `.spec.replicas`.
    pub fn at(&self, path: &str) -> Option<&Value> {
        steps(path).try_fold(&self.content, |value, name| value.get(name))
    }

    /// Sets the value at `path`, or removes it. Whatever is on the way to it becomes an object.
    pub fn set(&mut self, path: &str, value: Option<Value>) {
        fn fields(value: &mut Value) -> &mut Map<String, Value> {
            if !value.is_object() {
                *value = Map::new().into();
            }
            value.as_object_mut().expect("it was just made one")
        }
        let (parents, name) = path.rsplit_once('.').unwrap_or(("", path));
        let parent = steps(parents).fold(&mut self.content, |at, name| fields(at).entry(name).or_insert(Value::Null));
        match value {
            Some(value) => fields(parent).insert(name.to_owned(), value),
            None => fields(parent).remove(name),
        };
    }
}

/// No object is deeper than the bound, so the rest of a longer path cannot matter.
fn steps(path: &str) -> impl Iterator<Item = &str> {
    path.split('.').filter(|name| !name.is_empty()).take(crate::codec::MAX_DEPTH - 1)
}

impl Object for Instance {
    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }

    fn to_value(&self) -> serde_json::Result<Value> {
        Ok(self.whole())
    }

    fn boxed_clone(&self) -> Box<dyn Object> {
        Box::new(self.clone())
    }
}
