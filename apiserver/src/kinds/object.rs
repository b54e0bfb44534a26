//! An object of any kind, as the request path handles it.

use std::any::Any;

use k8s_openapi::Metadata;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde_json::Value;

use crate::codec;
use crate::schema::Type;

pub trait Object: Any + Send + Sync {
    fn meta(&self) -> &ObjectMeta;
    fn meta_mut(&mut self) -> &mut ObjectMeta;
    fn to_value(&self) -> serde_json::Result<Value>;
    fn boxed_clone(&self) -> Box<dyn Object>;

    /// The JSON that upstream would write for it.
    fn encode(&self, schema: &'static Type) -> serde_json::Result<Vec<u8>> {
        Ok(codec::encode(&self.to_value()?, schema))
    }
}

impl dyn Object {
    pub fn downcast_ref<K: Object>(&self) -> Option<&K> {
        (self as &dyn Any).downcast_ref()
    }

    pub fn downcast_mut<K: Object>(&mut self) -> Option<&mut K> {
        (self as &mut dyn Any).downcast_mut()
    }
}

impl<K: Metadata<Ty = ObjectMeta> + Serialize + Clone + Send + Sync + 'static> Object for K {
    fn meta(&self) -> &ObjectMeta {
        self.metadata()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.metadata_mut()
    }

    fn to_value(&self) -> serde_json::Result<Value> {
        serde_json::to_value(self)
    }

    fn boxed_clone(&self) -> Box<dyn Object> {
        Box::new(self.clone())
    }

    fn encode(&self, schema: &'static Type) -> serde_json::Result<Vec<u8>> {
        codec::encode_typed(self, schema)
    }
}
