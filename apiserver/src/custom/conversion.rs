//! The webhook that converts custom objects between versions.

use std::sync::OnceLock;

use anyhow::{Context, bail, ensure};
use http::StatusCode;
use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;
use serde_json::{Value, json};

use crate::error::{ApiError, Result};
use crate::kinds::definition::ConversionWebhook;
use crate::remote::Remote;
use crate::server::Server;
use crate::validation::{self, metadata};
use crate::{codec, webhooks};

const SECONDS: u64 = 30;

pub struct Webhook {
    client: WebhookClientConfig,
    /// The `apiVersion` of its reviews.
    review_version: String,
    remote: OnceLock<Remote>,
}

impl Webhook {
    pub fn new(config: &ConversionWebhook) -> Option<Self> {
        let version = config.conversion_review_versions.iter().find(|it| matches!(it.as_str(), "v1" | "v1beta1"))?;
        let review_version = format!("apiextensions.k8s.io/{version}");
        Some(Self { client: config.client_config.clone()?, review_version, remote: OnceLock::new() })
    }

    pub async fn convert(&self, server: &Server, objects: &mut [&mut Value], to: &str) -> Result<()> {
        let Some(first) = objects.first() else { return Ok(()) };
        let from = format!("{}, Kind={}", text(&first["apiVersion"]), text(&first["kind"]));
        let outcome = async {
            let converted = self.call(server, json!(objects), to).await.context("failed")?;
            ensure!(
                converted.len() == objects.len(),
                "returned {} objects, expected {}",
                converted.len(),
                objects.len()
            );
            for (index, (object, converted)) in objects.iter_mut().zip(converted).enumerate() {
                let accepted = accept(object, converted, to);
                **object = accepted.with_context(|| format!("returned invalid converted object at index {index}"))?;
            }
            Ok(())
        };
        outcome.await.map_err(|why| {
            ApiError::with_code(StatusCode::INTERNAL_SERVER_ERROR, format!("conversion webhook for {from} {why:#}"))
        })
    }

    async fn call(&self, server: &Server, objects: Value, to: &str) -> anyhow::Result<Vec<Value>> {
        let uid = uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string();
        let mut review = json!({"apiVersion": self.review_version, "kind": "ConversionReview"});
        review["request"] = json!({"uid": uid, "desiredAPIVersion": to});
        review["request"]["objects"] = objects;
        let remote = self.remote.get_or_init(|| webhooks::remote(self.client.clone()));
        let mut reply: Value = remote.review(server, &review, SECONDS).await?;

        let response = reply.get("response").filter(|it| it.is_object()).context("no response provided")?;
        if self.review_version.ends_with("/v1") {
            let is_review = ["apiVersion", "kind"].iter().all(|field| reply[field] == review[field]);
            ensure!(is_review, "expected webhook response of {}, Kind=ConversionReview", self.review_version);
            ensure!(response["uid"] == uid, "expected response.uid={uid:?}, got {:?}", text(&response["uid"]));
        }
        match (text(&response["result"]["status"]), text(&response["result"]["message"])) {
            ("Success", _) => {}
            (status, "") => bail!("response.result.status was '{status}', not 'Success'"),
            (_, message) => bail!("{message}"),
        }
        let converted = reply.pointer_mut("/response/convertedObjects").and_then(Value::as_array_mut);
        Ok(converted.map(std::mem::take).unwrap_or_default())
    }
}

/// Of the metadata, a webhook may change only labels and annotations.
fn accept(original: &Value, converted: Value, to: &str) -> anyhow::Result<Value> {
    let (kind, version) = (text(&converted["kind"]), text(&converted["apiVersion"]));
    ensure!(version == to, "invalid groupVersion (expected {to}, received {version})");
    ensure!(original["kind"] == kind, "invalid kind (expected {}, received {kind})", text(&original["kind"]));
    for field in ["name", "namespace", "uid"] {
        let [before, after] = [original, &converted].map(|object| text(&object["metadata"][field]));
        ensure!(before == after, "must have the same {field}: {before} != {after}");
    }
    let of = crate::schema::custom(to, kind);
    let mut converted = codec::normalize(converted, of)?.value;
    let mut changed = std::mem::replace(&mut converted["metadata"], original["metadata"].clone());
    for field in ["labels", "annotations"] {
        let entries = changed[field].take();
        if entries == original["metadata"][field] {
            continue;
        }
        let validate = if field == "labels" { metadata::labels } else { metadata::annotations };
        let typed = serde_json::from_value(entries.clone()).unwrap_or_default();
        let errors = validation::collect(|at| validate(&typed, at.child("metadata").child(field)));
        ensure!(errors.is_empty(), "{}", validation::summary(&errors));
        converted["metadata"][field] = entries;
    }
    Ok(converted)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
