//! CustomResourceDefinitions. What they define is served by `crate::custom`.

mod status;
#[cfg(test)]
mod tests;
mod types;
mod validation;
mod versions;

use std::collections::BTreeSet;

use coracle_api::ObjectExt;
use k8s_openapi::Resource;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

pub use self::status::Taken;
use self::types::{Conversion, Status};
pub use self::types::{ConversionWebhook, Definition, Names, Version};
pub use self::validation::validate_kind;
use super::table::Printer;
use super::typed::{Rules, advance_generation};
use super::zero::fill;
use super::{Kind, Part, Subresource};
use crate::custom::schema::{LIST_TYPE, Node, formats};
use crate::openapi::describe;
use crate::validation::Field;

/// The first part of their keys.
pub const RESOURCE: &str = "customresourcedefinitions.apiextensions.k8s.io";
/// Holds a deleted definition until its objects are gone.
pub const CLEANUP: &str = "customresourcecleanup.apiextensions.k8s.io";

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["crd".into(), "crds".into()],
        categories: vec!["api-extensions".into()],
        subresources: vec![Subresource::Status],
        describe: describe::<CustomResourceDefinition>,
        ..blank_row()
    }
}

/// The facts that definitions share with what they define.
pub fn blank_row() -> Kind {
    Kind { unconditional_update: false, ..Kind::undescribed::<Definition>() }
}

impl Rules for Definition {
    const NAMESPACED: bool = false;
    const FINALIZERS_NEED_DOMAIN: bool = false;
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("Scope", "Whether its objects are in namespaces.", |it, _| it.spec.scope.as_str().into()),
        Printer::<Self>::text("Versions", "The versions that are served.", |it, _| it.served_versions().into()),
        Printer::<Self>::date("Created At", "When it was created.", |it, _| it.created().to_string().into()),
        Printer::<Self>::text("Group", "Its API group.", |it, _| it.spec.group.as_str().into()).wide(),
        Printer::<Self>::text("Kind", "The kind of its objects.", |it, _| it.spec.names.kind.as_str().into()).wide(),
        Printer::<Self>::text("ShortNames", "Its other names.", |it, _| it.spec.names.short_names.join(",").into())
            .wide(),
        Printer::<Self>::boolean("Established", "Whether it is served.", |it, _| it.status.is("Established").into())
            .wide(),
    ];

    fn set_defaults(&mut self) {
        (self.api_version, self.kind) = (Self::API_VERSION.into(), Self::KIND.into());
        let names = &mut self.spec.names;
        if names.singular.is_empty() {
            names.singular = names.kind.to_lowercase();
        }
        if names.list_kind.is_empty() && !names.kind.is_empty() {
            names.list_kind = format!("{}List", names.kind);
        }
        let conversion = self.spec.conversion.get_or_insert(Conversion { strategy: "None".into(), webhook: None });
        conversion.webhook.take_if(|webhook| *webhook == ConversionWebhook::default());
        if let Some(service) = conversion.webhook.as_mut().and_then(|it| it.client_config.as_mut()?.service.as_mut()) {
            fill(&mut service.port, 443);
        }
        if self.status.stored_versions.is_empty() {
            self.note_storage_version();
        }
    }

    fn prepare_create(&mut self) {
        (self.status, self.metadata.generation) = (Status::default(), Some(1));
        self.note_storage_version();
    }

    fn prepare_update(&mut self, part: Part, old: &Self) {
        if part == Part::Status {
            return self.spec.clone_from(&old.spec);
        }
        self.status.clone_from(&old.status);
        self.note_storage_version();
        if self.spec != old.spec {
            advance_generation(&mut self.metadata);
        }
    }

    fn validate(&self, at: Field) {
        validation::validate(self, None, at);
    }

    fn validate_update(&self, part: Part, old: &Self, at: Field) {
        match part {
            Part::Status => validation::validate_names(&self.status.accepted_names, at.child("status.acceptedNames")),
            _ => validation::validate(self, Some(old), at),
        }
    }

    fn warnings(&self, old: Option<&Self>) -> Vec<String> {
        self.oddities().difference(&old.map(Self::oddities).unwrap_or_default()).cloned().collect()
    }

    /// The first delete only marks it. From then on the finalizer holds it.
    fn holds_deletion(&self) -> bool {
        self.metadata.deletion_timestamp.is_none()
    }

    fn begin_deletion(&mut self) {
        // Unlike other kinds it keeps its generation, and so its watches, which are still to see the objects go.
        self.metadata.generation = self.metadata.generation.map(|generation| generation.saturating_sub(1));
        let finalizers = self.metadata.finalizers.get_or_insert_default();
        if !finalizers.iter().any(|name| name == CLEANUP) {
            finalizers.push(CLEANUP.into());
        }
        let message = "CustomResourceDefinition marked for deletion; CustomResource deletion will begin soon";
        self.status.set("Terminating", true, "InstanceDeletionPending", message);
    }
}

impl Definition {
    fn note_storage_version(&mut self) {
        let name = self.storage_version().map(|version| version.name.clone());
        let stored = &mut self.status.stored_versions;
        stored.extend(name.filter(|name| !stored.contains(name)));
    }

    fn served_versions(&self) -> String {
        let served = self.spec.versions.iter().filter(|version| version.served);
        let labels: BTreeSet<_> =
            served.map(|it| it.name.clone() + if it.storage { "(storage)" } else { "" }).collect();
        Vec::from_iter(labels).join(",")
    }

    /// What its schemas say that has no effect, or not all that one would expect.
    fn oddities(&self) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        for version in &self.spec.versions {
            Node(&version.schema["openAPIV3Schema"]).walk(&mut |part| {
                let is_scalar = matches!(part.text("type"), "" | "string" | "integer" | "number");
                if is_scalar && !part.text("format").is_empty() && formats::recognized(part).is_none() {
                    found.insert(format!("unrecognized format {:?}", part.text("format")));
                }
                if let ("set", item @ ("object" | "array")) = (part.text(LIST_TYPE), part.items().text("type")) {
                    let users = "server-side apply or CEL validation rules";
                    found.insert(format!("{LIST_TYPE}: set for items of type {item:?} is not supported by {users}"));
                }
            });
        }
        found
    }
}
