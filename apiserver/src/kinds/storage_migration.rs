//! StorageVersionMigrations: requests to rewrite every stored object of a resource.

use k8s_openapi::api::storagemigration::v1::StorageVersionMigration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::parts::{Status, status};
use super::table::Printer;
use super::typed::Rules;
use super::zero::{Items, Text};
use super::{Kind, Part, Subresource};
use crate::validation::{Field, conditions, syntax};

pub fn kind() -> Kind {
    Kind {
        subresources: vec![Subresource::Status],
        unconditional_update: false,
        ..Kind::of::<StorageVersionMigration>()
    }
}

fn conditions_of(migration: &StorageVersionMigration) -> &[Condition] {
    migration.status.as_ref().map_or(&[], |status| status.conditions.items())
}

fn is_true(conditions: &[Condition], type_: &str) -> bool {
    conditions.iter().any(|condition| condition.type_ == type_ && condition.status == "True")
}

fn revision_of(migration: &StorageVersionMigration) -> &str {
    migration.status.as_ref().map_or("", |status| status.resource_version.text())
}

impl Rules for StorageVersionMigration {
    const STATUS: Option<Status<Self>> = status!(None);
    const STATUS_WRITES_METADATA: bool = false;
    const NAMESPACED: bool = false;
    const STORED_ONLY: Option<&'static str> = Some("No object is rewritten");
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("Resource", "What it migrates.", |migration, _| {
            let name =
                migration.spec.as_ref().map(|spec| format!("{}.{}", spec.resource.resource, spec.resource.group));
            name.text().trim_end_matches('.').into()
        }),
    ];

    fn set_defaults(&mut self) {
        self.spec.get_or_insert_default();
    }

    fn validate(&self, at: Field) {
        let (Some(spec), at) = (&self.spec, at.child("spec.resource")) else { return };
        at.child("resource").present_and_follows(&spec.resource.resource, syntax::dns_label);
        if !spec.resource.group.is_empty() {
            at.child("group").follows(&spec.resource.group, syntax::dns_subdomain);
        }
    }

    fn validate_update(&self, part: Part, old: &Self, at: Field) {
        if part != Part::Status {
            return at.child("spec").immutable(&self.spec, &old.spec);
        }
        let (at, revision, now) = (at.child("status"), revision_of(self), conditions_of(self));
        if !revision_of(old).is_empty() {
            at.child("resourceVersion").immutable(revision, revision_of(old));
        } else if !revision.is_empty() && revision.parse::<u64>().is_err() {
            at.child("resourceVersion").invalid(revision, format!("resource version is not well formed: {revision}"));
        }
        conditions::validate(now, at);
        let [succeeded, failed, running] = ["Succeeded", "Failed", "Running"].map(|it| is_true(now, it));
        let had = |outcome| is_true(conditions_of(old), outcome);
        let contradictions = [
            (succeeded && failed, "Both success and failed conditions cannot be true at the same time"),
            (succeeded && running, "Running condition cannot be true when success condition is true"),
            (failed && running, "Running condition cannot be true when failed condition is true"),
            (had("Succeeded") && !succeeded, "Success condition cannot be set to false once it is true"),
            (had("Failed") && !failed, "Failed condition cannot be set to false once it is true"),
        ];
        for (_, detail) in contradictions.into_iter().filter(|(holds, _)| *holds) {
            at.child("conditions").invalid(now, detail);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::kinds::Part;
    use crate::kinds::tests::{Draft, NONE, condition};

    #[test]
    fn neither_the_resource_nor_the_outcome_can_change() {
        let migration = Draft::create("StorageVersionMigration", "spec: {resource: {resource: secrets}}", "{}");
        assert_eq!(migration.errors(), NONE);
        assert_eq!(migration.cells(), ["web", "secrets"]);
        assert_eq!(migration.update(Part::Main, "spec: {resource: {group: a}}").1, ["spec Invalid"]);
        let (done, errors) =
            migration.update(Part::Status, &format!("status: {{conditions: [{}]}}", condition("Failed")));
        assert_eq!(errors, NONE);
        assert_eq!(done.update(Part::Status, "status: null").1, ["status.conditions Invalid"]);
    }
}
