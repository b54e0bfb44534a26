//! Answering the reviews of `kinds::access_review`.

use axum::response::Response;
use coracle_api::time;
use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::{
    SelfSubjectReview, SelfSubjectReviewStatus, TokenReview, TokenReviewSpec, TokenReviewStatus,
};
use k8s_openapi::api::authorization::v1::{
    LocalSubjectAccessReview, NonResourceRule, ResourceAttributes, ResourceRule, SelfSubjectAccessReview,
    SelfSubjectAccessReviewSpec, SelfSubjectRulesReview, SubjectAccessReview, SubjectAccessReviewSpec,
    SubjectAccessReviewStatus, SubjectRulesReviewStatus,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::body::Body;
use super::{Call, with_status};
use crate::authentication::Bearer;
use crate::authorization::{self, Access, Verdict};
use crate::error::{ApiError, Result, Subject, ensure_valid};
use crate::kinds::zero::{Items, Text};
use crate::user::User;
use crate::validation::{self, Field};

impl Call {
    pub(super) fn answer_review(&self, body: &Body) -> Result<Response> {
        let mut review = self.decode_object(body)?;
        self.place(review.meta_mut())?;
        if let Some(review) = review.downcast_mut::<SubjectAccessReview>() {
            review.status = Some(self.may_another(&review.spec, &review.metadata)?);
        } else if let Some(review) = review.downcast_mut::<LocalSubjectAccessReview>() {
            review.status = Some(self.may_another(&review.spec, &review.metadata)?);
        } else if let Some(review) = review.downcast_mut::<SelfSubjectAccessReview>() {
            review.status = Some(self.may(&self.user, &review.spec, &review.metadata)?);
        } else if let Some(review) = review.downcast_mut::<SelfSubjectRulesReview>() {
            review.status = Some(self.rules_in(review.spec.namespace.text())?);
        } else if let Some(review) = review.downcast_mut::<SelfSubjectReview>() {
            review.metadata =
                ObjectMeta { creation_timestamp: Some(time::stamp(Timestamp::now())), ..Default::default() };
            review.status = Some(SelfSubjectReviewStatus { user_info: Some(self.user.info()) });
        } else if let Some(review) = review.downcast_mut::<TokenReview>() {
            if review.spec.token.is_empty() {
                return Err(ApiError::bad_request("token is required for TokenReview in authentication"));
            }
            review.status = Some(self.owner_of(&review.spec));
        }
        Ok(with_status(StatusCode::CREATED, self.renderer.object(&self.target.resource.storage.encode(&*review)?)?))
    }

    fn owner_of(&self, spec: &TokenReviewSpec) -> TokenReviewStatus {
        match self.server.authenticator.review(&self.server.store, &spec.token, spec.audiences.items()) {
            Ok(Bearer { user, audiences }) => {
                let (user, audiences) = (Some(user.info()), Some(audiences));
                TokenReviewStatus { authenticated: Some(true), user, audiences, error: None }
            }
            Err(why) => TokenReviewStatus { error: Some(why), ..Default::default() },
        }
    }

    fn may_another(&self, spec: &SubjectAccessReviewSpec, metadata: &ObjectMeta) -> Result<SubjectAccessReviewStatus> {
        let SubjectAccessReviewSpec { user, uid, groups, extra, resource_attributes, non_resource_attributes } =
            spec.clone();
        let (name, uid) = (user.unwrap_or_default(), uid.unwrap_or_default());
        let user = User { name, uid, groups: groups.unwrap_or_default(), extra: extra.unwrap_or_default() };
        self.may(&user, &SelfSubjectAccessReviewSpec { resource_attributes, non_resource_attributes }, metadata)
    }

    fn may(
        &self,
        user: &User,
        question: &SelfSubjectAccessReviewSpec,
        metadata: &ObjectMeta,
    ) -> Result<SubjectAccessReviewStatus> {
        let errors = validation::collect(|at| validate(user, question, metadata, at));
        ensure_valid(Subject::default(), &errors)?;

        let resource = question.resource_attributes.clone().unwrap_or_default();
        let [field_selector, label_selector] = &selectors(&resource);
        let access = match &question.non_resource_attributes {
            Some(url) => Access { verb: url.verb.text(), path: Some(url.path.text()), ..Access::default() },
            None => Access {
                subresource: resource.subresource.text(),
                field_selector,
                label_selector,
                ..Access::to(resource.verb.text(), resource.group.text(), resource.resource.text())
                    .named(resource.namespace.text(), resource.name.text())
            },
        };
        let (allowed, reason) = match self.server.authorizer.decide(&self.server.store, user, &access) {
            Verdict::Allowed(grant) => (true, grant.map(|grant| grant.to_string())),
            Verdict::Refused(reason) => (false, Some(reason).filter(|reason| !reason.is_empty())),
        };
        Ok(SubjectAccessReviewStatus { allowed, reason, ..Default::default() })
    }

    fn rules_in(&self, namespace: &str) -> Result<SubjectRulesReviewStatus> {
        if namespace.is_empty() {
            return Err(ApiError::bad_request("no namespace on request"));
        }
        let rights = self.server.authorizer.rights(&self.server.store, &self.user, namespace);
        let mut status = SubjectRulesReviewStatus {
            incomplete: rights.incomplete,
            evaluation_error: (!rights.problems.is_empty()).then(|| authorization::summary(&rights.problems)),
            ..Default::default()
        };
        for rule in rights.rules {
            let (verbs, api_groups, resources) = (rule.verbs, rule.api_groups, rule.resources);
            if rule.non_resource_urls.items().is_empty() {
                status.resource_rules.push(ResourceRule {
                    verbs,
                    api_groups,
                    resources,
                    resource_names: rule.resource_names,
                });
            } else {
                status.non_resource_rules.push(NonResourceRule { verbs, non_resource_urls: rule.non_resource_urls });
            }
        }
        Ok(status)
    }
}

/// The field and the label selector, as text. Leaving a requirement out only widens the question, which is safe.
fn selectors(attributes: &ResourceAttributes) -> [String; 2] {
    let is_plain = |text: &str| text.chars().all(|it| it.is_ascii_alphanumeric() || "-_./".contains(it));
    let term = |key: &str, operator: &str, values: &[String]| match (operator, values) {
        ("In", [value]) if is_plain(key) && is_plain(value) => Some(format!("{key}={value}")),
        _ => None,
    };
    let fields = attributes.field_selector.clone().unwrap_or_default();
    let field_terms =
        fields.requirements.items().iter().filter_map(|it| term(&it.key, &it.operator, it.values.items()));
    let labels = attributes.label_selector.clone().unwrap_or_default();
    let label_terms =
        labels.requirements.items().iter().filter_map(|it| term(&it.key, &it.operator, it.values.items()));
    [
        fields.raw_selector.clone().unwrap_or_else(|| Vec::from_iter(field_terms).join(",")),
        labels.raw_selector.clone().unwrap_or_else(|| Vec::from_iter(label_terms).join(",")),
    ]
}

/// Only a local review has a namespace.
fn validate(user: &User, question: &SelfSubjectAccessReviewSpec, metadata: &ObjectMeta, at: Field) {
    let (resource, url) = (&question.resource_attributes, &question.non_resource_attributes);
    match (resource, url) {
        (Some(_), Some(_)) => at
            .child("spec.nonResourceAttributes")
            .invalid(url, "cannot be specified in combination with resourceAttributes"),
        (None, None) => at
            .child("spec.resourceAttributes")
            .invalid(url, "exactly one of nonResourceAttributes or resourceAttributes must be specified"),
        _ => {}
    }
    if user.name.is_empty() && user.groups.is_empty() {
        at.child("spec.user").invalid("", "at least one of user or group must be specified");
    }
    if let Some(resource) = resource {
        let at = at.child("spec.resourceAttributes");
        if let Some(it) = &resource.field_selector {
            validate_selector(it.raw_selector.text(), it.requirements.items().len(), "fieldSelector", at);
        }
        if let Some(it) = &resource.label_selector {
            validate_selector(it.raw_selector.text(), it.requirements.items().len(), "labelSelector", at);
        }
    }
    let is_empty = ObjectMeta { namespace: None, managed_fields: None, ..metadata.clone() } == ObjectMeta::default();
    if !is_empty {
        let exception = if metadata.namespace.is_some() { " except for namespace" } else { "" };
        at.child("metadata").invalid(metadata, format!("must be empty{exception}"));
    }
    if metadata.namespace.is_some() {
        if let Some(resource) = resource.as_ref().filter(|resource| resource.namespace != metadata.namespace) {
            at.child("spec.resourceAttributes.namespace")
                .invalid(resource.namespace.text(), "must match metadata.namespace");
        }
        if url.is_some() {
            at.child("spec.nonResourceAttributes").invalid(url, "disallowed on this kind of request");
        }
    }
}

fn validate_selector(raw: &str, requirements: usize, name: &str, at: Field) {
    let at = at.child(name);
    match (raw, requirements) {
        ("", 0) => at.child("requirements").required(format!(
            "when spec.resourceAttributes.{name} is specified, requirements or rawSelector is required"
        )),
        ("", _) | (_, 0) => {}
        _ => at.child("rawSelector").invalid(raw, "may not specified at the same time as requirements"),
    }
}
