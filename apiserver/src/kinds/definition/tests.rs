use serde_json::json;

use super::*;
use crate::kinds::tests::Draft;

const VERSION: &str = "name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}";

fn create(patch: &str) -> Draft {
    let base = format!(
        "{{metadata: {{name: widgets.example.com}}, spec: {{
           group: example.com, scope: Cluster, names: {{plural: widgets, kind: Widget}}, versions: [{{{VERSION}}}]}}}}"
    );
    Draft::create("CustomResourceDefinition", &base, patch)
}

#[test]
fn names_conversion_and_stored_versions_have_defaults() {
    let draft = create("{}");
    assert_eq!(draft.errors(), [""; 0]);
    let found =
        ["/spec/names/singular", "/spec/names/listKind", "/spec/conversion/strategy", "/status/storedVersions/0"];
    assert_eq!(found.map(|path| draft.at(path)), ["widget", "WidgetList", "None", "v1"].map(|it| json!(it)));
}

#[test]
fn each_mistake_is_reported_at_upstreams_path() {
    let with = |more: &str| format!("spec: {{versions: [{{{VERSION}, {more}}}]}}");
    let cases = [
        ("metadata: {name: other.example.com}", "metadata.name Invalid"),
        ("{metadata: {name: widgets.example}, spec: {group: example}}", "spec.group Invalid"),
        (
            "{metadata: {name: widgets.k8s.io}, spec: {group: k8s.io}}",
            "metadata.annotations[api-approved.kubernetes.io] Required",
        ),
        ("spec: {scope: Global}", "spec.scope NotSupported"),
        ("spec: {names: {listKind: Widget}}", "spec.names.listKind Invalid"),
        ("spec: {names: {shortNames: [1w]}}", "spec.names.shortNames[0] Invalid"),
        ("spec: {preserveUnknownFields: true}", "spec.preserveUnknownFields Invalid"),
        (
            "spec: {conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1]}}}",
            "spec.conversion.webhookClientConfig Required",
        ),
        ("spec: {versions: [{name: v1, storage: true}]}", "spec.versions[0].schema.openAPIV3Schema Required"),
        (
            &format!("spec: {{versions: [{{{VERSION}}}, {{name: v2, schema: {{openAPIV3Schema: {{}}}}}}]}}"),
            "spec.versions[1].schema.openAPIV3Schema.type Required",
        ),
        (&with("deprecationWarning: old"), "spec.versions[0].deprecationWarning Invalid"),
        (
            &with("subresources: {scale: {specReplicasPath: .a, statusReplicasPath: .status.a}}"),
            "spec.subresources.scale.specReplicasPath Invalid",
        ),
        (
            &with("additionalPrinterColumns: [{name: A, type: text, jsonPath: .a}]"),
            "spec.additionalPrinterColumns[0].type Invalid",
        ),
        (&with("selectableFields: [{jsonPath: .spec.a}]"), "spec.selectableFields[0].jsonPath Invalid"),
    ];
    for (patch, cause) in cases {
        assert_eq!(create(patch).errors(), [cause], "{patch}");
    }
}

#[test]
fn an_established_definition_keeps_its_scope_and_its_stored_versions() {
    let mut draft = create("{}");
    let definition = draft.object.downcast_mut::<Definition>().unwrap();
    definition.status = definition.next_status(&Taken::default());
    assert_eq!(draft.update(Part::Main, "spec: {scope: Namespaced}").1, ["spec.scope Invalid"]);
    let (moved, errors) =
        draft.update(Part::Main, &format!("spec: {{versions: [{{{}}}]}}", VERSION.replace("v1", "v2")));
    assert_eq!(errors, ["status.storedVersions[0] Invalid"]);
    assert_eq!((moved.at("/status/storedVersions"), moved.at("/metadata/generation")), (json!(["v1", "v2"]), json!(2)));
}
