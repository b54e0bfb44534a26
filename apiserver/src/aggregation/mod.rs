//! API aggregation: an APIService hands a group version to another server, and requests for it are passed on.

mod availability;
pub mod discovery;
mod front_proxy;
mod keeper;
mod proxy;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use coracle_component::tls::Trusted;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::{APIService, APIServiceSpec};
use parking_lot::Mutex;
use serde_json::Value;

use self::front_proxy::FrontProxy;
pub use self::front_proxy::KEY as FRONT_PROXY;
pub use self::keeper::keep;
use crate::kinds::api_service;
use crate::kinds::zero::Text;
use crate::remote::{Address, Remote};
use crate::store::{Key, Mirror, Reflection, Store};

const API_SERVICES: &str = "apiservices.apiregistration.k8s.io";

#[derive(Default)]
pub struct Aggregation {
    apis: Mirror<Apis>,
}

/// The APIServices that name a Service, by their own names.
#[derive(Default)]
struct Apis(BTreeMap<String, Arc<Api>>);

pub struct Api {
    name: String,
    spec: APIServiceSpec,
    is_available: AtomicBool,
    remote: OnceLock<Remote>,
    /// Its discovery document, if the last look at it succeeded.
    resources: Mutex<Option<Value>>,
    /// Where its own index says that its OpenAPI document is, which changes with the document.
    openapi: Mutex<Option<String>>,
}

impl Reflection for Apis {
    const RESOURCE: &str = API_SERVICES;

    fn reflect(&mut self, key: &Key, json: Option<&[u8]>) {
        let name = key.name().to_owned();
        let known = self.0.remove(&name);
        let Some(service) = json.and_then(|json| serde_json::from_slice::<APIService>(json).ok()) else { return };
        let Some(spec) = service.spec.clone().filter(|spec| spec.service.is_some()) else { return };
        // A change of status keeps the open connections.
        let api = known.filter(|known| known.spec == spec).unwrap_or_else(|| {
            let (is_available, remote, resources, openapi) = Default::default();
            Arc::new(Api { name: name.clone(), spec, is_available, remote, resources, openapi })
        });
        api.is_available
            .store(api_service::availability(&service).is_some_and(|it| it.status == "True"), Ordering::Relaxed);
        self.0.insert(name, api);
    }
}

impl Aggregation {
    pub fn find(&self, store: &Store, group: &str, version: &str) -> Option<Arc<Api>> {
        let apis = self.apis.read(store);
        // The core group cannot be handed over, and most clusters hand over nothing.
        if group.is_empty() || apis.0.is_empty() {
            return None;
        }
        apis.0.get(&format!("{version}.{group}")).filter(|api| api.group() == group).cloned()
    }

    /// The path below `/openapi/v3/` of each document that an aggregated server has, and a text that changes with it.
    pub fn openapi_entries(&self, store: &Store) -> Vec<(String, String)> {
        self.all(store).iter().filter_map(|api| api.openapi_entry()).collect()
    }

    fn all(&self, store: &Store) -> Vec<Arc<Api>> {
        self.apis.read(store).0.values().filter(|api| !api.group().is_empty()).cloned().collect()
    }
}

impl Api {
    fn remote(&self, store: &Store) -> &Remote {
        self.remote.get_or_init(|| {
            let (namespace, name, port) = self.service();
            let address =
                Address::Service { namespace: namespace.into(), name: name.into(), port, path: String::new() };
            let trusted = match &self.spec.ca_bundle {
                _ if self.spec.insecure_skip_tls_verify == Some(true) => Trusted::Anybody,
                Some(pem) => Trusted::Pem(&pem.0),
                None => Trusted::System,
            };
            Remote::new(address, trusted, FrontProxy::find(store).as_ref().map(|proxy| proxy.credential.as_bytes()))
        })
    }

    fn group(&self) -> &str {
        self.spec.group.text()
    }

    fn version(&self) -> &str {
        self.spec.version.text()
    }

    fn path(&self) -> String {
        format!("apis/{}/{}", self.group(), self.version())
    }

    fn openapi_entry(&self) -> Option<(String, String)> {
        self.openapi.lock().clone().map(|url| (self.path(), url))
    }

    /// Its namespace, name and port.
    fn service(&self) -> (&str, &str, i32) {
        let service = self.spec.service.as_ref();
        service.map(|it| (it.namespace.text(), it.name.text(), it.port.unwrap_or(443))).unwrap_or_default()
    }
}
