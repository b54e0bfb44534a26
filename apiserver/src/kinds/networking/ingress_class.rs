//! IngressClasses: which controller an Ingress is meant for.

use coracle_api::ObjectExt;
use k8s_openapi::api::networking::v1::{IngressClass, IngressClassParametersReference};

use super::reference;
use crate::kinds::parts::{Differs, generation};
use crate::kinds::table::Printer;
use crate::kinds::typed::Rules;
use crate::kinds::zero::{Text, fill};
use crate::kinds::{Kind, Part};
use crate::validation::{Field, syntax};

const MAX_CONTROLLER_BYTES: usize = 250;

pub fn kind() -> Kind {
    Kind::of::<IngressClass>()
}

pub fn is_default(class: &IngressClass) -> bool {
    class.annotation("ingressclass.kubernetes.io/is-default-class") == Some("true")
}

fn controller(class: &IngressClass) -> &str {
    class.spec.as_ref().map_or("", |spec| spec.controller.text())
}

fn parameters(class: &IngressClass) -> Option<&IngressClassParametersReference> {
    class.spec.as_ref()?.parameters.as_ref()
}

impl Rules for IngressClass {
    const GENERATION: Option<Differs<Self>> = generation!(spec);
    const NAMESPACED: bool = false;
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("Controller", "What serves its Ingresses.", |class, _| controller(class).into()),
        Printer::<Self>::text("Parameters", "The object that configures it.", |class, _| {
            let Some(it) = parameters(class) else { return "<none>".into() };
            let group = it.api_group.as_ref().map(|group| format!(".{group}"));
            format!("{}{}/{}", it.kind, group.text(), it.name).into()
        }),
        Printer::AGE,
    ];

    fn set_defaults(&mut self) {
        if let Some(parameters) = &mut self.spec.get_or_insert_default().parameters {
            fill(&mut parameters.scope, "Cluster");
        }
    }

    fn validate(&self, at: Field) {
        at.child("spec.controller").max_bytes(controller(self).len(), MAX_CONTROLLER_BYTES);
        at.child("spec.controller").present_and_follows(controller(self), domain_and_path);
        let (Some(it), at) = (parameters(self), at.child("spec.parameters")) else { return };
        reference(&it.api_group, &it.kind, &it.name, at);
        match (it.scope.text(), &it.namespace) {
            ("Cluster", None) => {}
            ("Cluster", Some(_)) => at.child("namespace").forbidden("`parameters.scope` is set to 'Cluster'"),
            ("Namespace", None) => at.child("namespace").required("`parameters.scope` is set to 'Namespace'"),
            ("Namespace", Some(namespace)) => at.child("namespace").follows(namespace, syntax::dns_label),
            (other, _) => at.child("scope").not_supported(other, &["Cluster", "Namespace"]),
        }
    }

    fn validate_update(&self, _: Part, old: &Self, at: Field) {
        at.child("spec.controller").immutable(controller(self), controller(old));
        self.validate(at);
    }
}

fn domain_and_path(text: &str) -> Vec<String> {
    let Some((domain, path)) = text.split_once('/').filter(|(domain, path)| !domain.is_empty() && !path.is_empty())
    else {
        return vec![r#"must be a domain-prefixed path (such as "acme.io/foo")"#.into()];
    };
    let mut problems = syntax::dns_subdomain(domain);
    if !path.chars().all(|c| c.is_ascii_alphanumeric() || "/-._~%!$&'()*+,;=:".contains(c)) {
        problems.push(r"Invalid path (regex used for validation is '[A-Za-z0-9/\-._~%!$&'()*+,;=:]+')".into());
    }
    problems
}
