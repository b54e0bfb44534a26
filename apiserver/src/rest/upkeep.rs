//! The writes by which the server keeps objects of its own. Each changes nothing if all is as it should be.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Call;
use crate::error::Result;
use crate::kinds::Part;
use crate::server::Server;
use crate::store::Key;

impl Server {
    /// Creates the object at `key` from `whole` or, if it exists, merges `essentials` into it.
    pub async fn ensure(self: &Arc<Self>, key: &Key, whole: &Value, essentials: &Value) -> Result<()> {
        let call = Call::about(self, key)?;
        let _turn = self.store.turn(key).await;
        if self.store.get(key).is_some() {
            return call.merge(Part::Main, essentials).await;
        }
        let mut whole = whole.clone();
        json_patch::merge(&mut whole, &json!({"metadata": {"name": key.name()}}));
        let mut object = call.target.resource.read(whole)?;
        call.place(object.meta_mut())?;
        match call.insert(object).await {
            // Another apiserver was quicker.
            Err(_) if self.store.get(key).is_some() => call.merge(Part::Main, essentials).await,
            outcome => outcome.map(drop),
        }
    }

    pub async fn amend_status(self: &Arc<Self>, key: &Key, patch: &Value) -> Result<()> {
        let _turn = self.store.turn(key).await;
        Call::about(self, key)?.merge(Part::Status, patch).await
    }
}

impl Call {
    async fn merge(&self, part: Part, patch: &Value) -> Result<()> {
        let merged = self.rewrite(part, |_, old| {
            let mut object = old.to_value()?;
            json_patch::merge(&mut object, patch);
            self.target.resource.read(object)
        });
        merged.await.map(drop)
    }
}
