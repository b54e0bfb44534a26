//! Every namespace gets the ConfigMap `kube-root-ca.crt`, against which its pods check the apiserver.

use std::collections::BTreeMap;

use coracle_api::service_account::ROOT_CA;
use coracle_api::{Key, ObjectExt};
use coracle_component::client::Filter;
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};

use crate::executor::{Context, Controller, queue_changes};
use crate::plan::{Plan, Refusal, Request};

const DESCRIPTION: &str = "kubernetes.io/description";

pub struct RootCa {
    namespaces: Informer<Namespace>,
    published: Informer<ConfigMap>,
    authority: String,
}

impl Controller for RootCa {
    type Key = Key;
    const EVENT_SOURCE: &str = "root-ca-cert-publisher";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        // Its own informer, since the shared one would hold the data of every ConfigMap.
        let published =
            Informer::<ConfigMap>::start(&context.manager, Filter::fields(format!("metadata.name={ROOT_CA}")));
        let namespaces = context.caches.informer();
        let (queue, maps, homes) = (queue.clone(), published.clone(), namespaces.clone());
        tokio::spawn(async move {
            maps.synced().await;
            queue_changes(&queue, &homes);
            maps.on_change(move |change| queue.add(Key::cluster(change.object().namespace())));
        });
        Self { namespaces, published, authority: context.credentials.root_ca(&context.client) }
    }

    fn plan(&self, key: &Key, _: Option<Refusal>, _: Timestamp) -> Option<Plan> {
        let published = self.published.get(&Key::new(&key.name, ROOT_CA));
        Some(plan(&*self.namespaces.get(key)?, published.as_deref(), &self.authority))
    }
}

fn plan(namespace: &Namespace, published: Option<&ConfigMap>, authority: &str) -> Plan {
    let mut wanted = published.cloned().unwrap_or_default();
    (wanted.metadata.namespace, wanted.metadata.name) = (Some(namespace.name().to_owned()), Some(ROOT_CA.to_owned()));
    wanted.data = Some(BTreeMap::from([("ca.crt".to_owned(), authority.to_owned())]));
    let annotations = wanted.metadata.annotations.get_or_insert_default();
    annotations
        .entry(DESCRIPTION.to_owned())
        .or_insert_with(|| "The authority against which pods check the apiserver at kubernetes.default.svc.".into());
    let request = match published {
        _ if namespace.is_terminating() => None,
        None => Some(Request::create(&wanted)),
        Some(published) => (*published != wanted).then(|| Request::replace(&wanted)),
    };
    Plan::default().then(request.map(|it| it.because("every namespace has the apiserver's authority")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{Model, at, object};

    #[test]
    fn the_authority_is_published_and_restored_unless_the_namespace_is_terminating() {
        let settle = |model: &mut Model| {
            model.settle(|model| plan(&model.all()[0], model.all().pop().as_deref(), "PEM"));
            model.get(ROOT_CA).map(|map| map["data"].clone())
        };
        let mut model = Model::of([object::<Namespace>("ns", json!({}))]);
        assert_eq!(settle(&mut model), Some(json!({"ca.crt": "PEM"})));
        model.patch(ROOT_CA, json!({"data": {"ca.crt": "other", "more": ""}}));
        assert_eq!(settle(&mut model), Some(json!({"ca.crt": "PEM"})));

        let terminating = json!({"metadata": {"deletionTimestamp": at(0), "finalizers": ["example.com/hold"]}});
        assert_eq!(settle(&mut Model::of([object::<Namespace>("ns", terminating)])), None);
    }
}
