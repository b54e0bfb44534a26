//! ValidatingAdmissionPolicies at work.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::{Bound, Failure, Inputs, Policies, Policy};
use crate::admission::review::Review;
use crate::cel::{Budget, Error, Scope, Value};
use crate::error::Result;
use crate::kinds::zero::{Items, Text};
use crate::server::Server;

const WHAT: &str = "ValidatingAdmissionPolicy";
const MAX_ANNOTATION_BYTES: usize = 10 << 10;

#[derive(Default)]
struct Findings {
    /// The binding's actions say what comes of these.
    failures: Vec<Failure>,
    /// This refuses the write whatever the actions are.
    fault: Option<Failure>,
}

impl Policies {
    /// Of several refusals, the client gets that of the first by name.
    pub async fn validate(&self, server: &Server, review: &Review, warnings: &mut Vec<String>) -> Result<()> {
        let (mut outcome, mut by_version) = (Ok(()), HashMap::new());
        for bound in self.validating.about(server, &review.resource) {
            let Some(known) = bound.find(server, review) else { continue };
            let params = match bound.params(server, review) {
                Ok(params) => params,
                Err(_) if bound.policy.ignores_errors() => continue,
                Err(fault) => {
                    outcome = outcome.and(Err(bound.denial(WHAT, review, &fault)));
                    continue;
                }
            };
            let inputs = match by_version.entry(known.api_version.clone()) {
                Entry::Occupied(made) => made.into_mut(),
                Entry::Vacant(missing) => missing.insert(Inputs::of(server, review, &known).await?),
            };
            for param in params {
                let findings = bound.policy.judge(&inputs.with("params", param.value(server).await?), review);
                outcome = outcome.and(bound.act(&findings, review, warnings));
                // A client that has gone stops the work.
                tokio::task::yield_now().await;
            }
        }
        outcome
    }
}

impl Bound {
    fn act(&self, findings: &Findings, review: &Review, warnings: &mut Vec<String>) -> Result<()> {
        let (policy, binding) = (&self.policy.name, &self.binding.name);
        let does = |action: &str| self.binding.actions.iter().any(|own| own == action);
        for Failure { message, .. } in &findings.failures {
            let report = format!("Validation failed for {WHAT} '{policy}' with binding '{binding}': {message}");
            if does("Audit") {
                review.audit("validation.policy.admission.k8s.io/validation_failure", &report);
            }
            warnings.extend(does("Warn").then_some(report));
        }
        let denied = findings.failures.first().filter(|_| does("Deny")).or(findings.fault.as_ref());
        denied.map_or(Ok(()), |failure| Err(self.denial(WHAT, review, failure)))
    }
}

impl Policy {
    fn judge(&self, inputs: &Inputs, review: &Review) -> Findings {
        let programs = self.programs();
        let judged = programs.conditions.hold(inputs).and_then(|holds| {
            let mut findings = Findings::default();
            if holds {
                let variables = Some(&programs.variables);
                findings.failures = inputs.run(Budget::default(), variables, |scope| self.failures(scope))?;
                let annotated = inputs.run(Budget::default(), variables, |scope| self.annotate(scope, review));
                findings.fault = annotated.err().filter(|_| !self.ignores_errors()).map(Failure::new);
            }
            Ok(findings)
        });
        judged.unwrap_or_else(|why| Findings {
            failures: Vec::from_iter((!self.ignores_errors()).then(|| Failure::new(why))),
            fault: None,
        })
    }

    fn failures(&self, scope: &mut Scope) -> Result<Vec<Failure>, String> {
        let mut failures = Vec::new();
        for (validation, (test, message)) in self.spec.validations.items().iter().zip(&self.programs().validations) {
            match test.evaluate(scope) {
                Ok(Value::Bool(true)) => {}
                Ok(_) => {
                    let computed = message.as_ref().and_then(|it| it.evaluate(scope).ok()?.into_message());
                    let failure = Failure::new(computed.unwrap_or_else(|| match validation.message.text().trim() {
                        "" => format!("failed expression: {}", test.source.trim()),
                        message => message.to_owned(),
                    }));
                    failures.push(Failure { reason: validation.reason.clone().unwrap_or(failure.reason), ..failure });
                }
                Err(Error::Failed(why)) => failures.extend((!self.ignores_errors()).then(|| Failure::new(why))),
                Err(error) => return Err(error.to_string()),
            }
        }
        Ok(failures)
    }

    fn annotate(&self, scope: &mut Scope, review: &Review) -> Result<(), Error> {
        for (annotation, expression) in self.spec.audit_annotations.items().iter().zip(&self.programs().annotations) {
            if let Some(text) = expression.evaluate(scope)?.as_str().map(str::trim).filter(|text| !text.is_empty()) {
                let key = format!("{}/{}", self.name, annotation.key);
                review.audit(&key, &text[..text.floor_char_boundary(MAX_ANNOTATION_BYTES)]);
            }
        }
        Ok(())
    }
}
