//! MutatingAdmissionPolicies at work.

use std::sync::Arc;

use coracle_model::ownership::{self, Schema};
use json_patch::PatchErrorKind;
use serde_json::Value as Json;

use super::definition::Expression;
use super::{Bound, Failure, Inputs, Policies};
use crate::admission::review::Review;
use crate::cel::{Budget, Value};
use crate::error::{ApiError, Result};
use crate::kinds::zero::Text;
use crate::patch::{Patch, PatchType};
use crate::registry::Resource;
use crate::server::Server;

const WHAT: &str = "policy";
/// A value can be far larger than what it cost to build.
const MAX_PATCH_WEIGHT: u64 = 3 << 20;

/// The progress of one write through the mutating policies.
pub struct Mutation {
    /// Each with the number of changes that there had been at the end of its turn, if it has had one.
    turns: Vec<(Bound, Option<usize>)>,
    changes: usize,
    is_repeat: bool,
}

impl Policies {
    /// `None` if no policy can concern the resource.
    pub fn mutation(&self, server: &Server, resource: &Resource) -> Option<Mutation> {
        let turns: Vec<_> = self.mutating.about(server, resource).into_iter().map(|bound| (bound, None)).collect();
        (!turns.is_empty()).then_some(Mutation { turns, changes: 0, is_repeat: false })
    }
}

impl Mutation {
    /// Tells whether any policy changed the object. A second round is only for those that ask for one and have not
    /// seen the latest change.
    pub async fn round(&mut self, server: &Server, review: &mut Review) -> Result<bool> {
        let (before, is_repeat) = (self.changes, std::mem::replace(&mut self.is_repeat, true));
        for (bound, seen) in &mut self.turns {
            let is_reinvoked = bound.policy.spec.reinvocation_policy.text() == "IfNeeded";
            let has_turn = !is_repeat || seen.is_some_and(|seen| is_reinvoked && seen < self.changes);
            let Some(known) = bound.find(server, review).filter(|_| has_turn && !review.object.is_null()) else {
                continue;
            };
            let unchanged = review.object.clone();
            if let Err(failure) = bound.mutate(server, review, &known).await {
                return Err(bound.denial(WHAT, review, &failure));
            }
            self.changes += usize::from(review.object != unchanged);
            *seen = Some(self.changes);
        }
        Ok(self.changes > before)
    }

    /// Notes a change that no policy made.
    pub fn changed(&mut self) {
        self.changes += 1;
    }
}

impl Bound {
    fn tolerate<T: Default>(&self, outcome: Result<T, Failure>) -> Result<T, Failure> {
        outcome.or_else(|failure| if self.policy.ignores_errors() { Ok(T::default()) } else { Err(failure) })
    }

    async fn mutate(&self, server: &Server, review: &mut Review, known: &Arc<Resource>) -> Result<(), Failure> {
        let programs = self.policy.programs();
        for param in self.tolerate(self.params(server, review))? {
            let param = param.value(server).await.map_err(Failure::new)?;
            for (index, mutation) in programs.mutations.iter().enumerate() {
                // Each sees what those before it have done.
                let inputs =
                    Inputs::of(server, review, known).await.map_err(Failure::new)?.with("params", param.clone());
                if index == 0 && !self.tolerate(programs.conditions.hold(&inputs).map_err(Failure::new))? {
                    break;
                }
                let applied = match self.patch(mutation, &inputs) {
                    Ok(patch) => review
                        .change(server, known, |object| apply(&patch, object, known))
                        .await
                        .map(drop)
                        .map_err(Failure::new),
                    Err(failure) => Err(failure),
                };
                self.tolerate(applied)?;
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }

    fn patch(&self, mutation: &Expression, inputs: &Inputs) -> Result<Json, Failure> {
        let variables = Some(&self.policy.programs().variables);
        let patch = inputs.run(Budget::default(), variables, |scope| mutation.evaluate(scope)).map_err(Failure::new)?;
        let patch = Some(patch).filter(|patch| patch.weight() <= MAX_PATCH_WEIGHT).as_ref().and_then(Value::to_json);
        patch.ok_or_else(|| Failure::new(format!("the patch must be JSON of at most {MAX_PATCH_WEIGHT} bytes")))
    }
}

/// A list is a JSON patch, and anything else an apply configuration.
fn apply(patch: &Json, mut object: Json, known: &Resource) -> Result<Json> {
    let unusable = |what: &str, why: String| ApiError::bad_request(format!("{what}: {why}"));
    let Some(operations) = patch.as_array() else {
        let schema =
            known.custom.as_ref().map_or(Schema::built_in(known.schema), |it| Schema::custom(it.version.schema()));
        ownership::check(patch, schema).map_err(|why| unusable("error applying patch", why))?;
        // Whoever sets one field of these seldom means to remove the others.
        let atomic = ownership::atomic_parts(patch, schema).join(", ");
        if !atomic.is_empty() {
            let why = format!("invalid ApplyConfiguration: may not mutate atomic arrays, maps or structs: {atomic}");
            return Err(unusable("error applying patch", why));
        }
        ownership::merge(&mut object, patch, schema);
        return Ok(object);
    };
    let apply = |operations: &[Json], object| {
        Patch::parse(PatchType::Json, Json::from(operations).to_string().as_bytes())?.apply(object, known.schema)
    };
    match apply(operations, object.clone()) {
        Ok(patched) => Ok(patched),
        // That is how a patch says that it does not apply.
        Err(error) if error.to_string().contains(&PatchErrorKind::TestFailed.to_string()) => Ok(object),
        Err(error) => Err(unusable("JSON Patch", error.to_string())),
    }
}
