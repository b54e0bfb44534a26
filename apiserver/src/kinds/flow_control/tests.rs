use serde_json::json;

use crate::kinds::tests::{Draft, assert_mistakes};

#[test]
fn a_schema_says_whose_requests_and_which() {
    let rule = |subject: &str, what: &str| format!("spec: {{rules: [{{subjects: [{subject}], {what}}}]}}");
    let user = "{kind: User, user: {name: a}}";
    let urls = |urls: &str| format!("nonResourceRules: [{{verbs: [get], nonResourceURLs: [{urls}]}}]");
    let cases: [(&str, &str); 7] = [
        ("spec: {matchingPrecedence: 1}", "spec.matchingPrecedence Invalid"),
        ("metadata: {name: catch-all}", "spec Invalid"),
        (&rule("{kind: Group}", &urls("/")), "spec.rules[0].subjects[0].group Required"),
        (&rule(user, ""), "spec.rules[0] Required"),
        (&rule(user, &urls("'*', /a")), "spec.rules[0].nonResourceRules[0].nonResourceURLs Invalid"),
        (&rule(user, &urls("'/a/*', '/a*'")), "spec.rules[0].nonResourceRules[0].nonResourceURLs[1] Invalid"),
        (
            &rule(user, "resourceRules: [{verbs: ['*'], apiGroups: [''], resources: [pods]}]"),
            "spec.rules[0].resourceRules[0].namespaces Required",
        ),
    ];
    assert_mistakes("FlowSchema", "spec: {priorityLevelConfiguration: {name: low}}", &cases);
}

#[test]
fn a_level_has_queues_enough_for_its_hand() {
    let manifest = "spec: {type: Limited, limited: {limitResponse: {type: Queue, queuing: {}}}}";
    let level = Draft::create("PriorityLevelConfiguration", manifest, "{}");
    assert_eq!(json!(level.cells()), json!(["web", "Limited", 30, 64, 8, 50, "90s"]));
    let cases = [
        ("metadata: {name: exempt}", "spec.type Invalid"),
        ("spec: {limited: {lendablePercent: 101}}", "spec.limited.lendablePercent Invalid"),
        ("spec: {limited: {limitResponse: {type: Reject}}}", "spec.limited.limitResponse.queuing Forbidden"),
        (
            "spec: {limited: {limitResponse: {queuing: {queues: 7}}}}",
            "spec.limited.limitResponse.queuing.handSize Invalid",
        ),
        (
            "spec: {limited: {limitResponse: {queuing: {handSize: 11}}}}",
            "spec.limited.limitResponse.queuing.handSize Invalid",
        ),
    ];
    assert_mistakes("PriorityLevelConfiguration", manifest, &cases);
}
