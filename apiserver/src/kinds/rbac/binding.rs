//! RoleBindings and ClusterRoleBindings, which differ only in their scope.

use k8s_openapi::api::rbac::v1::{ClusterRoleBinding, RoleBinding, RoleRef, Subject};
use serde_json::Value;

use super::GROUP;
use crate::kinds::Part;
use crate::kinds::table::Printer;
use crate::kinds::typed::Rules;
use crate::kinds::zero::{Items, Text, fill};
use crate::validation::Field;
use crate::validation::syntax::{self, Rule};

const ACCOUNT: &str = "ServiceAccount";

macro_rules! binding {
    ($kind:ty, namespaced: $namespaced:literal) => {
        impl Rules for $kind {
            const NAMESPACED: bool = $namespaced;
            const NAME: Rule = syntax::path_segment;
            const FINALIZERS_NEED_DOMAIN: bool = false;
            const COLUMNS: &'static [Printer<Self>] = &[
                Printer::NAME,
                Printer::<Self>::text("Role", "The role that is given.", |it, _| {
                    format!("{}/{}", it.role_ref.kind, it.role_ref.name).into()
                }),
                Printer::AGE,
                Printer::<Self>::text("Users", "The users who get it.", |it, _| names(&it.subjects, "User")).wide(),
                Printer::<Self>::text("Groups", "The groups that get it.", |it, _| names(&it.subjects, "Group")).wide(),
                Printer::<Self>::text("ServiceAccounts", "The accounts that get it.", |it, _| {
                    names(&it.subjects, ACCOUNT)
                })
                .wide(),
            ];

            fn set_defaults(&mut self) {
                set_defaults(&mut self.role_ref, self.subjects.items_mut());
            }

            fn validate(&self, at: Field) {
                validate(&self.role_ref, self.subjects.items(), $namespaced, at);
            }

            fn validate_update(&self, _part: Part, old: &Self, at: Field) {
                self.validate(at);
                if self.role_ref != old.role_ref {
                    at.child("roleRef").invalid(&self.role_ref, "cannot change roleRef");
                }
            }
        }
    };
}

binding!(RoleBinding, namespaced: true);
binding!(ClusterRoleBinding, namespaced: false);

fn names(subjects: &Option<Vec<Subject>>, kind: &str) -> Value {
    let name = |subject: &Subject| match kind {
        ACCOUNT => format!("{}/{}", subject.namespace.text(), subject.name),
        _ => subject.name.clone(),
    };
    Vec::from_iter(subjects.items().iter().filter(|subject| subject.kind == kind).map(name)).join(", ").into()
}

fn set_defaults(role: &mut RoleRef, subjects: &mut [Subject]) {
    fill(&mut role.api_group, GROUP);
    for subject in subjects.iter_mut().filter(|subject| matches!(subject.kind.as_str(), "User" | "Group")) {
        fill(&mut subject.api_group, GROUP);
    }
}

fn validate(role: &RoleRef, subjects: &[Subject], namespaced: bool, at: Field) {
    at.child("roleRef.apiGroup").one_of(role.api_group.text(), &[GROUP]);
    at.child("roleRef.kind").one_of(&role.kind, if namespaced { &["Role", "ClusterRole"] } else { &["ClusterRole"] });
    at.child("roleRef.name").present_and_follows(&role.name, syntax::path_segment);
    for (at, subject) in at.each("subjects", subjects) {
        let is_named = at.child("name").present(&subject.name);
        match subject.kind.as_str() {
            ACCOUNT => {
                if is_named {
                    at.child("name").follows(&subject.name, syntax::dns_subdomain);
                }
                at.child("apiGroup").one_of(subject.api_group.text(), &[""]);
                if !namespaced {
                    at.child("namespace").present(subject.namespace.text());
                }
            }
            "User" | "Group" => at.child("apiGroup").one_of(subject.api_group.text(), &[GROUP]),
            other => at.child("kind").not_supported(other, &[ACCOUNT, "User", "Group"]),
        }
    }
}
