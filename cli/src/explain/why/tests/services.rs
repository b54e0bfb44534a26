//! Services with no endpoints.

use super::*;

const WEB: &str = "service/web";

fn selecting(selector: &str) -> String {
    format!("service/web: {{spec: {{selector: {selector}}}}}")
}

#[test]
fn a_selector_that_matches_nothing_gets_its_near_miss() {
    for (selector, patch) in [
        ("{app: wbe}", r#"{"app":"web"}"#),
        ("{app: web-server}", r#"{"app":"web"}"#),
        ("{app: ~, name: web}", r#"{"app":"web","name":null}"#),
        ("{tier: front}", r#"{"tier":null}"#),
    ] {
        fires(WEB, &[&selecting(selector)], "SelectorMatchesNothing", &["pod/web-a comes close", patch]);
    }
    fires(WEB, &[&selecting("{app: shop}")], "SelectorMatchesNothing", &["--show-labels"]);
    let elsewhere = "pod/far: {metadata: {namespace: staging, labels: {app: shop}}}";
    fires(WEB, &[&selecting("{app: shop}"), elsewhere], "SelectorMatchesNothing", &["such pods in: staging"]);
}

#[test]
fn a_workload_that_should_have_the_pods_is_followed() {
    let none = "{pod/web-a: ~, pod/web-b: ~}";
    fires(WEB, &[none, "deployment/web: {spec: {replicas: 0}}"], "SelectorMatchesNothing(ScaledToZero)", &[]);
    fires(WEB, &[none, NO_CONTROLLERS], "SelectorMatchesNothing(ReplicasUnavailable(ControllerManagerDown))", &[]);
}

#[test]
fn one_ready_pod_is_enough() {
    silent(WEB, &[NO_IMAGE], "1 of the 2 pods");
    fires(WEB, &[NO_IMAGE, "pod/web-b: ~"], "NoEndpoints(ImageUnavailable)", &[]);
    silent(WEB, &[NO_IMAGE, "pod/web-b: ~", "service/web: {spec: {publishNotReadyAddresses: true}}"], "1 of the 1 pod");
    fires(WEB, &["endpointslice/web: ~", NO_CONTROLLERS], "NoEndpoints(ControllerManagerDown)", &[]);
}

#[test]
fn a_port_name_must_exist_and_a_number_need_not() {
    let port = |port| format!("service/web: {{spec: {{ports: [{{targetPort: {port}}}]}}}}");
    fires(
        WEB,
        &[&port("web")],
        "PortNameUnknown",
        &["http (8080)", r#""op":"replace","path":"/spec/ports/0/targetPort","value":"http""#],
    );
    silent(WEB, &[&port("80")], "Its targetPort is 80, though they declare only 8080.");
    let bare = "{pod/web-a: {spec: {containers: [{ports: ~}]}}, pod/web-b: ~}";
    silent(WEB, &[&port("80"), bare], "check that they listen on 80.");
}

#[test]
fn a_service_without_a_selector_goes_by_its_slices() {
    silent(WEB, &[&selecting("~")], "1 ready endpoint");
    fires(WEB, &[&selecting("~"), "endpointslice/web: ~"], "NoEndpoints", &["no selector"]);
    silent(WEB, &["service/web: {spec: {type: ExternalName, externalName: a.example}}"], "a.example");
}
