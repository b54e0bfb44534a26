//! The `binding` subresource, by which a scheduler gives a pod its node, once.

use axum::response::Response;
use coracle_api::ObjectExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Binding;

use super::Call;
use super::body::Body;
use crate::admission::review::Action;
use crate::error::{ApiError, Result, Subject, ensure_valid};
use crate::kinds::pod;

impl Call {
    pub(super) async fn bind(&self, body: &Body) -> Result<Response> {
        let mut binding: Binding = self.decode_as(body)?;
        self.place(&mut binding.metadata)?;
        let name = &binding.name().to_owned();
        let binding = self.vet_request(Action::Create, name, binding).await?;
        ensure_valid(Subject::core("Binding", name), &pod::validate_binding(&binding))?;

        let key = self.target.resource.key(&self.target.namespace, name);
        let _turn = self.server.store.turn(&key).await;
        loop {
            let current = self.current(&key)?;
            let mut object = self.target.resource.storage.load(current.json())?;
            self.check_uid(&binding.metadata, object.meta())?;
            self.check_revision(&binding.metadata, current.revision)?;
            pod::bind(object.downcast_mut().ok_or_else(ApiError::no_such_path)?, &binding, Timestamp::now())
                .map_err(|why| ApiError::conflict(Subject::core("pods/binding", name), why))?;
            if self.commit_change(&current, &*object).await?.is_some() {
                return self.done();
            }
        }
    }
}
