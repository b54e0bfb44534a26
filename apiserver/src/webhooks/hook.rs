//! One webhook: whether a write concerns it, the call, and what its answer means.

use std::sync::Arc;

use anyhow::{Context, ensure};
use coracle_component::tls::Trusted;
use http::StatusCode;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhook, NamedRuleWithOperations, WebhookClientConfig};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use serde::Deserialize;
use serde_json::json;

use crate::admission::review::{Matcher, Review, selector};
use crate::error::{ApiError, Result};
use crate::kinds::zero::Text;
use crate::patch::{Patch, PatchType};
use crate::policies::{Conditions, Declarations, Inputs};
use crate::registry::Resource;
use crate::remote::{Address, Remote};
use crate::server::Server;

pub struct Hook {
    name: String,
    matcher: Matcher,
    conditions: Option<Conditions>,
    remote: Remote,
    seconds: u64,
    /// The `apiVersion` of its reviews.
    review_version: String,
    is_optional: bool,
    pub is_reinvoked: bool,
}

pub struct Answer<'a> {
    hook: &'a Hook,
    known: Arc<Resource>,
    response: Response,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply {
    api_version: Option<String>,
    kind: Option<String>,
    response: Option<Response>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Response {
    uid: String,
    allowed: bool,
    status: Option<Status>,
    patch: Option<ByteString>,
    patch_type: Option<String>,
    warnings: Option<Vec<String>>,
}

pub fn remote(config: WebhookClientConfig) -> Remote {
    let address = match config.service {
        Some(it) => Address::Service {
            namespace: it.namespace,
            name: it.name,
            port: it.port.unwrap_or(443),
            path: it.path.unwrap_or_default(),
        },
        None => Address::Url(config.url.unwrap_or_default()),
    };
    Remote::new(address, config.ca_bundle.as_ref().map_or(Trusted::System, |pem| Trusted::Pem(&pem.0)), None)
}

impl Hook {
    /// Those of a stored configuration. A validating webhook has the fields of a mutating one, but for one.
    pub fn all_in(json: &[u8]) -> serde_json::Result<Vec<Self>> {
        #[derive(Deserialize)]
        struct Configuration {
            webhooks: Option<Vec<MutatingWebhook>>,
        }
        Ok(serde_json::from_slice::<Configuration>(json)?.webhooks.into_iter().flatten().map(Self::new).collect())
    }

    fn new(hook: MutatingWebhook) -> Self {
        let rules = hook.rules.into_iter().flatten().map(|rule| NamedRuleWithOperations {
            api_groups: rule.api_groups,
            api_versions: rule.api_versions,
            operations: rule.operations,
            resources: rule.resources,
            scope: rule.scope,
            resource_names: None,
        });
        let mut versions = hook.admission_review_versions.iter().map(String::as_str);
        let version = versions.find(|version| matches!(*version, "v1" | "v1beta1")).unwrap_or("v1");
        Self {
            matcher: Matcher {
                rules: rules.collect(),
                takes_equivalents: hook.match_policy.text() != "Exact",
                namespaces: selector(&hook.namespace_selector),
                objects: selector(&hook.object_selector),
                ..Matcher::default()
            },
            conditions: hook.match_conditions.map(|all| Conditions::new(&all, &Declarations::new(false))),
            remote: remote(hook.client_config),
            seconds: hook.timeout_seconds.unwrap_or(10).unsigned_abs().into(),
            review_version: format!("admission.k8s.io/{version}"),
            is_optional: hook.failure_policy.text() == "Ignore",
            is_reinvoked: hook.reinvocation_policy.text() == "IfNeeded",
            name: hook.name,
        }
    }

    /// `None` if the write does not concern it, or if it fails and may.
    pub async fn ask(&self, server: &Server, review: &Review) -> Result<Option<Answer<'_>>> {
        let Some(known) = self.matcher.find(server, review) else { return Ok(None) };
        let uid = uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string();
        let mut body = json!({"kind": "AdmissionReview", "apiVersion": self.review_version});
        body["request"] = review.request(server, &known, &uid).await?;
        match self.conditions.as_ref().map(|all| all.hold(&Inputs::new(server, review, &body["request"]))) {
            None | Some(Ok(true)) => {}
            Some(Err(why)) if !self.is_optional => return Err(ApiError::forbidden(review.subject(), why)),
            Some(_) => return Ok(None),
        }
        let reply = self.remote.review(server, &body, self.seconds).await.context("failed to call webhook");
        match reply.and_then(|reply| self.check(reply, &uid).context("received invalid webhook response")) {
            Ok(response) => Ok(Some(Answer { hook: self, known, response })),
            // The causes may quote the reply, and that the object.
            Err(error) if self.is_optional && review.resource.kind.is_confidential() => {
                tracing::warn!("going on without the webhook {:?}: {error}", self.name);
                Ok(None)
            }
            Err(error) if self.is_optional => {
                tracing::warn!("going on without the webhook {:?}: {error:#}", self.name);
                Ok(None)
            }
            Err(error) => Err(ApiError::internal(format!("failed calling webhook {:?}: {error:#}", self.name))),
        }
    }

    fn check(&self, reply: Reply, uid: &str) -> anyhow::Result<Response> {
        let (sent, response) = (&self.review_version, reply.response.context("webhook response was absent")?);
        // The older version asks for none of this.
        if sent.ends_with("/v1") {
            let (version, kind) = (reply.api_version.text(), reply.kind.text());
            ensure!(
                (version, kind) == (sent, "AdmissionReview"),
                "expected webhook response of {sent}, Kind=AdmissionReview, got {version}, Kind={kind}"
            );
            ensure!(response.uid == uid, "expected response.uid={uid:?}, got {:?}", response.uid);
            let has_patch = response.patch.as_ref().is_some_and(|patch| !patch.0.is_empty());
            ensure!(
                !has_patch || response.patch_type.is_some(),
                "webhook returned response.patch but not response.patchType"
            );
            ensure!(matches!(response.patch_type.text(), "" | "JSONPatch"), "unsupported response.patchType");
        }
        Ok(response)
    }
}

impl Answer<'_> {
    pub fn verdict(&mut self, warnings: &mut Vec<String>) -> Result<()> {
        warnings.extend(self.response.warnings.take().into_iter().flatten());
        if self.response.allowed {
            return Ok(());
        }
        let status = self.response.status.take().unwrap_or_default();
        let denial = format!("admission webhook {:?} denied the request", self.hook.name);
        let message = match [status.message.text(), status.reason.text()].into_iter().find(|text| !text.is_empty()) {
            Some(why) => format!("{denial}: {why}"),
            None => format!("{denial} without explanation"),
        };
        let code = status.code.and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok());
        let code = code.filter(|code| code.as_u16() >= 400).unwrap_or(StatusCode::BAD_REQUEST);
        Err(ApiError::relayed(code, Status { message: Some(message), ..status }))
    }

    /// Applies the patch, if there is one, and tells whether that changed the object.
    pub async fn patch(self, server: &Server, review: &mut Review) -> Result<bool> {
        let Some(ByteString(patch)) = self.response.patch.filter(|it| !matches!(&it.0[..], b"" | b"null" | b"[]"))
        else {
            return Ok(false);
        };
        let name = &self.hook.name;
        if review.object.is_null() {
            let why = "attempted to modify the object, which is not supported for this operation";
            return Err(ApiError::internal(format!("admission webhook {name:?} {why}")));
        }
        let edit = |object| Ok(Patch::parse(PatchType::Json, &patch)?.apply(object, self.known.schema)?);
        let unusable = |error| ApiError::internal(format!("the patch from admission webhook {name:?} failed: {error}"));
        review.change(server, &self.known, edit).await.map_err(unusable)
    }
}
