//! Keeps the status of each ValidatingAdmissionPolicy. Upstream has a controller for that, but the types are here.

use std::sync::Arc;
use std::time::Duration;

use coracle_component::backoff::Backoff;
use k8s_openapi::api::admissionregistration::v1::{TypeChecking, ValidatingAdmissionPolicy};

use super::Call;
use super::target::Target;
use crate::cel;
use crate::error::Result;
use crate::kinds::Part;
use crate::policies::{VALIDATING_POLICIES, type_checking};
use crate::server::Server;
use crate::store::{Filter, Key};

const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));

/// Runs until dropped.
pub async fn keep_policy_status(server: &Arc<Server>) {
    let mut retry = RETRY;
    loop {
        let (policies, mut changes) = server.store.watch_from_now(VALIDATING_POLICIES, Filter::default());
        let keys: Vec<_> = policies.select(&Filter::default(), None).map(|policy| policy.key.clone()).collect();
        drop(policies);
        let mut is_current = true;
        for key in keys {
            is_current &= refresh(server, &key).await;
        }
        while is_current && let Some(change) = changes.next().await {
            is_current = refresh(server, &change.key).await;
            retry.reset();
        }
        retry.wait().await;
    }
}

/// Tells whether that worked.
async fn refresh(server: &Arc<Server>, key: &Key) -> bool {
    write(server, key).await.inspect_err(|error| tracing::warn!(%error, %key, "cannot write the status")).is_ok()
}

async fn write(server: &Arc<Server>, key: &Key) -> Result<()> {
    let _turn = server.store.turn(key).await;
    let Some(mut policy) = server.read::<ValidatingAdmissionPolicy>(key) else { return Ok(()) };
    let status = policy.status.get_or_insert_default();
    if status.observed_generation == policy.metadata.generation {
        return Ok(());
    }
    let warnings = policy.spec.as_ref().map(|spec| cel::blocking(|| type_checking::warnings(server, spec)));
    status.type_checking = Some(TypeChecking { expression_warnings: warnings.filter(|all| !all.is_empty()) });
    status.observed_generation = policy.metadata.generation;
    let path = ["validatingadmissionpolicies", key.name(), "status"];
    let call =
        Call::by_the_server(server, Target::parse(&server.registry, ("admissionregistration.k8s.io", "v1"), &path)?)?;
    call.rewrite(Part::Status, |_, _| Ok(Box::new(policy.clone()))).await.map(drop)
}
