//! A CustomResourceDefinition. k8s-openapi has one too, but here each schema stays JSON, or is not parsed at all.

use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition, CustomResourceDefinitionCondition,
    CustomResourceSubresources, SelectableField,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::{ClusterResourceScope, Metadata, Resource};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "S: Deserialize<'de> + Default"))]
pub struct Definition<S = Value> {
    pub api_version: String,
    pub kind: String,
    pub metadata: ObjectMeta,
    pub spec: Spec<S>,
    pub status: Status,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "S: Deserialize<'de> + Default"))]
pub struct Spec<S> {
    pub group: String,
    pub names: Names,
    pub scope: String,
    pub versions: Vec<Version<S>>,
    pub conversion: Option<Conversion>,
    pub preserve_unknown_fields: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Names {
    pub plural: String,
    pub singular: String,
    pub short_names: Vec<String>,
    pub kind: String,
    pub list_kind: String,
    pub categories: Vec<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "S: Deserialize<'de> + Default"))]
pub struct Version<S> {
    pub name: String,
    pub served: bool,
    pub storage: bool,
    pub deprecated: bool,
    pub deprecation_warning: Option<String>,
    /// An object that holds the `openAPIV3Schema`.
    pub schema: S,
    pub subresources: Option<CustomResourceSubresources>,
    pub additional_printer_columns: Vec<CustomResourceColumnDefinition>,
    pub selectable_fields: Vec<SelectableField>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conversion {
    pub strategy: String,
    pub webhook: Option<ConversionWebhook>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConversionWebhook {
    pub client_config: Option<WebhookClientConfig>,
    pub conversion_review_versions: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub conditions: Option<Vec<CustomResourceDefinitionCondition>>,
    pub accepted_names: Names,
    pub stored_versions: Vec<String>,
    pub observed_generation: i64,
}

impl<S> Definition<S> {
    pub fn is_namespaced(&self) -> bool {
        self.spec.scope == "Namespaced"
    }

    /// The names under which it is served, or would be.
    pub fn names(&self) -> &Names {
        if self.is_accepted() { &self.status.accepted_names } else { &self.spec.names }
    }

    /// Whether it has been granted a full set of names, now or before it asked for others.
    pub fn is_accepted(&self) -> bool {
        !self.status.accepted_names.kind.is_empty()
            && (self.status.is("Established") || self.status.is("NamesAccepted"))
    }

    pub fn storage_version(&self) -> Option<&Version<S>> {
        self.spec.versions.iter().find(|version| version.storage)
    }

    pub fn conversion_client(&self) -> Option<&WebhookClientConfig> {
        self.spec.conversion.as_ref()?.webhook.as_ref()?.client_config.as_ref()
    }
}

impl Resource for Definition {
    const API_VERSION: &str = CustomResourceDefinition::API_VERSION;
    const GROUP: &str = CustomResourceDefinition::GROUP;
    const KIND: &str = CustomResourceDefinition::KIND;
    const VERSION: &str = CustomResourceDefinition::VERSION;
    const URL_PATH_SEGMENT: &str = CustomResourceDefinition::URL_PATH_SEGMENT;
    type Scope = ClusterResourceScope;
}

impl Metadata for Definition {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
