//! Namespaces, which stay until the namespace controller has emptied them and lifted `spec.finalizers`.

use coracle_api::ObjectExt;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::json;

use super::table::Printer;
use super::typed::{Rules, Selectable};
use super::zero::{Items, Text, fill};
use super::{Kind, Part, Subresource};
use crate::validation::syntax::{self, Rule};
use crate::validation::{Field, metadata};

const FINALIZER: &str = "kubernetes";
const UNDELETABLE: [&str; 3] = ["default", "kube-public", "kube-system"];
const NODE_LEASES: &str = "kube-node-lease";

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["ns".into()],
        subresources: vec![Subresource::Finalize, Subresource::Status],
        delete_returns_object: true,
        delete_collection: false,
        system_objects: || {
            UNDELETABLE.iter().chain([&NODE_LEASES]).map(|name| json!({"metadata": {"name": name}})).collect()
        },
        why_undeletable: |name| UNDELETABLE.contains(&name).then_some("this namespace may not be deleted"),
        ..Kind::of::<Namespace>()
    }
}

fn phase(namespace: &Namespace) -> &str {
    namespace.status.as_ref().map_or("", |status| status.phase.text())
}

fn spec_finalizers(namespace: &Namespace) -> &[String] {
    namespace.spec.as_ref().map_or(&[], |spec| spec.finalizers.items())
}

impl Rules for Namespace {
    const NAMESPACED: bool = false;
    const NAME: Rule = syntax::dns_label;
    const FIELDS: &'static [Selectable<Self>] = &[("status.phase", |namespace| phase(namespace).into())];
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::text("Status", "Active or Terminating.", |namespace, _| phase(namespace).into()),
        Printer::AGE,
    ];

    fn set_defaults(&mut self) {
        if let Some(name) = self.metadata.name.clone() {
            self.metadata.labels.get_or_insert_default().insert("kubernetes.io/metadata.name".into(), name);
        }
        self.spec.get_or_insert_default();
        fill(&mut self.status.get_or_insert_default().phase, "Active");
    }

    fn prepare_create(&mut self) {
        self.status = None;
        // Again, since a generated name was not known at first.
        self.set_defaults();
        let finalizers = self.spec.get_or_insert_default().finalizers.get_or_insert_default();
        if !finalizers.iter().any(|name| name == FINALIZER) {
            finalizers.push(FINALIZER.into());
        }
    }

    fn prepare_update(&mut self, part: Part, old: &Self) {
        if part != Part::Finalizers {
            self.spec.clone_from(&old.spec);
        }
        if part != Part::Status {
            self.status.clone_from(&old.status);
        }
    }

    fn validate(&self, at: Field) {
        for name in spec_finalizers(self) {
            at.child("spec.finalizers").follows(name, syntax::qualified_name);
            at.child("spec.finalizers").follows(name, metadata::finalizer_has_domain);
        }
    }

    fn validate_update(&self, part: Part, _: &Self, at: Field) {
        self.validate(at);
        let (expected, when) = if self.is_terminating() { ("Terminating", "not empty") } else { ("Active", "empty") };
        if part == Part::Status && phase(self) != expected {
            let detail = format!("may only be '{expected}' if `deletionTimestamp` is {when}");
            at.child("status.Phase").invalid(phase(self), detail);
        }
    }

    fn begin_deletion(&mut self) {
        self.status.get_or_insert_default().phase = Some("Terminating".into());
    }

    fn holds_deletion(&self) -> bool {
        !spec_finalizers(self).is_empty()
    }
}
