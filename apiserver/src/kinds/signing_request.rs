//! CertificateSigningRequests. The spec never changes, an approver decides through `approval`, and a signer answers
//! through `status`.

use std::collections::HashSet;

use coracle_api::certificate::{APPROVED, DENIED, FAILED, SigningRequestExt};
use coracle_api::{age, time};
use coracle_component::pki::{self, CertificateRequest};
use jiff::Timestamp;
use k8s_openapi::api::certificates::v1::{
    CertificateSigningRequest, CertificateSigningRequestCondition as Condition, CertificateSigningRequestSpec,
};

use super::table::{self, Printer};
use super::typed::{Rules, Selectable};
use super::zero::{Items, Text};
use super::{Kind, Part, Subresource};
use crate::user::User;
use crate::validation::Field;
use crate::validation::syntax::{self, Rule};

const LEGACY_SIGNER: &str = "kubernetes.io/legacy-unknown";
const MAX_DOMAIN_BYTES: usize = 253;
/// A domain, and a namespace and a name as the path.
const MAX_SIGNER_BYTES: usize = 571;

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["csr".into()],
        subresources: vec![Subresource::Approval, Subresource::Status],
        ..Kind::of::<CertificateSigningRequest>()
    }
}

/// Approvers go by these fields, so what the client sent in them does not count.
pub fn name_requester(CertificateSigningRequest { spec, .. }: &mut CertificateSigningRequest, user: &User) {
    let info = user.info();
    (spec.username, spec.uid, spec.groups, spec.extra) = (info.username, info.uid, info.groups, info.extra);
}

impl Rules for CertificateSigningRequest {
    const NAMESPACED: bool = false;
    const NAME: Rule = syntax::path_segment;
    const FIELDS: &'static [Selectable<Self>] = &[("spec.signerName", |it| it.spec.signer_name.clone())];
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::AGE,
        Printer::<Self>::text("SignerName", "Who is to sign.", |it, _| table::or(&it.spec.signer_name, "<none>")),
        Printer::<Self>::text("Requestor", "Who asked.", |it, _| it.spec.username.text().into()),
        Printer::<Self>::text("RequestedDuration", "How long the certificate is to last.", |it, _| {
            it.spec.expiration_seconds.map_or("<none>".to_owned(), |seconds| age::human(seconds.into())).into()
        }),
        Printer::<Self>::text("Condition", "What has become of the request.", |it, _| {
            let decision = [DENIED, APPROVED].into_iter().find(|type_| it.is(type_)).unwrap_or("Pending");
            let later = [it.is(FAILED).then_some(FAILED), (!it.certificate().is_empty()).then_some("Issued")];
            Vec::from_iter([decision].into_iter().chain(later.into_iter().flatten())).join(",").into()
        }),
    ];

    fn set_defaults(&mut self) {
        self.status.get_or_insert_default();
    }

    fn prepare_create(&mut self) {
        self.status = Some(Default::default());
    }

    fn prepare_update(&mut self, part: Part, old: &Self) {
        self.spec.clone_from(&old.spec);
        let sent = std::mem::replace(&mut self.status, old.status.clone()).unwrap_or_default();
        let (mut conditions, status) = (sent.conditions.unwrap_or_default(), self.status.get_or_insert_default());
        match part {
            Part::Approval => {}
            Part::Status => {
                status.certificate = sent.certificate;
                [APPROVED, DENIED].into_iter().for_each(|decision| keep(decision, &mut conditions, old));
            }
            _ => return,
        }
        let now = time::stamp(Timestamp::now());
        for condition in &mut conditions {
            let unchanged = old.condition(&condition.type_).filter(|old| old.status == condition.status);
            let since = unchanged.and_then(|old| old.last_transition_time.clone());
            condition.last_transition_time.get_or_insert(since.unwrap_or_else(|| now.clone()));
            condition.last_update_time.get_or_insert_with(|| now.clone());
        }
        status.conditions = (!conditions.is_empty()).then_some(conditions);
    }

    fn validate(&self, at: Field) {
        validate_spec(&self.spec, at.child("spec"));
    }

    fn validate_update(&self, part: Part, old: &Self, at: Field) {
        let at = at.child("status");
        validate_conditions(self.conditions(), at);
        for type_ in [APPROVED, DENIED, FAILED].into_iter().filter(|type_| old.is(type_) && !self.is(type_)) {
            at.child("conditions").forbidden(format!("updates may not remove a condition of type {type_:?}"));
        }
        for type_ in [APPROVED, DENIED].into_iter().filter(|it| part == Part::Status && self.is(it) && !old.is(it)) {
            at.child("conditions").forbidden(format!("updates may not add a condition of type {type_:?}"));
        }
        if self.certificate() == old.certificate() {
            return;
        }
        if !old.certificate().is_empty() {
            at.child("certificate").forbidden("updates may not modify existing certificate content");
        } else if let Err(error) = pki::expiry(self.certificate()) {
            at.child("certificate").invalid("<certificate data>", error);
        }
    }
}

/// A signer cannot change a decision. Validation refuses one that adds or removes it.
fn keep(decision: &str, conditions: &mut [Condition], old: &CertificateSigningRequest) {
    let sent = conditions.iter_mut().find(|condition| condition.type_ == decision);
    if let Some((sent, made)) = sent.zip(old.condition(decision)) {
        sent.clone_from(made);
    }
}

fn validate_spec(spec: &CertificateSigningRequestSpec, at: Field) {
    if let Err(error) = CertificateRequest::from_pem(&spec.request.0) {
        at.child("request").invalid(&spec.request, error);
    }
    if spec.usages.items().is_empty() {
        at.child("usages").required("");
    }
    let (known, mut seen) = (pki::usages(), HashSet::new());
    at.each("usages", spec.usages.items()).for_each(|(at, usage)| at.one_of(usage, &known));
    at.each("usages", spec.usages.items()).for_each(|(at, usage)| at.unique(usage, &mut seen));
    match spec.signer_name.as_str() {
        name @ LEGACY_SIGNER => {
            at.child("signerName").invalid(name, "the legacy signerName is not allowed via this API version")
        }
        name => validate_signer_name(name, at.child("signerName")),
    }
    if let Some(seconds @ ..600) = spec.expiration_seconds {
        at.child("expirationSeconds").invalid(seconds, "may not specify a duration less than 600 seconds (10 minutes)");
    }
}

pub fn validate_signer_name(name: &str, at: Field) {
    if !at.present(name) {
        return;
    }
    let Some((domain, path)) = name.split_once('/').filter(|(_, path)| !path.contains('/')) else {
        return at.invalid(name, "must be a fully qualified domain and path of the form 'example.com/signer-name'");
    };
    let check_labels = |text: &str, rule: Rule| {
        if let Some(label) = text.split('.').find(|label| !rule(label).is_empty()) {
            rule(label).iter().for_each(|why| at.invalid(text, format!("validating label {label:?}: {why}")));
        }
    };
    at.max_bytes(domain.len(), MAX_DOMAIN_BYTES);
    check_labels(domain, syntax::dns_label);
    if !domain.contains('.') {
        at.invalid(domain, "should be a domain with at least two segments separated by dots");
    }
    check_labels(path, syntax::dns_subdomain);
    at.max_bytes(name.len(), MAX_SIGNER_BYTES);
}

fn validate_conditions(conditions: &[Condition], status: Field) {
    let mut seen = HashSet::new();
    for (at, Condition { type_, status: value, .. }) in status.each("conditions", conditions) {
        at.child("type").present(type_);
        let is_final = [APPROVED, DENIED, FAILED].contains(&type_.as_str());
        at.child("status").present_and_one_of(value, if is_final { &["True"] } else { &["False", "True", "Unknown"] });
        if [(APPROVED, DENIED), (DENIED, APPROVED)].iter().any(|(own, other)| type_ == own && seen.contains(other)) {
            status.child("conditions").invalid(type_, "Approved and Denied conditions are mutually exclusive");
        }
        at.child("type").unique(type_.as_str(), &mut seen);
    }
}
