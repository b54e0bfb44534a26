//! Chooses which pods of lower priority should leave which node, so that a pod that fits nowhere will fit there.

pub mod budgets;

use std::cmp::Reverse;
use std::sync::Arc;

use coracle_api::{ObjectExt, PodExt, condition};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;

use self::budgets::Budgets;
use crate::filter::{Objection, Rule};
use crate::snapshot::Host;
use crate::tenant::Tenant;
use crate::trial::Attempt;

/// The condition that a victim is given, and its reason.
pub const CONDITION: &str = "DisruptionTarget";
pub const REASON: &str = "PreemptionByScheduler";

/// The search stops at this many plans or a tenth of the nodes, whichever is more, if one of them breaks no budget.
const ENOUGH_PLANS: usize = 100;

#[derive(Debug)]
pub struct Plan {
    pub node: String,
    /// Most important first.
    pub victims: Vec<Arc<Tenant>>,
    /// How many of them their disruption budgets would not let go.
    violations: usize,
}

impl Plan {
    /// Lower is better. The sum counts from the lowest priority there is, so that each victim makes it larger.
    fn harm(&self) -> impl Ord + use<> {
        let (priority, started) = self.victims.first().map(|victim| (victim.priority(), victim.started)).unzip();
        let sum: u64 = self.victims.iter().map(|victim| u64::from(victim.priority().abs_diff(i32::MIN))).sum();
        (self.violations, priority, sum, self.victims.len(), Reverse(started))
    }
}

/// The least harmful plan for any of the `hosts`, or else why each has none.
pub fn plan(attempt: &Attempt, hosts: &[&Host], budgets: &Budgets) -> Result<Plan, Vec<Objection>> {
    let (mut plans, mut objections, mut has_lawful) = (Vec::new(), Vec::new(), false);
    for host in hosts {
        match plan_on(attempt, host, budgets) {
            Ok(plan) => {
                has_lawful |= plan.violations == 0;
                plans.push(plan);
            }
            Err(objection) => objections.push(objection),
        }
        if has_lawful && plans.len() >= ENOUGH_PLANS.max(hosts.len() / 10) {
            break;
        }
    }
    plans.into_iter().min_by_key(Plan::harm).ok_or(objections)
}

/// Takes away every pod of lower priority, then gives back as many as it can.
fn plan_on(attempt: &Attempt, host: &Host, budgets: &Budgets) -> Result<Plan, Objection> {
    let mut outranked: Vec<_> =
        attempt.snapshot.placed().below(host.name(), attempt.candidate.tenant.priority()).collect();
    if outranked.is_empty() {
        return Err(Objection::firm(Rule::OfNode, "No preemption victims found for incoming pod"));
    }
    let mut trial = attempt.on(host);
    outranked.iter().for_each(|tenant| trial.suppose(tenant, -1));
    trial.check()?;

    outranked.sort_by_key(|tenant| rank(tenant));
    let mut spending = budgets.spending();
    let (unprotected, protected): (Vec<_>, Vec<_>) = outranked.into_iter().partition(|tenant| spending.allows(tenant));
    let mut must_go = |tenant: &&Arc<Tenant>| {
        trial.suppose(tenant, 1);
        trial.check().inspect_err(|_| trial.suppose(tenant, -1)).is_err()
    };
    let mut victims: Vec<_> = protected.into_iter().filter(&mut must_go).cloned().collect();
    let violations = victims.len();
    victims.extend(unprotected.into_iter().filter(must_go).cloned());
    victims.sort_by_key(|victim| rank(victim));
    Ok(Plan { node: host.name().to_owned(), victims, violations })
}

/// Puts higher priorities first, and then the pods that have run longer.
fn rank(tenant: &Tenant) -> (Reverse<i32>, Timestamp) {
    (Reverse(tenant.priority()), tenant.started)
}

/// Whether `pod` is on its way out because a scheduler preempted it.
pub fn is_victim(pod: &Pod) -> bool {
    let disruption = condition::find(pod.conditions(), CONDITION);
    pod.is_terminating() && disruption.is_some_and(|it| it.status == "True" && it.reason.as_deref() == Some(REASON))
}
