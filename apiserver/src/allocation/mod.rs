//! Cluster IPs and node ports, each of which belongs to at most one Service.
//!
//! The stored Services are the only record of who has what, so a crash can neither leak a value nor give it out twice.

mod assignment;
mod ledger;
mod ranges;

use std::collections::HashSet;

use coracle_api::ObjectExt;
use k8s_openapi::api::core::v1::Service;
use parking_lot::Mutex;

use self::assignment::Assignment;
use self::ledger::{Ledger, Slot};
pub use self::ranges::Ranges;
use crate::error::{Result, Subject, ensure_valid};
use crate::kinds::service::families;
use crate::kinds::{Kind, Object};
use crate::store::Store;
use crate::validation;

const SERVICES: &str = "services";

pub struct Allocator {
    pub ranges: Ranges,
    ledger: Mutex<Ledger>,
}

/// Keeps values from other writes. It must live until the store has answered the write that uses them.
#[must_use]
pub struct Reservation<'a> {
    ledger: &'a Mutex<Ledger>,
    pub slots: Vec<Slot>,
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.ledger.lock().release(&self.slots);
    }
}

/// Whether a write of this kind may hold a [`Reservation`].
pub fn applies_to(kind: &Kind) -> bool {
    kind.group.is_empty() && kind.plural == SERVICES
}

impl Allocator {
    pub fn new(ranges: Ranges) -> Self {
        Self { ranges, ledger: Mutex::default() }
    }

    /// Completes a prepared Service, and leaves any other object alone. A dry run reserves nothing.
    pub fn allocate(
        &self,
        store: &Store,
        object: &mut dyn Object,
        old: Option<&dyn Object>,
        dry_run: bool,
    ) -> Result<Option<Reservation<'_>>> {
        let Some(service) = object.downcast_mut::<Service>() else { return Ok(None) };
        let old = old.and_then(|old| old.downcast_ref::<Service>()?.spec.as_ref());
        let (key, spec) = (service.key(), service.spec.get_or_insert_default());
        let subject = Subject::core("Service", &key.name);
        ensure_valid(subject, &validation::collect(|at| families::settle(spec, old, at.child("spec"))))?;

        let mut ledger = self.ledger.lock();
        ledger.catch_up(store);
        let is_kubernetes = key.namespace == "default" && key.name == "kubernetes";
        let mut assignment =
            Assignment { subject, ranges: &self.ranges, ledger: &ledger, is_kubernetes, gained: HashSet::new() };
        assignment.complete(spec, old)?;
        if dry_run {
            return Ok(None);
        }
        let slots = Vec::from_iter(assignment.gained);
        ledger.hold(&slots);
        Ok(Some(Reservation { ledger: &self.ledger, slots }))
    }
}
