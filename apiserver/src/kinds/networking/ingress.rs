//! Ingresses: routes from outside to Services, for a controller that the user installs.

use std::collections::BTreeSet;
use std::net::IpAddr;

use coracle_api::ObjectExt;
use k8s_openapi::api::networking::v1::{
    HTTPIngressPath, Ingress, IngressBackend, IngressLoadBalancerIngress, IngressRule, IngressSpec,
};

use super::{port_number, reference};
use crate::kinds::parts::{Differs, Status, generation, status};
use crate::kinds::table::{self, Printer};
use crate::kinds::typed::Rules;
use crate::kinds::zero::{Items, Text};
use crate::kinds::{Kind, Part, Subresource};
use crate::validation::{Field, syntax};

/// The older way to name a class.
pub const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";
const SHOWN_HOSTS: usize = 3;

pub fn kind() -> Kind {
    Kind { short_names: vec!["ing".into()], subresources: vec![Subresource::Status], ..Kind::of::<Ingress>() }
}

fn class(ingress: &Ingress) -> Option<&str> {
    ingress.spec.as_ref()?.ingress_class_name.as_deref()
}

fn entrances(ingress: &Ingress) -> &[IngressLoadBalancerIngress] {
    let balancer = ingress.status.as_ref().and_then(|status| status.load_balancer.as_ref());
    balancer.map_or(&[], |balancer| balancer.ingress.items())
}

fn hosts(rules: &[IngressRule]) -> String {
    let mut named = rules.iter().enumerate().filter_map(|(index, rule)| Some((index, rule.host.as_deref()?)));
    let shown = Vec::from_iter(named.by_ref().take(SHOWN_HOSTS));
    let text = Vec::from_iter(shown.iter().map(|(_, host)| *host)).join(",");
    match shown.get(SHOWN_HOSTS - 1) {
        Some((index, _)) if index + 1 < rules.len() => format!("{text} + {} more...", rules.len() - SHOWN_HOSTS),
        _ => text,
    }
}

impl Rules for Ingress {
    const STATUS: Option<Status<Self>> = status!(None);
    const GENERATION: Option<Differs<Self>> = generation!(spec);
    const STORED_ONLY: Option<&'static str> = Some("No traffic is routed unless you run an ingress controller");
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("Class", "Its IngressClass.", |ingress, _| class(ingress).unwrap_or("<none>").into()),
        Printer::<Self>::text("Hosts", "The hosts that it routes.", |ingress, _| {
            table::or(&hosts(ingress.spec.as_ref().map_or(&[], |spec| spec.rules.items())), "*")
        }),
        Printer::<Self>::text("Address", "Where it is reached.", |ingress, _| {
            let addresses = entrances(ingress).iter().filter_map(|it| it.ip.as_deref().or(it.hostname.as_deref()));
            Vec::from_iter(BTreeSet::from_iter(addresses)).join(",").into()
        }),
        Printer::<Self>::text("Ports", "The ports that are open.", |ingress, _| {
            if ingress.spec.iter().any(|spec| spec.tls.is_some()) { "80, 443" } else { "80" }.into()
        }),
        Printer::AGE,
    ];

    fn set_defaults(&mut self) {
        self.spec.get_or_insert_default();
    }

    fn validate(&self, at: Field) {
        self.spec.iter().for_each(|spec| validate_spec(spec, at.child("spec")));
        if let Some((annotated, _)) = self.annotation(CLASS_ANNOTATION).zip(class(self)).filter(|(a, b)| a != b) {
            let detail = "must match `ingressClassName` when both are specified";
            at.child("annotations").child(CLASS_ANNOTATION).invalid(annotated, detail);
        }
    }

    fn validate_update(&self, part: Part, _old: &Self, at: Field) {
        if part != Part::Status {
            return self.spec.iter().for_each(|spec| validate_spec(spec, at.child("spec")));
        }
        for (at, entrance) in at.each("status.loadBalancer.ingress", entrances(self)) {
            at.child("ip").follows_if_set(&entrance.ip, syntax::ip_address);
            at.child("hostname").follows_if_set(&entrance.hostname, syntax::dns_subdomain);
            at.child("hostname").follows_if_set(&entrance.hostname, not_an_address);
        }
    }

    fn warnings(&self, old: Option<&Self>) -> Vec<String> {
        let is_annotated = old.is_none() && self.annotation(CLASS_ANNOTATION).is_some() && class(self).is_none();
        let advice = "is deprecated, please use 'spec.ingressClassName' instead";
        Vec::from_iter(is_annotated.then(|| format!("annotation {CLASS_ANNOTATION:?} {advice}")))
    }
}

fn not_an_address(host: &str) -> Vec<String> {
    Vec::from_iter(host.parse::<IpAddr>().ok().map(|_| "must be a DNS name, not an IP address".into()))
}

/// A DNS name, whose first label may be `*`.
fn host(host: &str) -> Vec<String> {
    if !host.contains('*') {
        return syntax::dns_subdomain(host);
    }
    if host.strip_prefix("*.").is_some_and(|rest| syntax::dns_subdomain(&format!("a.{rest}")).is_empty()) {
        return Vec::new();
    }
    let message = "a wildcard DNS-1123 subdomain must start with '*.', followed by a valid DNS subdomain, which must \
                   consist of lower case alphanumeric characters, '-' or '.' and end with an alphanumeric character";
    vec![format!("{message} (e.g. '*.example.com')")]
}

fn validate_spec(spec: &IngressSpec, at: Field) {
    match &spec.default_backend {
        Some(backend) => validate_backend(backend, at.child("defaultBackend")),
        None if spec.rules.is_none() => at.invalid((), "either `defaultBackend` or `rules` must be specified"),
        None => {}
    }
    for (at, rule) in at.each("rules", spec.rules.items()) {
        at.child("host").follows_if_set(&rule.host, not_an_address);
        at.child("host").follows_if_set(&rule.host, host);
        let Some(http) = &rule.http else { continue };
        if http.paths.is_empty() {
            at.child("http.paths").required("");
        }
        at.each("http.paths", &http.paths).for_each(|(at, path)| validate_path(path, at));
    }
    for (at, tls) in at.each("tls", spec.tls.items()) {
        at.each("hosts", tls.hosts.items()).for_each(|(at, name)| at.follows(name, host));
        at.child("secretName").follows_if_set(&tls.secret_name, syntax::dns_subdomain);
    }
    at.child("ingressClassName").follows_if_set(&spec.ingress_class_name, syntax::dns_subdomain);
}

fn validate_path(route: &HTTPIngressPath, at: Field) {
    let (path, path_at) = (route.path.text(), at.child("path"));
    match route.path_type.as_str() {
        "" => return at.child("pathType").required("pathType must be specified"),
        "ImplementationSpecific" if path.is_empty() || path.starts_with('/') => {}
        "ImplementationSpecific" => path_at.invalid(path, "must be an absolute path"),
        "Exact" | "Prefix" => path_at.follows(path, literal_path),
        other => at.child("pathType").not_supported(other, &["Exact", "ImplementationSpecific", "Prefix"]),
    }
    validate_backend(&route.backend, at.child("backend"));
}

/// A path that no proxy would read as another.
fn literal_path(path: &str) -> Vec<String> {
    let relative = (!path.starts_with('/')).then(|| "must be an absolute path".to_owned());
    let inside = ["//", "/./", "/../", "%2f", "%2F"].into_iter().filter(|it| path.contains(it));
    let ends = ["/..", "/."].into_iter().filter(|it| path.ends_with(it));
    (relative.into_iter().chain(inside.map(|it| format!("must not contain '{it}'"))))
        .chain(ends.map(|it| format!("cannot end with '{it}'")))
        .collect()
}

fn validate_backend(backend: &IngressBackend, at: Field) {
    match (&backend.service, &backend.resource) {
        (Some(_), Some(_)) => at.invalid("", "cannot set both resource and service backends"),
        (None, None) => at.invalid("", "resource or service backend is required"),
        (None, Some(other)) => reference(&other.api_group, &other.kind, &other.name, at.child("resource")),
        (Some(service), None) => {
            at.child("service.name").present_and_follows(&service.name, syntax::dns_label);
            match service.port.as_ref().map_or((None, None), |port| (port.name.as_ref(), port.number)) {
                (Some(_), Some(_)) => at.invalid("", "cannot set both port name & port number"),
                (None, None) => at.required("port name or number is required"),
                (Some(name), None) => at.child("service.port.name").follows(name, syntax::port_name),
                (None, Some(number)) => port_number(number, at.child("service.port.number")),
            }
        }
    }
}
