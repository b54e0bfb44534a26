//! Other kinds, absent objects, and what holds for every answer.

use coracle_component::client::Client;
use coracle_component::pki::{self, Authority, Credential};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::*;
use crate::explain::Connection;
use crate::explain::why::explain;
use crate::explain::why::facts::Query;

#[test]
fn a_custom_resource_is_judged_by_its_conditions_and_dependents() {
    let unready = "widget/w: {status: {conditions: [{status: 'False', reason: Waiting, message: for pods}]}}";
    let owns = "deployment/web: {owner: widget/w}";
    fires("widget/w", &[unready], "ConditionFailing", &["Ready=False", "Waiting: for pods"]);
    fires(
        "widget/w",
        &["widget/w: {status: {conditions: [{type: Degraded}]}}"],
        "ConditionFailing",
        &["Degraded=True"],
    );
    silent("widget/w", &["widget/w: {status: {conditions: [{type: Degraded, status: 'False'}]}}", owns], "no trouble");
    fires("widget/w", &["widget/w: {status: {phase: Failed}}"], "ConditionFailing", &["phase is Failed"]);
    fires("widget/w", &["widget/w: {metadata: {generation: 3}}"], "NotObserved", &[]);
    // The operator would undo a change to the Deployment.
    let codes = "DependentsUnhealthy(ReplicasUnavailable(ImageUnavailable))";
    fires("widget/w", &[owns, NO_IMAGE], codes, &["kubectl edit widget.example.com/w"]);
}

#[test]
fn an_absent_object_may_be_misspelt_elsewhere_or_deleted() {
    expect(&World::healthy(), "deployment/wbe", "NotFound", &["coracle why deployment/web -n default"]);
    fires(
        "deployment/web",
        &["deployment/web: {metadata: {namespace: shop}}"],
        "NotFound",
        &["why deployment/web -n shop"],
    );
    let gone = "{pod/db-0: ~, event/e: {about: pod/db-0, message: Stopping container}}";
    fires("pod/db-0", &[gone], "NotFound", &["It has been deleted. Its last event, 5s ago: Stopping container"]);
    expect(&World::healthy().with(&["namespace/default: ~"]), "secret/a", "NotFound", &["Nor does that namespace"]);
}

#[test]
fn many_pods_with_one_cause_fold_into_one_and_cost_no_more_requests() {
    let mut world = World::healthy().with(&[NO_IMAGE]);
    let few = world.why_counting("deployment/web").1.len();
    for number in 0..500 {
        world.objects[format!("pod/web-x{number}")] = world.objects["pod/web-a"].clone();
    }
    expect(&world, "deployment/web", "ReplicasUnavailable(ImageUnavailable)", &["pod/web-a and 500 more"]);
    assert_eq!(world.why_counting("deployment/web").1.len(), few);
    let other = UNREADY.replace("web-a", "web-b");
    expect(&world.with(&[&other]), "deployment/web", "ReplicasUnavailable(ImageUnavailable NotReady)", &[]);
}

#[test]
fn a_healthy_object_takes_few_requests_and_a_secret_keeps_its_values() {
    let world = World::healthy().with(&["secret/login: {}"]);
    assert_eq!(["pod/web-a", "deployment/web", "service/web"].map(|it| world.why_counting(it).1.len()), [2, 4, 3]);
    assert!(matches!(world.why_counting("secret/login").1[..], [Query::Object { metadata_only: true, .. }]));
}

#[test]
fn a_long_chain_of_owners_is_cut_short() {
    let mut world = World::healthy();
    for number in 0..30 {
        world.objects[format!("widget/w{}", "x".repeat(number + 1))] =
            json!({"owner": format!("widget/w{}", "x".repeat(number))});
    }
    let codes = outline(&world.why("widget/w").unwrap().causes);
    assert_eq!(codes, "DependentsUnhealthy(".repeat(12) + "NotExamined" + &")".repeat(12));
}

#[test]
fn missing_rights_narrow_the_answer_and_never_make_up_one() {
    let short = "deployment/web: {status: {readyReplicas: 1}}";
    let world = World { forbidden: vec!["Pod"], ..World::healthy().with(&[short]) };
    expect(&world, "deployment/web", "ReplicasUnavailable", &["1 of 2", "Could not read pods in default (forbidden)"]);
    let error = world.why("service/web").unwrap_err().to_string();
    assert_eq!(error, "cannot explain service/web: could not read pods in default (forbidden)");
}

#[test]
fn the_json_has_the_promised_shape() {
    let answer = json!(World::healthy().with(&["job/hourly-1: {spec: {suspend: true}}"]).why("job/hourly-1").unwrap());
    let (message, command) = (
        "It is suspended, so it runs no pods.",
        r#"kubectl patch job/hourly-1 -n default --type merge -p '{"spec":{"suspend":false}}'"#,
    );
    let cause = json!({
        "code": "Suspended", "object": "job/hourly-1", "namespace": "default", "alike": [], "message": message, "details": [],
        "fixes": [{"description": "Resume it.", "command": command, "effect": "changes"}], "causes": [],
    });
    let whole = json!({"object": "job/hourly-1", "namespace": "default", "healthy": false, "summary": message, "causes": [cause], "unread": []});
    assert_eq!(answer, whole);
}

#[test]
fn a_command_reaches_the_same_cluster_and_a_name_stays_one_word() {
    let name = "a b'$(echo c)\x1b";
    let mut world = World::healthy();
    world.origin.kubectl_flags = " --context staging".to_owned();
    world.objects[format!("configmap/{name}")] =
        json!({"metadata": {"deletionTimestamp": "T-1", "finalizers": ["it's"]}});
    let explanation = world.why(&format!("configmap/{name}")).unwrap();
    let script = explanation.causes[0].fixes[0].command.replacen("kubectl", r"printf '%s\n'", 1);
    let words =
        String::from_utf8(std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout).unwrap();
    let words: Vec<_> = words.lines().collect();
    assert_eq!([words[1], words[8], words[9]], [&format!("configmap/{name}"), "--context", "staging"]);
    assert_eq!(serde_json::from_str::<Value>(words[7]).unwrap()[0]["value"], "it's");
    assert!(printed(&explanation).contains(r"\u{1b}"));
}

/// Drops fields at random, and pushes numbers to their ends.
fn spoil(value: &mut Value, dice: &mut StdRng) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, _| dice.random_ratio(19, 20));
            fields.values_mut().for_each(|value| spoil(value, dice));
        }
        Value::Array(items) => items.iter_mut().for_each(|value| spoil(value, dice)),
        Value::Number(_) if dice.random_ratio(1, 3) => {
            *value = json!([i32::MIN, -1, 0, i32::MAX][dice.random_range(0..4)])
        }
        _ => {}
    }
}

#[test]
fn objects_with_gaps_and_wild_numbers_still_get_an_answer() {
    for seed in 0..12 {
        let mut world = World::healthy().with(&[NO_IMAGE]);
        spoil(&mut world.objects, &mut StdRng::seed_from_u64(seed));
        for id in world.objects.as_object().unwrap().keys().filter(|id| !id.starts_with("lease/")) {
            let explanation = world.why(id).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            assert!(!explanation.summary.is_empty(), "seed {seed}: {id}");
        }
    }
}

#[tokio::test]
async fn an_apiserver_that_refuses_connections_gives_an_error_on_any_thread() {
    // Bound and not listening, so the port refuses connections and nobody else can take it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let (url, authority) = (format!("https://{}", socket.local_addr().unwrap()), Authority::generate().unwrap());
    let config = pki::kubeconfig(&url, &authority.pem().certificate, "u", Credential::Token("t"));
    let client = Client::from_kubeconfig_text(&config, "test").await.unwrap();
    let World { kinds, origin, .. } = World::healthy();
    let connection = Connection { client, namespace: String::new(), kinds, origin };
    let subject = connection.subject("default", "pod/a").unwrap();
    let error = tokio::spawn(async move { explain(&connection, &subject).await }).await.unwrap().unwrap_err();
    assert!(error.to_string().contains("could not read pod/a (cannot reach the apiserver"), "{error}");
}

#[test]
fn the_manual_lists_every_code() {
    let (_, codes) = include_str!("../code.rs").split_once("pub enum Code {").unwrap();
    let manual = include_str!("../../../../../docs/why.md");
    let codes = codes.split(|it: char| !it.is_alphabetic()).filter(|code| !code.is_empty());
    assert_eq!(Vec::from_iter(codes.filter(|code| !manual.contains(&format!("`{code}`")))), [""; 0]);
}
