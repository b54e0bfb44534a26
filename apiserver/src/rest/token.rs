//! The `token` subresource, which signs a token for a ServiceAccount and stores nothing.

use axum::response::Response;
use coracle_api::{ObjectExt, PodExt, time};
use coracle_component::client::PartialObject;
use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::{BoundObjectReference, TokenRequest, TokenRequestStatus};
use k8s_openapi::api::core::v1::Pod;
use serde::de::DeserializeOwned;

use super::body::Body;
use super::{Call, with_status};
use crate::admission::review::Action;
use crate::authorization::Mode;
use crate::authorization::node::{self, restriction};
use crate::error::{ApiError, Result, Subject, ensure_valid};
use crate::kinds::zero::{Items, Text, fill};
use crate::store::Key;
use crate::tokens::{Binding, LONGEST_SECONDS, Reference, SHORTEST_SECONDS};
use crate::validation::{self, Field};

const GROUP: &str = "authentication.k8s.io";
const DEFAULT_SECONDS: i64 = 3600;

impl Call {
    pub(super) async fn issue_token(&self, body: &Body) -> Result<Response> {
        let (tokens, name) = (&self.server.authenticator.tokens, &self.target.name);
        let mut request: TokenRequest = self.decode_as(body)?;
        fill(&mut request.metadata.name, name);
        fill(&mut request.spec.get_or_insert_default().expiration_seconds, DEFAULT_SECONDS);
        let mut request = self.vet_request(Action::Create, name, request).await?;
        let account: PartialObject = self.existing("serviceaccounts", &self.target.namespace, name)?;
        let subject = Subject { group: GROUP, kind: "TokenRequest", name };
        ensure_valid(subject, &validation::collect(|at| validate(&request, &account, at)))?;
        if let Some(uid) = request.metadata.uid.as_ref().filter(|uid| *uid != account.uid()) {
            let why = format!(
                "the UID in the token request ({uid}) does not match the UID of the service account ({})",
                account.uid()
            );
            return Err(ApiError::conflict(subject, why));
        }

        let spec = request.spec.get_or_insert_default();
        if let Some(node) = node::name(&self.user).filter(|_| self.server.authorizer.uses(Mode::Node)) {
            let named = spec.bound_object_ref.as_ref().map_or("", |bound| bound.name.text());
            let pod = self.existing::<Pod>("pods", account.namespace(), named).ok();
            restriction::token(node, spec, pod.as_ref()).map_err(|why| ApiError::forbidden(self.subject(), why))?;
        }
        let binding = self.binding(&account, spec.bound_object_ref.as_ref())?;
        if spec.audiences.items().is_empty() {
            spec.audiences = Some(tokens.audiences.clone());
        }
        let asked = spec.expiration_seconds.unwrap_or(DEFAULT_SECONDS);
        let seconds = *spec.expiration_seconds.insert(asked.min(tokens.longest_seconds));
        if seconds < asked {
            self.warn(vec![format!("requested expiration of {asked} seconds shortened to {seconds} seconds")]);
        }
        if spec.attestations.take().is_some() {
            self.warn(vec!["spec.attestations: Coracle attests to nothing, and ignores this field".to_owned()]);
        }
        let now = Timestamp::now();
        let token = tokens.issue(binding, spec.audiences.items(), seconds, now).map_err(ApiError::internal)?;
        let expiration_timestamp = Some(time::stamp(time::after(now, seconds)));
        request.status = Some(TokenRequestStatus { token: Some(token), expiration_timestamp });
        (request.metadata.namespace, request.metadata.uid) = (account.metadata.namespace, account.metadata.uid);
        request.metadata.creation_timestamp = Some(time::stamp(now));
        Ok(with_status(StatusCode::CREATED, self.renderer.plain(&request)?))
    }

    fn binding(&self, account: &PartialObject, wanted: Option<&BoundObjectReference>) -> Result<Binding> {
        let namespace = account.namespace();
        let mut binding =
            Binding { namespace: namespace.to_owned(), serviceaccount: Reference::to(account), ..Binding::default() };
        let Some(wanted) = wanted else { return Ok(binding) };
        let (kind, name, api_version) = (wanted.kind.text(), wanted.name.text(), wanted.api_version.text());
        let refer = |resource: &str, namespace: &str, name: &str| {
            self.existing::<PartialObject>(resource, namespace, name).map(|object| Reference::to(&object))
        };
        let bound = match api_version.split_once('/').unwrap_or(("", api_version)) {
            ("", _) if kind == "Secret" => binding.secret.insert(refer("secrets", namespace, name)?),
            ("", _) if kind == "Node" => binding.node.insert(refer("nodes", "", name)?),
            ("", _) if kind == "Pod" => {
                let pod: Pod = self.existing("pods", namespace, name)?;
                if pod.spec.as_ref().is_none_or(|spec| spec.service_account_name.text() != account.name()) {
                    return Err(ApiError::bad_request(format!(
                        "cannot bind token for serviceaccount {:?} to pod running with different serviceaccount name.",
                        account.name()
                    )));
                }
                let gone = |name: &str| Reference { name: name.to_owned(), uid: String::new() };
                binding.node = pod.node_name().map(|node| refer("nodes", "", node).unwrap_or_else(|_| gone(node)));
                binding.pod.insert(Reference::to(&pod))
            }
            (group, version) => {
                let why = format!("cannot bind token to object of type {group}/{version}, Kind={kind}");
                return Err(ApiError::bad_request(why));
            }
        };
        if let Some(uid) = wanted.uid.as_ref().filter(|uid| **uid != bound.uid) {
            let why = format!(
                "the UID in the bound object reference ({uid}) does not match the UID in record. \
                 The object might have been deleted and then recreated"
            );
            return Err(ApiError::conflict(Subject::core(kind, name), why));
        }
        Ok(binding)
    }

    fn existing<K: DeserializeOwned>(&self, resource: &str, namespace: &str, name: &str) -> Result<K> {
        let found = self.server.read(&Key::new(resource, namespace, name));
        found.ok_or_else(|| ApiError::not_found(Subject::core(resource, name)))
    }
}

fn validate(request: &TokenRequest, account: &PartialObject, at: Field) {
    for (field, sent, own) in
        [("name", request.name(), account.name()), ("namespace", request.namespace(), account.namespace())]
    {
        if !sent.is_empty() && sent != own {
            at.child("metadata")
                .child(field)
                .invalid(sent, format!("must match the service account {field} if specified"));
        }
    }
    let at = at.child("spec.expirationSeconds");
    match request.spec.as_ref().and_then(|spec| spec.expiration_seconds) {
        Some(seconds @ ..SHORTEST_SECONDS) => at.invalid(seconds, "may not specify a duration less than 10 minutes"),
        Some(seconds) if seconds > LONGEST_SECONDS => {
            at.invalid(seconds, "may not specify a duration larger than 2^32 seconds");
        }
        _ => {}
    }
}
