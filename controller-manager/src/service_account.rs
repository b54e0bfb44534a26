//! Every namespace gets a ServiceAccount named `default`, which pods that name none run as.

use coracle_api::{Key, ObjectExt};
use coracle_component::informer::Informer;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};

use crate::executor::{Context, Controller, queue_changes};
use crate::plan::{Plan, Refusal, Request};

const DEFAULT: &str = "default";

pub struct ServiceAccounts {
    namespaces: Informer<Namespace>,
    accounts: Informer<ServiceAccount>,
}

impl Controller for ServiceAccounts {
    type Key = Key;
    const EVENT_SOURCE: &str = "serviceaccount-controller";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        let (namespaces, accounts) = (context.caches.informer(), context.caches.informer::<ServiceAccount>());
        queue_changes(queue, &namespaces);
        let queue = queue.clone();
        accounts.on_change(move |change| {
            if change.after().is_none() {
                queue.add(Key::cluster(change.object().namespace()));
            }
        });
        Self { namespaces, accounts }
    }

    fn plan(&self, key: &Key, _: Option<Refusal>, _: Timestamp) -> Option<Plan> {
        Some(plan(&*self.namespaces.get(key)?, self.accounts.get(&Key::new(&key.name, DEFAULT)).as_deref()))
    }
}

fn plan(namespace: &Namespace, account: Option<&ServiceAccount>) -> Plan {
    if account.is_some() || namespace.is_terminating() {
        return Plan::default();
    }
    let mut account = ServiceAccount::default();
    account.metadata.namespace = Some(namespace.name().to_owned());
    account.metadata.name = Some(DEFAULT.to_owned());
    Plan::default().then([Request::create(&account).because("every namespace has a default ServiceAccount")])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{Model, at, object};

    #[test]
    fn a_namespace_gets_one_account_unless_it_is_terminating() {
        let terminating = json!({"metadata": {"deletionTimestamp": at(0), "finalizers": ["example.com/hold"]}});
        for (namespace, expected) in [(json!({}), vec!["default"]), (terminating, vec![])] {
            let mut model = Model::of([object::<Namespace>("ns", namespace)]);
            model.settle(|model| plan(&model.all()[0], model.all().pop().as_deref()));
            assert_eq!(model.names::<ServiceAccount>(), expected);
        }
    }
}
