//! The `eviction` subresource: a delete that a pod's disruption budget may refuse.

use axum::response::Response;
use coracle_api::disruption::{self, Denial};
use coracle_api::{ObjectExt, condition, time};
use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Pod, PodCondition};
use k8s_openapi::api::policy::v1::{Eviction, PodDisruptionBudget};

use super::Call;
use super::body::Body;
use crate::admission::review::Action;
use crate::error::{ApiError, Result, Subject};
use crate::kinds::Object;
use crate::store::Key;

const BUDGETS: &str = "poddisruptionbudgets.policy";

impl Call {
    pub(super) async fn evict(&mut self, body: &Body) -> Result<Response> {
        let mut eviction: Eviction = self.decode_as(body)?;
        if eviction.name() != self.target.name {
            return Err(ApiError::bad_request("name in URL does not match name in Eviction object"));
        }
        self.place(&mut eviction.metadata)?;
        let eviction = self.vet_request(Action::Create, &self.target.name, eviction).await?;
        let options = self.accept_delete_options(eviction.delete_options.unwrap_or_default())?;

        // The turn keeps a pod that goes for free because it is not Ready from becoming Ready before it goes.
        let key = self.key();
        let _turn = self.server.store.turn(&key).await;
        let object = self.target.resource.storage.load(self.current(&key)?.json())?;
        self.check_preconditions(&options.preconditions.clone().unwrap_or_default(), object.meta())?;
        self.guard(None, Some(&*object))?;
        let pod = object.downcast_ref::<Pod>().ok_or_else(ApiError::no_such_path)?;
        if let Some(budget) = self.budget_of(pod)? {
            self.aside(&budget)?.pay_for(pod).await?;
        }
        self.delete_in_turn(&key, &options, mark_disrupted).await?;
        self.done()
    }

    fn budget_of(&self, pod: &Pod) -> Result<Option<Key>> {
        let mut budgets: Vec<PodDisruptionBudget> = self.server.read_all(BUDGETS, pod.namespace());
        budgets.retain(|budget| !disruption::is_exempt(pod) && disruption::covers(budget, pod));
        if budgets.len() > 1 {
            let why =
                "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.";
            return Err(ApiError::with_code(StatusCode::INTERNAL_SERVER_ERROR, why));
        }
        Ok(budgets.first().map(|budget| Key::new(BUDGETS, budget.namespace(), budget.name())))
    }

    /// Takes one eviction from the budget that is this call's target. The write is conditional on the revision that
    /// was read, so no two evictions take the same one.
    async fn pay_for(&self, pod: &Pod) -> Result<()> {
        let key = self.key();
        let _turn = self.server.store.turn(&key).await;
        while let Some(current) = self.server.store.get(&key) {
            let object = self.target.resource.storage.decode(&current)?;
            let budget = object.downcast_ref().ok_or_else(ApiError::no_such_path)?;
            let spent = disruption::spend(budget, pod, Timestamp::now()).map_err(|why| refusal(key.name(), &why))?;
            let Some(spent) = spent else { break };
            if self.commit_change(&current, &spent).await?.is_some() {
                break;
            }
        }
        Ok(())
    }
}

fn refusal(name: &str, denial: &Denial) -> ApiError {
    let violation = ApiError::too_many_requests("Cannot evict pod as it would violate the pod's disruption budget.");
    let error = match denial {
        Denial::Unobserved => violation.retry_after(10),
        Denial::Backlog => ApiError::forbidden(
            Subject { group: "policy", kind: "poddisruptionbudget", name },
            "DisruptedPods map too big - too many evictions not confirmed by PDB controller",
        ),
        _ => violation,
    };
    error.caused_by("DisruptionBudget", format!("The disruption budget {name} {denial}"), None)
}

fn mark_disrupted(object: &mut dyn Object) {
    let Some(pod) = object.downcast_mut::<Pod>() else { return };
    let mark = PodCondition {
        type_: "DisruptionTarget".into(),
        status: condition::status(true),
        reason: Some("EvictionByEvictionAPI".into()),
        message: Some("Eviction API: evicting".into()),
        last_transition_time: Some(time::stamp(Timestamp::now())),
        ..Default::default()
    };
    condition::set(pod.status.get_or_insert_default().conditions.get_or_insert_default(), mark);
}
