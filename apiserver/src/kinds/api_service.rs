//! APIServices: who serves each group version.

use coracle_api::{ObjectExt, time};
use jiff::Timestamp;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::{
    APIService, APIServiceCondition, APIServiceSpec, APIServiceStatus,
};

use super::table::Printer;
use super::typed::Rules;
use super::zero::{Items, Text, fill};
use super::{Kind, Part, Subresource};
use crate::validation::Field;
use crate::validation::syntax::{self, Rule};

/// Handing these over would leave no way to take them back.
const RESERVED_GROUPS: [&str; 2] = ["", "apiregistration.k8s.io"];

pub fn kind() -> Kind {
    Kind {
        categories: vec!["api-extensions".into()],
        subresources: vec![Subresource::Status],
        unconditional_update: false,
        ..Kind::of::<APIService>()
    }
}

pub fn availability(service: &APIService) -> Option<&APIServiceCondition> {
    service.status.as_ref()?.conditions.items().iter().find(|condition| condition.type_ == "Available")
}

fn is_local(service: &APIService) -> bool {
    service.spec.as_ref().is_none_or(|spec| spec.service.is_none())
}

impl Rules for APIService {
    const NAMESPACED: bool = false;
    const NAME: Rule = syntax::path_segment;
    const FINALIZERS_NEED_DOMAIN: bool = false;
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("Service", "The Service that answers for it.", |api, _| {
            let service = api.spec.as_ref().and_then(|spec| spec.service.as_ref());
            service.map_or("Local".into(), |it| format!("{}/{}", it.namespace.text(), it.name.text()).into())
        }),
        Printer::text("Available", "Whether it answers.", |api, _| match availability(api) {
            Some(it) if it.status != "True" && it.reason.is_some() => {
                format!("{} ({})", it.status, it.reason.text()).into()
            }
            known => known.map_or("Unknown", |it| &it.status).into(),
        }),
        Printer::AGE,
    ];

    fn set_defaults(&mut self) {
        self.spec.get_or_insert_default().service.iter_mut().for_each(|service| fill(&mut service.port, 443));
        self.status.get_or_insert_default();
    }

    fn prepare_create(&mut self) {
        let local = APIServiceCondition {
            type_: "Available".into(),
            status: "True".into(),
            reason: Some("Local".into()),
            message: Some("Local APIServices are always available".into()),
            last_transition_time: Some(time::stamp(Timestamp::now())),
        };
        self.status = Some(APIServiceStatus { conditions: is_local(self).then(|| vec![local]) });
    }

    fn prepare_update(&mut self, part: Part, old: &Self) {
        match part {
            Part::Status => self.spec.clone_from(&old.spec),
            _ if is_local(self) != is_local(old) => self.prepare_create(),
            _ => self.status.clone_from(&old.status),
        }
    }

    fn validate(&self, at: Field) {
        let Some(spec) = &self.spec else { return };
        let (group, version) = (spec.group.text(), spec.version.text());
        if !self.name().is_empty() && self.name() != format!("{version}.{group}") {
            let why = format!("must be `spec.version+\".\"+spec.group`: \"{version}.{group}\"");
            at.child("metadata.name").invalid(self.name(), why);
        }
        let at = at.child("spec");
        match group {
            "" if version != "v1" => {
                at.child("group").required("only v1 may have an empty group and it better be legacy kube")
            }
            "" => {}
            _ => at.child("group").follows(group, syntax::dns_subdomain),
        }
        at.child("version").follows(version, syntax::dns_label);
        for (field, priority, most) in [
            ("groupPriorityMinimum", spec.group_priority_minimum, 20_000),
            ("versionPriority", spec.version_priority, 1000),
        ] {
            if !(1..=most).contains(&priority) {
                at.child(field).invalid(priority, format!("must be positive and less than {most}"));
            }
        }
        validate_server(spec, at);
    }

    fn validate_update(&self, part: Part, _old: &Self, at: Field) {
        let Some(status) = self.status.as_ref().filter(|_| part == Part::Status) else { return self.validate(at) };
        for (at, condition) in at.each("status.conditions", status.conditions.items()) {
            at.child("status").one_of(&condition.status, &["True", "False", "Unknown"]);
        }
    }
}

fn validate_server(spec: &APIServiceSpec, at: Field) {
    let is_insecure = spec.insecure_skip_tls_verify == Some(true);
    let Some(service) = &spec.service else {
        if let Some(pem) = &spec.ca_bundle {
            at.child("caBundle").invalid(format!("{} bytes", pem.0.len()), "local APIs may not have a caBundle");
        }
        if is_insecure {
            at.child("insecureSkipTLSVerify").invalid(true, "local APIs may not have insecureSkipTLSVerify");
        }
        return;
    };
    // A group that was left out by mistake has its own error.
    let is_left_out = spec.group.text().is_empty() && spec.version.text() != "v1";
    if RESERVED_GROUPS.contains(&spec.group.text()) && !is_left_out {
        at.child("service").forbidden("this group cannot be served by another server");
    }
    at.child("service.namespace").present(service.namespace.text());
    at.child("service.name").present(service.name.text());
    if let Some(port @ (..1 | 65536..)) = service.port {
        at.child("service.port").invalid(port, "port is not valid: must be between 1 and 65535, inclusive");
    }
    if is_insecure && spec.ca_bundle.is_some() {
        at.child("insecureSkipTLSVerify").invalid(true, "may not be true if caBundle is present");
    }
}
