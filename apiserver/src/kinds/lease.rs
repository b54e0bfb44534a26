//! Leases: node heartbeats and leader election.

use k8s_openapi::api::coordination::v1::Lease;

use super::Kind;
use super::table::Printer;
use super::typed::Rules;
use super::zero::Text;
use crate::validation::Field;

pub fn kind() -> Kind {
    Kind { create_on_update: true, unconditional_update: false, ..Kind::of::<Lease>() }
}

impl Rules for Lease {
    const FINALIZERS_NEED_DOMAIN: bool = false;
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("Holder", "Who holds the lease.", |lease, _| {
            lease.spec.as_ref().map_or("", |spec| spec.holder_identity.text()).into()
        }),
        Printer::AGE,
    ];

    fn set_defaults(&mut self) {
        // These are for coordinated leader election. Upstream has that off by default, and drops them too.
        let spec = self.spec.get_or_insert_default();
        (spec.strategy, spec.preferred_holder) = (None, None);
    }

    fn validate(&self, at: Field) {
        let Some(spec) = &self.spec else { return };
        if let Some(seconds @ ..=0) = spec.lease_duration_seconds {
            at.child("spec.leaseDurationSeconds").invalid(seconds, "must be greater than 0");
        }
        at.child("spec.leaseTransitions").non_negative(spec.lease_transitions);
    }
}
