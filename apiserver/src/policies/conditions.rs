//! `matchConditions`, the last word on whether a write concerns a policy or a webhook.

use k8s_openapi::api::admissionregistration::v1::MatchCondition;

use super::definition::Expression;
use super::{Declarations, Inputs, spec};
use crate::cel::{Budget, Error, Value};

pub struct Conditions(Vec<Expression>);

impl Conditions {
    pub fn new(conditions: &[MatchCondition], declared: &Declarations) -> Self {
        Self(conditions.iter().map(|it| declared.expression(&it.expression, spec::TEST)).collect())
    }

    /// One that is false outweighs the errors of the others.
    pub fn hold(&self, inputs: &Inputs) -> Result<bool, String> {
        if self.0.is_empty() {
            return Ok(true);
        }
        // Upstream declares the namespace here, but gives it no value.
        inputs.with("namespaceObject", Value::Null).run(Budget::for_match_conditions(), None, |scope| {
            let mut errors = Vec::new();
            for condition in &self.0 {
                match condition.evaluate(scope) {
                    Ok(Value::Bool(true)) => {}
                    Ok(_) => return Ok(false),
                    Err(Error::Failed(why)) => errors.push(why),
                    Err(error) => return Err(error.to_string()),
                }
            }
            match &errors[..] {
                [] => Ok(true),
                [only] => Err(only.clone()),
                several => Err(format!("[{}]", several.join(", "))),
            }
        })
    }
}
