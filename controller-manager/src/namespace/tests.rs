use k8s_openapi::api::core::v1::{ConfigMap, Event, Namespace, Pod};
use serde_json::{Value, json};

use super::plan::{Content, Observed, plan};
use crate::caches::AnyObject;
use crate::kind::{Kind, Object};
use crate::model::{Model, at, object};

fn holding(objects: impl IntoIterator<Item = Value>) -> Model {
    let namespace = object::<Namespace>("ns", json!({"spec": {"finalizers": ["kubernetes", "example.com/other"]}}));
    Model::of(objects.into_iter().chain([namespace]))
}

fn settle(model: &mut Model, discovery_failures: &[String]) {
    fn cached<K: Object>(model: &Model) -> Content {
        let objects = model.all::<K>().into_iter().map(|object| object as AnyObject).collect();
        Content { kind: Kind::of::<K>(), objects: Some(objects) }
    }
    model.settle(|model| {
        let events = Content { kind: Kind::of::<Event>(), objects: None };
        let content = vec![cached::<ConfigMap>(model), cached::<Pod>(model), events];
        let (namespace, discovery_failures) = (model.all().remove(0), discovery_failures.to_vec());
        plan(&Observed { namespace, content, discovery_failures, refusal: None }, at(0))
    });
}

fn problems(model: &Model) -> Vec<&Value> {
    let conditions = model.get("ns").unwrap()["status"]["conditions"].as_array().unwrap();
    conditions.iter().filter(|condition| condition["status"] == "True").map(|condition| &condition["message"]).collect()
}

#[test]
fn pods_go_first_then_the_rest_then_the_finalizer() {
    let pod = object::<Pod>("pod", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    let mut model = holding([pod, object::<ConfigMap>("settings", json!({})), object::<Event>("event", json!({}))]);
    settle(&mut model, &[]);
    assert_eq!(
        problems(&model),
        [
            "Some resources are remaining: configmaps. has 1 resource instances, pods. has 1 resource instances",
            "Some content in the namespace has finalizers remaining: example.com/hold in 1 resource instances",
        ]
    );

    model.patch("pod", json!({"metadata": {"finalizers": null}}));
    settle(&mut model, &[]);
    assert!(model.objects.len() == 1 && problems(&model).is_empty());
    assert_eq!(model.get("ns").unwrap()["spec"]["finalizers"], json!(["example.com/other"]));
}

#[test]
fn a_group_that_does_not_answer_keeps_the_namespace() {
    let mut model = holding([object::<ConfigMap>("settings", json!({}))]);
    settle(&mut model, &["example.com/v1: down".to_owned()]);
    assert_eq!(problems(&model), ["Discovery failed for some groups, 1 failing: example.com/v1: down"]);
    assert_eq!((model.objects.len(), &model.get("ns").unwrap()["spec"]["finalizers"][0]), (1, &json!("kubernetes")));
}
