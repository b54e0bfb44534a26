//! The variables that tell a container where Services are, as they stand when it starts.

use std::sync::Arc;

use coracle_api::{Key, ObjectExt, PodExt};
use coracle_component::client::{Client, Filter};
use coracle_component::informer::Informer;
use k8s_openapi::api::core::v1::{Pod, Service};

/// The default knows of no Service, which will do for a node that runs no processes.
#[derive(Default)]
pub struct ServiceLinks(Option<Informer<Service>>);

impl ServiceLinks {
    pub fn follow(client: &Client) -> Self {
        Self(Some(Informer::start(client, Filter::fields("spec.clusterIP!=None"))))
    }

    pub async fn of(&self, pod: &Pod) -> Vec<(String, String)> {
        let Some(services) = &self.0 else { return Vec::new() };
        // A static pod may be the apiserver that the Services have to come from.
        if !pod.is_static() {
            services.synced().await;
        }
        let is_enabled = pod.spec.as_ref().is_none_or(|spec| spec.enable_service_links != Some(false));
        let neighbours = if is_enabled { services.in_namespace(pod.namespace()) } else { Vec::new() };
        links(neighbours, services.get(&Key::new("default", "kubernetes")))
    }
}

/// The apiserver's Service is linked whatever the namespace, unless a neighbour has its name.
fn links(mut neighbours: Vec<Arc<Service>>, apiserver: Option<Arc<Service>>) -> Vec<(String, String)> {
    neighbours.retain(|service| cluster_ip(service).is_some());
    let apiserver = apiserver.filter(|apiserver| neighbours.iter().all(|it| it.name() != apiserver.name()));
    apiserver.iter().chain(&neighbours).flat_map(|service| variables(service)).collect()
}

fn cluster_ip(service: &Service) -> Option<&str> {
    service.spec.as_ref()?.cluster_ip.as_deref().filter(|ip| !matches!(*ip, "" | "None"))
}

fn variables(service: &Service) -> Vec<(String, String)> {
    let Some(ip) = cluster_ip(service) else { return Vec::new() };
    let host = if ip.contains(':') { format!("[{ip}]") } else { ip.to_owned() };
    let mut all = vec![("SERVICE_HOST".to_owned(), ip.to_owned())];
    for (position, port) in service.spec.iter().flat_map(|spec| spec.ports.iter().flatten()).enumerate() {
        let (number, protocol) = (port.port.to_string(), port.protocol.as_deref().unwrap_or("TCP").to_lowercase());
        let (url, stem) = (format!("{protocol}://{host}:{number}"), format!("PORT_{number}_{protocol}"));
        if position == 0 {
            all.extend([("SERVICE_PORT".to_owned(), number.clone()), ("PORT".to_owned(), url.clone())]);
        }
        all.extend(port.name.iter().map(|name| (format!("SERVICE_PORT_{name}"), number.clone())));
        let parts = [("", url), ("_PROTO", protocol), ("_PORT", number), ("_ADDR", ip.to_owned())];
        all.extend(parts.map(|(suffix, value)| (format!("{stem}{suffix}"), value)));
    }
    let named = |(name, value)| (format!("{}_{name}", service.name()).to_uppercase().replace('-', "_"), value);
    all.into_iter().map(named).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn service(name: &str, spec: &str) -> Arc<Service> {
        Arc::new(serde_saphyr::from_str(&format!("{{metadata: {{name: {name}}}, spec: {{{spec}}}}}")).unwrap())
    }

    fn lines(neighbours: Vec<Arc<Service>>, apiserver: Option<Arc<Service>>) -> Vec<String> {
        links(neighbours, apiserver).iter().map(|(name, value)| format!("{name}={value}")).collect()
    }

    #[test]
    fn every_port_has_variables_and_the_first_stands_for_the_service() {
        let ports = "ports: [{name: web-ui, port: 80}, {name: dns, port: 53, protocol: UDP}]";
        let expected = "SERVICE_HOST=10.0.0.2 SERVICE_PORT=80 PORT=tcp://10.0.0.2:80 SERVICE_PORT_WEB_UI=80 \
            PORT_80_TCP=tcp://10.0.0.2:80 PORT_80_TCP_PROTO=tcp PORT_80_TCP_PORT=80 PORT_80_TCP_ADDR=10.0.0.2 \
            SERVICE_PORT_DNS=53 PORT_53_UDP=udp://10.0.0.2:53 PORT_53_UDP_PROTO=udp PORT_53_UDP_PORT=53 \
            PORT_53_UDP_ADDR=10.0.0.2";
        assert_eq!(
            lines(vec![service("my-app", &format!("clusterIP: 10.0.0.2, {ports}"))], None),
            Vec::from_iter(expected.split(' ').map(|line| format!("MY_APP_{line}")))
        );
    }

    #[test]
    fn only_a_service_with_an_address_is_linked_or_hides_the_apiservers() {
        let apiserver = Some(service("kubernetes", "clusterIP: 10.0.0.1"));
        for (spec, host) in [("clusterIP: None", 1), ("type: ExternalName", 1), ("clusterIP: 10.0.0.2", 2)] {
            let seen = lines(vec![service("kubernetes", spec)], apiserver.clone());
            assert_eq!(seen, [format!("KUBERNETES_SERVICE_HOST=10.0.0.{host}")]);
        }
    }
}
