//! Roles, which list what may be done, and bindings, which give a role to users. `authorization` acts on them.

mod binding;
mod role;

use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};

use super::Kind;

pub const GROUP: &str = "rbac.authorization.k8s.io";

pub fn kinds() -> [Kind; 4] {
    [Kind::of::<ClusterRoleBinding>(), Kind::of::<ClusterRole>(), Kind::of::<RoleBinding>(), Kind::of::<Role>()]
        .map(|kind| Kind { create_on_update: true, ..kind })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::kinds::Part;
    use crate::kinds::tests::Draft;

    const BINDING: &str = "roleRef: {kind: ClusterRole, name: view}";

    #[test]
    fn mistakes_in_roles_are_named() {
        let cases: &[(&str, &str, &[&str])] = &[
            ("Role", "{metadata: {name: 'a:B c'}, rules: [{verbs: [get], apiGroups: [''], resources: [pods]}]}", &[]),
            (
                "Role",
                "rules: [{}]",
                &["rules[0].verbs Required", "rules[0].apiGroups Required", "rules[0].resources Required"],
            ),
            ("Role", "rules: [{verbs: [get], nonResourceURLs: [/a]}]", &["rules[0].nonResourceURLs Invalid"]),
            ("ClusterRole", "rules: [{verbs: [get], nonResourceURLs: [/a]}]", &[]),
            (
                "ClusterRole",
                "rules: [{verbs: [get], nonResourceURLs: [/a], resources: [a]}]",
                &["rules[0].nonResourceURLs Invalid"],
            ),
            ("ClusterRole", "aggregationRule: {}", &["aggregationRule.clusterRoleSelectors Required"]),
        ];
        for (kind, patch, expected) in cases {
            assert_eq!(Draft::create(kind, "{}", patch).errors(), *expected, "{patch}");
        }
    }

    #[test]
    fn mistakes_in_bindings_are_named() {
        let cases: &[(&str, &str, &[&str])] = &[
            ("RoleBinding", "{roleRef: {kind: Role}, subjects: [{kind: ServiceAccount, name: a}]}", &[]),
            ("ClusterRoleBinding", "roleRef: {kind: Role}", &["roleRef.kind NotSupported"]),
            (
                "RoleBinding",
                "roleRef: {apiGroup: x, name: a/b}",
                &["roleRef.apiGroup NotSupported", "roleRef.name Invalid"],
            ),
            ("ClusterRoleBinding", "subjects: [{kind: ServiceAccount, name: a}]", &["subjects[0].namespace Required"]),
            (
                "RoleBinding",
                "subjects: [{kind: user}]",
                &["subjects[0].name Required", "subjects[0].kind NotSupported"],
            ),
            ("RoleBinding", "subjects: [{kind: User, name: a, apiGroup: x}]", &["subjects[0].apiGroup NotSupported"]),
        ];
        for (kind, patch, expected) in cases {
            assert_eq!(Draft::create(kind, BINDING, patch).errors(), *expected, "{patch}");
        }
    }

    #[test]
    fn a_binding_gets_its_groups_shows_its_subjects_and_keeps_its_role() {
        let subjects =
            "subjects: [{kind: User, name: a}, {kind: User, name: b}, {kind: ServiceAccount, namespace: ns, name: c}]";
        let binding = Draft::create("RoleBinding", BINDING, subjects);
        assert_eq!([binding.at("/roleRef/apiGroup"), binding.at("/subjects/0/apiGroup")], [super::GROUP; 2]);
        assert_eq!(binding.cells()[1], "ClusterRole/view");
        assert_eq!(binding.cells()[3..], [json!("a, b"), json!(""), json!("ns/c")]);
        assert_eq!(binding.update(Part::Main, "roleRef: {name: edit}").1, ["roleRef Invalid"]);
    }
}
