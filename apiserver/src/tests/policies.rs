use serde_json::{Value, json};

use super::custom::{DEFINITION, WIDGET, WIDGETS, start, widget};
use super::remote::Mock;
use super::{Api, DEPLOYMENT, MAP, MAPS, PODS, Reply, named};
use crate::kinds::tests::yaml;
use crate::rest::keep_policy_status;

const GROUP: &str = "/apis/admissionregistration.k8s.io/v1";
const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
const POLICY: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/p";
const BINDINGS: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";
const BINDING: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/b";

pub fn warnings(reply: &Reply) -> Vec<String> {
    let headers = reply.headers.get_all("warning").iter();
    headers.map(|it| serde_json::from_str(it.to_str().unwrap().trim_start_matches("299 - ")).unwrap()).collect()
}

fn rule(group: &str, plural: &str) -> Value {
    json!({"apiGroups": [group], "apiVersions": ["v1"], "operations": ["*"], "resources": [plural]})
}

fn policy(rule: Value, spec: &str) -> Value {
    let mut spec = yaml(spec);
    spec["matchConstraints"] = json!({"resourceRules": [rule]});
    json!({"metadata": {"name": "p"}, "spec": spec})
}

fn binding(spec: &str) -> Value {
    let mut spec = yaml(spec);
    spec["policyName"] = "p".into();
    json!({"metadata": {"name": "b"}, "spec": spec})
}

fn spec(text: &str) -> Value {
    json!({"spec": yaml(text)})
}

#[tokio::test]
async fn a_policy_judges_a_request_to_a_proxy_by_its_path() {
    let api = Api::start().await;
    api.create_pod(None).await;
    let rules = r#"validations: [{expression: "object.path != '/admin'", message: not there}]"#;
    api.post(POLICIES, policy(rule("", "pods/proxy"), rules)).await.ok();
    api.post(BINDINGS, binding("validationActions: [Deny]")).await.ok();
    api.get(&format!("{PODS}/a/proxy/admin")).await.refused(422, "denied request: not there");
    // Admitted, and then the pod turns out to have no address.
    api.get(&format!("{PODS}/a/proxy/other")).await.refused(400, "address not allowed");
}

#[tokio::test]
async fn a_bound_policy_denies_or_warns() {
    let api = Api::start().await;
    let rules = r#"
        matchConditions: [{name: person, expression: "request.userInfo.username == 'admin' && request.name != 'free'"}]
        variables:
        - {name: unused, expression: object.no.such.field}
        - {name: it, expression: "request.operation == 'DELETE' ? oldObject : object"}
        validations:
        - {expression: "has(variables.it.data)", messageExpression: "'no data in ' + namespaceObject.metadata.name"}
        - {expression: "object != null", reason: Forbidden}"#;
    api.post(POLICIES, policy(rule("*", "*"), rules)).await.ok();
    api.post(MAPS, named("unbound")).await.ok();
    api.post(BINDINGS, binding("validationActions: [Deny, Audit]")).await.ok();

    let why = "configmaps \"a\" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no data in default";
    assert_eq!(api.post(MAPS, named("a")).await.refused(422, why)["reason"], "Invalid");
    api.post(MAPS, named("free")).await.ok();
    api.post(MAPS, json!({"metadata": {"name": "a"}, "data": {"k": "v"}})).await.ok();
    api.delete(MAP, json!({})).await.refused(403, "failed expression: object != null");

    api.merge(BINDING, spec("validationActions: [Warn]")).await.ok();
    let warned = api.post(MAPS, named("c")).await;
    let why = "Validation failed for ValidatingAdmissionPolicy 'p' with binding 'b': no data in default";
    assert_eq!((warned.code, warnings(&warned)), (201, vec![why.to_owned()]));
    api.merge(BINDING, spec("matchResources: {objectSelector: {matchLabels: {a: b}}}")).await.ok();
    assert_eq!(warnings(&api.post(MAPS, named("d")).await), [""; 0]);
}

#[tokio::test]
async fn params_are_found_by_name_or_label_and_errors_follow_the_failure_policy() {
    let api = Api::start().await;
    api.create_deployment().await;
    let rules = "{paramKind: {apiVersion: v1, kind: ConfigMap}, \
                 validations: [{expression: 'object.spec.replicas <= int(params.data.most)'}]}";
    api.post(POLICIES, policy(rule("apps", "deployments"), rules)).await.ok();
    api.post(BINDINGS, binding("{validationActions: [Deny], paramRef: {name: a, parameterNotFoundAction: Deny}}"))
        .await
        .ok();
    let scale = async |replicas: i32| api.merge(DEPLOYMENT, json!({"spec": {"replicas": replicas}})).await;
    scale(2).await.refused(422, "no params found for policy binding with `Deny` parameterNotFoundAction");
    api.merge(BINDING, spec("paramRef: {parameterNotFoundAction: Allow}")).await.ok();
    scale(2).await.ok();

    for (name, most) in [("a", "5"), ("b", "3")] {
        api.post(MAPS, json!({"metadata": {"name": name, "labels": {"k": "v"}}, "data": {"most": most}})).await.ok();
    }
    scale(5).await.ok();
    scale(6).await.refused(422, "failed expression");
    api.merge(BINDING, spec("paramRef: {name: null, selector: {matchLabels: {k: v}}}")).await.ok();
    scale(4).await.refused(422, "failed expression");

    api.merge(MAP, json!({"data": null})).await.ok();
    scale(3).await.refused(422, "resulted in error: no such key: data");
    api.merge(POLICY, spec("failurePolicy: Ignore")).await.ok();
    scale(3).await.ok();
    api.merge(POLICY, spec("{failurePolicy: Fail, paramKind: {kind: Other}}")).await.ok();
    scale(1).await.refused(422, "'p' denied request: failed to configure policy: failed to find resource");
}

#[tokio::test]
async fn a_policy_must_compile_and_its_status_tells_of_wrong_fields() {
    let api = Api::start().await;
    let create = async |rules: &str| api.post(POLICIES, policy(rule("apps", "deployments"), rules)).await;
    for (rules, why) in [
        ("{}", "validations or auditAnnotations must contain at least one item"),
        ("validations: [{expression: 'params.a == 1'}]", "undeclared reference to 'params'"),
        ("validations: [{expression: object.a}]", "must evaluate to bool but got dyn"),
        ("variables: [{name: a, expression: variables.b}, {name: b, expression: '1'}]", "undefined field 'b'"),
    ] {
        create(rules).await.refused(422, why);
    }
    api.post(BINDINGS, binding("validationActions: [Deny, Warn]")).await.refused(422, "both Deny and Warn");

    create("validations: [{expression: 'object.replicas > 1'}, {expression: 'object.spec.replicas > 1'}]").await.ok();
    let mut events = api.watch(&format!("{POLICIES}?watch=1")).await;
    events.expect("ADDED").await;
    let status = tokio::select! {
        () = keep_policy_status(&api.server) => unreachable!(),
        mut policy = events.expect("MODIFIED") => policy["status"].take(),
    };
    let warning = "apps/v1, Kind=Deployment: ERROR: <input>:1:7: undefined field 'replicas'\n | object.replicas > 1\n | ......^\n";
    let warnings = json!([{"fieldRef": "spec.validations[0].expression", "warning": warning}]);
    assert_eq!(status, json!({"observedGeneration": 1, "typeChecking": {"expressionWarnings": warnings}}));
}

#[tokio::test]
async fn a_policy_is_checked_against_the_schema_of_a_custom_resource() {
    let api = start().await;
    let rules = "validations: [{expression: 'object.spec.size > size(object.metadata.labels)'}, {expression: 'object.spec.hue == 1'}]";
    let spec = serde_json::from_value(policy(rule("example.com", "widgets"), rules)["spec"].take()).unwrap();
    let found = crate::policies::type_checking::warnings(&api.server, &spec);
    let start = "example.com/v1, Kind=Widget: ERROR: <input>:1:12: undefined field 'hue'";
    assert!(matches!(&found[..], [only] if only.warning.starts_with(start)), "{found:?}");
}

#[tokio::test]
async fn a_mutating_policy_patches_and_applies() {
    let api = Api::start().await;
    let rules = r#"
        reinvocationPolicy: IfNeeded
        variables: [{name: count, expression: "string(size(object.spec.containers))"}]
        mutations:
        - patchType: JSONPatch
          jsonPatch: {expression: "[JSONPatch{op: 'test', path: '/kind', value: 'Other'}, JSONPatch{op: 'remove', path: '/spec'}]"}
        - patchType: ApplyConfiguration
          applyConfiguration: {expression: "Object{spec: Object.spec{containers: [Object.spec.containers{name: 'side', image: 'x'}]}}"}
        - patchType: JSONPatch
          jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/metadata/labels', value: {'containers': variables.count}}]"}"#;
    let policies = format!("{GROUP}/mutatingadmissionpolicies");
    api.post(&policies, policy(rule("", "pods"), "mutations: [{patchType: JSONPatch, jsonPatch: {expression: '1'}}]"))
        .await
        .refused(422, "must evaluate to list(JSONPatch) but got int");
    api.post(&policies, policy(rule("", "pods"), rules)).await.ok();
    api.post(&format!("{GROUP}/mutatingadmissionpolicybindings"), binding("{}")).await.ok();
    let pod = api.create_pod(None).await;
    assert_eq!(pod["metadata"]["labels"]["containers"], "2");
    let side = pod["spec"]["containers"].as_array().unwrap().iter().find(|it| it["name"] == "side").unwrap();
    assert_eq!(side["imagePullPolicy"], "Always");

    let expression = "Object{spec: Object.spec{tolerations: [Object.spec.tolerations{operator: 'Exists'}]}}";
    let mutation = json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}});
    api.merge(&format!("{policies}/p"), json!({"spec": {"mutations": [mutation]}})).await.ok();
    let pod = json!({"metadata": {"name": "b"}, "spec": {"containers": [{"name": "a", "image": "x"}]}});
    api.post(PODS, pod).await.refused(422, "may not mutate atomic arrays, maps or structs: .spec.tolerations");
}

#[tokio::test]
async fn a_webhook_is_called_only_if_its_conditions_hold() {
    let (api, (mock, _)) = (Api::start().await, Mock::reviewing(|_, _| json!({"allowed": false})).await);
    let create = async |expression: &str| {
        let hook = json!({
            "name": "a.example.com", "clientConfig": mock.at("/"), "rules": [rule("", "configmaps")], "sideEffects": "None",
            "admissionReviewVersions": ["v1"], "matchConditions": [{"name": "only", "expression": expression}],
        });
        let configuration = json!({"metadata": {"name": "a"}, "webhooks": [hook]});
        api.post(&format!("{GROUP}/validatingwebhookconfigurations"), configuration).await
    };
    create("object.").await.refused(422, "webhooks[0].matchConditions[0].expression");
    create("object.data.k == 'bad'").await.ok();
    let map = |value| json!({"metadata": {"name": "a"}, "data": {"k": value}});
    api.post(MAPS, named("a"))
        .await
        .refused(403, "expression 'object.data.k == 'bad'' resulted in error: no such key: data");
    api.post(MAPS, map("bad")).await.refused(400, "denied the request");
    api.post(MAPS, map("good")).await.ok();
}

#[tokio::test]
async fn a_policy_can_ask_the_authorizer_and_cannot_read_more_than_its_author() {
    let api = Api::with_rbac().await;
    let right = |verb, group, resource| json!({"verbs": [verb], "apiGroups": [group], "resources": [resource]});
    api.grant("write", "", &[right("create", "*", "*")]).await;
    let prying = "{paramKind: {apiVersion: v1, kind: Secret}, validations: [{expression: 'true'}]}";
    api.by_alice("POST", POLICIES, policy(rule("", "configmaps"), prying))
        .await
        .refused(422, "spec.paramKind: Forbidden");
    let prying = binding("{validationActions: [Deny], paramRef: {name: a, parameterNotFoundAction: Allow}}");
    api.by_alice("POST", BINDINGS, prying).await.refused(422, "spec.paramRef: Forbidden");

    let rules = r#"
        validations:
        - expression: "authorizer.requestResource.check('approve').allowed()"
        - expression: "!authorizer.serviceAccount('a', 'b').group('').resource('configmaps').check('approve').allowed()"
    "#;
    api.by_alice("POST", POLICIES, policy(rule("", "configmaps"), rules)).await.ok();
    api.by_alice("POST", BINDINGS, binding("validationActions: [Deny]")).await.ok();
    api.by_alice("POST", MAPS, named("a")).await.refused(422, "failed expression: authorizer.requestResource");
    api.grant("approve", "default", &[right("approve", "", "configmaps")]).await;
    api.by_alice("POST", MAPS, named("a")).await.ok();
}

#[tokio::test]
async fn a_custom_resource_obeys_its_rules_and_can_be_a_parameter() {
    let api = start().await;
    api.post(WIDGETS, widget("a", json!({"size": 7}))).await.ok();
    let define = async |rule: &str| {
        let mut definition = api.get(DEFINITION).await.ok();
        let spec = &mut definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        spec["x-kubernetes-validations"] = json!([{"rule": rule}]);
        api.put(DEFINITION, definition).await
    };
    define("self.weight < 5").await.refused(422, "undefined field 'weight'");
    define("self.size < 5").await.ok();
    let why = "spec: Invalid value: failed rule: self.size < 5";
    api.post(WIDGETS, widget("b", json!({"size": 5}))).await.refused(422, why);
    let kept = api.merge(WIDGET, json!({"metadata": {"labels": {"a": "b"}}})).await;
    assert_eq!((kept.code, warnings(&kept)), (200, vec![why.to_owned()]));

    let rules = "{paramKind: {apiVersion: example.com/v1, kind: Widget}, \
                 validations: [{expression: 'size(request.name) < params.spec.size'}]}";
    api.post(POLICIES, policy(rule("", "configmaps"), rules)).await.ok();
    api.post(BINDINGS, binding("{validationActions: [Deny], paramRef: {name: a, parameterNotFoundAction: Deny}}"))
        .await
        .ok();
    api.post(MAPS, named("short")).await.ok();
    api.post(MAPS, named("too-long")).await.refused(422, "failed expression");
}
